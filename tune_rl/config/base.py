"""The keys that every algorithm has, and how a dict becomes a checked config."""

import functools
import os
import warnings
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from tune_rl.config.dicts import DefaultConfig, covers, flatten, merge, restore_keys
from tune_rl.config.fields import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    Schedule,
    Section,
    Size,
    Wrapper,
    describe,
    in_step_order,
)
from tune_rl.config.keys import REPEAT_INDEX, Keys, canonical_key, resolve_aliases
from tune_rl.config.limits import check_limits
from tune_rl.config.sections import EvaluationConfig, ModelConfig, MultiAgentConfig
from tune_rl.errors import ConfigError, ConfigWarning

FilterName = Literal["auto", "NoFilter", "MeanStdFilter"]
Clock = Literal["timesteps_total", "training_iteration", "time_total_s"]

_UPDATE_KEYS = (
    *("gamma", "lr", "lr_schedule", "warmup_timesteps"),
    *("adam_epsilon", "grad_clip", "weight_averaging"),
)


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


EvaluationInterval = Size | Literal["auto"] | None


class AlgorithmConfig(Section):
    algorithm: ClassVar[str]
    # Each class speaks for the keys that it adds. If it lists no mutable keys, all of them are.
    mutable_keys: ClassVar[Keys] = (
        *_UPDATE_KEYS,
        *("train_batch_size", "rollout_fragment_length"),
    )
    per_policy_keys: ClassVar[Keys] = (
        *_UPDATE_KEYS,
        *("model", "backend", "observation_filter", "reward_filter", "clip_rewards"),
        *("frame_stack", "stack_actions"),
    )

    env: Any = None
    """An id, a registered name, `module:name`, `package:Id`, a class or a function."""
    env_config: dict[Any, Any] = Field(default={})
    """Passed to the environment."""
    wrappers: list[Wrapper] = Field(default=[])
    """Put around the environment, in order: `Name`, `module:Name` or `{Name: {arguments}}`."""
    scored_wrappers: Count | Literal["auto", "all"] = "auto"
    """Which wrappers change scores. `auto`: all but reward wrappers. A number: of the first few."""
    adapt_env: bool = True
    """Use masks beside observations, the bounds under `ClipAction`, and filters for normalisers."""
    env_processes: bool | Literal["auto"] = "auto"
    """A process for each environment. `auto`: if copies in one process disturb each other."""
    info_keys: list[Annotated[str, Field(min_length=1)]] = Field(default=[])
    """Numbers in `info` to sum over each episode. They are reported as `custom_metrics`."""
    seed: Count | None = None
    """Run i of a trial uses `seed + i`. Default: a random one."""
    num_seeds: Size = 1
    """Runs trained in step, whose interquartile mean is reported."""
    gamma: Fraction = 0.99
    """Discount."""
    lr: NonNegative = 3e-4
    """Adam's learning rate, or the peak of a dict `lr_schedule`."""
    lr_schedule: Schedule | None = None
    """`[[step, rate], ...]`, or a dict that scales `lr`."""
    start_from: Annotated[str, BeforeValidator(_path_as_text)] | None = None
    """A checkpoint whose weights and filters the run begins with. Its schedules begin at step 0."""
    warmup_timesteps: Count = 0
    """Steps in which only a critic learns. The actor's rate then rises from 0 for as many again."""
    config_schedule: Annotated[
        list[tuple[Count, dict[str, Any]]], AfterValidator(in_step_order)
    ] = Field(default=[])
    """`[[from_step, {mutable keys}], ...]`, applied between iterations."""
    adam_epsilon: Positive = 1e-8
    """Added to Adam's denominator."""
    grad_clip: Positive | None = None
    """Largest norm of the whole gradient."""
    weight_averaging: Fraction = 0.0
    """The share of the steps so far over which the greedy policy's weights are averaged. 0: off."""
    train_batch_size: Size = 64
    """Rows in a replayed batch, or steps sampled for an on-policy update."""
    backend: Literal["auto", "compiled", "torch"] = "auto"
    """`auto` compiles where it can, except for large images; `info.backend` says which ran."""
    model: ModelConfig = ModelConfig.model_construct()
    multiagent: MultiAgentConfig = MultiAgentConfig.model_construct()
    in_evaluation: bool = False
    """Only restore and act: no replay is allocated, and `train()` is refused."""

    num_workers: Count = 0
    """Sampling actors. With 0, one thread samples and learns in turn, without Ray."""
    num_envs_per_worker: Size = 1
    """Environments that each worker steps together."""
    rollout_fragment_length: Size | None = None
    """Steps of each environment in one sample. `None`: enough to fill one train batch."""
    batch_mode: Literal["truncate_episodes", "complete_episodes"] = "truncate_episodes"
    """Whether a fragment may end in the middle of an episode."""
    horizon: Size | None = None
    """Truncate episodes after this many steps."""
    frame_stack: Size = 1
    """How many of an episode's latest observations the policy sees."""
    stack_actions: bool = False
    """It also sees the action that led to each of them."""
    observation_filter: FilterName = "auto"
    """Standardise observations. `auto`: unless they are images, discrete or a custom model's."""
    reward_filter: FilterName = "auto"
    """Scale rewards by the return's deviation. `auto`: unless a key is set in rewards' units."""
    clip_rewards: bool | None = None
    """Learn from the sign of each reward. Default: only on Atari."""
    compress_observations: bool = False
    """LZ4-compress observations between processes and in replay."""
    callbacks: str | type | None = None
    """An `EpisodeCallbacks` subclass, or `module:Class`."""

    timesteps_per_iteration: Count = 0
    """Steps in one `train()`, rounded up to whole fragments or train batches."""
    min_iter_time_s: NonNegative = 0.0
    """An iteration also goes on until this much time has passed."""
    metrics_num_episodes_for_smoothing: Size = 100
    """The latest training episodes that results cover; more, if one iteration has more."""
    evaluation_interval: EvaluationInterval = 1
    """Iterations between evaluations. With `None`, `score` is the training return. `auto` skips
    more as a run gets longer, until evaluation takes a sixth of all steps."""
    evaluation_duration: Size = 10
    """Episodes in an evaluation."""
    evaluation_schedule: (
        Annotated[list[tuple[Count, Size]], Field(min_length=1), AfterValidator(in_step_order)]
        | None
    ) = None
    """`[[step, steps], ...]`: evaluate only on reaching each `step`, for about `steps` steps."""
    final_evaluation: dict[Clock, NonNegative] | None = None
    """Limits as in Tune's `stop`. An iteration that reaches one is always evaluated."""
    evaluation_config: EvaluationConfig = EvaluationConfig.model_construct()

    num_gpus: NonNegative = 0
    """GPUs for learning. Above 1 (PPO, A2C, PQN), there is a learner on each."""
    num_cpus_for_driver: Size = 1
    """Cores that the trial's own process reserves and uses."""
    num_cpus_per_worker: NonNegative | None = None
    """Cores for each worker, shard and learner. Default: 1, or less if that does not fit."""
    worker_timeout_s: Positive = 600.0
    """An actor that is silent for this long is replaced. A local environment fails the trial."""
    max_worker_restarts: Count = 100
    """Replacements of workers, and of shards, after which training fails."""
    profile_dir: str | None = None
    """Write a `torch.profiler` trace of one update to this folder."""

    @classmethod
    def defaults(cls) -> DefaultConfig:
        return DefaultConfig(cls.model_construct().to_dict())

    @classmethod
    def has_key(cls, key: str) -> bool:
        return canonical_key(key).split(".")[0] in cls.key_names()

    @classmethod
    def is_mutable(cls, key: str) -> bool:
        """Whether PBT or `config_schedule` may change the dotted `key` in the middle of a run."""
        holders = [
            base for base in cls.__mro__ if issubclass(base, AlgorithmConfig) and base.has_key(key)
        ]
        if not holders:
            return False
        listed = vars(holders[-1]).get("mutable_keys")
        return listed is None or any(covers(each, canonical_key(key)) for each in listed)

    @classmethod
    def is_per_policy(cls, key: str) -> bool:
        """Whether one of several policies may override the dotted `key`."""
        listed = (each for base in cls.__mro__ for each in vars(base).get("per_policy_keys", ()))
        return any(covers(each, key) for each in listed)

    @classmethod
    def parse(cls, given: Mapping[str, Any], warn: bool = True) -> Self:
        """The checked config, with defaults filled in. Raises `ConfigError`."""
        if not isinstance(given, Mapping):
            raise ConfigError(f"A config is a dict, got {given!r}.")
        defaults = cls.model_construct().to_dict()
        given = {key: value for key, value in restore_keys(given).items() if key != REPEAT_INDEX}
        config = cls._validate(merge(defaults, resolve_aliases(given, defaults, warn)))
        config._check_overrides()
        for message in config.warnings() if warn else ():
            warnings.warn(message, ConfigWarning, stacklevel=2)
        return config

    @classmethod
    def _validate(cls, values: dict[str, Any]) -> Self:
        try:
            config = cls.model_validate(values)
        except ValidationError as error:
            raise ConfigError(describe(error)) from None
        check_limits(config)
        config.check()
        return config

    def updated(self, changes: Mapping[str, Any]) -> Self:
        return self._validate(merge(self.to_dict(), resolve_aliases(changes, {}, warn=False)))

    def for_policy(self, policy_id: str) -> Self:
        overrides = self.multiagent.specs[policy_id].config
        return self.updated(overrides) if overrides else self

    def at_step(self, step: int) -> Self:
        """This config with the entries of `config_schedule` up to `step` applied."""
        due = [changes for start, changes in self.config_schedule if start <= step]
        return functools.reduce(type(self).updated, due, self)

    def _check_overrides(self) -> None:
        for start, changes in self.config_schedule:
            for key in flatten(resolve_aliases(changes, {}, warn=False)):
                if self.has_key(key) and not self.is_mutable(key):
                    raise ConfigError(f"config_schedule: {key} cannot change during a run.")
            try:
                self.at_step(start)
            except ConfigError as error:
                raise ConfigError(f"config_schedule, at step {start}: {error}") from None
        for policy_id, spec in self.multiagent.policies.items():
            try:
                self.for_policy(policy_id)
                for key in resolve_aliases(spec.config, {}, warn=False):
                    if not self.is_per_policy(key):
                        raise ConfigError(f"{key}: all policies share it; set it at the top.")
            except ConfigError as error:
                raise ConfigError(f"multiagent.policies.{policy_id}.config.{error}") from None

    @property
    def evaluates(self) -> bool:
        """Whether `score` comes from evaluation, and not from training episodes."""
        return bool(self.evaluation_schedule or self.evaluation_interval)

    @property
    def uses_reward_units(self) -> bool:
        """Whether a key is set that counts on the size of rewards, which a filter would change."""
        return bool(self.clip_rewards)

    @property
    def num_sampling_envs(self) -> int:
        return max(self.num_workers, 1) * self.num_envs_per_worker

    @property
    def fragment_length(self) -> int:
        return self.rollout_fragment_length or -(-self.train_batch_size // self.num_sampling_envs)

    @property
    def num_shard_actors(self) -> int:
        return 0

    @property
    def num_learner_actors(self) -> int:
        return 0

    def check(self) -> None:
        """Raise `ConfigError` for values that are valid alone but not together."""
        if self.num_gpus > 1 and not self.num_learner_actors:
            raise ConfigError(f"num_gpus: {self.algorithm} learns on one GPU, got {self.num_gpus}.")

    def ineffective_keys(self) -> dict[str, str]:
        """The dotted keys that change nothing in this config, each with the reason."""
        keys: dict[str, str] = {}
        if isinstance(self.lr_schedule, list):
            keys["lr"] = "a list lr_schedule gives the rates themselves"
        if self.evaluation_schedule:
            keys["evaluation_duration"] = "evaluation_schedule says for how long"
            if self.evaluation_interval:
                keys["evaluation_interval"] = "evaluation_schedule says when"
        if not (self.num_workers or self.num_learner_actors):
            unused = ("num_cpus_per_worker", "max_worker_restarts")
            keys |= dict.fromkeys(unused, "num_workers is 0")
        models = [self.for_policy(policy_id).model for policy_id in self.multiagent.specs]
        if not any(model.use_lstm for model in models):
            unused_lstm = ("model.lstm_cell_size", "model.max_seq_len")
            keys |= dict.fromkeys(unused_lstm, "model.use_lstm is off")
        if not any(model.custom_model for model in models):
            keys["model.custom_model_config"] = "there is no model.custom_model"
        if all(model.custom_model for model in models):
            keys["model.conv_filters"] = "model.custom_model replaces the convolutions"
            keys["model.layer_norm"] = "model.custom_model replaces the hidden layers"
        return keys

    def warnings(self) -> list[str]:
        """What the user should hear about this config. A key at its default counts as not set."""
        defaults = flatten(type(self).model_construct().to_dict())
        changed = [
            key
            for key, value in flatten(self.to_dict()).items()
            if not any(covers(own, key) for own in ("env_config", "wrappers"))
            and not _equal(value, defaults.get(key))
        ]
        return [
            f"{key} has no effect: {reason}."
            for key, reason in self.ineffective_keys().items()
            if any(covers(key, other) for other in changed)
        ]


def _equal(value: Any, default: Any) -> bool:
    return isinstance(value, str | int | float | list | dict | None) and value == default
