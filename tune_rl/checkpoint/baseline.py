"""A user's own controller, played in the place of a policy and compared with it."""

from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from tune_rl.errors import ConfigError
from tune_rl.stats import ALPHA, mean_interval


class Controlled(gym.Wrapper[Any, Any, Any, Any]):
    """Takes the controller's action instead of the one that it is given."""

    def __init__(self, env: Any, controller: Callable[[Any], Any]) -> None:
        if not isinstance(env, gym.Env) or isinstance(env, gym.vector.VectorEnv):  # EnvPool is both
            raise ConfigError("baseline: needs a single Gymnasium environment with one agent.")
        super().__init__(env)
        self._controller = controller

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._obs, info = self.env.reset(**options)
        return self._obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        action = as_action(self._controller(self._obs), self.action_space, "baseline")
        self._obs, *outcome = self.env.step(action)
        return self._obs, *outcome  # type: ignore[return-value]


def as_action(action: Any, space: gym.Space[Any], key: str) -> Any:
    """As a policy would give it: a number or a list becomes an array, within its bounds."""
    try:
        if isinstance(space, gym.spaces.Box):
            values = np.asarray(action, float).reshape(space.shape)
            if np.isnan(values).any():
                raise ValueError
            return np.clip(values, space.low, space.high).astype(space.dtype)
        if isinstance(space, gym.spaces.Discrete):
            options = range(space.start, space.start + space.n)
            return options[options.index(np.asarray(action).item())]
    except (TypeError, ValueError):
        raise ConfigError(f"{key}: gave {action!r:.80}, not an action of {space}.") from None
    return action


def compared(policy: Mapping[str, Any], baseline: Mapping[str, Any]) -> dict[str, Any]:
    """The baseline's result, with how much more the policy earns on the same episodes."""
    differences = np.subtract(policy["returns"], baseline["returns"]).tolist()
    interval = mean_interval(differences)
    return {
        **baseline,
        "difference": float(np.mean(differences)),
        "interval": interval and [interval.low, interval.high],
        "confidence": interval and 1 - ALPHA,
    }
