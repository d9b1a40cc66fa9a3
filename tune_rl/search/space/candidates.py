"""The configs that `searcher: auto` tries, in order. What it tries later depends on the results."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from tune_rl.records.estimates import Estimate
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, Candidate, Values
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.space.long_runs import at_constant_rate
from tune_rl.search.space.memory import STACK
from tune_rl.search.space.refining import refinements, single_moves
from tune_rl.search.strategy.auto import Auto, AutoSettings, CheckPlan
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.names import values_key

_LONG_HORIZON = 0.999
_USUAL_EPISODE = 1000  # steps, where the environment declares no limit
_MAX_REPEATED_DRAWS = 50  # in a row, after which a space counts as used up


def auto_strategy(
    sweep: Sweep,
    setup: Setup,
    budget: Budget,
    searches: Sequence[AlgorithmSearch],
    seed: int,
    points: Sequence[Values] = (),
    trials: int | None = None,
    settings: AutoSettings | None = None,
) -> Auto:
    """With `trials` and no limit on steps, it runs that many configs, with no race or check."""
    by_name, settings = (
        {search.algorithm: search for search in searches},
        settings or AutoSettings(),
    )
    if trials and not math.isfinite(budget.steps):
        settings = replace(settings, race_share=0, check=CheckPlan(0, 0))
    if not any(search.moves for search in searches):  # then no config depends on any result
        settings = replace(settings, max_cycles=1)
    second_rung = setup.steps * fmean(settings.rungs or [0])

    def source(estimates: dict[str, Estimate]) -> Iterator[Candidate]:
        yield from _given(searches, points)
        yield from itertools.islice(_round_robin(searches, seed), len(searches))
        yield _default(searches)
        if estimates:
            leader = sweep.configs[next(iter(estimates))][0].candidate
            yield from refinements(by_name[leader.algorithm], sweep, estimates)
        yield from _round_robin(searches, seed)

    def grace(candidate: Candidate) -> float:
        """A move, or a long horizon, may well show its gain only after the first rung."""
        steps = by_name[candidate.algorithm].grace(candidate.values)
        gamma = candidate.values.get("gamma")
        is_slow = candidate.move or (isinstance(gamma, float) and gamma >= _LONG_HORIZON)
        return max(steps, second_rung) if is_slow else steps

    opening = len(points) + len(searches) + 1
    return Auto(sweep, setup, budget, source, settings, grace, opening, trials or math.inf)


def halving_candidates(
    searches: Sequence[AlgorithmSearch],
    seed: int,
    points: Sequence[Values],
    episode_steps: int,
    keeps_schedules: bool = False,
) -> Iterator[Candidate]:
    """For halving: the default config and the points, and then draws and moves by turns."""
    by_name, seen = {search.algorithm: search for search in searches}, set()
    turns = itertools.zip_longest(
        *(_draws_and_moves(search, seed, episode_steps or _USUAL_EPISODE) for search in searches)
    )
    further = (each for turn in turns for each in turn if each)
    for each in itertools.chain([_default(searches)], _given(searches, points), further):
        if not keeps_schedules:
            each = each._replace(values=at_constant_rate(by_name[each.algorithm], each.values))
        if (key := values_key(each)) not in seen:
            seen.add(key)
            yield each


def _draws_and_moves(search: AlgorithmSearch, seed: int, episode_steps: int) -> Iterator[Candidate]:
    draws = (Candidate("", search.algorithm, values) for values in _draws(search, seed))
    first = search.portfolio[0] if search.portfolio else {}
    memory = {key: first[key] for key in STACK if key in first}
    moves = single_moves(search, memory, episode_steps)
    return (each for turn in itertools.zip_longest(draws, moves) for each in turn if each)


def _default(searches: Sequence[AlgorithmSearch]) -> Candidate:
    return Candidate(DEFAULT, searches[0].algorithm, {})


def _given(searches: Sequence[AlgorithmSearch], points: Sequence[Values]) -> Iterator[Candidate]:
    for point in points:
        values = {key: value for key, value in point.items() if key != "algorithm"}
        yield _proposal(searches, point.get("algorithm", searches[0].algorithm), values)


def _proposal(searches: Sequence[AlgorithmSearch], algorithm: str, values: Values) -> Candidate:
    is_default = algorithm == searches[0].algorithm and not values
    return Candidate(DEFAULT if is_default else "", algorithm, values)


def _round_robin(searches: Sequence[AlgorithmSearch], seed: int) -> Iterator[Candidate]:
    for turn in itertools.zip_longest(*(_draws(search, seed) for search in searches)):
        for search, values in zip(searches, turn, strict=True):
            if values is not None:
                yield _proposal(searches, search.algorithm, values)


def _draws(search: AlgorithmSearch, seed: int) -> Iterator[Values]:
    """The portfolio, and then samples. Keys that a portfolio lacks are sampled too."""
    seen, repeated = set(), 0
    for number in itertools.count():
        rng = np.random.default_rng([seed, number])
        values = {key: span.at(rng.random()) for key, span in search.ranges.items()}
        known = search.portfolio[number] if number < len(search.portfolio) else {}
        values = search.repaired(values | known)
        if (key := values_key(Candidate("", search.algorithm, values))) not in seen:
            seen.add(key)
            repeated = 0
            yield values
        elif (repeated := repeated + 1) > _MAX_REPEATED_DRAWS:
            return
