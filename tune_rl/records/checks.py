"""What a user should know about the policy that ships, before relying on it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from tune_rl.records.estimates import RETURNS
from tune_rl.records.history import Sweep
from tune_rl.records.results import PolicyScore, Result
from tune_rl.records.values import counted, number

KEYS = ("episode_length", "random_score", "constant_score", "baseline_score", "still_rising")

_LEARNED_SHARE = 0.95  # of the whole rise, most of which may only undo a terrible start
_RISING_SHARE = 0.1  # of a run's whole gain. A straight line has 0.25 in its last quarter.
_SHORT_EPISODE_SHARE = 0.03  # of the time limit


def latest_rise(result: Result) -> float:
    """The training return's rise over the last quarter of the steps so far. 0 if unknown."""
    returns = _training_returns(result)
    earlier = [value for step, value in returns if step <= 0.75 * result.timesteps]
    return returns[-1][1] - earlier[-1] if earlier else 0.0


def is_still_rising(result: Result) -> bool:
    """The training return lags, so the greedy score must have risen too."""
    returns = [value for _, value in _training_returns(result)]
    scores = [each.value("score") for each in result.lineage() if each.measures("score")]
    gain = max(scores, default=0) - min(scores, default=0)
    if not returns or (scores[1:] and scores[-1] - max(scores[:-1]) <= gain / 100):
        return False
    return latest_rise(result) > _RISING_SHARE * (max(returns) - min(returns))


def steps_to_learn(result: Result) -> int:
    """When the training return had made nearly all of its rise. 0 if unknown."""
    returns = _training_returns(result)
    values = [value for _, value in returns] or [0]
    learned = values[0] + _LEARNED_SHARE * (max(values) - values[0])
    return next((step for step, value in returns if value >= learned), 0)


def _training_returns(result: Result) -> list[tuple[int, float]]:
    key = "episode_reward_mean"
    return [(each.timesteps, each.value(key)) for each in result.lineage() if each.measures(key)]


def checks_of(result: Result | None, played: PolicyScore | None) -> dict[str, Any]:
    """The recommendation's `checks`, for the policy of that result."""
    found = (played.checks if played else {}) | {"still_rising": result and is_still_rising(result)}
    return {key: found.get(key) for key in KEYS}


def sentences(sweep: Sweep, result: Result, played: PolicyScore) -> Iterator[str]:
    episodes = counted(played.episodes, "new episode") if played.episodes else "new episodes"
    yield f"The policy in best/ earns {number(played.score)} on {episodes}."
    if played.interval and played.interval[0] < played.interval[1]:
        yield f"Its mean lies from {_span(played.interval)}, with 95% confidence."
    if played.checks.get("is_sampled"):
        yield (
            "That is with sampled actions, so act with explore=True. `evaluate` and `export` give "
            "the greedy policy."
        )
    yield from _against_baseline(played)
    length, limit = played.checks.get("episode_length"), played.checks.get("time_limit")
    if sweep.metric not in RETURNS or sweep.mode != "max":
        return
    yield from _against_simple_policies(played)
    if length and limit and length <= max(_SHORT_EPISODE_SHARE * limit, 1) < limit / 2:
        yield (
            f"Its episodes end at once, after {length:.3g} of {limit:,} steps. Check that the "
            "reward does not pay it to end them."
        )
    if is_still_rising(result):
        yield "Its score was still rising, so more steps should help."
    if not sweep.is_auto and is_one_task(result.config):  # `auto` tells that from all its seeds
        yield from greedy_stall([played.score], [result.value("episode_reward_mean")])


def _span(interval: Sequence[float]) -> str:
    return " to ".join(map(number, interval))


def _against_baseline(played: PolicyScore) -> Iterator[str]:
    checks = played.checks
    if (score := checks.get("baseline_score")) is None:
        return
    lead, interval = number(checks["baseline_lead"]), checks["baseline_interval"]
    rival = "your controller" if checks["baseline_is_start"] else "your baseline"
    span = f" ({_span(interval)})" if interval else ""
    episodes = f"on the same {counted(played.episodes or 0, 'episode')}"
    if interval and interval[0] > 0:
        yield f"It earns {lead} more than {rival}{span}, {episodes}."
    else:
        yield (
            f"It is no better than {rival}, which earns {number(score)} {episodes}. They differ "
            f"by {lead}{span}."
        )


def _against_simple_policies(played: PolicyScore) -> Iterator[str]:
    names = {"random_score": "random actions", "constant_score": "one constant action"}
    low = played.interval[0] if played.interval else played.score
    for key, name in names.items():
        if (score := played.checks.get(key)) is not None and score >= low:
            how = "no better" if score >= played.score else "not clearly better"
            yield f"It is {how} than {name}, at {number(score)}."


def is_one_task(config: Mapping[str, Any]) -> bool:
    """Whether training and evaluation earn on the same task."""
    return not (config.get("evaluation_config") or config.get("wrappers"))


def greedy_stall(greedy: Sequence[float], exploring: Sequence[float]) -> Iterator[str]:
    """A sentence if only the greedy policy stalls, as it may where states look alike."""
    pairs = zip(greedy, exploring, strict=True)
    if greedy and all(math.isfinite(b) and b - a > max(abs(a), abs(b)) / 2 for a, b in pairs):
        yield (
            f"Only the greedy policy stalls: while it explores, it earns {number(fmean(exploring))}"
            " in training. If the task needs chance, set evaluation_config.explore. If its "
            "observations hide the state, try frame_stack or model.use_lstm."
        )
