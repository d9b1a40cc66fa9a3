"""Checkpoints on disk, and policies loaded from them without Ray."""

from tune_rl.checkpoint.folders import copy_checkpoint, read_manifest
from tune_rl.checkpoint.folders import is_checkpoint as is_checkpoint
from tune_rl.checkpoint.loading import load_policy
from tune_rl.checkpoint.playing import evaluate_checkpoint, render_episode

__all__ = [
    "copy_checkpoint",
    "evaluate_checkpoint",
    "load_policy",
    "read_manifest",
    "render_episode",
]
