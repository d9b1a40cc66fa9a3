"""The Trainable: a thin adapter between Tune and a list of runs, one for each seed."""

import contextlib
import dataclasses
import functools
import math
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import ray
from ray import tune

from tune_rl._ray.trainable import TuneTrainable
from tune_rl.batch import DEFAULT_POLICY_ID
from tune_rl.checkpoint.folders import next_checkpoint_path, opened, written_atomically
from tune_rl.checkpoint.format import load_manifest
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import merge, restore_keys
from tune_rl.config.keys import REPEAT_INDEX, with_parameters
from tune_rl.envs.watchdog import watchdog
from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.random import derive_seed
from tune_rl.optimizers.optimizer import PolicyOptimizer
from tune_rl.policies.policy import Policy, Weights
from tune_rl.sampling.evaluation import evaluation_result
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.training import machine
from tune_rl.training.attempts import Attempt
from tune_rl.training.auto_keys import with_auto_decided
from tune_rl.training.replica import Replica
from tune_rl.training.restoring import changes_for
from tune_rl.training.saving import restore_runs, save_runs, start_runs
from tune_rl.training.scoring import Clocks, LastEvaluation, ScoreHistory, due_evaluation
from tune_rl.training.seeds import over_seeds
from tune_rl.workers import registrations, resources
from tune_rl.workers.cluster import ensure_ray, usable_cores
from tune_rl.workers.worker_set import WorkerSet


class SavedCheckpoint(str):
    """A checkpoint's path, which also has Tune's `checkpoint` attribute."""

    @property
    def checkpoint(self) -> tune.Checkpoint:
        return tune.Checkpoint(str(self))


