"""Makes a search's runs on small images as long as its time allows.

A grid game takes millions of steps to learn. There, a few long runs give a far better policy than
hundreds of the default length.
"""

from tune_rl.search.space.experience import experience_of
from tune_rl.search.space.fitting import has_grids
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings

_RUNS_IN_TURN = 5  # that each core should get through
_LEARNING_S = 30e-6  # for a step, about, in the portfolios for grids


def leaves_length_to_time(plan: Plan, given: SweepSettings) -> bool:
    """`given` are the settings before `plan` filled in the algorithms."""
    has_only_time = given.time_budget_s and not (given.budget or given.trials)
    if not (given.is_auto and has_only_time):
        return False
    if plan.is_function or given.space is not None or not _for_grids(plan):
        return False
    if given.algorithm != "auto" and len(_for_grids(plan)) < len(plan.settings.algorithms):
        return False
    return has_grids(plan.run_spec())


def fitted_to_time(plan: Plan, given: SweepSettings) -> SweepSettings:
    """`plan` has been probed. Algorithms that are too slow for such runs are left out."""
    assert given.time_budget_s
    seconds_a_step = _LEARNING_S + (plan.facts().step_seconds or 0)
    steps = int(round(given.time_budget_s / _RUNS_IN_TURN / seconds_a_step, -5))
    if steps <= given.timesteps:
        return given
    return given.model_copy(update={"timesteps": steps, "algorithm": _for_grids(plan)})


def _for_grids(plan: Plan) -> list[str]:
    known = {name: experience_of(name, on_grids=True) for name in plan.settings.algorithms}
    places = {name: each.auto_place or 0 for name, each in known.items() if each}
    return sorted(places, key=places.__getitem__)
