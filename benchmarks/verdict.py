"""How often the recommendation's statements hold, in simulated searches with known true scores.

    python -m benchmarks.verdict [FILE ...]

Each FILE has the scores of many seeds of one config, which are resampled as a further noise.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from tests.search.made_up import advice, confirm, number, play, strategy
from tests.search.test_verdict import NOISES

SEARCHES, CONFIRMED = 1000, 300
LEVEL = 100  # of every config's score, before its noise


def noise_of(name):
    if name in NOISES:
        return NOISES[name]
    scores = np.loadtxt(name)
    return lambda rng, size=None: rng.choice(scores, size) / np.abs(scores).max()


def row(name):
    noise, rng = noise_of(name), np.random.default_rng(1)
    many = noise(np.random.default_rng(0), 10**6)
    median, lead, cells = LEVEL + np.median(many), 3 * many.std(), [Path(name).stem]

    def final(run):
        return LEVEL + noise(rng)

    def first_is_ahead(run):
        return final(run) + (lead if number(run) == 0 else 0)

    for budget in (12, 32):
        searches = [play(strategy(budget, count=60), final, slots=2) for _ in range(SEARCHES)]
        found = list(map(advice, searches))
        stated = [each for each in found if each["interval"]]
        held = np.mean([each["interval"][0] <= median <= each["interval"][1] for each in stated])
        wrong = [each["verdict"] == "better" for each in found]
        ever = wrong[:CONFIRMED]
        for index, search in enumerate(searches[:CONFIRMED]):
            for seeds in (3, 6, 9, 12, 15):
                ever[index] |= advice(confirm(search, final, seeds))["verdict"] == "better"
        claimed = np.mean([each["confidence"] for each in stated])
        cells += [f"{held:.1%} ({claimed:.1%})", f"{np.mean(wrong):.1%}, {np.mean(ever):.1%}"]
    ahead = [advice(play(strategy(count=60), first_is_ahead, slots=2)) for _ in range(SEARCHES)]
    return [*cells, f"{np.mean([each['verdict'] == 'better' for each in ahead]):.0%}"]


if __name__ == "__main__":
    print("Noise | At 12: holds (claimed) | Wrongly better, and after 5 confirms | At 32 | | Power")
    with ProcessPoolExecutor() as pool:
        for cells in pool.map(row, [*NOISES, *sys.argv[1:]]):
            print(" | ".join(cells), flush=True)
