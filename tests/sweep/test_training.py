import json

import pytest
from ray import tune

from tests.sweep.small import small_sweep
from tune_rl import ConfigError, load_policy, register_algorithms
from tune_rl.records.reader import read_journal
from tune_rl.sweep import resume_sweep, train_policy
from tune_rl.tracking import JournalCallback


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"env": "CartPole-v1"}, "does not say which algorithm it is for"),
        ({"algorithm": "ppo"}, "env: is required"),
        ({"algorithm": "ppo", "env": "CartPole-v1", "gama": 1}, "gama: unknown key"),
        (small_sweep(), "is a sweep. Run it with: tune-rl run"),
        ([1], "must hold keys and values"),
    ],
)
def test_a_file_that_cannot_be_trained_says_why(tmp_path, content, message):
    (tmp_path / "config.json").write_text(json.dumps(content))
    with pytest.raises(ConfigError, match=f"config.json: .*{message}"):
        train_policy(tmp_path / "config.json", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("source", "seed", "used"), [("", None, 1), ("best_config.json", 7, 7)])
def test_a_winner_is_trained_longer_on_a_new_seed(finished, tmp_path, source, seed, used):
    winner = json.loads((finished / "best_config.json").read_text())
    out = tmp_path / "final"
    summary = train_policy(finished / source, out, timesteps=1200, seed=seed, progress=False)
    (trial,) = summary["trials"]
    assert (trial["timesteps_total"], trial["config"]["seed"]) == (1200, used)
    assert trial["config"]["lr"] == winner["lr"]
    assert trial["config"]["exploration_config"] == {"epsilon_timesteps": 30_000}
    assert load_policy(out / "best").compute_single_action([0.5] * 4) in (0, 1)
    assert resume_sweep(out, progress=False) == summary


@pytest.mark.slow
def test_the_winner_of_a_run_by_name_is_trained_with_its_schedule_stretched(local_ray, tmp_path):
    register_algorithms()
    config = {"env": "CartPole-v1", "train_batch_size": 64, "seed": 4, "evaluation_interval": None}
    tune.run(
        "PPO",
        config=config | {"lr": 0.01, "lr_schedule": {"steps": 256}, "num_envs_per_worker": 1},
        stop={"timesteps_total": 256},
        callbacks=[JournalCallback(tmp_path / "first")],
        storage_path=str(tmp_path / "tune"),
        verbose=0,
    )
    with pytest.raises(ConfigError, match="Give --algorithm"):
        train_policy(tmp_path / "first")
    out = tmp_path / "final"
    train_policy(tmp_path / "first", out, timesteps=1024, algorithm="ppo", progress=False)
    (trial,) = read_journal(out).trials.values()
    assert trial.config["seed"] == 5
    rates = [
        result.value("info/learner/default_policy/learner_stats/cur_lr") for result in trial.results
    ]
    assert rates[7] == pytest.approx(0.005, abs=0.0007)
    assert (out / "mlflow.db").exists()
