"""The config of a user's training function, whose keys are the function's own business."""

from collections.abc import Mapping
from typing import Any, Self

from tune_rl.config.base import AlgorithmConfig


class FunctionConfig(AlgorithmConfig):
    """Takes any key as it is. To a sweep it looks like an algorithm with no workers."""

    algorithm = "function"

    @classmethod
    def has_key(cls, key: str) -> bool:
        return True

    @classmethod
    def parse(cls, given: Mapping[str, Any], warn: bool = True) -> Self:
        return cls.model_construct()

    def to_dict(self) -> dict[str, Any]:
        return {}

    def ineffective_keys(self) -> dict[str, str]:
        return {}
