"""Run specs for the many configs that planning looks at, from one copy of each environment."""

from collections.abc import Mapping
from typing import Any

from tune_rl.algorithms.lookup import config_class, policy_class
from tune_rl.config.base import AlgorithmConfig
from tune_rl.sampling.env_interface import INTERFACE_KEYS, EnvInterface, read_interface
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.training.machine import check_fits
from tune_rl.workers.registrations import env_creator


class RunSpecs:
    def __init__(self) -> None:
        self._interfaces: dict[tuple[str, int | None], EnvInterface] = {}

    def of(self, algorithm: str, config: Mapping[str, Any], warn: bool = False) -> RunSpec:
        """Raises `ConfigError` if the environment cannot run under this config."""
        given = {key: value for key, value in config.items() if key != "algorithm"}
        return self.for_config(algorithm, config_class(algorithm).parse(given, warn=warn))

    def for_config(self, algorithm: str, config: AlgorithmConfig) -> RunSpec:
        interface = self._interface(config)
        return RunSpec.of(config, env_creator(config), policy_class(algorithm), interface)

    def checked(self, algorithm: str, config: Mapping[str, Any]) -> RunSpec:
        """Also raises for a model or a replay that cannot be built."""
        run_spec = self.of(algorithm, config, warn=True)
        check_fits(run_spec)
        run_spec.build_policies(seed=0)
        return run_spec

    def _interface(self, config: AlgorithmConfig) -> EnvInterface:
        env = repr([config[key] for key in INTERFACE_KEYS])
        single, vector = (env, None), (env, config.num_envs_per_worker)
        interface = self._interfaces.get(single) or self._interfaces.get(vector)
        if not interface:
            interface = read_interface(config, env_creator(config))
            self._interfaces[vector if interface.vector else single] = interface
        return interface
