"""What `explain` has found: the effect of each change to a config, as data and in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from tune_rl.records.values import number

OTHER_KEYS = "other keys"  # the key of a change to several at once
TOPICS = {
    "lr": "the peak rate",
    "lr_schedule": "the schedule",
    "exploration_config": "exploration",
    "timesteps": "the run's length",
    OTHER_KEYS: "the other keys",
}
_PUBLIC = ("key", "kept", "tried", "change", "interval", "seeds", "verdict")


@dataclass
class Effect:
    """docs/schedules.md describes the fields that summary.json has."""

    key: str
    kept: Any
    tried: Any
    change: float
    interval: list[float] | None
    seeds: list[int]
    verdict: Literal["worse", "better", "unclear"]
    label: str  # what was tried, in words
    config: str | None  # its name, unless it was tried only together with other changes

    @property
    def is_clear(self) -> bool:
        return self.verdict != "unclear"

    @property
    def bound(self) -> float:
        """How large it may be, either way."""
        return max(map(abs, self.interval)) if self.interval else math.inf

    def to_summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PUBLIC}


@dataclass
class Explanation:
    config: str  # the name of the one that was changed
    effects: list[Effect]
    left_out: list[str]  # the keys with a change that the budget did not reach
    timesteps: int | None = None  # of its runs, where the recommended policy had another length

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Explanation":
        effects = [Effect(**effect) for effect in saved["effects"]]
        return cls(saved["config"], effects, saved["left_out"], saved.get("timesteps"))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def after(self, earlier: "Explanation | None") -> "Explanation":
        """With what an earlier one has found about other keys of the same config."""
        if not earlier or earlier.config != self.config:
            return self
        keys = {effect.key for effect in self.effects}
        kept = [effect for effect in earlier.effects if effect.key not in keys]
        return Explanation(self.config, [*self.effects, *kept], self.left_out, self.timesteps)

    @property
    def better(self) -> list[str]:
        """The names of the configs that are clearly better at full length, best first."""
        found = [e for e in self.effects if e.verdict == "better" and e.key != "timesteps"]
        return [e.config for e in sorted(found, key=lambda e: -e.change) if e.config]

    def by_key(self) -> dict[str, list[Effect]]:
        """The key with the largest clear effect comes first."""
        grouped = defaultdict(list)
        for effect in self.effects:
            grouped[effect.key].append(effect)
        return dict(sorted(grouped.items(), key=lambda item: -_largest_clear(item[1])))

    def text(self, recommended: str) -> str:
        """`recommended` is the name of the config that the sweep recommends now."""
        sentences = list(self._findings())
        if self.timesteps:
            sentences.append(f"That holds for runs of {self.timesteps:,} steps.")
        if self.left_out:
            sentences.append(f"The budget left out changes to {_listed(self.left_out)}.")
        if not any(effect.is_clear for effect in self.effects):
            sentences.append("For narrower bounds, name fewer --keys or raise the --budget.")
        if recommended != self.config:
            sentences.insert(0, f"These changes are to config {self.config}, the earlier pick.")
        elif self.better:
            sentences.append(
                f"Config {self.better[0]} has the largest gain. It is a candidate in "
                "`tune-rl confirm`, which decides on new seeds."
            )
        return " ".join(sentences)

    def _findings(self) -> Iterator[str]:
        by_key, idle = self.by_key(), []
        for place, (key, effects) in enumerate(by_key.items()):
            if _largest_clear(effects):
                yield _key_that_matters(key, effects, is_first=place == 0 and len(by_key) > 1)
            elif key in TOPICS:
                yield f"No clear difference from {TOPICS[key]}: {_unclear(effects)}."
            else:
                idle += effects
        if idle:
            keys = list(dict.fromkeys(effect.key for effect in idle))
            yield f"No clear difference from {_listed(keys)} ({_within(idle)})."


def effects_table(explanation: Explanation) -> tuple[list[str], list[list[Any]]]:
    """Column names and rows."""
    return ["key", "tried", "change", "from", "to", "seeds", "verdict"], [
        [e.key, e.label, e.change, *(e.interval or (None, None)), len(e.seeds), e.verdict]
        for effects in explanation.by_key().values()
        for e in effects
    ]


def _largest_clear(effects: Sequence[Effect]) -> float:
    return max((abs(effect.change) for effect in effects if effect.is_clear), default=0.0)


def _key_that_matters(key: str, effects: Sequence[Effect], is_first: bool) -> str:
    topic = TOPICS[key].capitalize() if key in TOPICS else key
    verb = "matter" if key == OTHER_KEYS else "matters"
    clear = sorted((e for e in effects if e.is_clear), key=lambda effect: -abs(effect.change))
    sentence = f"{topic} {verb}{' most' if is_first else ''}: {_listed(list(map(_size, clear)))}"
    if key == "timesteps" and clear[0].verdict == "worse":
        sentence += ", so a longer run may help"
    if unclear := [effect for effect in effects if not effect.is_clear]:
        sentence += f". No clear difference from {_unclear(unclear)}"
    return f"{sentence}."


def _size(effect: Effect) -> str:
    assert effect.interval
    low, high = sorted(map(abs, effect.interval))
    verb = "gains" if effect.verdict == "better" else "costs"
    return f"{effect.label} {verb} {number(abs(effect.change))} ({number(low)} to {number(high)})"


def _unclear(effects: Sequence[Effect]) -> str:
    if len(effects) > 2:
        return f"{_listed([effect.label for effect in effects], 'or')} ({_within(effects)})"
    return _listed([f"{effect.label} ({_within([effect])})" for effect in effects], "or")


def _within(effects: Sequence[Effect]) -> str:
    bound = max(effect.bound for effect in effects)
    return f"within ±{number(bound)}" if math.isfinite(bound) else "too few seeds for a bound"


def _listed(items: Sequence[str], word: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {word} {items[-1]}"
