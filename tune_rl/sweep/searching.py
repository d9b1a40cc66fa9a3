"""The stages of a sweep: its strategy, brought up to date and run on Tune, and its advice."""

import math
import shlex
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from tune_rl.config.dicts import to_json
from tune_rl.errors import ConfigError
from tune_rl.records.effects import Explanation
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.journal import JournalWriter
from tune_rl.records.reader import JournalReader
from tune_rl.records.recommendation import Recommendation
from tune_rl.records.results import Checkpoint
from tune_rl.records.roles import BUDGETED, DEFAULT, HALVING, JUDGING, Candidate, Role, Stage
from tune_rl.records.standings import best_trial
from tune_rl.records.summary import config_with_history
from tune_rl.search.adapters.population import Pb2
from tune_rl.search.adapters.stopping import StopWhen, stop_when
from tune_rl.search.adapters.strategy_source import StrategyScheduler, StrategySource
from tune_rl.search.space.algorithm_search import auto_run_cost, has_own_evaluation
from tune_rl.search.space.changing import BaseConfig
from tune_rl.search.space.factors import factors_of
from tune_rl.search.strategy.base import Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.confirmation import Confirmation
from tune_rl.search.strategy.explaining import Explainer
from tune_rl.search.strategy.recommendation import recommend
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.schedulers import population_of, stopper_of
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.policy_score import record_policy_score
from tune_rl.sweep.replays import lacks_replay
from tune_rl.sweep.resuming import (
    checkpoint_at,
    replay_gains,
    replay_stopper,
    restart,
    start_again,
)
from tune_rl.sweep.session import Session
from tune_rl.sweep.sharing import sharing_trainable

_OVERHEAD_S = 15  # for the imports before, and afterwards for best/, the trackers and Ray


def confirmed_length(sweep: Sweep, plan: Plan) -> int:
    """All of a sweep's runs on new seeds have one length, so that they can be pooled."""
    earlier = (trial for trial in sweep.trials.values() if trial.role.stage in JUDGING)
    model = next(earlier, best_trial(sweep)) if plan.long_run else None
    return (model and model.role.steps) or plan.settings.timesteps


