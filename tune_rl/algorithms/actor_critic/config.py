"""The configs of A2C, PPO and IMPALA."""

from typing import ClassVar

from pydantic import Field

from tune_rl.config.base import AlgorithmConfig, EvaluationInterval
from tune_rl.config.fields import Count, Fraction, NonNegative, Positive, Schedule, Size
from tune_rl.config.keys import Keys
from tune_rl.config.optimizers import AsyncSamplesConfig, SyncSGDConfig
from tune_rl.config.sections import Correlation


class ActorCriticConfig(AlgorithmConfig):
    mutable_keys: ClassVar[Keys] = (
        "lambda",
        "vf_loss_coeff",
        "entropy_coeff",
        "entropy_coeff_schedule",
        "noise_correlation",
    )
    per_policy_keys: ClassVar[Keys] = (*mutable_keys, "initial_std")

    adam_epsilon: Positive = 1e-5
    evaluation_interval: EvaluationInterval = "auto"
    grad_clip: Positive | None = 0.5
    num_envs_per_worker: Size = 8

    lambda_: Fraction = Field(default=1.0, alias="lambda")
    """The trace parameter of GAE, V-trace or Q(λ)."""
    vf_loss_coeff: NonNegative = 0.5
    """The weight of the squared value error."""
    entropy_coeff: NonNegative = 0.0
    """The weight of the entropy bonus."""
    entropy_coeff_schedule: Schedule | None = None
    """A schedule for `entropy_coeff`, in either form of `lr_schedule`."""
    noise_correlation: Correlation = 0.0
    """Continuous actions: how much one step's exploration noise is correlated with the next's."""
    initial_std: Positive = 1.0
    """Continuous actions: its first deviation, with bounds of ±1. It caps that of `start_from`."""

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        if isinstance(self.entropy_coeff_schedule, list):
            keys["entropy_coeff"] = "a list entropy_coeff_schedule gives the values themselves"
        return keys


class A2CConfig(ActorCriticConfig, SyncSGDConfig):
    """The keys of A2C."""

    algorithm = "a2c"
    mutable_keys: ClassVar[Keys] = ("use_gae",)
    per_policy_keys: ClassVar[Keys] = mutable_keys

    # In short fragments, an untrained critic outweighs the rewards, and leads the actor astray.
    lr: NonNegative = 3e-3
    train_batch_size: Size = 512
    standardize_fields: list[str] = Field(default=["advantages"])
    timesteps_per_iteration: Count = 5120
    weight_averaging: Fraction = 0.2

    use_gae: bool = True
    """Off: the advantage is the discounted return less the value."""

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        if not self.use_gae:
            keys["lambda"] = "use_gae is off"
        return keys


class PPOConfig(A2CConfig):
    """The keys of PPO."""

    algorithm = "ppo"
    mutable_keys: ClassVar[Keys] = (
        *("sgd_minibatch_size", "num_sgd_iter", "shuffle_sequences", "kl_coeff", "kl_target"),
        *("clip_param", "clip_param_schedule", "vf_clip_param"),
    )
    per_policy_keys: ClassVar[Keys] = mutable_keys

    lr: NonNegative = 6e-4
    train_batch_size: Size = 1024
    timesteps_per_iteration: Count = 0
    weight_averaging: Fraction = 0.0
    lambda_: Fraction = Field(default=0.95, alias="lambda")

    sgd_minibatch_size: Size = 64
    """Rows in one update. Rows left over at the end of an epoch sit that epoch out."""
    num_sgd_iter: Size = 10
    """Epochs over each train batch."""
    clip_param: NonNegative = 0.2
    """How far the probability ratio may move from 1."""
    clip_param_schedule: Schedule | None = None
    """A schedule for `clip_param`, in either form of `lr_schedule`."""
    vf_clip_param: Positive | None = None
    """How far a value may move from its prediction at sampling time."""
    kl_coeff: NonNegative = 0.2
    """The weight of the KL penalty, before its adaptive multiplier."""
    kl_target: Positive = 0.01
    """The KL divergence that the multiplier steers towards."""
    shuffle_sequences: bool = True
    """Permute rows (with an LSTM, whole sequences) in each epoch."""

    @property
    def uses_reward_units(self) -> bool:
        return super().uses_reward_units or self.vf_clip_param is not None

    @property
    def minibatch_size(self) -> int:
        return self.sgd_minibatch_size

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        if isinstance(self.clip_param_schedule, list):
            keys["clip_param"] = "a list clip_param_schedule gives the values themselves"
        if self.kl_coeff == 0:
            keys["kl_target"] = "kl_coeff is 0"
        return keys


class ImpalaConfig(ActorCriticConfig, AsyncSamplesConfig):
    """The keys of IMPALA."""

    algorithm = "impala"
    mutable_keys: ClassVar[Keys] = ("vtrace_clip_rho_threshold", "vtrace_clip_pg_rho_threshold")
    per_policy_keys: ClassVar[Keys] = mutable_keys

    lr: NonNegative = 3e-3
    num_workers: Count = 2
    rollout_fragment_length: Size | None = 64
    train_batch_size: Size = 512
    timesteps_per_iteration: Count = 10_240
    entropy_coeff: NonNegative = 0.01

    vtrace_clip_rho_threshold: Positive = 1.0
    """The cap on importance ratios in value targets."""
    vtrace_clip_pg_rho_threshold: Positive = 1.0
    """The cap on importance ratios in the policy gradient."""
