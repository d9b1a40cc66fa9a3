from typing import Annotated

import pytest
from pydantic import AfterValidator

from tests.trainers import every_algorithm, learner_stats, small
from tune_rl import ConfigError, PPOTrainer
from tune_rl.algorithms.lookup import config_class
from tune_rl.config import ApexConfig, PPOConfig
from tune_rl.config.base import AlgorithmConfig
from tune_rl.policies import PPOPolicy


class ShrinkConfig(PPOConfig):
    shrink: float = 0.25
    num_workers: int = 0  # a new default does not make a key one's own


class DeepConfig(ShrinkConfig):
    mutable_keys = per_policy_keys = ("noise",)

    noise: float = 0.0
    depth: int = 2


class ShrinkPolicy(PPOPolicy):
    def loss(self, batch):
        loss, stats = super().loss(batch)
        return loss, stats | {"shrink": loss.new_tensor(self.config.shrink)}


class ShrinkTrainer(PPOTrainer):
    config_class = ShrinkConfig
    policy_class = ShrinkPolicy


@every_algorithm
def test_each_built_in_class_that_adds_keys_says_which_are_mutable(algorithm):
    bases = [base for base in config_class(algorithm).__mro__ if issubclass(base, AlgorithmConfig)]
    for index, base in enumerate(bases):
        added = set(base.key_names()).difference(*(each.key_names() for each in bases[index + 1 :]))
        assert not added or "mutable_keys" in vars(base), base
        for key in vars(base).get("mutable_keys", ()):
            assert key.split(".")[0] in added


def test_a_key_is_known_by_any_spelling_and_under_its_section():
    for key in ("sgd_stepsize", "exploration_config.base", "optimizer.max_weight_sync_delay"):
        assert ApexConfig.is_mutable(key)
    for key in ("optimizer", "optimizer.learner_queue_size", "num_env_runners", "clip_param"):
        assert not ApexConfig.is_mutable(key)


def test_own_keys_are_mutable_unless_their_class_lists_others():
    keys = ("shrink", "noise", "lambda", "depth", "num_workers", "absent")
    assert [key for key in keys if DeepConfig.is_mutable(key)] == ["shrink", "noise", "lambda"]
    for key, message in {"depth": "depth cannot change", "shrunk": "Did you mean 'shrink'"}.items():
        with pytest.raises(ConfigError, match=message):
            DeepConfig.parse({"config_schedule": [[5, {key: 1}]]})


def test_a_policy_overrides_only_the_own_keys_that_are_listed():
    def with_override(key):
        return DeepConfig.parse({"multiagent": {"policies": {"a": {"config": {key: 1}}}}})

    assert with_override("noise").for_policy("a").noise == 1
    with pytest.raises(ConfigError, match="all policies share it"):
        with_override("shrink")


def test_an_own_key_may_be_required_and_checked_by_a_bare_assertion():
    class Strict(PPOConfig):
        width: Annotated[int, AfterValidator(lambda value: value or refuse())]

    def refuse():
        raise AssertionError

    assert Strict.parse({"width": 3})["width"] == 3
    for given, message in (({}, "width: is required"), ({"width": 0}, "width: is refused, got 0")):
        with pytest.raises(ConfigError, match=message):
            Strict.parse(given)


def test_config_schedule_changes_an_own_key(request):
    trainer = ShrinkTrainer(config=small("ppo", config_schedule=[[64, {"shrink": 0.5}]]))
    request.addfinalizer(trainer.stop)
    assert [learner_stats(trainer.train())["shrink"] for _ in range(2)] == [0.25, 0.5]
