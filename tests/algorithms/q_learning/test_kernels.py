import numpy as np
import pytest
from gymnasium import spaces

from tests.policies.twins import assert_close, assert_same_updates, pick, shake, transitions, twins
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.epsilon_greedy import epsilon_greedy
from tune_rl.policies.replay_policy import n_step_returns


def test_n_step_returns_stop_at_an_end():
    sums, counts, lasts = n_step_returns(
        np.float32([1, 2, 4, 8, 16]), np.bool_([0, 0, 0, 1, 1]), 0.5, 3
    )
    assert sums.tolist() == [3, 6, 8, 8, 16]
    assert counts.tolist() == [3, 3, 2, 1, 1]
    assert lasts.tolist() == [2, 3, 3, 3, 4]


def test_epsilon_greedy_spreads_epsilon_over_the_legal_actions():
    q_values = np.tile(np.float32([0, 2, ILLEGAL, 1]), (100_000, 1))
    actions = epsilon_greedy(q_values, np.full(100_000, 0.3), new_rng(0))
    assert np.bincount(actions) / 100_000 == pytest.approx([0.1, 0.8, 0, 0.1], abs=0.006)
    assert 2 not in actions


@pytest.mark.parametrize("seed", range(42))
def test_the_kernels_equal_torch(seed):
    rng = np.random.default_rng(seed)
    options = {"double_q": pick(rng, True, False), "dueling": pick(rng, True, False)}
    hiddens = pick(rng, [], [5], [32, 7])
    actions, mask_size = spaces.Discrete(rng.integers(1, 7)), 0
    if seed >= 30:
        actions, mask_size = pick(rng, (actions, int(actions.n)), (spaces.MultiDiscrete([2, 3]), 5))
    pair = twins(rng, "dqn", actions, mask_size, hiddens=hiddens, **options)
    shake(rng, pair)  # the target network stays behind
    rows = pick(rng, 1, 5, 64, 130)
    batch = transitions(rng, pair[0], rows) | {"n_steps": np.float32(rng.integers(1, 4, rows))}
    if seed % 2:
        batch["weights"] = np.float32(rng.random(rows))
    values = [policy.learner.q_values(batch["obs"]) for policy in pair]
    assert np.array_equal(*(each == ILLEGAL for each in values))
    assert_close(*({"q": np.where(each == ILLEGAL, 0, each)} for each in values))
    assert_close(*({"errors": policy.td_errors(batch)} for policy in pair))
    assert_same_updates(pair, batch)
