"""What changes in a run's config when it learns from a shared replay."""

from typing import Any, NamedTuple

from tune_rl.config.base import AlgorithmConfig
from tune_rl.policies.exploration import ADAPTIVE


class SharedReplay(NamedTuple):
    round_steps: int  # that a run takes at once, before it learns from them
    capacity: int  # in rows


def in_one_env(config: dict[str, Any], parsed: AlgorithmConfig) -> dict[str, Any]:
    """In several, a run's few steps would hardly end an episode.

    A ladder of epsilons then has no environments to spread over, so each episode draws one.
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
