"""Held random actions, and the bandit that chooses each episode's epsilon."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
import ray
from gymnasium import spaces

from tests.toys import Identity, Pair
from tests.trainers import UNFILTERED
from tune_rl import ConfigError
from tune_rl.analysis import fixed_epsilons
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.bandit import WINDOW, Bandit, drawn_arm
from tune_rl.policies.epsilon_greedy import hold_length
from tune_rl.policies.exploration import ExplorationConfig

ADAPTIVE = {"type": "AdaptiveEpsilonGreedy"}
RANDOM = {"type": "PerWorkerEpsilonGreedy", "distribution": "constant", "base": 1.0}


class Keys(gym.Env):
    """Keeps each episode's actions, of which there are 50. It can forbid repeating one."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(50)

    def __init__(self, config):
        self.length, self.forbids, self.episodes = config["length"], config.get("forbids"), []

    def action_masks(self):
        last = self.episodes[-1][-1:] if self.forbids and self.episodes else []
        return ~np.isin(np.arange(50), last)

    def reset(self, *, seed=None, options=None):
        self.episodes.append([])
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.episodes[-1].append(int(action))
        return np.zeros(1, np.float32), 0.0, len(self.episodes[-1]) == self.length, False, {}


def played(trainer, fragments=1):
    """Each environment's episodes."""
    worker = trainer.workers.local_worker()
    for _ in range(fragments):
        worker.sample()
    return [[episode for episode in env.unwrapped.episodes if episode] for env in worker.envs]


def repeat_rate(episodes):
    return np.mean([a == b for episode in episodes for a, b in itertools.pairwise(episode)])


def keys_trainer(build, algorithm="apex", exploration=RANDOM, hold=100, **changes):
    config = {"env_config": {"length": 500}, "rollout_fragment_length": 2000} | changes
    return build(algorithm, env=Keys, exploration_config=exploration | {"hold": hold}, **config)


def arms_of(result):
    return result["info"]["exploration_arms"]


def test_a_hold_has_the_zeta_distribution_up_to_its_cap():
    rng = new_rng(0)
    shares = np.bincount([hold_length(4, rng) for _ in range(40_000)]) / 40_000
    # 6 / (pi n)², and what is left at the cap
    assert shares == pytest.approx([0, 0.6079, 0.1520, 0.0675, 0.1726], abs=0.007)
    assert {hold_length(1, rng) for _ in range(100)} == {1}


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("algorithm", ["apex", "rainbow"])  # DQN has Ape-X's policy
def test_only_the_environments_with_a_hold_repeat_their_random_actions(build, algorithm, backend):
    trainer = keys_trainer(build, algorithm, hold=[1, 2], backend=backend)
    # With a cap of 2, a hold has 0.392 repeats in 1.392 steps. One other step in 50 looks like one.
    assert list(map(repeat_rate, played(trainer))) == pytest.approx([0.02, 0.296], abs=0.03)


def test_a_hold_ends_with_its_episode(build):
    [episodes, _] = played(keys_trainer(build, env_config={"length": 4}))
    assert repeat_rate(episodes) > 0.4
    assert np.mean([a[-1] == b[0] for a, b in itertools.pairwise(episodes)]) < 0.05


def test_a_hold_ends_when_its_action_is_masked(build):
    trainer = keys_trainer(build, env_config={"length": 500, "forbids": True})
    assert list(map(repeat_rate, played(trainer))) == [0, 0]


@pytest.mark.parametrize(
    ("settings", "holds"),
    [
        ({}, [1, 1, 1, 1]),
        ({"hold": 9}, [9, 9, 9, 9]),
        ({"hold": 9, "held_share": 0.5}, [9, 1, 9, 1]),
        ({"hold": 9, "held_share": 0.0}, [1, 1, 1, 1]),
        (ADAPTIVE, [1, 100, 1, 100]),
    ],
)
def test_holds_are_spread_over_the_environments(settings, holds):
    assert ExplorationConfig(**settings).holds(4).tolist() == holds


@pytest.mark.parametrize(
    ("exploration", "message"),
    [
        ({"hold": [1, 2, 3]}, "hold: has 3 values for 2 sampling"),
        ({"hold": 0}, "exploration_config.hold"),
        (ADAPTIVE | {"hold": [1, 2]}, "Give one number"),
    ],
)
def test_a_hold_that_cannot_apply_is_refused(build, exploration, message):
    with pytest.raises(ConfigError, match=message):
        build("apex", exploration_config=exploration)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 0), (1e6, -1e9)])
def test_shares_follow_the_episodes_above_the_mean_on_any_scale(scale, offset):
    bandit = Bandit()
    bandit.observe([(arm, offset + scale * value) for arm, value in [(0, 5), (0, 7), (1, 0)]])
    chances = np.array([3 / 4, 1 / 3, 1 / 2])
    assert bandit.shares(3) == pytest.approx(chances / chances.sum())


