"""Describes what programs can rely on: names, signatures, keys and flags.

`python -m tests.surface` writes it to surface.json. Do that for a release, never to pass a test.
"""

import importlib
import inspect
import json
from pathlib import Path

import tune_rl
from tests.trainers import ALGORITHMS, small
from tune_rl.cli import main
from tune_rl.config.dicts import flatten
from tune_rl.config.keys import ALIASES, canonical_key
from tune_rl.records.reader import read_journal
from tune_rl.records.summary import summarize
from tune_rl.sweep.file.settings import SweepSettings

SURFACE_FILE = Path(__file__).with_name("surface.json")

PACKAGES = """
    analysis checkpoint config envs models optimizers policies sampling search sweep tracking
"""
_POLICY = """
    compute_actions compute_single_action get_exploration_info get_exploration_state get_weights
    initial_state set_weights
"""
_TRAINER = """
    compute_action compute_single_action evaluate get_policy get_weights optimizer restore save
    set_weights stop train workers
"""
# The members that the manual names, of each class and its subclasses.
MEMBERS = {
    "Trainer": _TRAINER,
    "Policy": _POLICY,
    **dict.fromkeys(["A2CPolicy", "ImpalaPolicy", "PPOPolicy", "QPolicy"], "loss model"),
    "PolicyOptimizer": "learn_on_batch stats",
    "EpisodeCallbacks": "on_episode_end on_episode_start on_episode_step",
    "ModelCatalog": "register_custom_model",
    "MultiAgentEnv": "close render reset step",
    "SweepResults": """
        best_checkpoint best_config best_policy best_trial confirmation history to_csv trials
        warnings
    """,
    "WorkerSet": "foreach_policy foreach_worker local_worker remote_workers",
}
# Only tune_rl builds these, so their constructors are its own business.
_BUILT_FOR_YOU = {"AlgorithmConfig", "Policy", "PolicyOptimizer", "SweepResults", "WorkerSet"}


def exports():
    """The public names of each module."""
    modules = ["tune_rl", *(f"tune_rl.{name}" for name in PACKAGES.split())]
    names = {name: sorted(importlib.import_module(name).__all__) for name in modules}
    for algorithm in ALGORITHMS:
        trainer = tune_rl.get_trainer(algorithm).__name__
        names[f"tune_rl.algorithms.{algorithm}"] = [trainer, f"{algorithm.upper()}_DEFAULT_CONFIG"]
    names["tune_rl.errors"] = ["CheckpointError", "ConfigError", "ConfigWarning", "DivergenceError"]
    return names


def parameters(function):
    """Each as `name`, `name=default`, `*args` or `**kwargs`, and `*` before keyword-only ones."""
    if not callable(function):
        return []
    found = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(p[0] == "*" for p in found):
            found.append("*")
        found.append(str(parameter.replace(annotation=parameter.empty)))
    return found


def signatures(name, value):
    """Of a function, or of a class and its documented members."""
    if not inspect.isclass(value):
        return {name: parameters(value)} if callable(value) else {}
    family = {base.__name__ for base in value.__mro__}
    found = {
        f"{name}.{member}": parameters(getattr(value, member))
        for base in sorted(family & MEMBERS.keys())
        for member in MEMBERS[base].split()
    }
    if not (family & _BUILT_FOR_YOU or issubclass(value, BaseException)):
        found[name] = parameters(value)
    return found


def public_objects():
    return {
        name: getattr(importlib.import_module(module), name)
        for module, names in exports().items()
        for name in names
    }


def all_signatures():
    trainer = tune_rl.PPOTrainer(config=small("ppo"))
    objects = public_objects() | {"WorkerSet": type(trainer.workers)}
    trainer.stop()
    return {key: found for item in objects.items() for key, found in signatures(*item).items()}


def constants():
    """Exported strings, and the built-in base class of each error."""
    objects = public_objects().items()
    return {name: value for name, value in objects if isinstance(value, str)} | {
        name: next(base.__name__ for base in value.__mro__ if base.__module__ == "builtins")
        for name, value in objects
        if inspect.isclass(value) and issubclass(value, BaseException)
    }


def config_defaults(algorithm):
    return flatten(getattr(tune_rl, f"{algorithm.upper()}_DEFAULT_CONFIG"))


def sweep_defaults():
    return flatten(SweepSettings.parse({"algorithm": "ppo", "env": "CartPole-v1"}).to_dict())


def result_keys(algorithm):
    trainer = tune_rl.get_trainer(algorithm)(config=small(algorithm))
    try:
        return sorted(flatten({**trainer.train(), "config": None}, "/"))
    finally:
        trainer.stop()


def summary_keys():
    summary = summarize(read_journal(Path(__file__).parent / "sweep" / "format_1"))
    entries = {"best": summary["best"], "trials": summary["trials"][0]}
    return sorted([*summary, *(f"{name}/{key}" for name in entries for key in entries[name])])


def commands():
    """For each command, its arguments in order and its flags, with how each is given."""

    def usage(parameter):
        info = parameter.to_info_dict()
        default = info["default"] if isinstance(info["default"], int | str) else None
        traits = [trait for trait in ("required", "is_flag", "multiple") if info.get(trait)]
        return " ".join([*traits, *([] if default is None else [f"default={default}"])])

    def described(command):
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        flags = {flag: usage(p) for p in command.params if p not in arguments for flag in p.opts}
        return {f"argument {i + 1}": usage(p) for i, p in enumerate(arguments)} | flags

    return {name: described(command) for name, command in {"": main, **main.commands}.items()}


def write():
    surface = {
        "exports": exports(),
        "signatures": all_signatures(),
        "constants": constants(),
        "config": {algorithm: config_defaults(algorithm) for algorithm in ALGORITHMS},
        "config_aliases": {alias: canonical_key(alias) for alias in ALIASES},
        "sweep": sweep_defaults(),
        "results": {algorithm: result_keys(algorithm) for algorithm in ALGORITHMS},
        "summary": summary_keys(),
        "commands": commands(),
    }
    SURFACE_FILE.write_text(json.dumps(surface, indent=1) + "\n")


if __name__ == "__main__":
    write()
