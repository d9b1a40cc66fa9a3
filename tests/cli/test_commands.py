import contextlib
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from tests.sweep.small import small_sweep
from tune_rl.cli import main
from tune_rl.records.reader import read_journal

COMMAND = [sys.executable, "-m", "tune_rl.cli"]
FORMAT_1 = Path(__file__).parent.parent / "sweep" / "format_1"


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def modules_after(*arguments):
    """What the command prints in a new process, and the modules that it has then imported."""
    code = (
        "import sys; from tune_rl.cli import main; main(standalone_mode=False);"
        "ray = sys.modules.get('ray'); assert not (ray and ray.is_initialized());"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    *printed, modules = subprocess.check_output(command, text=True).splitlines()
    return "\n".join(printed), set(modules.split())


def test_help_imports_nothing_heavy():
    printed, modules = modules_after("--help")
    assert "confirm" in printed
    assert not modules & {"ray", "torch", "numpy", "pydantic", "mlflow", "rich", "yaml"}


@pytest.mark.parametrize("verb", main.commands)
def test_every_verb_has_an_example(verb):
    assert f"  tune-rl {verb} " in invoke(verb, "--help").output.partition("Example")[2]


def test_check_prints_trials_resources_and_schedules_without_starting_ray():
    printed, _ = modules_after(
        "check", "--algorithm", "Ape-X", "--env", "CartPole-v1", "--trials", 5
    )
    for part in ("Trials: 5,", "1 CPU a trial", "t003", "Learning rate, by step", "Epsilon over"):
        assert part in printed


def test_evaluate_needs_no_ray():
    printed, modules = modules_after("evaluate", FORMAT_1, "--episodes", 3)
    assert "over 3 episodes" in printed
    assert "ray" not in modules


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Give a sweep file"),
        (["run", "missing.yaml"], "missing.yaml: cannot be read"),
        (["run", "--algorithm", "pop", "--env", "CartPole-v1"], "Did you mean 'ppo'"),
        (["check", "--algorithm", "ppo", "--env", "x", "--trials", "1.5"], "positive whole"),
        (["resume", "."], "holds no sweep"),
        (["extend", "nowhere"], "holds no sweep"),
        (["confirm", ".", "--seeds", "1"], "seeds: must be from 2"),
        (["evaluate", "nowhere"], "nowhere"),
        (["sync", "."], "holds no sweep"),
        (["train", "."], "holds no sweep"),
        (["export", "nowhere"], "nowhere"),
        (["run", "--env", "CartPole-v1", "--import", "absent.py"], "absent.py"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments)
    assert result.exit_code == 2
    assert message in result.output
    assert not list(tmp_path.iterdir())


def test_a_finished_sweep_ends_with_a_leaderboard(tmp_path):
    result = invoke("resume", shutil.copytree(FORMAT_1, tmp_path / "my sweep"))
    assert result.exit_code == 0
    assert all(part in result.output for part in ("2 finished", "t000", "t001", "Best: "))
    assert f"tune-rl confirm '{tmp_path / 'my sweep'}'" in result.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause", "line"),
    [("nan", "DivergenceError", "Tracebacks"), ("typo", "AttributeError", "    return self.obs")],
)
def test_when_no_trial_succeeds_the_cause_is_shown_and_the_status_is_1(
    local_ray, tmp_path, fault, cause, line
):
    sweep = small_sweep({"env_config": {"fault": fault}}, trials=1, max_retries=0)
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    result = invoke("run", tmp_path / "sweep.json", "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert re.search(f"t000 failed: .*{cause}.*\n(  File .*small.py.*\n)?{line}", result.stdout)


MY_CODE = """
import functools
import torch
from my_rules import LENGTH
import gymnasium
from tune_rl import ModelCatalog, register_env

class Encoder(torch.nn.Module):
    def __init__(self, observation_space, action_space, num_outputs):
        super().__init__()
        self.layer = torch.nn.Linear(4, num_outputs)

    @functools.cached_property
    def gain(self):
        return 1.0

    def forward(self, observations):
        return self.gain * self.layer(observations)

register_env("short", lambda config: gymnasium.make("CartPole-v1", max_episode_steps=LENGTH()))
ModelCatalog.register_custom_model("mine", Encoder)
"""


@pytest.mark.slow
def test_a_users_environment_and_model_run_on_a_joined_cluster(local_ray, tmp_path):
    import ray

    (tmp_path / "my_code.py").write_text(MY_CODE)
    (tmp_path / "my_rules.py").write_text("def LENGTH():\n    return 5\n")
    config = {"num_workers": 1, "model": {"custom_model": "mine"}}
    sweep = small_sweep(config, env="short", imports="my_code.py", trials=1, timesteps=100)
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    address = ray.get_runtime_context().gcs_address
    out = tmp_path / "out"
    subprocess.run(
        [*COMMAND, "run", tmp_path / "sweep.json", "--out", out, "--address", address], check=True
    )
    assert json.loads((out / "summary.json").read_text())["best"]["score"] == 5
    printed, _ = modules_after("evaluate", out / "best", "--import", tmp_path / "my_code.py")
    assert "Mean return 5.00" in printed


GOALS = """
from tests.toys import Counter
from tune_rl import EpisodeCallbacks

class Goal(Counter):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": self.length == 2}

class Steps(EpisodeCallbacks):
    def on_episode_end(self, *, episode, **kwargs):
        episode.custom_metrics["brevity"] = -episode.length
"""


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["evaluation/success_rate", "custom_metrics/brevity_mean"])
def test_a_success_rate_or_a_users_own_metric_ranks_trials(local_ray, tmp_path, metric):
    (tmp_path / "goals.py").write_text(GOALS)
    space = {"env_config.length": {"grid": [3, 2, 4]}}
    config = {"callbacks": "goals:Steps", "evaluation_config": {"training_only": []}}
    sweep = small_sweep(config, env="goals:Goal", metric=metric, space=space)
    (tmp_path / "sweep.json").write_text(json.dumps(sweep | {"trials": 1, "timesteps": 100}))
    try:
        result = invoke("run", tmp_path / "sweep.json", "--out", tmp_path / "out")
    finally:
        sys.modules.pop("goals", None)
    assert "Best: t001" in result.output


