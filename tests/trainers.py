"""Small trainers for tests, and ways to compare them."""

import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

from tune_rl import registry
from tune_rl.batch import concat_by_policy


def _family(name):
    return tuple(key for key, algorithm in registry.ALGORITHMS.items() if algorithm.family == name)


Q_LEARNING, ACTOR_CRITIC, CONTINUOUS = map(_family, ("q_learning", "actor_critic", "continuous"))
# Those that take Discrete actions.
ALGORITHMS = tuple(name for name in registry.ALGORITHMS if name not in CONTINUOUS)
BACKENDS = [(algorithm, backend) for algorithm in ALGORITHMS for backend in ("compiled", "torch")]

UNFILTERED = {"observation_filter": "NoFilter", "reward_filter": "NoFilter"}

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
every_backend = pytest.mark.parametrize(("algorithm", "backend"), BACKENDS)


def small(algorithm, /, **changes):
    """A config with 64 steps an iteration that learns from the first."""
    config = {
        "env": "CartPole-v1",
        "seed": 0,
        "num_workers": 0,
        "num_envs_per_worker": 2,
        "rollout_fragment_length": 8,
        "train_batch_size": 32,
        "timesteps_per_iteration": 64,
        "evaluation_duration": 2,
        "model": {"fcnet_hiddens": [16], **changes.pop("model", {})},
    }
    if algorithm in CONTINUOUS:
        config |= {"env": "Pendulum-v1", "horizon": 20}
    if algorithm in (*Q_LEARNING, *CONTINUOUS):
        config |= {"learning_starts": 16, "buffer_size": 1000, "training_intensity": 4}
    if algorithm in ("ppo", "pqn"):
        config |= {"sgd_minibatch_size": 16, "num_sgd_iter": 2}
    return config | changes


def reaches(trainer, score, within):
    while (result := trainer.train())["timesteps_total"] < within:
        if result["score"] >= score:
            return True
    return False


def quick(algorithm):
    settings = {"lr": 0.01, "gamma": 0.5, "evaluation_duration": 20, "timesteps_per_iteration": 256}
    if algorithm == "rainbow":
        settings |= {"v_min": 0, "v_max": 4, "num_atoms": 11}
    return settings | ({"n_step": 1} if algorithm in Q_LEARNING else {})


def learner_stats(result, policy_id="default_policy"):
    return result["info"]["learner"][policy_id]["learner_stats"]


def weights_of(trainer, policy_id="default_policy"):
    return trainer.get_weights()[policy_id]


def saved_replay(trainer):
    """By policy id, all the rows that a checkpoint would get."""
    return concat_by_policy(list(trainer.optimizer.replay_to_save()))


def same(first, second):
    """Whether two dicts of arrays are equal bit for bit."""
    assert first.keys() == second.keys()
    assert first
    return all(np.array_equal(first[name], second[name]) for name in first)


def assert_same_update(one, other):
    first, second = learner_stats(one.train()), learner_stats(other.train())
    assert second == pytest.approx(first, rel=1e-3, abs=1e-6)
    for name, expected in weights_of(one).items():
        np.testing.assert_allclose(weights_of(other)[name], expected, atol=2e-5, err_msg=name)


def epsilons_of(trainer):
    return trainer.workers.foreach_policy(
        lambda policy, _: policy.get_exploration_state()["cur_epsilon"]
    )


def run_python(code, *arguments):
    """What `code` prints in a new process."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def random_action_rates(trainer):
    """The measured share of random actions in each remote `Identity` environment."""

    def measure(worker):
        policy, rates = worker.get_policy(), []
        greedy = np.array([policy.compute_single_action(obs) for obs in range(3)])
        for env in worker.envs:
            env.actions_seen.clear()
            env.observations_seen.clear()
        while worker.envs and len(worker.envs[0].actions_seen) < 5000:
            worker.sample()
        for env in worker.envs:  # one random action in three is the greedy one
            rates.append(1.5 * np.mean(greedy[env.observations_seen] != env.actions_seen))
        return rates

    return [rate for rates in trainer.workers.foreach_worker(measure) for rate in rates]


def live_actors():
    import ray

    return {key for key, actor in ray._private.state.actors().items() if actor["State"] != "DEAD"}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
