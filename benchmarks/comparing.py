"""How often the intervals of `compare` hold the true mean and interquartile mean.

    python -m benchmarks.comparing [FILE ...]

Each FILE has the scores of many seeds of one config, which are resampled as a further noise.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.verdict import NOISES, noise_of
from tune_rl import stats

TABLES = 1000


def coverage(noise, seeds, tasks):
    rng, many = np.random.default_rng(1), [noise(np.random.default_rng(0), 10**6)]
    mean, iqm, held = stats.mean_over_tasks(many), stats.iqm_over_tasks(many), []
    for scores in noise(rng, (TABLES, tasks, seeds)):
        of_mean = (
            stats.mean_interval(scores[0])
            if tasks == 1
            else stats.stratified_interval(scores, stats.mean_over_tasks)
        )
        of_iqm = stats.stratified_interval(scores, stats.iqm_over_tasks)
        held.append([of_mean.low <= mean <= of_mean.high, of_iqm.low <= iqm <= of_iqm.high])
    return "{:.0%} and {:.0%}".format(*np.mean(held, axis=0))


if __name__ == "__main__":
    print("Noise | 5 seeds | 10 seeds | 5 seeds on 4 tasks")
    for name in [*NOISES, *sys.argv[1:]]:
        cells = (coverage(noise_of(name), *size) for size in ((5, 1), (10, 1), (5, 4)))
        print(Path(name).stem, *cells, sep=" | ", flush=True)
