"""A policy that explores by epsilons: fixed for each environment, or drawn for each episode."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tune_rl.arrays import Array
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.random import Rng
from tune_rl.nn.network import Weights
from tune_rl.policies.bandit import Bandit, drawn_arm
from tune_rl.policies.exploration import EpsilonDistribution
from tune_rl.policies.learning_policy import LearningPolicy

ARM = -1  # the column of `Acting.noise` that holds each episode's arm


@kernel
def draw_arms(memory: Array, shares: Array, rng: Rng) -> None:
    """For each episode that is new, or whose arm a change of config has taken away."""
    for row in range(len(memory)):
        if math.isnan(memory[row, ARM]) or memory[row, ARM] >= len(shares):
            memory[row, ARM] = drawn_arm(shares, rng)


class EpsilonPolicy(LearningPolicy):
    """An arm is one way to explore. Without a bandit, each sampling environment is one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.bandit = Bandit()
        self._shares: Array = np.zeros(0)
        super().__init__(*args, **kwargs)

    @property
    def exploration(self) -> EpsilonDistribution:
        section: EpsilonDistribution = self.config.exploration_config  # type: ignore[attr-defined]
        return section

    def set_timestep(self, timestep: int) -> None:
        super().set_timestep(timestep)
        envs, self.is_adaptive = self.config.num_sampling_envs, self.exploration.is_adaptive
        self.epsilons = self.arm_epsilons = self.exploration.epsilons_at(envs, timestep)
        if self.is_adaptive:
            if len(self._shares) != len(self.arm_epsilons):
                self._shares = self.bandit.shares(len(self.arm_epsilons))
            self.epsilons = np.full(envs, self._shares @ self.arm_epsilons)

    def get_exploration_state(self) -> dict[str, float]:
        own = self.epsilons[self.sampled_envs]
        epsilon = float(own.mean()) if len(own) else 0.0
        return {**super().get_exploration_state(), "cur_epsilon": epsilon}

    def _choose_arms(self, memory: Array, envs: Any, rng: Rng) -> None:
        """Fills in `memory[:, ARM]`. `envs` are the rows' places among the sampling ones."""
        if self.is_adaptive:
            draw_arms(memory, self._shares, rng)
        else:
            memory[:, ARM] = np.arange(len(self.arm_epsilons))[envs]

    def arm_of(self, noise: Array) -> int | None:
        return int(noise[ARM]) if self.is_adaptive and not math.isnan(noise[ARM]) else None

    def observe_arms(self, episodes: Sequence[tuple[int, float]]) -> None:
        """Takes the arm and the return of each episode that has ended."""
        self.bandit.observe(episodes)
        self._follow_bandit()

    def _follow_bandit(self) -> None:
        self._shares = self.bandit.shares(len(self.arm_epsilons))
        self.set_timestep(self.timestep)

    def arms(self) -> list[dict[str, float]]:
        """The bandit's, with how often each is now drawn, and its mean return in the window."""
        count = len(self.arm_epsilons)
        columns = {
            "epsilon": self.arm_epsilons.tolist(),
            **self._arm_traits(count),
            "share": self._shares.tolist(),
            "return": self.bandit.mean_returns(count),
        }
        return [{name: values[arm] for name, values in columns.items()} for arm in range(count)]

    def _arm_traits(self, count: int) -> dict[str, list[float]]:
        raise NotImplementedError

    def get_shared(self) -> Weights:
        own = {"bandit": self.bandit.window} if len(self.bandit.window) else {}
        return super().get_shared() | own

    def set_shared(self, state: Weights) -> None:
        super().set_shared(state)
        window = state.get("bandit", self.bandit.window[:0])
        if len(window) or len(self.bandit.window):
            self.bandit.window = np.array(window)
            self._follow_bandit()
