"""An episode's last few observations, and optionally actions, as one row for a network."""

import numpy as np
from gymnasium import spaces

from tune_rl.arrays import Array, Floats
from tune_rl.nn.actions import Actions
from tune_rl.nn.observations import BoxPart, ObservationEncoder, RowLayout, leaves


class FrameStack(RowLayout):
    """A row has each part's frames, oldest first; then the actions that led to them; then the mask.

    At an episode's start, every frame is the first observation, and the actions are zeros.
    """

    def __init__(self, frame: ObservationEncoder, count: int, actions: Actions | None) -> None:
        self.frame, self.count, self.actions = frame, count, actions
        self.action_size = actions.outputs if actions else 0
        self.size = count * (frame.size + self.action_size)
        self.mask_size, self.is_pixels = frame.mask_size, frame.is_pixels
        self.is_box = frame.is_box and not actions
        self.dtype = frame.dtype if self.is_box else np.dtype(np.float32)
        self.model_shape = (count, *frame.model_shape) if self.is_box else (self.size,)
        self.boxes = [
            BoxPart(slice(count * own.start, count * own.stop), shape, is_pixels, count)
            for own, shape, is_pixels, _ in frame.boxes
        ]
        sizes = [spaces.flatdim(leaf) for _, leaf in leaves(frame.space)]
        parts = np.split(np.arange(count * frame.size), count * np.cumsum(sizes)[:-1])
        # [count, frame.size]: where each frame's entries lie in a row.
        self.frame_columns = np.hstack([part.reshape(count, -1) for part in parts])
        self._width = self.size + self.mask_size
        self.first_sources, self.later_sources = self._sources(True), self._sources(False)

    def _sources(self, is_first: bool) -> Array:
        """For each column of a row, its place in the row before, the frame and the action."""
        frame, width = self.frame, self._width
        new_frame, new_mask, new_action = np.split(
            width + np.arange(frame.size + frame.mask_size + self.action_size),
            [frame.size, frame.size + frame.mask_size],
        )
        action_columns = np.arange(self.count * frame.size, self.size).reshape(self.count, -1)
        sources = np.empty(width, np.intp)
        for columns, new in ((self.frame_columns, new_frame), (action_columns, new_action)):
            sources[columns[:-1]] = new if is_first else columns[1:]
            sources[columns[-1]] = new
        sources[self.size :] = new_mask
        return sources

    def first(self, frames: Array) -> Array:
        """The rows at the start of episodes, from their encoded observations."""
        before = np.zeros((len(frames), self._width), self.dtype)
        return self._taken(self.first_sources, before, frames, self._codes(None, len(frames)))

    def later(self, rows: Array, frames: Array, actions: Array | None) -> Array:
        """The rows that follow `rows`. `actions` are as the policy chose them."""
        return self._taken(self.later_sources, rows, frames, self._codes(actions, len(rows)))

    def _taken(self, sources: Array, *parts: Array) -> Array:
        count = len(parts[0])
        flat = [part.reshape(count, -1) for part in parts]
        joined = np.concatenate(flat, 1, dtype=self.dtype, casting="unsafe")
        return joined.take(sources, 1).reshape(count, *self.shape)

    def _codes(self, chosen: Array | None, rows: int) -> Floats:
        """Each choice is one-hot. Numbers count their bounds as -1 and 1."""
        codes = np.zeros((rows, self.action_size), np.float32)
        if self.actions and chosen is not None:
            sizes = self.actions.sizes
            choices, numbers = np.split(chosen.reshape(rows, -1), [len(sizes)], 1)
            firsts = np.cumsum([0, *sizes])[:-1]
            codes[np.arange(rows)[:, None], firsts + choices.astype(int)] = 1
            codes[:, sum(sizes) :] = numbers.clip(-1, 1) if self.actions.layout.bounded else numbers
        return codes

    @property
    def state_size(self) -> int:
        """A caller's state is 1 once an episode has begun, the last row, and the last action."""
        return 1 + self._width + self.action_size

    def from_state(self, state: Floats, frames: Array) -> Array:
        """The row for a batch of one."""
        rows, codes = state[:, 1 : 1 + self._width], state[:, 1 + self._width :]
        sources = self.later_sources if state[0, 0] else self.first_sources
        return self._taken(sources, rows, frames, codes)

    def to_state(self, rows: Array, actions: Array) -> Floats:
        count = len(rows)
        parts = np.ones((count, 1)), rows.reshape(count, -1), self._codes(actions, count)
        return np.concatenate(parts, 1, dtype=np.float32)
