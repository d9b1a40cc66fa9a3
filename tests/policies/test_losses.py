import numpy as np
import pytest
import torch
from gymnasium import spaces
from tune_rl.policies.losses import clipped_surrogate, project_distribution, value_loss

from tests.trainers import learner_stats
from tune_rl.config import DQNConfig
from tune_rl.nn.torch.distributions import Categorical, Gaussian
from tune_rl.policies import QPolicy
from tune_rl.policies.filters import ObservationFilter, RewardFilter, merge_moments, moments_of
from tune_rl.policies.sequences import to_sequences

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


def test_ppo_clips_only_what_would_gain():
    losses = clipped_surrogate(T([1.5, 0.5, 1.5, 0.5]), T([2.0, 2.0, -2.0, -2.0]), 0.2)
    assert losses.tolist() == pytest.approx([-2.4, -1, 3, 1.6])
    assert value_loss(T([3.0, -3.0]), T([0.0, 0.0]), T([4.0, 4.0]), 1).tolist() == [9, 49]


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


def test_distributions_agree_with_torchs():
    first, second = torch.randn(2, 5, 6, generator=torch.Generator().manual_seed(0))
    dist = torch.distributions

    def normal(inputs):
        return dist.Independent(dist.Normal(inputs[:, :3], inputs[:, 3:].exp()), 1)

    def choices(inputs):
        return dist.Independent(dist.Categorical(logits=inputs.view(5, 2, 3)), 1)

    for ours, theirs in [(Gaussian, normal), (lambda x: Categorical(x, [3, 3]), choices)]:
        actions = theirs(second).mode
        torch.testing.assert_close(ours(first).log_prob(actions), theirs(first).log_prob(actions))
        torch.testing.assert_close(ours(first).entropy(), theirs(first).entropy())
        expected = dist.kl_divergence(theirs(first), theirs(second))
        torch.testing.assert_close(ours(first).kl(ours(second)), expected)


@pytest.mark.parametrize(("kl_target", "factor"), [(1e-12, 1.5), (10, 0.5)])
def test_the_kl_penalty_adapts(build, kl_target, factor):
    result = build("ppo", kl_target=kl_target, lr=0.01).train()  # two train batches
    assert learner_stats(result)["cur_kl_coeff"] == pytest.approx(0.2 * factor**2)


def test_merged_moments_are_those_of_all_rows():
    first, second = np.array([[1.0], [3.0]]), np.array([[5.0], [7.0], [9.0]])
    assert merge_moments(moments_of(first), moments_of(second)).ravel().tolist() == [5, 5, 40]
    assert merge_moments(np.zeros((3, 1)), moments_of(first)).ravel().tolist() == [2, 2, 2]


def test_a_worker_keeps_what_it_has_not_yet_reported():
    driver, worker = ObservationFilter(1), ObservationFilter(1)
    worker(np.float32([[1], [3]]), update=True)
    driver.merge(worker.take_delta())
    worker(np.float32([[5]]), update=True)
    worker.set_moments(driver.moments)
    driver.merge(worker.take_delta())
    assert worker.moments.ravel().tolist() == driver.moments.ravel().tolist() == [3, 3, 8]


def test_rewards_are_scaled_by_the_deviation_of_returns_and_clipped():
    def rows(*rewards):
        no = np.zeros(len(rewards), bool)
        flags = {"terminateds": no, "truncateds": no, "streams": no.astype(int)}
        return {"rewards": np.float32(rewards), **flags}

    assert RewardFilter()(rows(2, 5), gamma=0.5) == pytest.approx([1, 2.5])  # returns 2 and 6
    assert RewardFilter()(rows(*[0] * 99, -1), gamma=0.5)[-1] == -5


def test_sequences_keep_their_order_and_mask_their_padding():
    ends = np.array([0, 0, 0, 1, 0, 1], bool)
    padded = to_sequences({"obs": np.arange(1, 7), "ends": ends, "state_in": np.arange(6)}, 3)
    assert padded["obs"].tolist() == [[1, 2, 3], [4, 0, 0], [5, 6, 0]]
    assert np.array_equal(padded["mask"], padded["obs"] > 0)
    assert padded["state_in"].tolist() == [0, 3, 4]


@pytest.mark.parametrize("shuffle", [True, False])
def test_an_lstm_sees_in_training_what_it_saw_when_acting(build, shuffle):
    """Any step out of order, or padding in the loss, would show as a KL divergence."""
    model = {"use_lstm": True, "max_seq_len": 5}
    trainer = build("ppo", model=model, lr=0, shuffle_sequences=shuffle, env="Pendulum-v1")
    weights = trainer.get_weights()
    weights["default_policy"]["head.0.weight"] *= 1000
    trainer.set_weights(weights)
    assert learner_stats(trainer.train())["kl"] == pytest.approx(0, abs=1e-6)