def test_the_bandit_forgets_what_has_left_its_window():
    bandit = Bandit()
    bandit.observe([(0, 1), (1, 0)] * WINDOW)
    assert bandit.shares(2)[0] > 0.9
    bandit.observe([(0, 0), (1, 1)] * (WINDOW // 2))
    assert bandit.shares(2)[0] < 0.1
    assert bandit.mean_returns(3) == pytest.approx([0, 1, np.nan], nan_ok=True)


def test_arms_are_drawn_by_their_shares():
    rng, shares = new_rng(0), np.array([0.1, 0.0, 0.6, 0.3])
    drawn = np.bincount([drawn_arm(shares, rng) for _ in range(20_000)]) / 20_000
    assert drawn == pytest.approx(shares, abs=0.01)


LEARNS_IDENTITY = {"lr": 0.01, "gamma": 0.5, "n_step": 1, "timesteps_per_iteration": 4000}
TWO_RUNGS = ADAPTIVE | {"epsilons": [1.0, 0.01]}


@pytest.mark.parametrize("env", [Identity, Pair])
def test_the_bandit_moves_to_the_arms_that_earn(build, env):
    trainer = build("apex", env=env, exploration_config=TWO_RUNGS, **LEARNS_IDENTITY)
    trainer.train()
    arms = arms_of(trainer.train())
    assert [(arm["epsilon"], arm["hold"]) for arm in arms] == [
        (1, 1),
        (1, 100),
        (0.01, 1),
        (0.01, 100),
    ]
    assert sum(arm["share"] for arm in arms) == pytest.approx(1)
    assert arms[2]["share"] + arms[3]["share"] > 0.65
    assert arms[2]["return"] > 9 > arms[0]["return"]


def test_a_checkpoint_brings_the_bandit_back_also_under_mutated_epsilons(build, tmp_path):
    trainer = build("apex", env=Identity, exploration_config=ADAPTIVE, **LEARNS_IDENTITY)
    shares = [arm["share"] for arm in arms_of(trainer.train())]
    mutated = build("apex", env=Identity, exploration_config=ADAPTIVE | {"base": 0.9})
    mutated.restore(trainer.save(str(tmp_path)))
    arms = mutated.get_policy().arms()
    assert [arm["share"] for arm in arms] == shares != [1 / 8] * 8
    assert arms[0]["epsilon"] == 0.9


@pytest.mark.slow
def test_workers_share_one_bandit_which_outlives_them(build):
    config = LEARNS_IDENTITY | UNFILTERED | {"rollout_fragment_length": 100, "num_workers": 2}
    trainer = build("apex", env=Identity, exploration_config=TWO_RUNGS, **config)
    trainer.train(), trainer.train()
    ray.kill(trainer.workers.remote_workers()[0])
    greedy_shares = trainer.workers.foreach_policy(
        lambda policy, _: sum(arm["share"] for arm in policy.arms()[2:])
    )
    assert len(greedy_shares) == 3
    assert min(greedy_shares) > 0.65
    assert trainer.train()["info"]["num_worker_restarts"] == 1


def test_apex_td3_draws_the_size_and_the_correlation_of_its_noise(build):
    class Steady(gym.Env):
        """Pays for actions that change little."""

        observation_space = action_space = spaces.Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            self.last = None
            return np.zeros(1, np.float32), {}

        def step(self, action):
            change = 0.0 if self.last is None else abs(float(action[0]) - self.last)
            self.last = float(action[0])
            return np.zeros(1, np.float32), -change, False, False, {}

    exploration = ADAPTIVE | {"epsilons": [0.2, 0.1]}
    config = {"lr": 0, "timesteps_per_iteration": 4000, "horizon": 40}
    trainer = build("apex_td3", env=Steady, exploration_config=exploration, **config)
    trainer.train()
    arms = arms_of(trainer.train())
    assert [arm["correlation"] for arm in arms] == [0, 0.9, 0, 0.9]
    # 39 changes, each of mean size epsilon * sqrt(4 * (1 - correlation) / pi)
    assert [arm["return"] for arm in arms] == pytest.approx([-8.8, -2.78, -4.4, -1.39], rel=0.15)
    assert arms[3]["share"] > arms[0]["share"]


def test_a_learned_distribution_becomes_fixed_epsilons(build):
    shares = {(0.4, 1): 0.1, (0.4, 100): 0.45, (0.01, 1): 0.3, (0.01, 100): 0.15}
    arms = [{"epsilon": e, "hold": hold, "share": share} for (e, hold), share in shares.items()]
    fixed = fixed_epsilons(arms, 4)
    assert (fixed["epsilons"], fixed["hold"]) == ([0.4, 0.4, 0.01, 0.01], [100, 100, 1, 100])
    info = build("dqn", num_envs_per_worker=4, exploration_config=fixed).train()["info"]
    assert list(info["epsilon_per_worker"].values()) == fixed["epsilons"]
    with pytest.raises(ConfigError, match="Only AdaptiveEpsilonGreedy"):
        fixed_epsilons([], 4)
