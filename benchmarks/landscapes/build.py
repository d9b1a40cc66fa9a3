"""Rebuilds each algorithm's portfolio from its recorded curves, in seconds.

python benchmarks/landscapes/build.py
"""

import json

import numpy as np
from record import CURVES, merits, read_configs, read_curves, search_prior_named, table

REPEATS, REPEAT_STRIDE = CURVES / "repeats", 1000  # see repeat.py
STEADINESS = 0.2
KEPT_SHARE = 2 / 3  # the rest did so badly that a new sample is the better bet
FEWEST_KEPT = 6  # to fill a default search's opening


def greedy_order(merit, steadiness=0.0):
    """Each next config most raises the mean over tasks of the best so far.

    `merit` is [task, config]. A config's own mean counts too, by `steadiness`: with so few
    seeds, being best on one task is often luck.
    """
    order, best = [], np.zeros((len(merit), 1))
    for _ in range(merit.shape[1]):
        gain = (np.maximum(merit - best, 0) + (steadiness + 1e-6) * merit).mean(axis=0)
        gain[order] = -1
        order.append(int(gain.argmax()))
        best = np.maximum(best, merit[:, order[-1:]])
    return order


def first_order(algorithm):
    """Of all the configs, by their first seed."""
    return greedy_order(merits(table(algorithm)[1]), STEADINESS)


def order_over_seeds(algorithm):
    """The configs that ran on more seeds come first, by their mean merit. The rest follow."""
    (tasks, scores), order = table(algorithm), first_order(algorithm)
    seeds = {(row, number): [score] for (row, number), score in np.ndenumerate(scores)}
    for (task, seed), curve in read_curves(algorithm, REPEATS).items():
        seeds[tasks.index(task), seed % REPEAT_STRIDE].append(curve[-1])
    repeated = [n for n in order if any(len(seeds[row, n]) > 1 for row in range(len(tasks)))]
    merit = np.zeros((len(tasks), len(repeated)))
    for row, column in np.ndindex(merit.shape):
        merit[row, column] = merits(scores[[row]], [seeds[row, repeated[column]]]).mean()
    first = [repeated[column] for column in greedy_order(merit, STEADINESS)]
    return first + [number for number in order if number not in first]


def portfolio(algorithm):
    configs, order = read_configs(algorithm), order_over_seeds(algorithm)
    keys = search_prior_named(algorithm).ranges  # a config may have been recorded with more
    kept = order[: max(round(KEPT_SHARE * len(order)), FEWEST_KEPT)]
    return [{key: configs[number][key] for key in keys} for number in kept]


if __name__ == "__main__":
    for algorithm in sorted(path.stem for path in CURVES.glob("*.csv")):
        lines = ",\n".join(map(json.dumps, portfolio(algorithm)))
        search_prior_named(algorithm).path.write_text(f"[\n{lines}\n]\n")
        print(algorithm, "{} tasks, {} configs".format(*table(algorithm)[1].shape))
