"""The verbs of `tune-rl`, as Python functions."""

from tune_rl.sweep.confirmation import confirm_sweep
from tune_rl.sweep.history import replay_config
from tune_rl.sweep.preview import check_sweep
from tune_rl.sweep.verbs import extend_sweep, resume_sweep, run_sweep

__all__ = [
    "check_sweep",
    "confirm_sweep",
    "extend_sweep",
    "replay_config",
    "resume_sweep",
    "run_sweep",
]
