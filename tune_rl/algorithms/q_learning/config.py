"""The configs of DQN, Rainbow and Ape-X."""

from typing import ClassVar

from pydantic import Field

from tune_rl.config.fields import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    Real,
    Size,
)
from tune_rl.config.keys import Keys
from tune_rl.config.optimizers import AsyncReplayConfig, NStepConfig
from tune_rl.config.sections import ModelConfig
from tune_rl.errors import ConfigError
from tune_rl.policies.exploration import ExplorationConfig


class DQNConfig(NStepConfig):
    """The keys of DQN."""

    algorithm = "dqn"
    mutable_keys: ClassVar[Keys] = ("exploration_config", "double_q")
    per_policy_keys: ClassVar[Keys] = (
        *mutable_keys,
        *("dueling", "hiddens", "num_atoms", "v_min", "v_max", "noisy", "sigma0"),
    )

    lr: NonNegative = 1e-3
    grad_clip: Positive | None = 10.0
    rollout_fragment_length: Size | None = 4
    timesteps_per_iteration: Count = 2000
    weight_averaging: Fraction = 0.1
    # At a high rate, plain ReLUs die for good while the values are small and flat.
    model: ModelConfig = ModelConfig.model_construct(fcnet_activation="leaky_relu")

    exploration_config: ExplorationConfig = ExplorationConfig.model_construct()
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

    @property
    def uses_reward_units(self) -> bool:
        keys = type(self).model_fields
        has_own_atoms = (self.v_min, self.v_max) != (keys["v_min"].default, keys["v_max"].default)
        return super().uses_reward_units or (self.num_atoms > 1 and has_own_atoms)

    def check(self) -> None:
        super().check()
        if self.model.use_lstm:
            raise ConfigError("model.use_lstm: replay has no LSTM; use frame_stack, or PQN.")
        if self.v_min >= self.v_max:
            raise ConfigError(f"v_min: {self.v_min} is not below v_max, {self.v_max}.")
        self.exploration_config.check(self.num_sampling_envs)

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        keys["model.vf_share_layers"] = "Q-learning has no separate value function"
        keys |= self.exploration_config.ineffective_keys(self.num_sampling_envs)
        policies = [self.for_policy(policy_id) for policy_id in self.multiagent.specs]
        if all(policy.num_atoms == 1 for policy in policies):
            keys |= dict.fromkeys(("v_min", "v_max"), "num_atoms is 1")
        if not any(policy.noisy for policy in policies):
            keys["sigma0"] = "noisy is off"
        return keys


class RainbowConfig(DQNConfig):
    """The keys of Rainbow."""

    algorithm = "rainbow"

    adam_epsilon: Positive = 1.5e-4
    weight_averaging: Fraction = 0.05
    # The return distribution starts flat, and narrows only a little with each new target.
    target_network_update_freq: Size = 100
    exploration_config: ExplorationConfig = ExplorationConfig.model_construct(
        initial_epsilon=0.0, final_epsilon=0.0
    )
    hiddens: list[Size] = Field(default=[64])
    num_atoms: Size = 51
    noisy: bool = True
    sigma0: Positive = 0.2
    prioritized_replay_alpha: NonNegative = 0.5


class ApexConfig(DQNConfig, AsyncReplayConfig):
    """The keys of Ape-X."""

    algorithm = "apex"

    weight_averaging: Fraction = 0.2
    num_workers: Count = 3
    rollout_fragment_length: Size | None = 50
    train_batch_size: Size = 128
    timesteps_per_iteration: Count = 5000
    training_intensity: Positive | None = 16.0
    target_network_update_freq: Size = 8000
    exploration_config: ExplorationConfig = ExplorationConfig.model_construct(
        type="PerWorkerEpsilonGreedy"
    )
