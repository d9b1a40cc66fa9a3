"""Gives a search's configs stacked frames, where the task's observations hide part of its state."""

from dataclasses import replace

from tune_rl.config.dicts import flatten
from tune_rl.config.ranges import Range
from tune_rl.sampling.hidden_state import FRAMES
from tune_rl.search.space.algorithm_search import AlgorithmSearch

STACK = {"frame_stack": FRAMES, "stack_actions": True}
_DECIDING_KEYS = {"frame_stack", "stack_actions", "model.use_lstm", "model.custom_model"}
_STACKS = [1, 2, 4, 8]


def may_search_frame_stack(search: AlgorithmSearch) -> bool:
    return not _DECIDING_KEYS & flatten(search.config).keys()


def with_memory(search: AlgorithmSearch) -> AlgorithmSearch:
    """All but the default config have the `STACK`. So the verdict is against no memory."""
    ranges = {key: Range("choice", (value,)) for key, value in STACK.items()}
    ranges["frame_stack"] = Range("choice", tuple(_STACKS[1:]))
    moves = {
        "shorter memory": {"frame_stack": _STACKS[::-1]},
        "longer memory": {"frame_stack": _STACKS},
    }
    return replace(
        search,
        ranges=search.ranges | ranges,
        portfolio=[values | STACK for values in search.portfolio],
        moves=search.moves | moves,
    )
