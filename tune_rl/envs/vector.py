"""A Gymnasium `VectorEnv`, in any autoreset mode, behind the batched interface.

Python does nothing for each environment at a step, only for each episode that ends.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from tune_rl.arrays import Array, Flags, Floats
from tune_rl.envs.batched import SUCCESS_KEYS, BatchedEnv, Ending, success_in
from tune_rl.envs.checks import explain_bad_step
from tune_rl.envs.info_totals import InfoTotals, check_fractions
from tune_rl.envs.masks import has_mask, mask_method, masked
from tune_rl.envs.watchdog import CALL, calling_env
from tune_rl.errors import ConfigError
from tune_rl.nn.observations import ACTION_MASK, ObservationEncoder, Space, flat_rows, leaves


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    # Gymnasium 1.2 writes that entry into a dict that all copies of an environment share.
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def first_origin(env: VectorEnv, observations: Any) -> Array | None:
    """The origin that the first environment's observation calls for."""
    encoder = ObservationEncoder(env.single_observation_space)
    return encoder.origin_of(next(iterate(batch_space(env.single_observation_space), observations)))


class VectorBatch(BatchedEnv):
    """All of its environments always run, since few vector environments can step only some."""

    def __init__(
        self,
        env: VectorEnv,
        space: Space,
        encoder: ObservationEncoder,
        horizon: int | None,
        totals: InfoTotals | None = None,
    ) -> None:
        """`space` is the policy's, which may add a mask to that of the environments."""
        self.num_envs, self.running = env.num_envs, range(env.num_envs)
        self._env, self._space, self._encoder = env, space, encoder
        self._horizon, self._mode, self._totals = horizon, autoreset_mode(env), totals
        self.resets_take_a_step = self._mode is AutoresetMode.NEXT_STEP
        self._action_space, own = env.single_action_space, env.single_observation_space
        self._mask_is_inside = bool(encoder.mask_size) and has_mask(own)
        if isinstance(own, spaces.Dict) and self._mask_is_inside:
            own = spaces.Dict({key: part for key, part in own.items() if key != ACTION_MASK})
        self._leaves = list(leaves(own))
        self._mask_method = mask_method(env) if encoder.mask_size else None

    def reset(self, seeds: Sequence[int], autoreset: bool) -> Array:
        count, encoder = self.num_envs, self._encoder
        self._plain_shape = (count, *encoder.shape) if encoder.is_plain else False
        self._autoreset, self._is_reported = autoreset, np.arange(count) < len(seeds)
        self._lengths, self._returns = np.zeros(count, int), np.zeros(count)
        self._restart(np.ones(count, bool))
        self._ended = self.restarted = np.zeros(count, bool)
        with calling_env():
            first = self._encode(*self._env.reset(seed=seeds[0]))
        return first.astype(self._encoder.dtype, order="C")

    def step(self, actions: Any, next_obs: Array, rewards: Floats) -> Sequence[Ending]:
        CALL.token = actions = self._as_batch(actions)
        try:
            obs, reward, terminated, truncated, info = self._env.step(actions)
            rewards[:] = reward = np.asarray(reward).reshape(self.num_envs)
            ended = np.logical_or(terminated, truncated).reshape(self.num_envs)
        except (TypeError, ValueError) as error:
            explain_bad_step(error)
            raise
        next_obs[:] = self._encode(obs, info)
        self._lengths += 1
        self._returns += reward
        if self._totals:
            self._add_to(self._totals, info, ended)
        if self.resets_take_a_step:
            self._restart(self._ended)

        over = ended | (self._lengths >= self._horizon) if self._horizon else ended
        reported = (over & self._is_reported).nonzero()[0].tolist()
        endings = [self._ending(i, next_obs[i], bool(terminated[i]), info) for i in reported]
        if not self._autoreset:
            self._is_reported &= ~over
        if self._mode is AutoresetMode.DISABLED and over.any():
            first = self._env.reset(options={"reset_mask": over.copy()})
            next_obs[over] = self._encode(*first)[over]
        CALL.token = None
        self._ended = ended
        if not self.resets_take_a_step:
            self._restart(over)
        return endings

    def _restart(self, which: Flags) -> None:
        self.restarted = which
        if np.count_nonzero(which):
            self._lengths[which], self._returns[which] = 0, 0.0
            if self._totals:
                for index in which.nonzero()[0].tolist():
                    self._totals.take(index)

    def _add_to(self, totals: InfoTotals, info: dict[str, Any], ended: Flags) -> None:
        if self.num_envs > 1 and isinstance(self._env.unwrapped, AsyncVectorEnv):
            for part in (info, info.get("final_info", {})):
                check_fractions(part, totals.keys)
        for index in range(self.num_envs):
            is_reset = ended[index] and self._mode is AutoresetMode.SAME_STEP
            own = info.get("final_info", {}) if is_reset else info
            given = {key: _entry(own, key, index) for key in totals.keys}
            totals.add(index, {key: value for key, value in given.items() if value is not None})

    def _as_batch(self, actions: Any) -> Any:
        space = self._action_space
        if isinstance(space, spaces.Dict | spaces.Tuple):
            empty: Any = create_empty_array(space, self.num_envs)
            return concatenate(space, actions, empty)
        return np.array(actions, space.dtype)

    def _ending(self, index: int, obs: Array, terminated: bool, info: dict[str, Any]) -> Ending:
        if self._mode is AutoresetMode.SAME_STEP and _entry(info, "final_obs", index) is not None:
            last, info = info["final_obs"][index], info.get("final_info", {})
            if self._encoder.mask_size:
                mask = _entry(info, ACTION_MASK, index)
                last = masked(last, self._space, None, {ACTION_MASK: mask}, terminated)
            obs = self._encoder(last)
        elif self._mode is AutoresetMode.SAME_STEP and self._autoreset and not terminated:
            raise ConfigError("env: in SAME_STEP mode, a time limit needs info['final_obs'].")
        success = success_in({key: _entry(info, key, index) for key in SUCCESS_KEYS})
        length, total = int(self._lengths[index]), float(self._returns[index])
        totals = self._totals.take(index) if self._totals else {}
        return Ending(index, obs.copy(), terminated, length, total, success, totals)

    def _encode(self, obs: Any, info: dict[str, Any]) -> Array:
        """What the encoder gives for each row."""
        if getattr(obs, "shape", None) == self._plain_shape and self._encoder.holds_dtype(obs):
            return np.asarray(obs)
        columns = []
        for path, leaf in self._leaves:
            values = np.asarray(functools.reduce(operator.getitem, path, obs))
            if values.shape != (self.num_envs, *leaf.shape):
                raise ConfigError(
                    f"env: observations have shape {values.shape}, but {self.num_envs} of their "
                    f"space have {(self.num_envs, *leaf.shape)}."
                )
            columns.append(flat_rows(leaf, values.reshape(self.num_envs, -1)))
        if self._encoder.origin is not None:
            columns = [np.hstack(columns) - self._encoder.origin]
        if self._encoder.mask_size:
            masks = obs[ACTION_MASK] if self._mask_is_inside else self._masks(info)
            columns.append(np.reshape(masks, (self.num_envs, -1)))
        encoded: Array = columns[0] if len(columns) == 1 else np.hstack(columns)
        if encoded.shape[1] != math.prod(self._encoder.shape):
            raise ConfigError(
                f"env: its {ACTION_MASK} must have {self._encoder.mask_size} entries."
            )
        return encoded.reshape(-1, *self._encoder.shape)

    def _masks(self, info: dict[str, Any]) -> Array:
        """An environment that gives none at this step allows every action."""
        masks, method = np.ones((self.num_envs, self._encoder.mask_size)), self._mask_method
        given = info.get(ACTION_MASK)
        if given is None and (given := method() if callable(method) else method) is None:
            return masks
        has_one = info.get(f"_{ACTION_MASK}", np.ones(self.num_envs, bool))
        if isinstance(given, np.ndarray) and given.dtype != object:
            return np.where(has_one[:, None], given.reshape(self.num_envs, -1), 1)
        pairs = zip(given, has_one, masks, strict=True)
        return np.array([np.hstack(m) if has and m is not None else ones for m, has, ones in pairs])


def _entry(info: dict[str, Any], key: str, index: int) -> Any:
    """One environment's, or `None`. Under `_key`, Gymnasium says which of them gave one."""
    is_given = key in info and (f"_{key}" not in info or info[f"_{key}"][index])
    return info[key][index] if is_given else None
