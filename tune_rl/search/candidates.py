"""The configs that `searcher: auto` tries, in order, within what the user has fixed."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tune_rl.algorithms.registry import config_class, policy_class, training_function
from tune_rl.config.dicts import covers, flatten, merge, nest
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.search.auto import DEFAULT, RUNGS, Auto
from tune_rl.search.checks import ineffective_ranges, typical_values, with_schedule_steps
from tune_rl.search.domains import with_values
from tune_rl.search.halving import steps_before_learning
from tune_rl.search.portfolio import experience_of
from tune_rl.search.samplers import holds
from tune_rl.search.strategy import Budget, Candidate, Run, Values
from tune_rl.workers.registrations import env_creator

# When a run is evaluated and for how long, both as shares of its steps.
EVALUATIONS = (*((rung, 0.02) for rung in RUNGS), (0.75, 0.01), (1.0, 0.1))
_ITERATIONS = 40
_LONGEST_ITERATION = 10_000
# Portfolios come from vector observations, where these keys cost little time and memory.
_NOT_FOR_IMAGES = ("model", "observation_filter", "buffer_size")
_DRAWS_IN_VAIN = 50  # after which a space counts as used up


@dataclass(frozen=True)
class Search:
    """One algorithm's part of a search. It is saved whole, so later portfolios do not change it."""

    algorithm: str
    config: dict[str, Any]  # of the default, which every candidate's values go on top of
    ranges: dict[str, Range]
    fixed: Values
    portfolio: list[Values]

    @classmethod
    def plan(
        cls,
        algorithm: str,
        config: Mapping[str, Any],
        space: Mapping[str, Range] | None,
        steps: int,
        task: Mapping[Any, Any] | None = None,
    ) -> Self:
        """Without a `space`, the wide one is used. `task` is the first task's `env_config`."""
        experience = experience_of(algorithm)
        if experience is None and space is None:
            raise ConfigError(f"space: is required, since {algorithm} has none of its own.")
        given = [*flatten(config)]

        def free(values: Mapping[str, Any], taken: Sequence[str]) -> dict[str, Any]:
            clashes = {k for k in values for t in taken if covers(k, t) or covers(t, k)}
            return {key: value for key, value in values.items() if key not in clashes}

        base = {"num_workers": 0} | (experience.base if experience else {})
        config = with_values(config, free(base, [*given, *(space or {})]))
        fixed: Values = {}
        if space is None and experience:
            given += _NOT_FOR_IMAGES * _sees_images(
                algorithm, merge(config, {"env_config": task or {}})
            )
            given += ["model"] * bool(flatten(config).get("model.custom_model"))
            fixed, space = free(experience.fixed, given), free(experience.ranges_for(steps), given)
            space = _effective(algorithm, config, space, steps)
        ranges = dict(space or {})
        known = experience.portfolio if experience else []
        scaled = (experience.for_steps(values, steps) for values in known if experience)
        portfolio = [
            {key: v for key, v in values.items() if key in ranges and holds(ranges[key], v)}
            for values in scaled
        ]
        return cls(algorithm, dict(config), ranges, fixed, portfolio)

    def to_dict(self) -> dict[str, Any]:
        space = {key: span.to_dict() for key, span in self.ranges.items()}
        parts = ("config", "fixed", "portfolio")
        return {"space": space} | {part: getattr(self, part) for part in parts}

    @classmethod
    def from_dict(cls, algorithm: str, saved: Mapping[str, Any]) -> Self:
        ranges = Range.from_dicts(saved["space"])
        return cls(algorithm, ranges=ranges, **{k: v for k, v in saved.items() if k != "space"})

    def config_for(self, values: Values, steps: int) -> dict[str, Any]:
        """What a user would train: no seed, and none of the search's own bookkeeping."""
        config = with_values(self.config, values)
        if training_function(self.algorithm):  # a schedule of its own may have any form
            return config
        return with_schedule_steps(config, {}, steps)[0]

    def run_config(self, values: Values, steps: int, seed: int) -> dict[str, Any]:
        iteration = min(math.ceil(steps / _ITERATIONS), _LONGEST_ITERATION)
        config = with_evaluation(self.config_for(values, steps), steps, EVALUATIONS)
        return {"timesteps_per_iteration": iteration} | config | {"seed": seed}

    def draws(self, steps: int, seed: int, tried: Sequence[Values]) -> Iterator[Values]:
        """The portfolio, and then samples. Keys that a portfolio lacks are sampled too."""
        seen, in_vain = list(tried), 0
        for number in itertools.count():
            rng = np.random.default_rng([seed, number])
            values = {key: span.at(rng.random()) for key, span in self.ranges.items()}
            known = self.portfolio[number] if number < len(self.portfolio) else {}
            found = self._repaired(self.fixed | values | known, steps)
            if found not in seen:
                seen.append(found)
                in_vain = 0
                yield found
            elif (in_vain := in_vain + 1) > _DRAWS_IN_VAIN:
                return

    def _repaired(self, values: Values, steps: int) -> Values:
        """Less one key, if that clashes with what is fixed or leaves it without effect."""

        def complaints(tried: Values) -> float:
            try:
                config = config_class(self.algorithm).parse(self.config_for(tried, steps), False)
            except ConfigError:
                return math.inf
            return len(config.warnings())

        if not complaints(values):
            return values
        fewer = ({k: v for k, v in values.items() if k != key} for key in values)
        best = min([values, *fewer], key=complaints)
        return best if math.isfinite(complaints(best)) else {}


