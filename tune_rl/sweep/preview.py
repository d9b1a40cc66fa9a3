"""Checks a sweep and shows what it would do, without starting Ray."""

import contextlib
import itertools
import traceback
import warnings
from typing import Any

from tune_rl.config.sections import EvaluationConfig
from tune_rl.errors import ConfigError, ConfigWarning, DivergenceError, last_frame
from tune_rl.records.history import Trial
from tune_rl.records.values import redact
from tune_rl.sampling.evaluation import Evaluator
from tune_rl.sampling.waste import waste_notes
from tune_rl.schedules import schedule_value
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.reading import Source, read_plan
from tune_rl.sweep.file.runnable import lowest_warmup_config
from tune_rl.sweep.file.schedulers import pruner_of
from tune_rl.sweep.forecast import forecast
from tune_rl.workers.cluster import usable_cores
from tune_rl.workers.resources import resource_bundles

_SHOWN_TRIALS = 20
_TRIED_STEPS = 3
_MOMENTS = (0, 0.05, 0.25, 0.5, 0.75, 1)


def check_sweep(sweep: Source, **overrides: Any) -> dict[str, Any]:
    """Says what a sweep would do, without starting Ray.

    A `ConfigWarning` says if the environment fails in its first steps, or would waste the sweep.

    Args:
        sweep: A sweep file, or a dict with the same keys.
        **overrides: They replace keys of the file.

    Returns:
        `settings` with the defaults filled in, `total_trials`, the `searched` ranges in words, one
        trial's resources as `bundles`, and ASHA's `rungs`. `trials` has the first few trials, each
        with its `values`, and its `lr` and `epsilon` at the `steps`. Under Optuna they are only
        examples. `forecast` has the expected `seconds`, and the `lines` that `run` prints first.

    Raises:
        ConfigError: The sweep cannot run as given.
    """
    plan = read_plan(sweep, overrides, for_forecast=True)
    settings, typical = plan.settings, plan.parse(plan.typical_config)
    cpus = usable_cores()
    steps: list[int] = []
    if plan.is_function:  # whose environment and schedules are its own business
        bundles = plan.function_bundles()
    else:
        for note in _try_environment(plan):
            warnings.warn(note, ConfigWarning, stacklevel=2)
        length = plan.long_run.steps if plan.long_run else settings.timesteps
        steps = [round(moment * length) for moment in _MOMENTS]
        bundles = resource_bundles(typical, cpus)
    runs = itertools.islice(iter(plan.strategy().ask, None), _SHOWN_TRIALS)
    pruner = pruner_of(plan.settings)
    return {
        "settings": redact(settings.to_dict()),
        "chooses_length": bool(plan.long_run),
        "total_trials": settings.total_trials,
        "forecast": forecast(plan)._asdict(),
        "cpus": cpus,
        "gpus": _count_gpus() if any("GPU" in bundle for bundle in bundles) else 0,
        "bundles": bundles,
        "rungs": pruner.rungs if pruner else [],
        "steps": steps,
        "searched": {
            name: {key: redact(str(span), key) for key, span in plan.searches[name].ranges.items()}
            for name in settings.algorithms
        },
        "trials": [_trial(plan, run, steps) for run in runs if _is_shown(plan, run)],
    }


def _is_shown(plan: Plan, run: Trial) -> bool:
    return run.role.stage in ("search", "halving") and not (run.role.task and plan.settings.is_auto)


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count()


def _try_environment(plan: Plan) -> list[str]:
    """A failure is no error, since other values of the space, or a retry, may run."""
    algorithm = plan.settings.algorithms[0]
    as_in_training = EvaluationConfig(horizon=_TRIED_STEPS, explore=True)
    try:
        run_spec = plan.run_specs.for_config(algorithm, lowest_warmup_config(plan, algorithm))
        short = run_spec.config.model_copy(
            update={"evaluation_duration": 1, "evaluation_config": as_in_training}
        )
        policies = run_spec.build_policies(seed=0)
        with contextlib.closing(Evaluator(short, run_spec.env_creator, policies)) as evaluator:
            evaluator.play(1, 0)
        return waste_notes(run_spec, plan.settings.timesteps)
    except Exception as error:
        cause = str(error)
        if not isinstance(error, ConfigError | DivergenceError):
            cause = f"{type(error).__name__}: {error}\n{last_frame(traceback.format_exc())}"
        return [f"A trial would fail in its first steps: {cause}"]


def _trial(plan: Plan, run: Trial, steps: list[int]) -> dict[str, Any]:
    trial: dict[str, Any] = {"id": run.id, "algorithm": run.candidate.algorithm}
    trial |= {"values": redact(run.candidate.values), "lr": [], "epsilon": [], "error": None}
    try:
        parsed = plan.parse(plan.config(run.role))
    except ConfigError as error:  # values that are valid one by one can clash
        return trial | {"error": str(error)}
    for step in steps:
        config = parsed.at_step(step)
        trial["lr"].append(schedule_value(config.lr_schedule, config.lr, step))
        if exploration := getattr(config, "exploration_config", None):
            epsilons = exploration.epsilons_at(config.num_sampling_envs, step)
            trial["epsilon"].append([float(epsilons.min()), float(epsilons.max())])
    return trial
