"""What the two back ends share: Adam, the choice between them, and refusing wrong sizes."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.policies.twins import assert_close, transitions
from tests.toy_models import TinyModel
from tests.trainers import same
from tune_rl import ConfigError, load_policy
from tune_rl.algorithms.lookup import config_class, policy_class
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Acting
from tune_rl.training.machine import limited_threads


def test_a_trial_keeps_to_its_cores_and_gives_the_caller_its_threads_back():
    with limited_threads(2):
        with limited_threads(1):
            assert torch.get_num_threads() == 1
        assert torch.get_num_threads() == 2


def test_the_update_is_that_of_torchs_own_adam():
    rng = np.random.default_rng(0)
    config = config_class("a2c").parse({"backend": "torch", "lr": 0.01, "grad_clip": 0.3})
    ours, reference = (
        policy_class("a2c")(spaces.Box(-9, 9, (3,)), spaces.Discrete(2), config) for _ in "ab"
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
    policy = policy_class("a2c")(spaces.Box(-9, 9, (3,)), spaces.Discrete(2), config)
    batch = policy.postprocess(transitions(np.random.default_rng(0), policy, 20))
    policy.learn_on_batch(batch)
    batch["obs"][:, 0] = 0
    sizes = []
    with limited_threads(1):  # as in a trial: on a busy machine, threads wait for each other
        for _ in range(900):
            policy.learn_on_batch(batch)
            sizes.append(abs(policy.networks.read("adam_mean")["encoder.dense.0.weight"][0, 0]))
    assert sizes[0] > 0 == sizes[-1]
    assert min(size for size in sizes if size) >= np.finfo(np.float32).tiny


@pytest.mark.parametrize(
    ("algorithm", "changes", "reason"),
    [
        ("ppo", {"model": {"use_lstm": True}}, "an LSTM"),
        ("ppo", {"model": {"custom_model": TinyModel}}, "a custom model"),
    ],
)
def test_auto_falls_back_to_torch_and_compiled_says_why_not(build, algorithm, changes, reason):
    assert build(algorithm, **changes).train()["info"]["backend"] == "torch"
    with pytest.raises(ConfigError, match=f"'compiled' cannot run this, because .*{reason}"):
        build(algorithm, backend="compiled", **changes)


def compiled(kind, action_space):
    config = config_class(kind).parse({"backend": "compiled"})
    return policy_class(kind)(spaces.Box(-9, 9, (4,)), action_space, config)


every_compiled_policy = pytest.mark.parametrize(
    ("kind", "action_space"),
    [
        ("dqn", spaces.Discrete(2)),
        ("ppo", spaces.Discrete(2)),
        ("ppo", spaces.Box(-1, 1, (2,))),
        ("impala", spaces.Discrete(2)),
    ],
)


@every_compiled_policy
@pytest.mark.parametrize("width", [3, 5])
def test_rows_of_the_wrong_width_are_refused(kind, action_space, width):
    policy, obs = compiled(kind, action_space), np.zeros((8, width), np.float32)
    batch = policy.postprocess(transitions(np.random.default_rng(0), policy, 8))
    wrong = batch | {"obs": obs[: len(batch["obs"])]}
    for call in (
        lambda: policy.compute_actions(obs, None, Acting(False, new_rng(0))),
        lambda: policy.compute_actions(obs, None, Acting(True, new_rng(0))),
        lambda: policy.action_info(obs, None, batch["actions"]),
        lambda: policy.learn_on_batch(wrong),
        lambda: policy.td_errors(wrong) if kind == "dqn" else policy.postprocess(wrong),
    ):
        with pytest.raises(ValueError, match=f"rows of 4 numbers, but got rows of {width}"):
            call()


@every_compiled_policy
def test_a_short_column_or_an_unknown_action_is_refused_and_changes_nothing(kind, action_space):
    policy = compiled(kind, action_space)
    batch = policy.checked(policy.postprocess(transitions(np.random.default_rng(0), policy, 8)))
    before = policy.get_weights()
    columns = {
        "dqn": ["new_obs", "rewards", "terminateds", "n_steps", "weights"],
        "ppo": ["action_logp", "action_dist_inputs", "advantages", "value_targets", "vf_preds"],
        "impala": ["rewards", "action_dist_inputs", "vf_preds"],
    }
    for name in columns[kind]:
        with pytest.raises(ValueError, match="equally long"):
            policy.learn_on_batch(batch | {name: batch[name][:-1]})
    if kind != "impala":  # whose ratios are computed by numpy, which checks its own indices
        is_box, actions = isinstance(action_space, spaces.Box), batch["actions"]
        for wrong in [actions[:, :1]] if is_box else [actions + 2, actions - 2]:
            with pytest.raises(ValueError, match="rows of 2 numbers" if is_box else "below 2"):
                policy.learn_on_batch(batch | {"actions": wrong})
    assert same(before, policy.get_weights())
    assert policy.num_updates == 0


def test_acting_refuses_too_few_epsilons_and_actions_of_the_wrong_width():
    acting, obs = Acting(True, new_rng(0), slice(0, 1)), np.zeros((2, 4), np.float32)
    with pytest.raises(ValueError, match="have 2 and 1 rows"):
        compiled("dqn", spaces.Discrete(2)).compute_actions(obs, None, acting)
    with pytest.raises(ValueError, match="rows of 2 numbers, but got rows of 4"):
        compiled("ppo", spaces.Box(-1, 1, (2,))).actions.for_env(obs)


def test_float64_rows_act_as_float32_ones():
    policy, obs = compiled("ppo", spaces.Box(-1, 1, (2,))), np.linspace(0, 1, 8).reshape(2, 4)
    both = [
        policy.compute_actions(each, None, Acting(False, None))[0]
        for each in (obs, np.float32(obs))
    ]
    assert np.array_equal(*both)


def test_a_loaded_compiled_policy_has_a_torch_model_on_its_own_weights(build, tmp_path):
    policy, obs = load_policy(build("ppo").save(tmp_path)), np.float32([0.1, 0.2, 0.3, 0.4])
    assert policy.backend == "compiled"
    with torch.no_grad():
        policy.model.head[0].bias += torch.tensor([0.0, 5.0])
    logits = policy.compute_single_action(obs, full_fetch=True)[2]["action_dist_inputs"]
    assert logits == pytest.approx([0, 5], abs=0.1)
    assert policy.model(torch.tensor(obs[None])).outputs[0].tolist() == pytest.approx(
        logits, abs=1e-6
    )
