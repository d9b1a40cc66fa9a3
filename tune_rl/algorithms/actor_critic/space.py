"""What is most worth searching for PPO, A2C and IMPALA, beside the learning rate's schedule."""

from typing import Any

_SHARED = {"gamma": (0.95, 0.999), "entropy_coeff": (1e-4, 2e-2)}
_STUDIED = {"lr": (3e-4, 3e-3), "gamma": (0.97, 0.999)}  # see benchmarks/study.py
_RANGES = {
    "ppo": _SHARED | _STUDIED | {"lambda": (0.8, 1.0), "clip_param": (0.1, 0.3)},
    "a2c": _SHARED | {"lambda": (0.9, 1.0)},
    "impala": _SHARED,
}


def default_ranges(algorithm: str, steps: int | None) -> dict[str, Any]:
    return _RANGES[algorithm]
