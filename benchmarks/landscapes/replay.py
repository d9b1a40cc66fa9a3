"""Replays strategies on recorded learning curves, and prints each one's mean regret.

    python benchmarks/landscapes/replay.py FOLDER [--collapses] [--ablations]

FOLDER has a TASK_ALGORITHM.npz for each table, whose `returns` is [config, 10 seeds, 10 points],
such as ARLBench's. A strategy trains on 6 seeds, with a portfolio from the algorithm's other tasks,
and its pick is scored on the other 4. Regret is 0 at the table's best and 1 at its lower quartile.

With --collapses, one config in four ends at the table's worst score on a quarter of its seeds.
Regret is then that of the pick's true mean, and is not capped at 1.

With --ablations, `auto` runs once without each of its rules, and with its check.
"""

import argparse
import contextlib
import functools
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
from build import greedy_order

from tune_rl.config.ranges import Range
from tune_rl.records import estimates
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, Candidate
from tune_rl.records.standings import config_order
from tune_rl.search.strategy import evidence
from tune_rl.search.strategy.auto import Auto, AutoSettings, CheckPlan
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.pruner import Pruner
from tune_rl.search.strategy.recommendation import recommend
from tune_rl.search.strategy.samplers import RandomSearch

STEPS = 10


def regrets(finals, cap=1):
    best, quartile = finals.max(), np.quantile(finals, 0.25)
    return np.clip((best - finals) / max(best - quartile, 1e-9), 0, cap)


def play(strategy, returns, points):
    """A config's runs take its recorded seeds in turn."""
    seeds = Counter()
    for run in iter(strategy.ask, None):
        row = run.role.values["row"]
        curve, status = returns[row, seeds[row] % returns.shape[1]], "finished"
        seeds[row] += 1
        for at in points:
            strategy.sweep.record(run, {"timesteps_total": at, "score": float(curve[at - 1])})
            if strategy.decide(run) == "prune":
                status = "pruned"
                break
        strategy.end(run, status)
    return strategy.sweep


def limits(budget):
    return Sweep(), Setup(STEPS), Budget(STEPS, budget * STEPS)


def sampled(returns, order, budget, rng, asha=False, portfolio=False):
    rows = order if portfolio else rng.permutation(len(order))
    space, points = {"row": Range("choice", (0,))}, [{"row": row} for row in rows]
    pruner = Pruner.geometric(STEPS, None, 3) if asha else None
    search = RandomSearch(*limits(budget), "any", space, len(rows), 0, points, pruner)
    sweep = play(search, returns, (2, 6, STEPS))
    return sweep.configs[config_order(sweep)[0]][0].role.values["row"]


def auto(returns, order, budget, rng, patch=(), **settings):
    """The portfolio's first config stands for the default."""

    def source(_):
        return (Candidate(f"t{n}" if n else DEFAULT, "", {"row": r}) for n, r in enumerate(order))

    with mock.patch.object(*patch) if patch else contextlib.nullcontext():
        search = Auto(*limits(budget), source, AutoSettings(**settings))
        sweep = play(search, returns, (2, 5, 7, STEPS))
        return recommend(sweep, lambda role: role.values).recommendation.config["row"]


def last_scores(scores, runs, *_):
    return list(map(scores.of, runs))


STRATEGIES = {
    "Random": sampled,
    "Random with ASHA": functools.partial(sampled, asha=True),
    "Portfolio": functools.partial(sampled, portfolio=True),
    "auto, without its check": functools.partial(auto, check=CheckPlan(0, 0)),
}
ABLATIONS = {
    "auto": {},
    "No pruning": {"rungs": ()},
    "No first rung": {"rungs": (0.5,)},
    "No second rung": {"rungs": (0.2,)},
    "Half go on at a rung": {"kept_share": 0.5},
    "One cycle": {"max_cycles": 1},
    "No race": {"race_share": 0},
    "A race at any budget": {"race_from": 0},
    "One round in a race": {"race_rounds": 1},
    "Last scores alone": {"patch": (estimates, "_with_late_measurements", last_scores)},
    "No shrinking": {"patch": (estimates, "_shrunk", lambda found, variance: found)},
    "No rival overturns the pick": {"patch": (evidence, "OVERTURN_ERRORS", np.inf)},
    "Any lead overturns the pick": {"patch": (evidence, "OVERTURN_ERRORS", 0)},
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
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--seed", type=int, default=1, help="of the splits")
    options = parser.parse_args()
    tables = {path.stem: np.load(path)["returns"] for path in sorted(options.folder.glob("*.npz"))}
    tables = {name: np.nan_to_num(each, nan=np.nanmin(each)) for name, each in tables.items()}
    merit = {name: 1 - regrets(each[..., -1].mean(axis=1)) for name, each in tables.items()}
    strategies, budgets = STRATEGIES, (12, 48)
    if options.ablations:  # 28 runs are what the default budget pays for
        strategies = {label: functools.partial(auto, **each) for label, each in ABLATIONS.items()}
        budgets = (12, 28, 60)
    for label, strategy in strategies.items():
        rng, found = np.random.default_rng(options.seed), {budget: [] for budget in budgets}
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
            sep="\t",
            flush=True,
        )


if __name__ == "__main__":
    main()
