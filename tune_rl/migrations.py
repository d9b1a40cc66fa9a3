"""Brings what earlier releases stored up to today's formats, as it is read. No file is rewritten.

Format 1 of checkpoints, journals and sweep.json differs from format 2 as each function says.
"""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tune_rl.config.dicts import MISSING, flatten, look_up, merge, nest

if TYPE_CHECKING:
    from tune_rl.config.base import AlgorithmConfig
    from tune_rl.nn.architecture import Architecture

Data = dict[str, Any]

CONFIRM_FILE = "confirm.json"

_UNFILTERED = {"observation_filter": "NoFilter", "reward_filter": "NoFilter"}
# The defaults have revisions of their own. Format 1 has the first, and format 2 any of the rest.
DEFAULTS_REVISION = 4
_IN_REVISION_1: dict[str, Data] = {
    "ppo": {"lr": 3e-4, "train_batch_size": 2048},
    "rainbow": {"v_min": -100.0, "v_max": 100.0},
    "sac": {"buffer_size": 200_000},
    "td3": {"buffer_size": 200_000, "action_penalty": 0.0},
    "apex_td3": {"buffer_size": 200_000, "action_penalty": 0.0},
}
_UP_TO_REVISION_2: dict[str, Data] = {
    "a2c": {"lr": 1e-3, "train_batch_size": 128, "standardize_fields": []},
    "impala": {"lr": 1e-3, "train_batch_size": 256, "rollout_fragment_length": 32},
}
_PLAIN_RELU = {"model": {"fcnet_activation": "relu"}}
_UP_TO_REVISION_3: dict[str, Data] = {
    "dqn": _PLAIN_RELU,
    "apex": _PLAIN_RELU,
    "rainbow": _PLAIN_RELU | {"target_network_update_freq": 500, "sigma0": 0.5},
}
_ONCE_EVALUATED_ALWAYS = ("ppo", "a2c", "impala", "pqn")
_FORMER_VARIANCE_FLOOR = 1e-8
_FIRST_CHECK_SEED = 500
_FORMER_ROUNDS = 90
_HOLD = 3  # the last stage of halving before its anneal


def former_defaults(algorithm: str | None, revision: int = 1) -> Data:
    """The keys whose defaults were others in that revision, with those."""
    former: Data = {}
    if revision == 1:
        former |= _UNFILTERED | _IN_REVISION_1.get(algorithm or "", {})
    if revision <= 2:
        former |= _UP_TO_REVISION_2.get(algorithm or "", {})
    if revision <= 3:
        former |= {"scored_wrappers": "all", "weight_averaging": 0.0}
        former |= _UP_TO_REVISION_3.get(algorithm or "", {})
    return former


def checkpoint_manifest(manifest: Data) -> Data:
    """Format 1 may lack some keys, and its replay never holds raw rewards.

    Either format may lack `objects`. Then all text that looks like an object's name is one.
    Either may be from before weights were averaged.
    """
    if "objects" not in manifest:
        manifest["objects"] = re.findall(r'"(<\w+(?:\.[\w<>]+)+>)"', json.dumps(manifest["config"]))
    if manifest["config"].get("store_buffer_in_checkpoints", True) is None:  # by replay's size
        manifest["config"]["store_buffer_in_checkpoints"] = True
    manifest["config"].setdefault("weight_averaging", 0.0)
    for entry in manifest["policies"].values():
        entry.setdefault("weight_averaging", 0.0)
    if manifest["format_version"] > 1:
        return manifest
    for run in manifest["runs"]:
        raw = {key: ["obs", "new_obs"] for key in run["counters"].pop("raw_replay", ())}
        run["counters"].setdefault("raw_columns", raw)
    config = {"adapt_env": False, "wrappers": []} | manifest["config"]
    return {"data": {}} | manifest | {"config": config}


def checkpoint_arrays(arrays: Data, version: int) -> Data:
    """Format 1's filters added a constant to each variance. It becomes part of their moments."""
    for name in ("observation", "reward"):
        if f"filters/{name}" in arrays and f"summaries/{name}" not in arrays:
            moments = arrays[f"filters/{name}"] = arrays[f"filters/{name}"].copy()
            if version == 1:
                moments[2] += _FORMER_VARIANCE_FLOOR * moments[0]
            arrays[f"summaries/{name}"] = _filter_summary(name, moments)
    return arrays


def _filter_summary(name: str, moments: Any) -> Any:
    """Filters once held only moments, and scaled a constant entry by its rounding error."""
    count, mean, squares = moments
    least = 1.000001 * (1e-7 * abs(mean) + 1e-14)  # just too large to count as constant
    extremes = [0.0] * 5 if name == "reward" else [-np.inf] * 16 + [np.inf] * 16
    rows = [count, mean, np.maximum(squares, count * least**2)]
    return np.array([*rows, *(np.full_like(mean, value) for value in extremes)])


