"""Every expected number here was worked out from the papers' formulas, not by the code."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.toys import Counter
from tune_rl.algorithms.continuous import kernels, losses
from tune_rl.algorithms.continuous.temperature import Temperature
from tune_rl.algorithms.lookup import config_class, policy_class

both_back_ends = pytest.mark.parametrize("backend", ["compiled", "torch"])


def linear_policy(kind, backend, **settings):
    """The actor's mean is obs / 4, with a deviation of 1. Q1 = obs + 2 action; Q2 = 1 - action."""
    settings = {"lr": 0, "gamma": 0.5, "policy_delay": 1, "backend": backend} | settings
    if kind == "td3":
        settings.setdefault("action_penalty", 0)
    config = config_class(kind).parse(settings | {"model": {"fcnet_hiddens": []}}, warn=False)
    policy = policy_class(kind)(spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,)), config)
    weights = {name: np.zeros_like(array) for name, array in policy.get_weights().items()}
    weights["actor/head.0.weight"][0, 0] = 0.25
    weights["critics/head.0.weight"][:, 0] = 1, 2
    if config.twin_q:
        weights["critics/value_head.0.weight"][1], weights["critics/value_head.0.bias"][0] = -1, 1
    policy.set_weights(weights)
    policy.update_targets(1.0)
    return policy


def update(policy, noise=0.0, new_noise=0.0, **changes):
    """From obs 1, action 0.5 earns 1 in two steps, and leads to obs 2. So Q1 = 2 and Q2 = 0.5."""
    row = {"obs": [[1]], "actions": [[0.5]], "rewards": [1], "new_obs": [[2]], "n_steps": [2]}
    batch = policy.checked(row | {"terminateds": [False]} | changes)
    draws = {"noise": np.array([[noise]]), "new_noise": np.array([[new_noise]])}
    return policy.learner.update(batch | draws)


