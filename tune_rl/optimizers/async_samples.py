"""Workers sample without waiting for a learner thread: IMPALA (arXiv:1802.01561)."""

from typing import Any

from tune_rl.config.optimizers import AsyncSamplesConfig
from tune_rl.optimizers.learner_thread import LearnerThread
from tune_rl.optimizers.optimizer import PolicyOptimizer
from tune_rl.workers.resources import Placement
from tune_rl.workers.worker_set import WorkerSet


class AsyncSamplesOptimizer(PolicyOptimizer[AsyncSamplesConfig]):
    """Learns from each batch while workers sample the next.

    A full queue holds the driver, and so the workers, which bounds how stale a batch can be.
    """

    def __init__(
        self, workers: WorkerSet, config: AsyncSamplesConfig, placement: Placement
    ) -> None:
        super().__init__(workers, config, placement)
        self.learner = LearnerThread(self._learn, config.optimizer.learner_queue_size)
        self._published_updates = 0

    def start(self) -> None:
        if self.is_remote:
            self.learner.start()

    def step(self, steps_wanted: int = 1) -> None:
        if not self.is_remote:
            self._learn(*self._sample_train_batch())
            return
        self.learner.put(*self._sample_train_batch(self.config.optimizer.sample_task_depth))
        self._publish_if_changed()

    def _publish_if_changed(self) -> None:
        if self.learner.updates != self._published_updates:
            with self.learner.paused():
                self._published_updates = self.learner.updates
                self._publish()

    def end_iteration(self) -> None:
        self.learner.wait_until_idle()
        self._publish_if_changed()
        super().end_iteration()

    def stats(self) -> dict[str, Any]:
        return {**super().stats(), "learner_queue": self.learner.stats()}

    def stop(self) -> None:
        self.learner.stop()
