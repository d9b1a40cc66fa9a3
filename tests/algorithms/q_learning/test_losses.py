import numpy as np
import pytest
import torch
from gymnasium import spaces

from tune_rl.algorithms.q_learning.losses import project_distribution
from tune_rl.config import DQNConfig
from tune_rl.policies import QPolicy

T = torch.tensor


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0.0, 1.0, [0.2, 0.3, 0.5]),  # every atom lands on itself
        (0.25, 0.5, [0.05, 0.2 * 0.75 + 0.3 * 0.75 + 0.5 * 0.25, 0.3 * 0.25 + 0.5 * 0.75]),
        (-0.4, 0.0, [0.4, 0.6, 0]),  # a terminal step
        (5.0, 1.0, [0, 0, 1]),
        (-1.0, 1.0, [0.5, 0.5, 0]),
    ],
)
def test_c51_projection_on_hand_computed_numbers(reward, discount, expected):
    probs, atoms = T([[0.2, 0.3, 0.5]]), T([-1.0, 0.0, 1.0])
    projected = project_distribution(probs, T([reward]), T([discount]), atoms)
    assert projected[0].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize(("double_q", "next_value"), [(True, 8), (False, 12)])
def test_td_errors_on_hand_computed_numbers(backend, double_q, next_value):
    settings = {"model": {"fcnet_hiddens": []}, "dueling": False, "gamma": 0.5}
    config = DQNConfig.parse(settings | {"double_q": double_q, "backend": backend})
    policy = QPolicy(spaces.Box(0, 1, (1,)), spaces.Discrete(2), config)
    policy.set_weights({"head.0.weight": np.zeros((1, 2)), "head.0.bias": np.array([12, 8])})
    policy.update_targets()
    policy.set_weights({"head.0.weight": np.zeros((1, 2)), "head.0.bias": np.array([1, 2])})
    batch = {"obs": [[0], [0]], "new_obs": [[0], [0]], "actions": [0, 1], "rewards": [3, 1.5]}
    batch |= {"terminateds": [False, True], "n_steps": [2, 1], "weights": [0.5, 1]}
    stats = policy.learn_on_batch(policy.checked(batch))
    first = 1 - (3 + 0.25 * next_value)
    assert stats["td_error"].tolist() == [first, 0.5]
    assert stats["total_loss"] == pytest.approx((0.5 * (-first - 0.5) + 0.125) / 2)
