"""Trains the best recorded configs on new seeds. It goes on where it was stopped.

    python benchmarks/landscapes/repeat.py ppo --configs 12 --seeds 1 --skip walker cheetah

Repeat r of config n trains with seed 1000 r + n.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

from build import REPEAT_STRIDE, REPEATS, first_order
from record import csv_row, read_configs, read_curves, table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm")
    parser.add_argument("--configs", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--skip", nargs="+", default=[], help="tasks to leave out")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    algorithm, configs = options.algorithm, read_configs(options.algorithm)
    done, tasks = read_curves(algorithm, REPEATS), table(algorithm)[0]
    missing = [
        (algorithm, task, seed, configs[number])
        for repeat in range(1, options.seeds + 1)
        for number in first_order(algorithm)[: options.configs]
        for task in tasks
        if (task, seed := REPEAT_STRIDE * repeat + number) not in done and task not in options.skip
    ]
    if not missing:
        return
    REPEATS.mkdir(exist_ok=True)
    with ProcessPoolExecutor(options.processes) as pool:
        for row in pool.map(csv_row, *zip(*missing, strict=True)):
            with (REPEATS / f"{algorithm}.csv").open("a") as file:
                print(row, file=file)


if __name__ == "__main__":
    main()
