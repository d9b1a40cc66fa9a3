"""Replay is saved in pieces, and can be dropped from a saved checkpoint."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from pyarrow.fs import LocalFileSystem

from tests.toys import Noise, Pair
from tests.trainers import same, saved_replay, weights_of
from tune_rl import CheckpointError, load_policy
from tune_rl.checkpoint.folders import check_intact, drop_replay

WIDE = {"env": Noise, "env_config": {"spaces": (spaces.Box(-1, 1, (32,)), spaces.Discrete(2))}}
PIECE_BYTES = 2000


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("tune_rl.optimizers.sync_replay.PIECE_BYTES", PIECE_BYTES)


def pieces_in(checkpoint):
    return sorted(Path(checkpoint).glob("*replay*"))


@pytest.mark.parametrize(
    "settings",
    [
        WIDE,
        WIDE | {"compress_observations": True},
        WIDE | {"frame_stack": 3},
        {"env": Pair, "multiagent": {"policies": ["left", "right"]}},
    ],
    ids=["plain", "compressed", "stacked", "two policies"],
)
def test_a_full_ring_comes_back_from_many_small_files(build, tmp_path, settings):
    original, restored = (build("dqn", buffer_size=100, **settings) for _ in range(2))
    original.train(), original.train()
    restored.restore(saved := original.save(tmp_path))
    kept, back = (each.optimizer.store.contents() for each in (original, restored))
    assert kept.keys() == back.keys()
    assert all(same(kept[key], back[key]) for key in kept)
    assert len(pieces_in(saved)) > 3
    assert max(piece.stat().st_size for piece in pieces_in(saved)) < 3 * PIECE_BYTES


def test_a_smaller_buffer_gets_the_newest_rows(build, tmp_path):
    large, small = build("dqn", **WIDE), build("dqn", buffer_size=20, **WIDE)
    large.train()
    small.restore(large.save(tmp_path))
    kept, back = (saved_replay(each)["default_policy"]["obs"] for each in (large, small))
    np.testing.assert_array_equal(back, kept[-20:])


@pytest.mark.slow
def test_pieces_are_dealt_evenly_among_shards(build, tmp_path):
    alone = build("apex", **WIDE)
    alone.train()
    sharded = build("apex", num_workers=1, optimizer={"num_replay_buffer_shards": 3}, **WIDE)
    sharded.restore(alone.save(tmp_path))
    sizes = [each["rows"] for each in sharded.optimizer.store.shard_stats()]
    assert max(sizes) - min(sizes) <= 1
    kept, back = (saved_replay(each)["default_policy"]["obs"] for each in (alone, sharded))
    assert sorted(kept.tolist()) == sorted(back.tolist())


def test_a_damaged_last_piece_is_found_before_anything_changes(build, tmp_path):
    donor, trainer = build("dqn", **WIDE), build("dqn", seed=1, **WIDE)
    donor.train(), trainer.train()
    weights, rows = weights_of(trainer), saved_replay(trainer)["default_policy"]
    pieces_in(saved := donor.save(tmp_path))[-1].write_bytes(b"")
    with pytest.raises(CheckpointError, match="replay"):
        trainer.restore(saved)
    assert same(weights_of(trainer), weights)
    assert same(saved_replay(trainer)["default_policy"], rows)


def test_without_its_replay_a_checkpoint_acts_and_trains_on(build, tmp_path):
    trainer = build("dqn", num_seeds=2)
    trainer.train()
    saved, weights = trainer.save(tmp_path), weights_of(trainer)
    left_over = pieces_in(saved)[0]
    for _ in range(2):  # the second time, as after a kill
        left_over.touch()
        drop_replay(LocalFileSystem(), saved)
        assert not pieces_in(saved)
        check_intact(Path(saved))
    assert same(load_policy(saved).get_weights(), weights)
    trainer.restore(saved)
    assert not saved_replay(trainer)
    assert trainer.train()["timesteps_total"] == 128


def test_an_old_checkpoint_keeps_its_format_when_its_replay_is_dropped(tmp_path):
    old = Path(__file__).parent / "format_1" / "dqn"
    copy = shutil.copytree(old, tmp_path / "copy")
    drop_replay(LocalFileSystem(), str(copy))
    assert (check_intact(copy)["format_version"], pieces_in(copy)) == (1, [])
    assert same(load_policy(copy).get_weights(), load_policy(old).get_weights())


def test_dropping_the_replay_of_no_checkpoint_is_an_error(tmp_path):
    with pytest.raises(CheckpointError, match="Could not drop the replay"):
        drop_replay(LocalFileSystem(), str(tmp_path))
