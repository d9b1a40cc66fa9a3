"""Policies that ignore what they see: an opponent, and a bar that a trained one must clear."""

import copy

import numpy as np

from tune_rl.arrays import Array, Floats
from tune_rl.config.base import AlgorithmConfig
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.compiled.random import uniform
from tune_rl.nn.observations import Space
from tune_rl.policies.policy import Acting, Policy

_MAX_OPTIONS = 4  # that are tried as constant actions


class RandomPolicy(Policy):
    """Uniform over the legal actions, in evaluation too."""

    kind = "random"

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, None]:
        actions, rows = self.actions, len(obs)
        inputs = np.zeros((rows, actions.outputs + actions.log_stds), np.float32)
        if mask_size := self.encoder.mask_size:
            inputs[:, :mask_size][obs[:, self.encoder.size :] == 0] = ILLEGAL
        draws = [2 * uniform(acting.rng) - 1 for _ in range(rows * actions.log_stds)]
        return actions.sample(inputs, acting.rng, np.reshape(draws, (rows, actions.log_stds))), None


class ConstantPolicy(Policy):
    """One option of every choice, or else the first legal one, and one level of every number."""

    option, level = 0, 0.0  # from -1 at the lower bound to 1 at the upper

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, None]:
        actions = self.actions
        inputs = np.zeros((len(obs), actions.outputs + actions.log_stds), np.float32)
        for first, size in zip(np.cumsum([0, *actions.sizes]), actions.sizes, strict=False):
            inputs[:, first + min(self.option, size - 1)] = 1
        if mask_size := self.encoder.mask_size:
            inputs[:, :mask_size][obs[:, self.encoder.size :] == 0] = ILLEGAL
        inputs[:, actions.mask_size : actions.outputs] = self.level
        return actions.greedy(inputs), None


def constant_policies(
    observation_space: Space, action_space: Space, config: AlgorithmConfig
) -> list[ConstantPolicy]:
    """The first few options, or the middle and the two bounds."""
    first = ConstantPolicy(observation_space, action_space, config)
    levels = (0.0, 1.0, -1.0) if first.actions.log_stds else (0.0,)
    policies = [first]
    for option in range(
        1, max(min(max(first.actions.sizes, default=0), _MAX_OPTIONS), len(levels))
    ):
        policies.append(policy := copy.copy(first))
        policy.option, policy.level = option, levels[option % len(levels)]
    return policies
