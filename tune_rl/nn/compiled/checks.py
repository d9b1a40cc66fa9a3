"""Kernels check no bounds, so those that take a caller's arrays check their sizes first.

Here that takes nanoseconds, where a check in Python would slow every step.
"""

from tune_rl.arrays import Array, Flags
from tune_rl.nn.compiled.jit import kernel


class SizeError(ValueError):
    """Takes a template and its numbers, since kernels are slow to compile if they format text."""

    def __str__(self) -> str:
        return str(self.args[0]).format(*self.args[1:])


@kernel
def check_width(rows: Array, width: int) -> None:
    if rows.shape[1] != width:
        raise SizeError("Expected rows of {} numbers, but got rows of {}.", width, rows.shape[1])


@kernel
def check_lengths(rows: int, lengths: tuple[int, ...]) -> None:
    for length in lengths:
        if length != rows:
            raise SizeError("Columns must be equally long, but have {} and {} rows.", rows, length)


@kernel
def check_mask(illegal: Flags, rows: int, choices: int) -> None:
    if len(illegal):
        check_lengths(rows, (len(illegal),))
        check_width(illegal, choices)


@kernel
def check_actions(actions: Array, choices: int) -> None:
    for action in actions:
        if not 0 <= action < choices:
            raise SizeError("Actions must count from 0 and lie below {}, got {}.", choices, action)
