"""Does tuning pay? The default config against three searches' winners, on unseen seeds.

    pip install ".[benchmarks]"
    python benchmarks/study.py [--out runs/study] [TASK ...]

Each search gets about the steps of twelve full trials, over the algorithm's default space. A second
call with the same folder goes on where the first stopped.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from harness import go_offline, print_table

TASKS = {
    "lunarlander": {
        "algorithm": "ppo",
        "env": "LunarLander-v3",
        "timesteps": 204_800,
        "config": {"timesteps_per_iteration": 20_480},
    },
    "acrobot": {
        "algorithm": "apex",
        "env": "Acrobot-v1",
        "timesteps": 60_000,
        "config": {"num_workers": 0, "num_envs_per_worker": 8, "timesteps_per_iteration": 6000},
    },
}
SEARCHES = {
    "Random search": {"trials": 12},
    # Pruning makes its cost vary. The table shows the steps that it took.
    "ASHA with Optuna": {"trials": 24, "scheduler": "asha", "searcher": "optuna"},
    "PBT": {"trials": 12, "scheduler": "pbt"},
}


def rows(task: str, out: Path) -> Iterator[list[str]]:
    from tune_rl import load_sweep, run_sweep
    from tune_rl.sweep import confirm_sweep, resume_sweep

    for index, (search, settings) in enumerate(SEARCHES.items()):
        folder = out / f"{task}-{search.split()[0].lower()}"
        if folder.exists():
            resume_sweep(folder, progress=False)
        else:
            run_sweep(TASKS[task] | settings, folder, progress=False, tracking={"mlflow": False})
        if index == 0:
            first = folder
        else:
            reuse_default_runs(first, folder)
        found = confirm_sweep(folder, top=1, seeds=10, progress=False)["configs"]
        default, winner = sorted(found, key=lambda entry: entry["id"] != "default")
        if index == 0:
            yield [task, "Default config", "", "", shown(default), ""]
        steps = load_sweep(folder).history.groupby("trial")["env_steps"].max().sum()
        beats = winner["probability_of_beating_default"]
        verdict = "tied" if all(e["tied_with_best"] for e in found) else "not tied"
        searched = f"{winner['search_value']:.0f}"
        yield [task, search, f"{steps:,}", searched, shown(winner), f"{beats:.2f}, {verdict}"]


def reuse_default_runs(source: Path, target: Path) -> None:
    """They would repeat bit for bit, so `confirm` is shown them as already trained."""
    journal = Path("confirm", "journal.jsonl")
    if not (target / journal).exists():
        lines = (source / journal).read_text().splitlines(keepends=True)
        kept = [line for line in lines if json.loads(line).get("trial", "default")[:7] == "default"]
        (target / journal).parent.mkdir(exist_ok=True)
        (target / journal).write_text("".join(kept))


def shown(entry: dict) -> str:
    return "{:.0f} ({:.0f} to {:.0f})".format(entry["iqm"], *entry["interval"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: both")
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    args = parser.parse_args()
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    go_offline()
    print_table(
        ["Task", "Config", "Steps", "In search", "Unseen seeds (95%)", "P(beats default)"],
        (row for task in args.tasks or TASKS for row in rows(task, args.out)),
    )


if __name__ == "__main__":
    main()
