"""The strategies that run each sample of a space once: random search and Optuna, with ASHA."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tune_rl.config.dicts import MISSING
from tune_rl.config.ranges import Range
from tune_rl.records.roles import Grouping
from tune_rl.search.strategy.base import Strategy
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.pruner import Pruner
from tune_rl.search.strategy.runs import Candidate, Run, Values


class RandomSearch(Strategy):
    """A trial's values follow from its number. Each sample is tried at every grid point.

    No candidate is pruned within its `grace`, in steps.
    """

    def __init__(
        self,
        ledger: Ledger,
        algorithm: str,
        ranges: Mapping[str, Range],
        trials: int,
        seed: int,
        points: Sequence[Values] = (),
        pruner: Pruner | None = None,
        grace: Callable[[Candidate], float] = lambda candidate: 0,
    ) -> None:
        super().__init__(ledger)
        self.algorithm, self.ranges, self.trials, self.seed = algorithm, ranges, trials, seed
        self.points, self._pruner, self._grace = points, pruner, grace
        self._grouping = Grouping(ranges["env"].values if "env" in ranges else ())
        self._failed_at_once = 0

    def values(self, number: int) -> Values:
        grid = {key: span.values for key, span in self.ranges.items() if span.kind == "grid"}
        sample, point = divmod(number, math.prod(map(len, grid.values())))
        rng = np.random.default_rng([self.seed, sample])
        values = {key: span.at(rng.random()) for key, span in self.ranges.items()}
        for key, options in reversed(grid.items()):
            point, index = divmod(point, len(options))
            values[key] = options[index]
        return values | (self.points[number] if number < len(self.points) else {})

    def _plan(self) -> Iterator[Run | None]:
        ledger = self.ledger
        for number in range(self.trials):
            if run := ledger.runs.get(run_id := _run_id(number)):
                self._grouping.role(run_id, run.candidate.values)
                continue
            while ledger.runs and not self._affords_another():
                yield None  # a run that is pruned may yet leave room
            role = self._grouping.role(run_id, self.values(number), self.algorithm)
            yield Run.from_role(run_id, role, ledger.steps)

    def _affords_another(self) -> bool:
        """A run that fails at once takes no step, and would leave a budget as it was."""
        runs_left = self.ledger.repeats_left() * len(self.ledger.tasks)
        return runs_left >= 1 + self._failed_at_once

    def end(self, run: Run, status: str) -> None:
        super().end(run, status)
        if status == "failed" and not run.cost:
            self._failed_at_once += 1

    def _prunes(self, run: Run) -> bool:
        if not self._pruner or run.stage != "search":
            return False
        counts = not self.ledger.excess([[run]])
        behind = self._pruner.is_behind(run.id, run.steps_done, run.score, run.task, counts)
        return behind and self._grace(run.candidate) < run.steps_done < run.steps


def _run_id(number: int) -> str:
    return f"t{number:03d}"


class OptunaSearch(RandomSearch):
    """Optuna's tree-structured Parzen estimator, after some random trials."""

    def __init__(self, *arguments: Any, already_started: int = 0, **keywords: Any) -> None:
        import optuna

        super().__init__(*arguments, **keywords)
        self._optuna = optuna
        self._distributions = {key: self._distribution(s) for key, s in self.ranges.items()}
        self._asked: dict[str, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A resumed sweep must not draw its first trials again.
        seed = np.random.SeedSequence([self.seed, already_started]).generate_state(1)[0]
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls the options experimental
            sampler = optuna.samplers.TPESampler(
                seed=int(seed),
                n_startup_trials=min(max(self.trials // 3, 4), 10),
                multivariate=True,
                constant_liar=True,
            )
        self._study = optuna.create_study(sampler=sampler, direction="maximize")

    def values(self, number: int) -> Values:
        if number < len(self.points):
            return super().values(number)
        self._asked[_run_id(number)] = asked = self._study.ask(self._distributions)
        return {
            key: span.clip(asked.params[key]) if span.is_numeric else span.values[asked.params[key]]
            for key, span in self.ranges.items()
        }

    def end(self, run: Run, status: str) -> None:
        super().end(run, status)
        if run.stage != "search":
            return
        asked = self._asked.pop(run.id, None) or self._asked_afterwards(run.candidate.values)
        if not asked:
            return
        is_usable = math.isfinite(run.score) and not self.ledger.excess([[run]])
        if status == "finished" and is_usable:
            self._study.tell(asked, run.score)
            return
        # Optuna would ignore a failed trial and return to where it diverged. Pruned before its
        # first value, it ranks last. So does one that breaks a constraint.
        if status == "pruned" and is_usable:
            asked.report(run.score, run.steps_done)
        self._study.tell(asked, state=self._optuna.trial.TrialState.PRUNED)

    def _asked_afterwards(self, values: Values) -> Any:
        """Optuna's trial for a point, or for a run from before a resume. None outside the space."""
        params = {}
        for key, span in self.ranges.items():
            value = values.get(key, MISSING)
            if not span.holds(value):
                return None
            params[key] = value if span.is_numeric else span.values.index(value)
        self._study.enqueue_trial(params)
        return self._study.ask(self._distributions)

    def _distribution(self, span: Range) -> Any:
        kinds = self._optuna.distributions
        if not span.is_numeric:  # by index, since Optuna takes no list or dict as an option
            return kinds.CategoricalDistribution(range(len(span.values)))
        kind = kinds.IntDistribution if span.is_integer else kinds.FloatDistribution
        return kind(*span.extremes, log=span.is_log)
