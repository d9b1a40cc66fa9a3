"""Records the learning curves of many configs on many tasks. It goes on where it was stopped.

    python benchmarks/landscapes/record.py ppo --drawn 48 --crossovers 24

The first configs are drawn from the algorithm's wide space, the next may be borrowed from a
related algorithm's portfolio, and the rest are crossovers of the best so far.
With `pqn.grids`, it takes that algorithm's space for small images, and MinAtar's games.
Config n trains with seed n, and all are evaluated on the same starts.
"""

import argparse
import csv
import json
import math
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
from filelock import FileLock
from proposals import borrowed, crossovers, drawn
from tasks import GRID_TASKS, TASKS

from tune_rl import DivergenceError, get_trainer
from tune_rl.config.dicts import nest
from tune_rl.config.ranges import Range
from tune_rl.sampling.evaluation import Evaluator
from tune_rl.search.space.priors import search_prior_of

CURVES = Path(__file__).parent / "curves"
# When a run is evaluated and for how long, both as shares of its steps.
EVALUATIONS = ((0.2, 0.02), (0.5, 0.02), (0.75, 0.02), (1.0, 0.15))
# Slow learners train for a task's steps divided by this.
SHORTENED = {"apex": 2, "rainbow": 2, "sac": 5, "td3": 5, "apex_td3": 5}
# Options that make a run several times as slow. A search may still sample them or move there.
DEAR = {"model.fcnet_hiddens": [256, 256], "num_envs_per_worker": 1, "training_intensity": 128.0}
GENERATION = 8  # crossovers that are made before their results are taken into account


def search_prior_named(name):
    algorithm, _, grids = name.partition(".")
    return search_prior_of(algorithm, on_grids=bool(grids))


def tasks_of(name):
    return GRID_TASKS if name.endswith(".grids") else TASKS


def read_configs(algorithm):
    path = CURVES / f"{algorithm}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def read_curves(algorithm, folder=CURVES):
    """The scores by (task, seed). They are NaN from where a run diverged."""
    path = folder / f"{algorithm}.csv"
    rows = csv.reader(path.read_text().splitlines()) if path.exists() else []
    return {(task, int(number)): list(map(float, scores)) for task, number, _, *scores in rows}


def table(algorithm):
    """The tasks, and the last scores [task, config] of the configs that ran on all of them."""
    curves = read_curves(algorithm)
    tasks = [task for task in tasks_of(algorithm) if (task, 0) in curves]
    count = 0
    while all((task, count) in curves for task in tasks):
        count += 1
    return tasks, np.array([[curves[task, n][-1] for n in range(count)] for task in tasks])


def merits(scores, others=None):
    """Final scores [task, config] on one scale: 0 at a task's median or below, 1 at its best.

    With `others`, it gives those on that scale.
    """
    final = np.nan_to_num(scores, nan=-np.inf)
    median, best = np.median(final, axis=1)[:, None], final.max(axis=1)[:, None]
    floor = np.where(
        median < best, median, np.quantile(final, 0.1, axis=1, method="higher")[:, None]
    )
    final = final if others is None else np.nan_to_num(others, nan=-np.inf)
    return np.clip((final - floor) / np.maximum(best - floor, 1e-9), 0, 1)


def rounded(values):
    return {key: float(f"{v:.4g}") if isinstance(v, float) else v for key, v in values.items()}


def needs_box(prior):
    return "tau" in prior.ranges


def takes_box(task):
    return isinstance(task.make(False).action_space, gym.spaces.Box)


def train(algorithm, prior, values, task, seed):
    learns_q_values = any(key.startswith("exploration_config.") for key in prior.ranges)
    discrete = not needs_box(prior) and (learns_q_values or task.discrete)
    steps = task.steps // SHORTENED.get(algorithm, 1)
    values = prior.base | prior.for_steps(values, steps)
    for key in list(values):
        if key.endswith("schedule.final_scale"):
            values[key.replace("final_scale", "steps")] = steps
    if discrete or not takes_box(task):
        values = {
            key: values[key] for key in values if key not in ("noise_correlation", "initial_std")
        }
    config = nest(values) | {
        "env": lambda _: task.make(discrete),
        "seed": seed,
        "num_workers": 0,
        "evaluation_interval": None,
        "timesteps_per_iteration": steps // 40,
    }
    trainer = get_trainer(algorithm.removesuffix(".grids"))(config=config)
    local = trainer.workers.local
    wide = local.config.updated({"num_envs_per_worker": 8})
    evaluator, scores, done = Evaluator(wide, config["env"], local.policies), [], 0
    try:
        for point, (share, length) in enumerate(EVALUATIONS):
            while done < steps * share:
                done = trainer.train()["timesteps_total"]
            episodes = evaluator.play_for(round(steps * length), point)
            scores.append(np.mean([episode.total_reward for episode in episodes]))
    except DivergenceError:
        scores += [math.nan] * (len(EVALUATIONS) - len(scores))
    trainer.stop()
    return scores


def csv_row(algorithm, task, seed, values):
    warnings.simplefilter("ignore")
    started = time.process_time()
    scores = train(
        algorithm, search_prior_named(algorithm), values, tasks_of(algorithm)[task], seed
    )
    seconds = f"{time.process_time() - started:.2f}"
    return ",".join([task, str(seed), seconds, *(f"{score:.4g}" for score in scores)])


def record(algorithm, tasks, pool):
    done = read_curves(algorithm)
    missing = [
        (algorithm, task, number, values)
        for number, values in enumerate(read_configs(algorithm))
        for task in tasks
        if (task, number) not in done
    ]
    for row in pool.map(csv_row, *zip(*missing, strict=True)):
        with (CURVES / f"{algorithm}.csv").open("a") as file:
            print(row, file=file)


def affordable(ranges):
    return ranges | {
        key: Range("choice", tuple(option for option in ranges[key].values if option != dear))
        for key, dear in DEAR.items()
        if key in ranges
    }


def next_configs(algorithm, ranges, options):
    known = read_configs(algorithm)
    if not known:
        return drawn(ranges, options.drawn)
    if (left := options.drawn + options.borrowed - len(known)) > 0:
        return borrowed(ranges, search_prior_named(options.lender).portfolio[:left])
    count = min(max(left + options.crossovers, 0), GENERATION)
    return list(crossovers(ranges, known, table(algorithm)[1], count))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm")
    parser.add_argument("--drawn", type=int, default=48)
    parser.add_argument("--borrowed", type=int, default=0)
    parser.add_argument("--lender", default="dqn", help="whose portfolio is borrowed from")
    parser.add_argument("--crossovers", type=int, default=24)
    parser.add_argument(
        "--tasks", nargs="+", choices=TASKS | GRID_TASKS, help="default: all that suit"
    )
    options = parser.parse_args()
    algorithm, prior = options.algorithm, search_prior_named(options.algorithm)
    suited = [
        name
        for name, task in tasks_of(algorithm).items()
        if takes_box(task) or not needs_box(prior)
    ]
    tasks = options.tasks or suited
    with FileLock(CURVES / f".{algorithm}.lock", timeout=0), ProcessPoolExecutor() as pool:
        record(algorithm, tasks, pool)
        while configs := next_configs(algorithm, affordable(prior.ranges), options):
            with (CURVES / f"{algorithm}.jsonl").open("a") as file:
                file.writelines(json.dumps(rounded(values)) + "\n" for values in configs)
            record(algorithm, tasks, pool)


if __name__ == "__main__":
    main()
