"""The stages of a sweep: its strategy, brought up to date and run on Tune, and its advice."""

import math
import shlex
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

from tune_rl.config.dicts import to_json
from tune_rl.errors import ConfigError
from tune_rl.records.effects import Explanation
from tune_rl.records.history import Checkpoint, Sweep
from tune_rl.records.journal import JournalWriter
from tune_rl.records.reader import JournalReader
from tune_rl.records.recommendation import Recommendation
from tune_rl.records.roles import BUDGETED, JUDGING, Parent, Stage
from tune_rl.records.standings import by_mean
from tune_rl.records.summary import config_with_history
from tune_rl.search.adapters.population import Pb2
from tune_rl.search.adapters.stopping import StopWhen, stop_when
from tune_rl.search.adapters.strategy_source import StrategyScheduler, StrategySource
from tune_rl.search.space.algorithm_search import cost_under_auto, has_own_evaluation
from tune_rl.search.space.changing import Kept
from tune_rl.search.space.questions import questions_about
from tune_rl.search.strategy.auto import Auto
from tune_rl.search.strategy.confirmation import confirmation_runs
from tune_rl.search.strategy.explaining import Explainer
from tune_rl.search.strategy.population import Population
from tune_rl.search.strategy.ranking import by_constraints
from tune_rl.search.strategy.recommendation import final_ranking, recommend
from tune_rl.search.strategy.runs import Candidate, Run
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.policy_score import record_policy_score
from tune_rl.sweep.resuming import (
    fork_of,
    has_ended,
    replay_gains,
    replay_search,
    replay_stopper,
    restart,
    start_again,
)
from tune_rl.sweep.session import Session
from tune_rl.sweep.sharing import members_of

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
        objective = settings.metric, settings.mode
        self._source = StrategySource(self._strategy, self._config, *objective, self._fork_of)
        self._reader = JournalReader(folder.path, keep_metrics=False)
        self._is_searching = True
        self._explainer: Explainer | None = None

    def for_search(self) -> "SweepSearch":
        self._queue_cut_off(BUDGETED)
        return self

    def for_request(self) -> "SweepSearch":
        """For the stage after the search that the folder's `request` asks for."""
        request, ledger = self._folder.request, self._ledger
        assert request
        self._is_searching = False
        self._queue_cut_off(("confirm", "recheck", "explain"))
        leader = by_constraints(ledger, self._ranking(self._past))[0]
        if request["stage"] == "explain":
            self._explainer = self._explainer_for(request)
            self._strategy.follow(self._explainer.runs(leader))
            return self
        default = ledger.default(self._folder.settings.algorithms[0])
        field = [*(ledger.candidates[name] for name in request["configs"]), default]
        self._strategy.follow(confirmation_runs(ledger, leader, field, request["seeds"]))
        return self

    def _explainer_for(self, request: dict[str, Any]) -> Explainer:
        plan, settings, ledger = self._folder.plan, self._folder.settings, self._ledger
        pick = ledger.candidates[request["config"]]
        search = plan.searches[pick.algorithm]
        runs = [run for run in ledger.runs.values() if run.candidate.name == pick.name]
        first = next(run for run in runs if run.has_score)
        kept = Kept.of(search, pick.values, self._users_config(first))
        questions = questions_about(kept, request["keys"])
        if not (questions.first or questions.further):
            raise ConfigError("The sweep has searched no key, so there is nothing to change.")
        run_cost = cost_under_auto(settings.timesteps)
        runs_alike = settings.is_auto or plan.is_function or has_own_evaluation(search.config)
        if runs_alike and first.joined_at is None:
            run_cost = first.own_cost
        budget = request["budget"] * settings.timesteps
        if (least := 2 * run_cost * len(ledger.tasks)) > budget:
            enough = math.ceil(least / settings.timesteps)
            raise ConfigError(f"budget: one change and the config beside it take {enough}.")
        return Explainer(ledger, pick, questions, budget, run_cost)

    def _fork_of(self, parent: Parent) -> Checkpoint | None:
        self._reader.refresh()
        sweep = self._reader.sweep
        has_replay = sweep.trials[parent.run_id].in_force().get("store_buffer_in_checkpoints", True)
        return fork_of(sweep, parent) if has_replay else None

    def _queue_cut_off(self, stages: Collection[Stage]) -> None:
        for trial in self._past.trials.values():
            is_cut_off = not has_ended(trial) and trial.id not in self._folder.extensions
            if is_cut_off and trial.role.stage in stages:
                if trial.role.stage == "explain":
                    self._source.queue(start_again(self._past, trial))
                else:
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
        with ExitStack() as stack:
            members = None
            if self._is_searching and isinstance(self._strategy, Population):
                members, seat_keeper = stack.enter_context(members_of(self._folder, self._strategy))
                trackers = [seat_keeper, *trackers]
            return session.run(
                self._source,
                self._count(),
                past=self._past,
                stopper=self._with_own_lengths(stopper),
                scheduler=population or StrategyScheduler(self._source),
                trackers=trackers,
                deadline=self._deadline,
                is_timed=self._is_searching,
                conclude=self.conclude,
                members=members,
            )

    def _with_own_lengths(self, stopper: StopWhen) -> Callable[[str, dict[str, Any]], bool]:
        live, usual = self._ledger.live, self._folder.settings.timesteps  # Tune pickles a stopper

        def stops(trial_id: str, result: dict[str, Any]) -> bool:
            steps = live[trial_id].steps if trial_id in live else usual
            return (stopper if steps == usual else stop_when(timesteps=steps))(trial_id, result)

        return stops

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
        if explanation := self._new_explanation():
            journal.explain(explanation.to_dict())
        if not self._source.timed_out:
            record_policy_score(folder, journal)

    def _new_explanation(self) -> Explanation | None:
        """None unless it differs from the journal's."""
        if not self._explainer:
            return None
        earlier = self._past.explanation
        found = Explanation.from_dict(to_json(self._explainer.found().after(earlier).to_dict()))
        return None if found == earlier else found

    def conclude_late(self) -> None:
        """For a sweep that was killed between its last run and its conclusion."""
        past = self._past
        needs_advice = self._folder.settings.is_auto or past.looks or not self._explainer
        if (needs_advice and not past.is_judged) or self._new_explanation():
            journal = JournalWriter(past.folder, past.name, past.metric, past.mode)
            self.conclude(journal)
            journal.close()

    def _ranking(self, sweep: Sweep) -> list[Candidate]:
        """The search's own, which knows nothing of the runs on new seeds."""
        if isinstance(self._strategy, Auto | Population):
            return self._strategy.ranking()
        searched = [trial for trial in sweep.trials.values() if trial.role.stage == "search"]
        names = by_mean(searched, sweep.metric, sweep.mode, sweep.constraints)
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
        if found.verdict == "infeasible":
            return ["report", folder]
        if is_settled or not self._is_searching:
            return ["train", folder, "--timesteps", str(4 * settings.timesteps)]
        if self._folder.plan.timetable:
            return ["resume" if self._source.timed_out else "export", folder]
        if (found.confidence or 0) >= 0.95 or not settings.is_auto:
            return ["confirm", folder]
        spent = self._ledger.budget.spent / settings.timesteps
        steps_are_left = spent + 2 < settings.budget if settings.budget else not settings.trials
        if settings.time_budget_s and steps_are_left:
            return ["resume", folder, "--time-budget-s", str(math.ceil(2 * settings.time_budget_s))]
        doubled = math.ceil(2 * (settings.budget or spent))
        return ["resume", folder, "--budget", str(max(doubled, 16))]
