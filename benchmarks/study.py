"""Does tuning pay? The default config against three searches' winners, on unseen seeds.

    pip install ".[benchmarks]"
    python benchmarks/study.py [--out runs/study] [TASK ...]

Each search gets the steps of twelve full trials, over a widened default space. A second call with
the same folder goes on where the first stopped.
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
        "trials": 24,  # for ASHA: enough to use up the budget
        "config": {"timesteps_per_iteration": 20_480},
    },
    "acrobot": {
        "algorithm": "apex",
        "env": "Acrobot-v1",
        "timesteps": 60_000,
        "trials": 48,
        "config": {"num_workers": 0, "num_envs_per_worker": 8, "timesteps_per_iteration": 6000},
    },
}
# The default spaces leave out the parts of these ranges that the study finds to be of no use.
WIDER = {"ppo": {"lr": (1e-4, 3e-3), "gamma": (0.95, 0.999)}, "apex": {"lr": (1e-4, 3e-3)}}
FULL_TRIALS = 12
SEARCHES = {
    "Random search": {"trials": FULL_TRIALS},
    "ASHA with Optuna": {"scheduler": "asha", "searcher": "optuna"},
    "PBT": {"trials": FULL_TRIALS, "scheduler": "pbt"},
}


def rows(task: str, out: Path) -> Iterator[list[str]]:
    from tune_rl import load_sweep, run_sweep
    from tune_rl.analysis.statistics import are_tied
    from tune_rl.search import default_space
    from tune_rl.sweep import confirm_sweep, resume_sweep

    algorithm, timesteps = TASKS[task]["algorithm"], TASKS[task]["timesteps"]
    space = default_space(algorithm, timesteps, **WIDER[algorithm])
    shared = TASKS[task] | {"space": space, "tracking": {"mlflow": False}}
    for index, (search, settings) in enumerate(SEARCHES.items()):
        folder = out / f"{task}-{search.split()[0].lower()}"
        if folder.exists():
            resume_sweep(folder, progress=False)
        else:
            run_sweep(shared | settings, folder, progress=False)
        if index == 0:
            first = folder
        else:
            reuse_default_runs(first, folder)
        sweep = load_sweep(folder)
        steps = sweep.history.groupby("trial")["env_steps"].max()
        if settings.get("scheduler") == "asha":  # its cost varies, so trials past the budget go
            steps = steps[steps.cumsum() <= FULL_TRIALS * timesteps]
        place, best = next(each for each in enumerate(sweep.trials.index) if each[1] in steps)
        found = confirm_sweep(folder, top=place + 1, seeds=10, progress=False)["configs"]
        by_id = {entry["id"]: entry for entry in found}
        default, winner = by_id["default"], by_id[best]
        if index == 0:
            yield [task, "Default config", "", "", shown(default), ""]
        beats = winner["probability_of_beating_default"]
        verdict = "tied" if are_tied(winner["values"], default["values"]) else "not tied"
        spent, searched = f"{steps.sum():,}", f"{winner['search_value']:.0f}"
        yield [task, search, spent, searched, shown(winner), f"{beats:.2f}, {verdict}"]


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
