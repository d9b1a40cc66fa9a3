"""What is most worth searching for SAC, TD3 and Ape-X TD3, beside the learning rate's schedule."""

from typing import Any

from tune_rl.policies.exploration import noise_ranges

_SHARED = {
    "lr": (3e-4, 3e-3),
    "gamma": (0.95, 0.999),
    "n_step": (1, 5),
    "tau": (0.002, 0.05),
    "noise_correlation": (0.0, 0.9),
}


def default_ranges(algorithm: str, steps: int | None) -> dict[str, Any]:
    if algorithm == "sac":  # its temperature sets how much it explores
        return _SHARED
    if algorithm == "td3":
        return _SHARED | {"exploration_config.base": (0.05, 0.6)}
    return _SHARED | noise_ranges(steps)
