"""Times an environment's steps, and keeps what a stand-in for it needs."""

import itertools
import time
from statistics import median
from typing import Any

import gymnasium as gym

_STAND_IN_EPISODE, _KEPT_OBSERVATIONS = 200, 50


class StandIn(gym.Env[Any, Any]):
    """Has an environment's spaces, shows a few of its observations in turn, and takes no time."""

    def __init__(self, env: gym.Env[Any, Any], shown: list[Any]) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._shown = shown

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._steps = itertools.count(1)
        return self._shown[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = next(self._steps)
        return self._shown[step % len(self._shown)], step % 3, False, step == _STAND_IN_EPISODE, {}


class Stopwatch(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.times: list[tuple[float, float]] = []
        self.shown: list[Any] = []

    def step(self, action: Any) -> Any:
        cpu_started, started = time.process_time(), time.perf_counter()
        outcome = self.env.step(action)
        self.times.append((time.perf_counter() - started, time.process_time() - cpu_started))
        if len(self.shown) < _KEPT_OBSERVATIONS:
            self.shown.append(outcome[0])
        return outcome

    def medians(self) -> tuple[float, float]:
        """A step's seconds, and its CPU seconds, which are fewer in a simulator that waits."""
        seconds, cpu_seconds = map(median, zip(*self.times, strict=True))
        return seconds, min(cpu_seconds, seconds)
