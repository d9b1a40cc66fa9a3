"""Greedy acting uses averaged weights. Exploring and learning use the live ones."""

import pickle

import numpy as np
import pytest
import torch

from tests.toy_models import TinyModel
from tests.trainers import same, small, weights_of
from tune_rl import DQNTrainer, EpisodeCallbacks, load_policy, registry
from tune_rl.export.acting import GreedyActing
from tune_rl.policies import QPolicy
from tune_rl.policies.averaging import WeightAverage

ON = {"weight_averaging": 0.5, "lr": 0.02}
OFF = ON | {"weight_averaging": 0}


def trained(trainer, iterations=3):
    for _ in range(iterations):
        trainer.train()
    return trainer


def outputs(policy):
    """Numbers that show which weights acted greedily."""
    found = []
    for obs in np.random.default_rng(0).uniform(-0.2, 0.2, (5, *policy.observation_space.shape)):
        action, _, info = policy.compute_single_action(obs, full_fetch=True)
        found += [np.ravel(each) for each in (action, *info.values())]
    return np.concatenate(found).tolist()


@pytest.mark.parametrize("share", [0.05, 0.2, 1])
@pytest.mark.parametrize("updates", [2000, 20_000])
def test_the_average_is_as_old_as_that_share_of_the_run(share, updates):
    average = WeightAverage()
    for update in range(1, updates + 1):
        if average.is_due(update, share):
            average = average.with_sample({"time": np.array([update / updates])}, update, share)
    assert 1 - average.arrays["time"][0] == pytest.approx(share / 2, rel=0.1)


def test_an_average_that_begins_late_does_not_cling_to_its_first_sample():
    average = WeightAverage(updates=1000)
    for update, value in [(1010, 0.0), (1020, 1.0)]:
        average = average.with_sample({"weight": np.array([value])}, update, 0.2)
    assert average.arrays["weight"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("algorithm", registry.ALGORITHMS)
def test_only_greedy_acting_changes_and_it_travels(build, tmp_path, algorithm, backend):
    on, off = (trained(build(algorithm, backend=backend, **each)) for each in (ON, OFF))
    assert same(weights_of(on), weights_of(off))
    expected = outputs(on.get_policy())
    assert expected != outputs(off.get_policy())

    saved, other = on.save(tmp_path), build(algorithm, backend=backend, seed=1, **ON)
    assert outputs(load_policy(saved)) == pytest.approx(expected, abs=1e-4)
    other.set_weights(pickle.loads(pickle.dumps(on.get_weights())))
    assert outputs(other.get_policy()) == expected
    trained(other).restore(saved)
    assert outputs(other.get_policy()) == expected


def test_a_share_of_one_is_the_mean_of_the_weights_after_each_batch(build):
    trainer = build("a2c", weight_averaging=1, timesteps_per_iteration=0)
    history = [weights_of(trained(trainer, 1)) for _ in range(5)]
    with (policy := trainer.get_policy()).acting_weights():
        for name, found in policy.model.state_dict().items():
            expected = np.mean([weights[name] for weights in history], axis=0)
            np.testing.assert_allclose(found, expected, atol=1e-6)
    assert same(weights_of(trainer), history[-1])


@pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])
def test_evaluation_plays_the_average_unless_it_explores(build, callbacks):
    def scores(explore):
        settings = {"callbacks": callbacks, "evaluation_config": {"explore": explore}}
        return [trained(build("sac", **settings, **each), 2).train()["score"] for each in (ON, OFF)]

    assert len(set(scores(explore=False))) == 2
    assert len(set(scores(explore=True))) == 1


def test_export_holds_the_average(build):
    policy, obs = trained(build("td3", **ON)).get_policy(), np.float32([0.6, 0.8, 0.1])
    found = GreedyActing(policy)(torch.tensor(obs[None]))[0][0].detach().numpy()
    assert found == pytest.approx(policy.compute_single_action(obs), abs=1e-5)


