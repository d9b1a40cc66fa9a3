"""Spaces, bounds and rewards in the forms that users write them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.envs.plain import Plain, plain, vector
from tune_rl import (
    ConfigError,
    EpisodeCallbacks,
    load_policy,
)
from tune_rl.migrations import ImageReading
from tune_rl.nn.images import find_images
from tune_rl.nn.observations import ObservationEncoder


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_first_actions_lie_in_reach_however_the_bounds_are_written(build, backend):
    most = np.finfo(np.float64).max
    low, high = [-most, -1e30, 500, -np.inf, 0], [most, 1e30, np.inf, -40, np.inf]
    space = spaces.Box(np.array(low), np.array(high), dtype=np.float64)
    trainer = build("ppo", env=plain(action_space=space), backend=backend)
    action = trainer.compute_single_action(np.zeros(2))
    assert action.tolist() == pytest.approx([0, 0, 501, -41, 0], abs=0.1)


@pytest.mark.parametrize("is_vector", [False, True])
def test_the_bounds_under_clip_action_are_used(build, is_vector):
    bounded = plain(action_space=spaces.Box(10, 30, (1,)))

    def clipped():
        return gym.wrappers.RecordEpisodeStatistics(gym.wrappers.ClipAction(bounded()))

    trainer = build("td3", env=vector(clipped) if is_vector else clipped, horizon=None)
    assert trainer.get_policy().action_space == bounded.action_space


def test_a_policy_that_was_trained_without_those_bounds_acts_as_it_did(build, tmp_path):
    env = {"env": plain(action_space=spaces.Box(10, 30, (1,))), "wrappers": ["ClipAction"]}
    earlier, trainer = build("ppo", adapt_env=False, **env), build("ppo", **env)
    trainer.restore(earlier.save(tmp_path))
    assert trainer.compute_single_action(np.ones(2)) == earlier.compute_single_action(np.ones(2))


@pytest.mark.parametrize("reward", [np.array([[2.0]]), [2], np.float32(2), np.array(2)])
def test_a_reward_in_an_array_of_one(build, reward):
    assert build("dqn", env=plain(pay=lambda self, action: reward)).train()["score"] == 2


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((4, 40, 50, 3), (12, 40, 50)),
        ((4, 3, 40, 50), (12, 40, 50)),
        ((40, 50, 3, 3), (9, 40, 50)),
        ((8, 8, 119), (119, 8, 8)),
        ((17, 9, 9), (17, 9, 9)),
        ((10, 9, 14), (14, 10, 9)),
        ((10, 10, 7), (7, 10, 10)),
        ((4, 6, 30), (4, 6, 30)),
        ((210, 160, 3), (3, 210, 160)),
    ],
)
def test_the_axes_of_an_image(shape, expected):
    [image] = find_images(ObservationEncoder(spaces.Box(0, 1, shape)), None)
    assert image.shape == expected


@pytest.mark.parametrize("shape", [(8, 8, 12), (2, 8, 8, 3)])
def test_weights_that_read_an_image_in_the_former_way_still_do(build, tmp_path, shape):
    obs = np.random.default_rng(0).random(shape, np.float32)
    env = plain(observation_space=spaces.Box(0, 1, shape), observe=lambda self: obs)
    earlier, trainer = build("ppo", env=env), build("ppo", env=env)
    earlier.get_policy()._build(ImageReading(has_former_axes=True))
    expected = earlier.compute_single_action(obs, full_fetch=True)[2]["vf_preds"]
    trainer.restore(saved := earlier.save(tmp_path))
    for policy in (trainer.get_policy(), load_policy(saved)):
        assert policy.compute_single_action(obs, full_fetch=True)[2]["vf_preds"] == expected
    assert trainer.train()["timesteps_total"] > 0


@pytest.mark.parametrize(
    ("space", "fitting", "misfit"),
    [
        (spaces.Box(0, 255, (2,), np.uint8), np.ones(2, np.uint8), np.array([300, 1])),
        (spaces.Box(0, 255, (2,), np.uint8), np.ones(2), np.full(2, 0.5)),
        (spaces.Discrete(3, start=1), 1, 0),
        (spaces.Discrete(3), 1, 1.5),
        (spaces.MultiDiscrete([2, 3]), [1, 2], [-1, 0]),
        (spaces.Dict(a=spaces.Discrete(2)), {"a": 0}, {"a": -1}),
        (spaces.Tuple([spaces.Box(0, 255, (1,), np.uint8)]), ([3],), ([0.3],)),
    ],
)
@pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])
def test_an_observation_that_would_be_misread_is_refused(build, space, fitting, misfit, callbacks):
    def observe(self):
        return misfit if self.time == 5 else fitting

    env = plain(observation_space=space, observe=observe, length=9)
    with pytest.raises(ConfigError, match="does not fit its space"):
        build("ppo", env=env, callbacks=callbacks).train()


def test_fractions_in_a_box_of_integers_are_kept_whole():
    encoder = ObservationEncoder(
        spaces.Dict(a=spaces.Box(0, 9, (1,), int), b=spaces.MultiBinary(1))
    )
    assert encoder({"a": [0.25], "b": [0.5]}).tolist() == [0.25, 0.5]


def test_an_unsupported_part_names_the_wrapper_that_removes_it(build):
    space = spaces.Dict(image=Plain.observation_space, mission=spaces.Text(9))
    env = plain(
        observation_space=space, observe=lambda self: {"image": np.zeros(2), "mission": "a"}
    )
    with pytest.raises(ConfigError, match=r"FilterObservation: {filter_keys: \['image'\]}"):
        build("ppo", env=env)
    build("ppo", env=env, wrappers=[{"FilterObservation": {"filter_keys": ["image"]}}]).train()
