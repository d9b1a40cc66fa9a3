"""One result from those of a trial's seeds, in which whatever can rank trials covers them all."""

import math
from typing import Any

import numpy as np

from tune_rl.sampling.episodes import mean
from tune_rl.stats import interquartile_mean

# Schedules and stopping go by these clocks, so they stay those of one run.
_CLOCKS = (
    *("timesteps_total", "agent_timesteps_total"),
    *("num_steps_sampled", "num_env_steps_sampled", "num_agent_steps_sampled"),
)
# What the trial cost, and what went wrong in it.
_SUMS = (
    *("env_steps_this_iter", "evaluation_steps_this_iter", "score_episodes", "timers"),
    *("num_worker_restarts", "num_shard_restarts"),
)


def over_seeds(results: list[dict[str, Any]]) -> dict[str, Any]:
    return results[0] if len(results) == 1 else _merged(results)


def _merged(sections: list[dict[str, Any]], shared_name: str | None = None) -> dict[str, Any]:
    """A custom metric that only some seeds recorded is taken over those."""
    keys = dict.fromkeys(key for section in sections for key in section)
    merged = {
        key: _combined(shared_name or key, [each[key] for each in sections if key in each])
        for key in keys
    }
    if "score" in keys and "score_error" in keys:
        scores = [(each["score"], each["score_error"]) for each in sections]
        merged["score_error"] = _combined_error(scores)
    return merged


def _combined_error(means_and_errors: list[tuple[float, float]]) -> float:
    """Over the episodes of the seeds that the interquartile mean keeps."""
    if any(math.isnan(value) for value, _ in means_and_errors):
        return math.nan
    cut = len(means_and_errors) // 4
    kept = sorted(means_and_errors)[cut : len(means_and_errors) - cut]
    return math.hypot(*(error for _, error in kept)) / len(kept)


def _combined(name: str, values: list[Any]) -> Any:
    first = values[0]
    if isinstance(first, dict):
        # The keys under these are policy ids or timers, which all follow the section's rule.
        by_section = name.startswith("policy_reward_") or name in _SUMS
        return _merged(values, name if by_section else None)
    if name == "exploration_arms":  # plain means, so that the shares still add up to 1
        return [
            {key: mean([arm[key] for arm in arms if not math.isnan(arm[key])]) for key in arms[0]}
            for arms in zip(*values, strict=True)
        ]
    if isinstance(first, list):
        return [item for value in values for item in value]
    if name in _SUMS:
        return sum(values)
    if name in _CLOCKS or isinstance(first, str) or all(value == first for value in values):
        return first
    if name == "success_rate" and not np.isnan(values).all():
        values = np.nan_to_num(values).tolist()  # a seed that never heard of one had none
    if name.endswith("_min") or name == "num_healthy_workers":
        return np.min(values).item()
    if name.endswith("_max"):
        return np.max(values).item()
    is_count = all(isinstance(value, int) for value in values)
    return round(np.mean(values)) if is_count else interquartile_mean(values)
