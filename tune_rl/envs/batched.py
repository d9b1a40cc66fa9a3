"""Many copies of a single-agent environment, stepped as one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tune_rl.envs.checks import explain_bad_step
from tune_rl.nn.compiled.jit import Array, Floats
from tune_rl.nn.observations import ObservationEncoder


class Ending(NamedTuple):
    """An episode that ended at this step."""

    env_index: int
    last_obs: Array  # the true one, encoded
    terminated: bool  # if not, it was cut short, and its value bootstraps from `last_obs`
    length: int
    total_reward: float


class BatchedEnv(ABC):
    """Every array has a row for each running environment, in order. Observations are encoded."""

    num_envs: int

    @abstractmethod
    def reset(self, seeds: Sequence[int], autoreset: bool) -> Array:
        """Run the first `len(seeds)` environments, from new episodes, and give their observations.

        With `autoreset`, the step that ends an episode starts the next. Without, it takes that
        environment out of those that run.
        """

    @abstractmethod
    def step(self, actions: Any, next_obs: Array, rewards: Floats) -> Sequence[Ending]:
        """Fill `rewards`, and `next_obs` with what to act on next. No step is spent on a reset.

        So where an episode ends, `next_obs` is of the next one, or without `autoreset` untouched.
        """


class EnvLoop(BatchedEnv):
    """Single environments, one after another."""

    def __init__(
        self, envs: list[gym.Env[Any, Any]], encoder: ObservationEncoder, horizon: int | None
    ) -> None:
        self.num_envs = len(envs)
        self._envs, self._encoder, self._horizon = envs, encoder, horizon or math.inf

    def reset(self, seeds: Sequence[int], autoreset: bool) -> Array:
        self._autoreset = autoreset
        self._lengths, self._returns = [0] * len(seeds), [0.0] * len(seeds)
        self._run(range(len(seeds)))
        return np.stack([self._start(index, seed) for index, seed in enumerate(seeds)])

    def _run(self, indices: Sequence[int]) -> None:
        self._running = [(row, index, self._envs[index]) for row, index in enumerate(indices)]

    def _start(self, index: int, seed: int | None) -> Array:
        self._lengths[index], self._returns[index] = 0, 0.0
        return self._encoder(self._envs[index].reset(seed=seed)[0])

    def step(self, actions: Any, next_obs: Array, rewards: Floats) -> Sequence[Ending]:
        lengths, returns, encoder = self._lengths, self._returns, self._encoder
        endings = []
        try:
            for row, index, env in self._running:
                obs, reward, terminated, truncated, _ = env.step(actions[row])
                rewards[row] = reward = float(reward)
                returns[index] += reward
                lengths[index] = length = lengths[index] + 1
                if terminated or truncated or length >= self._horizon:
                    ending = Ending(index, encoder(obs), bool(terminated), length, returns[index])
                    endings.append(ending)
                    if self._autoreset:
                        next_obs[row] = self._start(index, None)
                else:
                    next_obs[row] = obs if encoder.is_plain else encoder(obs)
        except (TypeError, ValueError) as error:
            explain_bad_step(error)
            raise
        if endings and not self._autoreset:
            ended = {ending.env_index for ending in endings}
            self._run([index for _, index, _ in self._running if index not in ended])
        return endings
