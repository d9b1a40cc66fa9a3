"""Search spaces, schedulers and a stopper for tuning reinforcement learning with Ray Tune."""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "search.tune_auto": ["auto_search"],
        "search.halving": ["asha"],
        "search.population": ["pb2", "pbt"],
        "search.spaces": ["default_space", "epsilon_space", "noise_space", "lr_schedule_space"],
        "search.stopping": ["stop_when"],
    },
)
