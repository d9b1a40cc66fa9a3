"""The fast way to step environments: one agent in each, in lockstep, into preallocated arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tune_rl.arrays import Array, Floats
from tune_rl.batch import take
from tune_rl.envs.batched import BatchedEnv, Ending
from tune_rl.envs.stacked import StackedEnvs
from tune_rl.errors import DivergenceError
from tune_rl.nn.compiled.acting import first_non_finite
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.collector import Collected, Collector, next_seed, non_finite
from tune_rl.sampling.episodes import FinishedEpisode


class VectorCollector(Collector):
    """For fragments that may cut episodes, and no callbacks. An LSTM needs a `VectorBatch`."""

    def __init__(self, envs: BatchedEnv, policy_id: str, policy: Policy, first_env: int) -> None:
        self._envs = envs
        self._for_env: Callable[[Array], Any] = policy.actions.for_env
        if policy.stack:
            self._envs, self._for_env = StackedEnvs(envs, policy.stack, self._for_env), np.asarray
        self._policy_id, self._policy = policy_id, policy
        self._places = slice(first_env, first_env + envs.num_envs)
        # The latest observations: as the policy sees them, and as rows hold them.
        self._obs: tuple[Array, Array] | None = None
        self._raw_rows = "obs" in policy.raw_columns
        self._noise = policy.initial_noise(envs.num_envs)
        self._state = _initial_state(policy, envs.num_envs)
        self._streams = self._by_env = np.zeros(0, np.int64)

    def _finished(self, ending: Ending, arm: int | None = None) -> FinishedEpisode:
        total, place = ending.total_reward, self._places.start + ending.env_index
        returns = [(self._policy_id, total)]
        arms = [] if arm is None else [(self._policy_id, arm, total)]
        outcome = total, returns, ending.totals, ending.success
        return FinishedEpisode(place, ending.length, *outcome, arms)

    def collect(self, length: int, rng: Rng) -> Collected:
        policy, count = self._policy, self._envs.num_envs
        layout, scale = policy.row_layout, policy.observation_filter
        if self._obs is None:
            first = self._envs.reset([next_seed(rng) for _ in range(count)], autoreset=True)
            self._check(first, 0)
            self._noise.fill(np.nan)
            self._state = _initial_state(policy, count)
            seen = scale(first, update=True) if scale else first
            self._obs = seen, first if self._raw_rows else seen

        # Names are local because this loop runs for every step.
        act, for_env, step_envs = policy.compute_actions, self._for_env, self._envs.step
        acting, wanted = Acting(True, rng, self._places, self._noise), length * count
        # Steps that only reset are made up for. At worst every other step is one.
        skips, state = self._envs.resets_take_a_step, self._state
        rows = 2 * wanted if skips else wanted
        frames = np.empty((count + rows, *layout.shape), layout.dtype)
        new_obs, rewards = frames[count:], np.empty(rows, np.float32)
        seen, frames[:count] = self._obs
        actions, endings, states, skipped = [], [], [], []
        for step in range(rows // count):
            chosen, next_state = act(seen, state, acting)
            actions.append(chosen)
            now = slice(step * count, (step + 1) * count)
            seen = frame = new_obs[now]
            for ending in step_envs(for_env(chosen), frame, rewards[now]):
                endings.append((step, ending, policy.arm_of(self._noise[ending.env_index])))
                self._noise[ending.env_index] = np.nan
            if scale:
                self._check(frame, step)
                seen = scale(frame, update=True)
                if not self._raw_rows:
                    frame[:] = seen
            if state is not None and next_state is not None:
                states.append(state)
                state = np.where(self._envs.restarted[:, None], 0, next_state)
            if skips:
                skipped.append(self._envs.restarted)
                self._noise[skipped[-1]] = np.nan  # that step's action was no part of an episode
                wanted -= count - int(np.count_nonzero(skipped[-1]))
                if wanted <= 0:
                    length, rows = step + 1, now.stop
                    new_obs, rewards = new_obs[:rows], rewards[:rows]
                    break
        self._obs, self._state = (seen, frame), state
        self._check(new_obs, 0)
        if (bad := first_non_finite(rewards)) >= 0:
            raise self._error("reward", rewards[bad], bad % count, bad // count)

        if len(self._streams) != rows:
            self._streams = np.arange(count).repeat(length)
            self._by_env = np.arange(rows).reshape(length, count).T.ravel()
        batch = {
            "obs": frames[:rows],
            "actions": np.concatenate(actions),
            "rewards": rewards,
            "new_obs": new_obs.copy() if count == 1 else new_obs,
        }
        if states:
            batch["state_in"] = np.concatenate(states)
        if count > 1:
            batch = take(batch, self._by_env)
        batch["terminateds"], batch["truncateds"] = np.zeros(rows, bool), np.zeros(rows, bool)
        batch["streams"] = self._streams
        episodes = []
        for step, ending, arm in endings:
            row, last_obs = ending.env_index * length + step, ending.last_obs
            if first_non_finite(last_obs.ravel()) >= 0:
                raise self._error("observation", last_obs, ending.env_index, step)
            if scale and not self._raw_rows:
                last_obs = scale(last_obs[None], update=False)[0]
            batch["new_obs"][row] = last_obs
            batch["terminateds" if ending.terminated else "truncateds"][row] = True
            episodes.append(self._finished(ending, arm))
        if skips:
            batch = take(batch, np.flatnonzero(~np.transpose(skipped)))
            rows = len(batch["obs"])
        return Collected({self._policy_id: batch}, rows, rows, episodes)

    def _check(self, obs: Array, first_step: int) -> None:
        """`obs` has a row for each environment, for one step after another."""
        if obs.dtype.kind == "f" and (bad := first_non_finite(obs.ravel())) >= 0:
            row = bad // obs[0].size
            step, index = divmod(row, self._envs.num_envs)
            raise self._error("observation", obs[row], index, first_step + step)

    def _error(self, what: str, value: Any, index: int, step: int) -> DivergenceError:
        where = f"{step + 1} steps into the fragment that began at step {self._policy.timestep}"
        return non_finite(what, value, self._places.start + index, where)

    def play(self, seeds: list[int], acting: Acting) -> list[FinishedEpisode]:
        with self._policy.acting_weights(acting.explore):
            return self._play(seeds, acting)

    def _play(self, seeds: list[int], acting: Acting) -> list[FinishedEpisode]:
        policy, scale = self._policy, self._policy.observation_filter
        frame = self._envs.reset(seeds, autoreset=False)
        running, rewards = self._envs.running, np.empty(len(frame), np.float32)
        noise, state = policy.initial_noise(len(frame)), _initial_state(policy, len(frame))
        acting, has_floats = acting._replace(noise=noise), frame.dtype.kind == "f"
        episodes: list[FinishedEpisode] = []
        while len(episodes) < len(seeds):
            if has_floats and (bad := first_non_finite(frame.ravel())) >= 0:
                row = bad // frame[0].size
                raise non_finite("observation", frame[row], running[row], "in evaluation")
            inputs = scale(frame, update=False) if scale else frame
            chosen, state = policy.compute_actions(inputs, state, acting)
            for ending in self._envs.step(self._for_env(chosen), frame, rewards):
                episodes.append(self._finished(_checked(ending)))
            if self._envs.running is not running:
                goes_on, running = np.searchsorted(running, self._envs.running), self._envs.running
                frame, rewards, noise = frame[goes_on], rewards[goes_on], noise[goes_on]
                acting = acting._replace(noise=noise)
        return episodes

    def forget_episodes(self) -> None:
        self._obs = None


def _initial_state(policy: Policy, rows: int) -> Floats | None:
    return np.zeros((rows, policy.state_size), np.float32) if policy.state_size else None


def _checked(ending: Ending) -> Ending:
    if not math.isfinite(ending.total_reward):
        raise non_finite("reward", ending.total_reward, ending.env_index, "in evaluation")
    if first_non_finite(ending.last_obs.ravel()) >= 0:
        raise non_finite("observation", ending.last_obs, ending.env_index, "in evaluation")
    return ending