class SweepSearch:
    """Reads the journal, asks the strategy for runs, and appends the recommendation."""

    def __init__(self, folder: SweepFolder, started: float | None = None) -> None:
        """`started` is when a command that may search began, by `time.monotonic`."""
        settings = folder.settings
        self._folder, self._deadline = folder, math.inf
        if started is not None and settings.is_auto and (seconds := settings.time_budget_s):
            # A search for the best policy plans its own end, and this only stops an overrun.
            self._deadline = started + seconds
            self._deadline -= 0 if folder.plan.long_run else min(_OVERHEAD_S, seconds / 4)
        self._sweep = folder.plan.with_roles(folder.read(bool(settings.stop.plateau)))
        self._reader = JournalReader(folder.path, keep_metrics=False)
        self._is_searching = False
        self._source: StrategySource | None = None

    def for_search(self) -> "SweepSearch":
        self._is_searching = True
        return self._with_strategy(
            self._folder.plan.strategy(self._sweep, self._deadline), BUDGETED
        )

    def for_request(self) -> "SweepSearch":
        """For the stage after the search that the folder's `request` asks for."""
        request, plan = self._folder.request, self._folder.plan
        assert request
        stages: tuple[Stage, ...] = ("confirm", "recheck", "explain")
        if request["stage"] == "explain":
            return self._with_strategy(self._explainer_for(request), stages)
        best = best_trial(self._sweep)
        assert best
        field = [best.role.config_name, *request["configs"], *self._proposals(), DEFAULT]
        default = Candidate(DEFAULT, plan.settings.algorithms[0], {})
        setup = plan.setup._replace(steps=confirmed_length(self._sweep, plan))
        confirmation = Confirmation(self._sweep, setup, field, default, request["seeds"])
        return self._with_strategy(confirmation, stages)

    def _proposals(self) -> list[Candidate]:
        """The configs with the gains that `explain` has found."""
        if not (found := self._sweep.explanation):
            return []
        algorithm = self._sweep.configs[found.config][0].candidate.algorithm
        return [Candidate("", algorithm, values, found.config) for values in found.proposals]

    def _explainer_for(self, request: dict[str, Any]) -> Explainer:
        plan, settings = self._folder.plan, self._folder.settings
        runs = self._sweep.configs[request["config"]]
        first = next((run for run in runs if run.final), runs[0])
        search, values = plan.searches[first.candidate.algorithm], first.role.values
        steps = request.get("timesteps") or settings.timesteps
        fitted = replace(search, steps=steps)
        config = fitted.config_for(values) if plan.long_run else self._users_config(first.role)
        kept = replace(BaseConfig.of(search, values, config), search=fitted)
        factor_set = factors_of(kept, request["keys"])
        if not factor_set.factors:
            raise ConfigError("The sweep has searched no key, so there is nothing to change.")
        run_cost = auto_run_cost(steps)
        runs_alike = settings.is_auto or plan.is_function or has_own_evaluation(search.config)
        if runs_alike and not plan.long_run:
            run_cost = first.own_steps
        budget = Budget(run_cost, request["budget"] * steps)
        if (least := 2 * run_cost * len(plan.tasks)) > budget.steps:
            enough = math.ceil(least / steps)
            raise ConfigError(f"budget: one change and the config beside it take {enough}.")
        setup = plan.setup._replace(steps=steps)
        return Explainer(self._sweep, setup, budget, request["config"], factor_set)

    def _with_strategy(self, strategy: Strategy, stages: Collection[Stage]) -> "SweepSearch":
        """The runs of those stages that were cut off come first."""
        self._source = source = StrategySource(strategy, self._config, self._origin_of)
        for trial in list(self._sweep.live.values()):
            if trial.role.stage not in stages:
                del self._sweep.live[trial.id]  # it waits for another command
            elif trial.role.stage == "explain" or (trial.role.parent and not trial.checkpoints):
                source.queue(start_again(trial, self._fork_of(trial)))
            else:
                source.queue(restart(trial, self._folder.plan))
        return self

    def _origin_of(self, trial: Trial) -> Checkpoint | None:
        if not trial.results:
            return self._fork_of(trial)
        self._reader.refresh()
        return checkpoint_at(self._reader.sweep, trial.id, trial.timesteps)

    def _fork_of(self, trial: Trial) -> Checkpoint | None:
        """The parent's checkpoint that a branch starts from. None if that has lost its replay."""
        if not trial.role.parent:
            return None
        self._reader.refresh()
        sweep, storage = self._reader.sweep, self._folder.storage[0]
        fork, parent = checkpoint_at(sweep, *trial.role.parent), sweep.trials[trial.role.parent[0]]
        is_shared = self._folder.plan.shared_replay
        return fork if fork and (is_shared or not lacks_replay(parent, fork, storage)) else None

    @property
    def source(self) -> StrategySource:
        assert self._source
        return self._source

    @property
    def is_done(self) -> bool:
        return self.source.completed

    def run(self, session: Session, trackers: list[Any]) -> bool:
        """Returns False if the time ran out."""
        plan, settings = self._folder.plan, self._folder.settings
        # Under `auto`, runs on new seeds are pooled with the check's, and so must end as those do.
        follows_file = self._is_searching or settings.is_auto
        stopper = (
            stopper_of(plan.settings) if follows_file else stop_when(timesteps=settings.timesteps)
        )
        replay_stopper(self._sweep, stopper)
        population = population_of(plan.settings) if self._is_searching else None
        if isinstance(population, Pb2):
            replay_gains(self._sweep, population)
        is_shared = plan.shared_replay and self._is_searching
        with sharing_trainable(self._folder) if is_shared else nullcontext() as trainable:
            return session.run(
                self.source,
                self._count(),
                past=self._sweep,
                stopper=self._with_run_limits(stopper),
                scheduler=population or StrategyScheduler(self.source),
                trackers=trackers,
                deadline=self._deadline,
                is_timed=self._is_searching,
                conclude=self.conclude,
                trainable=trainable,
            )

    def _with_run_limits(self, stopper: StopWhen) -> Callable[[str, dict[str, Any]], bool]:
        live, usual = self._sweep.live, self._folder.settings.timesteps  # Tune pickles a stopper

        def stops(trial_id: str, result: dict[str, Any]) -> bool:
            role = live[trial_id].role if trial_id in live else None
            if not role or (role.steps == usual and role.stage not in HALVING):
                return stopper(trial_id, result)
            own = stop_when(timesteps=role.steps, seconds=role.seconds)
            return role.stage != "halving" and own(trial_id, result)  # its strategy pauses those

        return stops

    def _count(self) -> int | None:
        """How many trials are left to run, if that is known."""
        settings = self._folder.settings
        if not self._is_searching or settings.budget or (settings.is_auto and not settings.trials):
            return None
        runs = self._sweep.trials.values()
        return settings.total_trials - sum(
            r.is_complete or r.has_ended for r in runs if r.role.stage == "search"
        )

    def conclude(self, journal: JournalWriter) -> None:
        """Writes the recommendation. A plain search has none before it is confirmed."""
        folder, trials = self._folder, self._sweep.trials.values()
        looks = [trial.role.look for trial in trials if trial.role.stage in JUDGING]
        is_due = folder.settings.is_auto or looks
        sweep = folder.plan.with_roles(folder.read()) if is_due else None
        if sweep and (advice := recommend(sweep, self._users_config)):
            found = advice.recommendation
            found.text += f"\nNext: tune-rl {shlex.join(self._next_command(found))}"
            journal.recommend(found.to_dict(), advice.ranking, max(looks, default=0))
        if explanation := self._new_explanation():
            journal.explain(explanation.to_dict())
        if folder.plan.long_run or not self._timed_out:
            record_policy_score(folder, journal)

    @property
    def _timed_out(self) -> bool:
        return bool(self._source and self._source.timed_out)

    @property
    def _explainer(self) -> Explainer | None:
        strategy = self._source and self._source.strategy
        return strategy if isinstance(strategy, Explainer) else None

    def _new_explanation(self) -> Explanation | None:
        """None unless it differs from the journal's."""
        if not self._explainer:
            return None
        earlier = self._sweep.explanation
        found = Explanation.from_dict(to_json(self._explainer.found().after(earlier).to_dict()))
        return None if found == earlier else found

    def conclude_late(self) -> None:
        """For a sweep that was killed between its last run and its conclusion."""
        past = self._sweep
        needs_advice = self._folder.settings.is_auto or past.looks or not self._explainer
        if (needs_advice and not past.is_concluded) or self._new_explanation():
            journal = JournalWriter(past.folder, past.name, past.metric, past.mode)
            self.conclude(journal)
            journal.close()

    def _config(self, run: Role) -> dict[str, Any]:
        return self._with_history(self._folder.plan.config(run), run)

    def _users_config(self, run: Role) -> dict[str, Any]:
        return self._with_history(self._folder.plan.users_config(run), run)

    def _with_history(self, config: dict[str, Any], run: Role) -> dict[str, Any]:
        """A config that PBT has changed on its way is trained anew as its replayed history."""
        trial = self._sweep.trials.get(run.config_name)
        if not (trial and trial.has_ended and self._sweep.mutates):
            return config
        own = ("seed", "num_seeds", "final_evaluation")
        history = {k: v for k, v in config_with_history(trial).items() if k not in own}
        return self._folder.plan.as_begun(history) | {k: config[k] for k in own if k in config}

    def _next_command(self, found: Recommendation) -> list[str]:
        settings, folder = self._folder.settings, str(self._folder.path)
        is_settled = found.interval and found.verdict in ("better", "default")
        if found.verdict == "infeasible":
            return ["report", folder]
        if self._folder.plan.long_run:
            return ["export", folder]
        if is_settled or not self._is_searching:
            return ["train", folder, "--timesteps", str(4 * settings.timesteps)]
        if (found.confidence or 0) >= 0.95 or not settings.is_auto:
            return ["confirm", folder]
        trials = (trial for trial in self._sweep.trials.values() if trial.role.stage in BUDGETED)
        spent = sum(t.steps_spent - t.extension_steps for t in trials) / settings.timesteps
        steps_are_left = spent + 2 < settings.budget if settings.budget else not settings.trials
        if settings.time_budget_s and steps_are_left:
            return ["resume", folder, "--time-budget-s", str(math.ceil(2 * settings.time_budget_s))]
        doubled = math.ceil(2 * (settings.budget or spent))
        return ["resume", folder, "--budget", str(max(doubled, 16))]
