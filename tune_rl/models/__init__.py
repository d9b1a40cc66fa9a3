"""Networks and action distributions. Only `network` and `distributions` import torch."""

from tune_rl.models.catalog import ModelCatalog

__all__ = ["ModelCatalog"]
