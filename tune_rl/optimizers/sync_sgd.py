"""Sample a train batch, learn from it, and send the new weights."""

import warnings
from typing import Any

from tune_rl.batch import MultiBatch, Stats, standardized
from tune_rl.config.optimizers import SyncSGDConfig
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.optimizers.optimizer import PolicyOptimizer
from tune_rl.workers.learner_group import LearnerGroup
from tune_rl.workers.resources import Placement
from tune_rl.workers.worker_set import WorkerSet


class SyncSGDOptimizer(PolicyOptimizer[SyncSGDConfig]):
    """Samples a train batch and learns from it, in turn.

    The epochs of permuted minibatches are the policy's, so that one kernel can run them all.
    """

    def __init__(self, workers: WorkerSet, config: SyncSGDConfig, placement: Placement) -> None:
        super().__init__(workers, config, placement)
        self._learner_placements = placement.take("learner", config.num_learner_actors)
        self.learners: LearnerGroup | None = None
        self._warned_of_excess = False

    def start(self) -> None:
        if self._learner_placements:
            self.learners = LearnerGroup(self.workers.run_spec, self._learner_placements)
            self.learners.connect()

    def step(self, steps_wanted: int = 1) -> None:
        config = self.config
        first_come = config.straggler_mitigation and self.is_remote
        batches, steps = self._sample_train_batch(depth=1 if first_come else None)
        if steps > 2 * config.train_batch_size and not self._warned_of_excess:
            self._warned_of_excess = True
            message = (
                f"A train batch took in {steps} steps, over twice train_batch_size "
                f"({config.train_batch_size}). Lower rollout_fragment_length or the number of "
                "environments, or let fragments cut episodes."
            )
            warnings.warn(message, ConfigWarning, stacklevel=2)
        for policy_id, batch in batches.items():
            policy_config: Any = self.policies[policy_id].config
            for name in policy_config.standardize_fields:
                if name not in batch or batch[name].dtype.kind != "f":
                    floats = [key for key, column in batch.items() if column.dtype.kind == "f"]
                    raise ConfigError(f"standardize_fields: {name!r} is not one of {floats}.")
                batch[name] = standardized(batch[name])
        if config.postprocess_batch:
            batches = self._checked(config.postprocess_batch(batches, self.policies))
        self._learn(batches, steps)
        self._publish()

    def _learn(self, batches: MultiBatch, steps: int) -> dict[str, Stats]:
        if not self.learners:
            return super()._learn(batches, steps)
        with self.timers["grad"]:
            stats = {
                key: self.learners.learn_on_batch(key, self.policies[key], batch)
                for key, batch in batches.items()
            }
        self.num_steps_trained += steps
        return stats

    def stop(self) -> None:
        if self.learners:
            self.learners.stop()
