"""How much disk a sweep's checkpoints will take."""

import contextlib
import warnings
from collections.abc import Iterator
from statistics import fmean

from tune_rl.config.optimizers import ReplayConfig
from tune_rl.errors import ConfigError
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.replays import EXTENDED_CONFIGS, KEPT_WHILE_RUNNING
from tune_rl.training.machine import replay_row_bytes

_CONFIGS = 3  # of each algorithm's portfolio
_WHILE_RUNNING, _AFTERWARDS = 3, 2  # a trial's checkpoints: its best, and its latest two or one


def describe_disk(plan: Plan, at_once: int) -> Iterator[str]:
    """The forecast's line."""
    settings = plan.settings
    if not (run_specs := _typical_runs(plan)):
        return
    policy = fmean(map(_policy_bytes, run_specs))
    runs = min(settings.budget or settings.total_trials, settings.total_trials)
    is_timed = settings.is_auto and not (settings.budget or settings.trials)
    if plan.long_run:
        runs = plan.halving_settings.size(0, at_once if settings.time_budget_s else 0)
        is_timed = False
    steps = plan.long_run.steps if plan.long_run else settings.timesteps
    during = after = replay = max(_replay_bytes(each, steps) for each in run_specs)
    if not plan.shared_replay:
        running = min(at_once, runs)
        after = replay * int(min(EXTENDED_CONFIGS, runs))
        during = int(replay * (_WHILE_RUNNING * running + min(KEPT_WHILE_RUNNING, runs - running)))
    policies = _AFTERWARDS * policy * (at_once if is_timed else runs)
    # How well observations compress is unknown.
    bound = "at least" if any(each.config.compress_observations for each in run_specs) else "about"
    line = f"Disk: {bound} {_size(during + policies)}"
    if during != after:
        line += f" while it runs, and {_size(after + policies)} afterwards"
    if is_timed:
        line += f", plus {_size(_AFTERWARDS * policy)} for each further run"
    yield f"{line}."


def _typical_runs(plan: Plan) -> list[RunSpec]:
    found = []
    for algorithm, search in plan.searches.items():
        typical = plan.typical_values(algorithm)
        if (sizes := search.ranges.get("buffer_size")) and not search.portfolio:
            typical = typical | {"buffer_size": max(sizes.extremes)}
        for values in (typical, *search.portfolio[:_CONFIGS]):
            config = plan.config_with(values, algorithm=algorithm)
            with contextlib.suppress(ConfigError), warnings.catch_warnings(action="ignore"):
                found.append(plan.run_specs.checked(algorithm, config))
    return found


def _policy_bytes(run_spec: RunSpec) -> int:
    states = (policy.get_state() for policy in run_spec.build_policies(seed=0).values())
    size = sum(array.nbytes for state in states for array in state.values())
    return size * run_spec.config.num_seeds


def _replay_bytes(run_spec: RunSpec, steps: int) -> int:
    config = run_spec.config
    if not (isinstance(config, ReplayConfig) and config.store_buffer_in_checkpoints):
        return 0
    return replay_row_bytes(run_spec, config) * min(config.buffer_size, steps) * config.num_seeds


def _size(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{float(f'{count / size:.2g}'):g} {unit}"
    return f"{float(f'{count / 1e3:.2g}'):g} kB"
