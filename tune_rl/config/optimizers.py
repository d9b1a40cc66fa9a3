"""The keys that each optimizer reads. An algorithm's config derives from that of its optimizer.

List such a base last: of two bases, pydantic takes every default from the first.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import Field

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import DefaultConfig
from tune_rl.config.fields import Count, Fraction, NonNegative, Positive, Section, Size
from tune_rl.config.keys import Keys
from tune_rl.errors import ConfigError

_PRIORITY_KEYS = (
    "prioritized_replay_alpha",
    "prioritized_replay_beta",
    "final_prioritized_replay_beta",
    "prioritized_replay_beta_annealing_timesteps",
    "prioritized_replay_eps",
)


class SampleQueueConfig(Section):
    learner_queue_size: Size = 8
    """Train batches that may wait for the learner thread."""
    sample_task_depth: Size = 2
    """Sample tasks in flight for each worker."""


class ReplayQueueConfig(SampleQueueConfig):
    num_replay_buffer_shards: Size = 1
    """Actors that share the replay buffer."""
    max_weight_sync_delay: Count = 400
    """Steps that a worker samples before it gets new weights."""
    replay_task_depth: Size = 4
    """Replay tasks in flight for each shard."""
    discard_queued_samples: bool = False
    """Drop and count a batch that finds the learner's queue full, instead of waiting."""


class SyncSGDConfig(AlgorithmConfig):
    mutable_keys: ClassVar[Keys] = ("standardize_fields",)
    per_policy_keys: ClassVar[Keys] = mutable_keys

    standardize_fields: list[str] = Field(default=[])
    """Columns of the train batch to bring to mean 0 and deviation 1."""
    postprocess_batch: Callable[..., Any] | None = None
    """`fn(batches, policies)` returns the train batches to learn on, by policy id."""
    num_learners: Size = 1
    """Above 1, that many CPU actors split each minibatch and average their gradients."""
    straggler_mitigation: bool = False
    """Fill the train batch from whichever workers finish first."""

    @property
    def fragment_length(self) -> int:
        if self.straggler_mitigation and self.num_workers > 1 and not self.rollout_fragment_length:
            # Fast workers can only stand in for a slow one if a batch takes many fragments.
            return -(-super().fragment_length // 4)
        return super().fragment_length

    @property
    def num_learner_actors(self) -> int:
        learners = max(self.num_learners, int(self.num_gpus))
        return learners if learners > 1 else 0

    @property
    def minibatch_size(self) -> int:
        return self.train_batch_size

    def check(self) -> None:
        if self.num_gpus > 1 and self.num_gpus % 1:
            raise ConfigError(f"num_gpus: above 1 it must be whole, got {self.num_gpus}.")
        if self.num_gpus and self.num_learners not in (1, self.num_gpus):
            raise ConfigError("num_learners: with GPUs there is one learner on each; leave it out.")
        rows = self.minibatch_size
        if rows < self.num_learner_actors:
            raise ConfigError(
                f"num_learners: {self.num_learner_actors} learners cannot split {rows} rows."
            )
        if rows > self.train_batch_size:
            raise ConfigError(
                f"sgd_minibatch_size: {rows} is above train_batch_size, {self.train_batch_size}."
            )

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        if self.num_workers < 2:
            keys["straggler_mitigation"] = "it needs two workers or more"
        if not self.num_workers:
            keys["compress_observations"] = "with no workers and no replay, nothing is sent or kept"
        return keys


class AsyncSamplesConfig(AlgorithmConfig):
    mutable_keys: ClassVar[Keys] = ()

    optimizer: SampleQueueConfig = SampleQueueConfig.model_construct(learner_queue_size=2)

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        if not self.num_workers:
            unused = [f"optimizer.{name}" for name in SampleQueueConfig.model_fields]
            keys |= dict.fromkeys([*unused, "compress_observations"], "num_workers is 0")
        return keys


class ReplayConfig(AlgorithmConfig):
    mutable_keys: ClassVar[Keys] = (
        "training_intensity",
        "target_network_update_freq",
        *_PRIORITY_KEYS,
    )

    learning_starts: Count = 1000
    """Steps to put in replay, over all shards, before the first update."""
    buffer_size: Size = 50_000
    """Rows of replay for each policy, over all shards."""
    training_intensity: Positive | None = None
    """Rows trained per step sampled. `None`: a batch a sample; Ape-X with workers runs free."""
    target_network_update_freq: Size = 500
    """Steps sampled (Ape-X: rows trained) between copies to the target network."""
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
    store_buffer_in_checkpoints: bool = True
    """Without it, checkpoints are small, and a restored run starts with an empty replay."""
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
        if self.synchronize_sampling and self.prioritized_replay:
            raise ConfigError("synchronize_sampling: needs prioritized_replay to be off.")

    def ineffective_keys(self) -> dict[str, str]:
        keys = super().ineffective_keys()
        if not self.prioritized_replay:
            keys |= dict.fromkeys(_PRIORITY_KEYS, "prioritized_replay is off")
        if len(self.multiagent.specs) == 1:
            keys["synchronize_sampling"] = "there is one policy"
        return keys

    def warnings(self) -> list[str]:
        messages = super().warnings()
        if self.buffer_size < self.learning_starts:
            messages.append(
                f"buffer_size ({self.buffer_size}) is below learning_starts "
                f"({self.learning_starts}): the first steps are overwritten before any is replayed."
            )
        return messages


class NStepConfig(ReplayConfig):
    mutable_keys: ClassVar[Keys] = ("n_step",)
    per_policy_keys: ClassVar[Keys] = mutable_keys

    n_step: Size = 3
    """Rewards summed before the target bootstraps."""


class AsyncReplayConfig(ReplayConfig):
    mutable_keys: ClassVar[Keys] = ("optimizer.max_weight_sync_delay",)

    optimizer: ReplayQueueConfig = ReplayQueueConfig.model_construct()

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
            for name in ReplayQueueConfig.model_fields:
                keys[f"optimizer.{name}"] = "num_workers is 0"
        return keys
