"""Finds out what a change to `env_config` changes: what a policy sees, what it earns, or both."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from tune_rl.envs.watchdog import watchdog
from tune_rl.nn.compiled.random import new_rng
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals
from tune_rl.sampling.traces import Trace, differences, trace

_EPISODES, _MAX_STEPS, _SECONDS = 3, 100, 1.0  # the last two for each episode


class Likeness(NamedTuple):
    """Under the same seeds and actions. What the steps cannot show counts as different."""

    same_observations: bool
    same_rewards: bool


class Reference:
    """Plays a few episodes in one environment, and then the same ones in others."""

    def __init__(self, run_spec: RunSpec) -> None:
        self.steps, self._spec = 0, run_spec
        self._traces, again = self._play(run_spec), self._play(run_spec)
        # Entries with noise that no seed fixes say nothing.
        self._steady = [
            ~differences(first.obs, second.obs).any(0)
            for first, second in zip(self._traces, again, strict=True)
        ]

    def compare(self, other: RunSpec) -> Likeness:
        if _spaces(other, "action_space") != _spaces(self._spec, "action_space"):
            return Likeness(False, False)
        pairs = list(zip(self._traces, self._play(other), strict=True))
        same_observations = _shapes(other) == _shapes(self._spec) and all(
            steady.any() and not differences(own.obs, theirs.obs)[:, steady].any()
            for (own, theirs), steady in zip(pairs, self._steady, strict=True)
        )
        return Likeness(same_observations, all(_earn_alike(*pair) for pair in pairs))

    @property
    def shows_rewards(self) -> bool:
        """If every step paid the same and none ended the task, equal rewards prove nothing."""
        outcomes = [row for each in self._traces for row in each.outcomes]
        return any(not np.array_equal(row, outcomes[0]) for row in outcomes)

    def _play(self, run_spec: RunSpec) -> list[Trace]:
        config = run_spec.config
        # Where a crash cannot end the sweep.
        is_apart = config.env_processes is not False and not (
            run_spec.is_stock or run_spec.is_vector
        )
        changes = {"env_processes": is_apart}
        with (
            watchdog(config.worker_timeout_s),
            seeded_globals(new_rng(0)),
            closing(RandomPlayer(run_spec, changes, in_evaluation=True)) as player,
        ):
            try:
                return [
                    trace(player, _MAX_STEPS, seconds=_SECONDS, seed=n) for n in range(_EPISODES)
                ]
            finally:
                self.steps += player.steps


def _earn_alike(first: Trace, second: Trace) -> bool:
    shorter, longer = sorted((first, second), key=lambda each: len(each.obs))
    ends_sooner = shorter.is_whole and len(shorter.obs) < len(longer.obs)
    return not (ends_sooner or differences(first.outcomes, second.outcomes).any())


def _spaces(run_spec: RunSpec, name: str) -> list[object]:
    return [getattr(policy, name) for policy in run_spec.policies.values()]


def _shapes(run_spec: RunSpec) -> list[object]:
    """Bounds change no input of a model."""
    spaces = (policy.observation_space for policy in run_spec.policies.values())
    return [space.shape or space for space in spaces]
