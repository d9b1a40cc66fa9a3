"""Works out why each trial of a run of Tune ended, which Tune does not tell its callbacks."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from tune_rl._ray.experiment import Experiment
from tune_rl._ray.trials import read_note

_CLOCKS = ("training_iteration", "timesteps_total", "time_total_s")


class TrialEnd(NamedTuple):
    status: str
    reason: str


_PRUNED = TrialEnd("pruned", "stopped early by the scheduler")
_AT_LIMIT = TrialEnd("finished", "reached the scheduler's limit")


class Endings:
    """Trials that a time budget cuts off are interrupted if `resumable`, and else finished."""

    def __init__(self, experiment: Experiment, resumable: bool) -> None:
        self._experiment = experiment
        self._cut_off_status = "interrupted" if resumable else "finished"
        self._under_way: dict[str, Trial] = {}
        self._announced: dict[str, TrialEnd] = {}  # by a result that was marked done
        self._went_on: dict[str, dict[str, Any]] = {}  # each trial's last result before its end
        self._all_stopped = False

    def is_under_way(self, trial: Trial) -> bool:
        return trial.trial_id in self._under_way

    def note_start(self, trial: Trial) -> None:
        self._under_way[trial.trial_id] = trial
        self._announced.pop(trial.trial_id, None)

    def note_result(self, trial: Trial, result: dict[str, Any]) -> None:
        if result.get("done"):  # but the trial ends only once its last checkpoint is saved
            self._announced[trial.trial_id] = self._why_done(trial, result)
        else:
            self._went_on[trial.trial_id] = result

    def note_end(self, trial: Trial) -> None:
        self._under_way.pop(trial.trial_id, None)

    def note_step(self) -> None:
        """Without a word to callbacks, a stopper ends all trials in a step, and Ctrl-C after it."""
        statuses = {trial.status for trial in self._under_way.values()}
        self._all_stopped = statuses == {Trial.TERMINATED}

    def of_completed(self, trial: Trial) -> TrialEnd:
        if trial.trial_id in self._announced:
            return self._announced[trial.trial_id]
        if trial.status == Trial.RUNNING and trial.last_result.get("done"):
            return TrialEnd("finished", "completed")  # a function that returned
        return TrialEnd("pruned", read_note(trial, "pruned_because") or _PRUNED.reason)

    def known_only_at_the_end(self, trials: list[Trial]) -> Iterator[tuple[Trial, TrialEnd]]:
        """Trials that stopped with the whole run, and those that others have since outrun."""
        if self._all_stopped and not self._experiment.failed_fast():
            timed_out = self._experiment.timed_out()
            reason = "time budget spent" if timed_out else "sweep's stop condition"
            cut_off = TrialEnd(self._cut_off_status, reason)
            for trial in list(self._under_way.values()):
                if trial.has_reported_at_least_once:
                    yield trial, self._announced.get(trial.trial_id, cut_off)
        for trial in trials:
            if self._announced.get(trial.trial_id) == _AT_LIMIT and self._outrun(trial.last_result):
                yield trial, _PRUNED

    def _why_done(self, trial: Trial, result: dict[str, Any]) -> TrialEnd:
        """Tune marks a result done in one way, whether the trial, a stopper or a scheduler asks."""
        for status in ("pruned", "paused"):
            if reason := read_note(trial, f"{status}_because"):
                return TrialEnd(status, reason)
        flat = flatten_dict(result)
        for key, limit in trial.stopping_criterion.items():
            if key in flat and flat[key] >= limit:
                return TrialEnd("finished", f"reached {key} {limit}")
        if reason := result.get("stop_reason") or read_note(trial, "finished_because"):
            return TrialEnd("finished", str(reason))
        if _ends_only_when_told(trial) and self._stoppers_give_reasons:
            return _PRUNED if self._outrun(result) else _AT_LIMIT
        # It may have solved its task, so it must not rank below those that ran to the end.
        return TrialEnd("finished", "stopped by itself, a stopper or the scheduler")

    @functools.cached_property
    def _stoppers_give_reasons(self) -> bool:
        return all(_is_ours(type(stopper)) for stopper in self._experiment.trial_stoppers())

    def _outrun(self, result: dict[str, Any]) -> bool:
        """Whether a trial was let go on from as far, which a scheduler's limit would not allow."""
        return any(
            all(int(other[clock]) >= int(result[clock]) for clock in _CLOCKS)
            for other in self._went_on.values()
        )


def _ends_only_when_told(trial: Trial) -> bool:
    """Our trainers never report `done`, but a subclass or a config's callbacks may."""
    return _is_ours(trial.get_trainable_cls()) and not trial.config.get("callbacks")


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("tune_rl.")
