"""What a search has found: the config, its score on seeds that chose nothing, and a verdict."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from tune_rl.records.values import number
from tune_rl.search.auto import CHECK_SEEDS, DEFAULT, RACE_SEEDS, Auto
from tune_rl.search.strategy import Candidate, Run

Scores = NDArray[np.float64]  # [seed, task]


class Check:
    """A candidate's runs on the check's seeds. One that failed counts as the worst of the task."""

    def __init__(self, search: Auto, candidate: Candidate) -> None:
        self.candidate = candidate
        self.repeats = search.ended_repeats(candidate, CHECK_SEEDS)
        self.scores = _scores(search, self.repeats)
        self.failures = sum(not run.has_score for runs in self.repeats for run in runs)


def _scores(search: Auto, repeats: Sequence[Sequence[Run]]) -> Scores:
    def score(run: Run) -> float:
        if run.has_score:
            return run.score
        others = (each for each in search.runs.values() if each.task == run.task)
        return min(score for each in others for _, score in each.curve if math.isfinite(score))

    return np.array([[score(run) for run in runs] for runs in repeats]).reshape(
        -1, len(search.tasks)
    )


def _seed_noise(search: Auto, pick: Candidate, weights: Scores) -> tuple[float, int]:
    """How seeds differed among the race's leaders: a variance, and its degrees of freedom.

    The check's few runs can all miss a rare collapse. The race has seen more.
    """
    squares, freedom = 0.0, 0
    for candidate in search.candidates.values():
        repeats = search.ended_repeats(candidate, range(CHECK_SEEDS.stop))
        if candidate is pick or any(runs[0].seed in RACE_SEEDS for runs in repeats):
            values = _scores(search, repeats) @ weights
            squares, freedom = squares + values.var() * len(values), freedom + len(values) - 1
    return squares / max(freedom, 1), freedom


def _margin(variance: float, freedom: int, runs: int) -> float:
    """Half the width of Student's 95% interval for the mean of that many runs."""
    return float(stats.t.ppf(0.975, freedom) * math.sqrt(variance / runs)) if freedom else 0.0


def _interval(search: Auto, check: Check, sign: int) -> tuple[list[float], str]:
    """By the check's spread, or the race's if wider; and the reason, if it is far wider."""
    equal = np.full(len(search.tasks), 1 / len(search.tasks))
    values = check.scores @ equal
    mean, runs = float(values.mean()), len(values)
    own = _margin(values.var(ddof=1), runs - 1, runs)
    variance, freedom = _seed_noise(search, check.candidate, equal)
    wider = max(own, _margin(variance, freedom, runs))
    # A collapse is no reason to promise more than the many runs of a race and check have scored.
    finished = [run for run in search.runs.values() if run.has_score]
    best = [max(run.score for run in finished if run.task == task) for task in search.tasks]
    high = min(mean + wider, max(float(np.mean(best)), mean) if freedom else math.inf)
    least, most = map(number, sorted(sign * float(end) for end in (values.min(), values.max())))
    reason = (
        f"Those seeds scored from {least} to {most}. The interval is wider, since seeds differed "
        "far more among the race's leaders."
    )
    return sorted([sign * (mean - wider), sign * high]), reason * (wider > 3 * own)


def _lead(pick: Scores, default: Scores, noise: tuple[float, int]) -> int:
    """1 or -1 if Welch's test at 95% tells the pick from the default, and otherwise 0.

    A config that fails does so by wildly different amounts, which would hide any gap. So where
    every run of one beats every run of the other, the pick's spread may stand for both. With
    enough runs, that order alone is proof, as in a rank test.
    """
    variance, freedom = max((pick.var(ddof=1), len(pick) - 1), noise)
    errors = np.array([variance / len(pick), default.var(ddof=1) / len(default)])
    welch = errors.sum() ** 2 / (errors**2 @ [1 / freedom, 1 / (len(default) - 1)] or 1)
    limit = stats.t.ppf(0.975, max(welch, 1)) * math.sqrt(errors.sum())
    if pick.min() > default.max() or pick.max() < default.min():
        error = math.sqrt(variance / len(pick) + variance / len(default))
        by_chance = 1 / math.comb(len(pick) + len(default), len(pick))
        limit = 0 if by_chance < 0.03 else min(limit, stats.t.ppf(0.975, freedom) * error)
    gap = pick.mean() - default.mean()
    return int(np.sign(gap)) if abs(gap) > limit else 0


