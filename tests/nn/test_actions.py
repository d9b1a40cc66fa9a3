"""Every fixed-size action space, from a network's outputs to training and loading."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from tests.policies.spaces import CONTINUOUS, DISCRETE, MIXED, noise
from tests.trainers import quick, reaches
from tune_rl import ConfigError, load_policy
from tune_rl.algorithms.lookup import config_class, policy_class
from tune_rl.nn.actions import actions_for
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.torch.distributions import distribution_for
from tune_rl.policies import RandomPolicy

BOX = spaces.Box(-1, 1, (3,))
SPACES = DISCRETE | CONTINUOUS | MIXED


def policy_for(algorithm, observation_space, action_space):
    kind = RandomPolicy if algorithm == "random" else policy_class(algorithm)
    config = config_class("ppo" if algorithm == "random" else algorithm).parse({})
    return kind(observation_space, action_space, config)


@pytest.mark.parametrize("name", SPACES)
def test_samples_lie_in_the_space_and_have_torch_s_probability(name):
    actions = actions_for(SPACES[name])
    width = actions.outputs + actions.log_stds
    inputs = np.float32(np.random.default_rng(0).normal(size=(200, width)))
    drawn = actions.sample(inputs, new_rng(0))
    assert all(SPACES[name].contains(action) for action in actions.for_env(drawn))
    expected = distribution_for(actions, torch.tensor(inputs)).log_prob(torch.tensor(drawn))
    np.testing.assert_allclose(actions.log_prob(inputs, drawn), expected, rtol=1e-4, atol=1e-5)


def test_each_part_gets_its_own_outputs():
    space = spaces.Tuple(
        [
            spaces.Box(10, 20, (1,)),
            spaces.Dict(gear=spaces.Discrete(3, start=-1), rpm=spaces.Box(0, 999, (1,), np.int32)),
            spaces.MultiBinary(1),
        ]
    )
    actions, inputs = actions_for(space), np.float32([[9, 0, 0, 0, 9, 0.5, -0.999, 0, 0]])
    [action] = actions.for_env(actions.greedy(inputs))
    expected = (np.float32([17.5]), {"gear": -1, "rpm": np.int32([0])}, np.int8([1]))
    assert data_equivalence(action, expected, exact=True)


def test_a_wide_integer_box_gives_its_bounds_as_often_as_any_value():
    actions = actions_for(spaces.Box(-20, 19, (1,), np.int64))
    evenly = np.float32(np.linspace(-1, 1, 400, endpoint=False) + 1 / 400)[:, None]
    assert np.bincount(actions.for_env(evenly)[:, 0] + 20).tolist() == [10] * 40


CASES = [
    *(("ppo", name) for name in SPACES),
    *(("dqn", name) for name in DISCRETE),
    *((algorithm, "Dict") for algorithm in ("a2c", "impala")),
    *((algorithm, "Tuple") for algorithm in ("rainbow", "apex")),
]


@pytest.mark.parametrize(("algorithm", "name"), CASES)
def test_a_space_trains_restores_and_loads(build, tmp_path, algorithm, name):
    trainer, restored = (build(algorithm, **noise(BOX, SPACES[name]), seed=seed) for seed in (0, 1))
    assert trainer.train()["score"] == 4
    saved, obs = trainer.save(tmp_path), BOX.sample()
    restored.restore(saved)
    action = trainer.compute_single_action(obs)
    for other in (load_policy(saved), restored):
        assert data_equivalence(other.compute_single_action(obs), action, exact=True)
        assert SPACES[name].contains(other.compute_single_action(obs, explore=True))


class Gearbox(gym.Env):
    """One step, which pays 1 for each part of the action that matches what it shows."""

    observation_space = spaces.Discrete(2)

    def __init__(self, config):
        self.action_space = spaces.Dict(gear=spaces.Discrete(3, start=1), pedal=config["pedal"])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        right = [action["gear"] == 2 + self.shown, round(action["pedal"][0]) == 1 - self.shown]
        return self.shown, float(sum(right)), True, False, {}


@pytest.mark.parametrize(
    ("algorithm", "pedal"),
    [
        ("ppo", spaces.Box(0, 1, (1,))),
        ("ppo", spaces.Box(0, 3, (1,), np.int64)),
        ("dqn", spaces.Box(0, 3, (1,), np.int64)),
    ],
)
def test_every_part_is_learned(build, algorithm, pedal):
    trainer = build(algorithm, env=Gearbox, env_config={"pedal": pedal}, **quick(algorithm))
    assert reaches(trainer, 2, 10_000)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "random"])
def test_a_mask_covers_each_choice_in_turn(algorithm):
    parts = [spaces.Discrete(3), spaces.MultiBinary(2), *[BOX] * (algorithm != "dqn")]
    observations = spaces.Dict(obs=BOX, action_mask=spaces.MultiBinary(7))
    policy = policy_for(algorithm, observations, spaces.Tuple(parts))
    mask = [1, 0, 1, 0, 1, 1, 1]
    drawn = [
        policy.compute_single_action([0, 0, 0], explore=True, action_mask=mask) for _ in range(99)
    ]
    assert {(action[0], *action[1]) for action in drawn} == {
        (0, 1, 0),
        (0, 1, 1),
        (2, 1, 0),
        (2, 1, 1),
    }


@pytest.mark.parametrize(
    ("algorithm", "space", "message"),
    [
        ("ppo", spaces.Tuple([BOX, spaces.Text(3)]), "action space Text.* not supported"),
        ("ppo", spaces.Sequence(BOX), "action space Sequence.* not supported"),
        ("ppo", spaces.Dict(), "is empty"),
        ("dqn", MIXED["Dict"], "needs Discrete actions.* Use PPO"),
        ("dqn", spaces.MultiBinary(100), "more than 4,096. Use PPO"),
    ],
)
def test_a_space_that_cannot_be_taken_is_named(algorithm, space, message):
    with pytest.raises(ConfigError, match=message):
        policy_for(algorithm, BOX, space)
