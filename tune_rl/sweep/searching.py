"""The stages of a sweep: its strategy, brought up to date and run on Tune, and its advice."""

import math
import shlex
from collections.abc import Collection
from typing import Any

from tune_rl.records.history import Sweep
from tune_rl.records.journal import JournalWriter
from tune_rl.records.recommendation import Recommendation
from tune_rl.records.roles import BUDGETED, JUDGING, Stage
from tune_rl.records.standings import by_mean
from tune_rl.records.summary import config_with_history
from tune_rl.search.adapters.population import Pb2
from tune_rl.search.adapters.stopping import stop_when
from tune_rl.search.adapters.strategy_source import StrategyScheduler, StrategySource
from tune_rl.search.strategy.auto import Auto
from tune_rl.search.strategy.confirmation import confirmation_runs
from tune_rl.search.strategy.recommendation import final_ranking, recommend
from tune_rl.search.strategy.runs import Candidate, Run
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.policy_score import record_policy_score
from tune_rl.sweep.resuming import has_ended, replay_gains, replay_search, replay_stopper, restart
from tune_rl.sweep.session import Session

_OVERHEAD_S = 15  # for the imports before, and afterwards for best/, the trackers and Ray


class SweepSearch:
    """Reads the journal, asks the strategy for runs, and appends the recommendation."""

    def __init__(self, folder: SweepFolder, started: float | None = None) -> None:
        """`started` is when a command that may search began, by `time.monotonic`."""
        plan, settings = folder.plan, folder.settings
        self._folder, self._deadline = folder, math.inf
        if started is not None and settings.is_auto and (seconds := settings.time_budget_s):
            self._deadline = started + seconds - min(_OVERHEAD_S, seconds / 4)
        self._past: Sweep = folder.read(keep_metrics=bool(settings.stop.plateau))
        self._strategy = plan.strategy(self._deadline, len(self._past.trials))
        self._ledger = self._strategy.ledger
        replay_search(self._past, self._strategy, plan, folder.extensions)
        self._source = StrategySource(self._strategy, self._config, settings.metric, settings.mode)
        self._is_searching = True

    def for_search(self) -> "SweepSearch":
        self._queue_cut_off(BUDGETED)
        return self

    def for_request(self) -> "SweepSearch":
        """For the stage after the search that the folder's `request` asks for."""
        request, ledger = self._folder.request, self._ledger
        assert request
        self._is_searching = False
        default = ledger.default(self._folder.settings.algorithms[0])
        field = [*(ledger.candidates[name] for name in request["configs"]), default]
        self._queue_cut_off(("confirm", "recheck"))
        leader = self._ranking(self._past)[0]
        self._strategy.follow(confirmation_runs(ledger, leader, field, request["seeds"]))
        return self

    def _queue_cut_off(self, stages: Collection[Stage]) -> None:
        for trial in self._past.trials.values():
            is_cut_off = not has_ended(trial) and trial.id not in self._folder.extensions
            if is_cut_off and trial.role.stage in stages:
                self._source.queue(restart(trial, self._folder.plan))

    @property
    def is_done(self) -> bool:
        return self._source.completed

    def run(self, session: Session, trackers: list[Any]) -> bool:
        """Returns False if the time ran out."""
        plan, settings = self._folder.plan, self._folder.settings
        # Under `auto`, runs on new seeds are pooled with the check's, and so must end as those do.
        follows_file = self._is_searching or settings.is_auto
        stopper = plan.stopper() if follows_file else stop_when(timesteps=settings.timesteps)
        replay_stopper(self._past, stopper)
        population = plan.population() if self._is_searching else None
        if isinstance(population, Pb2):
            replay_gains(self._past, population)
        return session.run(
            self._source,
            self._count(),
            past=self._past,
            stopper=stopper,
            scheduler=population or StrategyScheduler(self._source),
            trackers=trackers,
            deadline=self._deadline,
            is_timed=self._is_searching,
            conclude=self.conclude,
        )

    def _count(self) -> int | None:
        """How many trials are left to run, if that is known."""
        settings = self._folder.settings
        if not self._is_searching or settings.budget or (settings.is_auto and not settings.trials):
            return None
        runs = self._ledger.runs.values()
        return settings.total_trials - sum(
            r.status != "running" and r.stage == "search" for r in runs
        )

    def conclude(self, journal: JournalWriter) -> None:
        """Writes the recommendation. A plain search has none before it is confirmed."""
        folder, ledger, settings = self._folder, self._ledger, self._folder.settings
        looks = [run.look for run in ledger.runs.values() if run.stage in JUDGING]
        if settings.is_auto or looks:
            ranking = self._ranking(self._past if settings.is_auto else folder.read())
            sign = 1 if settings.mode == "max" else -1
            if found := recommend(ledger, ranking, self._users_config, sign, folder.extensions):
                found.text += f"\nNext: tune-rl {shlex.join(self._next_command(found))}"
                names = final_ranking(ledger, ranking)
                journal.recommend(found.to_dict(), names, max(looks, default=0))
        if not self._source.timed_out:
            record_policy_score(folder, journal)

    def conclude_late(self) -> None:
        """For a sweep that was killed between its last run and its recommendation."""
        past = self._past
        if not past.is_judged:
            journal = JournalWriter(past.folder, past.name, past.metric, past.mode)
            self.conclude(journal)
            journal.close()

    def _ranking(self, sweep: Sweep) -> list[Candidate]:
        """The search's own, which knows nothing of the runs on new seeds."""
        if isinstance(self._strategy, Auto):
            return self._strategy.ranking()
        searched = [trial for trial in sweep.trials.values() if trial.role.stage == "search"]
        names = by_mean(searched, sweep.metric, sweep.mode)
        return [self._ledger.candidates[name] for name in names]

    def _config(self, run: Run) -> dict[str, Any]:
        return self._with_history(self._folder.plan.config(run), run)

    def _users_config(self, run: Run) -> dict[str, Any]:
        return self._with_history(self._folder.plan.users_config(run), run)

    def _with_history(self, config: dict[str, Any], run: Run) -> dict[str, Any]:
        """A config that PBT has changed on its way is trained anew as its replayed history."""
        trial = self._past.trials.get(run.candidate.name)
        if not (trial and has_ended(trial) and self._past.mutates):
            return config
        own = ("seed", "num_seeds")
        history = {k: v for k, v in config_with_history(trial).items() if k not in own}
        return self._folder.plan.as_begun(history) | {k: config[k] for k in own if k in config}

    def _next_command(self, found: Recommendation) -> list[str]:
        settings, folder = self._folder.settings, str(self._folder.path)
        is_settled = found.interval and found.verdict in ("better", "default")
        if is_settled or not self._is_searching:
            return ["train", folder, "--timesteps", str(4 * settings.timesteps)]
        if (found.confidence or 0) >= 0.95 or not settings.is_auto:
            return ["confirm", folder]
        spent = self._ledger.budget.spent / settings.timesteps
        steps_are_left = spent + 2 < settings.budget if settings.budget else not settings.trials
        if settings.time_budget_s and steps_are_left:
            return ["resume", folder, "--time-budget-s", str(math.ceil(2 * settings.time_budget_s))]
        return [
            "resume",
            folder,
            "--budget",
            str(max(math.ceil(2 * (settings.budget or spent)), 16)),
        ]
