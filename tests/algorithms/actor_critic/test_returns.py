import numpy as np
import pytest

from tune_rl.algorithms.actor_critic.returns import generalized_advantages, vtrace


def floats(*values):
    return np.array(values, np.float32)


def flags(*values):
    return np.array(values, bool)


def test_gae_on_hand_computed_numbers():
    # The TD errors are 1 + 2 - 2, 2 + 0 - 4 and 3 + 5 - 6; each step back multiplies by 0.25.
    advantages = generalized_advantages(
        floats(1, 2, 3), floats(2, 4, 6), floats(4, 0, 10), flags(0, 1, 1), 0.5, 0.5
    )
    assert advantages.tolist() == [0.5, -2, 2]


@pytest.mark.parametrize("seed", range(10))
def test_vtrace_equals_the_sum_in_the_paper(seed):
    rng = np.random.default_rng(seed)
    rewards, values, next_values = rng.normal(size=(3, 12)).astype(np.float32)
    ratios = rng.lognormal(size=12).astype(np.float32)
    ends = np.append(rng.random(11) < 0.25, True)
    next_values[:-1] = np.where(ends[:-1], next_values[:-1], values[1:])
    gamma, lambda_, clip_rho, clip_pg_rho = *rng.uniform(0.5, 1, 2), *rng.uniform(1, 2, 2)

    errors = np.minimum(ratios, clip_rho) * (rewards + gamma * next_values - values)
    decays = gamma * lambda_ * np.minimum(ratios, 1)
    expected = np.array(
        [
            values[s] + sum(decays[s:t].prod() * errors[t] for t in range(s, s + last + 1))
            for s, last in ((s, ends[s:].argmax()) for s in range(12))
        ]
    )
    next_targets = np.where(ends, next_values, np.roll(expected, -1))
    gains = np.minimum(ratios, clip_pg_rho) * (rewards + gamma * next_targets - values)

    targets, advantages = vtrace(
        rewards, values, next_values, ratios, ends, gamma, lambda_, clip_rho, clip_pg_rho
    )
    assert targets == pytest.approx(expected, abs=1e-5)
    assert advantages == pytest.approx(gains, abs=1e-5)
