import numpy as np
import pytest
from gymnasium import spaces

from tests.policies.spaces import noise
from tests.policies.twins import assert_close
from tests.trainers import learner_stats
from tune_rl import ConfigWarning, EpisodeCallbacks


@pytest.mark.parametrize(("kl_target", "factor"), [(1e-12, 1.5), (10, 0.5)])
def test_the_kl_penalty_adapts(build, kl_target, factor):
    result = build("ppo", kl_target=kl_target, lr=0.01).train()  # two train batches
    assert learner_stats(result)["cur_kl_coeff"] == pytest.approx(0.2 * factor**2)


@pytest.mark.parametrize("shuffle", [True, False])
def test_an_lstm_sees_in_training_what_it_saw_when_acting(build, shuffle):
    """Any step out of order, or padding in the loss, would show as a KL divergence."""
    model = {"use_lstm": True, "max_seq_len": 5}
    trainer = build("ppo", model=model, lr=0, shuffle_sequences=shuffle, env="Pendulum-v1")
    weights = trainer.get_weights()
    weights["default_policy"]["head.0.weight"] *= 1000
    trainer.set_weights(weights)
    assert learner_stats(trainer.train())["kl"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("max_seq_len", [3, 20])
def test_impala_s_lstm_learns_from_its_own_states_and_not_the_worker_s(build, max_seq_len):
    """Only the first state of a trajectory has to come from the weights that acted."""
    settings = {"model": {"use_lstm": True, "max_seq_len": max_seq_len}, "env": "Pendulum-v1"}
    batch = build("impala", **settings).workers.local.sample()[0]["default_policy"]
    stale, fresh = (build("impala", seed=1, **settings).get_policy() for _ in range(2))
    states = batch["state_in"].copy()
    for row in np.flatnonzero(~batch["ends"]):
        states[row + 1] = fresh.compute_single_action(batch["obs"][row], [states[row]])[1][0]
    assert np.abs(states - batch["state_in"]).max() > 0.1
    assert_close(stale.learn_on_batch(batch), fresh.learn_on_batch(batch | {"state_in": states}))


def sampled_noise(build, steps, **settings):
    """The standard normals behind the actions, as [episode, step]."""
    settings |= {"num_envs_per_worker": 8, "rollout_fragment_length": steps}
    space = spaces.Box(-1, 1, (1,))
    worker = build(
        "ppo", **noise(space, space), train_batch_size=8 * steps, **settings
    ).workers.local
    batch = worker.sample()[0]["default_policy"]
    return (batch["actions"][:, 0] - batch["action_dist_inputs"][:, 0]).reshape(-1, 4)


@pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])
def test_noise_is_correlated_within_an_episode_and_not_across(build, callbacks):
    episodes = sampled_noise(build, 800, noise_correlation=0.8, callbacks=callbacks)
    lags = np.abs(np.subtract.outer(range(4), range(4)))
    assert np.cov(episodes.T) == pytest.approx(0.8**lags, abs=0.15)
    assert np.corrcoef(episodes[:-1, -1], episodes[1:, 0])[0, 1] == pytest.approx(0, abs=0.1)


def test_noise_correlation_with_discrete_actions_is_pointed_out(build):
    with pytest.warns(ConfigWarning, match=r"noise_correlation has no effect: Discrete\(2\)"):
        build("ppo", noise_correlation=0.5)
