"""The whole of greedy acting as one torch module, from raw observations to final actions.

It mirrors `Policy.compute_single_action`, and tests hold the two equal.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from tune_rl.nn.action_layout import Part
from tune_rl.nn.actions import DiscreteActions
from tune_rl.nn.frame_stack import FrameStack
from tune_rl.nn.observations import ACTION_MASK, Path, leaves
from tune_rl.policies.filters import OBSERVATION_LIMIT, StackFilter
from tune_rl.policies.learning_policy import LearningPolicy


class GreedyActing(nn.Module):
    """Takes a batch for each of `inputs`, and gives one for each of the action layout's parts.

    The state of an LSTM or of stacked frames comes last on both sides.
    """

    def __init__(self, policy: LearningPolicy) -> None:
        super().__init__()
        with policy.acting_weights():
            self.policy, self.model, self.filter = policy, policy.model, policy.observation_filter
        encoder, space = policy.encoder, policy.observation_space
        self.inputs: list[tuple[Path, Any]] = list(
            leaves(encoder.space, (encoder.sole_key,) if encoder.sole_key else ())
        )
        if encoder.mask_size and isinstance(space, spaces.Dict):
            self.inputs += leaves(space[ACTION_MASK], (ACTION_MASK,))

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        policy, row = self.policy, self._encoded(given)
        lstm_state = given[-1][:, : policy.state_size] if policy.state_size else None
        if policy.stack:
            row = _stacked(policy.stack, given[-1][:, policy.state_size :], row)
        obs = self._filtered(row).reshape(-1, *policy.row_layout.shape)
        outputs, values, lstm_state = self.model(obs, lstm_state)
        scores = self.model.mask_illegal(policy.greedy_scores(outputs, values), obs)
        *options, numbers = scores.split([*policy.actions.sizes, policy.actions.log_stds], 1)
        choices = self._choices(options) if options else None
        actions = [self._for_env(part, choices, numbers) for part in policy.actions.layout.parts]
        state = [lstm_state] if policy.state_size else []
        if policy.stack:
            state += [torch.ones_like(row[:, :1]), row]
        if policy.stack and policy.stack.actions:
            state += [_one_hot_best(each) for each in options]
            if policy.actions.log_stds:
                state.append(numbers.clamp(-1, 1) if policy.actions.layout.bounded else numbers)
        return (*actions, torch.cat(state, 1)) if state else tuple(actions)

    def _encoded(self, given: tuple[Tensor, ...]) -> Tensor:
        pairs = zip(self.inputs, given, strict=False)
        parts = [_flattened(values, leaf) for (_, leaf), values in pairs]
        encoder = self.policy.encoder
        if encoder.origin is None:
            return torch.cat([part.float() for part in parts], 1)
        obs = torch.cat([part.double() for part in parts], 1)
        return (obs - _like(np.pad(encoder.origin, (0, encoder.mask_size)), obs)).float()

    def _filtered(self, obs: Tensor) -> Tensor:
        active = self.filter
        if not active:
            return obs
        mean, deviation = np.zeros(obs.shape[1]), np.ones(obs.shape[1])
        limit, size = np.full(obs.shape[1], np.inf), self.policy.row_layout.size
        mean[:size], deviation[:size] = active.moments[1], active.deviation()
        limit[:size] = OBSERVATION_LIMIT
        for columns in active.pixels:
            mean[columns], deviation[columns], limit[columns] = 0, 1, np.inf
        if isinstance(active, StackFilter) and len(active.older):
            newer, is_changed = np.arange(obs.shape[1]), np.zeros(obs.shape[1])
            newer[active.older], is_changed[active.older] = active.newer, 1
            for columns in active.pixels:
                is_changed[columns] = 0
            obs = obs - _like(is_changed, obs) * obs[:, torch.as_tensor(newer)]
        # Many runtimes lack float64, so the mean is taken off as two float32 terms.
        centred = obs - _like(mean, obs) - _like(mean - mean.astype(np.float32), obs)
        return _clipped(centred / _like(deviation, obs), -limit, limit)

    def _choices(self, options: list[Tensor]) -> Tensor:
        """The best of each set of scores, as the environment counts them."""
        actions, best = self.policy.actions, torch.stack([each.argmax(1) for each in options], 1)
        if isinstance(actions, DiscreteActions) and len(actions.layout.sizes) > 1:
            best = _like(actions.combinations, best)[best[:, 0]]
        return best + _like(actions.layout.starts, best)

    def _for_env(self, part: Part, choices: Tensor | None, numbers: Tensor) -> Tensor:
        layout, own, dtype = self.policy.actions.layout, part.columns, _torch_dtype(part.space)
        if choices is not None and part.is_choice:
            values = choices[:, own]
        else:
            values = numbers[:, own]
            values = values.double() if part.is_rounded or dtype == torch.float64 else values
            values = _like(layout.centre[own], values) + _like(layout.radius[own], values) * values
            values = _clipped(values, layout.low[own], layout.high[own])
            values = values.round() if part.is_rounded else values
        return values.reshape(-1, *part.space.shape).to(dtype)


def _stacked(stack: FrameStack, state: Tensor, frame: Tensor) -> Tensor:
    """As `FrameStack.from_state`, for each row by itself."""
    end = stack.state_size - stack.action_size
    joined = torch.cat([state[:, 1:end], frame, state[:, end:]], 1)
    first, later = (
        joined[:, torch.as_tensor(sources)]
        for sources in (stack.first_sources, stack.later_sources)
    )
    return torch.where(state[:, :1] > 0, later, first)


def _one_hot_best(scores: Tensor) -> Tensor:
    return (scores.argmax(1, keepdim=True) == torch.arange(scores.shape[1])).float()


def _flattened(values: Tensor, leaf: Any) -> Tensor:
    """As `gymnasium.spaces.flatten` does to each row: discrete values become one-hot."""
    values = values.reshape(values.shape[0], -1)
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
        entries = np.arange(len(sizes)).repeat(sizes)
        options = (
            np.concatenate([np.arange(size) for size in sizes]) + np.ravel(leaf.start)[entries]
        )
        values = values.long()
        values = values[:, _like(entries, values)] == _like(options, values)
    return values


def _clipped(values: Tensor, low: Any, high: Any) -> Tensor:
    return values.maximum(_like(low, values)).minimum(_like(high, values))


def _like(array: Any, tensor: Tensor) -> Tensor:
    return torch.tensor(array, dtype=tensor.dtype)


def _torch_dtype(leaf: Any) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, leaf.dtype.name)
    return dtype
