"""What a search will cost, in a few lines, before it starts."""

import contextlib
import copy
import itertools
import time
import warnings
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from tune_rl.algorithms.lookup import get_trainer
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.optimizers import ReplayConfig, SyncSGDConfig
from tune_rl.errors import ConfigError, DivergenceError
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.records.roles import Role
from tune_rl.registry import ALGORITHMS
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.timing import StandIn
from tune_rl.search.strategy.halving import STAGES
from tune_rl.sweep.disk import describe_disk
from tune_rl.sweep.file.measure import describe_evaluation
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.runnable import typical_run_spec
from tune_rl.sweep.file.sharing import SHARED_BUDGET, can_share, obstacle_to_sharing
from tune_rl.tracking.callbacks import callbacks_for
from tune_rl.training.machine import limited_threads
from tune_rl.training.replica import Replica
from tune_rl.workers.cluster import usable_cores
from tune_rl.workers.resources import Placement

_TIMED_CONFIGS, _SECONDS_A_CONFIG = 6, 0.1
_START_S = 12  # to start Ray, and to close the sweep
# CPU seconds beside training: for each tracker, each process that trains, and each run.
_TRACKER_S, _PROCESS_S, _RUN_S = 10, 4, 0.3
_TRAINING_SHARE = 0.85  # of a run's steps. The rest is evaluation.


class Forecast(NamedTuple):
    seconds: float | None  # None where the environment or the algorithm cannot be timed
    lines: list[str]


def forecast(plan: Plan) -> Forecast:
    """`plan` was read for a forecast. Takes no environment step."""
    settings = plan.settings
    lines = [*_back_end(plan), *describe_evaluation(plan)]
    if plan.facts().has_hidden_state:
        lines.append("Memory: the observations hide part of the state, so it tries frame_stack.")
    if plan.shared_replay:
        lines.append(f"Replay: shared by all runs, because {plan.sharing_reason}.")
    elif settings.is_auto and not plan.is_function:
        lines.append(f"Replay: not shared. The runs are separate, because {plan.sharing_reason}.")
    lines += describe_disk(plan, _at_once(plan)) if not plan.is_function else []
    if settings.is_auto and not (settings.budget or settings.trials or settings.total_timesteps):
        lines.append(f"Cost: as many steps as fit in {_duration(settings.time_budget_s or 0)}.")
        return Forecast(settings.time_budget_s, lines)

    steps = round((settings.budget or settings.total_trials) * settings.timesteps)
    steps = settings.total_timesteps or steps
    cost = f"Cost: {'' if settings.budget else 'up to '}{steps:,} environment steps"
    if not (plan.stand_in and (learning := _learning_seconds(plan, plan.stand_in))):
        return Forecast(None, [*lines, f"{cost}."])
    in_simulator, in_learning = _seconds(plan, steps, fmean(learning.values()))
    seconds = overhead_seconds(plan, steps) + in_simulator + in_learning
    seconds = min(seconds, settings.time_budget_s or seconds)
    share = in_simulator / (in_simulator + in_learning)
    lines.append(
        f"{cost}, about {_duration(seconds)} on this machine's {usable_cores()} cores. "
        f"The simulator takes {share:.0%} of that."
    )
    lines.append(f"To cut it: {_remedy(plan, learning, share)}")
    return Forecast(seconds, lines)


def _back_end(plan: Plan) -> list[str]:
    if plan.is_function:
        return []
    policies = typical_run_spec(plan).build_policies(seed=0).values()
    policy = next((each for each in policies if isinstance(each, LearningPolicy)), None)
    if not policy:
        return []
    if policy.backend == "compiled":
        return ["Back end: compiled, because the model is a built-in one on a CPU."]
    return [f"Back end: torch, because {policy.why_torch}."]


def _at_once(plan: Plan) -> int:
    config = plan.parse(plan.typical_config)
    return plan.settings.max_concurrent_trials or max(
        usable_cores() // config.num_cpus_for_driver, 1
    )


def overhead_seconds(plan: Plan, steps: int) -> float:
    trackers = callbacks_for(plan.settings.tracking, Path())
    work: float = _TRACKER_S * len(trackers) + _PROCESS_S * _at_once(plan)
    if plan.shared_replay:  # each stage starts its runs twice
        halving = plan.halving_settings
        for stage in _stages(plan, steps):
            work += 2 * (_RUN_S * halving.size(stage) + halving.process_s * usable_cores())
    else:
        work += _RUN_S * steps / plan.settings.timesteps
    return _START_S + work / usable_cores()


def _step_seconds(plan: Plan) -> tuple[float, float]:
    """A step of the simulator, by the clock and on a CPU."""
    return plan.facts().step_seconds or 0, plan.facts().step_cpu_seconds or 0


