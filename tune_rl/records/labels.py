"""A config's schedule and epsilons in a few words, for the names of runs and for legends."""

from collections.abc import Mapping
from typing import Any


def label_of(config: Mapping[str, Any]) -> str:
    """As in "cosine 3e-4, ladder 0.4". `config` has its trainer's defaults filled in."""
    return ", ".join(filter(None, [schedule_label(config), epsilon_label(config)]))


def schedule_label(config: Mapping[str, Any]) -> str:
    schedule, peak = config.get("lr_schedule"), config.get("lr")
    shape = "constant"
    if isinstance(schedule, list):
        shape, peak = "piecewise", max((point[-1] for point in schedule), default=None)
    elif isinstance(schedule, Mapping):
        shape = str(schedule.get("shape", "linear"))
        if schedule.get("decay_fraction", 1) != 1:
            shape = f"late {shape}"
        if schedule.get("warmup_fraction"):
            shape = f"warm-up {shape}"
    return f"{shape} {_rate(peak)}" if isinstance(peak, int | float) else ""


def epsilon_label(config: Mapping[str, Any]) -> str:
    if not isinstance(section := config.get("exploration_config"), Mapping):
        return ""
    kind, hold = section.get("type"), section.get("hold")
    if kind == "EpsilonGreedy":
        if not (section.get("initial_epsilon") or section.get("final_epsilon")):
            return ""  # as with noisy networks
        words = [f"anneal to {_brief(section.get('final_epsilon'))}"]
    elif kind == "AdaptiveEpsilonGreedy":
        words, hold = [f"adaptive {_brief(section.get('base'))}"], None
    elif section.get("epsilons"):
        words = [f"listed {_brief(max(section['epsilons']))}"]
    else:
        spacing = {"geometric": "ladder", "linear": "linear ladder", "constant": "epsilon"}
        name = spacing.get(str(section.get("distribution")), "ladder")
        words = [f"{name} {_brief(section.get('base'))}"]
    if hold not in (None, 1):
        words.append("held")
    if section.get("schedule") and kind != "EpsilonGreedy":
        words.append("decaying")
    return " ".join(words)


def _brief(value: Any) -> str:
    return f"{value:.2g}" if isinstance(value, float) else str(value)


def _rate(value: float) -> str:
    """0.0003 is "3e-4"."""
    digits, _, power = f"{value:.1e}".partition("e")
    return f"{digits.removesuffix('.0')}e{int(power or 0)}" if value else "0"
