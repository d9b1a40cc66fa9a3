"""The fast way to step environments: one agent in each, in lockstep, into preallocated arrays."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from tune_rl.batch import take
from tune_rl.envs.checks import reads_steps
from tune_rl.errors import DivergenceError
from tune_rl.nn.compiled.acting import first_non_finite
from tune_rl.nn.compiled.jit import Array
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.collector import Collected, Collector, next_seed, non_finite
from tune_rl.sampling.episodes import FinishedEpisode


class VectorCollector(Collector):
    """For a policy without an LSTM, in fragments that may cut episodes, with no callbacks."""

    def __init__(
        self,
        envs: list[gym.Env[Any, Any]],
        policy_id: str,
        policy: Policy,
        horizon: int | None,
        first_env: int,
    ) -> None:
        self._envs = envs
        self._policy_id, self._policy = policy_id, policy
        self._horizon = horizon or math.inf
        self._places = slice(first_env, first_env + len(envs))
        self._obs: Array | None = None  # filtered
        self._lengths, self._returns = [0] * len(envs), [0.0] * len(envs)
        self._streams = self._by_env = np.zeros(0, np.int64)

    def _reset(self, index: int, seed: int | None) -> Array:
        self._lengths[index], self._returns[index] = 0, 0.0
        return self._policy.encoder(self._envs[index].reset(seed=seed)[0])

    def _finished(self, index: int) -> FinishedEpisode:
        total, place = self._returns[index], self._places.start + index
        return FinishedEpisode(place, self._lengths[index], total, [(self._policy_id, total)], {})

    @reads_steps
    def collect(self, length: int, rng: Rng) -> Collected:
        policy, count = self._policy, len(self._envs)
        encoder, scale = policy.encoder, policy.observation_filter
        if self._obs is None:
            first = np.stack([self._reset(index, next_seed(rng)) for index in range(count)])
            self._check(first, 0)
            self._obs = scale(first, update=True) if scale else first

        # Names are local because this loop runs for every step of every environment.
        lengths, returns, horizon, plain = (
            self._lengths,
            self._returns,
            self._horizon,
            encoder.is_plain,
        )
        act, for_env = policy.compute_actions, policy.actions.for_env
        acting, envs = Acting(True, rng, self._places), list(enumerate(self._envs))
        rows = length * count
        frames = np.empty((count + rows, *encoder.shape), encoder.dtype)
        frame = frames[:count] = self._obs
        actions, rewards, episodes, endings = [], [], [], []
        for step in range(length):
            chosen = act(frame, None, acting)[0]
            actions.append(chosen)
            env_actions, frame = for_env(chosen), frames[(step + 1) * count : (step + 2) * count]
            for index, env in envs:
                obs, reward, terminated, truncated, _ = env.step(env_actions[index])
                rewards.append(reward := float(reward))
                returns[index] += reward
                lengths[index] += 1
                if terminated or truncated or lengths[index] >= horizon:
                    endings.append((index * length + step, encoder(obs), terminated))
                    episodes.append(self._finished(index))
                    frame[index] = self._reset(index, None)
                else:
                    frame[index] = obs if plain else encoder(obs)
            if scale:
                self._check(frame, step)
                frame[:] = scale(frame, update=True)
        self._obs = frame
        new_obs = frames[count:]
        self._check(new_obs, 0)
        if not math.isfinite(sum(rewards)):
            bad = first_non_finite(np.array(rewards))
            raise self._error("reward", rewards[bad], bad % count, bad // count)

        if len(self._streams) != rows:
            self._streams = np.arange(count).repeat(length)
            self._by_env = np.arange(rows).reshape(length, count).T.ravel()
        batch = {
            "obs": frames[:rows],
            "actions": np.concatenate(actions),
            "rewards": np.array(rewards, np.float32),
            "new_obs": new_obs.copy() if count == 1 else new_obs,
        }
        if count > 1:
            batch = take(batch, self._by_env)
        batch["terminateds"], batch["truncateds"] = np.zeros(rows, bool), np.zeros(rows, bool)
        batch["streams"] = self._streams
        for row, last_obs, terminated in endings:
            if first_non_finite(last_obs.ravel()) >= 0:
                raise self._error("observation", last_obs, *divmod(row, length))
            batch["new_obs"][row] = scale(last_obs[None], update=False)[0] if scale else last_obs
            batch["terminateds" if terminated else "truncateds"][row] = True
        return Collected({self._policy_id: batch}, rows, rows, episodes)

    def _check(self, obs: Array, first_step: int) -> None:
        """`obs` has a row for each environment, for one step after another."""
        if obs.dtype.kind == "f" and (bad := first_non_finite(obs.ravel())) >= 0:
            row = bad // obs[0].size
            step, index = divmod(row, len(self._envs))
            raise self._error("observation", obs[row], index, first_step + step)

    def _error(self, what: str, value: Any, index: int, step: int) -> DivergenceError:
        where = f"{step + 1} steps into the fragment that began at step {self._policy.timestep}"
        return non_finite(what, value, self._places.start + index, where)

    @reads_steps
    def play(self, seeds: list[int], acting: Acting) -> list[FinishedEpisode]:
        policy, scale = self._policy, self._policy.observation_filter
        lengths, returns, horizon = self._lengths, self._returns, self._horizon
        waiting: Iterator[int] = iter(seeds)
        live = list(range(min(len(seeds), len(self._envs))))
        frame = np.stack([self._reset(index, next(waiting)) for index in live])
        plain, episodes = policy.encoder.is_plain, []
        while live:
            inputs = scale(frame, update=False) if scale else frame
            actions = policy.actions.for_env(policy.compute_actions(inputs, None, acting)[0])
            idle = []
            for row, index in enumerate(live):
                obs, reward, terminated, truncated, _ = self._envs[index].step(actions[row])
                returns[index] += float(reward)
                lengths[index] += 1
                if not (terminated or truncated or lengths[index] >= horizon):
                    frame[row] = obs if plain else policy.encoder(obs)
                    continue
                if not math.isfinite(returns[index]):
                    raise non_finite("return", returns[index], index, "in evaluation")
                episodes.append(self._finished(index))
                if (seed := next(waiting, None)) is None:
                    idle.append(row)
                else:
                    frame[row] = self._reset(index, seed)
            if idle:
                frame, live = np.delete(frame, idle, 0), np.delete(live, idle).tolist()
        return episodes

    def forget_episodes(self) -> None:
        self._obs = None
