"""What a shared replay ships at a budget of 3, beside other ways to spend those steps.

    python benchmarks/sharing.py [--searches 5] [--full] [--out runs/sharing] [TASK ...]

Each policy plays the same 50 new episodes. With --full, a search at budget 32 stands beside them.
A second call with the same folder goes on where the first stopped.
"""

import argparse
import json
import os
from pathlib import Path

from harness import HERE, go_offline, print_table
from study import Player, mean_return, searched

TASKS = {  # algorithm, environment and steps
    "dqn-acrobot": ("dqn", "Acrobot-v1", 15_000),
    "dqn-drill": ("dqn", "plant:Drill", 8_000),
    "dqn-mountaincar": ("dqn", "MountainCar-v0", 20_000),
    "apex-lunarlander": ("apex", "LunarLander-v3", 30_000),
    "sac-pendulum": ("sac", "Pendulum-v1", 4_000),
    "sac-kettle": ("sac", "plant:Kettle", 3_000),
    "td3-winch": ("td3", "plant:Winch", 3_000),
}
BUDGET = 3
EPISODES_SEED = 9000


def shipped(folder: Path, sweep: dict) -> float:
    from tune_rl import load_policy

    file = folder.with_suffix(".json")
    file.write_text(json.dumps(sweep | {"tracking": {"mlflow": False}}))
    searched(folder, [file])
    policy = load_policy(folder / "best")
    return mean_return(sweep["env"], EPISODES_SEED, lambda env: Player(policy))


def row(task: str, seed: int, out: Path, full: bool) -> list[str]:
    algorithm, env, steps = TASKS[task]
    sweep = {"algorithm": algorithm, "env": env, "timesteps": steps, "seed": seed}
    ways = {
        "shared": {"budget": BUDGET, "share_replay": True},
        "separate": {"budget": BUDGET, "share_replay": False},
        "longer": {"timesteps": BUDGET * steps, "space": {}, "config": {"num_workers": 0}},
    }
    ways["longer"]["config"] |= {"evaluation_schedule": [[BUDGET * steps, 1]]}
    if full:
        ways["full"] = {"budget": 32}
    scores = [shipped(out / f"{task}-{seed}-{name}", sweep | way) for name, way in ways.items()]
    return [f"{task}, seed {seed}", *(f"{score:,.1f}" for score in scores)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--searches", type=int, default=5, help="search seeds for each task")
    parser.add_argument("--full", action="store_true", help="also search at a budget of 32")
    parser.add_argument("--out", type=Path, default=Path("runs/sharing"))
    args = parser.parse_args()
    go_offline()
    (out := args.out.resolve()).mkdir(parents=True, exist_ok=True)
    os.chdir(HERE.parent / "searches")  # for its plants
    columns = ["Task", "Shared", "Separate", "The default, three times as long"]
    tasks, seeds = args.tasks or TASKS, range(args.searches)
    rows = (row(task, seed, out, args.full) for seed in seeds for task in tasks)
    print_table(columns + ["Budget 32"] * args.full, rows)


if __name__ == "__main__":
    main()
