"""The policy that `tune-rl run` ships, against other ways to spend the same steps.

    pip install ".[benchmarks]" minigrid popgym
    pip install flappy-bird-gymnasium gymnasium-robotics mo-gymnasium
    python benchmarks/best_policy.py [--ways search,long,annealed] [--seeds 3] [TASK ...]

- search: the search for the best policy.
- resumed: that search with a quarter of the steps, and two resumes that each double them.
- long, annealed: one run of the default config; with a falling rate and, for PPO, larger batches.
- fixed: the search for the best config, at its default budget.

Each policy plays the same new episodes. A second call with the same folder goes on where the first
stopped.
"""

import argparse
import importlib
import json
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from harness import find_own_tasks, go_offline, print_table
from study import run_command, searched


class Task(NamedTuple):
    algorithm: str
    env: str
    steps: int = 3_200_000
    config: dict | None = None


GRID_ONLY, LIMITED = {"wrappers": ["minigrid.wrappers:ImgObsWrapper"]}, {"horizon": 1000}
NO_LIDAR = LIMITED | {"env_config": {"use_lidar": False}}
ONE_REWARD = {
    "env_config": {"disable_env_checker": True},
    "wrappers": ["mo_gymnasium.wrappers:LinearReward"],
}
TASKS = {
    "ppo-lunarlander": Task("ppo", "LunarLander-v3"),
    "ppo-swimmer": Task("ppo", "Swimmer-v5"),
    "ppo-hopper": Task("ppo", "Hopper-v5"),
    "ppo-halfcheetah": Task("ppo", "HalfCheetah-v5"),
    "apex-lunarlander": Task("apex", "LunarLander-v3"),
    # These were chosen after the search's design was fixed.
    "ppo-flappybird": Task("ppo", "flappy_bird_gymnasium:FlappyBird-v0", config=NO_LIDAR),
    "ppo-pusher": Task("ppo", "Pusher-v5", 1_600_000),
    "ppo-repeatprevious": Task("ppo", "popgym:popgym-RepeatPreviousEasy-v0", 640_000),
    "apex-fourroom": Task("apex", "mo_gymnasium:four-room-v0", 1_600_000, ONE_REWARD),
    "apex-taxi": Task("apex", "Taxi-v4", 960_000),
    "sac-pointmaze": Task("sac", "gymnasium_robotics:PointMaze_UMaze-v3", 240_000),
    # These have too few steps for the task.
    "ppo-bipedalwalker": Task("ppo", "BipedalWalker-v3", 256_000),
    "ppo-seaquest": Task("ppo", "minatar:MinAtar/Seaquest-v1", 256_000, LIMITED),
    "ppo-doorkey": Task("ppo", "minigrid:MiniGrid-DoorKey-5x5-v0", 128_000, GRID_ONLY),
    "apex-lavagap": Task("apex", "minigrid:MiniGrid-LavaGapS5-v0", 64_000, GRID_ONLY),
    "apex-breakout": Task("apex", "minatar:MinAtar/Breakout-v1", 96_000, LIMITED),
    "sac-lunarlander": Task("sac", "LunarLanderContinuous-v3", 64_000),
}
EPISODES, EPISODE_SEED, DEFAULT_BUDGET = 32, 9000, 32
LARGE_BATCHES = {"train_batch_size": 4096, "sgd_minibatch_size": 256}
WAYS = ("search", "resumed", "long", "annealed", "fixed")


def sweep_of(task: Task, way: str) -> dict:
    config = dict(task.config or {})
    sweep = {"algorithm": task.algorithm, "env": task.env, "tracking": {"mlflow": False}}
    if way in ("search", "resumed"):
        sweep["total_timesteps"] = task.steps // (4 if way == "resumed" else 1)
    elif way == "fixed":
        sweep["timesteps"] = task.steps // DEFAULT_BUDGET
    else:
        sweep |= {"timesteps": task.steps, "space": {}}
        config |= {"num_workers": 0, "timesteps_per_iteration": task.steps // 64}
        config["evaluation_schedule"] = [[task.steps, 1]]  # so that the last weights ship
    if way == "annealed":
        config["lr_schedule"] = {"shape": "linear"}
        config |= LARGE_BATCHES if task.algorithm == "ppo" and task.steps > 10**6 else {}
    return sweep | {"config": config}


def played(folder: Path) -> float:
    from tune_rl.checkpoint import evaluate_checkpoint

    if not (saved := folder / "score").exists():
        saved.write_text(str(evaluate_checkpoint(folder / "best", EPISODES, EPISODE_SEED)["score"]))
    return float(saved.read_text())


def shipped_score(out: Path, name: str, way: str, seed: int) -> float:
    task = TASKS[name]
    folder = out / (f"{name}-{seed}" if way == "search" else f"{name}-{way}-{seed}")
    (file := folder.with_suffix(".json")).write_text(json.dumps(sweep_of(task, way)))
    spent = searched(folder, [file, "--seed", seed])[0]["steps_spent"]
    for total in (task.steps // 2, task.steps) if way == "resumed" else ():
        if spent < 0.75 * total:
            run_command("resume", folder, "--total-timesteps", total)
    if ":" in task.env:  # which a checkpoint does not import by itself
        importlib.import_module(task.env.partition(":")[0])
    return played(folder)


def cell(scores: list[float]) -> str:
    places = 2 if max(map(abs, scores)) < 10 else 0
    each = ", ".join(f"{score:,.{places}f}" for score in scores)
    return f"{fmean(scores):,.{places}f} ({each})" if len(scores) > 1 else each


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--ways", default="search,long,annealed", help=f"of {', '.join(WAYS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/best_policy"))
    args = parser.parse_args()
    ways = args.ways.split(",")
    if unknown := set(args.tasks) - set(TASKS) or set(ways) - set(WAYS):
        parser.error(f"there is no {', '.join(unknown)}")
    go_offline()
    (out := args.out.resolve()).mkdir(parents=True, exist_ok=True)
    find_own_tasks()

    def row(name: str) -> list[str]:
        seeds = range(args.seeds)
        return [name, *(cell([shipped_score(out, name, way, s) for s in seeds]) for way in ways)]

    print_table(["Task", *ways], map(row, args.tasks or TASKS))


if __name__ == "__main__":
    main()
