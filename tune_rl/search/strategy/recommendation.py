"""What a sweep has found: the config, its scores on seeds that chose nothing, and a verdict."""

import math
from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import Any

from tune_rl import stats
from tune_rl.records.constraints import outcomes
from tune_rl.records.recommendation import Recommendation, Verdict
from tune_rl.records.roles import CHOOSING, DEFAULT, JUDGING
from tune_rl.search.strategy import wording
from tune_rl.search.strategy.evidence import Evidence, weigh_evidence
from tune_rl.search.strategy.ledger import Ledger, Repeat, measures
from tune_rl.search.strategy.ranking import by_constraints
from tune_rl.search.strategy.runs import Candidate, Run

ConfigOf = Callable[[Run], dict[str, Any]]  # what a user would train, to get such a run


def recommend(
    ledger: Ledger,
    ranking: Sequence[Candidate],
    config_of: ConfigOf,
    sign: int = 1,
    extended: Collection[str] = (),
) -> Recommendation | None:
    """None if nothing can be recommended.

    `ranking` is the search's own, best first. `sign` is -1 if the metric's lower is better.
    One of the `extended` runs gives the policy to ship, if it is of the recommended config.
    """
    if not ranking:
        return _best_bet(ledger, config_of, sign)
    evidence = weigh_evidence(ledger, by_constraints(ledger, ranking)[0])
    pick, default = evidence.pick, ledger.candidates.get(DEFAULT)
    unbiased = evidence.unbiased(pick)
    judged = unbiased or evidence.repeats(pick)
    shown = judged or ledger.ended(pick, *CHOOSING)
    of_default = evidence.unbiased(default) if default else []
    if pick is default:
        of_default = shown
    shipped = _run_to_ship(ledger, pick, extended)

    def scores(repeats: list[Repeat]) -> list[float]:
        return [sign * fmean(map(ledger.value, runs)) for runs in repeats]

    found = Recommendation(
        trial=shipped.id,
        algorithm=pick.algorithm,
        config=config_of(shipped),
        score=fmean(scores(shown)),
        scores=scores(judged),
        seeds=[runs[0].seed for runs in judged if runs[0].seed is not None],
        default_score=fmean(scores(of_default)) if of_default and judged else None,
        verdict=_verdict(evidence, unbiased, of_default),
    )
    if ledger.constraints:
        # All its runs on new seeds count, as they did when it was chosen for keeping the limits.
        measured = measures(evidence.repeats(pick) or shown)
        found.constraints = outcomes(ledger.constraints, measured)
        if not all(each["met"] for each in found.constraints):
            found.verdict = "infeasible"
    has_scores = sum(all(run.has_score for run in runs) for runs in unbiased) >= 2
    if has_scores and (interval := stats.median_interval(found.scores)):
        found.interval, found.confidence = [interval.low, interval.high], interval.confidence
    if shipped.joined_at is not None and not judged:
        if found.verdict != "infeasible":
            found.verdict = "unconfirmed"
        found.text = wording.best_member(found, ledger, shipped)
    else:
        found.text = wording.explain(found, evidence, shown, of_default, sign)
    return found


def final_ranking(ledger: Ledger, ranking: Sequence[Candidate]) -> list[str]:
    """The names of the configs: the pick, those that `confirm` has compared, and then the rest."""
    if not ranking:
        return []
    ranking = by_constraints(ledger, ranking)
    evidence = weigh_evidence(ledger, ranking[0])
    confirmed = [each for each in ledger.candidates.values() if ledger.ended(each, "confirm")]
    order = [evidence.pick, *evidence.by_mean(confirmed), *ranking]
    return list(dict.fromkeys(candidate.name for candidate in order))


def _verdict(evidence: Evidence, own: list[Repeat], of_default: list[Repeat]) -> Verdict:
    if evidence.pick.name == DEFAULT:
        return "default"
    if min(len(own), len(of_default)) < 2:
        return "unconfirmed"
    if evidence.ledger.excess(of_default):
        return "better"
    level = stats.level_of_look(max(run.look for runs in own + of_default for run in runs))
    is_better = stats.is_better(evidence.merits(own), evidence.merits(of_default), level)
    return "better" if is_better else "tied"


def _run_to_ship(ledger: Ledger, pick: Candidate, extended: Collection[str]) -> Run:
    runs = [
        run
        for stage in (*CHOOSING, *JUDGING)
        for repeat in ledger.repeats(pick, stage).values()
        for run in repeat
    ]

    def preference(run: Run) -> tuple[float, ...]:
        on_first_task, is_extended = run.task == 0, run.id in extended
        return run.has_score, on_first_task, -ledger.excess([[run]]), is_extended, ledger.value(run)

    return max(runs, key=preference)


def _best_bet(ledger: Ledger, config_of: ConfigOf, sign: int) -> Recommendation | None:
    """For a search whose time ran out before any run had finished."""
    runs = [run for run in ledger.runs.values() if run.curve and run.status != "failed"]
    if not any(run.status == "running" for run in runs):
        return None
    # With no score to go by, the first in the order is the best bet.
    run = max(
        runs, key=lambda run: (not run.task, run.score if math.isfinite(run.score) else -math.inf)
    )
    algorithm, text = run.candidate.algorithm, wording.no_full_run(run)
    return Recommendation(run.id, algorithm, config_of(run), sign * run.score, text=text)
