"""Ape-X's untuned bandit beside fixed distributions of epsilons, on tasks no portfolio has seen.

    python benchmarks/exploration.py [--seeds 10] [--out runs/exploration] [TASK ...]
    python benchmarks/exploration.py --speed

A second call with the same folder goes on where the first stopped.
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import find_own_tasks, go_offline, print_table
from study import mean_return, trained_score

find_own_tasks()

TASKS = {  # with their steps. The first eight are sparse.
    "quests:Patrol": 40_000,
    "quests:Kiln": 40_000,
    "quests:Mine": 40_000,
    "quests:Balloon": 40_000,
    "quests:Desert": 40_000,
    "quests:Dive": 40_000,
    "quests:Flywheel": 40_000,
    "MountainCar-v0": 80_000,
    "Acrobot-v1": 30_000,
    "CartPole-v1": 30_000,
    "plant:Drill": 30_000,
    "LunarLander-v3": 80_000,
}
FIXED = {
    "Ladder": {},
    "High ladder": {"base": 0.9, "alpha": 8},
    "Constant 0.1": {"distribution": "constant", "base": 0.1},
    "Half held": {"hold": 100, "held_share": 0.5},
    "All held": {"hold": 100},
}
BANDIT = {"type": "AdaptiveEpsilonGreedy"}
LOCAL = {"num_workers": 0, "num_envs_per_worker": 8}
FIRST_SEED = 9000


def score(out: Path, task: str, name: str, exploration: dict, seed: int) -> float:
    saved = out / f"{task.replace(':', '-')}-{name}-{seed}.json"
    if not saved.exists():
        config = LOCAL | {"env": task, "exploration_config": exploration}
        saved.write_text(json.dumps(trained_score("apex", config, TASKS[task], seed)))
    return json.loads(saved.read_text())


def random_play(task: str) -> float:
    import numpy as np

    rng = np.random.default_rng(0)
    return mean_return(task, FIRST_SEED, lambda env: lambda *_: rng.integers(env.action_space.n))


def row(task: str, seeds: range, out: Path, pool: ProcessPoolExecutor) -> list[str]:
    from scipy.stats import mannwhitneyu

    runs = {
        name: [pool.submit(score, out, task, name, exploration, seed) for seed in seeds]
        for name, exploration in (FIXED | {"Bandit": BANDIT}).items()
    }
    scores = {name: [run.result() for run in each] for name, each in runs.items()}
    means = {name: statistics.mean(each) for name, each in scores.items()}
    floor, best = random_play(task), max(means[name] for name in FIXED)
    shortfall = (best - means["Bandit"]) / (best - floor)
    p_value = mannwhitneyu(scores["Bandit"], scores["Ladder"], alternative="greater").pvalue
    shown = (f"{mean:,.4g}" for mean in (floor, *means.values()))
    return [task, *shown, f"{shortfall:.0%}", f"{p_value:.3f}"]


def speed_ratio(rounds: int = 30) -> float:
    """The bandit's steps a second over the ladder's. They take turns, so that drift hits both."""
    from tune_rl import ApexTrainer

    config = LOCAL | {"env": "CartPole-v1", "seed": 0, "evaluation_interval": None}
    trainers = [ApexTrainer(config=config | {"exploration_config": each}) for each in ({}, BANDIT)]
    ratios = []
    for _ in range(rounds):
        seconds = []
        for trainer in trainers:
            started = time.process_time()
            trainer.train()
            seconds.append(time.process_time() - started)
        ratios.append(seconds[0] / seconds[1])
    return statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--speed", action="store_true", help="compare steps a second instead")
    parser.add_argument("--out", type=Path, default=Path("runs/exploration"))
    args = parser.parse_args()
    go_offline()
    if args.speed:
        print(f"The bandit keeps {speed_ratio():.1%} of the ladder's steps a second.")
        return
    args.out.mkdir(parents=True, exist_ok=True)
    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    columns = ["Task", "Random play", *FIXED, "Bandit", "Short of the best", "p, above the ladder"]
    with ProcessPoolExecutor() as pool:
        print_table(columns, (row(task, seeds, args.out, pool) for task in args.tasks or TASKS))


if __name__ == "__main__":
    main()
