"""How often `explain` is right, in simulated explanations of 12 keys with known effects.

python -m benchmarks.effects [EXPLANATIONS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.search.made_up_effects import explained, switches
from tests.search.test_verdict import NOISES

KEYS = 12
COLUMNS = (  # how many keys matter, by how many deviations, and how many are tried one by one
    (2, 2, 0),
    (0, 0, 0),
    (2, 4, KEYS),
    (0, 0, KEYS),
)


def cell(noise, matter, size, one_by_one, count):
    """How often all that matter are found, an idle key is called clear, and all intervals hold."""
    rng, deviation = np.random.default_rng(7), noise(np.random.default_rng(0), 10**6).std()
    found, wrong, held = [], [], []
    for _ in range(count):
        true = {f"k{index}": -size * deviation for index in rng.choice(KEYS, matter, replace=False)}

        def score(run, true=true):
            return sum(true[key] * run.candidate.values[key] for key in true) + noise(rng)

        effects = explained(switches(KEYS, one_by_one), score)[0].effects
        found.append(all(e.verdict == "worse" for e in effects if e.key in true))
        wrong.append(any(e.is_clear for e in effects if e.key not in true))
        held.append(all(e.interval[0] <= true.get(e.key, 0) <= e.interval[1] for e in effects))
    power = f"{np.mean(found):.0%}" if matter else "-"
    return f"{power}, {np.mean(wrong):.1%}, {np.mean(held):.0%}"


def row(name, count):
    return " | ".join([name, *(cell(NOISES[name], *column, count) for column in COLUMNS)])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("Each cell: both found, any idle key called clear, all intervals hold")
    print("Noise | Screened, two by 2 | Screened, none | One by one, two by 4 | One by one, none")
    with ProcessPoolExecutor() as pool:
        for line in pool.map(row, NOISES, [count] * len(NOISES)):
            print(line, flush=True)
