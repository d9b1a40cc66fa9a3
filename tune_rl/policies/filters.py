"""Running means and deviations that scale observations and rewards."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from tune_rl.arrays import Array, Flags, Floats, Integers
from tune_rl.batch import Batch
from tune_rl.nn.compiled.checks import check_lengths
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.frame_stack import FrameStack
from tune_rl.policies.moments import (
    ABSOLUTE_NOISE,
    add_moments,
    add_value,
    deviation_of,
    empty_summary,
    keep_extreme,
    merge_summaries,
    robust_moments,
    with_rows,
)

OBSERVATION_LIMIT, REWARD_LIMIT = 10.0, 5.0  # after scaling
PENDING_SHARE, MAX_PENDING_ROWS = 1 / 32, 256  # how far the moments may lag within a fragment
RECURRENCES = 5  # a size of reward that has come this often is no outlier
OUTLIER_RATIO = 100.0  # to that size, beyond which a reward adds no more to the returns' deviation


class Filter(ABC):
    """`summary` covers all that this filter knows of; `delta`, what it has not yet reported.

    Arrays are replaced and never changed, so that snapshots and other threads may hold them.
    """

    def __init__(self, empty: Array) -> None:
        self.summary = self.delta = self._empty = empty
        self.moments: Array = empty[:3]  # what it scales by

    @abstractmethod
    def _merged(self, first: Array, second: Array) -> Array: ...

    @abstractmethod
    def _adopt(self, summary: Array) -> None:
        """Sets `summary` and `moments`."""

    def take_delta(self) -> Array:
        delta, self.delta = self.delta, self._empty
        return delta

    def merge(self, delta: Array) -> None:
        # Arrays from Ray are read-only, which would compile the kernel again.
        self._adopt(self._merged(self.summary, np.array(delta)))

    def set_summary(self, summary: Array) -> None:
        self._adopt(self._merged(np.array(summary), self.delta))

    def replace_summary(self, summary: Array) -> None:
        """As `set_summary`, and forgets what was seen since the last `take_delta`."""
        self.take_delta()
        self.set_summary(summary)


@kernel
def deviations(moments: Array) -> Array:
    """Infinite for an entry that has never changed: no network has learnt what a change means."""
    found = np.ones(moments.shape[1])
    for column in range(len(found) if moments[0, 0] > 1 else 0):
        found[column] = deviation_of(moments, column) or np.inf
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


class ObservationFilter(Filter):
    """Standardises the first `size` entries of each observation; an action mask may follow."""

    pixels: tuple[slice, ...] = ()  # entries that it leaves, because the model scales them

    def __init__(self, size: int) -> None:
        super().__init__(empty_summary(size))
        self._pending: list[Floats] = []  # adding rows step by step would slow sampling down

    def _merged(self, first: Array, second: Array) -> Array:
        return merge_summaries(first, second)

    def _adopt(self, summary: Array) -> None:
        self.summary, self.moments = summary, robust_moments(summary)

    def observe(self, rows: Array) -> None:
        rows = self._measured(rows)
        self.delta = with_rows(self.delta, rows)
        self._adopt(with_rows(self.summary, rows))

    def _observe_pending(self) -> None:
        if self._pending:
            rows, self._pending = np.concatenate(self._pending), []
            self.observe(rows)

    def take_delta(self) -> Array:
        self._observe_pending()
        return super().take_delta()

    def deviation(self) -> Array:
        return deviations(self.moments)

    def __call__(self, obs: Floats, update: bool = False) -> Floats:
        rows = obs.reshape(len(obs), -1)
        if rows.shape[1] < self.moments.shape[1]:
            raise ValueError(f"Observations have {rows.shape[1]} entries, too few for the filter.")
        if update:
            self._pending.append(rows.copy())
            most = min(PENDING_SHARE * self.moments[0, 0], MAX_PENDING_ROWS)
            if len(self._pending) * len(rows) > most:
                self._observe_pending()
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
        scales = np.nan_to_num(self.deviation(), posinf=0)
        result[:, :size] = rows[:, :size] * scales + self.moments[1]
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


# A summary of rewards is [3 + RECURRENCES, 1]: the moments of the discounted returns, and then the
# largest sizes of a reward, in falling order.


@kernel
def recurring_size(summary: Array) -> float:
    """The largest size of reward that has recurred. Of the first few that are not 0, the least."""
    size = 0.0
    for row in range(3, len(summary)):
        size = summary[row, 0] or size
    return size


@kernel
def merge_reward_summaries(first: Array, second: Array) -> Array:
    """Drops the returns of a side that could not yet tell that its only rewards were outliers."""
    merged = first.copy()
    for row in range(3, len(second)):
        keep_extreme(merged, 3, len(merged), 0, second[row, 0], 1)
    limit = OUTLIER_RATIO * recurring_size(merged)
    if recurring_size(first) > limit:
        merged[:3] = 0
    if recurring_size(second) <= limit:
        add_moments(merged, 0, second[0, 0], second[1, 0], second[2, 0])
    return merged


@kernel
def summarize_rewards(
    known: Array, rewards: Floats, dones: Flags, bounds: Integers, carried: Array, gamma: float
) -> Array:
    """The summary of new rows alone. Each stream's rows lie between two of `bounds`.

    `carried` is [streams, 2], and is updated: the return so far, and the limit on its rewards.
    """
    check_lengths(len(rewards), (len(dones),))
    new = np.zeros(known.shape)
    for row in range(len(rewards)):
        keep_extreme(new, 3, len(new), 0, abs(np.float64(rewards[row])), 1)
    limit = OUTLIER_RATIO * recurring_size(merge_reward_summaries(known, new))
    for stream in range(len(carried)):
        total = carried[stream, 0] if carried[stream, 1] <= OUTLIER_RATIO * limit else 0.0
        for row in range(bounds[stream], bounds[stream + 1]):
            total = gamma * total + min(max(rewards[row], -limit), limit)
            add_value(new, 0, total)
            total = 0.0 if dones[row] else total
        carried[stream, 0], carried[stream, 1] = total, limit
    return new


@kernel
def _stream_bounds(streams: Integers) -> Integers:
    bounds, count = np.zeros(len(streams) + 1, np.int64), 1
    for row in range(1, len(streams) + 1):
        if row == len(streams) or streams[row] != streams[row - 1]:
            bounds[count], count = row, count + 1
    return bounds[:count]


@kernel
def reward_scale(summary: Array) -> float:
    """The returns' deviation, or more if that would clip a recurring reward."""
    deviation = deviation_of(summary, 0) if summary[0, 0] > 1 else 1.0
    level = abs(float(summary[1, 0])) / (REWARD_LIMIT - 1)
    return max(deviation, level, recurring_size(summary) / REWARD_LIMIT, ABSOLUTE_NOISE)


