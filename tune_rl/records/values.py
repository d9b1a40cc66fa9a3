"""Turns configs and results into data that is safe to write down and to show."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tune_rl.config.dicts import MISSING, flatten, look_up

Scalar = int | float | str

# What the flat keys of each worker's epsilon and training return begin with.
EPSILONS, RETURNS = "info/epsilon_per_worker/", "info/return_per_worker/"
ARMS = "info/exploration_arms"  # a list, whose flat keys go on as in /0/share

_EVALUATED = (
    *("score", "score_error", "score_episodes", "score_timesteps"),
    *("score_spread", "score_per_seed", "evaluation"),
)
_NO_SCHEDULE = {"shape": "constant", "final_scale": 1.0, "warmup_fraction": 0.0}

# Tune's bookkeeping: about the process that ran the trial, not about what the trial learned.
_NOISE = frozenset(
    {
        "checkpoint_dir_name",
        "config",
        "date",
        "done",
        "experiment_id",
        "experiment_tag",
        "hostname",
        "iterations_since_restore",
        "node_ip",
        "pid",
        "should_checkpoint",
        "stop_reason",
        "time_since_restore",
        "timestamp",
        "timesteps_since_restore",
        "trial_id",
    }
)

# Greedy up to the last "@", since people paste passwords that hold "@" or "/" without escaping.
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/:@]*:\S*|[^\s/]+)(?=@)")
_SECRET_PARAMETER = re.compile(
    r"(?<=[?&;])([\w.-]{0,40}(?:token|pass|pwd|secret|key|sig|credential|auth)[\w.-]{0,40}=)"
    r"([^\s&;'\"]+)",
    re.IGNORECASE,
)
_BEARER = re.compile(r"\b(Bearer )([\w.~+/=-]{6,})")
# As in `token=abc`, and in the text of a dict.
_NAMED_VALUE = re.compile(r"""(?<![\w.-])([\w.-]{1,80})(=|["']?[=:] ?["'])([^\s&;,'"=()]+=*)""")
# Both are for a name in snake case. A language model's special tokens are no secrets.
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)s?|secrets?|credentials?|authorization|(?:^|_)(?:pass|pwd|auth)"
    r"|cookies?|(?<!pad_)(?<![be]os_)(?<!unk_)(?<!sep_)(?<!mask_)token"
    r"|(?:api|access|secret|private|licen[cs]e|auth|account|subscription)_?keys?)_?\d*$"
)
_KEY_NAME = re.compile(r"(?:^|_)key$")  # which more often names an entry of a dict
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{20,}")
_MIN_SECRET_LENGTH = 4  # of a number, and of what is looked for in an error's text
HIDDEN = "***"


def scalars(result: Mapping[str, Any]) -> dict[str, Scalar]:
    """A result's numbers and strings under Tune's "a/b" keys, without Tune's bookkeeping."""
    found: dict[str, Scalar] = {}
    for key, value in flatten({k: v for k, v in result.items() if k not in _NOISE}, "/").items():
        if getattr(value, "shape", None) == ():  # a NumPy scalar, or a tensor that holds one
            value = value.item()
        if isinstance(value, int | float | str):
            found[key] = value
        elif key == ARMS:
            found |= flatten({key: dict(enumerate(value))}, "/")
    return found


def is_evaluated_key(key: str) -> bool:
    """Whether a result's flat key comes from the episodes behind `score`, and repeats with it."""
    return key.partition("/")[0] in _EVALUATED


def is_new_measurement(result: Mapping[str, Any], metric: str = "score") -> bool:
    """Whether the result's own weights earned its `metric`. Other Trainables' always did."""
    if "score_timesteps" not in result or not (is_evaluated_key(metric) or metric == "score_auc"):
        return True
    return bool(result["score_timesteps"] == result["timesteps_total"])


def value_in(config: Mapping[str, Any], key: str) -> Any:
    """At a dotted key, or None. Having no schedule is shown as having a constant one."""
    value = config.get(key, look_up(config, key))
    section, _, name = key.rpartition(".")
    if value is MISSING and section.endswith("schedule") and look_up(config, section) is None:
        return _NO_SCHEDULE.get(name)
    return None if value is MISSING else value


def values_under(metrics: Mapping[str, Scalar], prefix: str) -> list[float]:
    return [float(value) for key, value in metrics.items() if key.startswith(prefix)]


def arms_in(metrics: Mapping[str, Scalar]) -> list[dict[str, float]]:
    """The bandit's arms, from the flat keys that `scalars` gave them."""
    arms: dict[str, dict[str, float]] = {}
    for key, value in metrics.items():
        if key.startswith(f"{ARMS}/"):
            index, name = key.split("/")[-2:]
            arms.setdefault(index, {})[name] = float(value)
    return list(arms.values())


def share_keys(series: Iterable[str]) -> list[str]:
    """Those of the series that are the shares of a bandit's arms."""
    return [key for key in series if key.startswith(f"{ARMS}/") and key.endswith("/share")]


def redact(value: Any, key: str = "") -> Any:
    """Text or JSON data with its passwords and tokens replaced by "***".

    They are those in a URI, and whatever is under a name such as `api_key`. `key` is that of
    `value` itself, and may be dotted.
    """
    return _redacted(value, key, set())


def redact_secrets_of(config: Mapping[str, Any], text: str) -> str:
    """Also where `text` quotes one of the config's secrets with nothing to tell it by."""
    secrets: set[str] = set()
    _redacted(config, "", secrets)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, HIDDEN)
    return str(redact(text))


def _redacted(value: Any, key: str, found: set[str]) -> Any:
    """Adds what it hides to `found`."""
    if isinstance(value, dict):
        return {name: _redacted(item, f"{key}.{name}", found) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, key, found) for item in value]
    is_long_number = type(value) is int and len(str(value)) >= _MIN_SECRET_LENGTH
    if (is_long_number or (value and isinstance(value, str))) and _is_secret(key, str(value)):
        found.add(str(value))
        return HIDDEN
    if not isinstance(value, str):
        return value

    def hidden(secret: str, before: str = "") -> str:
        found.add(secret)
        return before + HIDDEN

    text = _USER_INFO.sub(lambda m: hidden(m[0].partition(":")[2] or m[0]), value)
    for pattern in (_SECRET_PARAMETER, _BEARER):
        text = pattern.sub(lambda m: hidden(m[2], m[1]), text)
    return _NAMED_VALUE.sub(
        lambda m: hidden(m[3], m[1] + m[2]) if _is_secret(m[1], m[3]) else m[0], text
    )


def _is_secret(key: str, value: str) -> bool:
    names = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key).lower().split(".")
    if _KEY_NAME.search(names[-1]) and _RANDOM_TEXT.fullmatch(value):
        return True
    return any(map(_SECRET_NAME.search, names))


def number(value: Any) -> str:
    """A value as a table shows it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 10:
        return f"{value:,.1f}"
    return significant(value) if abs(value) >= 0.001 or not value else f"{value:.1e}"


def significant(value: float) -> str:
    """Three digits, or as many as tell a discount such as 0.9999 from 1."""
    return f"{value:.6g}" if 0.9995 <= value < 1 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    """As in "1 seed" and "2 seeds"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def percent(share: float | None) -> str:
    """Rounded down, so that a level is never overstated."""
    return "-" if share is None else f"{math.floor(100 * share)}%"
