"""Real trainers' checkpoints and policies, as they come back out of the trackers."""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import requests
from PIL import Image
from ray import tune

import tune_rl
from tests.records.journals import Driver
from tests.tracking.readback import READERS, assert_whole, mlflow_runs
from tests.tracking.servers import Server
from tests.tracking.toys import send
from tune_rl.records.reader import read_journal
from tune_rl.search import asha, epsilon_space, lr_schedule_space
from tune_rl.tracking import MLflowCallback, TrackerError, WandbCallback, sync

OBSERVATIONS = np.random.default_rng(0).normal(scale=0.5, size=(50, 4)).astype(np.float32)


def actions_of(checkpoint):
    policy = tune_rl.load_policy(checkpoint)
    return [int(policy.compute_single_action(observation)) for observation in OBSERVATIONS]


@pytest.fixture(scope="module")
def synced(tmp_path_factory, empty_store):
    """The folder of a sweep of one DQN iteration, sent twice. Its checkpoint is `saved`."""
    folder = tmp_path_factory.mktemp("sweep")
    shutil.copy(empty_store, folder)
    # An environment that only the driver knows, which therefore has to make the GIF.
    tune_rl.register_env("RenderedPole", lambda _: gym.make("CartPole-v1", render_mode="rgb_array"))
    config = {"env": "RenderedPole", "seed": 0, "learning_starts": 100}
    trainer = tune_rl.DQNTrainer(config | {"timesteps_per_iteration": 500})
    driver = Driver(folder)
    driver.start("a", config)
    driver.journal.result("a", trainer.train())
    driver.journal.checkpoint("a", trainer.save(folder / "saved"))
    trainer.stop()
    driver.end("a")
    driver.close()
    send("mlflow", folder)
    sync(folder, {"mlflow": {"gif": True}})
    return folder


def test_the_model_is_logged_once_holds_no_pickle_and_acts_as_the_policy(synced, monkeypatch):
    import mlflow
    import pandas as pd

    folder, checkpoint = synced, synced / "saved"
    runs, uri = mlflow_runs(folder), f"sqlite:///{folder}/mlflow.db"
    assert len(mlflow.MlflowClient(uri).search_logged_models(["1"])) == 1
    artifacts = [path for path in (folder / "mlartifacts").rglob("*") if path.is_file()]
    assert not [
        path
        for path in artifacts
        if path.read_bytes()[:1] == b"\x80" and path.suffix != ".safetensors"
    ]
    assert not [path for path in artifacts if "replay" in path.name and path.suffix != ".py"]
    assert "gamma" in json.loads(runs["a"].files["full_config.json"].read_text())
    with Image.open(runs["a"].files["best.gif"]) as gif:
        assert gif.n_frames > 1

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # loading adds the model's code
    expected = actions_of(checkpoint)
    assert len(set(expected)) == 2
    for address in (runs[""].facts["model_uri"], f"runs:/{runs['a'].id}/model"):
        model = mlflow.pyfunc.load_model(address)
        assert model.predict(OBSERVATIONS).tolist() == expected
    mlflow.clear_active_model()
    assert model.predict(pd.DataFrame(OBSERVATIONS)).tolist() == expected
    assert model.predict({"default_policy": OBSERVATIONS}) == {"default_policy": expected}
    with pytest.raises(ValueError, match=r"batch of observations of shape \(4,\)"):
        model.predict(OBSERVATIONS[0])


def test_mlflow_reads_the_same_requirements_from_each_of_the_models_files(synced):
    from mlflow import pyfunc
    from mlflow.utils.environment import _PythonEnv

    (description,) = synced.rglob("MLmodel")
    model = description.parent
    requirements = Path(pyfunc.get_model_dependencies(str(model))).read_text().split()
    assert f"numpy=={np.__version__}" in requirements
    conda = _PythonEnv.from_conda_yaml(pyfunc.get_model_dependencies(str(model), "conda"))
    virtualenv = _PythonEnv.from_yaml(model / "python_env.yaml")
    assert conda.dependencies == requirements
    assert virtualenv.dependencies == ["-r requirements.txt"]
    assert conda.python == virtualenv.python == platform.python_version()


