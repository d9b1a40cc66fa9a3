import pytest

from tests.envs.simulators import Quiet
from tune_rl import ConfigError, PPOTrainer
from tune_rl.records.constraints import in_words, outcomes
from tune_rl.records.values import scalars
from tune_rl.sweep.file.reading import read_plan


class Costly(Quiet):
    def step(self, action):
        return *super().step(action)[:4], {"cost/crash": 0.5, "info/heat": 1}


def planned(name, **config):
    sweep = {"algorithm": "ppo", "env": f"{__name__}:Costly", "trials": 1, "space": {}}
    config |= {"train_batch_size": 64, "num_sgd_iter": 1}
    return read_plan(sweep | {"config": config, "constraints": {name: {"max": 4}}}, {})


def measured(plan):
    trainer = PPOTrainer(config=plan.typical_config)
    try:
        return [scalars(trainer.train())]
    finally:
        trainer.stop()


@pytest.mark.parametrize(
    ("name", "mean"), [("cost/crash", 2), ("info/heat", 4), ("evaluation/episode_len_mean", 4)]
)
def test_a_name_with_a_slash_is_an_info_key_or_a_key_of_the_result(name, mean):
    plan = planned(name, info_keys=["cost/crash", "info/heat"])
    assert outcomes(plan.constraints, measured(plan)) == [
        {"metric": name, "mean": mean, "met": True}
    ]


def test_a_name_with_a_slash_may_be_a_callback_s_and_is_otherwise_refused():
    [constraint] = planned("cost/crash", callbacks="tune_rl:EpisodeCallbacks").constraints
    assert constraint.key == "evaluation/custom_metrics/cost/crash_mean"
    with pytest.raises(ConfigError, match="Did you mean 'cost/crash'"):
        planned("cost/crush", info_keys=["cost/crash"])


def test_a_key_that_is_never_reported_is_not_met():
    plan = planned("cost", info_keys=["cost"])
    assert in_words(plan.constraints, measured(plan)) == (
        "No config kept the constraints, and this one is the nearest: cost was not reported "
        "(at most 4)."
    )
