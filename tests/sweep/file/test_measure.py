"""Configs that train on different tasks are scored on one."""

import json

import gymnasium as gym
import numpy as np
import pytest

from tune_rl import ConfigError, PPOTrainer
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.sweep.file.measure import describe_evaluation, trains_on_one_task
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.reading import read_plan


class Road(gym.Env):
    """Whatever the policy does, four steps earn 1 + 2 + 3 + 4, times the speed."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, bonus=0, weights=None, window=1, speed=1, length=4, jackpot=0):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (window,))
        self.bonus, self.speed, self.length = bonus + (weights or {"a": 0})["a"], speed, length
        self.jackpot, self.resets = jackpot, 0

    def reset(self, *, seed=None, options=None):
        self.time, self.resets = 0, self.resets + 1
        return np.zeros(self.observation_space.shape, np.float32), {}

    def step(self, action):
        self.time += 1
        place = self.time * self.speed
        reward = place + self.bonus + self.jackpot * (self.resets > 5)
        obs = np.full(self.observation_space.shape, place, np.float32)
        return obs, reward, self.time == self.length, False, {}


class Unpaid(Road):
    """Random play never reaches its goal."""

    def step(self, action):
        return super().step(action)[0], 0.0, False, self.time == 4, {}


def needs_a_bonus(*, bonus):
    return Road(bonus)


def endless():
    return Road(length=None)


class Shaping(gym.Wrapper):
    """Takes two steps in one, and pays for that."""

    def __init__(self, env, bonus):
        super().__init__(env)
        self.bonus = bonus

    def step(self, action):
        first = self.env.step(action)[1]
        obs, second, *rest = self.env.step(action)
        return obs, first + second + self.bonus, *rest


class Tenfold(gym.RewardWrapper):
    def reward(self, reward):
        return 10 * reward


def shaping(bonus):
    return {f"{__name__}:Shaping": {"bonus": bonus}}


def planned(key, options, env="Road", config=None, **settings):
    config = {"train_batch_size": 64, "num_sgd_iter": 1, "env_processes": False, **(config or {})}
    sweep = {"algorithm": "ppo", "env": env if "-v" in env else f"{__name__}:{env}"}
    sweep |= {"config": config, "space": {key: {"choice": options}}, "trials": 2, **settings}
    return Plan.from_dict(json.loads(json.dumps(read_plan(sweep, {}).to_dict())))


def scores(plan, key, options):
    """Of the default config and of each option."""
    found = []
    for values in ({}, *({key: option} for option in options)):
        trainer = PPOTrainer(config=plan.config_with(values))
        found.append(trainer.evaluate()["score"])
        trainer.stop()
    return found


@pytest.mark.parametrize(
    ("key", "options", "score"),
    [
        ("horizon", [2, 3], 1 + 2 + 3),
        ("env_config.bonus", [5, 50], 10),
        ("env_config.weights.a", [5, 50], 10),
        ("env_config", [{"bonus": 5}, {"length": 9}], 10),
        ("env_config.jackpot", [5, 50], 10),  # which the probe's episodes never win
        ("env_config.window", [2, 3], 10),
        ("wrappers", [[shaping(5)], [shaping(50)], [f"{__name__}:Tenfold"]], 10),
        ("wrappers", [[shaping(1), shaping(5)], [shaping(1)]], 10 + 2),
    ],
)
def test_every_config_earns_the_same_for_the_same_play(key, options, score):
    plan = planned(key, options)
    assert set(scores(plan, key, options)) == {score}
    assert not trains_on_one_task(plan.settings)


def test_training_and_the_checkpoint_keep_their_own_tasks(tmp_path):
    plan = planned("env_config.bonus", [5, 50])
    trainer = PPOTrainer(config=plan.config_with({"env_config.bonus": 50}))
    assert trainer.train()["episode_reward_mean"] == 210
    assert evaluate_checkpoint(trainer.save(tmp_path))["score"] == 10
    trainer.stop()
    assert list(describe_evaluation(plan)) == [
        "Score: every config is evaluated with the default of env_config.bonus."
    ]
    assert plan.test_steps == 4 * 3 * 4  # the default twice, and each option


def test_a_point_is_scored_like_the_rest():
    points = [{"horizon": 2, "env_config.bonus": 7}]
    plan = planned("lr", [1e-3])
    assert trains_on_one_task(plan.settings)
    plan = planned("lr", [1e-3], points=points)
    assert plan.config_with(points[0])["evaluation_config"] == {
        "horizon": 2,
        "training_only": ["bonus"],
    }


@pytest.mark.parametrize(
    ("key", "options"), [("horizon", [20, None]), ("env_config.max_episode_steps", [20, 900])]
)
def test_the_environment_s_own_time_limit_is_the_measure(key, options):
    plan = planned(key, options, "MountainCar-v0", {"evaluation_duration": 1})
    assert scores(plan, key, options) == [-200] * 3


@pytest.mark.parametrize(
    ("evaluation", "expected"),
    [({"env_config": {"speed": 3}}, [30, 30, 30]), ({"training_only": []}, [10, 20, 40])],
)
def test_the_user_may_choose_the_measure(evaluation, expected):
    plan = planned("env_config.speed", [2, 4], config={"evaluation_config": evaluation})
    assert scores(plan, "env_config.speed", [2, 4]) == expected


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (("env_config.speed", [1, 2]), {}, r"as config\.evaluation_config\.env_config\.speed"),
        (("env_config.speed", [1, 2], "Unpaid"), {}, "may change what they can earn"),
        (("env_config.g", [1.0, 10.0], "Pendulum-v1"), {}, "may change what they can earn"),
        (("env_config.bonus", [1, 2], "needs_a_bonus"), {}, "Give the value to score them"),
        (("horizon", [5, None], "endless"), {}, "Say how many steps a score covers"),
        (("evaluation_config.horizon", [2, 3]), {}, "says what a score is"),
        (("evaluation_config.opponent", ["auto", None]), {}, "says what a score is"),
        (("wrappers", [[], [{"TimeLimit": {"max_episode_steps": 2}}]]), {}, "time limits"),
        (("horizon", [2, 3]), {"metric": "episode_reward_mean"}, "Rank by score"),
        (("env_config.bonus", [1, 2]), {"config": {"evaluation_interval": None}}, "Set config"),
    ],
)
def test_a_search_with_no_one_measure_is_refused(arguments, settings, message):
    with pytest.raises(ConfigError, match=message):
        planned(*arguments, **settings)


def clipped():
    return gym.wrappers.ClipReward(Road(), max_reward=1)


@pytest.mark.parametrize(
    ("settings", "trained"),
    [
        ({"env": Road, "wrappers": [Tenfold]}, 100),
        ({"env": Road, "wrappers": [Tenfold], "env_processes": True}, 100),
        ({"env": Road, "wrappers": [lambda env: gym.wrappers.TransformReward(env, np.sign)]}, 4),
        ({"env": clipped}, 4),
        ({"env": lambda: gym.vector.SyncVectorEnv([clipped] * 2)}, 4),
        (
            {
                "env": lambda: gym.vector.SyncVectorEnv([Road] * 2),
                "wrappers": [{gym.wrappers.vector.ClipReward: {"max_reward": 1}}],
            },
            4,
        ),
    ],
)
def test_a_reward_wrapper_changes_training_and_not_the_score(build, settings, trained):
    result = build("ppo", **settings).train()
    assert (result["episode_reward_mean"], result["score"]) == (trained, 10)


def test_a_reward_wrapper_may_define_the_task(build):
    assert build("ppo", env=lambda: Tenfold(Road())).evaluate()["score"] == 100
    listed = build("ppo", env=Road, wrappers=[Tenfold], scored_wrappers="all")
    assert listed.evaluate()["score"] == 100


def test_a_sweep_of_an_earlier_release_keeps_its_measure():
    saved = planned("lr", [1e-3], config={"wrappers": [f"{__name__}:Tenfold"]}).to_dict()
    assert scores(Plan.from_dict(saved | {"defaults_revision": 3}), "lr", []) == [100]
