"""In SAME_STEP mode a vector environment resets before we see the step that ended an episode."""

import copy
from typing import Any, SupportsFloat

import gymnasium as gym

from tune_rl.envs.masks import find_mask
from tune_rl.envs.vector import autoreset_mode
from tune_rl.envs.wrappers import layers_of
from tune_rl.nn.observations import ACTION_MASK


class LastStepKeeper(gym.Wrapper[Any, Any, Any, Any]):
    """At a time limit, keeps what targets need: the observation, and its mask in `info`."""

    def __init__(self, env: gym.Env[Any, Any], keeps_mask: bool) -> None:
        super().__init__(env)
        self._keeps_mask = keeps_mask

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if truncated and not terminated:
            mask = find_mask(self.env, info) if self._keeps_mask else None
            obs, mask = copy.deepcopy((obs, mask))  # the reset may write into the same arrays
            info = info if mask is None else info | {ACTION_MASK: mask}
        return obs, reward, terminated, truncated, info


def keep_last_steps(env: Any, with_masks: bool) -> None:
    core = layers_of(env)[-1]
    if isinstance(core, gym.vector.SyncVectorEnv) and resets_at_once(env):
        core.envs = [LastStepKeeper(each, with_masks) for each in core.envs]


def resets_at_once(env: gym.vector.VectorEnv) -> bool:
    return autoreset_mode(env) is gym.vector.AutoresetMode.SAME_STEP
