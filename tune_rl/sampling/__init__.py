"""Stepping environments with policies, for training and for evaluation."""

from tune_rl.sampling.episodes import EpisodeCallbacks

__all__ = ["EpisodeCallbacks"]
