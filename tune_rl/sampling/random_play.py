"""Random actions in one copy of an environment, for the tests that come before training."""

from typing import Any

import gymnasium as gym

from tune_rl.envs.making import close_envs, make_envs
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.collector import Collected
from tune_rl.sampling.run_spec import RunSpec, collector_for
from tune_rl.sampling.timing import Stopwatch

_PLAIN: dict[str, Any] = {"batch_mode": "truncate_episodes", "callbacks": None, "info_keys": []}


class RandomPlayer:
    """Builds a copy, and counts and times its steps."""

    def __init__(
        self, run_spec: RunSpec, changes: dict[str, Any] | None = None, **place: Any
    ) -> None:
        """`changes` are made to the config, and `place` has attributes of `EnvConfig`."""
        config = run_spec.config.model_copy(update=_PLAIN | (changes or {}))
        self.policies = {}
        for policy_id, plan in run_spec.policies.items():
            policy = RandomPolicy(plan.observation_space, plan.action_space, config)
            policy.encoder.origin = plan.origin
            self.policies[policy_id] = policy
        [self.env] = make_envs(config, run_spec.env_creator, 1, **place)
        self.stopwatch = None
        if isinstance(self.env, gym.Env) and not run_spec.is_vector:  # an EnvPool is both
            self.stopwatch = Stopwatch(self.env)
        envs = [self.stopwatch or self.env]
        self._collector = collector_for(
            envs, self.policies, config, config.horizon, recorded=self.policies
        )
        self.steps = 0

    def play(self, steps: int, rng: Rng) -> Collected:
        collected = self._collector.collect(steps, rng)
        self.steps += collected.env_steps
        return collected

    def restart(self) -> None:
        """The next step begins an episode, with a seed from its `rng`."""
        self._collector.forget_episodes()

    def close(self) -> None:
        close_envs([self.env])
