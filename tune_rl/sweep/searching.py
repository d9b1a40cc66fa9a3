"""The search of a sweep: its strategy, brought up to date and run on Tune, and its advice."""

import math
import shlex
from typing import Any

from tune_rl.records.history import Sweep
from tune_rl.records.journal import JournalWriter
from tune_rl.search.auto import Auto
from tune_rl.search.population import Pb2
from tune_rl.search.strategy import Run
from tune_rl.search.trial_source import Pruner, StrategySource
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.resuming import replay_gains, replay_search, replay_stopper
from tune_rl.sweep.session import Session

_OVERHEAD_S = 15  # for the imports before, and afterwards for best/, the trackers and Ray


class SweepSearch:
    def __init__(self, folder: SweepFolder, started: float) -> None:
        """`started` is when the command began, by `time.monotonic`."""
        plan, settings = folder.plan, folder.settings
        self._folder, self._deadline = folder, math.inf
        if settings.is_auto and (seconds := settings.time_budget_s):
            self._deadline = started + seconds - min(_OVERHEAD_S, seconds / 4)
        self._past: Sweep = folder.read(keep_metrics=bool(settings.stop.plateau))
        strategy = plan.strategy(self._deadline, len(self._past.trials))
        self._source = StrategySource(strategy, plan.config, settings.metric, settings.mode)
        replay_search(self._past, self._source, folder.extensions)

    @property
    def is_done(self) -> bool:
        return self._source.completed

    def run(self, session: Session, trackers: list[Any]) -> bool:
        """Returns False if the time ran out."""
        plan = self._folder.plan
        stopper, population = plan.stopper(), plan.population()
        replay_stopper(self._past, stopper)
        if isinstance(population, Pb2):
            replay_gains(self._past, population)
        ended = sum(run.status != "running" for run in self._source.strategy.runs.values())
        open_ended = plan.settings.budget or (plan.settings.is_auto and not plan.settings.trials)
        return session.run(
            self._source,
            None if open_ended else plan.settings.total_trials - ended,
            past=self._past,
            stopper=stopper,
            scheduler=population or Pruner(self._source),
            trackers=trackers,
            deadline=self._deadline,
            advise=self.advice,
        )

    def write_missing_advice(self) -> None:
        """For a sweep that was killed between its last run and its recommendation."""
        past = self._past
        if not past.recommendation and (advice := self.advice()):
            journal = JournalWriter(past.folder, past.name, past.metric, past.mode)
            journal.recommend(advice)
            journal.close()

    def advice(self) -> dict[str, Any] | None:
        strategy, plan, settings = self._source.strategy, self._folder.plan, self._folder.settings
        if not isinstance(strategy, Auto):
            return None
        from tune_rl.search.recommendation import recommend  # imports scipy

        def describe(run: Run) -> dict[str, Any]:
            search = plan.searches[run.candidate.algorithm]
            config = plan.on_task(search.config_for(run.candidate.values, run.steps), run.task)
            return {"config": config, "seed": plan.config(run)["seed"]}

        if not (advice := recommend(strategy, describe, 1 if settings.mode == "max" else -1)):
            return None
        spent = sum(run.cost for run in strategy.runs.values()) / settings.timesteps
        steps_are_left = spent + 2 < settings.budget if settings.budget else not settings.trials
        if advice["interval"] and advice["verdict"] in ("better", "default"):
            words = ["train", str(self._folder.path), "--timesteps", str(4 * settings.timesteps)]
        elif settings.time_budget_s and steps_are_left:
            more = str(math.ceil(2 * settings.time_budget_s))
            words = ["resume", str(self._folder.path), "--time-budget-s", more]
        else:
            more = str(max(math.ceil(2 * (settings.budget or spent)), 16))
            words = ["resume", str(self._folder.path), "--budget", more]
        return advice | {"text": f"{advice['text']}\nNext: tune-rl {shlex.join(words)}"}
