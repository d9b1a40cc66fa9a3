import numpy as np
import pytest

from tune_rl.replay.shared import SharedRows


def rows(stream, rewards, end=None):
    """Each row's observation is its reward, and its next one that plus a half."""
    rewards = np.array(rewards, np.float32)
    last = np.arange(len(rewards)) == len(rewards) - 1
    return {
        "obs": rewards[:, None],
        "actions": np.zeros(len(rewards), np.int64),
        "rewards": rewards,
        "new_obs": rewards[:, None] + 0.5,
        "terminateds": last & (end == "terminated"),
        "truncateds": last & (end == "truncated"),
        "streams": np.full(len(rewards), stream),
    }


def test_returns_follow_an_episode_past_other_members_rows_and_end_with_it():
    shared = SharedRows(100)
    for part in (rows(1, [1, 2]), rows(2, [100], "truncated"), rows(1, [4], "terminated")):
        shared.add(part)
    shared.add(rows(1, [8]))
    shared.add(rows(2, [200]))
    found = shared.transitions(np.arange(5), n_step=3, gamma=0.5)
    assert found["rewards"].tolist() == [1 + 2 / 2 + 4 / 4, 2 + 4 / 2, 100, 4, 8]
    assert found["n_steps"].tolist() == [3, 2, 1, 1, 1]
    assert found["new_obs"].ravel().tolist() == [4.5, 4.5, 100.5, 4.5, 8.5]
    assert found["terminateds"].tolist() == [True, True, False, True, False]
    assert shared.transitions(np.arange(1), n_step=2, gamma=1.0)["rewards"].tolist() == [3]


@pytest.mark.parametrize("capacity", [3, 7, 50])
def test_no_return_takes_in_a_row_that_has_overwritten_its_own(capacity):
    rng, shared, history = np.random.default_rng(capacity), SharedRows(capacity), []
    for _ in range(60):
        stream, count = int(rng.integers(3)), int(rng.integers(1, 9))
        rewards = rng.integers(1, 9, count).tolist()
        shared.add(rows(stream, rewards))
        history += [(stream, reward) for reward in rewards]
        ids = np.arange(shared.added - len(shared), shared.added)
        own = ([r for s, r in history[i:] if s == history[i][0]] for i in ids)
        expected = [sum(rewards[:4]) for rewards in own]
        assert shared.transitions(ids, 4, 1.0)["rewards"].tolist() == expected
        assert shared.since(0, ["rewards"])["rewards"].tolist() == [
            r for _, r in history[-capacity:]
        ]
