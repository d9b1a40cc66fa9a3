"""Images inside a Dict or Tuple observation."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.policies.spaces import noise
from tests.trainers import ALGORITHMS, quick, reaches, same, weights_of
from tune_rl import CheckpointError, load_policy

CAMERA, JOINTS = spaces.Box(0, 255, (6, 6, 1), np.uint8), spaces.Box(-1, 1, (2,))
ROBOT, MOTOR = spaces.Dict(camera=CAMERA, joints=JOINTS), spaces.Box(-1, 1, (1,))
VIEW = {"camera": np.arange(0, 252, 7, dtype=np.uint8).reshape(6, 6, 1), "joints": [0.5, -0.5]}

# Written by the first release, which read a Dict's images as numbers. Never write it again.
FLATTENED = Path(__file__).parents[1] / "policies" / "format_1" / "flattened_image"
FLATTENED_ACTION = pytest.approx([0.01834249], rel=1e-4)
FLATTENED_CONFIG = {
    **noise(ROBOT, MOTOR),
    "observation_filter": "MeanStdFilter",
    "model": {"fcnet_hiddens": [4]},
}


def kernels_of(trainer):
    return [weight.shape for weight in weights_of(trainer).values() if weight.ndim == 4]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_image_in_a_dict_trains_its_convolutions_and_loads(build, tmp_path, algorithm):
    trainer = build(algorithm, **noise(ROBOT, spaces.Discrete(2)))
    before = weights_of(trainer)["encoder.front.images.0.layers.0.weight"]
    trainer.train()
    assert not np.array_equal(before, weights_of(trainer)["encoder.front.images.0.layers.0.weight"])
    assert same(load_policy(trainer.save(tmp_path)).get_weights(), weights_of(trainer))


@pytest.mark.parametrize(
    ("conv_filters", "expected"),
    [
        (None, [(32, 3, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (16, 1, 3, 3)]),
        ([[5, 2, 2]], [(5, 3, 2, 2), (5, 1, 2, 2), (5, 2, 2, 2)]),
        ([], []),
    ],
)
def test_each_image_gets_what_it_would_alone(build, conv_filters, expected):
    large, grey = spaces.Box(0, 255, (40, 40, 3), np.uint8), spaces.Box(0, 255, (8, 8), np.uint8)
    tiny, table = spaces.Box(0, 1, (3, 3, 2)), spaces.Box(0, 1, (8, 8))
    space = spaces.Tuple([spaces.Discrete(3), spaces.Dict(a=large, b=table), grey, tiny])
    model = {"conv_filters": conv_filters}
    trainer = build("a2c", **noise(space, MOTOR), model=model)
    assert kernels_of(trainer) == expected
    assert trainer.train()["score"] == 4


def test_pixels_are_scaled_as_alone_and_the_filter_takes_the_rest(build):
    alone = build("ppo", **noise(CAMERA, MOTOR)).get_policy().model.encoder.front
    trainer = build("ppo", **noise(ROBOT, MOTOR), observation_filter="MeanStdFilter")
    trainer.train()
    policy = trainer.get_policy()
    alone.load_state_dict(policy.model.encoder.front.images[0].state_dict())
    filtered = policy.observation_filter(policy.encoder(VIEW)[None], update=False)
    features = policy.model.encoder.front(policy.model._scaled(torch.tensor(filtered)))
    torch.testing.assert_close(features[:, :-2], alone(torch.tensor(VIEW["camera"][None]) / 255))
    count, mean, squares = policy.observation_filter.moments[:, -2:]
    standardised = (VIEW["joints"] - mean) / np.sqrt(squares / count)
    assert features[0, -2:].tolist() == pytest.approx(standardised, rel=1e-4)


class Signal(gym.Env):
    """One step, whose right action takes both the camera's lit side and the switch."""

    observation_space = spaces.Dict(camera=CAMERA, switch=spaces.Discrete(2))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side, switch = self.np_random.integers(2, size=2)
        self.right, self.obs = 2 * side + switch, {"camera": CAMERA.low.copy(), "switch": switch}
        self.obs["camera"][:, 3 * side : 3 * side + 3] = 255
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.right), True, False, {}


def test_the_image_and_the_rest_are_learned_from(build):
    assert reaches(build("dqn", env=Signal, **quick("dqn") | {"lr": 0.003}), 1, 10_000)


def test_the_compiled_back_end_convolves_a_dicts_images(build):
    trainer = build("ppo", **noise(ROBOT, MOTOR), backend="compiled")
    assert (trainer.train()["info"]["backend"], kernels_of(trainer)) == (
        "compiled",
        [(16, 1, 3, 3)],
    )


def test_a_checkpoint_with_a_flattened_image_acts_as_it_did():
    assert load_policy(FLATTENED).compute_single_action(VIEW) == FLATTENED_ACTION


@pytest.mark.parametrize(
    "actors", [{}, pytest.param({"num_workers": 1, "num_learners": 2}, marks=pytest.mark.slow)]
)
def test_a_checkpoint_with_a_flattened_image_resumes(build, tmp_path, actors):
    trainer = build("ppo", **FLATTENED_CONFIG, **actors)
    assert kernels_of(trainer)
    trainer.restore(FLATTENED)
    assert trainer.compute_single_action(VIEW) == FLATTENED_ACTION
    assert trainer.train()["timesteps_total"] == 128
    action = trainer.compute_single_action(VIEW)
    assert action != FLATTENED_ACTION
    assert load_policy(trainer.save(tmp_path)).compute_single_action(VIEW) == pytest.approx(
        action, rel=1e-4
    )


def test_flattened_weights_that_do_not_fit_change_nothing(build):
    trainer = build("ppo", **FLATTENED_CONFIG | {"model": {"fcnet_hiddens": [5]}})
    before = weights_of(trainer)
    with pytest.raises(CheckpointError, match="fcnet_hiddens"):
        trainer.restore(FLATTENED)
    with pytest.raises(ValueError, match=r"is \(5,\) in this model"):
        trainer.get_policy().set_weights(load_policy(FLATTENED).get_weights())
    assert same(before, weights_of(trainer))
