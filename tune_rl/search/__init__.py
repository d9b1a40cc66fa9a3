"""Search spaces, schedulers and a stopper for tuning reinforcement learning with Ray Tune."""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "search.adapters.auto_search": ["auto_search"],
        "search.adapters.asha": ["asha"],
        "search.adapters.population": ["pb2", "pbt"],
        "search.adapters.spaces": [
            "default_space",
            "epsilon_space",
            "noise_space",
            "lr_schedule_space",
        ],
        "search.adapters.stopping": ["stop_when"],
    },
)
