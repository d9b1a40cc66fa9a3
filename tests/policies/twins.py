"""One random policy on both back ends, and random batches for it."""

import numpy as np
from gymnasium import spaces

from tests.trainers import same
from tune_rl.algorithms.lookup import config_class, policy_class
from tune_rl.envs.masks import with_mask
from tune_rl.policies.policy import Acting


def pick(rng, *options):
    return options[rng.integers(len(options))]


def image_space(rng):
    """One image of any layout, or several among other parts."""
    shapes = (7, 8, 3), (2, 9, 7), (2, 8, 8, 3), (10, 10, 6)
    image = spaces.Box(-9, 9, pick(rng, *shapes))
    camera = spaces.Box(0, 255, (8, 9), np.uint8)
    parts = {"a": spaces.Discrete(3), "b": image, "c": spaces.Box(-9, 9, (2,)), "d": camera}
    return pick(rng, image, image, spaces.Dict(parts), spaces.Tuple([image, image]))


def twins(rng, kind, action_space, mask_size=0, images=False, **settings):
    """The same random policy on each back end."""
    model = {
        "fcnet_hiddens": rng.integers(1, 80, rng.integers(0, 4)).tolist(),
        "fcnet_activation": pick(rng, "tanh", "relu", "leaky_relu", "linear", "elu", "swish"),
        "vf_share_layers": pick(rng, True, False),
        "layer_norm": False,
    }
    if images:
        first = [int(rng.integers(4, 40)), pick(rng, 1, 3, (2, 3)), pick(rng, 1, 2)]
        model["conv_filters"] = pick(rng, None, [first], [first, [5, 2, 1]])
        model["layer_norm"] = pick(rng, True, False)
        model["fcnet_hiddens"] = [width + 8 for width in model["fcnet_hiddens"][:1]]
        settings["frame_stack"] = pick(rng, 1, 1, 2)
    # With a tiny epsilon, Adam turns rounding errors in gradients near 0 into whole steps.
    settings |= {"model": model, "lr": 3e-3, "adam_epsilon": 1e-3, "gamma": rng.uniform(0.5, 1)}
    settings["grad_clip"] = pick(rng, None, 0.1, 100)
    observation_space = spaces.Box(-9, 9, pick(rng, (1,), (4,), (17,), (2, 3)))
    if images:
        observation_space = image_space(rng)
    if mask_size:
        observation_space = with_mask(observation_space, mask_size, "obs")
    pair = [
        policy_class(kind)(
            observation_space,
            action_space,
            config_class(kind).parse(settings | {"backend": backend}, warn=False),
        )
        for backend in ("compiled", "torch")
    ]
    assert same(*(policy.get_weights() for policy in pair))
    return pair


def shake(rng, pair):
    weights = pair[0].get_weights()
    shaken = {name: np.float32(w + rng.normal(0, 0.05, w.shape)) for name, w in weights.items()}
    for policy in pair:
        policy.set_weights(shaken)


def transitions(rng, policy, rows):
    obs, new_obs = rng.normal(size=(2, rows, *policy.row_layout.shape)).astype(np.float32)
    if size := policy.encoder.mask_size:  # some rows allow nothing
        obs[:, -size:], new_obs[:, -size:] = rng.random((2, rows, size)) < 0.6
    acting = Acting(explore=True, rng=np.array([rows], np.uint64))
    return {
        "obs": obs,
        "new_obs": new_obs,
        "actions": policy.compute_actions(obs, None, acting)[0],
        "rewards": np.float32(rng.normal(size=rows)),
        "terminateds": rng.random(rows) < 0.2,
        "truncateds": rng.random(rows) < 0.1,
        "streams": np.zeros(rows, np.int64),
    }


def assert_close(first, second):
    assert first.keys() == second.keys()
    for name in first:
        tolerance = 1e-5 * max(np.abs(second[name]).max(), 0.1)
        np.testing.assert_allclose(first[name], second[name], 1e-4, tolerance, err_msg=name)


def assert_same_updates(pair, batch):
    """Adam's first moment after one update is a tenth of the gradient, so this covers both."""
    for _ in range(3):
        assert_close(*(policy.learn_on_batch(dict(batch)) for policy in pair))
        assert_close(*(policy.get_state() for policy in pair))