def replay_size(manifest: Data, given: "AlgorithmConfig") -> Data:
    """A trainer at today's default takes the one that was saved, or rows would be lost."""
    former = former_defaults(given.algorithm).get("buffer_size", MISSING)
    was_default = manifest["config"].get("buffer_size") == former
    is_default = was_default and given["buffer_size"] == given.defaults()["buffer_size"]
    return {"buffer_size": former} if is_default else {}


def unbounded_actions(manifest: Data, policy_id: str) -> Data | None:
    """The saved action space, if it is from before the bounds under a `ClipAction` were used."""
    saved: Data = manifest["policies"].get(policy_id, {}).get("action_space", {})
    return saved if (saved.get("low"), saved.get("high")) == (["-inf"], ["inf"]) else None


class ImageReading(NamedTuple):
    """Earlier weights may have had no convolutions inside a Dict, or other axes for an image."""

    is_flat: bool = False
    has_former_axes: bool = False

    @classmethod
    def of(cls, weights: Data, architecture: "Architecture") -> "ImageReading | None":
        """None if they read images as `architecture` does, or in no way that is known."""
        channels = {np.shape(array)[1] for array in weights.values() if np.ndim(array) == 4}
        own = {image.shape[0] for image in architecture.images}
        if own <= channels:
            return None
        if not (channels or architecture.observations.is_box or architecture.model.conv_filters):
            return cls(is_flat=True)
        reading = cls(has_former_axes=True)
        former = {image.shape[0] for image in reading.applied_to(architecture).images}
        return reading if former != own and former <= channels else None

    def applied_to(self, architecture: "Architecture") -> "Architecture":
        model = architecture.model
        if self.is_flat:
            model = model.model_copy(update={"conv_filters": []})
        return dataclasses.replace(architecture, model=model, former_images=self.has_former_axes)


def as_begun(config: Data, former: Data, saved: Data) -> Data:
    """With the `former` defaults of its sweep, whose search has the config `saved`."""
    kept = {key: saved[key] for key in ("adapt_env",) if key in saved}
    return merge(former | kept, config)


def inherited_defaults(former: Data, own: Data, inherited: Data) -> Data:
    """Those of a built-in algorithm's `former` defaults that a subclass has left as they are."""
    unchanged = (k for k in flatten(former) if look_up(own, k) == look_up(inherited, k))
    return nest({key: look_up(former, key) for key in unchanged})


def sweep_file(saved: Data) -> Data:
    """Format 1 has `searches` only under `auto`, and its trials go on with the former defaults.

    Either format may lack the sweep's working folder, its files' digests, its constraints, the
    revision of its defaults, and the test of whether its environments need processes.
    """
    untested = {"env_processes": None, "test_steps": 0}
    unshared = {"shared_replay": None, "sharing_reason": "", "long_run": None, "start": None}
    saved = {"workdir": "", "code": {}, "constraints": [], **untested, **unshared} | saved
    if timetable := saved.pop("timetable", None):
        saved |= _from_timetable(timetable, saved["settings"])
    for_all_tasks = {"needs_processes": saved["env_processes"], "steps": saved["test_steps"]}
    saved.setdefault("env_facts", [for_all_tasks])
    is_first_revision = saved.pop("has_former_defaults", saved["format"] == 1)
    saved.setdefault("defaults_revision", 1 if is_first_revision else 2)
    if saved["format"] > 1:
        return saved
    settings = {"searcher": "random"} | saved["settings"]
    searches = saved.get("searches") or {
        settings["algorithm"]: {
            "config": {"env": settings["env"], **settings["config"]},
            "space": settings["space"] or {},
            "portfolio": [],
        }
    }
    for search in searches.values():
        search["space"] |= {key: {"choice": [one]} for key, one in search.pop("fixed", {}).items()}
        if "data" not in saved:  # older than `adapt_env`, which would change what a score means
            search["config"]["adapt_env"] = False
    return (
        {"data": {}}
        | saved
        | {
            "settings": settings,
            "searches": {name: {"moves": {}} | search for name, search in searches.items()},
            "request": None,
        }
    )


def _from_timetable(timetable: Data, settings: Data) -> Data:
    """In format 2, the runs that shared a replay acted together, for a fixed number of rounds."""
    total = round(settings["budget"] * settings["timesteps"])
    steps, capacity = _FORMER_ROUNDS * timetable["round_steps"], timetable["capacity"]
    return {
        "settings": settings | {"budget": None, "total_timesteps": total},
        "shared_replay": {"round_steps": timetable["round_steps"], "capacity": capacity},
        "long_run": {"steps": steps, "replay_rows": capacity, "keeps_schedules": True},
    }


