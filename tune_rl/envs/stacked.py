"""Many environments whose observations are stacked with those before them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tune_rl.arrays import Array, Floats
from tune_rl.envs.batched import BatchedEnv, Ending
from tune_rl.nn.frame_stack import FrameStack


class StackedEnvs(BatchedEnv):
    """It takes actions as a policy chooses them, since a stack may hold those too."""

    def __init__(
        self, envs: BatchedEnv, stack: FrameStack, for_env: Callable[[Array], Any]
    ) -> None:
        self._envs, self._stack, self._for_env = envs, stack, for_env
        self.num_envs, self.resets_take_a_step = envs.num_envs, envs.resets_take_a_step

    def reset(self, seeds: Sequence[int], autoreset: bool) -> Array:
        self._frames = self._envs.reset(seeds, autoreset).astype(self._stack.frame.dtype)
        self._rows, self.running = self._stack.first(self._frames), self._envs.running
        return self._rows.copy()

    def step(self, actions: Any, next_obs: Array, rewards: Floats) -> Sequence[Ending]:
        envs, stack, frames = self._envs, self._stack, self._frames
        self.restarted = np.zeros(len(frames), bool)
        endings = []
        for ending in envs.step(self._for_env(actions), frames, rewards):
            row = [self.running.index(ending.env_index)]
            last = stack.later(self._rows[row], ending.last_obs[None], actions[row])
            endings.append(ending._replace(last_obs=last[0]))
            self.restarted[row] = True
        if self.resets_take_a_step:
            self.restarted = envs.restarted
        self._rows = stack.later(self._rows, frames, actions)
        if self.restarted.any():
            self._rows[self.restarted] = stack.first(frames[self.restarted])
        next_obs[:] = self._rows
        if envs.running is not self.running:
            goes_on, self.running = np.searchsorted(self.running, envs.running), envs.running
            self._rows, self._frames = self._rows[goes_on], frames[goes_on]
        return endings
