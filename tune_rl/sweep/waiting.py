"""Notices when a sweep waits for resources, and ends it if they will never come."""

import math
import time
from typing import Any

import ray
from ray import tune

from tune_rl._ray.cluster import autoscaler_refuses
from tune_rl.errors import ConfigError
from tune_rl.search.adapters.trial_source import TrialSource

_LOOK_EVERY_S = 1.0
_START_UP_S = 60.0  # until then, a trial that fits the cluster is taken to be starting
_REFUSED_FOR_S = 10.0  # two of the autoscaler's rounds


class Waiting(tune.Callback):
    """`reason` says what the next trial waits for, while no trial runs."""

    def __init__(self, source: TrialSource) -> None:
        self.reason = ""
        self._source = source
        self._looked = self._ran = time.monotonic()
        self._refused_since = math.inf

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        now, live = time.monotonic(), self._source.live
        if not live or any(trial.status == trial.RUNNING for trial in live.values()):
            self.reason, self._ran, self._refused_since = "", now, math.inf
        elif now - self._looked > _LOOK_EVERY_S:
            self._looked = now
            self._look(next(iter(live.values())), now)

    def _look(self, trial: Any, now: float) -> None:
        needed, total = trial.placement_group_factory.required_resources, ray.cluster_resources()
        need = f"{trial.trial_id} needs {_amounts(needed, needed)}"
        if all(amount <= total.get(name, 0) + 0.01 for name, amount in needed.items()):
            self._refused_since = math.inf
            if now - self._ran > _START_UP_S:
                free = _amounts(needed, ray.available_resources())
                self.reason = f"waiting for a trial to start: {need}, with {free} free"
            return
        lack = f"{need}, and the cluster has {_amounts(needed, total)}"
        self.reason = f"waiting for nodes: {lack}. `ray status` shows what its autoscaler does"
        self._refused_since = min(self._refused_since, now) if autoscaler_refuses() else math.inf
        if now - self._refused_since > _REFUSED_FOR_S:
            raise ConfigError(
                f"{lack}. Its autoscaler's node types and limits allow no more. Raise those and "
                "resume, or run anew with a lower num_cpus_per_worker or num_gpus."
            )


def _amounts(names: dict[str, float], resources: dict[str, float]) -> str:
    amounts = {name: resources.get(name, 0) for name in sorted(names)}
    return " and ".join(f"{n:g} {name}{'' if n == 1 else 's'}" for name, n in amounts.items())
