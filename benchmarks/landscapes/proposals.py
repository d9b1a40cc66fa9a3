"""Which configs to record next: drawn evenly, borrowed from a related algorithm, or mixed."""

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import RidgeCV

from tune_rl.search.adapters.mutation import mutate

PARENTS, LITTER = 6, 40


def drawn(ranges, count):
    """A Latin hypercube, so that each range is covered evenly."""
    rng = np.random.default_rng(0)
    positions = {key: (rng.permutation(count) + rng.random(count)) / count for key in ranges}
    return [{key: span.at(positions[key][n]) for key, span in ranges.items()} for n in range(count)]


def borrowed(ranges, portfolio):
    """Another algorithm's configs, as far as they lie in the ranges. The other keys are drawn."""
    return [
        own | {key: v for key, v in other.items() if key in ranges and ranges[key].holds(v)}
        for own, other in zip(drawn(ranges, len(portfolio)), portfolio, strict=True)
    ]


def features(ranges, values):
    """Where each number lies in its range, with a square for a best value inside it."""
    for key, span in ranges.items():
        if span.is_numeric:
            position = span.position(values[key])
        elif all(type(option) in (int, float) for option in span.values):
            options = sorted(set(span.values))
            position = options.index(values[key]) / max(len(options) - 1, 1)
        else:
            yield from (0.5 * (values[key] == option) for option in span.values)
            continue
        yield from (position, 2 * (position - 0.5) ** 2)


def crossovers(ranges, configs, finals, count):
    """Each is made for one task, so that a portfolio gets specialists. `finals` is [task, config].

    A child takes its keys from two parents that did well on that task and overall, and changes a
    quarter of them. Of many children, the one is kept that a ridge regression expects most of.
    """
    rng = np.random.default_rng(len(configs))
    ranks = rankdata(np.nan_to_num(finals, nan=-np.inf), axis=1)
    known = [[*features(ranges, values)] for values in configs]
    # The tasks come first that the config which is best overall serves worst.
    neediest = np.argsort(ranks[:, ranks.mean(axis=0).argmax()])
    for task in np.resize(neediest, count):
        fitness = ranks[task] + ranks.mean(axis=0)
        model = RidgeCV(np.logspace(-1, 1, 5)).fit(known, fitness)
        best = [configs[number] for number in np.argsort(-fitness)[:PARENTS]]
        litter = [child(ranges, rng.choice(best, 2, replace=False), rng) for _ in range(LITTER)]
        yield litter[model.predict([[*features(ranges, each)] for each in litter]).argmax()]


def child(ranges, parents, rng):
    values = {key: rng.choice(parents)[key] for key in ranges}
    changed = {key: span for key, span in ranges.items() if rng.random() < 0.25}
    return values | mutate(values, changed, rng, 0.25)
