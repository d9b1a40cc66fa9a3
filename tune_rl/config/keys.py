"""Other spellings of config keys."""

import warnings
from collections.abc import Mapping
from typing import Any

from tune_rl.config.dicts import covers, flatten, merge, nest
from tune_rl.errors import ConfigError, ConfigWarning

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
    "replay_buffer_config.type",
    "replay_buffer_config.no_local_replay_buffer",
    "replay_buffer_config._enable_replay_buffer_api",
)


def canonical_key(key: str) -> str:
    return ALIASES.get(key, key)


def resolve_aliases(
    given: Mapping[str, Any], defaults: Mapping[str, Any], warn: bool
) -> dict[str, Any]:
    """`given`, nested, with only canonical keys. An alias wins over its canonical key."""
    config = {
        key: dict(value) if isinstance(value, Mapping) else value
        for key, value in nest(given).items()
    }
    framework = config.pop("framework", "torch")
    if framework != "torch":
        raise ConfigError(f"framework: only 'torch' is supported, got {framework!r}.")
    flat_defaults = flatten(defaults)
    for alias in (*ALIASES, *INERT):
        section_name, _, name = alias.rpartition(".")
        section = config.get(section_name) if section_name else config
        if not isinstance(section, dict) or name not in section:
            continue
        value = section.pop(name)
        if alias in INERT:
            continue
        key = ALIASES[alias]
        default = flat_defaults.get(key)
        current = flatten(config).get(key, default)
        if warn and current not in (default, value):
            message = f"{alias}={value!r} overrides {key}={current!r}: both name one setting."
            warnings.warn(message, ConfigWarning, stacklevel=2)
        config = merge(config, nest({key: value}))
    if unknown := config.pop("replay_buffer_config", None):
        known = [key.split(".")[1] for key in ALIASES if covers("replay_buffer_config", key)]
        raise ConfigError(f"replay_buffer_config: cannot use {unknown!r}. It takes {known}.")
    return config
