"""What `explain` has found: the effect of each change to a config, as data and in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from tune_rl.records.roles import Values
from tune_rl.records.values import number

Verdict = Literal["worse", "better", "unclear"]
TOPICS = {
    "lr": "the peak rate",
    "lr_schedule": "the schedule",
    "exploration_config": "exploration",
    "timesteps": "the run's length",
}


@dataclass
class Effect:
    """docs/schedules.md describes the fields that summary.json has."""

    key: str
    kept: Any
    tried: Any
    change: float
    interval: list[float] | None
    seeds: list[int]
    verdict: Verdict
    label: str  # what was tried, in words

    @property
    def is_clear(self) -> bool:
        return self.verdict != "unclear"

    @property
    def bound(self) -> float:
        """The largest absolute value in the effect's interval."""
        return max(map(abs, self.interval)) if self.interval else math.inf

    def to_summary(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "label"}


@dataclass
class Response:
    """The score against one key. docs/schedules.md describes the fields that summary.json has."""

    key: str
    values: list[Any]
    scores: list[float]
    intervals: list[list[float] | None]
    good_range: list[Any]
    labels: list[str | None]  # of each value's change; None for the kept one

    def to_summary(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "labels"}


@dataclass
class Explanation:
    config: str  # the name of the one that was changed
    effects: list[Effect]
    speed_effects: list[Effect] = field(default_factory=list)
    responses: list[Response] = field(default_factory=list)
    proposals: list[Values] = field(default_factory=list)  # of configs with the clear gains
    left_out: list[str] = field(default_factory=list)  # the keys that the budget did not reach
    timesteps: int | None = None  # of its runs, where the recommended policy had another length
    needed_timesteps: int | None = None  # that the winner took to learn, if that is far more

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Explanation":
        kinds = {"effects": Effect, "speed_effects": Effect, "responses": Response}
        parts = {name: [kind(**each) for each in saved[name]] for name, kind in kinds.items()}
        return cls(**{**saved, **parts})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def after(self, earlier: "Explanation | None") -> "Explanation":
        """Merged with an earlier explanation of the same config, for the keys that this lacks."""
        if not earlier or (earlier.config, earlier.timesteps) != (self.config, self.timesteps):
            return self
        keys = {effect.key for effect in self.effects}

        def others(parts: list[Any]) -> list[Any]:
            return [each for each in parts if not keys & {each.key, each.key.partition(".")[0]}]

        effects = others(earlier.effects)
        has_gain = any(effect.verdict == "better" for effect in effects)
        proposals = [each for each in earlier.proposals if has_gain and each not in self.proposals]
        return replace(
            self,
            effects=self.effects + effects,
            speed_effects=self.speed_effects + others(earlier.speed_effects),
            responses=self.responses + others(earlier.responses),
            proposals=self.proposals + proposals,
            left_out=[key for key in self.left_out if key not in {each.key for each in effects}],
        )

    def by_key(self) -> dict[str, list[Effect]]:
        """The key with the largest clear effect comes first."""
        grouped = defaultdict(list)
        for effect in self.effects:
            grouped[effect.key].append(effect)
        return dict(sorted(grouped.items(), key=lambda item: -_largest_clear(item[1])))

    def text(self, recommended: str) -> str:
        """`recommended` is the name of the config that the sweep recommends now."""
        sentences = [*self._good_rates(), *self._findings(), *self._speeds()]
        if self.timesteps:
            sentences.append(f"That holds for runs of {self.timesteps:,} steps.")
        if self.needed_timesteps:
            sentences.append(
                f"The winner took {self.needed_timesteps:,} to learn most of the task: for longer "
                "runs, give --timesteps."
            )
        if self.left_out:
            sentences.append(f"The budget left out {_listed(self.left_out)}.")
        if not any(effect.is_clear for effect in (*self.effects, *self.speed_effects)):
            sentences.append("For narrower bounds, name fewer --keys or raise the --budget.")
        if recommended != self.config:
            sentences.insert(0, f"These changes are to config {self.config}, the earlier pick.")
        elif self.proposals:
            sentences.append("`tune-rl confirm` tests a config with these gains on new seeds.")
        return " ".join(sentences)

    def _good_rates(self) -> Iterator[str]:
        rates = next((each for each in self.responses if each.key == "lr"), None)
        if not rates or not 0 < len(good := rates.good_range) < len(rates.values):
            return
        if len(good) == 1:
            yield f"The best rate tried is {number(good[0])}."
        elif good == [rate for rate in rates.values if good[0] <= rate <= good[-1]]:
            yield f"The rate can lie between {number(good[0])} and {number(good[-1])}."
        else:
            yield f"The rate can be {_listed(list(map(number, good)), 'or')}."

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

    def _speeds(self) -> Iterator[str]:
        clear = [effect for effect in self.speed_effects if effect.is_clear]
        if sizes := [f"for {TOPICS.get(each.key, each.key)}, {_size(each)}" for each in clear]:
            yield (
                "Where the final scores tie, learning speed differs. In the mean score over the "
                f"run: {'; '.join(sizes)}."
            )


def effects_table(explanation: Explanation) -> tuple[list[str], list[list[Any]]]:
    """Column names and rows."""
    return ["key", "tried", "change", "from", "to", "seeds", "verdict"], [
        [e.key, e.label, e.change, *(e.interval or (None, None)), len(e.seeds), e.verdict]
        for effects in explanation.by_key().values()
        for e in effects
    ]


def _largest_clear(effects: Sequence[Effect]) -> float:
    """The size of the largest significant effect. Above 0 even if that effect's runs all failed."""
    sizes = (abs(effect.change) or math.ulp(0) for effect in effects if effect.is_clear)
    return max(sizes, default=0.0)


def _key_that_matters(key: str, effects: Sequence[Effect], is_first: bool) -> str:
    topic = TOPICS[key].capitalize() if key in TOPICS else key
    clear = sorted((e for e in effects if e.is_clear), key=lambda effect: -abs(effect.change))
    sentence = f"{topic} matters{' most' if is_first else ''}: {_listed(list(map(_size, clear)))}"
    if key == "timesteps" and clear[0].verdict == "worse":
        sentence += ", so a longer run may help"
    if unclear := [effect for effect in effects if not effect.is_clear]:
        sentence += f". No clear difference from {_unclear(unclear)}"
    return f"{sentence}."


def _size(effect: Effect) -> str:
    if not effect.interval or effect.interval[0] <= 0 <= effect.interval[1]:
        return f"{effect.label} is worse"  # which failed, and has no score of its own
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
