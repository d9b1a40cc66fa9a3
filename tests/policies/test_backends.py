"""The compiled back end against torch, on random networks, settings and batches."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.toy_models import TinyModel
from tests.trainers import same, weights_of
from tune_rl import ConfigError, PPOTrainer
from tune_rl.algorithms.registry import config_class
from tune_rl.checkpoint.loading import BUILT_IN_POLICIES
from tune_rl.policies import PPOPolicy


def pick(rng, *options):
    return options[rng.integers(len(options))]


def twins(rng, kind, action_space, **settings):
    """The same random policy on each back end."""
    model = {
        "fcnet_hiddens": rng.integers(1, 80, rng.integers(0, 4)).tolist(),
        "fcnet_activation": pick(rng, "tanh", "relu", "linear"),
        "vf_share_layers": pick(rng, True, False),
    }
    # With a tiny epsilon, Adam turns rounding errors in gradients near 0 into whole steps.
    settings |= {"model": model, "lr": 3e-3, "adam_epsilon": 1e-3, "gamma": rng.uniform(0.5, 1)}
    settings["grad_clip"] = pick(rng, None, 0.1, 100)
    observation_space = spaces.Box(-9, 9, pick(rng, (1,), (4,), (17,), (2, 3)))
    pair = [
        BUILT_IN_POLICIES[kind](
            observation_space,
            action_space,
            config_class(kind).parse(settings | {"backend": backend}, warn=False),
        )
        for backend in ("compiled", "torch")
    ]
    assert same(*(policy.get_weights() for policy in pair))
    return pair


def shake(rng, pair):
    weights = pair[0].get_weights()
    shaken = {name: np.float32(w + rng.normal(0, 0.05, w.shape)) for name, w in weights.items()}
    for policy in pair:
        policy.set_weights(shaken)


def transitions(rng, policy, rows):
    obs, new_obs = rng.normal(size=(2, rows, *policy.observation_space.shape)).astype(np.float32)
    outputs = policy.learner.action_outputs(obs, None, None)[0]
    return {
        "obs": obs,
        "new_obs": new_obs,
        "actions": policy.actions.sample(outputs, np.array([rows], np.uint64)),
        "rewards": np.float32(rng.normal(size=rows)),
        "terminateds": rng.random(rows) < 0.2,
        "truncateds": rng.random(rows) < 0.1,
        "streams": np.zeros(rows, np.int64),
    }


def assert_close(first, second):
    assert first.keys() == second.keys()
    for name in first:
        tolerance = 1e-5 * max(np.abs(second[name]).max(), 0.1)
        np.testing.assert_allclose(first[name], second[name], 1e-4, tolerance, err_msg=name)


def assert_same_updates(pair, batch):
    """Adam's first moment after one update is a tenth of the gradient, so this covers both."""
    for _ in range(3):
        assert_close(*(policy.learn_on_batch(dict(batch)) for policy in pair))
        assert_close(*(policy.get_state() for policy in pair))


@pytest.mark.parametrize("seed", range(30))
def test_q_learning(seed):
    rng = np.random.default_rng(seed)
    options = {"double_q": pick(rng, True, False), "dueling": pick(rng, True, False)}
    hiddens = pick(rng, [], [5], [32, 7])
    pair = twins(rng, "dqn", spaces.Discrete(rng.integers(1, 7)), hiddens=hiddens, **options)
    shake(rng, pair)  # the target network stays behind
    rows = pick(rng, 1, 5, 64, 130)
    batch = transitions(rng, pair[0], rows) | {"n_steps": np.float32(rng.integers(1, 4, rows))}
    if seed % 2:
        batch["weights"] = np.float32(rng.random(rows))
    assert_close(*({"q": p.learner.action_outputs(batch["obs"], None, None)[0]} for p in pair))
    assert_close(*({"errors": policy.learner.td_errors(batch)} for policy in pair))
    assert_same_updates(pair, batch)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kind", ["ppo", "a2c", "impala"])
