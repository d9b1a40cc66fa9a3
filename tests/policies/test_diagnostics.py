"""What a learner reports about its updates."""

import math

import numpy as np
import pytest
from gymnasium import spaces

from tests.policies.twins import transitions
from tests.trainers import ACTOR_CRITIC, every_backend, learner_stats
from tune_rl.algorithms.actor_critic.returns import explained_variance
from tune_rl.algorithms.lookup import config_class, policy_class

both_back_ends = pytest.mark.parametrize("backend", ["compiled", "torch"])


def policy_and_batch(algorithm, **settings):
    config = config_class(algorithm).parse(settings)
    policy = policy_class(algorithm)(spaces.Box(-9, 9, (3,)), spaces.Discrete(2), config)
    return policy, policy.postprocess(transitions(np.random.default_rng(0), policy, 8))


@every_backend
def test_the_keys_are_there_before_the_first_update_and_numbers_after(build, algorithm, backend):
    expected = {"mean_q", "min_q", "max_q", "mean_td_error"}
    if algorithm in ACTOR_CRITIC:
        expected = {"vf_explained_var", "kl", "entropy", *["clip_fraction"] * (algorithm == "ppo")}
    trainer = build(algorithm, backend=backend)
    before, after = trainer.get_policy().take_stats(), learner_stats(trainer.train())
    assert before.keys() == after.keys() >= {"grad_gnorm", *expected}
    assert all(math.isnan(before[key]) and math.isfinite(after[key]) for key in expected)


@pytest.mark.parametrize(
    ("values", "targets", "expected"),
    [
        ([11, 13], [1, 3], 1),
        ([1.5, 2.5], [1, 3], 0.75),
        ([2, 2], [1, 3], 0),
        ([9, -9], [1, 3], -1),
        ([1, 3], [0.1, 0.1], 0),
    ],
)
def test_explained_variance(values, targets, expected):
    assert explained_variance(np.float32(values), np.float32(targets)) == pytest.approx(expected)


@both_back_ends
def test_ppo_counts_ratios_past_the_clip_on_either_side(backend):
    policy, batch = policy_and_batch("ppo", backend=backend, num_sgd_iter=1, clip_param=0.2)
    batch["action_logp"] -= np.log(np.float32([0.5, 0.7, 0.9, 1, 1, 1.1, 1.19, 2]))
    batch["vf_preds"] = batch["value_targets"] / 2
    stats = policy.learn_on_batch(batch)
    assert [stats["clip_fraction"], stats["vf_explained_var"]] == pytest.approx([3 / 8, 0.75])


@both_back_ends
def test_q_values_are_those_of_the_actions_taken(backend):
    policy, batch = policy_and_batch("dqn", backend=backend, n_step=1)
    taken = policy.learner.q_values(batch["obs"])[np.arange(8), batch["actions"]]
    stats = policy.learn_on_batch(batch)
    reported = [stats[key] for key in ("min_q", "mean_q", "max_q", "mean_td_error")]
    expected = [taken.min(), taken.mean(), taken.max(), np.abs(stats["td_error"]).mean()]
    assert reported == pytest.approx(expected, abs=1e-6)
