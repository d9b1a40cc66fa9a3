"""From the runs of `explain` to effects, response curves and a config that may be better."""

import math
from statistics import fmean
from typing import NamedTuple

from tune_rl.records.effects import Effect, Response, Verdict
from tune_rl.records.history import Repeat, Sweep, Trial
from tune_rl.records.scores import Scores
from tune_rl.records.values import redact, redact_secrets_of
from tune_rl.search.strategy.changes import Change, Factor, FactorSet
from tune_rl.search.strategy.factorial import Contrast, Design, Fit, RunChanges

MIN_RUNS_FOR_EFFECT = 3  # for a verdict, since fewer may all have collapsed by chance
# The final scores and the learning speed share 5% of error, with a margin for the second round.
SCORE_ALPHA, SPEED_ALPHA = 0.03, 0.01


class DesignRow(NamedTuple):
    """One config of the experiment on one seed, with a run for each task."""

    made: RunChanges
    config: str
    repeat: int

    def runs(self, sweep: Sweep) -> Repeat:
        own = (run for run in sweep.configs[self.config] if run.role.stage == "explain")
        return [run for run in own if run.role.repeat == self.repeat]


class Findings:
    def __init__(
        self,
        sweep: Sweep,
        factor_set: FactorSet,
        design: Design,
        rows: list[DesignRow],
        alpha: float = SCORE_ALPHA,
    ) -> None:
        self._factor_set, self._design, self._scores = factor_set, design, Scores(sweep)
        self._repeats = {row: row.runs(sweep) for row in rows}
        self._failing = {change for change in factor_set.changes if self._always_fails(change)}
        self._fit = self._fitted(self._scores, alpha)

    def _runs_with(self, change: Change | None) -> list[Trial]:
        rows = (row for row in self._repeats if not change or change in row.made)
        return [run for row in rows for run in self._repeats[row]]

    def _seeds(self, change: Change | None) -> list[int]:
        return sorted({run.role.seed or 0 for run in self._runs_with(change)})

    def _always_fails(self, change: Change) -> bool:
        runs = self._runs_with(change)
        return bool(runs) and not any(map(self._scores.has_score, runs))

    def _fitted(self, scores: Scores, alpha: float) -> Fit:
        """The fitted model. In a run that one change makes fail, the others count as absent."""
        made = [row.made & self._failing or row.made for row in self._repeats]
        values = [fmean(map(scores.of, runs)) for runs in self._repeats.values()]
        return Fit(self._design, made, values, alpha)

    def _difference(self, fit: Fit, change: Change | None, other: Change | None) -> Contrast | None:
        found = fit.difference(change, other)
        seeds = min(len(self._seeds(each)) for each in (change, other))
        if found and found.interval and seeds < MIN_RUNS_FOR_EFFECT:
            return found._replace(interval=[min(found.interval[0], 0), max(found.interval[1], 0)])
        return found

    def verdict(self, change: Change, fit: Fit | None = None) -> Verdict:
        if change in self._failing:  # the worst score seen only stands in for theirs
            return "worse" if len(self._seeds(change)) >= MIN_RUNS_FOR_EFFECT else "unclear"
        found = self._difference(fit or self._fit, change, None)
        if not (found and found.is_clear):
            return "unclear"
        return "better" if found.mean > 0 else "worse"

    def _effects(self, fit: Fit) -> dict[Change, Effect]:
        return {
            change: Effect(
                key=factor.key,
                kept=redact(factor.kept, factor.key),
                tried=redact(change.tried, factor.key),
                change=found.mean,
                interval=found.interval,
                seeds=self._seeds(change),
                verdict=self.verdict(change, fit),
                label=self._label(factor, change),
            )
            for factor in self._factor_set.factors
            for change in factor.changes
            if (found := self._difference(fit, change, None))
        }

    def _label(self, factor: Factor, change: Change) -> str:
        label = redact_secrets_of({factor.key: change.tried}, change.label)
        if change in self._failing:
            return f"{label} (failed on every seed)"
        breaks = self._scores.excess(self._runs_with(change))
        return f"{label} (breaks a constraint)" if breaks else label

    def effects(self) -> list[Effect]:
        return list(self._effects(self._fit).values())

    def speed_effects(self) -> list[Effect]:
        """Effects on the mean score over the run, for the changes whose final scores tie."""
        sweep = self._scores.sweep
        areas = Scores(sweep, "score_auc")
        if sweep.metric != "score" or not all(
            math.isfinite(areas.of(run)) for run in self._runs_with(None)
        ):
            return []
        found = self._effects(self._fitted(areas, SPEED_ALPHA))
        whole = (change for change in found if not change.steps)
        return [found[change] for change in whole if self.verdict(change) == "unclear"]

    def responses(self) -> list[Response]:
        return list(filter(None, map(self._response, self._factor_set.factors)))

    def _beats(self, change: Change | None, other: Change | None) -> bool:
        gap = self._difference(self._fit, change, other)
        return bool(gap and gap.is_clear and gap.mean > 0)

    def _response(self, factor: Factor) -> Response | None:
        scores = {c: s for c in (None, *factor.changes) if (s := self._fit.score(c))}
        if len(scores) < 2:
            return None
        levels = list(scores)
        if all(type(factor.value_of(level)) in (int, float) for level in levels):
            levels.sort(key=factor.value_of)
        working = [level for level in levels if level not in self._failing]
        good = [one for one in working if not any(self._beats(other, one) for other in working)]
        sign, intervals = self._scores.sign, (scores[level].interval for level in levels)
        return Response(
            key=factor.name,
            values=[redact(factor.value_of(level), factor.name) for level in levels],
            scores=[sign * scores[level].mean for level in levels],
            intervals=[each and sorted(sign * end for end in each) for each in intervals],
            good_range=[redact(factor.value_of(level), factor.name) for level in good],
            labels=[self._label(factor, level) if level else None for level in levels],
        )

    def proposal(self) -> RunChanges:
        """Each factor's best change, of those that are clearly better at full length."""
        effects, made = self._effects(self._fit), RunChanges()
        better = [c for c, effect in effects.items() if effect.verdict == "better" and not c.steps]
        for change in sorted(better, key=lambda change: -effects[change].change):
            rivals = next(f.changes for f in self._factor_set.factors if change in f.changes)
            values = self._factor_set.values_with(made | {change})
            if made.isdisjoint(rivals) and self._factor_set.is_valid(values):
                made |= {change}
        return made
