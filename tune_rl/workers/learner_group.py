"""Several learners that split each minibatch and average gradients through torch.distributed.

They keep nothing between train batches: each batch comes with the policy's state, and rank 0
sends the new state back. So checkpoints, evaluation and restores only deal with the local policy.
"""

import datetime
import os
import socket
import sys
from typing import Any

import ray

from tune_rl.batch import Batch, Stats
from tune_rl.config.base import AlgorithmConfig
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Weights
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.workers.resources import ActorOptions


class GroupLearner:
    def __init__(self, run_spec: RunSpec, rank: int, world_size: int) -> None:
        self._rank, self._world_size = rank, world_size
        self._on_gpu = run_spec.config.num_gpus > 0
        self._timeout = datetime.timedelta(seconds=max(run_spec.config.worker_timeout_s, 120))
        device = "cuda" if self._on_gpu else "cpu"
        self._policies: dict[str, Any] = dict(run_spec.build_policies(0, device))

    def listen(self) -> tuple[str, int]:
        """On rank 0: open the meeting point, on this node's Ray address only."""
        self._socket = socket.create_server((ray.util.get_node_ip_address(), 0))
        host, port = self._socket.getsockname()
        return host, port

    def join(self, host: str, port: int) -> None:
        from torch import distributed

        if host.startswith("127."):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        first = self._rank == 0
        store = distributed.TCPStore(  # type: ignore[attr-defined]
            host,
            port,
            self._world_size,
            is_master=first,
            timeout=self._timeout,
            master_listen_fd=self._socket.detach() if first else None,
        )
        distributed.init_process_group(
            "nccl" if self._on_gpu else "gloo",
            store=store,
            rank=self._rank,
            world_size=self._world_size,
            timeout=self._timeout,
        )

    def learn(
        self, policy_id: str, job: tuple[AlgorithmConfig, int, Weights, Batch]
    ) -> tuple[Stats, Weights] | None:
        policy = self._policies[policy_id]
        policy.config, timestep, state, batch = job
        policy.set_timestep(timestep)
        policy.set_state(state)  # which may build a new learner
        policy.learner.rank, policy.learner.world_size = self._rank, self._world_size
        stats = policy.learn_on_batch(batch)
        return None if self._rank else (stats, policy.get_state())


class LearnerGroup:
    def __init__(self, run_spec: RunSpec, placements: list[ActorOptions]) -> None:
        remote: Any = ray.remote(GroupLearner)
        self.actors = [
            remote.options(**options).remote(run_spec, rank, len(placements))
            for rank, options in enumerate(placements)
        ]

    def connect(self) -> None:
        address = ray.get(self.actors[0].listen.remote())
        _get_or_first_error([actor.join.remote(*address) for actor in self.actors])

    def learn_on_batch(self, policy_id: str, policy: LearningPolicy, batch: Batch) -> Stats:
        job = ray.put((policy.config, policy.timestep, policy.get_state(), batch))
        results = _get_or_first_error([actor.learn.remote(policy_id, job) for actor in self.actors])
        stats: Stats = results[0][0]
        policy.set_state(results[0][1])
        policy.record_stats(stats)
        return stats

    def stop(self) -> None:
        actors, self.actors = self.actors, []
        for actor in actors if ray.is_initialized() else ():
            ray.kill(actor)


def _get_or_first_error(refs: list[Any]) -> list[Any]:
    """The others of a failed learner would wait for it until their timeout."""
    waiting = refs
    while waiting:
        ready, waiting = ray.wait(waiting)
        ray.get(ready)
    return ray.get(refs)
