"""rejax's PPO, on gymnax's CartPole: `python rejax_ppo.py WORKLOAD`. Compiling is not timed."""

import sys

import jax
from common import report_rate
from rejax import PPO

SHAPES = {
    "ppo-cartpole": {"num_envs": 8, "num_steps": 256, "num_epochs": 10, "num_minibatches": 32},
    "ppo-batched": {"num_envs": 256, "num_steps": 32, "num_epochs": 2, "num_minibatches": 8},
}
ITERATIONS = 8  # in each call, so that Python's share is as small as in rejax's own loop


def train(shape: dict[str, int]) -> None:
    algorithm = PPO.create(env="CartPole-v1", agent_kwargs={"activation": "tanh"}, **shape)
    state = algorithm.init_state(jax.random.PRNGKey(0))

    @jax.jit
    def iterate(state):
        return jax.lax.fori_loop(0, ITERATIONS, lambda _, s: algorithm.train_iteration(s), state)

    def advance() -> tuple[int, int]:
        nonlocal state
        state = iterate(state)
        return int(state.global_step), int(state.actor_ts.step)

    advance()  # the second call compiles again, for the types that the first gives back
    report_rate(advance, warm_up=0)


if __name__ == "__main__":
    train(SHAPES[sys.argv[1]])
