"""One change to a config, along an axis on which tasks differ.

A move is a ladder: for each of a few keys, its values from the first rung to the last. Making the
move takes a config from the rung that is nearest to it, by the first key, to the next one.
"""

import math
from collections.abc import Mapping
from typing import Any

from tune_rl.records.roles import Values

Ladder = dict[str, list[Any]]

# A discount's horizon of this many episodes leaves the end of one almost at its full weight.
_WHOLE_EPISODE = 5


def moved(values: Values, ladder: Ladder, current: Any, episode_length: float) -> Values | None:
    """`values` one rung further, or None at the ladder's end.

    `current` is the value of the ladder's first key that is in force, be it a default.
    """
    key, rungs = next(iter(ladder.items()))
    place = _nearest(rungs, current) + 1
    if key == "gamma" and rungs[-1] > rungs[0] and math.isfinite(episode_length):
        place = _horizon_for(rungs, place, current, episode_length)
    if place >= len(rungs):
        return None
    return values | {name: options[place] for name, options in ladder.items()}


def _horizon_for(rungs: list[float], place: int, current: float, episode_length: float) -> int:
    """The question is whether the whole episode matters, so the move goes that far, at once."""
    if _horizon(current) >= episode_length:
        return len(rungs)
    enough = [
        n for n, gamma in enumerate(rungs) if _horizon(gamma) >= _WHOLE_EPISODE * episode_length
    ]
    return max(place, min(enough, default=len(rungs) - 1))


def _horizon(gamma: float) -> float:
    return round(1 / (1 - gamma)) if gamma < 1 else math.inf


def _nearest(rungs: list[Any], value: Any) -> int:
    """A key that is not in force, as in a schedule that is not there, is on the first rung."""
    if value in rungs:
        return rungs.index(value)
    sized = [place for place, rung in enumerate(rungs) if isinstance(rung, int | float | list)]
    if not (sized and isinstance(value, int | float | list)):
        return 0
    return min(sized, key=lambda place: _distance(rungs[place], value))


def _distance(first: Any, second: Any) -> float:
    """A ratio, unless one is zero. A list is of a network's widths."""
    low, high = sorted(sum(each) if isinstance(each, list) else each for each in (first, second))
    return float(math.log(high / low) if low > 0 else high - low)


def within(moves: Mapping[str, Ladder], keys: Mapping[str, Any]) -> dict[str, Ladder]:
    """The moves whose first key is among `keys`, less their other keys that are not."""
    return {
        name: {key: rungs for key, rungs in ladder.items() if key in keys}
        for name, ladder in moves.items()
        if next(iter(ladder)) in keys
    }
