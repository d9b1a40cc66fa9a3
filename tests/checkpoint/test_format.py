import json
import pickle
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ray import tune

from tests.trainers import same, saved_replay, weights_of
from tune_rl import CheckpointError, get_trainer, load_policy
from tune_rl.checkpoint import evaluate_checkpoint, read_manifest
from tune_rl.checkpoint.format import write_manifest
from tune_rl.config.dicts import merge

FORMAT_1 = Path(__file__).parent / "format_1"
WEIGHTS = "run0-policy0.safetensors"


@pytest.fixture
def trainer(build):
    trainer = build("dqn")
    trainer.train()
    return trainer


def test_saves_are_numbered_and_a_folder_means_the_newest(trainer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, early = trainer.save("saved"), weights_of(trainer)
    trainer.train()
    second, late = trainer.save(Path("saved")), weights_of(trainer)
    assert [Path(path).name for path in (first, second)] == [f"checkpoint_00000{n}" for n in "01"]
    for source, weights in [
        (first, early),
        ("saved", late),
        (Path("saved/checkpoint_000000"), early),
        (tune.Checkpoint(second), late),
    ]:
        trainer.restore(source)
        assert same(weights_of(trainer), weights)
        assert same(load_policy(source).get_weights(), weights)


def rewrite(folder, name, change):
    (folder / name).write_bytes(change((folder / name).read_bytes()))


def point_outside(folder):
    manifest = read_manifest(folder)
    shutil.copy(folder / WEIGHTS, folder.parent)
    manifest["files"][f"../{WEIGHTS}"] = manifest["files"][WEIGHTS]
    manifest["runs"][0]["policies"]["default_policy"] = f"../{WEIGHTS}"
    write_manifest(folder, manifest)


def link_outside(folder):
    (folder / WEIGHTS).symlink_to((folder / WEIGHTS).rename(folder.parent / WEIGHTS))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: rewrite(f, WEIGHTS, lambda data: data[:-1]), "truncated or altered"),
        (lambda f: rewrite(f, WEIGHTS, lambda data: data[:-1] + b"x"), "truncated or altered"),
        (lambda f: (f / WEIGHTS).unlink(), "missing"),
        (lambda f: rewrite(f, "manifest.json", lambda data: data[:99]), "truncated"),
        (lambda f: rewrite(f, "manifest.json", lambda d: d.replace(b"relu", b"tanh")), "altered"),
        (lambda f: rewrite(f, "manifest.json", lambda data: b"[]"), "not from a tune_rl"),
        (lambda f: (f / "manifest.json").unlink(), "not a tune_rl checkpoint"),
        (lambda f: write_manifest(f, read_manifest(f) | {"format_version": 99}), "newer tune_rl"),
        (shutil.rmtree, "no such folder"),
        (point_outside, "not a file inside"),
        (link_outside, "not a file inside"),
    ],
)
def test_a_damaged_checkpoint_is_refused_and_changes_nothing(trainer, tmp_path, damage, message):
    saved = Path(trainer.save(tmp_path))
    damage(saved)
    trainer.train()
    before = trainer.get_policy().get_state()
    for load in (trainer.restore, load_policy):
        with pytest.raises(CheckpointError, match=message):
            load(saved)
    assert same(before, trainer.get_policy().get_state())


@pytest.mark.parametrize(
    ("algorithm", "changes", "message"),
    [
        ("ppo", {}, "kind 'dqn', but this trainer's is 'ppo'"),
        ("dqn", {"env": "Acrobot-v1"}, "has action space .*2.*, but this trainer's is .*3"),
        ("dqn", {"num_seeds": 2}, "holds 1 seeds"),
        ("dqn", {"observation_filter": "NoFilter"}, "observation_filter 'MeanStdFilter'"),
    ],
)
def test_a_checkpoint_of_something_else_is_refused(
    build, trainer, tmp_path, algorithm, changes, message
):
    with pytest.raises(CheckpointError, match=message):
        build(algorithm, **changes).restore(trainer.save(tmp_path))


