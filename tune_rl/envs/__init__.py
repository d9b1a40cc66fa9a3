"""Environments: how a config names one, and the interfaces that sampling steps."""

from tune_rl.envs.multi_agent import MultiAgentEnv
from tune_rl.envs.registry import register_env

__all__ = ["MultiAgentEnv", "register_env"]
