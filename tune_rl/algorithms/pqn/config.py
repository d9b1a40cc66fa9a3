"""The config of PQN."""

from typing import ClassVar

from pydantic import Field

from tune_rl.config.base import EvaluationInterval
from tune_rl.config.fields import Count, Fraction, NonNegative, Positive, Size
from tune_rl.config.keys import Keys
from tune_rl.config.optimizers import SyncSGDConfig
from tune_rl.config.sections import ModelConfig
from tune_rl.policies.exploration import ExplorationConfig


class PQNConfig(SyncSGDConfig):
    """The keys of PQN."""

    algorithm = "pqn"
    mutable_keys: ClassVar[Keys] = (
        *("exploration_config", "lambda"),
        *("sgd_minibatch_size", "num_sgd_iter"),
    )
    per_policy_keys: ClassVar[Keys] = mutable_keys

    lr: NonNegative = 1e-3
    grad_clip: Positive | None = 10.0
    weight_averaging: Fraction = 0.2
    num_envs_per_worker: Size = 16
    train_batch_size: Size = 512
    timesteps_per_iteration: Count = 5120
    evaluation_interval: EvaluationInterval = "auto"
    model: ModelConfig = ModelConfig.model_construct(
        fcnet_activation="relu", layer_norm=True, max_seq_len=32
    )

    exploration_config: ExplorationConfig = ExplorationConfig.model_construct(final_epsilon=0.05)
    lambda_: Fraction = Field(default=0.65, alias="lambda")
    """The trace parameter of GAE, V-trace or Q(λ)."""
    sgd_minibatch_size: Size = 64
    """Rows in one update. Rows left over at the end of an epoch sit that epoch out."""
    num_sgd_iter: Size = 4
    """Epochs over each train batch."""

    @property
    def minibatch_size(self) -> int:
        return self.sgd_minibatch_size

    def check(self) -> None:
        super().check()
        self.exploration_config.check(self.num_sampling_envs)

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        keys["model.vf_share_layers"] = "Q-learning has no separate value function"
        return keys | self.exploration_config.ineffective_keys(self.num_sampling_envs)