@pytest.mark.slow
def test_minigrid_needs_no_python_file(tmp_path):
    wrappers = ["minigrid.wrappers:ImgObsWrapper", {"TimeLimit": {"max_episode_steps": 5}}]
    config = {"wrappers": wrappers, "num_workers": 1, "evaluation_config": {}}
    sweep = small_sweep(config, env="minigrid:MiniGrid-Empty-5x5-v0", trials=1, timesteps=100)
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    subprocess.run([*COMMAND, "run", "sweep.json", "--out", "out"], check=True, cwd=tmp_path)
    printed, _ = modules_after("evaluate", tmp_path / "out", "--import", "minigrid.wrappers")
    assert "mean length 5.0" in printed


def stop_when_held(tmp_path, stop_signal):
    """Runs the sweep until its environment stands still, and stops it. Returns what it printed."""
    with (tmp_path / "log").open("w") as log:
        command = [*COMMAND, "run", tmp_path / "sweep.json", "--out", tmp_path / "out"]
        process = psutil.Popen(command, stdout=log, stderr=log)
    while not (tmp_path / "held").exists():
        assert process.poll() is None, (tmp_path / "log").read_text()
        time.sleep(0.05)
    children = process.children(recursive=True)
    process.send_signal(stop_signal)
    (tmp_path / "flag").unlink()
    assert process.wait() == (130 if stop_signal == signal.SIGINT else -signal.SIGKILL)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    return (tmp_path / "log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheduler", "stop_signal"),
    [("asha", signal.SIGKILL), ("pbt", signal.SIGKILL), ("pbt", signal.SIGINT)],
)
def test_a_stopped_sweep_resumes_and_finishes(local_ray, tmp_path, scheduler, stop_signal):
    out = tmp_path / "out"
    hold = {"asha": "after a finish", "pbt": "after an exploit"}[scheduler]
    env_config = {"hold": hold, "flag": str(tmp_path / "flag"), "folder": str(out)}
    sweep = small_sweep({"env_config": env_config}, scheduler=scheduler, timesteps=2000)
    if scheduler == "asha":  # one trial that learns, then some that cannot
        space = {"lr": {"grid": [1e-2, 0, 1e-9, 2e-9]}}
        sweep |= {"space": space, "trials": 1, "max_concurrent_trials": 1}
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    (tmp_path / "flag").touch()

    printed = stop_when_held(tmp_path, stop_signal)
    if stop_signal == signal.SIGINT:
        assert printed.endswith(f"Interrupted. Go on with: tune-rl resume {out}\n")
        assert "interrupted" in (out / "summary.json").read_text()
    before = read_journal(out).trials
    points = {name: t.restart_point() for name, t in before.items() if t.status == "interrupted"}
    lines_before = (out / "journal.jsonl").read_text().count("\n")

    assert invoke("resume", out).exit_code == 0
    after = read_journal(out).trials
    events = [json.loads(line) for line in (out / "journal.jsonl").read_text().splitlines()]
    summary = json.loads((out / "summary.json").read_text())
    assert sorted(trial["id"] for trial in summary["trials"]) == sorted(after)
    assert any(checkpoint for checkpoint, _ in points.values())
    for name, trial in before.items():
        new = [event for event in events[lines_before:] if event.get("trial") == name]
        new = [event for event in new if event["event"] != "policy_score"]
        if name not in points:
            assert (new, after[name].status) == ([], trial.status)
            continue
        checkpoint, config = points[name]
        assert new[0]["config"] == config
        steps = checkpoint.result.timesteps if checkpoint else 0
        assert new[1]["metrics"]["timesteps_total"] == steps + 100
    if scheduler == "asha":
        # Only the rungs from before the stop can prune the second trial.
        assert before["t000"].status == "finished"
        assert [trial.status for trial in after.values()] == ["finished"] + ["pruned"] * 3
    else:
        assert any(config != before[name].initial_config for name, (_, config) in points.items())
        assert [trial.status for trial in after.values()] == ["finished"] * 3
        exploits = [sum(len(t.exploits) for t in trials.values()) for trials in (before, after)]
        assert exploits[1] > exploits[0]


