"""What a sweep has found: the config, its scores on seeds that chose nothing, and a verdict."""

from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

from tune_rl import stats
from tune_rl.records.checkpoints import best_policy
from tune_rl.records.constraints import excess, outcomes
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.recommendation import Recommendation, Verdict
from tune_rl.records.roles import CHOOSING, DEFAULT, JUDGING, Role
from tune_rl.records.scores import Scores
from tune_rl.records.standings import competing, merit
from tune_rl.records.summary import policy_so_far
from tune_rl.search.strategy import wording
from tune_rl.search.strategy.evidence import Evidence, evidence_for_pick
from tune_rl.search.strategy.halving import ceiling, has_stopped_early

ConfigOf = Callable[[Role], dict[str, Any]]  # what a user would train, to get such a run


class Advice(NamedTuple):
    recommendation: Recommendation
    ranking: list[str]  # the pick, the configs that `confirm` has compared, and then the rest


def recommend(sweep: Sweep, config_of: ConfigOf) -> Advice | None:
    """None if nothing can be recommended."""
    stages = [run.role.stage for run in competing(sweep)]
    if sweep.chooses_length and stages[-1] not in JUDGING:  # or else `confirm` has the last word
        return _best_policy(sweep, config_of)
    scores = Scores(sweep)
    evidence = evidence_for_pick(scores)
    judged = evidence and (evidence.unbiased(evidence.pick) or evidence.repeats(evidence.pick))
    if not (evidence and (shown := judged or sweep.repeats(evidence.pick, *CHOOSING))):
        return _best_unfinished(sweep, config_of)
    pick, judged = evidence.pick, judged or []
    of_default = shown if pick == DEFAULT else evidence.repeats(DEFAULT)
    shipped = _run_to_ship(scores, pick)
    found = Recommendation(
        trial=shipped.id,
        algorithm=shipped.role.algorithm,
        config=config_of(shipped.role),
        score=fmean(map(scores.of_repeat, shown)),
        scores=list(map(scores.of_repeat, judged)),
        seeds=[runs[0].role.seed for runs in judged if runs[0].role.seed is not None],
        default_score=fmean(map(scores.of_repeat, of_default)) if of_default and judged else None,
        verdict=_verdict(evidence),
    )
    if sweep.constraints:
        # All its runs on new seeds count, as they did when it was chosen for keeping the limits.
        measured = scores.measures(run for runs in evidence.repeats(pick) or shown for run in runs)
        found.constraints = outcomes(sweep.constraints, measured)
        if not all(each["met"] for each in found.constraints):
            found.verdict = "infeasible"
    has_scores = sum(all(map(scores.has_score, runs)) for runs in evidence.unbiased(pick)) >= 2
    if has_scores and (interval := stats.median_interval(found.scores)):
        found.interval, found.confidence = [interval.low, interval.high], interval.confidence
    found.text = wording.explain(found, evidence, shown)
    confirmed = [name for name in evidence.order if sweep.repeats(name, "confirm")]
    return Advice(found, list(dict.fromkeys([pick, *confirmed, *evidence.order])))


def _best_policy(sweep: Sweep, config_of: ConfigOf) -> Advice | None:
    found, checkpoint = policy_so_far(sweep), best_policy(sweep)
    if not (found and checkpoint):
        return None
    last = max(run.role.round for run in sweep.trials.values() if run.role.stage in CHOOSING)
    reached = ceiling(sweep) if has_stopped_early(sweep, last) else None
    role = sweep.trials[found.trial].role
    found.config = config_of(role)
    found.text = wording.best_policy(found, sweep, checkpoint.result, reached)
    return Advice(found, [role.config_name])


def _verdict(evidence: Evidence) -> Verdict:
    if evidence.pick == DEFAULT:
        return "default"
    own, of_default, level = evidence.test()
    if min(len(own), len(of_default)) < 2:
        return "unconfirmed"
    if evidence.scores.excess(run for runs in evidence.repeats(DEFAULT) for run in runs):
        return "better"
    return "better" if stats.is_better(own, of_default, level) else "tied"


def _run_to_ship(scores: Scores, pick: str) -> Trial:
    """It goes by each run's latest policy, which `extend` may have changed."""
    sweep = scores.sweep

    def preference(run: Trial) -> tuple[float, ...]:
        beyond = excess(sweep.constraints, [each.metrics for each in run.results[-1:]])
        is_extended = run.extension_steps > 0 and run.status == "finished"
        score = merit(run.last(sweep.metric), sweep.mode)
        return scores.has_score(run), run.role.task == 0, -beyond, is_extended, score

    return max((run for run in sweep.configs[pick] if run.role.stage != "explain"), key=preference)


def _best_unfinished(sweep: Sweep, config_of: ConfigOf) -> Advice | None:
    """For a search whose time ran out before any run had finished."""
    runs = [run for run in sweep.trials.values() if run.results and run.status != "failed"]
    if not any(run.id in sweep.live for run in runs):
        return None
    # With no score to go by, the first in the order is the best bet.
    run = max(runs, key=lambda run: (not run.role.task, merit(run.last(sweep.metric), sweep.mode)))
    score, text = run.last(sweep.metric), wording.no_full_run(run)
    return Advice(
        Recommendation(run.id, run.role.algorithm, config_of(run.role), score, text=text), []
    )
