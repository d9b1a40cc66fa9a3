"""Other spellings of config keys, and what is said of a key that is none of ours."""

import warnings
from collections.abc import Mapping
from typing import Any

from tune_rl.config import sb3
from tune_rl.config.dicts import MISSING, covers, flatten, look_up, merge, nest
from tune_rl.config.rllib import DIFFERENCES, RENAMED, is_harmless
from tune_rl.errors import ConfigError, ConfigWarning, did_you_mean

Keys = tuple[str, ...]  # dotted, each with all that lies under it

ALIASES = {
    "min_time_s_per_reporting": "min_iter_time_s",
    "min_time_s_per_iteration": "min_iter_time_s",
    "min_sample_timesteps_per_reporting": "timesteps_per_iteration",
    "min_sample_timesteps_per_iteration": "timesteps_per_iteration",
    "num_rollout_workers": "num_workers",
    "num_env_runners": "num_workers",
    "num_envs_per_env_runner": "num_envs_per_worker",
    "num_cpus_per_env_runner": "num_cpus_per_worker",
    "sample_batch_size": "rollout_fragment_length",
    "timesteps_per_batch": "train_batch_size",
    "sgd_stepsize": "lr",
    "sgd_batchsize": "sgd_minibatch_size",
    "minibatch_size": "sgd_minibatch_size",
    "num_epochs": "num_sgd_iter",
    "lambda_": "lambda",
    "grad_norm_clipping": "grad_clip",
    "evaluation_num_episodes": "evaluation_duration",
    "vf_share_layers": "model.vf_share_layers",
    "model.custom_options": "model.custom_model_config",
    "num_steps_sampled_before_learning_starts": "learning_starts",
    "replay_buffer_config.capacity": "buffer_size",
    "replay_buffer_config.replay_batch_size": "train_batch_size",
    **{
        f"replay_buffer_config.{key}": key
        for key in (
            "learning_starts",
            "prioritized_replay",
            "prioritized_replay_alpha",
            "prioritized_replay_beta",
            "prioritized_replay_beta_annealing_timesteps",
            "prioritized_replay_eps",
            "final_prioritized_replay_beta",
        )
    },
}

# Accepted so that scripts port. They choose among implementations, of which there is one here.
INERT = (
    "replay_buffer_config.no_local_replay_buffer",
    "replay_buffer_config._enable_replay_buffer_api",
)

REPEAT_INDEX = "__trial_index__"  # which Tune's `Repeater` adds to a config
# The others decide what the driver reserves and sends, and it never sees a trial's parameters.
PARAMETERS = ("env", "env_config", "evaluation_config")

# A key that tells which section it is in.
_SECTIONS = {"gamma": "", "fcnet_hiddens": "model.", "epsilons": "exploration_config."}


def canonical_key(key: str) -> str:
    return ALIASES.get(key, key)


def with_parameters(config: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """With what `tune.with_parameters` was given. The config wins, as it has the searched keys."""
    for name in parameters:
        if name not in PARAMETERS:
            raise ConfigError(
                f"tune.with_parameters: takes only {', '.join(PARAMETERS)}, not {name}. Give the "
                f"environment its data as env_config={{{name!r}: ...}}, and put other keys in the "
                "config."
            )
    return merge(parameters, config)


def resolve_aliases(
    given: Mapping[str, Any], defaults: Mapping[str, Any], warn: bool
) -> dict[str, Any]:
    """`given`, nested, with only canonical keys. An alias wins over its canonical key.

    With an algorithm's `defaults`, RLlib's keys that it lacks are mapped or dropped too.
    """
    config = {
        key: dict(value) if isinstance(value, Mapping) else value
        for key, value in nest(given).items()
    }
    if config.get("framework") == "torch":
        del config["framework"]
    for key in INERT:
        _take(config, key)
    notes = _translate_values(config, defaults) if defaults else []
    flat_defaults = flatten(defaults)
    renamed = {
        name: key
        for name, key in RENAMED.items()
        if look_up(defaults, name) is MISSING and look_up(defaults, key) is not MISSING
    }
    for alias, key in (ALIASES | renamed).items():
        if (value := _take(config, alias)) is MISSING:
            continue
        default = flat_defaults.get(key)
        current = flatten(config).get(key, default)
        if current not in (default, value) and not isinstance(value, Mapping):
            notes.append(f"{alias}={value!r} overrides {key}={current!r}: both name one setting.")
        config = merge(config, nest({key: value}))
    for key in DIFFERENCES if defaults else ():
        value = look_up(config, key)
        if value is not MISSING and look_up(defaults, key) is MISSING and is_harmless(key, value):
            _take(config, key)
            notes.append(f"{key} is RLlib's, and has no effect: {DIFFERENCES[key].here}.")
    if not config.get("replay_buffer_config"):
        config.pop("replay_buffer_config", None)
    for note in notes if warn else ():
        warnings.warn(note, ConfigWarning, stacklevel=2)
    return config


def _take(config: dict[str, Any], key: str) -> Any:
    """Removes a key at the top or one section down, and returns its value or `MISSING`."""
    section_name, _, name = key.rpartition(".")
    section = config.get(section_name) if section_name else config
    if not isinstance(section, dict) or name not in section:
        return MISSING
    if section_name and len(section) == 1:  # it may be a section that only RLlib has
        del config[section_name]
    return section.pop(name)


def _translate_values(config: dict[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """Where it is RLlib's value, and not its key, that has another form here."""
    if config.get("rollout_fragment_length") == "auto":
        config["rollout_fragment_length"] = defaults["rollout_fragment_length"]
    if "tau" in defaults and config.get("target_network_update_freq") == 0:
        config["target_network_update_freq"] = 1
    if "target_entropy" in config and config["target_entropy"] is None:
        config["target_entropy"] = "auto"
    replay = _take(config, "replay_buffer_config.type")
    replay = getattr(replay, "__name__", str(replay))
    notes = []
    if "Prioritized" in replay:
        config.setdefault("prioritized_replay", True)
    elif "ReplayBuffer" in replay:
        if config.get("prioritized_replay") and not defaults.get("prioritized_replay"):
            notes.append("replay_buffer_config.type overrides prioritized_replay.")
        config["prioritized_replay"] = False
    if "Reservoir" in replay or "MixIn" in replay:
        notes.append(f"replay_buffer_config.type: there is no {replay}, so replay is uniform.")
    return notes


def explain_unknown(key: str, value: Any, known: list[str]) -> str:
    """What is wrong with a key that is not among a section's `known` ones."""
    if key == "replay_buffer_config":
        taken = [each.split(".")[1] for each in ALIASES if covers(key, each)]
        return f"cannot use {value!r}. It takes {['type', *taken]}."
    if advice := sb3.advice(key, known):
        return f"unknown key. {advice}"
    for name in (prefix + key for mark, prefix in _SECTIONS.items() if mark in known):
        if name in DIFFERENCES and not is_harmless(name, value):
            return f"{value!r:.80} is not supported: {DIFFERENCES[name].here}."
    return f"unknown key.{did_you_mean(key, known)}"
