"""The series, beside the score, that the report and both trackers put on show."""

from collections.abc import Iterable

SUCCESS_RATES = ("evaluation/success_rate", "success_rate")
# By their names in a policy's `learner_stats`.
DIAGNOSTICS = {
    "vf_explained_var": "Explained variance",
    "clip_fraction": "Clip fraction",
    "kl": "KL divergence",
    "entropy": "Entropy",
    "mean_q": "Mean Q-value",
    "grad_gnorm": "Gradient norm",
}


def stat_keys(keys: Iterable[str], name: str) -> list[str]:
    """The flat keys of one learner statistic: one for each policy that has it."""
    return [key for key in keys if key.endswith(f"/learner_stats/{name}")]
