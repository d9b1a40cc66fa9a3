"""rltools with MKL: `python rl_tools.py WORKLOAD`. It compiles first, which is not timed."""

import os
import sys

os.environ["RL_TOOLS_FORCE_MKL"] = "1"  # an error, instead of a slower fallback

import gymnasium as gym
from common import SAC_SIZES, report_rate
from rltools import PPO, SAC


def pendulum() -> gym.Env:
    return gym.wrappers.RescaleAction(gym.make("Pendulum-v1", disable_env_checker=True), -1, 1)


def ppo() -> None:
    state = PPO(
        pendulum,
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
        nonlocal batches
        state.step()
        batches += 1
        return 2048 * batches, 320 * batches

    report_rate(advance, warm_up=2048)


def sac(width: int, rows: int) -> None:
    state = SAC(
        pendulum,
        enable_evaluation=False,
        ACTOR_BATCH_SIZE=rows,
        CRITIC_BATCH_SIZE=rows,
        ACTOR_HIDDEN_DIM=width,
        CRITIC_HIDDEN_DIM=width,
        N_WARMUP_STEPS=1000,
        REPLAY_BUFFER_CAP=200_000,
        STEP_LIMIT=10**8,
    ).State(0)
    steps = 0

    def advance() -> tuple[int, int]:
        nonlocal steps
        for _ in range(200):
            state.step()
        steps += 200
        return steps, steps

    report_rate(advance, warm_up=1200)


if __name__ == "__main__":
    sac(*SAC_SIZES[sys.argv[1]]) if sys.argv[1] in SAC_SIZES else ppo()
