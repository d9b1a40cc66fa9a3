"""The commands of `tune-rl`, as Python functions."""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "sweep.confirmation": ["confirm_sweep"],
        "sweep.explanation": ["explain_sweep"],
        "sweep.history": ["replay_config"],
        "sweep.preview": ["check_sweep"],
        "sweep.running": ["extend_sweep", "resume_sweep", "run_sweep"],
        "sweep.training": ["train_policy"],
    },
)
