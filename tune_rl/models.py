"""Custom models."""

from tune_rl.nn.catalog import ModelCatalog

__all__ = ["ModelCatalog"]