@kernel
def scaled_rewards(rewards: Floats, summary: Array) -> Floats:
    scaled, scale = np.empty(len(rewards), np.float32), reward_scale(summary)
    for row in range(len(rewards)):
        scaled[row] = min(max(rewards[row] / scale, -REWARD_LIMIT), REWARD_LIMIT)
    return scaled


class RewardFilter(Filter):
    """Divides rewards by the deviation of the discounted return, and clips only outliers.

    The mean stays in: taking it out would change whether a long episode is better than a short one.
    """

    def __init__(self) -> None:
        super().__init__(np.zeros((3 + RECURRENCES, 1)))
        self.carried: dict[int, Sequence[float]] = {}  # by unfinished stream

    def _merged(self, first: Array, second: Array) -> Array:
        return merge_reward_summaries(first, second)

    def _adopt(self, summary: Array) -> None:
        self.summary, self.moments = summary, summary[:3]

    def observe_returns(self, batch: Batch, gamma: float) -> None:
        rewards, streams = batch["rewards"], batch["streams"]
        dones = batch["terminateds"] | batch["truncateds"]
        bounds = _stream_bounds(streams)
        names = streams[bounds[:-1]].tolist()
        carried = np.array([self.carried.pop(name, (0.0, 0.0)) for name in names])
        new = summarize_rewards(self.summary, rewards, dones, bounds, carried, gamma)
        self.carried |= {
            name: pair for name, pair in zip(names, carried.tolist(), strict=True) if pair[0]
        }
        self.delta = new if self.delta is self._empty else self._merged(self.delta, new)
        self._adopt(self._merged(self.summary, new))

    def __call__(self, rewards: Floats) -> Floats:
        return scaled_rewards(rewards, self.summary)

    def undone(self, scaled: Floats) -> Floats:
        return scaled * np.float32(reward_scale(self.summary))
