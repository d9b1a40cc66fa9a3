"""The local worker, whose policies learn, and the remote workers that sample for it."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import ray

from tune_rl.batch import MultiBatch
from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.users_code import Portable
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.seeding import seeded_torch
from tune_rl.policies.policy import Policy
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seed_globals
from tune_rl.sampling.worker import RolloutWorker, SampleReport, Snapshot
from tune_rl.workers.actor_group import Actor, ActorGroup, Ref, ready_among
from tune_rl.workers.resources import ActorOptions

Result = TypeVar("Result")


@ray.remote
class RemoteWorker(RolloutWorker):
    def __init__(
        self,
        run_spec: RunSpec,
        seed: int,
        worker_index: int,
        config: AlgorithmConfig,
        timestep: int,
        restarts: int,
    ) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        super().__init__(run_spec, seed, worker_index)
        self.configure(config, timestep)
        self.start_afresh(timestep, restarts)

    def start_afresh(self, timestep: int, restarts: int = 0) -> None:
        super().start_afresh(timestep, restarts)
        self._torch_seeds = new_rng(int(self._rng[0]))
        seed_globals(self._torch_seeds)  # once, since nothing else in this process needs them back

    def catch_up(self, timestep: int, snapshot: Snapshot | None) -> None:
        if snapshot:
            self.set_snapshot(snapshot)
        self.set_timestep(timestep)

    @ray.method(num_returns=2)
    def sample_in_parts(
        self, timestep: int, snapshot: Snapshot | None
    ) -> tuple[MultiBatch, SampleReport]:
        """As two objects, so that the driver can read the report and pass the rows on unread."""
        with seeded_torch(self._torch_seeds):
            return self.sample(timestep, snapshot)


class WorkerSet:
    def __init__(
        self, run_spec: RunSpec, seed: int, placements: list[ActorOptions], device: str
    ) -> None:
        self.run_spec, self.seed, self._placements = run_spec, seed, placements
        self.local = RolloutWorker(run_spec, seed, 0, device)
        self.group = ActorGroup("worker", len(placements), self._start_worker, run_spec.config)
        self.num_weight_syncs = 0
        self.num_weight_puts = 0
        self._snapshot: Ref = None
        self._sent: list[Ref] = [None] * len(placements)
        self._next_in_turn = 0

    def start(self) -> None:
        self.publish()
        self.group.start()

    def _start_worker(self, index: int) -> Actor:
        local, spec = self.local, Portable(self.run_spec)
        actor = RemoteWorker.options(**self._placements[index]).remote(  # type: ignore[attr-defined]
            spec, self.seed, index + 1, local.config, local.timestep, self.group.restarts
        )
        self._sent[index] = self._snapshot
        actor.set_snapshot.remote(self._snapshot)
        return actor

    def local_worker(self) -> RolloutWorker:
        return self.local

    def remote_workers(self) -> list[Actor]:
        return list(self.group.actors)

    def foreach_worker(self, function: Callable[[RolloutWorker], Result]) -> list[Result]:
        """`function(worker)` for each worker, the local one first."""
        return [function(self.local), *self.group.call(lambda actor: actor.apply.remote(function))]

    def foreach_policy(self, function: Callable[[Policy, str], Result]) -> list[Result]:
        """`function(policy, policy_id)` for each policy of each worker, the local one first."""
        by_worker = self.foreach_worker(lambda worker: worker.foreach_policy(function))
        return [result for results in by_worker for result in results]

    def publish(self) -> None:
        """Put the local weights and filters in the object store, once for all workers."""
        if self._placements:
            self._snapshot = ray.put(self.local.get_snapshot())
            self.num_weight_puts += 1

    def _unsent_snapshot(self, index: int) -> Ref:
        if self._sent[index] is self._snapshot:
            return None
        self._sent[index] = self._snapshot
        self.num_weight_syncs += 1
        return self._snapshot

    def catch_up(self, with_weights: bool) -> None:
        """Send the step count, and if asked the published weights, without waiting."""
        for index, actor in enumerate(self.group.actors):
            snapshot = self._unsent_snapshot(index) if with_weights else None
            actor.catch_up.remote(self.local.timestep, snapshot)

    def sync_weights(self) -> None:
        """Give every worker the local weights and filters."""
        self.publish()
        self.catch_up(with_weights=True)

    def configure(self, config: AlgorithmConfig) -> None:
        self.local.configure(config, self.local.timestep)
        for actor in self.group.actors:
            actor.configure.remote(config, self.local.timestep)

    def start_afresh(self, timestep: int) -> None:
        """After a restore: nothing that was sampled before it may be used."""
        self.group.forget_tasks()
        self.local.start_afresh(timestep)
        for actor in self.group.actors:
            actor.start_afresh.remote(timestep)
        self._next_in_turn = 0
        self.sync_weights()

    def request_sample(self, index: int, with_weights: bool = True) -> Ref:
        """Returns the report's reference. The task's note is the reference to the rows."""
        snapshot = self._unsent_snapshot(index) if with_weights else None
        actor = self.group.actors[index]
        rows, report = actor.sample_in_parts.remote(self.local.timestep, snapshot)
        self.group.track(index, report, note=rows)
        return report

    def keep_busy(self, depth: int, gets_weights: Callable[[int], bool] = lambda _: True) -> None:
        self.group.replace_hung()
        for index in range(len(self._placements)):
            while self.group.in_flight[index] < depth:
                self.request_sample(index, gets_weights(index))

    def fetch(self, report_ref: Ref) -> tuple[MultiBatch, SampleReport] | None:
        """A finished sample with its rows, or `None` if it was lost."""
        done: Any = self.group.collect(report_ref)
        try:
            return (ray.get(done[0].note), done[1]) if done else None
        except ray.exceptions.ObjectLostError:
            return None

    def sample_round(self, steps: int) -> list[tuple[MultiBatch, SampleReport]]:
        """A fragment from each worker that it takes to reach `steps`, in worker order."""
        if not self._placements:
            return [self.local.sample()]
        config, count = self.local.config, len(self._placements)
        needed = min(-(-steps // (config.fragment_length * config.num_envs_per_worker)), count)
        refs = [self.request_sample((self._next_in_turn + turn) % count) for turn in range(needed)]
        self._next_in_turn = (self._next_in_turn + needed) % count
        fetched = {}
        while waiting := [ref for ref in refs if ref in self.group.tasks]:
            fetched.update({ref: self.fetch(ref) for ref in ready_among(waiting)})
            self.group.replace_hung()
        return [sample for ref in refs if (sample := fetched.get(ref))]

    def stop(self) -> None:
        try:
            if self.group.actors and ray.is_initialized():
                # Environments may hold processes or ports, so they get a moment to close.
                closing = [actor.close.remote() for actor in self.group.actors if actor]
                ray.wait(closing, num_returns=len(closing), timeout=2.0)
        finally:
            self.group.stop()
            self._snapshot = None
            self.local.close()
