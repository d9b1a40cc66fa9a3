"""How often `explain` is right, in simulated explanations with known effects.

python -m benchmarks.effects [EXPLANATIONS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from tests.search.made_up_effects import explained, switches
from tests.search.test_verdict import NOISES

CASES = ((12, 0), (12, 1), (12, 2), (4, 0), (4, 1), (4, 2))  # keys, and deviations that two matter


def cell(noise, keys, size, count):
    """How often both are found, an idle key is called clear, and all intervals hold."""
    rng, deviation = np.random.default_rng(7), noise(np.random.default_rng(0), 10**6).std()
    found, wrong, held = [], [], []
    for _ in range(count):
        true = {f"k{i}": -size * deviation for i in rng.choice(keys, 2, replace=False) if size}

        def score(run, true=true):
            return sum(true[key] * run.values.get(key, 0) for key in true) + noise(rng)

        effects = explained(switches(keys), score)[0].effects
        found.append(all(e.verdict == "worse" for e in effects if e.key in true))
        wrong.append(any(e.is_clear for e in effects if e.key not in true))
        held.append(all(e.interval[0] <= true.get(e.key, 0) <= e.interval[1] for e in effects))
    power = f"{np.mean(found):.0%}" if size else "-"
    return f"{power}, {np.mean(wrong):.1%}, {np.mean(held):.0%}"


def row(name, count):
    with threadpool_limits(1):
        return " | ".join([name, *(cell(NOISES[name], *case, count) for case in CASES)])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("Each cell: both found, any idle key called clear, all intervals hold")
    print(" | ".join(["Noise", *(f"{keys} keys, two by {size}" for keys, size in CASES)]))
    with ProcessPoolExecutor() as pool:
        for line in pool.map(row, NOISES, [count] * len(NOISES)):
            print(line, flush=True)
