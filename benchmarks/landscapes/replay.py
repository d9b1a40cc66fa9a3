"""Replays strategies on recorded learning curves, and prints each one's mean regret.

    python benchmarks/landscapes/replay.py FOLDER

FOLDER has a TASK_ALGORITHM.npz for each table, whose `returns` is [config, 10 seeds, 10 points],
such as ARLBench's. A strategy trains on 6 seeds, with a portfolio from the algorithm's other tasks,
and its pick is scored on the other 4. Regret is 0 at the table's best and 1 at its lower quartile.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from build import greedy_order

from tune_rl.config.ranges import Range
from tune_rl.search.auto import RUNGS, Auto
from tune_rl.search.rungs import Rungs
from tune_rl.search.samplers import RandomSearch
from tune_rl.search.strategy import Budget, Candidate

STEPS = 10


def regrets(finals):
    best, quartile = finals.max(), np.quantile(finals, 0.25)
    return np.clip((best - finals) / max(best - quartile, 1e-9), 0, 1)


def play(strategy, returns, points):
    for run in iter(strategy.ask, None):
        curve = returns[run.candidate.values["row"], run.seed % returns.shape[1]]
        lasted = all(strategy.tell(run, at, curve[at - 1], at - run.cost, 0) for at in points)
        strategy.end(run, "finished" if lasted else "pruned")


def sampled(returns, order, budget, rng, asha=False, portfolio=False):
    rows = order if portfolio else rng.permutation(len(order))
    space, points = {"row": Range("choice", (0,))}, [{"row": row} for row in rows]
    rungs = Rungs.geometric(STEPS, None, 3) if asha else None
    search = RandomSearch(
        STEPS, Budget(STEPS, budget * STEPS), "", space, len(rows), 0, points, rungs
    )
    play(search, returns, (2, 6, STEPS))
    finished = [run for run in search.runs.values() if run.has_score]
    return max(finished, key=lambda run: run.score).candidate.values["row"]


def auto(returns, order, budget, rng, race=True):
    candidates = (Candidate(f"t{row}", "", {"row": row}) for row in order)
    search = Auto(candidates, STEPS, Budget(STEPS, budget * STEPS), race=race, check=False)
    play(search, returns, (*(round(rung * STEPS) for rung in RUNGS), 7, STEPS))
    return search.pick().values["row"]


STRATEGIES = {
    "Random": sampled,
    "Random with ASHA": functools.partial(sampled, asha=True),
    "Portfolio": functools.partial(sampled, portfolio=True),
    "auto, without its race": functools.partial(auto, race=False),
    "auto": auto,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=40, help="of the seeds, for each table")
    options = parser.parse_args()
    tables = {path.stem: np.load(path)["returns"] for path in sorted(options.folder.glob("*.npz"))}
    tables = {name: np.nan_to_num(each, nan=np.nanmin(each)) for name, each in tables.items()}
    merit = {name: 1 - regrets(each[..., -1].mean(axis=1)) for name, each in tables.items()}
    for label, strategy in STRATEGIES.items():
        rng, found = np.random.default_rng(1), {12: [], 48: []}
        for name, returns in tables.items():
            others = [other for other in tables if other != name and other[-3:] == name[-3:]]
            order = greedy_order(np.array([merit[other] for other in others]))
            for seeds in (rng.permutation(10) for _ in range(options.splits)):
                unseen = regrets(returns[:, seeds[6:], -1].mean(axis=1))
                for budget, values in found.items():
                    values.append(unseen[strategy(returns[:, seeds[:6]], order, budget, rng)])
        print(
            label,
            *(f"{np.mean(values):.3f} at {budget}" for budget, values in found.items()),
            sep="\t",
        )


if __name__ == "__main__":
    main()
