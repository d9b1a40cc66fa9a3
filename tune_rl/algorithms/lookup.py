"""Trainers by name."""

from tune_rl.algorithms.a2c import A2CTrainer
from tune_rl.algorithms.apex import ApexTrainer
from tune_rl.algorithms.dqn import DQNTrainer
from tune_rl.algorithms.impala import ImpalaTrainer
from tune_rl.algorithms.ppo import PPOTrainer
from tune_rl.algorithms.rainbow import RainbowTrainer
from tune_rl.algorithms.trainer import Trainer
from tune_rl.config import algorithm_name

_TRAINERS = (A2CTrainer, ApexTrainer, DQNTrainer, ImpalaTrainer, PPOTrainer, RainbowTrainer)


def get_trainer(name: str) -> type[Trainer]:
    """The trainer class for a name such as `"PPO"`, `"apex"` or `"Ape-X"`."""
    return {trainer.config_class.algorithm: trainer for trainer in _TRAINERS}[algorithm_name(name)]
