"""Asks a user's controller what it would do, in its own states or in those of a policy."""

import copy
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from tune_rl.checkpoint.baseline import as_action
from tune_rl.envs.making import close_envs, make_envs
from tune_rl.envs.masks import masked
from tune_rl.envs.watchdog import calling_env, watchdog
from tune_rl.errors import ConfigError, last_frame
from tune_rl.imitation.steps import Step
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Policy
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals


def labelled_steps(
    run_spec: RunSpec,
    controller: Callable[[Any], Any],
    policy: Policy,
    count: int,
    rng: np.random.Generator,
    policy_acts: bool,
) -> list[Step]:
    """That many steps of new episodes. The policy acts as in training."""
    config = run_spec.config.updated({"env_processes": False})  # one copy disturbs no other
    steps: list[Step] = []
    with watchdog(config.worker_timeout_s), seeded_globals(new_rng(int(rng.integers(2**31)))):
        [env] = make_envs(config, run_spec.env_creator, 1)
        try:
            while len(steps) < count:
                limit = min(config.horizon or count, count - len(steps))
                seed = int(rng.integers(2**31))
                steps += _episode(env, controller, policy, limit, seed, policy_acts)
        finally:
            close_envs([env])
    return steps


def _episode(
    env: Any,
    controller: Callable[[Any], Any],
    policy: Policy,
    limit: int,
    seed: int,
    policy_acts: bool,
) -> list[Step]:
    def as_seen(obs: Any, info: Any, terminated: bool = False) -> Any:
        if policy.encoder.mask_size:
            obs = masked(obs, policy.observation_space, env, info, terminated)
        return copy.deepcopy(obs)  # an environment may reuse its arrays

    with calling_env():
        raw, info = env.reset(seed=seed)
    obs, state, steps = as_seen(raw, info), policy.initial_state(), list[Step]()
    while not (steps and (steps[-1].terminated or steps[-1].truncated)):
        action = label = _label(controller, raw, env)
        if policy_acts:
            action, state, _ = policy.compute_single_action(obs, state, explore=True)
        with calling_env():
            raw, reward, terminated, truncated, info = env.step(copy.copy(action))
        new_obs, is_cut = as_seen(raw, info, terminated), truncated or len(steps) + 1 == limit
        steps.append(Step(obs, label, action, float(reward), new_obs, terminated, is_cut))
        obs = new_obs
    return steps


def _label(controller: Callable[[Any], Any], obs: Any, env: Any) -> Any:
    try:
        action = controller(obs)
    except Exception as error:
        raise ConfigError(
            f"start_from: the controller raised {type(error).__name__}: {error}\n"
            f"{last_frame(traceback.format_exc())}"
        ) from error
    return as_action(action, env.action_space, "start_from")
