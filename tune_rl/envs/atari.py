"""Atari with the standard preprocessing (Mnih et al. 2015), from Gymnasium's own wrappers."""

import dataclasses
from typing import Any, SupportsFloat

import gymnasium as gym

from tune_rl.envs.processes import InProcess
from tune_rl.envs.wrappers import layers_of
from tune_rl.errors import ConfigError, missing_extra

# Set in a step's info. Learning treats that step as terminal, while the game and its score go on.
LIFE_LOST = "tune_rl.life_lost"

ENTRY_POINT = "ale_py.env:AtariEnv"

_MAX_STEPS = 27_000  # 30 minutes of play


def looks_like_atari(env_id: str) -> bool:
    return env_id.startswith("ALE/") or "NoFrameskip" in env_id


def is_atari(env: Any) -> bool:
    layers = layers_of(env)
    if isinstance(env, InProcess):
        return env.built.is_atari
    return _is_vector_game(layers[-1]) or any(isinstance(layer, AtariGame) for layer in layers)


def _is_vector_game(core: Any) -> bool:
    return type(core).__module__ == "ale_py.vector_env"


def with_true_scores(env: Any, in_evaluation: bool) -> Any:
    """ale-py's vector environment clips rewards unless it is told not to. It is built anew so."""
    layers = layers_of(env)
    if not _is_vector_game(core := layers[-1]):
        return env
    if core.spec is None:
        raise ConfigError(
            "env: an AtariVectorEnv does not tell whether it clips its scores. Build it with "
            "gymnasium.make_vec, which does."
        )
    wanted = {"reward_clipping": False} | ({"episodic_life": False} if in_evaluation else {})
    given = {"reward_clipping": True, "episodic_life": False} | core.spec.kwargs
    if all(given[key] == value for key, value in wanted.items()):
        return env
    core.close()
    core = gym.make_vec(dataclasses.replace(core.spec, kwargs=given | wanted))
    if len(layers) == 1:
        return core
    layers[-2].env = core
    return env


def register_games() -> None:
    try:
        import ale_py
    except ImportError:
        raise missing_extra("Atari", "atari") from None
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def make_atari(env_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """Frame skip 4, up to 30 no-ops, and the last four 84 x 84 grey frames as uint8."""
    env = gym.make(env_id, disable_env_checker=True, **{"frameskip": 1, **kwargs})
    has_no_op = env.get_wrapper_attr("get_action_meanings")()[0] == "NOOP"
    try:
        env = gym.wrappers.AtariPreprocessing(env, noop_max=30 if has_no_op else 0, frame_skip=4)
    except gym.error.DependencyNotInstalled:
        raise missing_extra("Atari", "atari") from None
    env = gym.wrappers.FrameStackObservation(env, 4)
    return AtariGame(gym.wrappers.TimeLimit(env, _MAX_STEPS))


class AtariGame(gym.Wrapper[Any, Any, Any, Any]):
    """Marks lost lives. Gymnasium's `terminal_on_life_loss` would start a new game at each."""

    _lives = 0

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        self._lives = info["lives"]
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        info[LIFE_LOST] = info["lives"] < self._lives
        self._lives = info["lives"]
        return obs, reward, terminated, truncated, info
