"""Tune callbacks that record a sweep: in its journal, and from there in MLflow and W&B."""

import os

from tune_rl.lazy import lazy_exports

_EXPORTS = {
    "tracking.callbacks": ["MLflowCallback", "WandbCallback"],
    "tracking.journal_callback": ["JournalCallback"],
    "tracking.keys": ["flatten_result"],
    "tracking.syncing": ["sync"],
    "tracking.tracker": ["TrackerError", "TrackerWarning"],
    "tracking.wandb.report": ["wandb_report"],
}
__all__, __getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)

# MLflow reads this as it is imported, which `tune.run` does in the driver if it has any callback.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
