"""Running means and deviations that scale observations and rewards."""

import math
from collections.abc import Mapping

import numpy as np

from tune_rl.arrays import Array, Flags, Floats
from tune_rl.batch import Batch
from tune_rl.nn.compiled.checks import check_lengths, check_width
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.frame_stack import FrameStack

OBSERVATION_LIMIT, REWARD_LIMIT = 10.0, 5.0  # deviations
# Smaller differences are rounding errors: of a float32 value, or of float64 arithmetic near 1.
RELATIVE_NOISE, ABSOLUTE_NOISE = 1e-7, 1e-14

# Moments are [3, size]: the count, the mean, and the sum of squared deviations from it.


@kernel
def moments_of(rows: Array, size: int) -> Array:
    """Of the first `size` columns."""
    moments = np.zeros((3, size))
    for row in range(len(rows)):
        for column in range(size):
            moments[1, column] += rows[row, column]
    for column in range(size):
        moments[0, column] = len(rows)
        moments[1, column] /= len(rows)
    for row in range(len(rows)):
        for column in range(size):
            moments[2, column] += (rows[row, column] - moments[1, column]) ** 2
    return moments


@kernel
def merge_moments(first: Array, second: Array) -> Array:
    """The moments of two sets of rows together (Chan, Golub and LeVeque 1979)."""
    check_width(second, first.shape[1])
    merged = first.copy()
    for column in range(first.shape[1] if second[0, 0] else 0):
        merged[0, column] += second[0, column]
        gap, share = second[1, column] - first[1, column], second[0, column] / merged[0, column]
        merged[1, column] += gap * share
        merged[2, column] += second[2, column] + gap * gap * first[0, column] * share
    return merged


@kernel
def deviations(moments: Array) -> Array:
    found = np.ones(moments.shape[1])
    for column in range(len(found) if moments[0, 0] > 1 else 0):
        noise = RELATIVE_NOISE * abs(moments[1, column]) + ABSOLUTE_NOISE
        found[column] = max(math.sqrt(moments[2, column] / moments[0, column]), noise)
    return found


@kernel
def standardize(rows: Floats, moments: Array) -> Floats:
    """A copy of `rows`, in which the columns that have moments are scaled and clipped."""
    result, scales = rows.copy(), deviations(moments)
    for row in range(len(rows)):
        for column in range(len(scales)):
            value = (rows[row, column] - moments[1, column]) / scales[column]
            # NaN must stay, for the checks that come later.
            value = OBSERVATION_LIMIT if value > OBSERVATION_LIMIT else value
            result[row, column] = -OBSERVATION_LIMIT if value < -OBSERVATION_LIMIT else value
    return result


class Filter:
    """`moments` covers all that this filter knows of; `delta`, what it has not yet reported."""

    def __init__(self, size: int) -> None:
        self.moments: Array = np.zeros((3, size))
        self.delta: Array = np.zeros((3, size))

    def observe(self, rows: Array) -> None:
        seen = moments_of(rows, self.moments.shape[1])
        self.moments = merge_moments(self.moments, seen)
        self.delta = merge_moments(self.delta, seen)

    def take_delta(self) -> Array:
        delta, self.delta = self.delta, np.zeros(self.delta.shape)
        return delta

    def merge(self, delta: Array) -> None:
        # Arrays from Ray are read-only, which would compile the kernel again.
        self.moments = merge_moments(self.moments, np.array(delta))

    def set_moments(self, moments: Array) -> None:
        self.moments = merge_moments(np.array(moments), self.delta)

    def replace_moments(self, moments: Array) -> None:
        """As `set_moments`, and forgets what was seen since the last `take_delta`."""
        self.take_delta()
        self.set_moments(moments)

    def deviation(self) -> Array:
        return deviations(self.moments)


