"""One Trainable for trials of several algorithms, so that Tune can give them the same actors."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ray import tune

from tune_rl._ray.trainable import TuneTrainable
from tune_rl.training.trainer import Trainer


def trainable_for(trainers: Mapping[str, type[Trainer]]) -> type:
    if len(trainers) == 1:
        return next(iter(trainers.values()))
    return type(AnyAlgorithm.__name__, (AnyAlgorithm,), {"trainers": dict(trainers)})


class AnyAlgorithm(TuneTrainable):
    """Hands its work to the trainer that the config's `algorithm` names."""

    trainers: ClassVar[dict[str, type[Trainer]]]

    @classmethod
    def _split(cls, config: dict[str, Any]) -> tuple[type[Trainer], dict[str, Any]]:
        rest = dict(config)
        return cls.trainers[rest.pop("algorithm")], rest

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        trainer, rest = cls._split(config)
        return trainer.default_resource_request(rest)

    def setup(self, config: dict[str, Any]) -> None:
        trainer, rest = self._split(config)
        self._trainer = trainer(rest, storage=self.storage)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        self._trainer.tune_counters = self.tune_counters
        return self._trainer.step()

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self._trainer.tune_counters = self.tune_counters
        self._trainer.save_checkpoint(checkpoint_dir)

    def restore(self, checkpoint_path: Any) -> None:
        self._trainer.restore(checkpoint_path)
        self.tune_counters = self._trainer.tune_counters

    def cleanup(self) -> None:
        self._trainer.cleanup()
