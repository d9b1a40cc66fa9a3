import numpy as np
import pytest

from tests.policies.twins import assert_close
from tests.trainers import learner_stats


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
