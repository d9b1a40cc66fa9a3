"""Replays strategies on recorded learning curves, and prints each one's mean regret.

    python benchmarks/landscapes/replay.py FOLDER [--collapses]

FOLDER has a TASK_ALGORITHM.npz for each table, whose `returns` is [config, 10 seeds, 10 points],
such as ARLBench's. A strategy trains on 6 seeds, with a portfolio from the algorithm's other tasks,
and its pick is scored on the other 4. Regret is 0 at the table's best and 1 at its lower quartile.

With --collapses, one config in four ends at the table's worst score on a quarter of its seeds.
Regret is then that of the pick's true mean, and is not capped at 1.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from build import greedy_order

from tune_rl.config.ranges import Range
from tune_rl.search.strategy.auto import RUNGS, Auto
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.pruner import Pruner
from tune_rl.search.strategy.runs import Candidate, Report
from tune_rl.search.strategy.samplers import RandomSearch

STEPS = 10


def regrets(finals, cap=1):
    best, quartile = finals.max(), np.quantile(finals, 0.25)
    return np.clip((best - finals) / max(best - quartile, 1e-9), 0, cap)


def play(strategy, returns, points):
    for run in iter(strategy.ask, None):
        curve = returns[run.candidate.values["row"], run.repeat % returns.shape[1]]
        lasted = all(strategy.tell(run, Report(at, curve[at - 1], at - run.cost)) for at in points)
        strategy.end(run, "finished" if lasted else "pruned")


def ledger_for(budget):
    return Ledger(STEPS, Budget(STEPS, budget * STEPS))


def sampled(returns, order, budget, rng, asha=False, portfolio=False):
    rows = order if portfolio else rng.permutation(len(order))
    space, points = {"row": Range("choice", (0,))}, [{"row": row} for row in rows]
    pruner = Pruner.geometric(STEPS, None, 3) if asha else None
    search = RandomSearch(ledger_for(budget), "any", space, len(rows), 0, points, pruner)
    play(search, returns, (2, 6, STEPS))
    finished = [run for run in search.ledger.runs.values() if run.has_score]
    return max(finished, key=lambda run: run.score).candidate.values["row"]


def auto(returns, order, budget, rng, race=True):
    candidates = (Candidate(f"t{row}", "any", {"row": row}) for row in order)
    search = Auto(ledger_for(budget), lambda ledger: candidates, race=race, check=False)
    play(search, returns, (*(round(rung * STEPS) for rung in RUNGS), 7, STEPS))
    return search.ranking()[0].values["row"]


STRATEGIES = {
    "Random": sampled,
    "Random with ASHA": functools.partial(sampled, asha=True),
    "Portfolio": functools.partial(sampled, portfolio=True),
    "auto, without its race": functools.partial(auto, race=False),
    "auto": auto,
}


def split(returns, rng, collapses):
    """What a strategy trains on, and the regret of each config."""
    seeds = rng.permutation(10)
    seen, unseen = returns[:, seeds[:6]], returns[:, seeds[6:], -1].mean(axis=1)
    if not collapses:
        return seen, regrets(unseen)
    worst, fragile = returns[..., -1].min(), rng.random(len(returns)) < 0.25
    seen[..., -1][fragile[:, None] & (rng.random(seen.shape[:2]) < 0.25)] = worst
    return seen, regrets(np.where(fragile, 0.75 * unseen + 0.25 * worst, unseen), cap=np.inf)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=40, help="of the seeds, for each table")
    parser.add_argument("--collapses", action="store_true")
    options = parser.parse_args()
    tables = {path.stem: np.load(path)["returns"] for path in sorted(options.folder.glob("*.npz"))}
    tables = {name: np.nan_to_num(each, nan=np.nanmin(each)) for name, each in tables.items()}
    merit = {name: 1 - regrets(each[..., -1].mean(axis=1)) for name, each in tables.items()}
    for label, strategy in STRATEGIES.items():
        rng, found = np.random.default_rng(1), {12: [], 48: []}
        for name, returns in tables.items():
            others = [other for other in tables if other != name and other[-3:] == name[-3:]]
            order = greedy_order(np.array([merit[other] for other in others]))
            for _ in range(options.splits):
                seen, regret = split(returns, rng, options.collapses)
                for budget, values in found.items():
                    values.append(regret[strategy(seen, order, budget, rng)])
        print(
            label,
            *(f"{np.mean(values):.3f} at {budget}" for budget, values in found.items()),
            sep="	",
        )


if __name__ == "__main__":
    main()
