import json
import shutil
import subprocess
import sys
import time

import gymnasium as gym
import mlflow
import pytest

from tests.imitation.test_imitation import OBSERVATIONS, logs
from tests.sweep.small import counted_steps, small_sweep
from tune_rl import load_policy, load_sweep, run_sweep
from tune_rl.checkpoint import read_manifest
from tune_rl.records.reader import read_journal
from tune_rl.sweep import confirm_sweep, explain_sweep, resume_sweep, train_policy

pytestmark = pytest.mark.slow
SIGN = {"algorithm": "ppo", "env": "tests.sweep.small:Sign", "tracking": {"mlflow": False}}


def accuracy(checkpoint):
    policy = load_policy(checkpoint)
    return sum(policy.compute_single_action(obs) == (obs[0] > 0) for obs in OBSERVATIONS) / 200


def test_a_search_beats_a_poor_controller_says_so_and_counts_its_steps(local_ray, tmp_path):
    (counts := tmp_path / "counts").mkdir()
    sweep = SIGN | {"config": {"env_config": {"count_in": str(counts)}}, "total_timesteps": 100_000}
    start = "tests.sweep.small:poor_rule"
    summary = run_sweep(sweep, out := tmp_path / "out", start_from=start, progress=False)
    assert counted_steps(counts) == summary["steps_spent"] <= 100_000
    advice = summary["recommendation"]
    assert "more than your controller" in advice["text"]
    assert advice["policy_score"] > advice["checks"]["baseline_score"] + 2
    assert {"start_from" in trial["config"] for trial in summary["trials"]} == {True, False}
    assert accuracy(out / "best") > 0.9


class Opposite(gym.RewardWrapper):
    """Training learns from this reward, and scores leave it out."""

    def reward(self, reward):
        return -reward


def test_the_start_ships_everywhere_if_training_spoils_it(local_ray, tmp_path):
    config = {"wrappers": ["tests.sweep.test_starting:Opposite"], "lr": 0.02, "warmup_timesteps": 0}
    config |= {
        "clip_param": 1.0,
        "kl_coeff": 0.0,
        "train_batch_size": 256,
        "evaluation_interval": 99,
    }
    sweep = SIGN | {"config": config, "space": {}, "timesteps": 5000, "tracking": {}}
    start = logs(tmp_path / "logs.npz")
    summary = run_sweep(sweep, out := tmp_path / "out", start_from=start, progress=False)
    advice = summary["recommendation"]
    assert summary["trials"][0]["score"] < 2  # of 10
    assert "No run has beaten the starting policy" in advice["text"]
    assert advice["timesteps"] == 0
    assert advice["policy_score"] > 8
    assert min(accuracy(out / "best"), accuracy(load_sweep(out).best_checkpoint)) > 0.9
    client = mlflow.MlflowClient(f"sqlite:///{out}/mlflow.db")
    ids = [each.experiment_id for each in client.search_experiments()]
    [run] = client.search_runs(ids, "tags.`tune_rl.trial_id` = 't000'")
    assert accuracy(client.download_artifacts(run.info.run_id, "checkpoints/best")) > 0.9


def test_it_resumes_after_a_kill_once_its_start_has_gone_and_it_has_moved(finished, tmp_path):
    sweep = small_sweep({"env_config": {"wait_s": 0.005}}, start_from=str(finished), trials=4)
    del sweep["config"]["model"]
    (file := tmp_path / "sweep.json").write_text(json.dumps(sweep))
    command = [sys.executable, "-m", "tune_rl.cli", "run", file, "--out", out := tmp_path / "out"]
    with subprocess.Popen(command) as process:
        while not list(out.glob("trials/*/checkpoint_*/manifest.json")):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    weights = load_policy(finished / "best").get_state()
    shutil.rmtree(finished)
    summary = resume_sweep(out := out.rename(tmp_path / "moved"), progress=False)
    assert [trial["status"] for trial in summary["trials"]] == ["finished"] * 4
    start = load_policy(out / "start" / "dqn").get_state()
    assert (start["average/head.0.weight"] == weights["average/head.0.weight"]).all()


def test_later_commands_go_on_from_the_same_start(local_ray, tmp_path):
    sweep = SIGN | {"timesteps": 1024, "trials": 2, "storage": f"file://{tmp_path}/storage"}
    start = logs(tmp_path / "logs.npz")
    run_sweep(sweep, out := tmp_path / "out", start_from=start, progress=False)
    (tmp_path / "logs.npz").unlink()
    confirm_sweep(out, top=1, seeds=2, progress=False)
    explain_sweep(out, budget=6, keys="lr", progress=False)
    runs = read_journal(out).trials.values()
    assert all(run.last("score") > 7 for run in runs if run.role.stage != "explain")
    assert all(run.config["start_from"].startswith("file://") for run in runs)
    train_policy(out, final := tmp_path / "final", progress=False)
    assert read_manifest(final / "start" / "ppo")["counters"]["timesteps_total"] == 0
    assert accuracy(final / "best") > 0.9