def test_actor_critic(kind, seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 5))
    action_space = spaces.Discrete(size + 1) if seed % 2 else spaces.Box(-1, 1, (size,))
    settings = {"entropy_coeff": pick(rng, 0, 0.1), "vf_loss_coeff": rng.random(), "lambda": 0.9}
    if kind == "ppo":
        settings |= {"sgd_minibatch_size": pick(rng, 13, 32), "num_sgd_iter": 2}
        settings |= {"clip_param": 0.1, "vf_clip_param": pick(rng, None, 0.05)}
        settings["kl_coeff"] = pick(rng, 0, 0.5)
    pair = twins(rng, kind, action_space, **settings)
    shake(rng, pair)
    sampled = transitions(rng, pair[0], 40)
    batches = [policy.postprocess(dict(sampled)) for policy in pair]
    assert_close(*batches)
    shake(rng, pair)  # so that ratios and values get clipped
    assert_same_updates(pair, batches[0])


def test_the_update_is_that_of_torchs_own_adam():
    rng = np.random.default_rng(0)
    config = config_class("a2c").parse({"backend": "torch", "lr": 0.01, "grad_clip": 0.3})
    ours, reference = (
        BUILT_IN_POLICIES["a2c"](spaces.Box(-9, 9, (3,)), spaces.Discrete(2), config) for _ in "ab"
    )
    batch = ours.postprocess(transitions(rng, ours, 20))
    adam = torch.optim.Adam(reference.model.parameters(), lr=0.01, eps=config.adam_epsilon)
    for _ in range(5):
        ours.learn_on_batch(batch)
        adam.zero_grad()
        reference.loss({name: torch.tensor(column) for name, column in batch.items()})[0].backward()
        torch.nn.utils.clip_grad_norm_(reference.model.parameters(), 0.3)
        adam.step()
    assert_close(ours.get_weights(), reference.get_weights())


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_the_moments_of_a_dead_input_reach_zero_without_becoming_denormal(backend):
    config = config_class("a2c").parse({"backend": backend, "model": {"fcnet_hiddens": [4]}})
    policy = BUILT_IN_POLICIES["a2c"](spaces.Box(-9, 9, (3,)), spaces.Discrete(2), config)
    batch = policy.postprocess(transitions(np.random.default_rng(0), policy, 20))
    policy.learn_on_batch(batch)
    batch["obs"][:, 0] = 0
    sizes = []
    for _ in range(900):
        policy.learn_on_batch(batch)
        sizes.append(abs(policy.learner.read("adam_mean")["encoder.dense.0.weight"][0, 0]))
    assert sizes[0] > 0 == sizes[-1]
    assert min(size for size in sizes if size) >= np.finfo(np.float32).tiny


@pytest.mark.parametrize(
    ("algorithm", "changes", "reason"),
    [
        ("ppo", {"model": {"use_lstm": True}}, "an LSTM"),
        ("ppo", {"model": {"custom_model": TinyModel}}, "a custom model"),
        ("dqn", {"model": {"fcnet_activation": "elu"}}, "the elu activation"),
        ("rainbow", {}, "num_atoms"),
    ],
)
def test_auto_falls_back_to_torch_and_compiled_says_why_not(build, algorithm, changes, reason):
    assert build(algorithm, **changes).train()["info"]["backend"] == "torch"
    with pytest.raises(ConfigError, match=f"'compiled' cannot run this, because .*{reason}"):
        build(algorithm, backend="compiled", **changes)


def test_a_subclass_s_loss_is_never_bypassed():
    class Idle(PPOPolicy):
        def loss(self, batch):
            loss, stats = super().loss(batch)
            return 0 * loss, stats

    class IdleTrainer(PPOTrainer):
        policy_class = Idle

    trainer = IdleTrainer(config={"train_batch_size": 64}, env="CartPole-v1")
    before = weights_of(trainer)
    assert trainer.train()["info"]["backend"] == "torch"
    assert same(before, weights_of(trainer))
    trainer.stop()
