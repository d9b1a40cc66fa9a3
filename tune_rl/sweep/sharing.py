"""Starts the replay that a search's runs share, and gives the Trainable that learns from it."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tune_rl.algorithms.lookup import get_trainer
from tune_rl.optimizers.shared_replay import SharedReplayOptimizer
from tune_rl.sweep.folder import SweepFolder
from tune_rl.training.any_algorithm import trainable_for
from tune_rl.training.trainer import Trainer
from tune_rl.workers.shared_replay import running_rounds

SHARED_REPLAY = "shared_replay"  # a folder in the sweep's. `resume` goes on from it.


@contextlib.contextmanager
def sharing_trainable(folder: SweepFolder) -> Iterator[type]:
    shared = folder.plan.shared_replay
    assert shared
    with running_rounds(folder.path / SHARED_REPLAY, shared.capacity) as (name, _):
        terms = {"actor_name": name, "capacity": shared.capacity}
        algorithms = folder.settings.algorithms
        yield trainable_for({each: _sharing(get_trainer(each), terms) for each in algorithms})


def _sharing(trainer: type[Trainer], terms: dict[str, Any]) -> type[Trainer]:
    optimizer = type("SharingOptimizer", (SharedReplayOptimizer, trainer.optimizer_class), terms)
    return type(trainer.__name__, (trainer,), {"optimizer_class": optimizer})
