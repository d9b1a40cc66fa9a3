"""Checkpoints on disk, and policies loaded from them without Ray."""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "checkpoint.folders": ["copy_checkpoint", "read_manifest"],
        "checkpoint.loading": ["load_policy"],
        "checkpoint.playing": ["evaluate_checkpoint", "render_episode"],
    },
)
