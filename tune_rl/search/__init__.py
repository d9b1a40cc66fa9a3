"""Search spaces, schedulers and a stopper for tuning reinforcement learning with Ray Tune."""

from tune_rl.search.halving import asha
from tune_rl.search.population import pb2, pbt
from tune_rl.search.spaces import default_space, epsilon_space, lr_schedule_space
from tune_rl.search.stopping import stop_when

__all__ = [
    "asha",
    "default_space",
    "epsilon_space",
    "lr_schedule_space",
    "pb2",
    "pbt",
    "stop_when",
]
