"""Runs a user's training function as a trial, with the result keys that a sweep goes by."""

import math
import os
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

from ray.tune.result import RESULT_DUPLICATE
from ray.tune.trainable import FunctionTrainable, wrap_function

from tune_rl.config.data import STORED, unpack
from tune_rl.config.dicts import restore_keys
from tune_rl.envs.users_code import go_to
from tune_rl.errors import ConfigError


def function_trainable(function: Callable[[dict[str, Any]], Any]) -> type:
    try:
        wrapped = wrap_function(function)
    except ValueError:
        raise ConfigError("algorithm: the function must take one argument, its config.") from None
    name = getattr(function, "__name__", "function")
    return type(name, (_Accounted, wrapped), {"stored": dict(STORED), "workdir": os.getcwd()})


class _Accounted(FunctionTrainable):
    """Adds what a budget counts, and `score_auc`."""

    stored: ClassVar[dict[str, str]]  # the bulk of the data in `env_config`
    workdir: ClassVar[str]  # the driver's. Tune would have relative paths start in the trial's.

    def setup(self, config: dict[str, Any]) -> None:
        super().setup(config)  # type: ignore[no-untyped-call]
        self._begin(config)
        go_to(self.workdir)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._begin(new_config)
        is_reset = bool(super().reset_config(new_config))  # type: ignore[no-untyped-call]
        go_to(self.workdir)
        return is_reset

    def _begin(self, config: dict[str, Any]) -> None:
        STORED.update(self.stored)
        self.config = {key: unpack(value, key) for key, value in restore_keys(config).items()}
        self._go_on_from({})

    def load_checkpoint(self, checkpoint_result: Any) -> None:
        super().load_checkpoint(checkpoint_result)
        self._go_on_from(checkpoint_result.metrics)

    def _go_on_from(self, result: dict[str, Any]) -> None:
        self._steps = result.get("timesteps_total", 0)
        self._mean_score = result.get("score_auc", math.nan)

    def step(self) -> dict[str, Any]:
        result: dict[str, Any] = super().step()  # type: ignore[no-untyped-call]
        if RESULT_DUPLICATE in result:  # the function has returned
            if not self._steps:
                raise ConfigError("algorithm: the function returned before it reported a step.")
            return result
        for key in ("score", "timesteps_total"):
            if not isinstance(value := result.get(key), Real):
                raise ConfigError(
                    f"algorithm: the function must give tune.report a number as {key!r}, "
                    f"not {value!r}."
                )
        score, steps = float(result["score"]), int(result["timesteps_total"])
        if steps < self._steps:  # it did not use the checkpoint that it was given
            self._go_on_from({})
        taken, self._steps = steps - self._steps, steps
        if math.isnan(self._mean_score):
            self._mean_score = score
        elif taken and not math.isnan(score):
            self._mean_score += (score - self._mean_score) * taken / steps
        own = {"env_steps_this_iter": taken, "score_auc": self._mean_score}
        return own | result | {"score": score, "timesteps_total": steps}
