"""Decides the `auto` keys that take a few steps of the environment. A sweep does so only once."""

import dataclasses
from typing import Any

from tune_rl.config.base import AlgorithmConfig
from tune_rl.sampling.isolation import IsolationTest
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.zero_sum import needs_zero_sum_test, opponent_for


def with_auto_decided(run_spec: RunSpec) -> RunSpec:
    if run_spec.config.env_processes == "auto":
        is_needed = _copies_meet(run_spec.config) and IsolationTest(run_spec).is_failed()
        run_spec = _with_key(run_spec, "env_processes", is_needed)
    if needs_zero_sum_test(run_spec):
        run_spec = _with_key(run_spec, "evaluation_config.opponent", opponent_for(run_spec))
    return run_spec


def _with_key(run_spec: RunSpec, key: str, value: Any) -> RunSpec:
    return dataclasses.replace(run_spec, config=run_spec.config.updated({key: value}))


def _copies_meet(config: AlgorithmConfig) -> bool:
    """Whether any process will have two environments."""
    is_alone = config.num_workers and config.num_envs_per_worker == config.num_seeds == 1
    return not (is_alone or config.in_evaluation)
