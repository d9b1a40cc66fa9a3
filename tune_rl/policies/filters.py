"""Running means and deviations that scale observations and rewards."""

import numpy as np

from tune_rl.batch import Batch
from tune_rl.nn.compiled.checks import check_lengths
from tune_rl.nn.compiled.jit import Array, Flags, Floats, kernel

OBSERVATION_LIMIT = 10  # deviations

# Moments are [3, size]: the count, the mean, and the sum of squared deviations from it.


def moments_of(rows: Array) -> Array:
    moments = np.empty((3, rows.shape[1]))
    moments[0], moments[1] = len(rows), rows.sum(0, float) / len(rows)
    moments[2] = np.square(rows - moments[1]).sum(0)
    return moments


def merge_moments(first: Array, second: Array) -> Array:
    """The moments of two sets of rows together (Chan, Golub and LeVeque 1979)."""
    if not second[0, 0]:
        return first
    merged = first + second
    gap, share = second[1] - first[1], second[0] / merged[0]
    merged[1] = first[1] + gap * share
    merged[2] += gap * gap * first[0] * share
    return merged


class Filter:
    """`moments` covers all that this filter knows of; `delta`, what it has not yet reported."""

    def __init__(self, size: int) -> None:
        self.moments: Array = np.zeros((3, size))
        self.delta: Array = np.zeros((3, size))

    def observe(self, rows: Array) -> None:
        seen = moments_of(rows)
        self.moments = merge_moments(self.moments, seen)
        self.delta = merge_moments(self.delta, seen)

    def take_delta(self) -> Array:
        delta, self.delta = self.delta, np.zeros_like(self.delta)
        return delta

    def merge(self, delta: Array) -> None:
        self.moments = merge_moments(self.moments, delta)

    def set_moments(self, moments: Array) -> None:
        self.moments = merge_moments(np.array(moments), self.delta)

    def deviation(self) -> Array:
        count, _, squares = self.moments
        result: Array = np.sqrt(squares / count + 1e-8) if count[0] > 1 else np.ones_like(count)
        return result


class ObservationFilter(Filter):
    """Standardises the first `size` entries of each observation; an action mask may follow."""

    pixels: tuple[slice, ...] = ()  # entries that it leaves, because the model scales them

    def __call__(self, obs: Floats, update: bool) -> Floats:
        result = obs.copy()
        values = result.reshape(len(obs), -1)[:, : self.moments.shape[1]]
        if update:
            self.observe(values)
        standardized = (values - self.moments[1]) / self.deviation()
        values[:] = standardized.clip(-OBSERVATION_LIMIT, OBSERVATION_LIMIT)
        for columns in self.pixels:
            values[:, columns] = obs[:, columns]
        return result


@kernel
def running_returns(rewards: Floats, dones: Flags, gamma: float, carried: float) -> Array:
    """The discounted sum of the episode's rewards so far, at each row of one stream."""
    check_lengths(len(rewards), (len(dones),))
    returns = np.empty(len(rewards), np.float64)
    for row in range(len(rewards)):
        returns[row] = gamma * carried + rewards[row]
        carried = 0.0 if dones[row] else returns[row]
    return returns


class RewardFilter(Filter):
    """Divides rewards by the deviation of the discounted return, and clips them at 5.

    The mean stays in: taking it out would change whether a long episode is better than a short one.
    """

    def __init__(self) -> None:
        super().__init__(1)
        self.carried: dict[int, float] = {}  # the return so far of each unfinished stream

    def __call__(self, batch: Batch, gamma: float) -> Floats:
        rewards, streams = batch["rewards"], batch["streams"]
        dones = batch["terminateds"] | batch["truncateds"]
        starts = np.flatnonzero(np.diff(streams)) + 1
        returns = []
        for start, end in zip([0, *starts], [*starts, len(streams)], strict=True):
            carried = self.carried.pop(int(streams[start]), 0.0)
            returns.append(running_returns(rewards[start:end], dones[start:end], gamma, carried))
            if not dones[end - 1]:
                self.carried[int(streams[start])] = float(returns[-1][-1])
        self.observe(np.concatenate(returns)[:, None])
        scaled: Floats = (rewards / self.deviation()).clip(-5, 5).astype(np.float32)
        return scaled
