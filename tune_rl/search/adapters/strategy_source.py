"""Runs what a strategy asks for as Tune's trials, and tells it their results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

from tune_rl._ray.trials import write_note
from tune_rl.records.history import Status, Trial
from tune_rl.records.results import Checkpoint, checkpoint_number
from tune_rl.records.roles import Role
from tune_rl.records.values import scalars
from tune_rl.search.adapters.trial_source import Start, TrialSource
from tune_rl.search.strategy.base import Strategy


class StrategySource(TrialSource):
    """Trials that are queued come first.

    `origin_of` finds the checkpoint that a trial goes on from: its own if it was paused, or else
    its parent's.
    """

    def __init__(
        self,
        strategy: Strategy,
        config_of: Callable[[Role], dict[str, Any]],
        origin_of: Callable[[Trial], Checkpoint | None] = lambda trial: None,
    ) -> None:
        super().__init__()
        self.strategy, self._config_of, self._origin_of = strategy, config_of, origin_of
        self._judged: dict[str, tuple[int, float]] = {}  # each run's latest result
        self._stopping: dict[str, Status] = {}

    def _has_next(self) -> bool:
        if not self._starts and (trial := self.strategy.ask()):
            self.queue(self._start_of(trial))
        return bool(self._starts)

    def _start_of(self, trial: Trial) -> Start:
        """With no checkpoint to go on from, it trains the same config from step 0."""
        origin = self._origin_of(trial) if trial.results or trial.role.parent else None
        last_number = checkpoint_number(origin.location) if origin and trial.results else -1
        if not trial.results:
            parent = (origin.result.trial_id, origin.result.timesteps) if origin else None
            trial.role = replace(trial.role, parent=parent)
        role, trial.config = trial.role, self._config_of(trial.role)
        return Start(trial.id, trial.config, role.values, origin, last_number, role=role)

    def goes_on(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Tells the strategy each result once, however many of Tune's hooks it passes."""
        mark = result["training_iteration"], result["time_total_s"]
        if self._judged.get(trial_id) != mark:
            self._judged[trial_id] = mark
            trial = self.strategy.sweep.trials[trial_id]
            self.strategy.sweep.record(trial, scalars(result))
            decision = self.strategy.decide(trial)
            if decision != "continue" and (running := self.live.get(trial_id)):
                self._stop(running, trial, "paused" if decision == "pause" else "pruned")
        return trial_id not in self._stopping

    def _stop(self, running: TuneTrial, trial: Trial, status: Status) -> None:
        self._stopping[trial.id] = status
        reason = "behind other trials" if trial.role.stage == "search" else "out of budget"
        reason = "paused" if status == "paused" else reason
        write_note(running, f"{status}_because", f"{reason} at {trial.timesteps:,} steps")

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.goes_on(trial_id, result)

    def _ended(self, trial_id: str, result: Any, error: bool) -> None:
        if not (trial := self.strategy.sweep.live.get(trial_id)):
            return
        # Before its last result is told, which comes too late to stop it.
        status = self._stopping.pop(trial_id, "finished")
        if result:
            self.goes_on(trial_id, result)
        self.strategy.end(trial, "failed" if error else status)


class StrategyScheduler(FIFOScheduler):
    """Stops the trials that a source's strategy prunes or pauses. Tune saves them first."""

    def __init__(self, source: StrategySource) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._source = source

    def on_trial_result(
        self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]
    ) -> str:
        return self.CONTINUE if self._source.goes_on(trial.trial_id, result) else self.STOP
