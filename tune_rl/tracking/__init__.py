"""Tune callbacks that record a sweep: in its journal, and from there in MLflow and W&B."""

from tune_rl.tracking.callbacks import MLflowCallback, WandbCallback
from tune_rl.tracking.journal_callback import JournalCallback
from tune_rl.tracking.keys import flatten_result
from tune_rl.tracking.sweep_folder import callbacks_for as callbacks_for
from tune_rl.tracking.sweep_folder import sync
from tune_rl.tracking.tracker import TrackerError, TrackerWarning
from tune_rl.tracking.wandb_reports import wandb_report

__all__ = [
    "JournalCallback",
    "MLflowCallback",
    "TrackerError",
    "TrackerWarning",
    "WandbCallback",
    "flatten_result",
    "sync",
    "wandb_report",
]