class ObservationFilter(Filter):
    """Standardises the first `size` entries of each observation; an action mask may follow."""

    pixels: tuple[slice, ...] = ()  # entries that it leaves, because the model scales them

    def __call__(self, obs: Floats, update: bool = False) -> Floats:
        rows = obs.reshape(len(obs), -1)
        if rows.shape[1] < self.moments.shape[1]:
            raise ValueError(f"Observations have {rows.shape[1]} entries, too few for the filter.")
        if update:
            self.observe(rows)
        result = standardize(self._measured(rows), self.moments)
        for columns in self.pixels:
            result[:, columns] = rows[:, columns]
        return result.reshape(obs.shape)

    def _measured(self, rows: Floats) -> Floats:
        """What the moments are of."""
        return rows

    def _from_measured(self, rows: Floats) -> Floats:
        return rows

    def undone(self, filtered: Floats) -> Floats:
        """Observations that the filter, as it now is, would turn into these."""
        rows = filtered.reshape(len(filtered), -1)
        result, size = rows.copy(), self.moments.shape[1]
        result[:, :size] = rows[:, :size] * self.deviation() + self.moments[1]
        result = self._from_measured(result)
        for columns in self.pixels:
            result[:, columns] = rows[:, columns]
        return result.reshape(filtered.shape)


class StackFilter(ObservationFilter):
    """Each older frame of a Box first becomes its difference from the frame after it.

    Frames differ little beside their spread. Differences, each scaled alone, are as easy to read
    as the velocities that they stand for.
    """

    def __init__(self, stack: FrameStack) -> None:
        super().__init__(stack.size)
        is_box = np.zeros(stack.frame.size, bool)
        for part in stack.frame.boxes:
            is_box[part.columns] = True
        self._frames = stack.frame_columns[:, is_box]
        self.older, self.newer = self._frames[:-1].ravel(), self._frames[1:].ravel()

    def observe(self, rows: Array) -> None:
        super().observe(self._measured(rows))

    def _measured(self, rows: Floats) -> Floats:
        return differences(rows, self.older, self.newer)

    def _from_measured(self, rows: Floats) -> Floats:
        for older, newer in zip(self._frames[-2::-1], self._frames[::-1], strict=False):
            rows[:, older] += rows[:, newer]
        return rows


@kernel
def differences(rows: Floats, older: Array, newer: Array) -> Floats:
    """A copy of `rows`, with the `newer` columns taken off the `older` ones."""
    result = rows.copy()
    for row in range(len(rows)):
        for index in range(len(older)):
            result[row, older[index]] -= rows[row, newer[index]]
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


@kernel
def reward_scale(moments: Array) -> float:
    """The returns' deviation. Where they hardly differ, that alone would clip every reward."""
    return max(float(deviations(moments)[0]), abs(float(moments[1, 0])) / (REWARD_LIMIT - 1))


@kernel
def scaled_rewards(rewards: Floats, moments: Array) -> Floats:
    scaled, scale = np.empty(len(rewards), np.float32), reward_scale(moments)
    for row in range(len(rewards)):
        scaled[row] = min(max(rewards[row] / scale, -REWARD_LIMIT), REWARD_LIMIT)
    return scaled


class RewardFilter(Filter):
    """Divides rewards by the deviation of the discounted return, and clips them at 5.

    The mean stays in: taking it out would change whether a long episode is better than a short one.
    """

    def __init__(self) -> None:
        super().__init__(1)
        self.carried: dict[int, float] = {}  # the return so far of each unfinished stream

    def observe_returns(self, batch: Batch, gamma: float) -> None:
        rewards, streams = batch["rewards"], batch["streams"]
        dones = batch["terminateds"] | batch["truncateds"]
        starts = ((streams[1:] != streams[:-1]).nonzero()[0] + 1).tolist()
        returns = []
        for start, end in zip([0, *starts], [*starts, len(streams)], strict=True):
            carried = self.carried.pop(int(streams[start]), 0.0)
            returns.append(running_returns(rewards[start:end], dones[start:end], gamma, carried))
            if not dones[end - 1]:
                self.carried[int(streams[start])] = float(returns[-1][-1])
        self.observe(np.concatenate(returns)[:, None])

    def __call__(self, rewards: Floats) -> Floats:
        return scaled_rewards(rewards, self.moments)

    def undone(self, scaled: Floats) -> Floats:
        return scaled * np.float32(reward_scale(self.moments))


class FilteredWeights(dict[str, Array]):
    """A network's arrays by name, with the scaling without which it would act differently."""

    def __init__(
        self, arrays: Mapping[str, Array], filters: Mapping[str, Filter], origin: Array | None
    ) -> None:
        super().__init__(arrays)
        self.moments = {name: each.moments for name, each in filters.items()}
        self.origin = origin
