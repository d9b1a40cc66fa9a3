"""What is most worth searching for DQN, Rainbow and Ape-X, beside the learning rate's schedule."""

from typing import Any

_SHARED = {"gamma": (0.97, 0.999), "n_step": (1, 5)}


def default_ranges(algorithm: str, steps: int | None) -> dict[str, Any]:
    if algorithm == "rainbow":  # its noisy heads explore
        return _SHARED
    if algorithm == "dqn":
        return epsilon_ranges(steps, annealed=True) | _SHARED
    studied = {"lr": (3e-4, 3e-3)}  # see benchmarks/study.py
    return epsilon_ranges(steps, annealed=False) | _SHARED | studied


def epsilon_ranges(steps: int | None, annealed: bool) -> dict[str, Any]:
    """For one annealed epsilon, or for a distribution over the sampling environments."""
    ranges: dict[str, Any]
    if annealed:
        lengths = (2_000, 50_000) if steps is None else (steps // 20 + 1, steps // 2 + 2)
        ranges = {"type": "EpsilonGreedy", "final_epsilon": (0.01, 0.1)}
        ranges["epsilon_timesteps"] = lengths
    else:
        ranges = {"type": "PerWorkerEpsilonGreedy"}
        ranges["distribution"] = ["geometric", "linear", "constant"]
        ranges |= {"base": (0.05, 0.6), "alpha": (1.0, 8.0)}
        if steps is not None:
            ranges["schedule.final_scale"] = (0.05, 1.0)
            ranges |= {"schedule.shape": "linear", "schedule.steps": steps}
    return {f"exploration_config.{name}": value for name, value in ranges.items()}
