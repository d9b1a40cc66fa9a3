import importlib
import sys

import pytest
from ray import cloudpickle, tune

import tune_rl
from tests.trainers import every_algorithm, learner_stats, run_python, small
from tune_rl import ConfigError, get_trainer
from tune_rl.algorithms import lookup
from tune_rl.registry import algorithm_name
from tune_rl.search import default_space
from tune_rl.search.adapters.domains import split_space

USERS_FILE = '''
import tune_rl
from tune_rl.config import PPOConfig
from tune_rl.policies import PPOPolicy


class DecayConfig(PPOConfig):
    algorithm = "decay"

    weight_decay: float = 1e-4
    """The weight of the penalty."""


class DecayPolicy(PPOPolicy):
    def loss(self, batch):
        loss, stats = super().loss(batch)
        size = sum(weight.square().sum() for weight in self.model.parameters())
        decay = size.new_tensor(self.config.weight_decay)
        return loss + decay * size, stats | {"decay": decay}


class DecayTrainer(tune_rl.PPOTrainer):
    config_class = DecayConfig
    policy_class = DecayPolicy


class Unfinished(tune_rl.Trainer):
    config_class = DecayConfig
'''


@pytest.fixture
def mine(tmp_path):
    """A user's module, which no other process can import."""
    (tmp_path / "mine.py").write_text(USERS_FILE)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        module = importlib.import_module("mine")
    yield module
    del sys.modules["mine"]


@every_algorithm
def test_the_table_names_the_classes_of_each_trainer(algorithm):
    trainer = get_trainer(algorithm)
    assert trainer is getattr(tune_rl, trainer.__name__)
    assert trainer.config_class is lookup.config_class(algorithm)
    assert trainer.policy_class is lookup.policy_class(algorithm)
    assert trainer.config_class.algorithm == lookup.built_in_base(algorithm) == algorithm


def test_a_built_in_s_config_policy_and_ranges_need_neither_ray_nor_torch():
    code = """
        import sys
        from tune_rl.algorithms import lookup
        from tune_rl.registry import ALGORITHMS

        for name in ALGORITHMS:
            lookup.config_class(name), lookup.policy_class(name)
        print({"ray", "torch"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


def test_a_user_s_trainer_is_found_and_searched_as_the_algorithm_that_it_derives_from(mine):
    name = "mine:DecayTrainer"
    assert algorithm_name("not.Imported:Yet") == "not.Imported:Yet"
    assert get_trainer(name) is mine.DecayTrainer
    assert lookup.config_class(name) is mine.DecayConfig
    assert lookup.policy_class(name) is mine.DecayPolicy
    assert split_space(default_space(name, 1000)) == split_space(default_space("ppo", 1000))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine:", "not of the form module:Class"),
        ("mine.py:a:b", "not of the form module:Class"),
        ("absent:Trainer", "No module named 'absent'.*under `imports`"),
        ("broken:Trainer", "cannot import 'broken:Trainer': ZeroDivisionError"),
        ("mine:DecayTrainr", "mine has no 'DecayTrainr'. Did you mean 'DecayTrainer'"),
        ("mine:DecayPolicy", "not a subclass of tune_rl.Trainer"),
        ("mine:Unfinished", "must set policy_class"),
    ],
)
def test_a_bad_import_string_is_refused_with_the_cause(mine, tmp_path, monkeypatch, name, message):
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    for look_up in (get_trainer, lookup.config_class, lookup.policy_class):
        with pytest.raises(ConfigError, match=f"^algorithm: .*{message}"):
            look_up(name)


def test_mutability_is_known_for_built_in_keys_alone():
    keys = ("n_step", "num_epochs", "model.fcnet_hiddens", "buffer_size", "weight_decay")
    assert [*map(lookup.built_in_mutability, keys)] == [True, True, False, False, None]


@pytest.mark.slow
def test_a_user_s_trainer_goes_by_value_to_tune_and_on_to_workers(mine, local_ray, tmp_path):
    changes = [[64, {"weight_decay": 0.5}]]
    cloudpickle.register_pickle_by_value(mine)
    try:
        [trial] = tune.run(
            mine.DecayTrainer,
            config=small("ppo", num_workers=1, weight_decay=0.25, config_schedule=changes),
            stop={"training_iteration": 2},
            storage_path=str(tmp_path),
            verbose=0,
        ).trials
    finally:
        cloudpickle.unregister_pickle_by_value(mine)
    assert trial.last_result["num_healthy_workers"] == 1
    assert learner_stats(trial.last_result)["decay"] == 0.5
