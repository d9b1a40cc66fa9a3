"""Plans a sweep's `start_from`: which runs start from it, and with which values."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tune_rl.algorithms.lookup import config_class, policy_class
from tune_rl.batch import DEFAULT_POLICY_ID
from tune_rl.checkpoint.format import Manifest, load_manifest
from tune_rl.checkpoint.starting import start_policies
from tune_rl.config.dicts import covers, flatten, with_values
from tune_rl.envs.names import find_named
from tune_rl.errors import CheckpointError, ConfigError
from tune_rl.imitation.logs import read_logs
from tune_rl.records.files import SWEEP_FILE
from tune_rl.records.roles import Values
from tune_rl.search.space.fine_tuning import FineTuning
from tune_rl.search.space.memory import STACK
from tune_rl.sweep.file.plan import Plan, StartingPolicy
from tune_rl.sweep.file.planning import has_function, planned
from tune_rl.sweep.file.runnable import typical_run_spec
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.training.saving import opened_start

_KEY = "start_from"
_CRITIC_KEYS = ("gamma", "lambda")  # a checkpoint's values were learned with these
_EXTRA_FIRST_CONFIGS = 2  # configs, where several algorithms take part


def is_controller(source: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:\w+", source))


def is_logs(source: str) -> bool:
    return source.lower().endswith(".npz")


def is_imitated(source: str) -> bool:
    return is_controller(source) or is_logs(source)


def checkpoint_in(source: str) -> str:
    """A sweep's folder stands for its best policy."""
    if not Path(source, SWEEP_FILE).exists():
        return source
    if not Path(source, "best").exists():
        raise ConfigError(f"{_KEY}: the sweep in {source} has no policy yet.")
    return str(Path(source, "best"))


@contextlib.contextmanager
def _checkpoint(source: str) -> Iterator[tuple[Path, Manifest]]:
    if "://" not in source and not Path(source).is_dir() and Path(source).name != "manifest.json":
        raise ConfigError(
            f"{_KEY}: {source} is not a checkpoint, a sweep's folder, a .npz file or a "
            "module:function."
        )
    try:
        with opened_start(checkpoint_in(source)) as folder:
            yield folder, load_manifest(folder)
    except CheckpointError as error:
        raise ConfigError(f"{_KEY}: {error}") from None


def with_algorithm_of_start(given: SweepSettings) -> SweepSettings:
    """A checkpoint decides what `algorithm: auto` stands for."""
    if not (source := given.start_from):
        return given
    if has_function(given):
        raise ConfigError(f"{_KEY}: needs a trainer. A function loads its own start.")
    if _KEY in (*given.config, *given.ranges):
        raise ConfigError(f"{_KEY}: is also in the config or the space. Keep one of the two.")
    if is_imitated(source) or given.algorithm != "auto":
        return given
    with _checkpoint(source) as (_, manifest):
        return given.model_copy(update={"algorithm": manifest["algorithm"]})


def with_start(plan: Plan, given: SweepSettings) -> Plan:
    """Under `auto` the first configs start from it, and the others from scratch. Else all do."""
    if not (source := given.start_from):
        return plan
    if is_imitated(source):
        memory = STACK if plan.facts().has_hidden_state else {}
        inherited = dict.fromkeys(plan.searches, memory)
    else:
        with _checkpoint(source) as (_, manifest):
            inherited = {
                name: _inherited(plan, name, manifest)
                for name in _compatible_algorithms(plan, manifest)
            }
    _check_space(given, list(inherited))
    actions = typical_run_spec(plan).build_policies(seed=0).values()
    is_continuous = all(policy.actions.log_stds for policy in actions)
    tunings = {
        name: FineTuning.of(plan.searches[name], values | {_KEY: source}, is_continuous)
        for name, values in inherited.items()
    }
    plan = (_with_points if given.is_auto else _for_all_runs)(plan, given, tunings)
    _check_start(plan, source)
    baseline = given.baseline or (source if is_controller(source) else None)
    return replace(plan, settings=plan.settings.model_copy(update={"baseline": baseline}))


