"""Random actions in one copy of an environment, for the tests that come before a sweep."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from tune_rl.batch import DEFAULT_POLICY_ID, Batch
from tune_rl.envs.making import close_envs, make_envs
from tune_rl.envs.watchdog import watchdog
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.run_spec import RunSpec, collector_for
from tune_rl.sampling.seeding import seeded_globals

Env = gym.Env[Any, Any]


def has_one_agent(run_spec: RunSpec) -> bool:
    """In a single environment, which is all that `random_play` can step."""
    is_multi_agent = len(run_spec.agents) > 1 or run_spec.config.multiagent.policies
    return not (run_spec.is_vector or is_multi_agent)


@contextlib.contextmanager
def random_play(
    run_spec: RunSpec, wrap: Callable[[Env], Env] = lambda env: env, **changes: Any
) -> Iterator[Callable[[int], Batch]]:
    """Gives a function that takes so many steps. `changes` are made to the config."""
    plain: dict[str, Any] = {"batch_mode": "truncate_episodes", "callbacks": None, "info_keys": []}
    config = run_spec.config.model_copy(update=plain | changes)
    _, observation_space, action_space, origin = run_spec.policies[DEFAULT_POLICY_ID]
    policy = RandomPolicy(observation_space, action_space, config)
    policy.encoder.origin = origin
    policies, rng = {DEFAULT_POLICY_ID: policy}, new_rng(0)
    with watchdog(config.worker_timeout_s), seeded_globals(rng):
        [env] = make_envs(config, run_spec.env_creator, 1)
        try:
            played = wrap(env) if isinstance(env, gym.Env) else env
            collector = collector_for([played], policies, config, config.horizon, 0, policies)
            yield lambda steps: collector.collect(steps, rng).batches[DEFAULT_POLICY_ID]
        finally:
            close_envs([env])
