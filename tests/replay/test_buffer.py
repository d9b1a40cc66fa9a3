import numpy as np
import pytest

from tests.trainers import run_python, same
from tune_rl import ConfigError
from tune_rl.nn.compiled.random import new_rng
from tune_rl.replay.buffer import PrioritizedReplayBuffer, ReplayBuffer
from tune_rl.replay.shard import ReplayShard


def numbered(start, count, priorities=None):
    rows = {"obs": np.arange(start, start + count)}
    return rows if priorities is None else rows | {"priorities": np.float32(priorities)}


@pytest.mark.parametrize("capacity", [1, 2, 3, 7, 16, 37])
def test_frequencies_match_priorities_after_many_wraps(capacity):
    rng = np.random.default_rng(capacity)
    buffer, priorities = PrioritizedReplayBuffer(capacity, alpha=0.7), np.zeros(0)
    for count in rng.integers(1, 2 * capacity + 1, 100):
        new = rng.uniform(0.1, 5, count)
        buffer.add(numbered(len(priorities), count, new))
        priorities = np.append(priorities, new)
        late = np.unique(rng.integers(0, len(priorities), 5))  # many are overwritten by now
        priorities[late] = rng.uniform(0.1, 5, len(late))
        buffer.update_priorities(late, priorities[late])

    held = priorities[-capacity:] ** 0.7
    batch = buffer.sample(50_000, 0.5, new_rng(0))
    rows = batch["obs"] - (len(priorities) - capacity)
    assert np.array_equal(batch["ids"], batch["obs"])
    assert np.bincount(rows) / 50_000 == pytest.approx(held / held.sum(), abs=1e-3)
    np.testing.assert_allclose(batch["weights"], (held.min() / held[rows]) ** 0.5, rtol=1e-5)


def test_an_update_for_an_overwritten_row_is_dropped():
    buffer = PrioritizedReplayBuffer(2, alpha=1)
    buffer.add(numbered(0, 3, [1, 2, 3]))
    buffer.update_priorities(np.array([0, 1]), np.float32([100, 5]))
    assert buffer.contents()["priorities"].tolist() == [5, 3]


def test_a_new_row_gets_the_highest_priority_and_empty_places_get_none():
    buffer = PrioritizedReplayBuffer(100, alpha=1)
    buffer.add(numbered(0, 2, [1, 4]))
    buffer.add(numbered(2, 1))
    assert np.bincount(buffer.sample(9, 1.0, new_rng(0))["obs"]).tolist() == [1, 4, 4]
    buffer.set_alpha(0.5)
    assert np.bincount(buffer.sample(5, 1.0, new_rng(0))["obs"]).tolist() == [1, 2, 2]


def test_uniform_replay_draws_the_newest_rows_evenly():
    buffer = ReplayBuffer(5)
    for start in range(0, 12, 3):
        buffer.add(numbered(start, 3))
    assert buffer.contents()["obs"].tolist() == [7, 8, 9, 10, 11]
    counts = np.bincount(buffer.sample(50_000, 0.0, new_rng(0))["obs"] - 7)
    assert counts / 50_000 == pytest.approx([0.2] * 5, abs=0.008)


def test_synchronized_replay_gives_all_policies_the_same_steps():
    shard = ReplayShard(10, None, synchronized=True, rng=new_rng(0))
    shard.add({"a": numbered(0, 25), "b": numbered(0, 25)})
    assert same(*shard.replay(20, 0.0).values())
    shard.add({"a": numbered(25, 1)})
    with pytest.raises(ConfigError, match="same number of rows"):
        shard.replay(20, 0.0)


def test_a_shard_imports_no_torch():
    code = "import sys, tune_rl.workers.shard_set; print('torch' in sys.modules)"
    assert run_python(code) == "False"
