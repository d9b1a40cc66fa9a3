"""A zero-sum game is scored against a fixed opponent."""

import numpy as np
import pytest
from gymnasium import spaces

from tests.toys import Pair, Relay
from tests.trainers import small
from tune_rl import ConfigError, MultiAgentEnv, Policy, run_sweep
from tune_rl.checkpoint import evaluate_checkpoint


class Bids(MultiAgentEnv):
    """Each agent bids 0 or 1, and is paid `base` plus its bid minus the other's."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, config):
        self.base, self.head_start = config.get("base", 0), config.get("head_start", 0)

    def reset(self, *, seed=None, options=None):
        return {"a": 0, "b": 1}, {}

    def step(self, actions):
        lead = int(actions["a"]) - int(actions["b"]) + self.head_start
        rewards = {"a": self.base + lead, "b": self.base - lead}
        return {"a": 0, "b": 1}, rewards, {"__all__": True}, {}, {}


class Passes(Policy):
    def compute_actions(self, obs, state, acting):
        return np.zeros(len(obs), np.int64), None


LEARNS = {"env": Bids, "lr": 0.02, "evaluation_duration": 200}
AGAINST_PASSING = {
    "multiagent": {"policies": {"own": None, "passes": Passes}, "policy_mapping": {"*": "own"}},
    "evaluation_config": {"opponent": "passes"},
}


def last_result(trainer):
    return [trainer.train() for _ in range(4)][-1]


@pytest.mark.parametrize(
    "multiagent",
    [
        {},
        {"score_policy": "default_policy"},
        {"policies": ["a", "b"]},
        {"policies": {"a": None, "b": "random"}},
    ],
)
def test_a_policy_that_always_bids_earns_a_half_against_random_bids(build, tmp_path, multiagent):
    trainer = build("ppo", multiagent=multiagent, **LEARNS)
    result = last_result(trainer)
    assert trainer.config["evaluation_config"]["opponent"] == "random"
    assert (result["episode_reward_mean"], result["score_episodes"]) == (0, 200)
    assert set(result["evaluation"]["hist_stats"]["episode_reward"]) == {0, 1}
    assert result["score"] == pytest.approx(0.5, abs=0.15)
    loaded = evaluate_checkpoint(trainer.save(tmp_path), 200, env=Bids)
    assert loaded["score"] == pytest.approx(0.5, abs=0.15)


def test_a_constant_sum_counts_as_zero_sum(build):
    result = last_result(build("ppo", env_config={"base": 0.1}, **LEARNS))
    assert result["score"] == pytest.approx(0.6, abs=0.15)


def test_the_sides_take_turns_against_a_scripted_opponent(build):
    settings = LEARNS | AGAINST_PASSING | {"evaluation_duration": 4}
    result = last_result(build("ppo", env_config={"head_start": 10}, **settings))
    assert result["evaluation"]["hist_stats"]["episode_reward"] == [11, -9, 11, -9]
    assert result["score"] == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"env": Pair},
        {"env": Relay},  # whose sum is constant, as is each agent's part
        {"env": Bids, "evaluation_config": {"opponent": None}},
    ],
)
def test_other_games_keep_the_sum_over_their_agents(build, settings):
    trainer = build("ppo", **settings)
    evaluation = trainer.train()["evaluation"]
    assert trainer.config["evaluation_config"]["opponent"] is None
    assert evaluation["score"] == 2 * evaluation["policy_reward_mean"]["default_policy"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"evaluation_config": {"opponent": "random"}}, "needs an environment with several agents"),
        ({"env": Bids, "evaluation_config": {"opponent": "randon"}}, "Did you mean 'random'"),
        ({"env": Bids, "evaluation_config": {"opponent": "default_policy"}}, "neither trained"),
    ],
)
def test_an_opponent_that_cannot_play_is_refused(build, settings, message):
    with pytest.raises(ConfigError, match=f"^evaluation_config.opponent: .*{message}"):
        build("ppo", **settings)


@pytest.mark.slow
def test_a_sweep_tunes_self_play_and_tests_the_game_once(local_ray, tmp_path):
    config = small("ppo", evaluation_duration=200, env_config={"head_start": 3})
    del config["env"]
    sweep = {"algorithm": "ppo", "env": f"{__name__}:Bids", "timesteps": 256, "config": config}
    sweep |= {"space": {"lr": {"grid": [0.02]}}, "tracking": {"mlflow": False}}
    summary = run_sweep(sweep, tmp_path, progress=False)
    assert summary["best"]["config"]["evaluation_config"]["opponent"] == "random"
    assert summary["best"]["score"] == pytest.approx(0.5, abs=0.15)
    assert summary["recommendation"]["policy_score"] == pytest.approx(0.5, abs=0.15)
