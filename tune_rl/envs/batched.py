"""Many copies of a single-agent environment, stepped as one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tune_rl.arrays import Array, Flags, Floats
from tune_rl.envs.checks import as_reward, explain_bad_step
from tune_rl.envs.info_totals import InfoTotals
from tune_rl.envs.masks import mask_method, masked
from tune_rl.envs.watchdog import CALL, calling_env
from tune_rl.nn.observations import ACTION_MASK, ObservationEncoder, Space

SUCCESS_KEYS = ("is_success", "success")  # of `info`. The first that it has counts.


class Ending(NamedTuple):
    """An episode that ended at this step."""

    env_index: int
    last_obs: Array  # the true one, encoded
    terminated: bool  # if not, it was cut short, and its value bootstraps from `last_obs`
    length: int
    total_reward: float
    success: float | None
    totals: dict[str, float]  # of `info_keys`


def success_in(info: Any) -> float | None:
    """What an episode's last info says of it, if anything."""
    for key in SUCCESS_KEYS if isinstance(info, Mapping) else ():
        if (success := info.get(key)) is not None and not isinstance(success, str | Mapping):
            return float(np.all(success))
    return None


class BatchedEnv(ABC):
    """Every array has a row for each running environment, in order. Observations are encoded."""

    num_envs: int
    running: Sequence[int]
    # If so, the step after an episode's last only resets, and is no transition.
    resets_take_a_step = False
    # Of a vector environment: where the latest step gave an episode's first observation.
    restarted: Flags

    @abstractmethod
    def reset(self, seeds: Sequence[int], autoreset: bool) -> Array:
        """Run at least the first `len(seeds)` environments, and give their first observations.

        Without `autoreset`, only one episode of each of those is reported, and an environment may
        stop running after it.
        """

    @abstractmethod
    def step(self, actions: Any, next_obs: Array, rewards: Floats) -> Sequence[Ending]:
        """Fill `rewards`, and `next_obs` with what to act on next, which may begin an episode."""


class EnvLoop(BatchedEnv):
    """Single environments, one after another."""

    def __init__(
        self,
        envs: list[gym.Env[Any, Any]],
        space: Space,
        encoder: ObservationEncoder,
        horizon: int | None,
        totals: InfoTotals | None = None,
    ) -> None:
        """`space` is the policy's, which may add a mask to that of the environments."""
        self.num_envs = len(envs)
        self._envs, self._space, self._encoder = envs, space, encoder
        self._horizon, self._totals = horizon or math.inf, totals

    def reset(self, seeds: Sequence[int], autoreset: bool) -> Array:
        encoder = self._encoder  # whose origin a restore may have changed
        # An array of this shape needs no encoding. One of any other must not be broadcast.
        self._plain_shape = self._space.shape if encoder.is_plain else False
        self._is_masked_box = encoder.is_box and bool(encoder.mask_size) and encoder.origin is None
        self._autoreset = autoreset
        self._lengths, self._returns = [0] * len(seeds), [0.0] * len(seeds)
        self._run(range(len(seeds)))
        first = []
        for index, seed in enumerate(seeds):
            with calling_env():
                first.append(self._start(index, seed))
        if self._is_masked_box:
            found = map(mask_method, self._envs)
            self._mask_methods = [method if callable(method) else None for method in found]
        return np.stack(first)

    def _run(self, indices: Sequence[int]) -> None:
        self.running = indices
        self._running = [(row, index, self._envs[index]) for row, index in enumerate(indices)]

    def _start(self, index: int, seed: int | None) -> Array:
        self._lengths[index], self._returns[index] = 0, 0.0
        if self._totals:
            self._totals.take(index)  # of an episode that was cut off
        return self._encode(self._envs[index], *self._envs[index].reset(seed=seed))

    def _encode(self, env: Any, obs: Any, info: Any, terminated: bool = False) -> Array:
        if self._encoder.mask_size:
            obs = masked(obs, self._space, env, info, terminated)
        return self._encoder(obs)

    def _write_masked(self, row: Array, index: int, obs: Any, info: Any) -> None:
        """As `_encode`, but two arrays of the right shapes go straight into their row."""
        encoder, method = self._encoder, self._mask_methods[index]
        board: Any
        if type(obs) is dict:
            board, mask = obs.get(encoder.sole_key), obs.get(ACTION_MASK)
        else:
            if method and type(info) is dict and ACTION_MASK not in info:
                info = {ACTION_MASK: method()}
            board, mask = obs, info.get(ACTION_MASK) if type(info) is dict else None
        shapes = getattr(board, "shape", None), getattr(mask, "shape", None)
        if shapes == (encoder.model_shape, (encoder.mask_size,)) and encoder.holds_dtype(board):
            row[: encoder.size], row[encoder.size :] = board.ravel(), mask
        else:
            row[:] = self._encode(self._envs[index], obs, info)

    def step(self, actions: Any, next_obs: Array, rewards: Floats) -> Sequence[Ending]:
        lengths, returns, plain_shape = self._lengths, self._returns, self._plain_shape
        totals, is_floats = self._totals, self._encoder.dtype == np.float32
        holds_dtype = self._encoder.holds_dtype
        endings: list[Ending] = []
        CALL.token = endings
        try:
            for row, index, env in self._running:
                obs, reward, terminated, truncated, info = env.step(actions[row])
                rewards[row] = reward = reward if type(reward) is float else as_reward(reward)
                if totals:
                    totals.add(index, info)
                returns[index] += reward
                lengths[index] = length = lengths[index] + 1
                if terminated or truncated or length >= self._horizon:
                    last = self._encode(env, obs, info, terminated)
                    outcome = (bool(terminated), length, returns[index], success_in(info))
                    endings.append(
                        Ending(index, last, *outcome, totals.take(index) if totals else {})
                    )
                    if self._autoreset:
                        next_obs[row] = self._start(index, None)
                elif getattr(obs, "shape", None) == plain_shape and (is_floats or holds_dtype(obs)):
                    next_obs[row] = obs
                elif self._is_masked_box:
                    self._write_masked(next_obs[row], index, obs, info)
                else:
                    next_obs[row] = self._encode(env, obs, info)
        except (TypeError, ValueError) as error:
            explain_bad_step(error)
            raise
        CALL.token = None
        if endings and not self._autoreset:
            ended = {ending.env_index for ending in endings}
            self._run([index for index in self.running if index not in ended])
        return endings


class ProcessLoop(EnvLoop):
    """Environments in processes of their own, which all step at once."""

    def step(self, actions: Any, next_obs: Array, rewards: Floats) -> Sequence[Ending]:
        with calling_env():
            for row, _, env in self._running:
                env.begin_step(actions[row])  # type: ignore[attr-defined]
        return super().step(actions, next_obs, rewards)
