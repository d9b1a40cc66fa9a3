"""The configs of DQN, Rainbow and Ape-X."""

from typing import ClassVar, Literal

from pydantic import Field

from tune_rl.config.fields import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    Real,
    Schedule,
    Section,
    Size,
)
from tune_rl.config.keys import Keys
from tune_rl.config.optimizers import AsyncReplayConfig, ReplayConfig
from tune_rl.config.sections import ModelConfig
from tune_rl.errors import ConfigError

_ANNEALING_KEYS = ("initial_epsilon", "final_epsilon", "epsilon_timesteps")
_DISTRIBUTION_KEYS = ("distribution", "base", "alpha")


class ExplorationConfig(Section):
    type: Literal["EpsilonGreedy", "PerWorkerEpsilonGreedy"] = "EpsilonGreedy"
    """One annealed epsilon for all, or a distribution over the sampling environments."""
    initial_epsilon: Fraction = 1.0
    """`EpsilonGreedy`: epsilon at step 0."""
    final_epsilon: Fraction = 0.02
    """`EpsilonGreedy`: epsilon from `epsilon_timesteps` on."""
    epsilon_timesteps: Count = 10_000
    """`EpsilonGreedy`: steps over which epsilon falls."""
    distribution: Literal["geometric", "linear", "constant"] = "geometric"
    """`PerWorkerEpsilonGreedy`: the spacing from `base` to `base ** (1 + alpha)`."""
    base: Fraction = 0.4
    """`PerWorkerEpsilonGreedy`: the first environment's epsilon."""
    alpha: NonNegative = 7.0
    """`PerWorkerEpsilonGreedy`: how far below `base` the last environment lies."""
    epsilons: list[Fraction] | None = None
    """`PerWorkerEpsilonGreedy`: one epsilon for each sampling environment, in worker order."""
    schedule: Schedule | None = None
    """`PerWorkerEpsilonGreedy`: scales the whole distribution over time."""


class DQNConfig(ReplayConfig):
    algorithm = "dqn"
    mutable_keys: ClassVar[Keys] = ("exploration_config", "n_step", "double_q")
    per_policy_keys: ClassVar[Keys] = (
        *mutable_keys,
        *("dueling", "hiddens", "num_atoms", "v_min", "v_max", "noisy", "sigma0"),
    )

    lr: NonNegative = 1e-3
    grad_clip: Positive | None = 10.0
    rollout_fragment_length: Size | None = 4
    timesteps_per_iteration: Count = 2000
    model: ModelConfig = ModelConfig.model_construct(fcnet_activation="relu")

    exploration_config: ExplorationConfig = ExplorationConfig.model_construct()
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

    def check(self) -> None:
        super().check()
        if self.model.use_lstm:
            raise ConfigError("model.use_lstm: Q-learning has no LSTM; use PPO, A2C or IMPALA.")
        if self.v_min >= self.v_max:
            raise ConfigError(f"v_min: {self.v_min} is not below v_max, {self.v_max}.")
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
        policies = [self.for_policy(policy_id) for policy_id in self.multiagent.specs]
        if all(policy.num_atoms == 1 for policy in policies):
            keys |= dict.fromkeys(("v_min", "v_max"), "num_atoms is 1")
        if not any(policy.noisy for policy in policies):
            keys["sigma0"] = "noisy is off"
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


class ApexConfig(DQNConfig, AsyncReplayConfig):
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