def _compatible_algorithms(plan: Plan, manifest: Manifest) -> list[str]:
    """The algorithms that can take the checkpoint's weights. If none can, the first says why."""
    kinds = {entry["kind"] for entry in manifest["policies"].values()}
    fitting = [name for name in plan.searches if policy_class(name).kind in kinds]
    return fitting or plan.settings.algorithms[:1]


def _inherited(plan: Plan, algorithm: str, manifest: Manifest) -> Values:
    """The keys that give the checkpoint's weights their meaning, where the defaults differ."""
    entry = manifest["policies"].get(DEFAULT_POLICY_ID, {})
    saved = {key: manifest["config"][key] for key in _CRITIC_KEYS if key in manifest["config"]}
    saved |= entry.get("architecture", {})
    own = flatten(plan.run_specs.of(algorithm, plan.searches[algorithm].config).config.to_dict())
    return {key: value for key, value in flatten(saved).items() if own.get(key, value) != value}


def _check_space(given: SweepSettings, algorithms: list[str]) -> None:
    for key in given.ranges:
        parts = (part for name in algorithms for part in policy_class(name).architecture_keys)
        if not given.is_auto and any(covers(part, key) for part in parts):
            raise ConfigError(f"space.{key}: cannot vary, since all runs start from one policy.")


def _with_points(plan: Plan, given: SweepSettings, tunings: dict[str, FineTuning]) -> Plan:
    configs, searches = {}, dict(plan.searches)
    for name, tuning in tunings.items():
        parts = policy_class(name).architecture_keys
        own = {
            key: span
            for key, span in (searches[name].ranges if given.space else {}).items()
            if not any(covers(part, key) for part in parts)
        }
        configs[name] = list(tuning.first_configs(own))
        searches[name] = replace(searches[name], start=configs[name][0])
    first, *others = configs
    points = [{"algorithm": name} | own[0] for name, own in configs.items()]
    more = configs[first][1 : 1 + _EXTRA_FIRST_CONFIGS if others else None]
    points += [{"algorithm": first} | values for values in more]
    settings = plan.settings.model_copy(update={"points": [*plan.settings.points, *points]})
    return replace(plan, settings=settings, searches=searches, start=StartingPolicy())


def _for_all_runs(plan: Plan, given: SweepSettings, tunings: dict[str, FineTuning]) -> Plan:
    """Without a space of the user's, the fine-tuning's own is searched."""
    [(name, tuning)] = tunings.items()
    space = given.space
    if space is None:
        may_vary = config_class(name).is_mutable if given.scheduler.is_population else bool
        space = {key: span for key, span in tuning.ranges.items() if may_vary(key)}
    first = next(tuning.first_configs())
    taken = [*space, *(key for point in given.points for key in flatten(point))]
    fixed = {k: v for k, v in first.items() if not any(covers(other, k) for other in taken)}
    changes: dict[str, Any] = {"config": with_values(given.config, fixed), "space": space}
    new = planned(given.model_copy(update=changes), plan.run_specs)
    start = new.typical_values(name) | {_KEY: first[_KEY]}
    searches = {name: replace(new.searches[name], start=start)}
    return replace(plan, settings=new.settings, searches=searches, start=StartingPolicy())


def _check_start(plan: Plan, source: str) -> None:
    """Makes every check of the start that needs no environment step."""
    if is_controller(source):
        find_named(source, _KEY)
    for name in plan.starting_algorithms:
        run_spec = plan.run_specs.of(name, plan.start_config(name))
        policies = run_spec.build_policies(seed=0)
        if not is_imitated(source):
            with _checkpoint(source) as (folder, manifest):
                start_policies(folder, manifest, policies)
            continue
        if len(run_spec.agents) > 1 or run_spec.config.multiagent.policies:
            raise ConfigError(f"{_KEY}: only one agent can imitate. Give a checkpoint.")
        if run_spec.is_vector and is_controller(source):
            raise ConfigError(f"{_KEY}: a controller needs a single environment, not a vector.")
        if run_spec.config.model.use_lstm:
            raise ConfigError(f"{_KEY}: an LSTM cannot imitate. Use frame_stack.")
        if is_logs(source) and name == plan.starting_algorithms[0]:
            read_logs(source, policies[DEFAULT_POLICY_ID])
