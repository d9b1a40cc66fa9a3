"""Writes config.md from the config classes: `python docs/make_config_reference.py`."""

import itertools
import json
from pathlib import Path

from tune_rl.algorithms import lookup
from tune_rl.config import sb3
from tune_rl.config.fields import ScheduleShape, Section
from tune_rl.config.keys import ALIASES, INERT
from tune_rl.config.limits import LIMITS, MAX_ENV_PROCESSES, MAX_LAYERS
from tune_rl.config.rllib import DIFFERENCES, RENAMED
from tune_rl.registry import ALGORITHMS

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """\
# Config reference

Generated from the config classes by `docs/make_config_reference.py`.

A config is a dict, with nested or dotted keys. `APEX_DEFAULT_CONFIG`, `DQN_DEFAULT_CONFIG`,
`PQN_DEFAULT_CONFIG`,
`RAINBOW_DEFAULT_CONFIG`, `PPO_DEFAULT_CONFIG`, `A2C_DEFAULT_CONFIG`, `IMPALA_DEFAULT_CONFIG`,
`SAC_DEFAULT_CONFIG`, `TD3_DEFAULT_CONFIG` and `APEX_TD3_DEFAULT_CONFIG` hold the defaults, and
their `copy()` is deep. An unknown key or a bad value is a `ConfigError`. A key that is set but has
no effect gets a `ConfigWarning`.

**M** marks a key that PBT or `config_schedule` may change during a run. **P** marks one that a
policy may [override](extending.md#several-agents)."""
LIMITS_TEXT = f"""\
A larger value is refused at once. So is a smaller one whose weights, rows, environments or
processes cannot fit in the memory of the machine, its container or its `ulimit`. For a list the
limit is that of each number, and it may have {MAX_LAYERS:,} layers. With `env_processes`, one
machine runs at most {MAX_ENV_PROCESSES:,} environments."""
GROUPS = {
    "All algorithms": set(ALGORITHMS),
    "Ape-X, DQN and Rainbow": {"apex", "dqn", "rainbow"},
    "PQN": {"pqn"},
    "PPO, A2C and IMPALA": {"ppo", "a2c", "impala"},
    "SAC, TD3 and Ape-X TD3": {"sac", "td3", "apex_td3"},
}


def entries(section, prefix=""):
    """Each dotted key, its default, and the description from the class that introduced it."""
    for name, field in type(section).model_fields.items():
        key, value = prefix + (field.alias or name), getattr(section, name, "required")
        if isinstance(value, Section):
            yield from entries(value, f"{key}.")
            continue
        inherited = (getattr(base, "model_fields", {}).get(name) for base in type(section).__mro__)
        description = next(each.description for each in inherited if each and each.description)
        yield key, value, " ".join(description.split())  # a table's row is one line


def defaults_text(by_algorithm, group):
    holders = {}
    for algorithm, value in by_algorithm.items():
        text = json.dumps(value) if isinstance(value, str) else repr(value)
        holders.setdefault(f"`{text}`", []).append(algorithm)
    parts = sorted(holders.items(), key=lambda pair: -len(pair[1]))
    named = [f"{text} ({', '.join(names)})" for text, names in parts]
    usual = set(by_algorithm) == group and len(parts[0][1]) > len(group) / 2
    return "; ".join([parts[0][0], *named[1:]] if usual else named)


def foreign_keys():
    lines = ["## RLlib's other keys", "", "| RLlib | Key |", "|---|---|"]
    lines += [f"| `{name}` | `{key}` |" for name, key in RENAMED.items()]
    lines += ["", "These are accepted with a warning at the values shown, and refused at others."]
    lines += ["", "| RLlib | Accepted | Here |", "|---|---|---|"]
    for (harmless, here), keys in itertools.groupby(DIFFERENCES, DIFFERENCES.get):
        values = "any" if harmless is None else ", ".join(f"`{value!r}`" for value in harmless)
        lines.append(f"| {', '.join(f'`{key}`' for key in keys)} | {values} | {here} |")
    lines += ["", "## Stable-Baselines3's and RL Zoo's names", ""]
    lines += ["They are refused, with this advice. An algorithm takes the first key that it has."]
    lines += ["", "| Name | Key | Conversion |", "|---|---|---|"]
    for name, meanings in sb3.NAMES.items():
        keys = ", or else ".join(f"`{key}`" for key, _ in meanings)
        how = " ".join(f"`{key}`: " * (len(meanings) > 1) + text for key, text in meanings if text)
        lines.append(f"| `{name}` | {keys} | {how} |")
    return lines + [f"| `{name}` | | {text} |" for name, text in sb3.ELSEWHERE.items()]


def render():
    defaults, meanings = {}, {}
    for algorithm, config_class in ((name, lookup.config_class(name)) for name in ALGORITHMS):
        for key, value, meaning in entries(config_class.model_construct()):
            defaults.setdefault(key, {})[algorithm] = value
            meanings[key, algorithm] = meaning
    lines = [INTRODUCTION]
    for title, group in GROUPS.items():
        lines += ["", f"## {title}", "", "| Key | Default | Meaning | |", "|---|---|---|---|"]
        for key, by_algorithm in defaults.items():
            own = {name: value for name, value in by_algorithm.items() if name in group}
            everyone_has_it = len(by_algorithm) == len(ALGORITHMS)
            if own and everyone_has_it == (len(group) == len(ALGORITHMS)):
                config = lookup.config_class(next(iter(own)))
                marks = "M" * config.is_mutable(key) + "P" * config.is_per_policy(key)
                default = defaults_text(own, group)
                meaning = meanings[key, config.algorithm]
                lines.append(f"| `{key}` | {default} | {meaning} | {marks} |")
    lines += ["", "## A schedule as a dict", "", "| Key | Default | Meaning |", "|---|---|---|"]
    for key, value, meaning in entries(ScheduleShape.model_construct()):
        lines.append(f"| `{key}` | {value} | {meaning} |")
    lines += ["", "## Limits", "", LIMITS_TEXT, "", "| Key | At most |", "|---|---|"]
    lines += [f"| `{key}` | {limit:,} |" for key, limit in LIMITS.items()]
    lines += ["", "## Other spellings", "", "An alias wins over the key that it stands for."]
    lines += ["", "| Alias | Key |", "|---|---|"]
    lines += [f"| `{alias}` | `{key}` |" for alias, key in ALIASES.items()]
    inert = ", ".join(f"`{key}`" for key in ('framework: "torch"', *INERT))
    return "\n".join(
        [*lines, "", f"Accepted, and change nothing: {inert}.", "", *foreign_keys(), ""]
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