def with_evaluation(
    config: dict[str, Any], steps: int, shares: Sequence[tuple[float, float]]
) -> dict[str, Any]:
    """Evaluates at those shares of `steps`, and for those, unless the user has said when."""
    if {"evaluation_interval", "evaluation_duration"} & set(config):
        return config
    spells = {math.ceil(at * steps): math.ceil(share * steps) for at, share in shares}
    return {"evaluation_schedule": [list(spell) for spell in spells.items()]} | config


def candidates(
    searches: Sequence[Search], points: Sequence[Values], steps: int, seed: int
) -> Iterator[Candidate]:
    """Points first, then the algorithms in turn. The default is the first algorithm's."""
    given = [
        (values.pop("algorithm", searches[0].algorithm), values) for values in map(dict, points)
    ]
    tried = [values for _, values in given]
    # The first algorithm's default is the check's rival. The others' are candidates like any.
    turns = itertools.zip_longest(
        *(each.draws(steps, seed, tried + [{}] * (each is searches[0])) for each in searches)
    )
    drawn = (
        (search.algorithm, values)
        for turn in turns
        for search, values in zip(searches, turn, strict=True)
        if values is not None
    )
    ahead = [*given, *itertools.islice(drawn, len(searches))]
    default: tuple[str, Values] = (searches[0].algorithm, {})
    for number, (algorithm, values) in enumerate(itertools.chain(ahead, [default], drawn)):
        yield Candidate(DEFAULT if number == len(ahead) else f"t{number:03d}", algorithm, values)


def auto_strategy(
    searches: Sequence[Search],
    steps: int,
    seed: int,
    budget: float | None,
    trials: int | None = None,
    deadline: float = math.inf,
    tasks: int = 1,
    points: Sequence[Values] = (),
) -> Auto:
    """With `trials` and no `budget`, it runs that many candidates, with no race or check."""
    run_cost = steps * (1 + sum(share for _, share in EVALUATIONS) + 1 / _ITERATIONS)
    run_cost *= searches[0].config.get("num_seeds", 1)
    limits = Budget(run_cost, (budget or math.inf) * steps, deadline)
    in_order = itertools.islice(candidates(searches, points, steps, seed), trials)
    repeats = bool(budget or not trials)

    def grace(candidate: Candidate) -> float:
        search = next(each for each in searches if each.algorithm == candidate.algorithm)
        config = search.config_for(candidate.values, steps)
        return steps_before_learning(config_class(search.algorithm).parse(config, False).to_dict())

    return Auto(in_order, steps, limits, tasks, repeats, repeats, grace)


def seed_of(config: Mapping[str, Any], sweep_seed: int, run: Run) -> int:
    first = sweep_seed if config.get("seed") is None else config["seed"]
    return int(first + run.seed * config.get("num_seeds", 1))


def _sees_images(algorithm: str, config: Mapping[str, Any]) -> bool:
    settings = config_class(algorithm).parse(config, warn=False)
    policies = RunSpec.of(settings, env_creator(settings), policy_class(algorithm)).policies
    return any(len(each.observation_space.shape or ()) > 1 for each in policies.values())


def _effective(
    algorithm: str, config: Mapping[str, Any], ranges: Mapping[str, Range], steps: int
) -> dict[str, Range]:
    """The ranges that the fixed keys leave an effect. Each is tried alone, since some may clash."""
    kept = {}
    for key, span in ranges.items():
        section = key.rpartition(".")[0]
        rest = {k: s for k, s in ranges.items() if section and k != key and covers(section, k)}
        base = merge(config, nest(typical_values(rest)))
        try:
            idle = ineffective_ranges(
                config_class(algorithm), *with_schedule_steps(base, {key: span}, steps)
            )
        except ConfigError:
            idle = {}  # `_repaired` leaves out the values that clash
        if not idle:
            kept[key] = span
    return kept