def recommend(
    search: Auto, describe: Callable[[Run], dict[str, Any]], sign: int = 1
) -> dict[str, Any] | None:
    """The `recommendation` of summary.json; None if nothing can be recommended.

    `describe` gives a run's `config` and `seed`. `sign` is -1 if the metric's lower is better.
    """
    if not (pick := search.pick()):
        return _without_a_full_run(search, describe, sign)
    check, rival = Check(search, pick), search.candidates.get(DEFAULT)
    default = Check(search, rival) if rival else None
    verdict = "default" if pick is rival else "unconfirmed"
    if default and pick is not rival and min(len(check.scores), len(default.scores)) >= 2:
        weights = 1 / np.array(search.scales())  # so no task dominates
        noise = _seed_noise(search, pick, weights)
        verdict = ("tied", "better", "default")[
            _lead(check.scores @ weights, default.scores @ weights, noise)
        ]
        check = default if verdict == "default" else check

    whole = sum(all(run.has_score for run in runs) for runs in check.repeats)
    interval, why_wide = _interval(search, check, sign) if whole >= 2 else (None, "")
    repeats = check.repeats or search.ended_repeats(pick, range(RACE_SEEDS.stop))
    own = [run for run in search.runs.values() if run.candidate is check.candidate]
    shown = max((run for run in own if run.has_score and not run.task), key=lambda run: run.score)
    found = {
        "trial": shown.id,
        "algorithm": shown.candidate.algorithm,
        "config": describe(shown)["config"],
        "score": sign * float(_scores(search, repeats).mean()),
        "interval": interval,
        "seeds": [describe(runs[0])["seed"] for runs in check.repeats],
        "default_score": sign * float(default.scores.mean())
        if default and default.repeats
        else None,
        "verdict": verdict,
    }
    lines = [_headline(shown, found), why_wide, _comparison(found, check, default)]
    lines += _cautions(search, found, sign)
    if interval and not any(run.seed in RACE_SEEDS for run in search.runs.values()):
        lines.append("With no budget for a race, so few seeds can all miss a collapse.")
    for whose, each in {"Its": check, "The default config's": default}.items():
        if each and each.failures and (whose == "Its" or each.candidate is not check.candidate):
            lines.append(
                f"{whose} check had {each.failures} failed runs, counted as the worst seen."
            )
    if len(search.tasks) > 1:
        each_task = ", ".join(
            number(sign * float(s)) for s in _scores(search, repeats).mean(axis=0)
        )
        lines.insert(1, f"That is the mean over the tasks, which score {each_task}.")
    return found | {"text": " ".join(filter(None, lines))}


def _headline(run: Run, found: dict[str, Any]) -> str:
    name = "the default config" if run.candidate.name == DEFAULT else f"config {run.candidate.name}"
    advice, score = f"Use {run.candidate.algorithm} with {name}.", number(found["score"])
    if not found["interval"]:
        why = (
            "too few new seeds gave a score"
            if found["seeds"]
            else "the search's own scores flatter it"
        )
        return f"{advice} It scored {score}, but that is no forecast: {why}."
    low, high = map(number, found["interval"])
    return (
        f"{advice} Expect a score of {score} (95% interval {low} to {high}), going by "
        f"{len(found['seeds'])} seeds that played no part in choosing it."
    )


def _comparison(found: dict[str, Any], check: Check, default: Check | None) -> str:
    if found["verdict"] == "default":
        return "The search found nothing better."
    if found["verdict"] == "unconfirmed" or not default:
        return "Too few runs were left to compare it with the default config on new seeds."
    score = f"{number(found['default_score'])} on {len(default.repeats)} such seeds"
    if found["verdict"] == "better":
        return f"It is better than the default config, which scores {score}."
    tied = f"It is tied with the default config, which scores {score}: the gap may be luck."
    if default.scores.mean() > check.scores.mean():
        return f"{tied} The default config is the one ahead, so keeping it is as sound a choice."
    return tied


def _cautions(search: Auto, found: dict[str, Any], sign: int) -> list[str]:
    if len(search.tasks) > 1:
        return []
    runs = [run for run in search.runs.values() if run.has_score]
    seen = {score for run in runs for _, score in run.curve if math.isfinite(score)}
    if len(seen) == 1 and len(runs) > 1:
        return [
            f"Nothing learned: every run scored {number(sign * seen.pop())} at every evaluation. "
            "Either no run ever found a reward, which more timesteps or a shaped reward may cure, "
            "or the task is solved at once."
        ]
    if len({run.score for run in runs}) == 1 and len(runs) > 1:
        return [
            f"All finished runs tie at {number(sign * runs[0].score)}, probably the task's limit, "
            "so the pick is one that got there early. Fewer timesteps would tell them apart."
        ]
    untrained = [run.untrained for run in runs if math.isfinite(run.untrained)]
    low, high = found["interval"] or (found["score"], found["score"])
    if untrained and found["score"] - (high - low) / 4 <= (start := float(np.median(untrained))):
        return [
            f"Nothing seems to have learned: untrained policies score about {number(start)}. The "
            "runs may be too short, or the reward may not depend on what the policy sees and does."
        ]
    return []


def _without_a_full_run(
    search: Auto, describe: Callable[[Run], dict[str, Any]], sign: int
) -> dict[str, Any] | None:
    runs = [run for run in search.runs.values() if run.curve and run.status != "failed"]
    if not any(run.status == "running" for run in runs):
        return None  # it was not time that was lacking
    # With no score to go by, the first in the order is the best bet.
    run = max(
        runs, key=lambda run: (not run.task, run.score if math.isfinite(run.score) else -math.inf)
    )
    return {
        "trial": run.id,
        "algorithm": run.candidate.algorithm,
        "config": describe(run)["config"],
        "score": sign * run.score,
        "interval": None,
        "seeds": [],
        "default_score": None,
        "verdict": "unconfirmed",
        "text": (
            f"The time allowed no full trial. The best bet is {run.candidate.algorithm} with "
            f"config {run.candidate.name}, which got through {run.curve[-1][0]:,} of its "
            f"{run.steps:,} steps. Give the search more time, or fewer timesteps."
        ),
    }
