"""The policy that `tune-rl run` ships, against one long run of the default config.

    pip install ".[benchmarks]"
    python benchmarks/best_policy.py [--searches 3] [--long-runs 1] [--seconds N] [TASK ...]

All have 3.2 million steps, or with --seconds, the search has that time. Each policy plays the same
new episodes. A second call with the same folder goes on where the first stopped.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from harness import find_own_tasks, go_offline, print_table
from study import searched

TASKS = {  # algorithm and environment
    "ppo-lunarlander": ("ppo", "LunarLander-v3"),
    "ppo-swimmer": ("ppo", "Swimmer-v5"),
    "ppo-hopper": ("ppo", "Hopper-v5"),
    "ppo-halfcheetah": ("ppo", "HalfCheetah-v5"),
    "apex-lunarlander": ("apex", "LunarLander-v3"),
}
STEPS, EPISODES, EPISODE_SEED = 3_200_000, 32, 9000
ANNEALED = {
    "lr_schedule": {"shape": "linear"},
    "train_batch_size": 4096,
    "sgd_minibatch_size": 256,
}


def shipped_score(folder: Path, sweep: dict) -> tuple[float, float]:
    """With the seconds that the sweep took."""
    from tune_rl.checkpoint import evaluate_checkpoint

    file, saved = folder.with_suffix(".json"), folder / "score"
    file.write_text(json.dumps(sweep | {"tracking": {"mlflow": False}}))
    seconds = searched(folder, [file])[1]
    if not saved.exists():
        saved.write_text(str(evaluate_checkpoint(folder / "best", EPISODES, EPISODE_SEED)["score"]))
    return float(saved.read_text()), seconds


def cell(results: list[tuple[float, float]]) -> str:
    scores = [score for score, _ in results]
    each = f" ({', '.join(f'{score:,.0f}' for score in scores)})" if len(scores) > 1 else ""
    return f"{fmean(scores):,.0f}{each}" if scores else ""


def row(task: str, args: argparse.Namespace) -> list[str]:
    algorithm, env = TASKS[task]
    out, sweep = args.out.resolve(), {"algorithm": algorithm, "env": env}
    limit = {"time_budget_s": args.seconds} if args.seconds else {}
    name = f"{task}-{args.seconds}s" if args.seconds else task
    searches = [
        shipped_score(out / f"{name}-{seed}", sweep | limit | {"seed": seed})
        for seed in range(args.searches)
    ]
    rivals = []
    for label, config in (("long", {}), ("annealed", ANNEALED)):
        last_weights = {"evaluation_schedule": [[STEPS, 1]], "timesteps_per_iteration": 50_000}
        one_run = sweep | {"timesteps": STEPS, "space": {}, "config": config | last_weights}
        seeds = range(args.long_runs if algorithm == "ppo" else 0)
        rivals.append(
            [shipped_score(out / f"{task}-{label}-{s}", one_run | {"seed": s}) for s in seeds]
        )
    seconds = f"{fmean(seconds for _, seconds in searches):.0f} s" if searches else ""
    return [task, cell(searches), *map(cell, rivals), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--searches", type=int, default=3, help="search seeds for each task")
    parser.add_argument("--long-runs", type=int, default=1, help="seeds of each long run")
    parser.add_argument("--seconds", type=int, help="a time limit for the search")
    parser.add_argument("--out", type=Path, default=Path("runs/best_policy"))
    args = parser.parse_args()
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    go_offline()
    args.out.mkdir(parents=True, exist_ok=True)
    find_own_tasks()
    print_table(
        ["Task", "The search", "One long run", "That run, annealed", "The search's time"],
        (row(task, args) for task in args.tasks or TASKS),
    )


if __name__ == "__main__":
    main()
