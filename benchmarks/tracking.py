"""What tracking adds to a sweep: ours and Ray's own MLflow and W&B callbacks, against none.

    python benchmarks/tracking.py [--repeats 5]

Each figure is the wall time of a whole process that runs the sweep workload of speed.py. The
MLflow SQLite store exists beforehand, and W&B is offline.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import HERE, go_offline, hardware, measure, print_table

sys.path.append(str(HERE / "contestants"))
from common import SWEEP_RESULTS, SWEEP_TRIALS
from ours import sweep

LABELS = {
    "none": "None",
    "idle": "A callback that does nothing",  # for which Tune imports MLflow and W&B all the same
    "ours": "tune_rl's two callbacks",
    "ray": "Ray's two callbacks",
}


def callbacks(contestant: str) -> list:
    uri = f"sqlite:///{Path.cwd()}/mlflow.db"
    if contestant == "idle":
        from ray import tune

        return [tune.Callback()]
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


def timed(contestant: str, store: Path) -> float:
    """Seconds for one sweep. It fails unless the trackers got every trial."""
    from mlflow import MlflowClient

    folder = Path(tempfile.mkdtemp(dir=store.parent))
    shutil.copy(store, folder)
    seconds = measure(
        [sys.executable, Path(__file__).resolve(), "--one", contestant], 2, cwd=folder
    )
    if contestant in ("ours", "ray"):
        client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
        runs = client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
        series = [client.get_metric_history(run.info.run_id, "timesteps_total") for run in runs]
        if sum(map(len, series)) != SWEEP_TRIALS * SWEEP_RESULTS:
            sys.exit(f"{LABELS[contestant]} left results out of MLflow.")
    if contestant == "ours" and len(list(folder.glob("sweep/wandb/offline-*"))) <= SWEEP_TRIALS:
        sys.exit("W&B lacks runs.")
    return seconds["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--skip-ray", action="store_true", help="leave out Ray's callbacks")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    args = parser.parse_args()
    go_offline()
    if args.one:
        sweep(callbacks(args.one))
        return

    from mlflow import MlflowClient

    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "mlflow.db")
        MlflowClient(f"sqlite:///{store}").search_experiments()
        measure([sys.executable, HERE / "contestants" / "ours.py", "first-results"], 2)
        # In an order that gives none an edge while the machine's speed drifts.
        there = ["none", "idle", "ours"]
        turns = ((there + there[::-1]) * args.repeats)[: len(there) * args.repeats]
        for contestant in turns + ["ray"] * (not args.skip_ray):
            times.setdefault(contestant, []).append(timed(contestant, store))
    medians = {contestant: statistics.median(runs) for contestant, runs in times.items()}
    print(f"{hardware()}\n")
    print_table(
        ["Tracking", "Median", "Added", "Each run, in order"],
        (
            [
                LABELS[name],
                f"{median:.1f} s",
                f"{median / medians['none'] - 1:+.0%}",
                ", ".join(f"{seconds:.1f}" for seconds in times[name]),
            ]
            for name, median in medians.items()
        ),
    )


if __name__ == "__main__":
    main()
