"""Runs what a strategy asks for as Tune's trials, and tells it their results."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.utils import flatten_dict

from tune_rl._ray.trials import write_note
from tune_rl.records.constraints import Constraint
from tune_rl.records.history import Checkpoint
from tune_rl.records.roles import Parent
from tune_rl.records.standings import RETURNS
from tune_rl.search.adapters.trial_source import Start, TrialSource
from tune_rl.search.strategy.base import Strategy
from tune_rl.search.strategy.runs import Report, Run


def report_of(
    result: Mapping[str, Any], metric: str, mode: str, constraints: Sequence[Constraint] = ()
) -> Report:
    """From a flat result."""

    def value(key: str) -> float:
        return math.nan if result.get(key) is None else float(result[key])

    is_a_return = metric in RETURNS and mode == "max"
    return Report(
        steps=result["timesteps_total"],
        score=value(metric) if mode == "max" else -value(metric),
        cost=result.get("env_steps_this_iter", 0),
        seconds=result.get("time_this_iter_s", 0.0),
        training_return=value("episode_reward_mean") if is_a_return else math.nan,
        episode_length=value("episode_len_mean"),
        limited={constraint.key: value(constraint.key) for constraint in constraints},
    )


class StrategySource(TrialSource):
    """Trials that are queued come first. `fork_of` finds the checkpoint that a branch needs."""

    def __init__(
        self,
        strategy: Strategy,
        config_of: Callable[[Run], dict[str, Any]],
        metric: str,
        mode: str,
        fork_of: Callable[[Parent], Checkpoint | None] = lambda parent: None,
    ) -> None:
        super().__init__()
        self._fork_of = fork_of
        self.strategy, self._config_of, self.objective = strategy, config_of, (metric, mode)
        self._judged: dict[str, tuple[int, float]] = {}  # each run's latest result
        self._pruned: set[str] = set()

    @property
    def notice(self) -> str:
        return self.strategy.ledger.notice

    def _has_next(self) -> bool:
        if not self._starts and (run := self.strategy.ask()):
            self.queue(self._start_of(run))
        return bool(self._starts)

    def _start_of(self, run: Run) -> Start:
        """A branch whose parent has left no checkpoint trains the same config from step 0."""
        fork = self._fork_of(run.parent) if run.parent else None
        run.parent = Parent(fork.result.trial_id, fork.result.timesteps) if fork else None
        return Start(run.id, self._config_of(run), run.candidate.values, fork, role=run.role)

    def goes_on(self, run_id: str, result: dict[str, Any]) -> bool:
        """Tells the strategy each flat result once, however many of Tune's hooks it passes."""
        mark = result["training_iteration"], result["time_total_s"]
        if self._judged.get(run_id) != mark:
            self._judged[run_id] = mark
            ledger = self.strategy.ledger
            run = ledger.runs[run_id]
            report = report_of(result, *self.objective, ledger.constraints)
            if not self.strategy.tell(run, report) and (trial := self.live.get(run_id)):
                self._pruned.add(run_id)
                reason = "behind other trials" if run.stage == "search" else "out of budget"
                write_note(trial, "pruned_because", f"{reason} at {report.steps:,} steps")
        return run_id not in self._pruned

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.goes_on(trial_id, result)

    def _ended(self, trial_id: str, result: Any, error: bool) -> None:
        if not (run := self.strategy.ledger.live.get(trial_id)):
            return
        # Before its last result is told, which comes too late to prune it.
        status = "pruned" if trial_id in self._pruned else "finished"
        if result:
            self.goes_on(trial_id, flatten_dict(result))
        self.strategy.end(run, "failed" if error else status)


class StrategyScheduler(FIFOScheduler):
    """Stops the trials that a source's strategy gives up."""

    def __init__(self, source: StrategySource) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._source = source

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.CONTINUE if self._source.goes_on(trial.trial_id, result) else self.STOP