def test_a_gif_that_cannot_be_made_is_reported_and_costs_nothing_else(folder):
    driver = Driver(folder)
    driver.run("a", 1)
    driver.close()
    with pytest.raises(TrackerError, match="no checkpoint of a tune_rl trainer to play"):
        sync(folder, {"mlflow": {"gif": True}})
    assert_whole(mlflow_runs(folder), folder)


@pytest.mark.slow
def test_mlflow_serves_the_model(synced, monkeypatch):
    folder, checkpoint = synced, synced / "saved"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
    model = mlflow_runs(folder)[""].facts["model_uri"]
    server = Server("models", "serve", "-m", model, "--env-manager", "local", cwd=folder)
    try:
        server.start()
        request = {"inputs": OBSERVATIONS.tolist()}
        answer = requests.post(f"{server.url}/invocations", json=request, timeout=300)
    finally:
        server.stop()
    assert answer.json() == {"predictions": actions_of(checkpoint)}


@pytest.mark.slow
def test_the_model_is_a_few_files_and_needs_only_them_and_its_requirements(synced):
    (description,) = synced.rglob("MLmodel")
    assert sum(path.is_file() for path in description.parent.rglob("*")) <= 10
    script = """if True:
        import sys
        for name in ("ray", "wandb", "optuna", "rich"):
            sys.modules[name] = None  # which makes importing it fail
        import mlflow.pyfunc
        mlflow.pyfunc.load_model(sys.argv[1]).predict([[0.0] * 4])
        from tune_rl.algorithms.lookup import config_class, policy_class
        from tune_rl.registry import ALGORITHMS
        for name in ALGORITHMS:
            config_class(name), policy_class(name)
        ours = [module for name, module in sys.modules.items() if name.startswith("tune_rl.")]
        print(all("/tune_rl/model-" in module.__file__ for module in ours))
    """
    command = [sys.executable, "-c", script, description.parent]
    done = subprocess.run(command, capture_output=True, text=True, cwd=synced, timeout=400)
    assert done.stdout == "True\n", done.stderr
    again = subprocess.run(command, capture_output=True, text=True, cwd=synced, timeout=400)
    assert (again.stdout, "compiling kernels" in again.stderr) == ("True\n", False)


def test_databricks_gets_a_signature_and_needs_a_path_for_the_experiment(synced):
    from tune_rl.tracking.mlflow.model import signature_for

    signature = signature_for(synced / "saved")
    assert (signature.inputs.inputs[0].shape, signature.outputs.inputs[0].shape) == ((-1, 4), (-1,))
    assert signature.inputs.numpy_types() == [np.float32]
    MLflowCallback("databricks", experiment_name="/Users/me/rl")
    with pytest.raises(tune_rl.ConfigError, match="Databricks needs a path"):
        MLflowCallback("databricks://profile")


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_an_apex_sweep_shows_its_schedules_and_its_checkpoints_act(folder, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.chdir(folder)
    config = {"env": "CartPole-v1", "num_workers": 0, "num_envs_per_worker": 8}
    analysis = tune.run(
        tune_rl.ApexTrainer,
        config=config | lr_schedule_space(steps=6_000) | epsilon_space(),
        metric="score",
        mode="max",
        num_samples=2,
        stop={"timesteps_total": 6_000},
        scheduler=asha(max_timesteps=6_000),
        reuse_actors=True,
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        callbacks=[MLflowCallback("sqlite:///mlflow.db"), WandbCallback("apex", gif=True)],
        name="sweep",
        storage_path=str(folder.parent),
        verbose=0,
    )

    for read in READERS.values():
        runs = read(folder)
        assert_whole(runs, folder)
        (best,) = (run for run in runs.values() if run.is_best)
        trial = read_journal(folder).trials[best.facts["trial_id"]]
        key = "info/learner/default_policy/learner_stats/cur_lr"
        rates = [(result.timesteps, result.metrics[key]) for result in trial.results]
        assert best.series["learning_rate"] == rates
        assert sum(key.startswith("info/epsilon_per_worker/") for key in best.series) == 8
        (original,) = (t.checkpoint.path for t in analysis.trials if t.trial_id == trial.id)
        kept = best.files["checkpoints/best/manifest.json"].parent
        assert actions_of(kept) == actions_of(original)
    assert "best.gif" in best.files

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    run_id = mlflow_runs(folder)[""].facts["best_run_id"]
    download = client.download_artifacts(run_id, "checkpoints/final", str(folder.parent))
    assert actions_of(download) == actions_of(original)
