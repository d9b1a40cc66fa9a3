"""What changes in a config when it is trained as a member of a population."""

from typing import Any

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.stretching import stretched
from tune_rl.policies.exploration import ADAPTIVE
from tune_rl.search.strategy.population import Timetable


def as_a_member(
    config: dict[str, Any],
    parsed: AlgorithmConfig,
    steps: int,
    timetable: Timetable,
    joined_at: int,
) -> dict[str, Any]:
    """`config` is for a run of `steps` steps alone. Its schedules now span the population's."""
    return stretched(config, parsed, timetable.steps / steps) | {
        "timesteps_per_iteration": timetable.round_steps,
        "evaluation_schedule": timetable.evaluations(joined_at),
    }


def in_one_env(config: dict[str, Any], parsed: AlgorithmConfig) -> dict[str, Any]:
    """In several, a member's few steps would hardly end an episode.

    A ladder of epsilons then has no environments to spread over, so each episode draws a rung.
    """
    if parsed.num_envs_per_worker == 1:
        return config
    config = config | {"num_envs_per_worker": 1}
    section = getattr(parsed, "exploration_config", None)
    if not section or section.type != "PerWorkerEpsilonGreedy":
        return config
    own = config.get("exploration_config", {})
    if section.distribution == "constant":  # one environment gets `base` without being told
        kept = {key: own[key] for key in own if key not in ("distribution", "alpha")}
    else:
        kept = {key: own[key] for key in own if key != "held_share"} | {"type": ADAPTIVE}
    return config | {"exploration_config": kept}