def test_edited_weights_take_effect_at_once(build):
    policy = trained(build("dqn", **ON)).get_policy()
    weights = policy.get_weights()
    for array in weights.values():
        array[...] = 0
    policy.set_weights(weights)
    assert not any(outputs(policy))


def test_with_a_rate_of_zero_the_average_is_the_weights(build):
    still = {"lr": 0, "observation_filter": "NoFilter"}
    on, off = (trained(build("dqn", **each | still)) for each in (ON, OFF))
    assert outputs(on.get_policy()) == outputs(off.get_policy())


def test_it_can_be_turned_off_and_on_in_a_run(build):
    schedule = [[64, {"weight_averaging": 0}], [256, {"weight_averaging": 0.5}]]
    changing, off = build("dqn", config_schedule=schedule, **ON), build("dqn", **OFF)
    assert outputs(trained(changing).get_policy()) == outputs(trained(off).get_policy())
    assert outputs(trained(changing).get_policy()) != outputs(trained(off).get_policy())


@pytest.mark.parametrize("algorithm", ["dqn", "ppo", "sac"])
def test_a_new_share_takes_effect_after_a_restore(build, tmp_path, algorithm):
    saved = trained(build(algorithm, **ON)).save(tmp_path)

    def outcome(share):
        trainer = build(algorithm, **ON | {"weight_averaging": share})
        trainer.restore(saved)
        return outputs(trained(trainer).get_policy())

    assert outcome(0.1) == outcome(0.1) != outcome(1)


def test_a_checkpoint_without_an_average_acts_on_its_weights(build, tmp_path):
    on, off = trained(build("dqn", seed=1, **ON)), trained(build("dqn", **OFF))
    on.restore(off.save(tmp_path))
    assert outputs(on.get_policy()) == outputs(off.get_policy())


class NormalizingModel(TinyModel):
    def __init__(self, observation_space, action_space, num_outputs):
        super().__init__(observation_space, action_space, num_outputs)
        self.norm = torch.nn.BatchNorm1d(num_outputs)
        self.register_buffer("ceiling", torch.tensor(np.inf))

    def forward(self, obs):
        return self.norm(super().forward(obs)).minimum(self.ceiling)


def test_a_custom_model_s_buffers_are_part_of_the_average(build):
    policy = trained(build("dqn", model={"custom_model": NormalizingModel}, **ON)).get_policy()
    live = policy.model.encoder.front.norm
    with policy.acting_weights():
        averaged = policy.model.encoder.front.norm
    assert averaged.num_batches_tracked == live.num_batches_tracked > 0
    assert not torch.equal(averaged.running_mean, live.running_mean)
    assert np.isfinite(outputs(policy)).all()


class OwnActing(QPolicy):
    def compute_actions(self, obs, state, acting):
        self.seen = self.model(torch.tensor(obs)).outputs.tolist()
        return super().compute_actions(obs, state, acting)


class OwnActingTrainer(DQNTrainer):
    policy_class = OwnActing


def test_a_subclass_s_own_acting_uses_the_average(request):
    trainer = OwnActingTrainer(config=small("dqn", **ON))
    request.addfinalizer(trainer.stop)
    policy, seen = trained(trainer).get_policy(), []
    for explore in (False, True):
        policy.compute_single_action(np.zeros(4), explore=explore)
        seen.append(policy.seen)
    assert seen[0] != seen[1]


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "key"), [("apex", "num_workers"), ("ppo", "num_learners")])
def test_remote_sampling_and_learning_keep_an_average(build, tmp_path, algorithm, key):
    trainer = trained(build(algorithm, **{key: 2}, **ON))
    policy = trainer.get_policy()
    averaged = outputs(policy)
    assert outputs(load_policy(trainer.save(tmp_path))) == pytest.approx(averaged, abs=1e-4)
    policy.set_weights(dict(policy.get_weights()))
    assert outputs(policy) != averaged
