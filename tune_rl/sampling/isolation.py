"""Finds out whether copies of an environment disturb each other in one process."""

from typing import Any

import numpy as np

from tune_rl.arrays import Array
from tune_rl.envs.making import close_envs, make_envs
from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Policy
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.run_spec import RunSpec, collector_for
from tune_rl.sampling.seeding import seeded_globals

_OWN_STEPS, _OTHER_STEPS = 3, 2  # the other copy takes its steps between any two of the first's


class IsolationTest:
    """Plays the same few steps in one copy: alone, and while another copy plays too."""

    def __init__(self, run_spec: RunSpec) -> None:
        self.steps_taken = 0
        self._spec = run_spec
        self._config = run_spec.config.model_copy(
            update={"batch_mode": "truncate_episodes", "callbacks": None, "info_keys": []}
        )

    def is_failed(self) -> bool:
        """Whether the copies need processes of their own."""
        spec, config = self._spec, self._config
        if spec.is_stock or spec.is_vector:
            return False
        # The second copy is one that training will build as well.
        place = (
            {"place_in_vector": 1} if config.num_envs_per_worker > 1 else {"in_evaluation": True}
        )
        with seeded_globals(new_rng(0)):
            envs = make_envs(config, spec.env_creator, 1)
            try:
                try:
                    envs += make_envs(config, spec.env_creator, 1, **place)
                except ConfigError:  # as when a simulator allows one instance a process
                    return self._builds_in_a_process(place)
                policies: dict[str, Policy] = {
                    key: RandomPolicy(plan.observation_space, plan.action_space, config)
                    for key, plan in spec.policies.items()
                }
                self._own, self._other = (
                    collector_for([env], policies, config, config.horizon, 0, policies)
                    for env in envs
                )
                return self._is_disturbed()
            finally:
                close_envs(envs)

    def _builds_in_a_process(self, place: dict[str, Any]) -> bool:
        apart = self._config.model_copy(update={"env_processes": True})
        try:
            close_envs(make_envs(apart, self._spec.env_creator, 1, **place))
        except Exception:  # whoever builds it next will be told why
            return False
        return True

    def _is_disturbed(self) -> bool:
        try:
            alone = self._play(with_other=False)
        except Exception:  # training will meet the same fault, and say more about it
            return False
        try:
            if np.array_equal(alone, self._play(with_other=True)):
                return False
        except Exception:
            return True
        repeats = [self._play(with_other=False) for _ in range(2)]
        if any(each.shape != alone.shape for each in repeats):
            return False
        # Where the environment has noise of its own, whole numbers may repeat by chance.
        steady = (np.array(repeats) == alone).all(0)
        if not steady.all():
            steady &= alone % 1 != 0
        again = self._play(with_other=True)
        return again.shape != alone.shape or bool((again != alone)[steady].any())

    def _play(self, with_other: bool) -> Array:
        """All that the first copy showed."""
        self._own.forget_episodes()
        self._other.forget_episodes()
        own_rng, other_rng, shown = new_rng(1), new_rng(2), [np.zeros(0)]
        for step in range(_OWN_STEPS):
            if step and with_other:
                self.steps_taken += self._other.collect(_OTHER_STEPS, other_rng).env_steps
            with seeded_globals(new_rng(step)):  # which copies may well share
                collected = self._own.collect(1, own_rng)
            self.steps_taken += collected.env_steps
            for rows in collected.batches.values():
                shown += [rows[name].ravel() for name in ("new_obs", "rewards", "terminateds")]
        return np.concatenate(shown)
