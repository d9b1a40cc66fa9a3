"""One change to a config, along an axis on which tasks differ.

A move lists, for each of a few keys, its values from the first level to the last. Making the
move takes a config from the level that is nearest to it, by the first key, to the next one.
"""

import math
from collections.abc import Mapping
from typing import Any

from tune_rl.records.roles import Values

MoveLevels = dict[str, list[Any]]

# A discount's horizon of this many episodes leaves the end of one almost at its full weight.
_WHOLE_EPISODE = 5


def moved(values: Values, move: MoveLevels, current: Any, episode_length: float) -> Values | None:
    """`values` one level further, or None after the last level.

    `current` is the value of the move's first key that is in force, be it a default.
    """
    key, levels = next(iter(move.items()))
    place = _nearest(levels, current) + 1
    if key == "gamma" and levels[-1] > levels[0] and math.isfinite(episode_length):
        place = _horizon_for(levels, place, current, episode_length)
    if place >= len(levels):
        return None
    return values | {name: options[place] for name, options in move.items()}


def _horizon_for(levels: list[float], place: int, current: float, episode_length: float) -> int:
    """The first level whose horizon covers the whole episode, so that one move tests that."""
    if _horizon(current) >= episode_length:
        return len(levels)
    enough = [
        n for n, gamma in enumerate(levels) if _horizon(gamma) >= _WHOLE_EPISODE * episode_length
    ]
    return max(place, min(enough, default=len(levels) - 1))


def _horizon(gamma: float) -> float:
    return round(1 / (1 - gamma)) if gamma < 1 else math.inf


def _nearest(levels: list[Any], value: Any) -> int:
    """A key that is not in force, as in a schedule that is not there, is on the first level."""
    if value in levels:
        return levels.index(value)
    sized = [place for place, level in enumerate(levels) if isinstance(level, int | float | list)]
    if not (sized and isinstance(value, int | float | list)):
        return 0
    return min(sized, key=lambda place: _distance(levels[place], value))


def _distance(first: Any, second: Any) -> float:
    """A ratio, unless one is zero. A list is of a network's widths."""
    low, high = sorted(sum(each) if isinstance(each, list) else each for each in (first, second))
    return float(math.log(high / low) if low > 0 else high - low)


def within(moves: Mapping[str, MoveLevels], keys: Mapping[str, Any]) -> dict[str, MoveLevels]:
    """The moves whose first key is among `keys`, less their other keys that are not."""
    return {
        name: {key: levels for key, levels in move.items() if key in keys}
        for name, move in moves.items()
        if next(iter(move)) in keys
    }
