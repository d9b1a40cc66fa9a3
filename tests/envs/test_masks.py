import gymnasium as gym
import numpy as np
import pytest

from tests.toys import Counter
from tests.trainers import every_algorithm
from tune_rl import ConfigError, EpisodeCallbacks, load_policy
from tune_rl.checkpoint import evaluate_checkpoint


class Board(Counter):
    """Each step has one legal action, and any other is an error."""

    action_space = gym.spaces.Discrete(4)

    def legal(self):
        return np.arange(4) == self.obs[1] % 4

    def step(self, action):
        assert self.legal()[action], "an illegal action"
        return super().step(action)


class ByMethod(Board):
    def action_masks(self):
        return self.legal().tolist()


class ByInfo(Board):
    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"action_mask": self.legal().astype(np.int8)}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": self.legal().astype(np.int8)}


def wrapped(config):
    return gym.wrappers.TimeLimit(ByMethod(config), 9)


@every_algorithm
@pytest.mark.parametrize(
    ("env", "callbacks"), [(wrapped, None), (ByInfo, None), (ByInfo, EpisodeCallbacks)]
)
def test_a_mask_beside_the_observation_is_kept_to(build, algorithm, env, callbacks):
    assert build(algorithm, env=env, callbacks=callbacks).train()["score"] == 15


def test_a_loaded_policy_takes_the_mask_apart_and_does_not_act_without_one(build, tmp_path):
    saved = build("ppo", env=ByMethod).save(tmp_path)
    policy = load_policy(saved)
    chosen = [policy.compute_single_action([1, 0], action_mask=mask) for mask in np.eye(4)]
    assert chosen == [0, 1, 2, 3]
    with pytest.raises(ConfigError, match="was trained with masks"):
        policy.compute_single_action([1, 0])
    assert evaluate_checkpoint(saved, env=ByMethod)["score"] == 15


def test_a_mask_of_the_wrong_size_is_named_and_can_be_left_out(build):
    env = type("Short", (Counter,), {"action_masks": lambda self: [1, 1, 1]})
    with pytest.raises(ConfigError, match=r"3 entries, but its actions need 2.*adapt_env"):
        build("ppo", env=env)
    assert build("ppo", env=env, adapt_env=False).train()["score"] == 15
