"""What a trial reserves, whether that can ever be had, and which share each actor gets."""

import math
from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from tune_rl._ray.cluster import has_autoscaler
from tune_rl.config.base import AlgorithmConfig
from tune_rl.errors import ConfigError
from tune_rl.workers.cluster import capacity, usable_cores

Bundle = dict[str, float]
ActorOptions = dict[str, Any]

_FIRST_REPORT_S = 12.0  # an autoscaler reports every five seconds


def _actor_roles(config: AlgorithmConfig) -> list[str]:
    """Every actor of a trial, in the order of their bundles."""
    counts = {
        "learner": config.num_learner_actors,
        "worker": config.num_workers,
        "shard": config.num_shard_actors,
    }
    return [role for role, count in counts.items() for _ in range(count * config.num_seeds)]


def resource_bundles(config: AlgorithmConfig, cluster_cpus: float) -> list[Bundle]:
    """The trial's own bundle, then one for each actor that reserves anything."""
    roles = _actor_roles(config)
    cpus = config.num_cpus_per_worker
    if cpus is None:
        spare = max(cluster_cpus - config.num_cpus_for_driver, 0)
        cpus = 1.0 if spare >= len(roles) else math.floor(100 * spare / len(roles)) / 100
    own = {"CPU": config.num_cpus_for_driver, "GPU": 0 if "learner" in roles else config.num_gpus}
    actors = [{"CPU": cpus, "GPU": role == "learner" and config.num_gpus > 0} for role in roles]
    bundles = [{key: float(n) for key, n in each.items() if n} for each in (own, *actors)]
    return [bundle for bundle in bundles if bundle]


def request_for(config: AlgorithmConfig) -> list[Bundle]:
    """The bundles for this cluster. Raises `ConfigError` for a request that would wait for ever."""
    wanted, fitted = (resource_bundles(config, cpus) for cpus in (math.inf, capacity("CPU")[0]))
    problem = _shortfall(fitted)
    # An autoscaler does not tell its limits, so it is asked for all that the trial can use.
    if (problem or fitted != wanted) and has_autoscaler(_FIRST_REPORT_S if problem else 0):
        return wanted
    if problem:
        raise ConfigError(problem)
    return fitted


def trials_at_once(config: AlgorithmConfig) -> int:
    """On the cluster, or on this machine until Ray is up."""
    totals = {"CPU": float(usable_cores())}
    if ray.is_initialized():
        totals = {name: capacity(name)[0] for name in ("CPU", "GPU")}
    bundles = resource_bundles(config, max(totals["CPU"], 1))
    needs = {name: sum(bundle.get(name, 0) for bundle in bundles) for name in totals}
    return max(
        int(min((totals[name] / need for name, need in needs.items() if need), default=1) + 0.01), 1
    )


def check_bundles(bundles: list[Bundle], remedy: str) -> None:
    if (problem := _shortfall(bundles, remedy)) and not has_autoscaler(_FIRST_REPORT_S):
        raise ConfigError(problem)


def _shortfall(bundles: list[Bundle], remedy: str = "") -> str | None:
    hints = {"CPU": "num_cpus_per_worker or num_cpus_for_driver", "GPU": "num_gpus"}
    for name, hint in hints.items():
        total, largest_node = capacity(name)
        amounts = [bundle.get(name, 0) for bundle in bundles]
        if (needed := math.fsum(amounts)) > total + 1e-6:
            problem = f"{needed:g} {name}s, but the cluster has {total:g}"
        elif max(amounts) > largest_node:
            problem = f"{max(amounts):g} {name}s on one node, but none has over {largest_node:g}"
        else:
            continue
        return f"This trial needs {problem} available. Lower {remedy or hint}."
    return None


class Placement:
    """Hands out Ray's options for each of a trial's actors."""

    def __init__(self, config: AlgorithmConfig) -> None:
        self._options: dict[str, list[ActorOptions]] = {"learner": [], "worker": [], "shard": []}
        if roles := _actor_roles(config):
            group = ray.util.get_current_placement_group()
            reserved = _in_group(group) if group else _on_their_own(config, len(roles))
            # An actor without a share still runs, which is how 4 of them fit on one core.
            unreserved = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
            for role in roles:
                options = next(reserved, unreserved)
                if role == "learner" and config.num_gpus and not options.get("num_gpus"):
                    raise ConfigError("num_gpus: each learner needs its own bundle with a GPU.")
                # Ray would keep a record of each of the many small calls, for its dashboard.
                self._options[role].append(options | {"enable_task_events": False})

    def take(self, role: str, count: int) -> list[ActorOptions]:
        return [self._options[role].pop(0) for _ in range(count)]


def _options(bundle: Bundle, strategy: Any) -> ActorOptions:
    cpus, gpus = bundle.get("CPU", 0), bundle.get("GPU", 0)
    return {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": strategy}


def _in_group(group: Any) -> Iterator[ActorOptions]:
    for index, bundle in list(enumerate(group.bundle_specs))[1:]:
        yield _options(bundle, PlacementGroupSchedulingStrategy(group, index))


def _on_their_own(config: AlgorithmConfig, count: int) -> Iterator[ActorOptions]:
    """Outside Tune nothing queues trainers, so the default reserves cores only if they are idle."""
    _, *bundles = request_for(config)
    in_use = ray.cluster_resources().get("CPU", 0) - ray.available_resources().get("CPU", 0)
    crowded = config.num_cpus_per_worker is None and capacity("CPU")[0] - in_use <= count
    crowded = crowded and not has_autoscaler()
    for bundle in bundles:
        yield _options({**bundle, "CPU": 0} if crowded else bundle, "SPREAD")
