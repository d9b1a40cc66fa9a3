"""What is most worth searching for DQN, Rainbow and Ape-X, beside the learning rate's schedule."""

from typing import Any

from tune_rl.policies.exploration import epsilon_ranges

_SHARED = {"gamma": (0.97, 0.999), "n_step": (1, 5)}


def default_ranges(algorithm: str, steps: int | None) -> dict[str, Any]:
    if algorithm == "rainbow":  # its noisy heads explore
        return _SHARED
    if algorithm == "dqn":
        return epsilon_ranges(steps, annealed=True) | _SHARED
    studied = {"lr": (3e-4, 3e-3)}  # see benchmarks/study.py
    return epsilon_ranges(steps, annealed=False) | _SHARED | studied
