import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.policies.twins import assert_close, assert_same_updates, pick, shake, transitions, twins
from tests.toys import Counter
from tests.trainers import UNFILTERED, reaches
from tune_rl import PQNTrainer
from tune_rl.algorithms.pqn.kernels import lambda_returns


def test_lambda_returns_by_hand():
    rewards, next_values = np.float32([1, 2, 3, 4]), np.float32([10, 0, 20, 40])
    ends = np.array([False, True, False, True])
    returns = lambda_returns(rewards, next_values, ends, 0.5, 0.25)
    assert returns.tolist() == [1 + (7.5 + 0.5) / 2, 2, 3 + (15 + 6) / 2, 4 + 20]


@pytest.mark.parametrize(("ending", "last"), [("terminated", 2), ("truncated", 2 + 0.5 * 8)])
def test_a_time_limit_bootstraps_from_the_best_action_and_a_true_end_does_not(build, ending, last):
    env_config = {"length": 2, "ending": ending}
    trainer = build("pqn", env=Counter, env_config=env_config, gamma=0.5, **UNFILTERED)
    policy = trainer.get_policy()
    weights = {name: 0 * array for name, array in policy.get_weights().items()}
    policy.set_weights(weights | {"head.0.bias": np.float32([8, 4])})
    targets = trainer.workers.local.sample()[0]["default_policy"]["value_targets"]
    assert targets[:2] == pytest.approx([1 + 0.5 * (0.35 * 8 + 0.65 * last), last])


@pytest.mark.parametrize("seed", range(12))
def test_the_kernels_equal_torch(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 6))
    settings = {"sgd_minibatch_size": pick(rng, 4, 16), "num_sgd_iter": 1, "lambda": rng.uniform()}
    pair = twins(rng, "pqn", spaces.Discrete(size), size * (seed % 3 == 0), **settings)
    shake(rng, pair)
    rows = transitions(rng, pair[0], pick(rng, 5, 40, 130))
    batches = [policy.postprocess(dict(rows)) for policy in pair]
    assert_close(*({"targets": batch["value_targets"]} for batch in batches))
    assert np.abs(batches[0]["value_targets"]).max() < 100  # no illegal action's value is in them
    assert_same_updates(pair, batches[0])


def test_it_takes_the_bandit(build):
    trainer = build("pqn", exploration_config={"type": "AdaptiveEpsilonGreedy"}, horizon=5)
    arms = trainer.train()["info"]["exploration_arms"]
    assert {arm["hold"] for arm in arms} == {1, 100}
    assert any(arm["return"] == 5 for arm in arms)


class FarCue(gym.Env):
    """Shows a cue once, and 20 steps later pays 1 for naming it."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.steps += 1
        is_over = self.steps == 21
        return 2 + (self.steps == 20), float(is_over and action == self.cue), is_over, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory", "is_solved"), [({"model": {"use_lstm": True}}, True), ({"frame_stack": 4}, False)]
)
def test_an_lstm_remembers_a_cue_that_four_frames_cannot(memory, is_solved):
    trainer = PQNTrainer({"env": FarCue, "seed": 0, "evaluation_duration": 40, **memory})
    assert reaches(trainer, 1.0, within=200_000) == is_solved
