"""What the default configs reach with no tuning, in 100,000 steps, on each of 5 seeds.

    python benchmarks/defaults.py [ALGORITHM ...]

On a plant, that is the cost above its optimal controller's on the same starts.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

from harness import find_own_tasks, go_offline, print_table
from study import mean_return, trained_score

find_own_tasks()

STEPS, SEEDS = 100_000, range(9000, 9005)
ENVS = {  # the drill's actions are discrete
    "ppo": ["Pendulum-v1", "plant:Kettle", "plant:Winch", "plant:Drill"],
    "sac": ["plant:Kettle", "plant:Winch"],
    "td3": ["plant:Kettle", "plant:Winch"],
}


def outcome(algorithm: str, env: str, seed: int) -> str:
    score = trained_score(algorithm, {"env": env}, STEPS, seed)
    if not env.startswith("plant:"):
        return f"{score:,.0f}"
    optimum = mean_return(env, seed, lambda plant: lambda *_: plant.optimal_action())
    return f"{score / optimum - 1:.1%}"


def main() -> None:
    go_offline()
    with ProcessPoolExecutor() as pool:
        runs = {
            f"{algorithm}, {env}": [pool.submit(outcome, algorithm, env, seed) for seed in SEEDS]
            for algorithm in sys.argv[1:] or ENVS
            for env in ENVS[algorithm]
        }
        rows = ([name, *(run.result() for run in each)] for name, each in runs.items())
        print_table(["Task", *map(str, SEEDS)], rows)


if __name__ == "__main__":
    main()
