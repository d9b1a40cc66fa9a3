"""The configs of SAC, TD3 and Ape-X TD3."""

from typing import ClassVar, Literal

from tune_rl.config.fields import Count, Fraction, NonNegative, Positive, Real, Size
from tune_rl.config.keys import Keys
from tune_rl.config.optimizers import AsyncReplayConfig, NStepConfig
from tune_rl.config.sections import Correlation, ModelConfig
from tune_rl.errors import ConfigError
from tune_rl.policies.exploration import EpsilonDistribution

_POLICY_KEYS = ("critic_lr", "tau", "noise_correlation", "random_timesteps")


class ContinuousConfig(NStepConfig):
    mutable_keys: ClassVar[Keys] = (*_POLICY_KEYS, "policy_delay")
    per_policy_keys: ClassVar[Keys] = (
        *_POLICY_KEYS,
        *("twin_q", "critic_hiddens", "critic_layer_norm"),
    )

    lr: NonNegative = 1e-3
    train_batch_size: Size = 128
    rollout_fragment_length: Size | None = 1
    timesteps_per_iteration: Count = 2000
    model: ModelConfig = ModelConfig.model_construct(fcnet_activation="relu")
    prioritized_replay: bool = False
    n_step: Size = 1
    target_network_update_freq: Size = 1
    """Updates of the actor between moves of the target networks."""

    critic_lr: NonNegative | None = None
    """The critics' learning rate, at the peak of `lr_schedule`. Default: `lr`, the actor's."""
    tau: Fraction = 0.005
    """The share of the way to the weights that a target network moves."""
    policy_delay: Size = 1
    """Updates of the critics for each one of the actor."""
    twin_q: bool = True
    """Learn two critics, and bootstrap from the lower."""
    critic_hiddens: list[Size] | None = None
    """Widths of each critic's dense layers. Default: `model.fcnet_hiddens`."""
    critic_layer_norm: bool = False
    """Put layer norm in the critics' hidden layers."""
    noise_correlation: Correlation = 0.0
    """Continuous actions: how much one step's exploration noise is correlated with the next's."""
    random_timesteps: Count | None = None
    """Steps at the start that take uniformly random actions. Default: `learning_starts`."""

    def check(self) -> None:
        super().check()
        if self.model.use_lstm:
            raise ConfigError(
                f"model.use_lstm: {self.algorithm} has no LSTM; use frame_stack, or PPO."
            )

    def ineffective_keys(self) -> dict[str, str]:
        reason = "the actor and the critics never share layers"
        return super().ineffective_keys() | {"model.vf_share_layers": reason}


class SACConfig(ContinuousConfig):
    """The keys of SAC."""

    algorithm = "sac"
    mutable_keys: ClassVar[Keys] = ("initial_alpha", "alpha_lr", "target_entropy")
    per_policy_keys: ClassVar[Keys] = mutable_keys

    initial_alpha: NonNegative = 1.0
    """The temperature, which weighs entropy against reward, at the start."""
    alpha_lr: NonNegative | None = None
    """The temperature's learning rate, at the peak of `lr_schedule`; 0 fixes it. Default: `lr`."""
    target_entropy: Real | Literal["auto"] = "auto"
    """What the temperature steers the entropy to. `auto`: minus the number of actions."""

    @property
    def uses_reward_units(self) -> bool:
        is_fixed = self.initial_alpha > 0 and self.alpha_lr == 0
        return super().uses_reward_units or is_fixed

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        policies = [self.for_policy(policy_id) for policy_id in self.multiagent.specs]
        if all(policy.initial_alpha == 0 for policy in policies):
            keys |= dict.fromkeys(("alpha_lr", "target_entropy"), "initial_alpha is 0")
        elif all(policy.alpha_lr == 0 for policy in policies):
            keys["target_entropy"] = "alpha_lr is 0"
        return keys


class TD3Config(ContinuousConfig):
    """The keys of TD3."""

    algorithm = "td3"
    mutable_keys: ClassVar[Keys] = (
        *("exploration_config", "action_penalty"),
        *("target_noise", "target_noise_clip"),
    )
    per_policy_keys: ClassVar[Keys] = mutable_keys

    policy_delay: Size = 2

    exploration_config: EpsilonDistribution = EpsilonDistribution(
        distribution="constant", base=0.1, alpha=2.0
    )
    action_penalty: NonNegative = 1.0
    """Pulls actions to the middle of their range at first. It halves every 750 actor updates."""
    target_noise: NonNegative = 0.2
    """The deviation of the noise on the target's action, whose bounds count as -1 and 1."""
    target_noise_clip: NonNegative = 0.5
    """The largest size of that noise."""

    def check(self) -> None:
        super().check()
        self.exploration_config.check(self.num_sampling_envs)

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        keys |= self.exploration_config.ineffective_keys(self.num_sampling_envs)
        # Ape-X searches both keys together, where a warning would only be in the way.
        if self.exploration_config.distribution == "constant" and self.algorithm == "td3":
            keys.setdefault("exploration_config.alpha", "the distribution is constant")
        if not any(self.for_policy(each).target_noise for each in self.multiagent.specs):
            keys["target_noise_clip"] = "target_noise is 0"
        return keys


class ApexTD3Config(TD3Config, AsyncReplayConfig):
    """The keys of Ape-X TD3."""

    algorithm = "apex_td3"

    num_workers: Count = 3
    rollout_fragment_length: Size | None = 50
    timesteps_per_iteration: Count = 5000
    training_intensity: Positive | None = 64.0
    prioritized_replay: bool = True
    n_step: Size = 3
    exploration_config: EpsilonDistribution = EpsilonDistribution(base=0.4, alpha=2.0)
