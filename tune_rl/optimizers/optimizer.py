"""What the four optimizers share: the iteration loop, counters, timers and statistics."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from tune_rl.batch import Batch, MultiBatch, Stats, by_policy, concat_by_policy, row_count
from tune_rl.config.base import AlgorithmConfig
from tune_rl.packing import unpacked
from tune_rl.sampling.episodes import FinishedEpisode
from tune_rl.sampling.worker import SampleReport
from tune_rl.workers.actor_group import ready_among
from tune_rl.workers.resources import Placement
from tune_rl.workers.worker_set import WorkerSet

Config = TypeVar("Config", bound=AlgorithmConfig)
SavedReplay = Mapping[str, Iterable[Batch]]  # by policy id, pieces that are read on demand


class Timer:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.seconds, self.count = 0.0, 0

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *error: object) -> None:
        self.seconds += time.perf_counter() - self._started
        self.count += 1


class PolicyOptimizer(Generic[Config]):
    counters: tuple[str, ...] = (
        "num_steps_sampled",
        "num_env_steps_sampled",
        "num_agent_steps_sampled",
        "num_steps_trained",
        "num_episodes",
    )

    def __init__(self, workers: WorkerSet, config: Config, placement: Placement) -> None:
        """Starts no actor or thread: `start` does, so that `stop` can follow a failure."""
        self.workers, self.config = workers, config
        self.policies = workers.local.trained
        self.is_remote = config.num_workers > 0
        self.num_steps_sampled = self.num_env_steps_sampled = self.num_agent_steps_sampled = 0
        self.num_steps_trained = self.num_episodes = 0
        self.new_episodes: list[FinishedEpisode] = []
        self.timers = {name: Timer() for name in ("sample", "load", "replay", "grad", "update")}
        self._throughput = {"sample_throughput": math.nan, "train_throughput": math.nan}
        self.worker_seconds_per_step = math.nan
        self._worker_seconds = 0.0

    def start(self) -> None:
        pass

    def step(self, steps_wanted: int = 1) -> None:
        """Take in one fragment, round or train batch, and do the learning that goes with it."""
        raise NotImplementedError

    def run_iteration(self) -> None:
        config, started = self.config, time.perf_counter()
        sampled, trained = self.num_steps_sampled, self.num_steps_trained
        goal = sampled + max(config.timesteps_per_iteration, 1)
        for timer in self.timers.values():
            timer.reset()
        self._worker_seconds = 0.0
        self.begin_iteration()
        while self.num_steps_sampled < goal:
            self.step(goal - self.num_steps_sampled)
        while time.perf_counter() - started < config.min_iter_time_s:
            self.step(config.fragment_length * config.num_sampling_envs)
        self.end_iteration()
        seconds = time.perf_counter() - started
        self.worker_seconds_per_step = self._worker_seconds / (self.num_steps_sampled - sampled)
        self._throughput = {
            "sample_throughput": (self.num_steps_sampled - sampled) / seconds,
            "train_throughput": (self.num_steps_trained - trained) / seconds,
        }

    def begin_iteration(self) -> None:
        self._publish()  # the caller may have changed the local policy

    def end_iteration(self) -> None:
        self.workers.catch_up(with_weights=True)

    def _publish(self) -> None:
        if self.is_remote:
            with self.timers["update"]:
                self.workers.publish()

    def _take_in(self, report: SampleReport) -> None:
        """Count a fragment. Every schedule moves here, and nowhere else."""
        self.num_steps_sampled += report.steps
        self.num_env_steps_sampled += report.env_steps
        self.num_agent_steps_sampled += report.agent_steps
        self._worker_seconds += report.seconds
        if report.episodes:
            self.num_episodes += len(report.episodes)
            self.new_episodes += report.episodes
            self.workers.local.observe_arms(report.episodes)
        if self.is_remote:
            self.workers.local.merge_filters(report.filter_deltas)
        self.workers.local.set_timestep(self.num_steps_sampled)

    def _sample_train_batch(self, depth: int | None = None) -> tuple[MultiBatch, int]:
        """A full train batch and its steps, from the workers in turn.

        With a `depth` of tasks in flight for each, it comes from whichever finish first.
        """
        parts, first = [], self.num_steps_sampled
        goal = first + self.config.train_batch_size
        with self.timers["sample"]:
            while self.num_steps_sampled < goal:
                if depth is None:
                    samples = self.workers.sample_round(goal - self.num_steps_sampled)
                else:
                    self.workers.keep_busy(depth)
                    ready = ready_among(self.workers.group.tasks)[:1]
                    samples = [sample for ref in ready if (sample := self.workers.fetch(ref))]
                for rows, report in samples:
                    parts.append(rows)
                    self._take_in(report)
        with self.timers["load"]:
            return self._unpacked(concat_by_policy(parts)), self.num_steps_sampled - first

    def _unpacked(self, batches: MultiBatch) -> MultiBatch:
        return {key: unpacked(rows, self.policies[key].row_layout) for key, rows in batches.items()}

    def _checked(self, batches: Mapping[str, Any]) -> MultiBatch:
        """Batches from user code."""
        if not isinstance(batches, Mapping):
            raise ValueError(f"Expected batches by policy id, got {batches!r:.80}.")
        keyed = by_policy(batches)
        if untrained := [key for key in keyed if key not in self.policies]:
            raise ValueError(
                f"{untrained} is not among the trained policies {list(self.policies)}."
            )
        return {key: self.policies[key].checked(batch) for key, batch in keyed.items()}

    def _learn(self, batches: MultiBatch, steps: int) -> dict[str, Stats]:
        with self.timers["grad"]:
            stats = {key: self.policies[key].learn_on_batch(batches[key]) for key in batches}
        if batches:
            self.num_steps_trained += steps
        return stats

    def learn_on_batch(self, batch: Mapping[str, Any]) -> dict[str, Stats]:
        """Learn once on the caller's postprocessed columns, or on a dict of them by policy id."""
        batches = {
            key: self.policies[key].filtered(rows, self.policies[key].raw_columns)
            for key, rows in self._checked(batch).items()
        }
        stats = self._learn(batches, max(map(row_count, batches.values()), default=0))
        self.workers.sync_weights()
        return stats

    def configure(self, config: Config) -> None:
        self.config = config
        self.workers.configure(config)

    def stats(self) -> dict[str, Any]:
        """Counters since the start; throughput and mean times in the last iteration."""
        times = {
            f"{name}_time_ms": 1000 * timer.seconds / timer.count if timer.count else math.nan
            for name, timer in self.timers.items()
        }
        return {
            "num_steps_sampled": self.num_steps_sampled,
            "num_env_steps_sampled": self.num_env_steps_sampled,
            "num_agent_steps_sampled": self.num_agent_steps_sampled,
            "num_steps_trained": self.num_steps_trained,
            "num_weight_syncs": self.workers.num_weight_syncs,
            "num_worker_restarts": self.workers.group.restarts,
            **times,
            **self._throughput,
        }

    def get_counters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.counters}

    def replay_to_save(self) -> Iterator[MultiBatch]:
        """In pieces, the oldest first, so that replay is never in memory twice."""
        return iter(())

    def restore(self, counters: Mapping[str, Any], replay: SavedReplay) -> None:
        """Call after the local policies have their state. `replay` is empty if none was saved."""
        for name in self.counters:
            setattr(self, name, counters.get(name, 0))
        self.new_episodes = []
        self.workers.start_afresh(self.num_steps_sampled)

    def stop(self) -> None:
        pass
