"""A policy that learns from replayed n-step transitions."""

import functools
from typing import Any

import numpy as np

from tune_rl.arrays import Flags, Floats, Integers
from tune_rl.batch import OBSERVATION_COLUMNS, Batch, concat, row_count, take
from tune_rl.config.optimizers import NStepConfig
from tune_rl.nn.compiled.checks import check_lengths
from tune_rl.nn.compiled.jit import kernel
from tune_rl.packing import in_frames, shares_frames
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.sequences import trajectory_ends


@kernel
def n_step_returns(
    rewards: Floats, ends: Flags, gamma: float, n_step: int
) -> tuple[Floats, Floats, Integers]:
    """For each row: the discounted sum of up to `n_step` rewards, their count, and the last row."""
    check_lengths(len(rewards), (len(ends),))
    sums = np.empty(len(rewards), np.float32)
    counts = np.empty(len(rewards), np.float32)
    lasts = np.empty(len(rewards), np.int64)
    for row in range(len(rewards)):
        last, total, discount = row, float(rewards[row]), 1.0
        while last - row + 1 < n_step and not ends[last]:
            last += 1
            discount *= gamma
            total += discount * rewards[last]
        sums[row], counts[row], lasts[row] = total, last - row + 1, last
    return sums, counts, lasts


class ReplayPolicy(LearningPolicy):
    config: NStepConfig

    _unfinished: Batch | None = None  # rows whose n-step return waits for the next fragment

    @functools.cached_property
    def raw_columns(self) -> tuple[str, ...]:
        """A filter's statistics drift, so rows scaled when sampled would disagree in replay.

        A subclass's `postprocess` may run the network on its rows, and so gets them filtered.
        """
        if type(self).postprocess is not ReplayPolicy.postprocess:
            return ()
        observations = OBSERVATION_COLUMNS if self.observation_filter else ()
        return (*observations, "rewards") if self.reward_filter else observations

    def postprocess(self, batch: Batch) -> Batch | None:
        """n-step rows. One that a fragment cuts short is held back until it can be finished."""
        n_step, gamma = self.config.n_step, self.config.gamma
        if self._unfinished:
            batch = concat([self._unfinished, batch])
            batch = take(batch, batch["streams"].argsort(kind="stable"))
            self._unfinished = None
        if n_step == 1:
            del batch["streams"], batch["truncateds"]
            batch["n_steps"] = np.empty(row_count(batch), np.float32)
            batch["n_steps"].fill(1)  # np.ones takes three times as long
            return batch
        terminateds, truncateds = batch["terminateds"], batch["truncateds"]
        ends = trajectory_ends(batch["streams"], terminateds, truncateds)
        sums, counts, lasts = n_step_returns(batch["rewards"], ends, gamma, n_step)
        finished = (counts == n_step) | (terminateds | truncateds)[lasts]
        self._unfinished = take(batch, ~finished)
        lasts = lasts[finished]
        if not len(lasts):
            return None
        return {
            "obs": batch["obs"][finished],
            "actions": batch["actions"][finished],
            "rewards": sums[finished],
            "new_obs": batch["new_obs"][lasts],
            "terminateds": terminateds[lasts],
            "n_steps": counts[finished],
        }

    def packed(self, rows: Batch) -> Batch:
        if self.stack and shares_frames(self.stack) and not self.config.compress_observations:
            return in_frames(rows, self.stack)
        return super().packed(rows)

    def forget_unfinished_episodes(self) -> None:
        super().forget_unfinished_episodes()
        self._unfinished = None

    def priorities(self, td_errors: Floats) -> Floats:
        result: Floats = np.abs(td_errors) + np.float32(self.config.prioritized_replay_eps)
        return result

    def checked(self, batch: dict[str, Any]) -> Batch:
        ones = np.ones(len(batch.get("obs", ())), np.float32)
        spelt_dones = {"terminateds": batch["dones"]} if "dones" in batch else {}
        return super().checked({"n_steps": ones, "weights": ones, **spelt_dones, **batch})

    def _column_types(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        return {
            **dict.fromkeys(("obs", "new_obs"), (self.row_layout.shape, self.row_layout.dtype)),
            **dict.fromkeys(("rewards", "n_steps", "weights"), ((), np.float32)),
            "terminateds": ((), np.bool_),
        }
