"""Errors that name the cause when an environment does not follow Gymnasium's API."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tune_rl.errors import ConfigError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def first_reset(env: Any) -> tuple[Any, Any]:
    try:
        inspect.signature(env.reset).bind(seed=0)
    except TypeError:
        raise ConfigError("env: reset() must take `seed` as a keyword.") from None
    try:
        start = env.reset(seed=0)
    except Exception as error:
        raise ConfigError(f"env: reset() failed: {type(error).__name__}: {error}") from error
    if not (isinstance(start, tuple | list) and len(start) == 2 and isinstance(start[1], dict)):
        raise ConfigError(f"env: reset() must return (observation, info), got {start!r:.100}.")
    return start[0], start[1]


def reads_steps(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that takes apart what `step` returns, and is too hot to check it first.

    An error from deeper down, such as the environment's own, passes unchanged.
    """

    @functools.wraps(function)
    def explaining(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError) as error:
            frame = error.__traceback__.tb_next if error.__traceback__ else None
            if isinstance(error, ConfigError) or frame is None or frame.tb_next:
                raise
            raise ConfigError(
                "env: step() must return (observation, reward, terminated, truncated, info), with "
                f"an observation that fits its space and a number as the reward: {error}."
            ) from error

    return explaining
