"""The configs of DQN, Rainbow and Ape-X."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import DefaultConfig
from tune_rl.config.fields import Count, Fraction, NonNegative, Positive, Real, Size
from tune_rl.config.sections import AsyncReplayConfig, ExplorationConfig, ModelConfig
from tune_rl.errors import ConfigError

_ANNEALING_KEYS = ("initial_epsilon", "final_epsilon", "epsilon_timesteps")
_DISTRIBUTION_KEYS = ("distribution", "base", "alpha")
_PRIORITY_KEYS = (
    "prioritized_replay_alpha",
    "prioritized_replay_beta",
    "final_prioritized_replay_beta",
    "prioritized_replay_beta_annealing_timesteps",
    "prioritized_replay_eps",
)


class DQNConfig(AlgorithmConfig):
    algorithm = "dqn"

    lr: NonNegative = 1e-3
    grad_clip: Positive | None = 10.0
    rollout_fragment_length: Size | None = 4
    timesteps_per_iteration: Count = 2000
    model: ModelConfig = ModelConfig.model_construct(fcnet_activation="relu")

    exploration_config: ExplorationConfig = ExplorationConfig.model_construct()
    learning_starts: Count = 1000
    """Steps to put in replay, over all shards, before the first update."""
    buffer_size: Size = 50_000
    """Rows of replay for each policy, over all shards."""
    training_intensity: Positive | None = None
    """Rows trained per step sampled. `None`: a batch a sample; Ape-X with workers runs free."""
    target_network_update_freq: Size = 500
    """Steps sampled (Ape-X: rows trained) between copies to the target network."""
    n_step: Size = 3
    """Rewards summed before the target bootstraps."""
    double_q: bool = True
    """The online network chooses the action that the target network values."""
    dueling: bool = True
    """Separate heads for the state's value and the actions' advantages."""
    hiddens: list[Size] = Field(default=[])
    """Widths of dense layers in each head."""
    num_atoms: Size = 1
    """Above 1, learn a distribution of returns on this many atoms."""
    v_min: Real = -10.0
    """The lowest atom."""
    v_max: Real = 10.0
    """The highest atom."""
    noisy: bool = False
    """Learn noise on the heads' weights, which explores."""
    sigma0: Positive = 0.5
    """The initial scale of that noise."""
    prioritized_replay: bool = True
    """Replay rows in proportion to their TD error."""
    prioritized_replay_alpha: NonNegative = 0.6
    """The exponent on priorities."""
    prioritized_replay_beta: Fraction = 0.4
    """The exponent on importance weights, at the start."""
    final_prioritized_replay_beta: Fraction = 0.4
    """That exponent, at the end of its annealing."""
    prioritized_replay_beta_annealing_timesteps: Size = 20_000
    """Rows trained over which beta moves."""
    prioritized_replay_eps: Positive = 1e-6
    """Added to each absolute TD error."""
    store_buffer_in_checkpoints: bool | None = None
    """Default: while replay is under 256 MB."""
    synchronize_sampling: bool = False
    """Replay the same steps for all policies. Needs uniform replay."""
    before_learn_on_batch: Callable[..., Any] | None = None
    """`fn(batches, policies, train_batch_size)` returns the batches to learn on, by policy id."""

    @classmethod
    def defaults(cls) -> DefaultConfig:
        # The empty section lets a ported script write config["replay_buffer_config"]["capacity"].
        return DefaultConfig(super().defaults(), replay_buffer_config={})

    def check(self) -> None:
        super().check()
        if self.model.use_lstm:
            raise ConfigError("model.use_lstm: Q-learning has no LSTM; use PPO, A2C or IMPALA.")
        if self.v_min >= self.v_max:
            raise ConfigError(f"v_min: {self.v_min} is not below v_max, {self.v_max}.")
        if self.synchronize_sampling and self.prioritized_replay:
            raise ConfigError("synchronize_sampling: needs prioritized_replay to be off.")
        epsilons = self.exploration_config.epsilons
        if epsilons is not None and len(epsilons) != self.num_sampling_envs:
            raise ConfigError(
                f"exploration_config.epsilons: has {len(epsilons)} values for "
                f"{self.num_sampling_envs} sampling environments."
            )

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        keys["model.vf_share_layers"] = "Q-learning has no separate value function"
        keys |= {f"exploration_config.{key}": why for key, why in self._idle_exploration().items()}
        if not self.prioritized_replay:
            keys |= dict.fromkeys(_PRIORITY_KEYS, "prioritized_replay is off")
        policies = [self.for_policy(policy_id) for policy_id in self.multiagent.specs]
        if all(policy.num_atoms == 1 for policy in policies):
            keys |= dict.fromkeys(("v_min", "v_max"), "num_atoms is 1")
        if not any(policy.noisy for policy in policies):
            keys["sigma0"] = "noisy is off"
        if len(policies) == 1:
            keys["synchronize_sampling"] = "there is one policy"
        return keys

    def _idle_exploration(self) -> dict[str, str]:
        exploration = self.exploration_config
        of_type = f"the type is {exploration.type}"
        if exploration.type == "EpsilonGreedy":
            return dict.fromkeys((*_DISTRIBUTION_KEYS, "epsilons", "schedule"), of_type)
        keys = dict.fromkeys(_ANNEALING_KEYS, of_type)
        if exploration.epsilons is not None:
            keys |= dict.fromkeys(_DISTRIBUTION_KEYS, "epsilons lists the values themselves")
        elif self.num_sampling_envs == 1:
            keys |= dict.fromkeys(("distribution", "alpha"), "only one environment samples")
        return keys

    def warnings(self) -> list[str]:
        messages = super().warnings()
        if self.buffer_size < self.learning_starts:
            messages.append(
                f"buffer_size ({self.buffer_size}) is below learning_starts "
                f"({self.learning_starts}): the first steps are overwritten before any is replayed."
            )
        return messages


class RainbowConfig(DQNConfig):
    algorithm = "rainbow"

    adam_epsilon: Positive = 1.5e-4
    exploration_config: ExplorationConfig = ExplorationConfig.model_construct(
        initial_epsilon=0.0, final_epsilon=0.0
    )
    hiddens: list[Size] = Field(default=[64])
    num_atoms: Size = 51
    v_min: Real = -100.0
    v_max: Real = 100.0
    noisy: bool = True
    prioritized_replay_alpha: NonNegative = 0.5


class ApexConfig(DQNConfig):
    algorithm = "apex"

    num_workers: Count = 3
    rollout_fragment_length: Size | None = 50
    train_batch_size: Size = 128
    timesteps_per_iteration: Count = 5000
    training_intensity: Positive | None = 16.0
    target_network_update_freq: Size = 8000
    exploration_config: ExplorationConfig = ExplorationConfig.model_construct(
        type="PerWorkerEpsilonGreedy"
    )

    optimizer: AsyncReplayConfig = AsyncReplayConfig.model_construct()

    @property
    def num_shard_actors(self) -> int:
        samples_remotely = self.num_workers and not self.in_evaluation
        return self.optimizer.num_replay_buffer_shards if samples_remotely else 0

    def check(self) -> None:
        super().check()
        if self.buffer_size < self.num_shard_actors:
            raise ConfigError(
                f"buffer_size: {self.buffer_size} rows cannot fill {self.num_shard_actors} shards."
            )

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        if not self.num_workers:
            for name in AsyncReplayConfig.model_fields:
                keys[f"optimizer.{name}"] = "num_workers is 0"
        return keys
