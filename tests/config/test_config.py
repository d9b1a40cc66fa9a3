import warnings

import numpy as np
import pytest
from ray import tune

import tune_rl
from tests.trainers import every_algorithm, run_python
from tune_rl import APEX_DEFAULT_CONFIG, ConfigError, ConfigWarning, get_trainer
from tune_rl.algorithms.lookup import config_class
from tune_rl.config import ApexConfig
from tune_rl.config.dicts import flatten, merge, nest
from tune_rl.config.keys import ALIASES


@every_algorithm
def test_defaults_parse_to_themselves_without_a_warning(algorithm):
    defaults = getattr(tune_rl, f"{algorithm.upper()}_DEFAULT_CONFIG")
    with warnings.catch_warnings(action="error"):
        parsed = config_class(algorithm).parse(defaults.copy())
    assert parsed.to_dict().items() <= defaults.items()


def test_a_copy_of_the_defaults_is_deep():
    APEX_DEFAULT_CONFIG.copy()["optimizer"]["num_replay_buffer_shards"] = 9
    assert APEX_DEFAULT_CONFIG["optimizer"]["num_replay_buffer_shards"] == 1


def test_trainers_are_found_by_any_spelling():
    assert {get_trainer(name) for name in ("APEX", "Ape-X", "ADQN")} == {tune_rl.ApexTrainer}
    assert get_trainer("RDQN") is tune_rl.RainbowTrainer
    with pytest.raises(ConfigError, match="Did you mean 'ppo'"):
        get_trainer("pop")


def test_every_exported_name_exists_and_none_loads_early():
    assert all(getattr(tune_rl, name) is not None for name in tune_rl.__all__)
    code = "import sys, tune_rl; print({'ray', 'torch', 'numpy'} & set(sys.modules))"
    assert run_python(code) == "set()"


def test_every_alias_names_a_key_that_exists():
    keys = {*flatten(config_class("ppo").defaults()), *flatten(config_class("apex").defaults())}
    assert set(ALIASES.values()) <= keys


def test_an_alias_wins_over_a_copied_default_and_warns_over_a_changed_key():
    config = APEX_DEFAULT_CONFIG.copy() | {"num_rollout_workers": 2, "framework": "torch"}
    config["replay_buffer_config"] |= {"capacity": 2000, "type": "Any"}
    with warnings.catch_warnings(action="error"):
        parsed = ApexConfig.parse(config)
    assert (parsed.num_workers, parsed.buffer_size) == (2, 2000)
    with pytest.warns(ConfigWarning, match="num_rollout_workers=2 overrides num_workers=1"):
        assert ApexConfig.parse(config | {"num_workers": 1}).num_workers == 2


def test_numbers_are_read_as_searchers_and_people_write_them():
    parsed = ApexConfig.parse({"lr": "1e-4", "buffer_size": 1e5, "n_step": np.int64(2)})
    assert [repr(parsed[key]) for key in ("lr", "buffer_size", "n_step")] == [
        "0.0001",
        "100000",
        "2",
    ]


@pytest.mark.parametrize(
    ("algorithm", "config", "message"),
    [
        ("ppo", {"gama": 0.9}, "gama: unknown key. Did you mean 'gamma'"),
        ("ppo", {"model": {"fcnet_hidden": [8]}}, "model.fcnet_hidden: .*'fcnet_hiddens'"),
        ("ppo", {"gamma": 1.2}, "gamma: .*less than or equal to 1, got 1.2"),
        ("ppo", {"lr": float("nan")}, "lr: .*got nan"),
        ("ppo", {"lr": "0,1"}, "lr: .*decimals with a point"),
        ("ppo", {"lr": True}, "lr: expected a number"),
        ("ppo", {"lr": tune.uniform(0, 1)}, "lr: is a search space"),
        ("ppo", {"framework": "jax"}, "framework: 'jax' is not supported: .* torch"),
        ("ppo", {"lr_schedule": {"shape": "cosine"}}, "lr_schedule.steps: is required"),
        ("ppo", {"lr_schedule": {"shape": "step", "steps": 9}}, "final_scale above 0"),
        ("ppo", {"lr_schedule": [[5, 0.1], [5, 0.2]]}, "lr_schedule: steps must increase"),
        ("ppo", {"sgd_minibatch_size": 4096}, "above train_batch_size"),
        ("ppo", {"config_schedule": [[5, {"num_workers": 2}]]}, "num_workers cannot change"),
        ("ppo", {"config_schedule": [[5, {"lr": -1}]]}, "at step 5: lr"),
        ("dqn", {"model": {"use_lstm": True}}, "no LSTM"),
        ("dqn", {"num_gpus": 2}, "learns on one GPU"),
        ("apex", {"exploration_config": {"epsilons": [0.1]}}, "1 values for 3"),
        ("dqn", {"multiagent": {"policies": ["a"], "score_policy": "b"}}, "score_policy names"),
        ("dqn", {"multiagent": {"policies": {"a": {"config": {"seed": 1}}}}}, "all policies share"),
    ],
)
def test_a_bad_config_gets_one_line_that_names_the_key(algorithm, config, message):
    with pytest.raises(ConfigError, match=message) as error:
        config_class(algorithm).parse(config)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("key", "value", "others"),
    [
        ("lr", 0.1, {"lr_schedule": [[0, 0.1]]}),
        ("optimizer.num_replay_buffer_shards", 2, {"num_workers": 0}),
        ("exploration_config.alpha", 2, {"num_workers": 1}),
        ("exploration_config.final_epsilon", 0.5, {}),
        ("prioritized_replay_alpha", 0.1, {"prioritized_replay": False}),
        ("v_max", 5, {}),
    ],
)
def test_a_key_without_effect_gets_a_warning(key, value, others):
    with pytest.warns(ConfigWarning, match=f"^{key} has no effect"):
        ApexConfig.parse(merge(others, nest({key: value})))


def test_a_buffer_below_learning_starts_gets_a_warning():
    with pytest.warns(ConfigWarning, match=r"buffer_size \(10\) is below learning_starts"):
        ApexConfig.parse({"buffer_size": 10})


def test_rl_zoo_s_linear_decay_gets_its_translation():
    with pytest.raises(ConfigError, match=r"lr: .* write 3e-4 .*lr_schedule: {shape: linear}"):
        ApexConfig.parse({"lr": "lin_3e-4"})
