"""What tracking adds to a sweep: ours and Ray's own MLflow and W&B callbacks, against none.

    python benchmarks/tracking.py

The sweep is 16 trials of PPO on CartPole, 51,200 steps and 5 results each, on 2 cores with reused
actors. Each figure is the wall time of a whole process, imports and shutdown included. The MLflow
SQLite store exists beforehand, and W&B is offline. Nothing leaves the machine.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RESULTS = 5
STEPS_PER_RESULT = 10_240
PPO = {
    "env": "CartPole-v1",
    "seed": 0,
    "num_workers": 0,
    "num_envs_per_worker": 8,
    "rollout_fragment_length": 256,
    "train_batch_size": 2048,
    "sgd_minibatch_size": 64,
    "num_sgd_iter": 10,
    "model": {"fcnet_hiddens": [64, 64], "fcnet_activation": "tanh"},
    "timesteps_per_iteration": STEPS_PER_RESULT,
    "min_iter_time_s": 0,
    "evaluation_interval": None,
}
LABELS = {"none": "no tracker", "ours": "tune_rl's two callbacks", "ray": "Ray's two callbacks"}


def callbacks(contestant: str, folder: Path) -> list:
    uri = f"sqlite:///{folder}/mlflow.db"
    if contestant == "ours":
        from tune_rl.tracking import MLflowCallback, WandbCallback

        return [MLflowCallback(uri), WandbCallback("benchmark")]
    if contestant == "ray":
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.air.integrations.wandb import WandbLoggerCallback

        return [
            MLflowLoggerCallback(uri, experiment_name="sweep"),
            WandbLoggerCallback("benchmark", mode="offline"),
        ]
    return []


def sweep(contestant: str, folder: Path, trials: int) -> None:
    from ray import tune

    from tune_rl import PPOTrainer

    chosen = callbacks(contestant, folder)
    import ray

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    rates = [1e-4 * 10 ** (index / trials) for index in range(trials)]
    tune.run(
        PPOTrainer,
        config=PPO | {"lr": tune.grid_search(rates)},
        name="sweep",
        storage_path=str(folder),
        metric="score",
        mode="max",
        stop={"timesteps_total": RESULTS * STEPS_PER_RESULT},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        reuse_actors=True,
        callbacks=chosen,
        verbose=0,
    )


def offline_environment(home: Path) -> dict[str, str]:
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
    dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "RAY_ADDRESS", "MLFLOW_TRACKING_URI")
    return {key: value for key, value in os.environ.items() if key not in dropped} | {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_DISABLE_META": "true",
    }


def timed(contestant: str, trials: int, home: Path) -> float:
    """Seconds for one sweep in a new process. It fails unless the trackers got every trial."""
    folder = Path(tempfile.mkdtemp(dir=home))
    shutil.copy(home / "mlflow.db", folder)
    command = [sys.executable, __file__, "--one", contestant, folder, "--trials", str(trials)]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"The sweep with {LABELS[contestant]} failed:\n{done.stderr[-4000:]}")
    if contestant != "none":
        check_record(contestant, folder, trials)
    return seconds


def check_record(contestant: str, folder: Path, trials: int) -> None:
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
    points = sum(len(client.get_metric_history(run.info.run_id, "timesteps_total")) for run in runs)
    if points != trials * RESULTS:
        sys.exit(f"{LABELS[contestant]} left {points} of {trials * RESULTS} results in MLflow.")
    if contestant == "ours" and len(list(folder.glob("sweep/wandb/offline-run-*"))) != trials + 1:
        sys.exit("W&B lacks runs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3, help="of ours and of no tracker")
    parser.add_argument("--ray-repeats", type=int, default=1, help="of Ray's callbacks")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        sweep(args.one[0], Path(args.one[1]), args.trials)
        return

    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        environment = offline_environment(home)
        os.environ.clear()
        os.environ.update(environment)
        from mlflow import MlflowClient

        MlflowClient(f"sqlite:///{home}/mlflow.db").search_experiments()
        timed("ours", 1, home)  # compiles the kernels and warms the disk cache
        times: dict[str, list[float]] = {}
        # In turn, so that a change in the machine's load falls on both alike.
        for contestant in ["none", "ours"] * args.repeats + ["ray"] * args.ray_repeats:
            times.setdefault(contestant, []).append(timed(contestant, args.trials, home))

    baseline = statistics.median(times["none"])
    print("| Tracking | Median (s) | Added | Runs (s) |\n|---|---|---|---|")
    for contestant, seconds in times.items():
        median, each = statistics.median(seconds), ", ".join(f"{s:.1f}" for s in seconds)
        print(f"| {LABELS[contestant]} | {median:.1f} | {median / baseline - 1:+.0%} | {each} |")


if __name__ == "__main__":
    main()
