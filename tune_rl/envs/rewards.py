"""Keeps the wrappers that help a policy learn out of its score."""

from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.wrappers import ClipReward, vector

from tune_rl.envs.checks import as_reward
from tune_rl.envs.wrappers import layers_of
from tune_rl.errors import ConfigError


def switch_off_reward_wrappers(env: Any, created: Any) -> None:
    """Those inside `created` define the task, unless they only clip."""
    layers, own = layers_of(env), layers_of(created)
    for layer in layers[: len(layers) - len(own)]:
        _switch_off(layer)
    if isinstance(own[-1], gym.vector.SyncVectorEnv):
        own += [layer for each in own[-1].envs for layer in layers_of(each)]
    for layer in own:
        if isinstance(layer, ClipReward | vector.ClipReward):
            _switch_off(layer)


def _switch_off(layer: Any) -> None:
    if isinstance(layer, gym.RewardWrapper):
        vars(layer)["reward"] = _unchanged
    elif isinstance(layer, gym.vector.VectorRewardWrapper):
        vars(layer)["rewards"] = _unchanged


def _unchanged(reward: Any) -> Any:
    return reward


class RewardRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """Adds up the rewards at its depth, since a wrapper over it may take several steps in one."""

    def __init__(self, env: Any) -> None:
        if not isinstance(env, gym.Env) or isinstance(env, gym.vector.VectorEnv):
            raise ConfigError("scored_wrappers: a number needs a single Gymnasium environment.")
        super().__init__(env)
        self.unreported = 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.unreported += as_reward(reward)
        return obs, reward, terminated, truncated, info


class RecordedRewards(gym.Wrapper[Any, Any, Any, Any]):
    """Gives the rewards of a recorder further in, whatever lies between the two."""

    def __init__(self, env: Any, recorder: RewardRecorder) -> None:
        super().__init__(env)
        self._recorder = recorder

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        start = self.env.reset(**options)
        self._recorder.unreported = 0.0
        return start

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, _, terminated, truncated, info = self.env.step(action)
        reward, self._recorder.unreported = self._recorder.unreported, 0.0
        return obs, reward, terminated, truncated, info