def assert_has(stats, **expected):
    assert {name: stats[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("mean", "log_std", "noise", "action", "log_prob"),
    [
        (0, 0, 0, 0, -0.918939),  # -log(2 pi) / 2
        (0.5, 0, 0.5, 0.761594, -0.176377),  # -0.125 - 0.918939 - log(1 - 0.761594²)
        (0, math.log(2), -0.5, -0.761594, -0.869524),  # the same, less log(2)
        (20, 0, 0, 1, 37.694767),  # 1 - tanh² is 4 exp(-40), though tanh rounds to 1
        (0, 9, 0, 0, -2.918939),  # the log deviation stops at 2
    ],
)
def test_the_log_probability_is_corrected_for_tanh(mean, log_std, noise, action, log_prob):
    outputs, draws = np.float32([[mean, mean, log_std, log_std]]), np.full((1, 2), float(noise))
    in_torch = losses.squashed_gaussian(torch.tensor(outputs), torch.tensor(draws))
    for actions, log_probs in (kernels.squashed_gaussian(outputs, draws), in_torch):
        assert actions[0].tolist() == pytest.approx([action, action], abs=1e-5)
        assert log_probs.item() == pytest.approx(2 * log_prob, abs=2e-5)


@both_back_ends
def test_sac_s_losses(backend):
    # The next action is tanh(1), where Q2 = 0.238406 is lower, and its log-probability -0.176377.
    # The target is 1 + (0.238406 + 0.176377 / 2) / 4 = 1.081649.
    stats = update(linear_policy("sac", backend, initial_alpha=0.5), noise=0.75, new_noise=0.5)
    assert_has(stats, total_loss=(0.918351**2 + 0.581649**2) / 2, mean_td_error=0.75)
    assert_has(stats, mean_q=1.25, min_q=0.5, max_q=2)
    # The action is tanh(1) too, with the log-probability -0.28125 - 0.918939 + 0.867562.
    assert_has(stats, entropy=0.332627, actor_loss=-0.332627 / 2 - 0.238406)


@both_back_ends
def test_td3_s_losses(backend):
    # Noise of 0.6 is clipped at 0.5, so the next action is tanh(0.5) + 0.5 = 0.962117.
    # The target is 1 + 0.037883 / 4. The actor follows Q1, though Q2 is lower.
    stats = update(linear_policy("td3", backend), new_noise=3.0)
    assert_has(stats, total_loss=(0.990529**2 + 0.509471**2) / 2, actor_loss=-1 - 2 * 0.244919)
    # With more noise the next action stops at its bound, where Q2 = 0.
    stats = update(linear_policy("td3", backend, target_noise_clip=2), new_noise=9.0)
    assert_has(stats, total_loss=(1**2 + 0.5**2) / 2)


@both_back_ends
def test_ddpg_s_loss_is_weighted_and_a_terminal_row_does_not_bootstrap(backend):
    policy = linear_policy("td3", backend, twin_q=False, target_noise=0)
    # The target is 1 + (2 + 2 tanh(0.5)) / 4 = 1.731059.
    assert_has(update(policy, new_noise=3.0), total_loss=0.268941**2 / 2)
    assert_has(update(policy, terminateds=[True], weights=[0.5]), total_loss=0.25, mean_td_error=1)


def test_the_temperature_takes_adam_s_steps_towards_the_target_entropy():
    temperature = Temperature()
    temperature.update(entropy=1, target_entropy=-1, rate=0.1, epsilon=0)
    assert temperature.factor == pytest.approx(math.exp(-0.1))
    # After gradients of 2 and -4, the moments are -0.22 / 0.19 and 0.019996 / 0.001999.
    temperature.update(entropy=-5, target_entropy=-1, rate=0.1, epsilon=0)
    assert temperature.factor == pytest.approx(math.exp(-0.1 + 0.1 * 1.157895 / 3.162752))


@both_back_ends
@pytest.mark.parametrize(
    ("settings", "alpha"),
    [
        ({"alpha_lr": 0.1, "target_entropy": -9}, 0.5 * math.exp(-0.1)),
        ({"alpha_lr": 0.1, "target_entropy": 0.69}, 0.5 * math.exp(0.1)),
        ({"alpha_lr": 0, "lr": 0.1}, 0.5),
    ],
)
def test_the_temperature_is_learned_or_fixed(backend, settings, alpha):
    policy = linear_policy("sac", backend, initial_alpha=0.5, **settings)
    rows = {"obs": [[4]] * 99, "new_obs": [[0]] * 99, "actions": [[0]] * 99, "rewards": [0] * 99}
    policy.learn_on_batch(policy.checked(rows | {"terminateds": [False] * 99}))
    assert policy.take_stats()["alpha"] == pytest.approx(alpha)


class SteeredCounter(Counter):
    action_space = spaces.Box(-1, 1, (1,))


@both_back_ends
@pytest.mark.parametrize("algorithm", ["sac", "td3"])
@pytest.mark.parametrize(
    ("ending", "targets"),
    [("terminated", [52, 3.5, 3]), ("truncated", [52, 78.5, 153])],
)
def test_a_time_limit_bootstraps_from_the_last_observation(
    build, algorithm, backend, ending, targets
):
    trainer = build(
        algorithm,
        backend=backend,
        env=SteeredCounter,
        env_config={"length": 3, "ending": ending},
        model={"fcnet_hiddens": []},
        gamma=0.5,
        n_step=2,
        twin_q=False,
        num_envs_per_worker=1,
        **({"initial_alpha": 0} if algorithm == "sac" else {}),
    )
    policy = trainer.get_policy()
    weights = {name: np.zeros_like(array) for name, array in policy.get_weights().items()}
    weights["critics/head.0.weight"][1] = 100  # Q is 100 times the step
    policy.set_weights(weights)
    batch = trainer.workers.local.sample()[0]["default_policy"]
    errors = np.abs(np.subtract([0, 100, 200], targets))
    assert policy.td_errors(batch)[:6] == pytest.approx(np.tile(errors, 2))


@both_back_ends
def test_td3_s_action_penalty_pulls_the_output_before_tanh_and_halves(backend):
    plain, pulled = (linear_policy("td3", backend, action_penalty=size) for size in (0, 8))
    pulled.networks["critics"].steps = 749  # so this update is the 750th
    extra = update(pulled)["actor_loss"] - update(plain)["actor_loss"]
    assert extra == pytest.approx(4 * 0.25**2 / 2)
