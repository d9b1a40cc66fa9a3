"""The few steps that a sweep takes in its environment before any trial does. All are counted."""

import contextlib
from dataclasses import replace
from typing import Any

from tune_rl.algorithms.lookup import policy_class
from tune_rl.envs.watchdog import HangError, watchdog
from tune_rl.errors import ConfigError
from tune_rl.sampling.hidden_state import NOT_TESTED, MemoryTest, memory_test
from tune_rl.sampling.isolation import IsolationTest
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.timing import timed
from tune_rl.search.space.memory import leaves_memory_open, with_memory
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.training.machine import limited_threads
from tune_rl.workers.registrations import env_creator


def typical_spec(plan: Plan, task: int = 0) -> RunSpec | None:
    """None if it cannot be built. Other values of the space may still run."""
    algorithm = plan.settings.algorithms[0]
    config = plan.parse(plan.config_with(plan.typical_values(algorithm), task))
    try:
        return RunSpec.of(config, env_creator(config), policy_class(algorithm))
    except ConfigError:
        return None


def with_timing(plan: Plan) -> Plan:
    if plan.timing or plan.is_function or not (run_spec := typical_spec(plan)):
        return plan
    timing, steps = timed(run_spec)
    return replace(plan, timing=timing, test_steps=plan.test_steps + steps)


def memory_tested(plan: Plan, given: SweepSettings) -> MemoryTest:
    """`given` are the settings before `plan` filled in the space. A user's own stays as it is."""
    is_open = all(map(leaves_memory_open, plan.searches.values()))
    if plan.is_function or not given.is_auto or given.space is not None or not is_open:
        return NOT_TESTED
    if not (run_spec := typical_spec(plan)):
        return NOT_TESTED
    with limited_threads(1):  # on a busy machine, the fit's threads would wait for each other
        return memory_test(run_spec, given.timesteps)


def with_memory_given(plan: Plan, needed: dict[str, Any]) -> Plan:
    """Members of a population read one another's rows, so they all stack frames alike."""
    if not needed:
        return plan
    searches = {
        name: replace(search, config=search.config | needed)
        if plan.timetable
        else with_memory(search, needed)
        for name, search in plan.searches.items()
    }
    return replace(plan, searches=searches)


def with_isolation_decided(plan: Plan) -> Plan:
    """Decides once for all trials what `env_processes: auto` stands for.

    So no trial takes steps that it does not report, or builds copies that it does not need.
    """
    if plan.is_function or "env_processes" in plan.typical_config:
        return plan
    tests = []
    for task in range(len(plan.tasks)):
        if not (run_spec := typical_spec(plan, task)):  # each trial then tests itself
            return plan
        if not (run_spec.is_stock or run_spec.is_vector):
            tests.append(IsolationTest(run_spec))
    if not tests:
        return plan
    is_needed = None
    timeout = plan.parse(plan.typical_config).worker_timeout_s
    with contextlib.suppress(HangError), watchdog(timeout):  # that fails only the trials that hang
        is_needed = any(test.is_failed() for test in tests)
    steps = sum(test.steps_taken for test in tests)
    return replace(plan, env_processes=is_needed, test_steps=plan.test_steps + steps)
