"""Tune reinforcement learning with Ray Tune.

Names load on first use, so that loading a policy or reading a sweep never imports Ray.
"""

from tune_rl.lazy import lazy_exports

__version__ = "0.1.0"

_EXPORTS = {
    "algorithms.a2c": ["A2CTrainer", "A2C_DEFAULT_CONFIG"],
    "algorithms.apex": ["ApexTrainer", "APEX_DEFAULT_CONFIG"],
    "algorithms.dqn": ["DQNTrainer", "DQN_DEFAULT_CONFIG"],
    "algorithms.impala": ["ImpalaTrainer", "IMPALA_DEFAULT_CONFIG"],
    "algorithms.ppo": ["PPOTrainer", "PPO_DEFAULT_CONFIG"],
    "algorithms.rainbow": ["RainbowTrainer", "RAINBOW_DEFAULT_CONFIG"],
    "algorithms.registry": ["get_trainer"],
    "training.trainer": ["Trainer"],
    "analysis": ["load_sweep"],
    "batch": ["DEFAULT_POLICY_ID", "LEARNER_INFO", "LEARNER_STATS_KEY"],
    "checkpoint": ["load_policy"],
    "envs": ["MultiAgentEnv", "register_env"],
    "errors": ["CheckpointError", "ConfigError", "ConfigWarning", "DivergenceError"],
    "models": ["ModelCatalog"],
    "policies": ["Policy", "RandomPolicy"],
    "sampling": ["EpisodeCallbacks"],
    "sweep": ["run_sweep"],
}
__all__, __getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
