"""Lets scripts name an algorithm to Tune, as they did RLlib's."""

from ray import tune

from tune_rl.algorithms.lookup import get_trainer
from tune_rl.registry import ALGORITHMS


def register_algorithms() -> None:
    """After this, `tune.run("PPO")` trains this package's PPO, and so for the others.

    Ray forgets the names when it is shut down.
    """
    for name, algorithm in ALGORITHMS.items():
        for each in (name, *algorithm.other_names):
            for spelling in {each, each.upper(), algorithm.trainer.removesuffix("Trainer")}:
                tune.register_trainable(spelling, get_trainer(name))
