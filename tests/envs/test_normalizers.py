import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from tests.toys import Counter
from tests.trainers import UNFILTERED, quick, reaches
from tune_rl import ConfigError, ConfigWarning, load_policy
from tune_rl.checkpoint import evaluate_checkpoint


class Gauge(gym.Env):
    """Shows 99 or 101 for ten steps, and pays 1 for saying which."""

    observation_space = gym.spaces.Box(0, 200, (1,))
    action_space = gym.spaces.Discrete(2)

    def _draw(self):
        self.is_high = int(self.np_random.integers(2))
        return np.float32([99 + 2 * self.is_high])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._draw(), {}

    def step(self, action):
        reward, self.steps = float(action == self.is_high), self.steps + 1
        return self._draw(), reward, self.steps == 10, False, {}


def clipped(env):
    return wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), None)


@pytest.mark.parametrize("outer", [lambda env: env, clipped], ids=["bare", "clipped"])
def test_a_policy_trained_under_normalize_observation_solves_the_plain_task(build, tmp_path, outer):
    def env(_):
        return outer(wrappers.NormalizeObservation(Gauge()))

    with pytest.warns(ConfigWarning, match="replaced by observation_filter"):
        trainer = build("ppo", env=env, **quick("ppo"))
    assert reaches(trainer, 10, 5000)
    saved = trainer.save(tmp_path)
    assert [load_policy(saved).compute_single_action([shown]) for shown in (99, 101)] == [0, 1]
    assert evaluate_checkpoint(saved, env=env)["score"] == 10


def test_scores_under_normalize_reward_are_in_the_environments_own_units(build):
    def env(_):
        return wrappers.ClipReward(wrappers.NormalizeReward(Counter({})), -2, 2)

    with pytest.warns(ConfigWarning, match="NormalizeReward is replaced by reward_filter"):
        trainer = build("ppo", env=env)
    result = trainer.train()
    assert result["score"] == result["episode_reward_mean"] == 15
    assert trainer.get_policy().reward_filter
    assert build("ppo", env=env, adapt_env=False).train()["score"] <= 10


def test_a_checkpoint_that_was_trained_without_adapting_goes_on_without(build, tmp_path):
    def env(_):
        return wrappers.NormalizeObservation(Gauge())

    saved = build("ppo", env=env, adapt_env=False, **UNFILTERED).save(tmp_path)
    with pytest.warns(ConfigWarning, match="is replaced"):
        trainer = build("ppo", env=env)
    trainer.restore(saved)
    assert not trainer.get_policy().observation_filter


def test_one_that_another_wrapper_counts_on_is_refused(build):
    def env(_):
        return wrappers.TransformReward(wrappers.NormalizeReward(Counter({})), np.tanh)

    with pytest.raises(ConfigError, match="cannot be replaced under TransformReward"):
        build("ppo", env=env, **UNFILTERED)
    assert not build("ppo", env=env, adapt_env=False, **UNFILTERED).get_policy().reward_filter


def test_one_with_fixed_statistics_is_part_of_the_task(build, recwarn):
    def env(_):
        scaled = wrappers.NormalizeReward(Counter({}))
        scaled.return_rms.var, scaled.update_running_mean = np.float64(25), False
        return scaled

    assert build("ppo", env=env).train()["score"] == pytest.approx(3)
    assert not recwarn
