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
    settings = {"entropy_coeff": pick(rng, 0, 0.1), "vf_loss_coeff": rng.random(), "lambda": 0.9}
    if kind == "ppo":
        settings |= {"sgd_minibatch_size": pick(rng, 13, 32), "num_sgd_iter": 2}
        settings |= {"clip_param": 0.1, "vf_clip_param": pick(rng, None, 0.05)}
        settings["kl_coeff"] = pick(rng, 0, 0.5)
    pair = twins(rng, kind, action_space, **settings)
    shake(rng, pair)
    sampled = transitions(rng, pair[0], 40)
    batches = [policy.postprocess(dict(sampled)) for policy in pair]
    assert_close(*batches)
    shake(rng, pair)  # so that ratios and values get clipped
    assert_same_updates(pair, batches[0])
