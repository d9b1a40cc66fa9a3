"""The rollout worker: policies and the environments that they act in. It knows nothing of Ray."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from gymnasium.vector import VectorEnv

from tune_rl.arrays import Array
from tune_rl.batch import DEFAULT_POLICY_ID, Batch, MultiBatch
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.optimizers import AsyncReplayConfig
from tune_rl.envs.making import close_envs, make_envs
from tune_rl.envs.multi_agent import Env
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.epsilon_policy import EpsilonPolicy
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Policy, Weights
from tune_rl.replay.buffer import PRIORITIES
from tune_rl.sampling.episodes import FinishedEpisode
from tune_rl.sampling.run_spec import RunSpec, collector_for
from tune_rl.sampling.seeding import seeded_globals

Result = TypeVar("Result")
FilterSummaries = dict[tuple[str, str], Array]  # by policy id and filter name


class Snapshot(NamedTuple):
    """What the learner's side sends to workers."""

    weights: dict[str, Weights]
    filters: FilterSummaries
    shared: dict[str, Weights]


class SampleReport(NamedTuple):
    """What the driver needs to know of a fragment, without its rows."""

    steps: int  # of environments or of agents, whichever the config counts
    env_steps: int
    agent_steps: int
    episodes: list[FinishedEpisode]
    filter_deltas: FilterSummaries
    seconds: float


