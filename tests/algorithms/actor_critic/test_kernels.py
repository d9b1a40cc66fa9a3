import numpy as np
import pytest
from gymnasium import spaces

from tests.policies.twins import assert_close, assert_same_updates, pick, shake, transitions, twins


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kind", ["ppo", "a2c", "impala"])
def test_the_kernels_equal_torch(kind, seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 5))
    action_space = spaces.Discrete(size + 1) if seed % 2 else spaces.Box(-1, 1, (size,))
    assert_equal_back_ends(rng, kind, action_space)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["ppo", "a2c", "impala"])
def test_they_do_with_masks_and_several_choices(kind, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, 1 + seed % 3)
    action_space = spaces.MultiDiscrete(sizes) if seed % 3 else spaces.Discrete(sizes[0])
    assert_equal_back_ends(rng, kind, action_space, mask_size=int(sizes.sum()) * (seed > 2))


def assert_equal_back_ends(rng, kind, action_space, mask_size=0):
    settings = {"entropy_coeff": pick(rng, 0, 0.1), "vf_loss_coeff": rng.random(), "lambda": 0.9}
    if kind == "ppo":
        settings |= {"sgd_minibatch_size": pick(rng, 13, 32), "num_sgd_iter": 2}
        settings |= {"clip_param": 0.1, "vf_clip_param": pick(rng, None, 0.05)}
        settings["kl_coeff"] = pick(rng, 0, 0.5)
    pair = twins(rng, kind, action_space, mask_size, **settings)
    shake(rng, pair)
    sampled = transitions(rng, pair[0], 40)
    batches = [policy.postprocess(dict(sampled)) for policy in pair]
    assert_close(*batches)
    shake(rng, pair)  # so that ratios and values get clipped
    assert_same_updates(pair, batches[0])
