"""From Q-values to actions: the best, or now and then a random one, which may be held."""

import math
from typing import Any

import numpy as np

from tune_rl.arrays import Array, Floats, Integers
from tune_rl.errors import ConfigError
from tune_rl.nn.action_layout import ActionLayout
from tune_rl.nn.actions import DiscreteActions
from tune_rl.nn.compiled.acting import ILLEGAL, row_argmax
from tune_rl.nn.compiled.checks import check_lengths
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.random import Rng, uniform
from tune_rl.policies.epsilon_policy import ARM, EpsilonPolicy
from tune_rl.policies.exploration import ExplorationConfig
from tune_rl.policies.policy import Acting

MOST_COMBINATIONS = 4096
HELD, REPEATS = 0, 1  # beside `ARM`, the columns of what exploration remembers


@kernel
def random_legal(q_values: Floats, row: int, rng: Rng) -> int:
    chosen = legal = 0
    for action in range(q_values.shape[1]):
        if q_values[row, action] != ILLEGAL:
            legal += 1
            if uniform(rng) * legal < 1.0:  # reservoir sampling
                chosen = action
    return chosen


@kernel
def epsilon_greedy(q_values: Floats, epsilons: Array, rng: Rng) -> Integers:
    """For each row, a uniform legal action with that row's probability, or else the best."""
    rows = len(q_values)
    check_lengths(rows, (len(epsilons),))
    actions = np.empty(rows, np.int64)
    for row in range(rows):
        actions[row] = row_argmax(q_values, row)
        if uniform(rng) < epsilons[row]:
            actions[row] = random_legal(q_values, row, rng)
    return actions


@kernel
def hold_length(longest: int, rng: Rng) -> int:
    """Draws n steps with a chance in proportion to 1 / n², and at most `longest`."""
    left, steps = uniform(rng) * math.pi**2 / 6 - 1, 1
    while left >= 0 and steps < longest:
        steps += 1
        left -= 1 / (steps * steps)
    return steps


@kernel
def held_epsilon_greedy(
    q_values: Floats, memory: Array, epsilons: Array, holds: Integers, rng: Rng
) -> Integers:
    """A random action is repeated while it is legal (Dabney et al. 2020, arXiv:2006.01782).

    A row of `memory` has the held action, how often it is still to come, and the arm, which indexes
    `epsilons` and `holds`.
    """
    check_lengths(len(q_values), (len(memory),))
    check_lengths(len(epsilons), (len(holds),))
    actions = np.empty(len(q_values), np.int64)
    for row in range(len(q_values)):
        arm = int(memory[row, ARM])
        if memory[row, REPEATS] > 0 and q_values[row, int(memory[row, HELD])] != ILLEGAL:
            actions[row] = int(memory[row, HELD])
            memory[row, REPEATS] -= 1
        elif uniform(rng) < epsilons[arm]:
            actions[row] = random_legal(q_values, row, rng)
            memory[row, HELD], memory[row, REPEATS] = actions[row], hold_length(holds[arm], rng) - 1
        else:
            actions[row], memory[row, REPEATS] = row_argmax(q_values, row), 0
    return actions


class EpsilonGreedyPolicy(EpsilonPolicy):
    """Has a Q-value for each action, or for each combination of several choices."""

    actions: DiscreteActions
    exploration: ExplorationConfig

    def _actions(self) -> DiscreteActions:
        layout = ActionLayout(self.action_space, most_choices=MOST_COMBINATIONS)
        if len(layout.low):
            raise ConfigError(
                f"env: Q-learning needs Discrete actions, or a few of them together, got "
                f"{self.action_space}. Use PPO, A2C or IMPALA, or for a bounded Box SAC or TD3."
            )
        if len(layout.sizes) > 1 and math.prod(layout.sizes) > MOST_COMBINATIONS:
            raise ConfigError(
                f"env: Q-learning values each combination of actions, and {self.action_space} has "
                f"more than {MOST_COMBINATIONS:,}. Use PPO, A2C or IMPALA."
            )
        return DiscreteActions(layout)

    _holds_of: Any = None  # the config section that `_holds` is from

    def set_timestep(self, timestep: int) -> None:
        super().set_timestep(timestep)
        if (section := self.exploration) is not self._holds_of:
            self._holds_of, self._holds = section, section.holds(len(self.arm_epsilons))
            self.is_plain = not self.is_adaptive and self._holds.max() == 1

    def initial_noise(self, rows: int) -> Array:
        return np.full((rows, 3), np.nan)  # see `held_epsilon_greedy`

    def _arm_traits(self, count: int) -> dict[str, list[float]]:
        return {"hold": self._holds.tolist()}

    def explored(self, q_values: Floats, acting: Acting) -> Integers:
        """An action for each row, as in training."""
        _, rng, envs, memory = acting
        if envs is None:
            return epsilon_greedy(q_values, np.full(len(q_values), self.epsilons.mean()), rng)
        if self.is_plain or memory is None:
            return epsilon_greedy(q_values, self.epsilons[envs], rng)
        self._choose_arms(memory, envs, rng)
        return held_epsilon_greedy(q_values, memory, self.arm_epsilons, self._holds, rng)
