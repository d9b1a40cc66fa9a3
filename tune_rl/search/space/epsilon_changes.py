"""The factors of a config's exploration: its distribution, held actions, decay and size."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import MISSING
from tune_rl.policies.exploration import ADAPTIVE
from tune_rl.records.labels import epsilon_label
from tune_rl.records.roles import Values
from tune_rl.search.space.changing import BaseConfig, is_flat, late_decay
from tune_rl.search.strategy.changes import Change, Factor, Priority

KEY = "exploration_config"
_FIXED, _ANNEALED = "PerWorkerEpsilonGreedy", "EpsilonGreedy"
_HOLD = 100
# A power keeps epsilons between 0 and 1, and keeps a ladder's spacing geometric.
_POWERS = {0.5: Priority.FIRST, 2: Priority.SECOND, 0.25: Priority.LAST}
Section = dict[str, Any]
Edit = Callable[[Section], Section]  # gives the keys that change
Option = tuple[str, Edit, Priority]


def epsilon_factors(kept: BaseConfig) -> Iterator[Factor]:
    """The exploration factors. The distribution is first, since it sets size and holds too."""
    section = kept.in_force(KEY)
    if section is MISSING:
        return
    yield _factor(kept, "type", _distributions(section, _envs(kept)))
    if "hold" in section:
        yield _factor(kept, "hold", [_holding(section, _envs(kept))])
    is_annealed = section["type"] == _ANNEALED
    yield _factor(kept, "epsilon_timesteps" if is_annealed else "schedule", [_decay(kept, section)])
    yield _factor(kept, _size_key(section), _sizes(section))


def _distributions(section: Section, envs: int) -> Iterator[Option]:
    is_discrete = "hold" in section
    alpha = 7.0 if is_discrete else 2.0
    ladder = {"distribution": "geometric", "base": 0.4, "alpha": alpha, "epsilons": None}
    constant = {"distribution": "constant", "base": 0.1, "epsilons": None}
    options = {"the usual ladder": {"type": _FIXED, **ladder}} if envs > 1 else {}
    options["one constant epsilon"] = {"type": _FIXED, **constant}
    if section["type"] != ADAPTIVE:
        options["the adaptive distribution"] = {"type": ADAPTIVE, **ladder}
        options["the adaptive distribution"] |= {"hold": None} if is_discrete else {}
    # With one environment, a distribution differs from an annealed epsilon mainly by its size.
    priority = Priority.THIRD if envs > 1 else Priority.LAST
    return ((label, _setting(changes), priority) for label, changes in options.items())


def _holding(section: Section, envs: int) -> Option:
    if _holds_actions(section):
        return "not holding actions", _setting({"hold": 1, "held_share": 1.0}), Priority.FIRST
    held = {"hold": _HOLD, "held_share": 0.5 if envs > 1 else 1.0}
    return "holding actions", _setting(held), Priority.FIRST


def _decay(kept: BaseConfig, section: Section) -> Option:
    if section["type"] == _ANNEALED:
        slower = {"epsilon_timesteps": 3 * section["epsilon_timesteps"]}
        return "a slower fall of epsilon", _setting(slower), Priority.THIRD
    if not is_flat(section["schedule"]) or kept.is_mutated(KEY):
        return "no decay of the epsilons", _setting({"schedule": None}), Priority.LAST
    late = {"schedule": late_decay(kept.search.steps)}
    return "a late decay of the epsilons", _setting(late), Priority.LAST


def _sizes(section: Section) -> Iterator[Option]:
    for power, priority in _POWERS.items():
        [size] = _to_power(power, section).values()
        noun = "the final epsilon" if section["type"] == _ANNEALED else "the highest epsilon"
        verb = "raising" if power < 1 else "lowering"
        label = f"{verb} {noun} to {max(size) if isinstance(size, list) else size:.2g}"
        yield label, functools.partial(_to_power, power), priority


def _size_key(section: Section) -> str:
    if section["type"] == _ANNEALED:
        return "final_epsilon"
    return "epsilons" if section["epsilons"] else "base"


def _to_power(power: float, section: Section) -> Section:
    size = section[key := _size_key(section)]
    return {key: [each**power for each in size] if isinstance(size, list) else size**power}


def _setting(changes: Section) -> Edit:
    return lambda section: changes


def _holds_actions(section: Section) -> bool:
    if section["hold"] is None:  # then only the bandit's arms do
        return bool(section["type"] == ADAPTIVE)
    return bool(section["hold"] != 1)


def _factor(kept: BaseConfig, part: str, options: Iterable[Option]) -> Factor:
    section, changes = kept.in_force(KEY), []
    for label, edit, priority in options:
        edited = section | edit(section)
        apply = kept.changing(functools.partial(_edited, edit))
        level = label if part == "type" else edited[part]  # two distributions can share a type
        changes.append(Change(label, _effective(kept, edited), apply, priority, level))
    level = epsilon_label({KEY: section}) if part == "type" else section[part]
    return Factor(KEY, _effective(kept, section), changes, part, level)


def _edited(edit: Edit, kept: BaseConfig) -> Values:
    """The values name only what differs from the default config, and set no idle key."""
    section, default = kept.in_force(KEY), kept.search.in_force({}, KEY)
    whole = config_class(kept.search.algorithm).defaults()[KEY]
    whole = whole | _effective(kept, section | edit(section))
    return kept.with_values({KEY: {k: v for k, v in whole.items() if v != default[k]}})


def _envs(kept: BaseConfig) -> int:
    return int(max(kept.in_force("num_workers"), 1) * kept.in_force("num_envs_per_worker"))


def _effective(kept: BaseConfig, section: Section) -> Section:
    kind: Any = config_class(kept.search.algorithm).model_fields[KEY].annotation
    idle = kind.model_validate(section).ineffective_keys(_envs(kept))
    if section["distribution"] == "constant":
        idle[f"{KEY}.alpha"] = "the distribution is constant"
    return {key: value for key, value in section.items() if f"{KEY}.{key}" not in idle}
