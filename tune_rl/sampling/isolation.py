"""Finds out whether copies of an environment disturb each other in one process."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from tune_rl.arrays import Array
from tune_rl.envs.module_settings import noting_state
from tune_rl.envs.wrappers import layers_of
from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals
from tune_rl.sampling.traces import MIN_STEPS, Trace, differences, trace

_LONGEST_EPISODE, _SECONDS = 1000, 3.0
_PLAYS = 3  # of the episode: one copy's alone, and then that of both
_CONFIRMATIONS = 4  # of a difference, which noise would not repeat


class IsolationTest:
    """Plays the same episode in one copy: alone, and while another copy plays too.

    If the episode takes too long or too many steps for that, the copies get processes untested.
    Those cost little where steps are slow or few.
    """

    def __init__(self, run_spec: RunSpec, affordable_steps: float = math.inf) -> None:
        self._spec = run_spec
        self._max_steps = int(max(min(affordable_steps / _PLAYS, _LONGEST_EPISODE), MIN_STEPS))
        self.own_steps = 0  # of the copies that it builds

    @property
    def applies(self) -> bool:
        spec = self._spec
        return not spec.is_stock and (spec.is_sync_vector or not spec.is_vector)

    def is_failed(self) -> bool:
        """Whether the copies need processes of their own. Raises if they cannot have them."""
        if not self.applies:
            return False
        with (
            seeded_globals(new_rng(0)),
            noting_state(),
            closing(RandomPlayer(self._spec)) as player,
        ):
            is_failed = self.is_failed_by(player)
        if is_failed:
            refuse_if_vector(self._spec)
        return is_failed

    def is_failed_by(self, player: RandomPlayer) -> bool:
        """The same, with a first copy that is already built."""
        if self._spec.is_vector:
            return self._parts_disturb_each_other(layers_of(player.env)[-1].env_fns)
        # The second copy is one that training will build as well.
        is_one_of_many = self._spec.config.num_envs_per_worker > 1
        place: dict[str, Any] = (
            {"place_in_vector": 1} if is_one_of_many else {"in_evaluation": True}
        )
        try:
            other = RandomPlayer(self._spec, **place)
        except ConfigError:  # as when a simulator allows one instance a process
            return self._builds_in_a_process(place)
        with self._counted(other):
            is_disturbed = self._compare(player, other)
        return self._builds_in_a_process(place) if is_disturbed is None else is_disturbed

    def _parts_disturb_each_other(self, builders: Sequence[Callable[[], Any]]) -> bool:
        """A `SyncVectorEnv` cannot step one copy alone, so this builds two more like its own."""
        config = self._spec.config.updated({"wrappers": []})
        with ExitStack() as stack:
            try:
                creators = [lambda _, n=n: builders[n]() for n in (0, -1)]
                specs = [RunSpec.of(config, each, RandomPolicy) for each in creators]
                players = [stack.enter_context(self._counted(RandomPlayer(each))) for each in specs]
            except ConfigError:  # each may need a port of its own
                return False
            return bool(self._compare(*players))

    def _compare(self, player: RandomPlayer, other: RandomPlayer) -> bool | None:
        """None if a whole episode costs too much."""
        try:
            alone = trace(player, self._max_steps, min_steps=MIN_STEPS, seconds=_SECONDS)
        except Exception:  # training will meet the same fault, and say more about it
            return False
        if alone.is_whole or len(alone.obs) == _LONGEST_EPISODE:
            return _is_disturbed(_shown(alone), player, other)
        return None

    @contextmanager
    def _counted(self, player: RandomPlayer) -> Iterator[RandomPlayer]:
        try:
            yield player
        finally:
            self.own_steps += player.steps
            player.close()

    def _builds_in_a_process(self, place: dict[str, Any]) -> bool:
        try:
            RandomPlayer(self._spec, {"env_processes": True}, **place).close()
        except Exception:  # whoever builds it next will be told why
            return False
        return True


def refuse_if_vector(run_spec: RunSpec) -> None:
    """For one that has failed the test."""
    if run_spec.is_vector:
        raise ConfigError(
            "env: the copies in its SyncVectorEnv disturb each other, as through a variable of "
            "their class or module. Return a single environment, or an AsyncVectorEnv."
        )


def _is_disturbed(alone: Array, player: RandomPlayer, other: RandomPlayer) -> bool:
    """Whether an entry is always the same alone, and never beside the other copy."""
    suspect = np.ones(alone.shape, bool)
    for _ in range(_CONFIRMATIONS):
        try:
            suspect &= differences(alone, _play(player, len(alone), other))
        except Exception:
            return _plays(player, len(alone))
        if suspect.any():
            suspect &= ~differences(alone, _play(player, len(alone))).any(0)
        if not suspect.any():
            return False
        steps = max(suspect.any(1).argmax() + 1, MIN_STEPS)  # as far as the first sign of it
        alone, suspect = alone[:steps], suspect[:steps]
    return True


def _plays(player: RandomPlayer, steps: int) -> bool:
    try:
        _play(player, steps)
    except Exception:
        return False
    return True


def _play(player: RandomPlayer, steps: int, other: RandomPlayer | None = None) -> Array:
    """The other copy gets ahead, so that it also resets in the middle of the first's episode."""
    rng = new_rng(2)

    def disturb(step: int) -> None:
        if other and step:
            other.play(2 if step < MIN_STEPS else 1, rng)

    if other:
        other.restart()
    return _shown(trace(player, steps, min_steps=steps, before_step=disturb))


def _shown(played: Trace) -> Array:
    return np.hstack([played.outcomes, played.obs])
