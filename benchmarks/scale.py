"""Whether time and memory stay flat as a run and a sweep grow, and what Ape-X's parts cost.

python benchmarks/scale.py [soak] [sweeps] [costs]
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import go_offline, hardware, measure, print_table

APEX = {
    "env": "CartPole-v1",
    "seed": 0,
    "num_workers": 3,
    "num_envs_per_worker": 8,
    "rollout_fragment_length": 50,
    "train_batch_size": 512,
    "training_intensity": 4,
    "evaluation_interval": None,
}


def soak() -> None:
    from tune_rl import ApexTrainer

    trainer = ApexTrainer(config=APEX | {"timesteps_per_iteration": 100_000})
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def rows():
        first = None
        for millions in range(1, 11):
            for _ in range(10):
                trainer.train()
            # Proportional sizes, so that Ray's shared object store counts once.
            size = sum(p.memory_full_info().pss for p in processes if p.is_running()) / 1e6
            first = first or size
            yield [f"{millions} million", f"{size:.0f} MB", f"{size / first - 1:+.1%}"]

    print_table(["Steps", "All processes", "Change"], rows())
    trainer.stop()


def one_sweep(trials: int) -> None:
    """Start-up is left out: time and memory count from the end of the tenth trial."""
    import threading

    from tune_rl import load_sweep, run_sweep

    config = {"train_batch_size": 512, "evaluation_duration": 2}
    sweep = {"algorithm": "ppo", "env": "CartPole-v1", "timesteps": 2048, "config": config}
    sizes, done = {}, threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            sizes[time.time()] = psutil.Process().memory_info().rss

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        run_sweep(sweep, folder, trials=trials, progress=False, tracking={"mlflow": False})
        done.set()
        ends = sorted(trial.end_time for trial in load_sweep(folder).ranked)
    early, late = (sizes[min(sizes, key=lambda t: abs(t - end))] for end in (ends[9], ends[-1]))
    each = {"ms": 1000 * (ends[-1] - ends[9]), "kb": (late - early) / 1000}
    print(json.dumps({key: total / (trials - 10) for key, total in each.items()}))


def sweeps() -> None:
    command = [sys.executable, Path(__file__).resolve(), "--trials"]
    runs = ((trials, measure([*command, trials], 2)) for trials in (50, 500))
    rows = ([trials, f"{run['ms']:.0f} ms", f"{run['kb']:.0f} kB"] for trials, run in runs)
    print_table(["Trials", "Time for each", "Driver's memory for each"], rows)


def costs() -> None:
    """CPU time, which does not depend on how many processes share the cores."""
    import os

    import ray

    from tune_rl import ApexTrainer

    trainer = ApexTrainer(config=APEX | {"timesteps_per_iteration": 200_000})
    actors = [*trainer.workers.remote_workers(), *trainer.optimizer.shards.group.actors]
    pids = ray.get([actor.__ray_call__.remote(lambda _: os.getpid()) for actor in actors])
    learner = trainer.optimizer.learner._thread.native_id

    def counters() -> dict[str, float]:
        result = trainer.train()
        *workers, shard = (sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)
        learning = next(
            t.user_time + t.system_time for t in psutil.Process().threads() if t.id == learner
        )
        return {
            "Worker": sum(workers),
            "Driver": time.process_time() - learning,
            "Shard": shard,
            "Learner": learning,
            "fragment": result["timesteps_total"] / 400,
            "batch": result["info"]["num_steps_trained"] / 512,
        }

    first, last = counters(), counters()
    spent = {key: last[key] - first[key] for key in first}
    units = {"Worker": "fragment", "Driver": "fragment", "Shard": "batch", "Learner": "batch"}
    rows = (
        [
            part,
            f"{1000 * spent[part] / spent[unit]:.2f} ms a {unit}",
            f"{spent['Worker'] / spent[part]:.0f}",
        ]
        for part, unit in units.items()
    )
    print_table(["Part", "CPU time", "Workers that fill one core of it"], rows)
    trainer.stop()


def main() -> None:
    parts = {part.__name__: part for part in (costs, sweeps, soak)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default: all")
    parser.add_argument("--trials", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    go_offline()
    if args.trials:
        one_sweep(args.trials)
        return
    print(hardware())
    for name in args.parts or parts:
        print()
        parts[name]()


if __name__ == "__main__":
    main()
