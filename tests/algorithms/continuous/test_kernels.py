import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from tests.policies.twins import assert_close, pick, shake, transitions, twins
from tune_rl.algorithms.continuous import kernels
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Acting


def random_twins(rng, kind):
    settings = {
        "twin_q": pick(rng, True, True, False),
        "critic_layer_norm": pick(rng, True, False),
        "critic_hiddens": rng.integers(4, 80, rng.integers(0, 3)).tolist(),
        "critic_lr": pick(rng, None, 1e-3),
        "policy_delay": pick(rng, 1, 2),
        "tau": rng.uniform(),
        "n_step": pick(rng, 1, 3),
        "random_timesteps": 0,
    }
    if kind == "sac":
        settings |= {"initial_alpha": rng.uniform(), "alpha_lr": pick(rng, None, 0, 0.1)}
    else:
        settings |= {"target_noise": rng.uniform(), "target_noise_clip": rng.uniform()}
    pair = twins(rng, kind, spaces.Box(-2, 3, (pick(rng, 1, 2, 5),)), **settings)
    shake(rng, pair)
    return pair


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["sac", "td3"])
def test_the_kernels_act_and_learn_as_torch_does(kind, seed):
    rng = np.random.default_rng(seed)
    pair = random_twins(rng, kind)
    batch = pair[0].postprocess(transitions(rng, pair[0], pick(rng, 7, 33, 100)))
    if seed % 2:
        batch["weights"] = np.float32(rng.uniform(size=len(batch["obs"])))

    def outputs(policy):
        greedy, exploring = (
            policy.compute_actions(batch["obs"], None, Acting(explore, new_rng(0)))[0]
            for explore in (False, True)
        )
        return {"greedy": greedy, "exploring": exploring, "errors": policy.td_errors(batch)}

    assert_close(*map(outputs, pair))
    for _ in range(4):
        assert_close(*(policy.learn_on_batch(dict(batch)) for policy in pair))
        for policy in pair:
            policy.update_targets()
        assert_close(*(policy.get_state() for policy in pair))


def test_a_log_deviation_beyond_its_limits_gets_no_gradient_on_either_back_end():
    rng = np.random.default_rng(0)
    pair = twins(rng, "sac", spaces.Box(-1, 1, (3,)))
    batch = pair[0].postprocess(transitions(rng, pair[0], 20))
    for policy in pair:
        weights = policy.get_weights()
        weights["actor/head.0.bias"][3:] = -50, 50, 0
        policy.set_weights(weights)
        policy.learn_on_batch(batch)
        gradients = policy.networks.read("adam_mean")["actor/head.0.bias"]
        assert (gradients[3:] != 0).tolist() == [False, False, True]


def test_the_noise_is_standard_normal_and_the_warm_up_uniform():
    noise = kernels.normals(new_rng(0), 5000, 2)
    columns = np.concatenate(noise, 1).T
    assert all(stats.kstest(column, "norm").statistic < 0.03 for column in columns)
    np.testing.assert_allclose(np.corrcoef(columns), np.eye(4), atol=0.05)
    actions = kernels.uniform_actions(noise[0]).ravel()
    assert stats.kstest(actions, "uniform", (-1, 2)).statistic < 0.03
