"""What a shared replay ships at a budget of 3, beside other ways to spend those steps.

    python benchmarks/sharing.py [--searches 5] [--full] [--agilerl] [--out runs/sharing] [TASK ...]

Each policy plays the same 50 new episodes, and a cell has the mean over the searches. With --full,
a search at budget 32 stands beside them. With --agilerl, so does AgileRL on Gymnasium's tasks.
A second call with the same folder goes on where the first stopped.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from harness import HERE, find_own_tasks, go_offline, measure, print_table, python_of
from study import EPISODES, Player, mean_return

TASKS = {  # algorithm, environment and steps
    "dqn-acrobot": ("dqn", "Acrobot-v1", 6_000),
    "dqn-cartpole": ("dqn", "CartPole-v1", 5_000),
    "apex-lunarlander": ("apex", "LunarLander-v3", 15_000),
    "sac-pendulum": ("sac", "Pendulum-v1", 2_500),
    "dqn-drill": ("dqn", "plant:Drill", 4_000),
    "sac-kettle": ("sac", "plant:Kettle", 2_500),
    "td3-winch": ("td3", "plant:Winch", 2_500),
    "rainbow-fleet": ("rainbow", "fleet:Fleet", 3_000),
}
PUBLIC = ("dqn-acrobot", "dqn-cartpole", "apex-lunarlander", "sac-pendulum")
BUDGET = 3
EPISODES_SEED = 9000
Outcome = dict[str, float]  # the shipped policy's `score`, and the `seconds` that making it took


def played(policy, env: str, started: float) -> Outcome:
    seconds = time.monotonic() - started
    return {"score": mean_return(env, EPISODES_SEED, lambda _: Player(policy)), "seconds": seconds}


def searched(task: str, seed: int, folder: Path, **keys) -> Outcome:
    from tune_rl import load_policy, run_sweep
    from tune_rl.sweep import resume_sweep

    algorithm, env, steps = TASKS[task]
    sweep = {"algorithm": algorithm, "env": env, "timesteps": steps, "seed": seed}
    if task not in PUBLIC:  # so that the budget allows for whole episodes of evaluation
        sweep["config"] = {"horizon": 100}
    started = time.monotonic()
    if (folder / "sweep.json").exists():
        resume_sweep(folder, progress=False)
    else:
        run_sweep(sweep | keys | {"tracking": {"mlflow": False}}, folder, progress=False)
    return played(load_policy(folder / "best"), env, started)


def untuned(task: str, seed: int, times: int) -> Outcome:
    """The default config as the search has it, for so many times the task's steps."""
    from tune_rl import get_trainer
    from tune_rl.search.space.fitting import on_one_core

    algorithm, env, steps = TASKS[task]
    config = {"env": env, "seed": seed, "evaluation_interval": None, "timesteps_per_iteration": 100}
    started = time.monotonic()
    trainer = get_trainer(algorithm)(config=on_one_core(algorithm, config, []))
    while trainer.train()["timesteps_total"] < times * steps:
        pass
    return played(trainer.get_policy(), env, started)


def agilerl(task: str, seed: int) -> Outcome:
    from tune_rl.workers.cluster import usable_cores

    _, env, steps = TASKS[task]
    command = [python_of("agilerl"), HERE / "contestants" / "agile.py", env, BUDGET * steps, seed]
    return measure([*command, EPISODES, EPISODES_SEED], usable_cores())


WAYS: dict[str, Callable[[str, int, Path], Outcome]] = {
    "default": lambda task, seed, _: untuned(task, seed, 1),
    "longer": lambda task, seed, _: untuned(task, seed, BUDGET),
    "separate": lambda *run: searched(*run, budget=BUDGET, share_replay=False),
    "shared": lambda *run: searched(*run, budget=BUDGET, share_replay=True),
    "full": lambda *run: searched(*run, budget=32),
    "agilerl": lambda task, seed, _: agilerl(task, seed),
}


def outcome(out: Path, task: str, seed: int, way: str) -> Outcome:
    saved = out / f"{task}-{seed}-{way}.json"
    if not saved.exists():
        saved.write_text(json.dumps(WAYS[way](task, seed, saved.with_suffix(""))))
    return json.loads(saved.read_text())


def cell(out: Path, task: str, searches: int, way: str) -> str:
    if way == "agilerl" and task not in PUBLIC:
        return ""
    outcomes = [outcome(out, task, seed, way) for seed in range(searches)]
    scores, seconds = ([each[key] for each in outcomes] for key in ("score", "seconds"))
    return (
        f"{fmean(scores):,.0f} ({min(scores):,.0f} to {max(scores):,.0f}), {fmean(seconds):.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--searches", type=int, default=5, help="search seeds for each task")
    parser.add_argument("--full", action="store_true", help="also search at a budget of 32")
    parser.add_argument("--agilerl", action="store_true", help="also run AgileRL")
    parser.add_argument("--out", type=Path, default=Path("runs/sharing"))
    args = parser.parse_args()
    if args.agilerl:
        python_of("agilerl")  # while pip still has the user's own settings
    go_offline()
    (out := args.out.resolve()).mkdir(parents=True, exist_ok=True)
    find_own_tasks()
    left_out = {"full": not args.full, "agilerl": not args.agilerl}
    ways = [way for way in WAYS if not left_out.get(way)]
    rows = (
        [task, *(cell(out, task, args.searches, way) for way in ways)]
        for task in args.tasks or TASKS
    )
    import ray

    from tune_rl.workers.cluster import usable_cores

    with ray.init(
        address="local", num_cpus=usable_cores(), include_dashboard=False, log_to_driver=False
    ):
        print_table(["Task", *ways], rows)


if __name__ == "__main__":
    main()
