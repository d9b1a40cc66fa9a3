"""Tune callbacks that record a sweep: in its journal, and from there in MLflow and W&B."""

from tune_rl.tracking.journal_callback import JournalCallback

__all__ = ["JournalCallback"]
