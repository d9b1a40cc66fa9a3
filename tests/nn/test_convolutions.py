"""Compiled convolutions and layer norm, against torch."""

import numpy as np
import pytest
from gymnasium import spaces

from tests.policies.twins import assert_close, assert_same_updates, pick, shake, transitions, twins
from tests.toys import Noise
from tune_rl.algorithms.lookup import config_class, policy_class

KINDS = {
    "ppo": (spaces.Discrete(3), {"sgd_minibatch_size": 8, "num_sgd_iter": 1}),
    "a2c": (spaces.Box(-1, 1, (2,)), {}),
    "dqn": (spaces.Discrete(3), {"hiddens": [9]}),
    "rainbow": (spaces.Discrete(3), {"noisy": False, "num_atoms": 5}),
    "pqn": (spaces.Discrete(4), {"sgd_minibatch_size": 8, "num_sgd_iter": 1}),
    "sac": (spaces.Box(-1, 1, (2,)), {"critic_hiddens": [12]}),
    "td3": (spaces.Box(-1, 1, (2,)), {"critic_hiddens": [12], "policy_delay": 1}),
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(  # each family compiles its kernels again, for convolutions
    "kind",
    [kind if kind == "pqn" else pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS],
)
def test_every_kind_of_policy_learns_from_images_as_torch_does(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    actions, settings = KINDS[kind]
    mask_size = int(actions.n) if isinstance(actions, spaces.Discrete) and seed == 5 else 0
    pair = twins(rng, kind, actions, mask_size, images=True, **settings)
    assert pair[0].network.mlp.convolutions
    shake(rng, pair)
    rows = transitions(rng, pair[0], pick(rng, 9, 20))
    if seed % 2:  # as in a grid, most entries are zero
        rows["obs"] *= rng.random(rows["obs"].shape) < 0.3
    batches = [policy.postprocess(dict(rows)) for policy in pair]
    assert_close(*({k: np.float32(v) for k, v in batch.items()} for batch in batches))
    assert_same_updates(pair, batches[0])


def test_a_convolution_by_hand():
    model = {"conv_filters": [[1, 2, 2]], "fcnet_hiddens": []}
    config = config_class("dqn").parse({"model": model, "dueling": False, "backend": "compiled"})
    policy = policy_class("dqn")(spaces.Box(-9, 9, (2, 5)), spaces.Discrete(2), config)
    policy.set_weights(
        {
            "encoder.front.layers.0.weight": np.float32([[[[1, 2], [3, 4]]]]),
            "encoder.front.layers.0.bias": np.float32([0.5]),
            "head.0.weight": np.eye(2, dtype=np.float32),
            "head.0.bias": np.zeros(2, np.float32),
        }
    )
    image = np.float32([[1, 0, -5, 0, 9], [2, 1, 0, 1, 9]])
    values = policy.compute_single_action(image, full_fetch=True)[2]["q_values"]
    assert values.tolist() == [1 + 6 + 4 + 0.5, 0]  # the second is -5 + 4 + 0.5 before the ReLU


@pytest.mark.parametrize(
    ("shape", "backend"), [((10, 10, 10), "compiled"), ((4, 84, 84), "torch")], ids=str
)
def test_auto_compiles_small_images_only(build, shape, backend):
    both = spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(2)
    assert build("ppo", env=Noise, env_config={"spaces": both}).get_policy().backend == backend
