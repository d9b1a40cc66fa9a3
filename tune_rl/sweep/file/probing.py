"""Probes each task of a sweep once, and gives the plan what was found. All steps are counted."""

import functools
import math
from dataclasses import replace

from tune_rl.sampling.hidden_state import hidden_state_steps
from tune_rl.sampling.probe import probe
from tune_rl.search.space.memory import STACK, may_search_frame_stack, with_memory
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.runnable import typical_run_spec
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.training.machine import limited_threads

_SHARE_OF_BUDGET = 0.1  # at most, for the test of whether copies disturb each other


def probed(plan: Plan, given: SweepSettings, time_steps: bool) -> Plan:
    """`given` are the settings before `plan` filled in the space. A user's own stays as it is.

    What `env_processes: auto` stands for is decided here, so that no trial takes steps that it
    does not report. The first task stands for all in the timing and the test for hidden state.
    """
    if plan.is_function:
        return plan
    test_copies = "env_processes" not in plan.typical_config
    is_memory_open = all(map(may_search_frame_stack, plan.searches.values()))
    test_memory = given.is_auto and given.space is None and is_memory_open
    first, *others = (typical_run_spec(plan, task) for task in range(len(plan.tasks)))
    memory_steps = hidden_state_steps(first, given.timesteps) if test_memory else 0
    budget = (plan.settings.budget or math.inf) * plan.settings.timesteps
    on_a_task = functools.partial(
        probe, test_copies=test_copies, affordable_steps=_SHARE_OF_BUDGET * budget / len(plan.tasks)
    )
    with limited_threads(1):  # on a busy machine, the fit's threads would wait for each other
        facts, stand_in = on_a_task(first, memory_steps=memory_steps, time_steps=time_steps)
    later = [on_a_task(run_spec).facts for run_spec in others]
    return replace(plan, env_facts=[facts, *later], stand_in=stand_in)


def with_needed_memory(plan: Plan) -> Plan:
    """Runs that share a replay read one another's rows, so they all stack frames alike."""
    if not plan.facts().has_hidden_state:
        return plan
    searches = {
        name: replace(search, config=search.config | STACK)
        if plan.shared_replay
        else with_memory(search)
        for name, search in plan.searches.items()
    }
    return replace(plan, searches=searches)