def _seconds(plan: Plan, steps: int, learning: float) -> tuple[float, float]:
    """The time in the simulator and in learning, with all cores at work."""
    at_once, config = _at_once(plan), plan.parse(plan.typical_config)
    stepping = at_once * max(config.num_workers, 1)
    if config.env_processes is True:
        stepping *= config.num_envs_per_worker
    if not (plan.settings.budget or plan.settings.is_auto):
        stepping = min(stepping, plan.settings.total_trials * max(config.num_workers, 1))
    seconds, cpu_seconds = _step_seconds(plan)
    in_simulator = steps * max(cpu_seconds / usable_cores(), seconds / stepping)
    learned = steps * _TRAINING_SHARE
    in_learning = learned * learning / min(usable_cores(), stepping)
    if not plan.long_run:
        return in_simulator, in_learning
    stages = _stages(plan, steps)
    shares = [STAGES[stage].share for stage in stages]
    sizes = list(map(plan.halving_settings.size, stages))
    # The last stages may have fewer runs than there are cores.
    slower = fmean([max(at_once / size, 1) for size in sizes], shares)
    learners = fmean(sizes, shares) if plan.shared_replay else 1
    return in_simulator * slower, in_learning * slower * learners


def _stages(plan: Plan, steps: int) -> range:
    return range(
        plan.halving_settings.first_stage(steps, plan.facts().time_limit or 0), len(STAGES)
    )


def _learning_seconds(plan: Plan, stand_in: StandIn) -> dict[str, float]:
    """By algorithm: all that a step costs but for the simulator, over the first few configs."""
    if not set(plan.settings.algorithms) <= set(ALGORITHMS):
        return {}
    found: dict[str, list[float]] = {}
    runs = itertools.islice(iter(plan.strategy().ask, None), _TIMED_CONFIGS)
    for run in runs:
        with contextlib.suppress(ConfigError, DivergenceError):  # its trial will say so
            if not (config := _on_stand_in(plan, run.role)).num_gpus:
                seconds = _time_training(config, stand_in)
                found.setdefault(run.candidate.algorithm, []).append(seconds)
    return {algorithm: fmean(times) for algorithm, times in found.items()}


def _on_stand_in(plan: Plan, run: Role) -> AlgorithmConfig:
    """The run's config, with the same work for each step, but a short way to its first update."""
    left_out = ("env_config", "wrappers", "callbacks", "info_keys", "evaluation_config")
    given = {key: value for key, value in plan.config(run).items() if key not in left_out}
    config = plan.parse(given | {"env_processes": False})
    changes: dict[str, Any] = {"num_workers": 0, "batch_mode": "truncate_episodes"}
    if isinstance(config, ReplayConfig):
        changes |= {"learning_starts": 16, "buffer_size": 1000}
    elif isinstance(config, SyncSGDConfig):
        batch = min(config.train_batch_size, 4 * config.minibatch_size)
        changes |= {"train_batch_size": batch, "num_learners": 1}
    return config.updated(changes)


def _time_training(config: AlgorithmConfig, stand_in: StandIn) -> float:
    trainer = get_trainer(config.algorithm)
    with warnings.catch_warnings(action="ignore"), limited_threads(1):
        run_spec = RunSpec.of(config, lambda _: copy.copy(stand_in), trainer.policy_class)
        run = Replica(run_spec, trainer.optimizer_class, 0, Placement(config))
        try:
            optimizer = run.optimizer
            while optimizer.num_steps_trained < 2 * config.train_batch_size:  # kernels are loaded
                optimizer.step()
            steps, trained = optimizer.num_steps_sampled, optimizer.num_steps_trained
            started = time.process_time()
            while (
                time.process_time() - started < _SECONDS_A_CONFIG
                or optimizer.num_steps_trained == trained
            ):
                optimizer.step()
            return (time.process_time() - started) / (optimizer.num_steps_sampled - steps)
        finally:
            run.stop()


def _remedy(plan: Plan, learning: dict[str, float], simulator_share: float) -> str:
    settings = plan.settings
    if simulator_share > 0.5:
        as_auto = settings.model_copy(update={"algorithm": "auto"})
        if not (plan.shared_replay or obstacle_to_sharing(plan, as_auto)):
            flags = f"--share-replay --budget {SHARED_BUDGET}"
            if (able := list(filter(can_share, settings.algorithms))) != settings.algorithms:
                flags += f" --algorithm {','.join(able)}"
            return f"{flags}, so that all configs learn from the same steps."
        seconds, cpu_seconds = _step_seconds(plan)
        if cpu_seconds < seconds / 2 and not settings.max_concurrent_trials:
            return "set max_concurrent_trials, since the simulator mostly waits."
    elif len(learning) > 1:
        fastest = min(learning, key=learning.__getitem__)
        return f"--algorithm {fastest}, which takes the least time for each step."
    if settings.total_timesteps:
        return f"--total-timesteps {settings.total_timesteps // 2}, or --time-budget-s."
    if settings.budget and settings.budget >= 2:
        return f"--budget {settings.budget // 2:g}, for half the steps."
    return f"--timesteps {settings.timesteps // 2}, for half the steps."


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} seconds"
    if seconds < 6000:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours"
