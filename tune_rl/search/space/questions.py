"""Which changes `explain` makes to a config: of its rate, schedule and epsilons, and the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tune_rl.algorithms.lookup import config_class, training_function
from tune_rl.config.dicts import MISSING, covers
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.effects import OTHER_KEYS
from tune_rl.records.values import number
from tune_rl.search.space.changing import Kept
from tune_rl.search.space.epsilon_changes import epsilon_changes
from tune_rl.search.space.experience import experience_of
from tune_rl.search.space.schedule_changes import length_changes, rate_changes, schedule_changes
from tune_rl.search.strategy.changes import Change, Questions

_STEP = 1 / 3  # of a range, on its own scale
_SMALLEST_STEP = 0.1
_MOST_OPTIONS = 3


def questions_about(kept: Kept, keys: Sequence[str] = ()) -> Questions:
    """With `keys`, only those. Raises ConfigError if one of them cannot be changed."""
    search = kept.search
    complaints = search.complaints(kept.values)

    def is_valid(values: dict[str, Any]) -> bool:
        return search.complaints(values) <= complaints

    def usable(changes: Iterator[Change]) -> list[Change]:
        distinct = {repr(c.tried): c for c in changes if c.tried != c.kept and is_valid(c.values)}
        return list(distinct.values())

    is_function = bool(training_function(search.algorithm))
    families = (rate_changes, schedule_changes, epsilon_changes, length_changes)
    topics = [] if is_function else [usable(family(kept)) for family in families]
    topics = [changes for changes in topics if changes]
    ranges = {key: span for key, span in search.ranges.items() if key not in ("env", "seed")}
    if keys:
        topics, ranges = _asked(kept, keys, topics, ranges)
    else:
        covered = [changes[0].key for changes in topics]
        ranges = {k: s for k, s in ranges.items() if not any(covers(c, k) for c in covered)}
    changes_of = _along_range if keys or is_function else _back_to_default
    further = {key: usable(changes_of(kept, key, span)) for key, span in ranges.items()}
    for key in keys:
        if further.get(key) == []:
            raise ConfigError(f"keys: no other value of {key} has an effect in this config.")
    questions = Questions(kept.values, _in_turn(topics), list(filter(None, further.values())))
    questions.is_valid = is_valid
    if not (keys or is_function) and len(questions.further) > 1:
        questions.group = _all_at_once(kept, [changes[0] for changes in questions.further])
    return questions


def _asked(
    kept: Kept, keys: Sequence[str], topics: list[list[Change]], searched: Mapping[str, Range]
) -> tuple[list[list[Change]], dict[str, Range]]:
    """A key that the sweep has not searched is changed within the algorithm's own range."""
    search, ranges = kept.search, dict(searched)
    if not training_function(search.algorithm) and (own := experience_of(search.algorithm)):
        has_key = config_class(search.algorithm).has_key
        ranges = {k: s for k, s in own.ranges_for(search.steps).items() if has_key(k)} | ranges
    named = [changes[0].key for changes in topics]
    for key in keys:
        if key not in named and not any(covers(key, other) for other in ranges):
            known = list(dict.fromkeys([*named, *ranges]))
            hint = did_you_mean(key, known) or f" It can change {', '.join(known)}."
            raise ConfigError(f"keys: explain knows no other values for {key!r}.{hint}")
    rest = [key for key in keys if key not in named]
    return (
        [changes for changes in topics if changes[0].key in keys],
        {key: span for key, span in ranges.items() if any(covers(each, key) for each in rest)},
    )


def _in_turn(topics: list[list[Change]]) -> list[Change]:
    """Two of each topic, then two more, so that a small budget still reaches every topic."""
    placed = [(place // 2, change) for changes in topics for place, change in enumerate(changes)]
    return [change for _, change in sorted(placed, key=lambda pair: pair[0])]


def _change(kept: Kept, key: str, value: Any) -> Change:
    current = kept.in_force(key)
    shown = None if current is MISSING else current
    return Change(key, number(value), shown, value, kept.with_values({key: value}))


def _back_to_default(kept: Kept, key: str, span: Range) -> Iterator[Change]:
    default = kept.search.in_force({}, key)
    if default is MISSING:  # as for a key of `env_config`
        yield from _along_range(kept, key, span)
    else:
        yield _change(kept, key, default)


def _along_range(kept: Kept, key: str, span: Range) -> Iterator[Change]:
    """First the default config's value, if that is another, and then the other ways to go."""
    current, default = kept.in_force(key), kept.search.in_force({}, key)
    if span.is_numeric and _is_number(current):
        options = _steps_in_range(span, current, default)
    else:
        options = [value for value in (default, *span.extremes) if value not in (current, MISSING)]
        if _is_number(current) and all(map(_is_number, options)):
            options.sort(key=lambda value: (value != default, abs(value - current)))
    distinct = {repr(value): value for value in options}
    for value in list(distinct.values())[:_MOST_OPTIONS]:
        yield _change(kept, key, value)


def _steps_in_range(span: Range, current: float, default: Any) -> list[float]:
    """A value on each side that has room: the default's, or one that is a step away."""
    here = span.position(current)
    there = span.position(default) if _is_number(default) else here
    towards = 1 if here < 0.5 else -1
    first = span.at(here + towards * _STEP)
    if abs(there - here) >= _SMALLEST_STEP:
        towards, first = (1 if there > here else -1), default
    second = span.at(here - towards * _STEP)
    return [first, second] if abs(span.position(second) - here) >= _SMALLEST_STEP else [first]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _all_at_once(kept: Kept, changes: list[Change]) -> Change:
    now = {change.key: change.kept for change in changes}
    tried = {change.key: change.tried for change in changes}
    label = f"resetting all {len(changes)}"
    return Change(OTHER_KEYS, label, now, tried, kept.with_values(tried))
