"""rltools with MKL on ppo-pendulum. It compiles first, which is not timed."""

import os

os.environ["RL_TOOLS_FORCE_MKL"] = "1"  # an error, instead of a slower fallback

import gymnasium as gym
from common import report_rate
from rltools import PPO

state = PPO(
    lambda: gym.wrappers.RescaleAction(gym.make("Pendulum-v1", disable_env_checker=True), -1, 1),
    enable_evaluation=False,
    N_ENVIRONMENTS=8,
    ON_POLICY_RUNNER_STEPS_PER_ENV=256,
    BATCH_SIZE=64,
    N_EPOCHS=10,
    GAMMA=0.9,
    ACTOR_ACTIVATION_FUNCTION="FAST_TANH",
    CRITIC_ACTIVATION_FUNCTION="FAST_TANH",
    TOTAL_STEP_LIMIT=10**8,
).State(0)
batches = 0


def advance() -> tuple[int, int]:
    global batches
    state.step()
    batches += 1
    return 2048 * batches, 320 * batches


report_rate(advance, warm_up=2048)
