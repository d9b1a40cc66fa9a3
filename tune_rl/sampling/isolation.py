"""Finds out whether copies of an environment disturb each other in one process."""

from contextlib import closing
from typing import Any

import numpy as np

from tune_rl.arrays import Array
from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.random import new_rng
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals

_OWN_STEPS, _OTHER_STEPS = 3, 2  # the other copy takes its steps between any two of the first's


class IsolationTest:
    """Plays the same few steps in one copy: alone, and while another copy plays too."""

    def __init__(self, run_spec: RunSpec) -> None:
        self._spec = run_spec
        self._other: RandomPlayer | None = None

    @property
    def applies(self) -> bool:
        return not (self._spec.is_stock or self._spec.is_vector)

    @property
    def second_copy_steps(self) -> int:
        return self._other.steps if self._other else 0

    def is_failed(self) -> bool:
        """Whether the copies need processes of their own."""
        if not self.applies:
            return False
        with seeded_globals(new_rng(0)), closing(RandomPlayer(self._spec)) as player:
            return self.is_failed_by(player)

    def is_failed_by(self, player: RandomPlayer) -> bool:
        """The same, with a first copy that is already built."""
        # The second copy is one that training will build as well.
        is_one_of_many = self._spec.config.num_envs_per_worker > 1
        place: dict[str, Any] = (
            {"place_in_vector": 1} if is_one_of_many else {"in_evaluation": True}
        )
        try:
            self._other = RandomPlayer(self._spec, **place)
        except ConfigError:  # as when a simulator allows one instance a process
            return self._builds_in_a_process(place)
        with closing(self._other):
            return _is_disturbed(player, self._other)

    def _builds_in_a_process(self, place: dict[str, Any]) -> bool:
        try:
            RandomPlayer(self._spec, {"env_processes": True}, **place).close()
        except Exception:  # whoever builds it next will be told why
            return False
        return True


def _is_disturbed(player: RandomPlayer, other: RandomPlayer) -> bool:
    try:
        alone = _play(player)
    except Exception:  # training will meet the same fault, and say more about it
        return False
    try:
        if np.array_equal(alone, _play(player, other)):
            return False
    except Exception:
        return True
    repeats = [_play(player) for _ in range(2)]
    if any(each.shape != alone.shape for each in repeats):
        return False
    # Where the environment has noise of its own, whole numbers may repeat by chance.
    steady = (np.array(repeats) == alone).all(0)
    if not steady.all():
        steady &= alone % 1 != 0
    again = _play(player, other)
    return again.shape != alone.shape or bool((again != alone)[steady].any())


def _play(player: RandomPlayer, other: RandomPlayer | None = None) -> Array:
    """All that the first copy showed."""
    player.restart()
    if other:
        other.restart()
    own_rng, other_rng, shown = new_rng(1), new_rng(2), [np.zeros(0)]
    for step in range(_OWN_STEPS):
        if step and other:
            other.play(_OTHER_STEPS, other_rng)
        with seeded_globals(new_rng(step)):  # which copies may well share
            collected = player.play(1, own_rng)
        for rows in collected.batches.values():
            shown += [rows[name].ravel() for name in ("new_obs", "rewards", "terminateds")]
    return np.concatenate(shown)