def journal_event(event: Data, sweep: Mapping[str, Any] | None) -> Data:
    """A line of a journal that began in format 1. `sweep` is the sweep.json beside it, if any."""
    if event["event"] == "start" and "run" not in event:
        return _start(event, sweep)
    if event["event"] == "recommendation" and "look" not in event:
        return _recommendation(event, sweep)
    return event


def journal_role(saved: Data) -> Data:
    """Before format 3, only the pick and the default config had runs in a check.

    And runs that shared a replay were a stage of their own. They become halving's last.
    """
    is_pick = saved.get("stage") in ("check", "recheck") and saved["config_name"] != "default"
    fields = {key: value for key, value in saved.items() if key not in ("forks", "joined_at")}
    if saved.get("joined_at") is not None:
        fields |= {"stage": "halving", "round": _HOLD}
    return {"pick": saved["config_name"] if is_pick else None} | fields


def journal_explanation(saved: Data, values_of: Callable[[str], Data]) -> Data:
    """Before format 3, each change had a config of its own, and there were no response curves."""
    if "responses" in saved:
        return saved
    gains = [e for e in saved["effects"] if e["verdict"] == "better" and e["key"] != "timesteps"]
    names = [effect["config"] for effect in sorted(gains, key=lambda effect: -effect["change"])]
    return saved | {
        "effects": [{k: v for k, v in e.items() if k != "config"} for e in saved["effects"]],
        "speed_effects": [],
        "responses": [],
        "proposals": list(map(values_of, filter(None, names))),
    }


def with_former_defaults(event: Data, sweep: Mapping[str, Any]) -> Data:
    """A line in format 2, of a sweep that began with other defaults. Its configs now name those."""
    if event["event"] == "start":
        algorithm = event["config"].get("algorithm", next(iter(sweep["searches"])))
        config = _as_trained(event["config"], algorithm, sweep)
        if algorithm in _ONCE_EVALUATED_ALWAYS and "evaluation_schedule" not in config:
            config = {"evaluation_interval": 1} | config
        return event | {"config": config}
    if event["event"] == "recommendation":
        found = event["recommendation"]
        config = _as_trained(found["config"], found["algorithm"], sweep)
        return event | {"recommendation": found | {"config": config}}
    return event


def _start(event: Data, sweep: Mapping[str, Any] | None) -> Data:
    """Under `auto`, a run's facts were spelt in its id, as in t003-task1-seed2."""
    if not sweep:
        return event | {"run": None}
    config, run = event["config"], None
    algorithm = config.get("algorithm", next(iter(sweep["searches"])))
    if sweep["settings"]["searcher"] == "auto":
        numbers = {key: int(n) for key, n in re.findall(r"-(task|seed)(\d+)", event["trial"])}
        repeat = numbers.get("seed", 0)
        is_check = repeat >= _FIRST_CHECK_SEED
        choosing_stage = "race" if repeat else "search"
        values = {key: look_up(config, key) for key in event["searched"]}
        run = {
            "config_name": event["trial"].partition("-")[0],
            "algorithm": algorithm,
            "values": {key: value for key, value in values.items() if value is not MISSING},
            "stage": "check" if is_check else choosing_stage,
            "seed": config["seed"],
            "repeat": repeat,
            "task": numbers.get("task", 0),
            "look": int(is_check),
        }
    return event | {"config": _as_trained(config, algorithm, sweep), "run": run}


def _recommendation(event: Data, sweep: Mapping[str, Any] | None) -> Data:
    """Its interval was Student's, for the mean, and claims no level here."""
    found = {"scores": [], "confidence": None} | event["recommendation"]
    if sweep:
        found["config"] = _as_trained(found["config"], found["algorithm"], sweep)
    return event | {"recommendation": found, "ranking": [], "look": int(bool(found["seeds"]))}


def _as_trained(config: Data, algorithm: str, sweep: Mapping[str, Any]) -> Data:
    """Only a plan, which imports the user's code, can tell the defaults of `module:name`."""
    if ":" in algorithm:
        return config
    former = former_defaults(algorithm, sweep["defaults_revision"])
    return as_begun(config, former, sweep["searches"][algorithm]["config"])


def confirmation_file(saved: Data) -> tuple[str, str, dict[str, dict[int, float]]]:
    """The metric, its mode, and each config's values by seed, which no journal of format 1 has.

    A run that failed has the worst of them.
    """
    known = [value for entry in saved["configs"] for value in entry["values"] if value is not None]
    worst = (min if saved["mode"] == "max" else max)(known, default=math.nan)
    values = {
        entry["id"].partition("-")[0]: {
            seed: worst if value is None else value
            for seed, value in zip(saved["seeds"], entry["values"], strict=True)
        }
        for entry in saved["configs"]
    }
    return saved["metric"], saved["mode"], values
