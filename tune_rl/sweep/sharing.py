"""Runs a population on Tune: each member is a trial, and all talk to one replay."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ray import tune

from tune_rl.algorithms.lookup import get_trainer
from tune_rl.optimizers.shared_replay import SharedReplayOptimizer
from tune_rl.search.strategy.population import Population
from tune_rl.sweep.folder import SweepFolder
from tune_rl.training.any_algorithm import trainable_for
from tune_rl.training.trainer import Trainer
from tune_rl.workers.shared_replay import running_rounds

SHARED_REPLAY = "shared_replay"  # a folder in the sweep's, until the population has ended


@dataclass(eq=False)
class SeatKeeper(tune.Callback):
    """Tells the replay how many members to wait for. It repeats that, in case of a restart."""

    actor: Any
    population: Population
    _told: tuple[int, int] | None = None

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        news = self.population.seats, int(time.monotonic())
        if news != self._told:
            self._told = news
            self.actor.set_seats.remote(news[0])

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a resume that a sweep never uses


@contextlib.contextmanager
def members_of(folder: SweepFolder, population: Population) -> Iterator[tuple[type, tune.Callback]]:
    """Starts the replay. Gives the members' Trainable, and a callback that their run needs."""
    timetable, path = folder.plan.timetable, folder.path / SHARED_REPLAY
    assert timetable
    with running_rounds(path, timetable.capacity) as (name, actor):
        terms = {
            "actor_name": name,
            "capacity": timetable.capacity,
            "own_steps": timetable.own_steps,
        }
        trainers = {each: _member(get_trainer(each), terms) for each in folder.settings.algorithms}
        yield trainable_for(trainers), SeatKeeper(actor, population)
    if not population.sweep.live:
        shutil.rmtree(path, ignore_errors=True)


def _member(trainer: type[Trainer], terms: dict[str, Any]) -> type[Trainer]:
    optimizer = type("MemberOptimizer", (SharedReplayOptimizer, trainer.optimizer_class), terms)
    return type(trainer.__name__, (trainer,), {"optimizer_class": optimizer})
