"""Times a few steps of an environment, and keeps what a stand-in for it needs."""

import contextlib
import itertools
import time
from statistics import median
from typing import Any, NamedTuple

import gymnasium as gym

from tune_rl.envs.wrappers import time_limit
from tune_rl.sampling.random_play import has_one_agent, random_play
from tune_rl.sampling.run_spec import RunSpec

_STEPS, _STOCK_STEPS = 3, 50  # a user's simulator may take minutes for one
_STAND_IN_EPISODE = 200


class Timing(NamedTuple):
    seconds: float  # of one step
    cpu_seconds: float  # less than that in a simulator that waits
    time_limit: int | None
    stand_in: "StandIn"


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
        self.shown.append(outcome[0])
        return outcome

    def timing(self, limit: int | None) -> Timing:
        seconds, cpu_seconds = map(median, zip(*self.times, strict=True))
        return Timing(seconds, min(cpu_seconds, seconds), limit, StandIn(self.env, self.shown))


def timed(run_spec: RunSpec) -> tuple[Timing | None, int]:
    """The timing, and the steps that it took. None unless it is one agent's, and can be stepped."""
    if not has_one_agent(run_spec):
        return None, 0
    watches: list[Stopwatch] = []  # stays empty for an environment that is not Gymnasium's

    def watched(env: gym.Env[Any, Any]) -> Stopwatch:
        watches.append(Stopwatch(env))
        return watches[0]

    timing, config = None, run_spec.config
    # Training will meet the same fault or hang, and say more about it.
    with contextlib.suppress(Exception), random_play(run_spec, watched) as step:
        for watch in watches:
            step(_STOCK_STEPS if run_spec.is_stock else _STEPS)
            limit = config.evaluation_config.horizon or config.horizon
            timing = watch.timing(limit or time_limit(watch.env))
    return timing, sum(len(watch.times) for watch in watches)
