import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from tests.toys import Counter
from tests.trainers import run_python
from tune_rl import ConfigError, ConfigWarning, load_policy, run_sweep
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.sweep import extend_sweep

MARKET = "tests.checkpoint.test_playing:Market"
PRICES = {  # each pays 6
    "array": np.array([1.0, 3.0]),
    "integer_keys": {0: 2.0, 1: 6.0},
    "table": pd.DataFrame({"close": [2.0, 6.0] * 500}),
}


class Market(Counter):
    def __init__(self, config):
        super().__init__({"length": 1})
        prices = config["prices"]
        if isinstance(prices, pd.DataFrame):
            self.pay = prices["close"].iloc[1]
        else:  # a list would be repeated, and not doubled
            self.pay = prices[1] if isinstance(prices, dict) else (prices * 2)[1]

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.pay, *rest


def test_data_in_env_config_comes_back_from_a_checkpoint_in_a_new_process(build, tmp_path):
    saved = [
        build("ppo", env=MARKET, env_config={"prices": prices}).save(tmp_path / name)
        for name, prices in PRICES.items()
    ]
    code = """
        import sys, tests.checkpoint.test_playing
        from tune_rl.checkpoint import evaluate_checkpoint
        print(*(evaluate_checkpoint(path, 1)["score"] for path in sys.argv[1:]))
    """
    assert run_python(code, *saved) == "6.0 6.0 6.0"


@pytest.mark.slow
@pytest.mark.parametrize("kind", PRICES)
def test_data_in_env_config_reaches_a_sweeps_trials_also_when_extended(local_ray, tmp_path, kind):
    sweep = {"algorithm": "ppo", "env": MARKET, "timesteps": 64, "space": {}}
    sweep["config"] = {"env_config": {"prices": PRICES[kind]}, "train_batch_size": 64}
    sweep["config"]["timesteps_per_iteration"] = 64
    first = run_sweep(sweep, tmp_path, progress=False, tracking={"mlflow": False})["best"]
    later = extend_sweep(tmp_path, 128, progress=False)["best"]
    assert (first["score"], later["score"], later["timesteps_total"]) == (6, 6, 128)


def test_an_object_that_a_checkpoint_cannot_keep_is_named_and_the_advice_works(build, tmp_path):
    settings = {"prices": PRICES["array"], "broker": object()}
    saved = build("ppo", env=MARKET, env_config=settings).save(tmp_path)
    with pytest.raises(ConfigError, match=r"env_config\.broker: .* Give the environment yourself"):
        evaluate_checkpoint(saved)
    with pytest.warns(ConfigWarning, match=r"env_config\.broker: is left out"):
        assert evaluate_checkpoint(saved, env=lambda _: Market(settings))["score"] == 6


def test_a_checkpoint_remembers_its_wrappers(build, tmp_path):
    wrappers = [{"FrameStackObservation": {"stack_size": 2}}, {"ClipReward": {"max_reward": 2}}]
    trainer = build("ppo", env="tests.toys:Counter", wrappers=wrappers, scored_wrappers="all")
    saved = trainer.save(tmp_path)
    assert evaluate_checkpoint(saved)["score"] == 9
    assert evaluate_checkpoint(saved, wrappers=wrappers[:1])["score"] == 15


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
@pytest.mark.parametrize("low", [0, -np.inf])
def test_an_integer_box_without_bounds_loads(build, tmp_path, dtype, low):
    space = gym.spaces.Box(low, np.inf, (2,), dtype)
    trainer = build("ppo", env=type("Whole", (Counter,), {"observation_space": space}))
    policy = load_policy(trainer.save(tmp_path))
    assert policy.observation_space == space
    assert policy.compute_single_action([3, 4]) == trainer.compute_action([3, 4])
