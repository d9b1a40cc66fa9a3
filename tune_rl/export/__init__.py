"""Policies as files that run without tune_rl."""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(__name__, {"export.writing": ["export_policy"]})