class RolloutWorker:
    def __init__(self, run_spec: RunSpec, seed: int, worker_index: int, device: str = "cpu"):
        """Index 0 is the local worker, which has environments only if there are no others."""
        config = self.config = run_spec.config
        self.worker_index = worker_index
        self._seed, self._is_atari = seed, run_spec.is_atari
        self.policies = run_spec.build_policies(seed, device)
        self.trained = {
            policy_id: policy
            for policy_id, policy in self.policies.items()
            if policy_id in run_spec.trained and isinstance(policy, LearningPolicy)
        }
        self._filters = {
            (policy_id, name): each
            for policy_id, policy in self.policies.items()
            for name, each in policy.filters.items()
        }
        self.timestep = 0
        self.envs: list[Env] = []
        if worker_index or not (config.num_workers or config.in_evaluation):
            count = config.num_envs_per_worker
            first = max(worker_index - 1, 0) * count
            place = {"run_index": run_spec.run_index, "worker_index": worker_index}
            with seeded_globals(new_rng(seed, worker_index, 0)):
                self.envs = make_envs(config, run_spec.env_creator, count, **place)
            if isinstance(first_env := self.envs[0], VectorEnv) and first_env.num_envs != count:
                close_envs(self.envs)
                raise ConfigError(
                    f"env: built {first_env.num_envs} environments when asked for {count}. A "
                    "vector environment must have env_config.num_envs, or a fixed number."
                )
            for policy in self.policies.values():
                policy.sampled_envs = slice(first, first + count)
            self._collector = collector_for(
                self.envs, self.policies, config, config.horizon, first, self.trained
            )
        self.start_afresh(0)

    def start_afresh(self, timestep: int, restarts: int = 0) -> None:
        """Drop unfinished episodes. What follows depends only on the seed and these arguments."""
        self._rng = new_rng(self._seed, self.worker_index, timestep, restarts)
        if self.envs:
            self._collector.forget_episodes()
        for policy in self.trained.values():
            policy.forget_unfinished_episodes()
        self.configure(self.config, timestep)

    def sample(
        self, timestep: int | None = None, snapshot: Snapshot | None = None
    ) -> tuple[MultiBatch, SampleReport]:
        """One fragment, postprocessed, after taking on the step count and weights if given."""
        if not self.envs:
            raise RuntimeError("This worker has no environments; the remote workers sample.")
        started, config = time.perf_counter(), self.config
        if snapshot:
            self.set_snapshot(snapshot)
        if timestep is not None:
            self.set_timestep(timestep)
        sampled, env_steps, agent_steps, episodes = self._collector.collect(
            config.fragment_length, self._rng
        )
        batches = {}
        for policy_id, policy in self.trained.items():
            if policy_id in sampled and (batch := self.postprocess(policy, sampled[policy_id])):
                batches[policy_id] = batch
        steps = env_steps if config.multiagent.count_steps_by == "env_steps" else agent_steps
        deltas = {key: each.take_delta() for key, each in self._filters.items()}
        seconds = time.perf_counter() - started
        return batches, SampleReport(steps, env_steps, agent_steps, episodes, deltas, seconds)

    def sample_raw(self, length: int) -> tuple[Batch, SampleReport]:
        """One agent's rows, `length` from each environment, for other policies to learn from."""
        started = time.perf_counter()
        sampled, steps, _, episodes = self._collector.collect(length, self._rng)
        self._clip_rewards(rows := sampled[DEFAULT_POLICY_ID], self.config)
        rows = self.trained[DEFAULT_POLICY_ID].packed(rows)
        return rows, SampleReport(steps, steps, steps, episodes, {}, time.perf_counter() - started)

    def _clip_rewards(self, sampled: Batch, config: AlgorithmConfig) -> None:
        if self._is_atari if config.clip_rewards is None else config.clip_rewards:
            sampled["rewards"] = np.sign(sampled["rewards"])

    def postprocess(self, policy: LearningPolicy, sampled: Batch) -> Batch | None:
        config = policy.config
        self._clip_rewards(sampled, config)
        if policy.reward_filter:
            policy.reward_filter.observe_returns(sampled, config.gamma)
            if "rewards" not in policy.raw_columns:
                sampled["rewards"] = policy.reward_filter(sampled["rewards"])
        batch = policy.postprocess(sampled)
        if batch is None:
            return None
        if self._gives_priorities:
            seen = policy.filtered(batch, policy.raw_columns)
            batch[PRIORITIES] = policy.priorities(policy.td_errors(seen))
        return policy.packed(batch)

    def configure(self, config: AlgorithmConfig, timestep: int) -> None:
        """Take on a config that differs from the present one only in mutable keys."""
        self.config = config
        self._gives_priorities = isinstance(config, AsyncReplayConfig) and config.prioritized_replay
        self.timestep = timestep
        for policy_id, policy in self.policies.items():
            policy.config = config.for_policy(policy_id)
            policy.set_timestep(timestep)

    def set_timestep(self, timestep: int) -> None:
        if timestep != self.timestep:
            self.timestep = timestep
            for policy in self.policies.values():
                policy.set_timestep(timestep)

    def get_policy(self, policy_id: str = DEFAULT_POLICY_ID) -> Policy:
        if policy_id not in self.policies:
            hint = did_you_mean(policy_id, self.policies)
            raise KeyError(f"No policy {policy_id!r} among {list(self.policies)}.{hint}")
        return self.policies[policy_id]

    def get_weights(self, policies: list[str] | None = None) -> dict[str, Weights]:
        return {key: self.get_policy(key).get_weights() for key in policies or self.policies}

    def set_weights(self, weights: dict[str, Weights]) -> None:
        for policy_id, named in weights.items():
            self.get_policy(policy_id).set_weights(named)

    def get_snapshot(self) -> Snapshot:
        summaries = {key: each.summary for key, each in self._filters.items()}
        shared = {key: policy.get_shared() for key, policy in self.policies.items()}
        # Plain dicts, since a worker must keep what its filters have not yet reported.
        weights = {key: dict(policy.get_weights()) for key, policy in self.policies.items()}
        return Snapshot(weights, summaries, shared)

    def set_snapshot(self, snapshot: Snapshot) -> None:
        self.set_weights(snapshot.weights)
        for key, summary in snapshot.filters.items():
            self._filters[key].set_summary(summary)
        for policy_id, shared in snapshot.shared.items():
            self.policies[policy_id].set_shared(shared)

    def merge_filters(self, deltas: FilterSummaries) -> None:
        """Add what another worker has seen."""
        for key, delta in deltas.items():
            self._filters[key].merge(delta)

    def observe_arms(self, episodes: list[FinishedEpisode]) -> None:
        """Tell each policy's bandit what its arms have earned, on any worker."""
        played = [arm for episode in episodes for arm in episode.arms]
        for policy_id in {policy_id for policy_id, _, _ in played}:
            policy = self.policies[policy_id]
            assert isinstance(policy, EpsilonPolicy)
            policy.observe_arms([(arm, total) for key, arm, total in played if key == policy_id])

    def apply(self, function: Callable[["RolloutWorker"], Result]) -> Result:
        return function(self)

    def foreach_policy(self, function: Callable[[Policy, str], Result]) -> list[Result]:
        return [function(policy, policy_id) for policy_id, policy in self.policies.items()]

    def close(self) -> None:
        close_envs(self.envs)
