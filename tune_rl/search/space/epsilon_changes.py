"""The changes that tell which epsilon distribution matters."""

from collections.abc import Iterator
from typing import Any

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import MISSING
from tune_rl.policies.exploration import ADAPTIVE
from tune_rl.search.space.changing import FORK, Kept, is_flat, late_decay
from tune_rl.search.strategy.changes import Change, Trunk

KEY = "exploration_config"
_FIXED, _ANNEALED = "PerWorkerEpsilonGreedy", "EpsilonGreedy"
_HOLD = 100
Section = dict[str, Any]


def epsilon_changes(kept: Kept) -> Iterator[Change]:
    section = kept.in_force(KEY)
    if section is MISSING:
        return
    envs = max(kept.in_force("num_workers"), 1) * kept.in_force("num_envs_per_worker")
    for label, changes in _distributions(section, envs):
        yield _change(kept, label, section | changes, envs)
    if section["type"] == _ANNEALED:
        slower = {"epsilon_timesteps": 3 * section["epsilon_timesteps"]}
        yield _change(kept, "a slower fall of epsilon", section | slower, envs)
        return
    trunk, steps = kept.values, kept.search.steps
    if not is_flat(section["schedule"]) or kept.is_mutated(KEY):
        steady = _change(kept, "no decay of the epsilons", section | {"schedule": None}, envs)
        yield steady
        trunk = steady.values
    late, branch = section | {"schedule": late_decay(steps)}, Trunk(trunk, round(FORK * steps))
    yield _change(kept, "a late decay of the epsilons", late, envs, branch)


def _distributions(section: Section, envs: int) -> Iterator[tuple[str, Section]]:
    is_discrete, is_adaptive = "hold" in section, section["type"] == ADAPTIVE
    alpha = 7.0 if is_discrete else 2.0
    ladder = {"distribution": "geometric", "base": 0.4, "alpha": alpha, "epsilons": None}
    no_hold = {"hold": None} if is_discrete else {}
    if not is_adaptive:
        yield "the adaptive distribution", {"type": ADAPTIVE, **ladder, **no_hold}
    fixed = {"type": _FIXED, "schedule": None, **no_hold}
    if envs > 1:
        yield "the ladder", fixed | ladder
    if is_discrete and _holds_actions(section):
        yield "no held actions", {"hold": 1, "held_share": 1.0}
    elif is_discrete:
        yield "held actions", {"hold": _HOLD, "held_share": 0.5 if envs > 1 else 1.0}
    yield (
        "one constant epsilon",
        fixed | {"distribution": "constant", "base": 0.1, "epsilons": None},
    )
    # A power keeps them between 0 and 1, and keeps a ladder's spacing geometric.
    for label, power in {"higher epsilons": 0.5, "lower epsilons": 2}.items():
        if section["type"] == _ANNEALED:
            yield label, {"final_epsilon": section["final_epsilon"] ** power}
        elif section["epsilons"]:
            yield label, {"epsilons": [epsilon**power for epsilon in section["epsilons"]]}
        else:
            yield label, {"base": section["base"] ** power}


def _holds_actions(section: Section) -> bool:
    if section["hold"] is None:  # then only the bandit's arms do
        return bool(section["type"] == ADAPTIVE)
    return bool(section["hold"] != 1)


def _change(
    kept: Kept, label: str, section: Section, envs: int, trunk: Trunk | None = None
) -> Change:
    """Its values name only what differs from the default config, and set no idle key."""
    default = kept.search.in_force({}, KEY)
    tried = _effective(kept, section, envs)
    whole = config_class(kept.search.algorithm).defaults()[KEY] | tried
    values = kept.with_values({KEY: {k: v for k, v in whole.items() if v != default[k]}})
    return Change(KEY, label, _effective(kept, kept.in_force(KEY), envs), tried, values, trunk)


def _effective(kept: Kept, section: Section, envs: int) -> Section:
    kind: Any = config_class(kept.search.algorithm).model_fields[KEY].annotation
    idle = kind.model_validate(section).ineffective_keys(envs)
    if section["distribution"] == "constant":
        idle[f"{KEY}.alpha"] = "the distribution is constant"
    return {key: value for key, value in section.items() if f"{KEY}.{key}" not in idle}