def test_no_pickle_is_loaded_and_no_named_module_is_imported(trainer, tmp_path, monkeypatch):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    saved = Path(trainer.save(tmp_path))
    (saved / "_dict_checkpoint.pkl").write_bytes(pickle.dumps(Marker()))
    trainer.restore(tune.Checkpoint(str(saved)))
    (tmp_path / "named.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    manifest = read_manifest(saved)
    manifest["config"]["env"] = "named:Env"
    write_manifest(saved, manifest)
    load_policy(saved)
    with pytest.raises(ValueError, match="never imports code"):
        evaluate_checkpoint(saved)
    assert not (tmp_path / "ran").exists()


def test_a_write_that_runs_out_of_room_leaves_the_previous_checkpoint(trainer, tmp_path):
    trainer.save(tmp_path)
    weights, limits = weights_of(trainer), resource.getrlimit(resource.RLIMIT_FSIZE)
    trainer.train()
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))  # the second file does not fit
    try:
        with pytest.raises(CheckpointError, match="Could not write"):
            trainer.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint_000000"]
    assert same(load_policy(tmp_path).get_weights(), weights)


def test_a_kill_during_a_save_leaves_the_previous_checkpoint(trainer, tmp_path):
    code = """if True:
        import os, sys
        from tests.trainers import small
        from tune_rl import DQNTrainer

        def die_before_the_manifest(event, arguments):
            if event == "open" and str(arguments[0]).endswith("manifest.json"):
                os.kill(os.getpid(), 9)

        trainer = DQNTrainer(config=small("dqn"))
        sys.addaudithook(die_before_the_manifest)
        trainer.save(sys.argv[1])
    """
    trainer.save(tmp_path)
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob(f"*/{WEIGHTS}"))) == 2
    assert same(load_policy(tmp_path).get_weights(), weights_of(trainer))
    assert trainer.save(tmp_path).endswith("checkpoint_000001")


@pytest.mark.parametrize("algorithm", json.loads((FORMAT_1 / "expected.json").read_text()))
def test_format_1_opens_acts_and_trains_on(algorithm):
    """These files stand for users' checkpoints. They are never written again."""
    expected = json.loads((FORMAT_1 / "expected.json").read_text())[algorithm]
    trainer = get_trainer(algorithm)(config=expected["config"])
    trainer.restore(FORMAT_1 / algorithm)
    for policy in (trainer.get_policy(), load_policy(FORMAT_1 / algorithm)):
        info = policy.compute_single_action(expected["obs"], full_fetch=True)[2]
        assert info[expected["output"]] == pytest.approx(expected["values"], abs=1e-4)
    replay = saved_replay(trainer).get("default_policy", {"obs": []})
    assert len(replay["obs"]) == expected["replay_rows"]
    assert trainer.get_policy().num_updates == expected["updates"]
    assert trainer.train()["timesteps_total"] == 128
    trainer.stop()


@pytest.mark.parametrize("name", ["ppo", "rainbow", "sac_filtered", "td3"])
@pytest.mark.parametrize("from_defaults", [False, True])
def test_the_call_that_made_a_format_1_checkpoint_still_restores_it(name, from_defaults, tmp_path):
    """Defaults have changed since. A script may also start from a copy of them."""
    folder = FORMAT_1.with_name("format_1_defaults")
    saved = json.loads((folder / "expected.json").read_text())[name]
    kind, config = get_trainer(saved["algorithm"]), saved["config"]
    config = merge(kind.config_class.defaults(), config) if from_defaults else config
    observations = [gym.make(config["env"]).reset(seed=seed)[0] for seed in range(4)]
    trainer, later = kind(config=config), kind(config=config)
    trainer.restore(folder / name)
    later.restore(trainer.save(tmp_path))
    for acting in (trainer, later, load_policy(folder / name)):
        actions = [acting.compute_single_action(obs) for obs in observations]
        np.testing.assert_allclose(actions, saved["actions"], atol=1e-6)
    assert np.isfinite(later.train()["score"])
    trainer.stop(), later.stop()
