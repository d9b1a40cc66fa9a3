"""Tune reinforcement learning with Ray Tune.

Names load on first use, so that loading a policy or reading a sweep never imports Ray.
"""

from tune_rl.lazy import lazy_exports
from tune_rl.registry import ALGORITHMS as _ALGORITHMS

__version__ = "0.1.0"

_EXPORTS = {
    "algorithms.lookup": ["get_trainer"],
    "algorithms.tune_names": ["register_algorithms"],
    "training.trainer": ["Trainer"],
    "analysis": ["load_sweep"],
    "batch": ["DEFAULT_POLICY_ID", "LEARNER_INFO", "LEARNER_STATS_KEY"],
    "checkpoint": ["load_policy"],
    "envs.multi_agent": ["MultiAgentEnv"],
    "envs.registry": ["register_env"],
    "errors": [
        "CheckpointError",
        "ConfigError",
        "ConfigWarning",
        "DivergenceError",
        "StorageError",
    ],
    "nn.catalog": ["ModelCatalog"],
    "policies": ["Policy", "RandomPolicy"],
    "sampling.episodes": ["EpisodeCallbacks"],
    "sweep": ["run_sweep"],
}
for _name, _algorithm in _ALGORITHMS.items():
    _names = _EXPORTS.setdefault(f"algorithms.{_algorithm.family}.trainers", [])
    _names += [_algorithm.trainer, f"{_name.upper()}_DEFAULT_CONFIG"]
__all__, __getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