class Trainer(TuneTrainable):
    """An algorithm, as a `tune.Trainable`. `train()` runs one iteration and returns its result.

    `stop()` ends its actors and threads. A subclass names its `config_class`, `policy_class` and
    `optimizer_class`.

    Args:
        config: Nested or dotted keys of the config reference.
        env: Replaces the config's `env`.
        storage: For Tune alone.

    Attributes:
        workers: It has `local_worker()`, `remote_workers()`, `foreach_worker(fn)` and
            `foreach_policy(fn)`. The last two list the local worker first.
        optimizer: It has `stats()`, and `learn_on_batch(batch)` for a batch of your own. That
            filters the observations, and with replay the rewards.

    Raises:
        ConfigError: The config or the environment cannot run as given.
    """

    config_class: ClassVar[type[AlgorithmConfig]]
    policy_class: ClassVar[type[Policy]]
    optimizer_class: ClassVar[type[PolicyOptimizer[Any]]]

    def __init__(
        self, config: Mapping[str, Any] | None = None, env: Any = None, *, storage: Any = None
    ) -> None:
        self.runs: list[Replica] = []
        self._attempt: Attempt | None = None
        if not isinstance(config, Mapping | None):
            raise ConfigError(f"A config is a dict, got {config!r}.")
        super().__init__({**(config or {}), **({} if env is None else {"env": env})}, storage)

    def __init_subclass__(cls) -> None:
        """`tune.with_resources` replaces the one hook that runs on the driver. It must publish."""
        if own := vars(cls).get("default_resource_request"):

            @functools.wraps(own.__func__)
            def publishing(trainer: type["Trainer"], config: dict[str, Any]) -> Any:
                Trainer.default_resource_request.__func__(trainer, config)  # type: ignore[attr-defined]
                return own.__get__(None, trainer)(config)

            cls.default_resource_request = classmethod(publishing)  # type: ignore[assignment]

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        bundles = [{"CPU": 1.0}]
        # An error here would end the whole sweep. `setup` raises it again, for this trial alone.
        with contextlib.suppress(ConfigError):
            settings = cls.config_class.parse(config, warn=False)
            if ray.is_initialized():
                registrations.publish(settings)
                bundles = resources.request_for(settings)
            else:
                bundles = resources.resource_bundles(settings, usable_cores())
        return tune.PlacementGroupFactory(bundles)

    @classmethod
    def check(cls, config: Mapping[str, Any]) -> AlgorithmConfig:
        """Raise the `ConfigError` that training would, without starting Ray."""
        settings = cls.config_class.parse(config)
        run_spec = RunSpec.of(settings, registrations.env_creator(settings), cls.policy_class)
        machine.check_fits(run_spec)
        run_spec.build_policies(seed=0)
        return run_spec.config

    def setup(self, config: dict[str, Any], **parameters: Any) -> None:
        """`parameters` are those of `tune.with_parameters`."""
        self._attempt = Attempt(self.trial_key) if self.under_tune else None
        try:
            self._start(config, parameters)
        except BaseException:
            self._note_failure()
            self.cleanup()
            raise

    def _start(self, config: dict[str, Any], parameters: dict[str, Any]) -> None:
        self._given = config
        settings = self.config_class.parse(with_parameters(config, parameters))
        with watchdog(settings.worker_timeout_s, may_exit=self.under_tune):
            creator = None
            if self.under_tune:  # the driver has not seen the parameters
                known = self.config_class.parse(config, warn=False) if parameters else settings
                creator = registrations.fetch(known)
            if not creator or "env" in parameters:
                creator = registrations.env_creator(settings)
            run_spec = with_auto_decided(RunSpec.of(settings, creator, self.policy_class))
        settings = self._settings = run_spec.config
        # Tune sends this with every result, so the parameters' bulk stays out.
        applied = {key: value for key, value in settings.to_dict().items() if key not in parameters}
        self.config = merge(restore_keys(config), applied)
        if settings.num_shard_actors:
            ensure_ray()  # replay may need the memory of a cluster
        machine.check_fits(run_spec)
        if settings.num_workers or settings.num_learner_actors:
            run_spec.build_policies(seed=0)  # a bad model fails before Ray takes seconds to start
            ensure_ray()
            machine.check_actors_fit(run_spec)
        if self.under_tune:
            resources.request_for(settings)
        machine.check_local_gpu(settings)

        self._scores = ScoreHistory()
        self._scheduled_entries = 0
        seed = secrets.randbits(31) if settings.seed is None else settings.seed
        seed += config.get(REPEAT_INDEX, 0) * settings.num_seeds
        if self._attempt and self._attempt.earlier_failures:
            seed = derive_seed(seed, self._attempt.earlier_failures)
        placement = resources.Placement(settings)
        with self._working():
            for index in range(settings.num_seeds):
                own = dataclasses.replace(run_spec, run_index=index)
                self.runs.append(Replica(own, self.optimizer_class, seed + index, placement))
                self.runs[-1].start()
            if settings.start_from and not settings.in_evaluation:
                start_runs(settings.start_from, self.runs)
        self._follow_config_schedule()

    def _note_failure(self) -> None:
        if self._attempt:
            self._attempt.has_failed = True

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        cores, timeout = self._settings.num_cpus_for_driver, self._settings.worker_timeout_s
        try:
            with machine.limited_threads(cores), watchdog(timeout, may_exit=self.under_tune):
                yield
        except Exception:
            self._note_failure()
            raise

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Start over, since Tune does not say whether this is a mutation or another trial."""
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        runs, self.runs = self.runs, []
        if attempt := self._attempt:
            self._attempt = None
            attempt.end()
        with contextlib.ExitStack() as stack:
            if runs:
                stack.enter_context(self._working())
            for run in runs:
                stack.callback(run.stop)

    def _follow_config_schedule(self) -> None:
        steps = self.optimizer.num_steps_sampled
        due = sum(start <= steps for start, _ in self._settings.config_schedule)
        if due != self._scheduled_entries:
            self._scheduled_entries = due
            for run in self.runs:
                run.optimizer.configure(self._settings.at_step(steps))

    def step(self) -> dict[str, Any]:
        settings = self._settings
        if settings.in_evaluation:
            raise ConfigError("in_evaluation: this trainer only acts. Turn it off to train.")
        started = time.perf_counter()
        self._follow_config_schedule()
        steps_before = self.optimizer.num_steps_sampled
        with self._working():
            for run in self.runs:
                run.train()
            is_evaluated, seconds = self._evaluate_if_due(steps_before, started)
            results = [run.result() for run in self.runs]

        result = over_seeds(results)
        scores = [each["score"] for each in results]
        has_new_episodes = any(each["episodes_this_iter"] for each in results)
        is_new = is_evaluated or (has_new_episodes and not settings.evaluates)
        return {
            **result,
            **self._scores.update(result["score"], steps_before, result["timesteps_total"], is_new),
            "time_this_iter_s": seconds,
            "score_spread": float(np.std(scores, ddof=1)) if len(scores) > 1 else math.nan,
            "score_per_seed": {f"seed_{index}": score for index, score in enumerate(scores)},
            "perf": machine.load(),
        }

    def _evaluate_if_due(self, steps_before: int, started: float) -> tuple[bool, float]:
        """Whether it did, and the iteration's seconds. All seeds go by the first one's clocks.

        Tune is given those seconds, so it never sees a time limit reached that was not seen here.
        """
        steps = sum(episode.length for episode in self.runs[0].evaluation_episodes)
        done, last = None, LastEvaluation(self._scores.score_timesteps, steps)
        while True:  # an evaluation may itself use up the time, and make the final one due
            seconds = time.perf_counter() - started
            total = self.tune_counters["time_total_s"] + seconds
            now = Clocks(self.optimizer.num_steps_sampled, self.iteration + 1, total)
            due = due_evaluation(self.optimizer.config, steps_before, now, last)
            if due is None or due == done:
                return done is not None, seconds
            for run in self.runs:
                run.measure(due)
            done = due

    def evaluate(self) -> dict[str, Any]:
        """Plays `evaluation_duration` fresh episodes, and changes nothing in training.

        Returns:
            Their metrics, which are also under the key `evaluation`.
        """
        with self._working():
            config = self.optimizer.config
            result = over_seeds([evaluation_result(run.evaluate(), config) for run in self.runs])
        return {**result, "evaluation": result}

    def save(self, checkpoint_dir: str | os.PathLike[str] | None = None) -> Any:
        """Adds a numbered checkpoint to a folder.

        Args:
            checkpoint_dir: The folder. Default: `logdir`.

        Returns:
            The checkpoint's path.
        """
        if self.under_tune and checkpoint_dir is None:
            return super().save()
        path = next_checkpoint_path(Path(checkpoint_dir or self.logdir).expanduser().absolute())
        with written_atomically(path) as draft:
            self.save_checkpoint(str(draft))
        return SavedCheckpoint(path)

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        counters = {
            "timesteps_total": self.optimizer.num_steps_sampled,
            **dataclasses.asdict(self._scores),
            **self.tune_counters,
        }
        save_runs(Path(checkpoint_dir), self.runs, counters)

    def restore(self, checkpoint_path: Any) -> None:
        """Brings back state, never hyperparameters.

        Args:
            checkpoint_path: A checkpoint, or a folder whose newest checkpoint is meant.

        Raises:
            CheckpointError: It is missing, damaged, or made for another model.
        """
        # Tune's own `restore` would unpickle a file of a certain name, if the folder had one.
        self.load_checkpoint(checkpoint_path)

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._first_run()
        with opened(checkpoint) as folder:
            given = self._given
            asked = self.config_class.parse(given, warn=False)
            if changes := changes_for(load_manifest(folder), asked, self.workers.run_spec):
                self.reset_config(merge(given, changes))
                self._given = given  # a later checkpoint may need others
            counters = restore_runs(folder, self.runs)
        self._scores = ScoreHistory.from_counters(counters)
        self.tune_counters = counters
        self._follow_config_schedule()

    def _first_run(self) -> Replica:
        if not self.runs:
            raise RuntimeError("This trainer has been stopped.")
        return self.runs[0]

    @property
    def workers(self) -> WorkerSet:
        return self._first_run().workers

    @property
    def optimizer(self) -> PolicyOptimizer[Any]:
        return self._first_run().optimizer

    def get_policy(self, policy_id: str = DEFAULT_POLICY_ID) -> Policy:
        """One of the policies that learn.

        Args:
            policy_id: That of a single agent is `DEFAULT_POLICY_ID`.

        Returns:
            The `Policy` itself, not a copy.
        """
        return self.workers.local.get_policy(policy_id)

    def get_weights(self, policies: list[str] | None = None) -> dict[str, Weights]:
        """The policies' weights. The filters' statistics travel with them.

        Args:
            policies: Their ids. Default: all.

        Returns:
            Arrays by policy id and name.
        """
        return self.workers.local.get_weights(policies)

    def set_weights(self, weights: dict[str, Weights]) -> None:
        """Replaces weights, on the workers too.

        Args:
            weights: What `get_weights` returned.
        """
        self.workers.local.set_weights(weights)
        self.workers.sync_weights()

    def compute_single_action(
        self,
        obs: Any,
        state: Any = None,
        *,
        explore: bool = False,
        policy_id: str = DEFAULT_POLICY_ID,
        full_fetch: bool = False,
        action_mask: Any = None,
    ) -> Any:
        """As a policy's. It is also spelt `compute_action`.

        Args:
            obs: The environment's raw observation.
            state: For an LSTM or stacked frames.
            explore: Whether to act as in training.
            policy_id: Which policy acts.
            full_fetch: Whether to return the state and more, for any policy.
            action_mask: For an environment that gives its mask apart from the observation.

        Returns:
            The action. With `state` or `full_fetch`, `(action, state, info)`.
        """
        # A user's policy may override the method without `action_mask`.
        mask = {} if action_mask is None else {"action_mask": action_mask}
        act = self.get_policy(policy_id).compute_single_action
        return act(obs, state, explore=explore, full_fetch=full_fetch, **mask)

    compute_action = compute_single_action