@pytest.mark.slow
def test_a_killed_search_over_algorithms_and_tasks_repeats_no_run(local_ray, tmp_path):
    out = tmp_path / "out"
    env_config = {"hold": "after a finish", "flag": str(tmp_path / "flag"), "folder": str(out)}
    sweep = {
        "algorithm": ["dqn", "ppo"],
        "tasks": [{"env": "tests.sweep.small:Sign", "env_config": {"scale": s}} for s in (1, 9)],
        "timesteps": 1000,
        "budget": 22,
        "points": [{"lr": 0.0123}],
        "tracking": {"mlflow": False},
        "config": {"env_config": env_config, "train_batch_size": 64, "model.fcnet_hiddens": [8]},
    }
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    (tmp_path / "flag").touch()
    stop_when_held(tmp_path, signal.SIGKILL)
    before = read_journal(out).trials
    assert {trial.status for trial in before.values()} == {"finished", "interrupted"}

    assert "Expect a score of" in invoke("resume", out).output
    after = read_journal(out)
    for name, trial in before.items():
        assert trial.status == "interrupted" or after.trials[name].steps_spent == trial.steps_spent
    assert {trial.status for trial in after.trials.values()} == {"finished"}
    assert after.trials["t000-task1"].config["lr"] == 0.0123
    assert after.steps_spent <= 23_000  # a run that is repeated from its checkpoint costs more
