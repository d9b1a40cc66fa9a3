"""Decides once for all of a sweep's trials what `env_processes: auto` stands for."""

from dataclasses import replace

from tune_rl.algorithms.lookup import policy_class
from tune_rl.envs.watchdog import watchdog
from tune_rl.errors import ConfigError
from tune_rl.sampling.isolation import IsolationTest
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sweep.file.plan import Plan
from tune_rl.workers.registrations import env_creator


def with_isolation_decided(plan: Plan) -> Plan:
    """So no trial takes steps that it does not report, or builds copies that it does not need."""
    if plan.is_function or "env_processes" in plan.typical_config:
        return plan
    algorithm, tests = plan.settings.algorithms[0], []
    for task in range(len(plan.tasks)):
        config = plan.parse(plan.config_with(plan.typical_values(algorithm), task))
        try:
            run_spec = RunSpec.of(config, env_creator(config), policy_class(algorithm))
        except ConfigError:  # other values of the space may run, and their trials test themselves
            return plan
        if not (run_spec.is_stock or run_spec.is_vector):
            tests.append(IsolationTest(run_spec))
    if not tests:
        return plan
    with watchdog(config.worker_timeout_s):
        is_needed = any(test.is_failed() for test in tests)
    return replace(plan, env_processes=is_needed, test_steps=sum(t.steps_taken for t in tests))
