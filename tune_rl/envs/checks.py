"""Errors that name the cause when an environment does not follow Gymnasium's API."""

from typing import Any

import numpy as np

from tune_rl.envs.watchdog import calling_env
from tune_rl.errors import ConfigError
from tune_rl.signatures import signature_of


def first_reset(env: Any) -> tuple[Any, Any]:
    try:
        signature_of(env.reset).bind(seed=0)
    except TypeError:
        raise ConfigError("env: reset() must take `seed` as a keyword.") from None
    try:
        with calling_env():
            start = env.reset(seed=0)
    except Exception as error:
        raise ConfigError(f"env: reset() failed: {type(error).__name__}: {error}") from error
    if not (isinstance(start, tuple | list) and len(start) == 2 and isinstance(start[1], dict)):
        raise ConfigError(f"env: reset() must return (observation, info), got {start!r:.100}.")
    return start[0], start[1]


def explain_bad_step(error: TypeError | ValueError) -> None:
    """For the handler in a function that takes apart what `step` returns, unchecked for speed.

    An error from deeper down, such as the environment's own, is left for the handler to raise.
    """
    if error.__traceback__ and not error.__traceback__.tb_next:
        raise ConfigError(
            "env: step() must return (observation, reward, terminated, truncated, info), with "
            f"an observation that fits its space and a number as the reward: {error}."
        ) from error


def as_reward(value: Any) -> float:
    """A number, also from an array that holds one, as arithmetic on an action gives."""
    try:
        return float(value if isinstance(value, int | np.generic) else np.asarray(value).item())
    except (TypeError, ValueError):
        raise ConfigError(
            f"env: step() must return a number as the reward, got {value!r:.80}."
        ) from None
