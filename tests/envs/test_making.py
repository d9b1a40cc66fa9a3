import random
import sys
import textwrap
import threading

import gymnasium as gym
import numpy as np
import pytest

from tests.toys import Counter
from tests.trainers import run_python, same, weights_of
from tune_rl import ConfigError, ConfigWarning


@pytest.mark.parametrize("wrap", [lambda env: env, gym.wrappers.OrderEnforcing])
def test_one_object_is_copied_for_each_of_its_users(build, wrap):
    env = Counter({})
    with pytest.warns(ConfigWarning, match="same Counter object twice"):  # noqa: PT031
        trainers = [build("ppo", env=lambda _: wrap(env), num_seeds=2) for _ in range(2)]
        results = [trainer.train() for trainer in trainers * 2]
    assert {total for each in results for total in each["hist_stats"]["episode_reward"]} == {15}


def test_a_forgotten_argument_is_named(build):
    def depot(holding_cost):
        return Counter({})

    with pytest.warns(ConfigWarning, match="set config.env_config.holding_cost"):
        build("ppo", env=depot)
    build("ppo", env=depot, env_config={"holding_cost": 1})
    build("ppo", env=lambda params: Counter(params))


def test_an_object_that_cannot_be_copied_serves_only_one_user(build):
    env = Counter({})
    env.lock = threading.Lock()
    alone = {"env": lambda _: env, "num_envs_per_worker": 1, "evaluation_interval": None}
    for _ in range(2):
        trainer = build("ppo", **alone)
        assert trainer.train()["score"] == 15
        with pytest.raises(
            ConfigError, match=r"same Counter object twice.* a new one in each call"
        ):
            trainer.evaluate()
        trainer.stop()


def test_no_two_environments_in_use_have_one_place(build):
    places = {}

    class Client(Counter):
        def __init__(self, config):
            super().__init__(config)
            names = ("run_index", "worker_index", "vector_index", "in_evaluation")
            self.place = tuple(getattr(config, name) for name in names)

        def step(self, action):
            places[self] = self.place
            return super().step(action)

    build("ppo", env=Client, num_seeds=2, env_processes=False).train()
    assert sorted(places.values()) == list(np.ndindex(2, 1, 2, 2))


def lottery(source):
    def draw(env):
        if source == "torch":
            import torch

            return torch.rand(()).item()
        if source == "space":
            return env.action_space.sample()
        return {"random": random.random, "numpy": np.random.random}[source]()

    class Lottery(Counter):
        def __init__(self, config):
            super().__init__(config)
            self.action_space = gym.spaces.Discrete(9)
            self.bonus = 0 if source == "space" else draw(self)

        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, self.bonus + draw(self), *rest

    draw(Lottery({}))  # as in a new process, the generator is somewhere else
    return Lottery


@pytest.mark.parametrize("source", ["random", "numpy", "torch", "space"])
def test_global_generators_follow_the_seed(build, source):
    def returns(seed):
        result = build("ppo", env=lottery(source), seed=seed).train()
        return result["hist_stats"]["episode_reward"], result["score"]

    first = returns(0)
    assert len(set(first[0])) > 2
    assert returns(0) == first != returns(1)


def test_the_callers_generators_and_training_are_left_as_they_were(build):
    env = lottery("numpy")
    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    never, often = build("ppo", env=env, evaluation_interval=None), build("ppo", env=env)
    for trainer in (never, often) * 2:
        trainer.train()
    assert same(weights_of(never), weights_of(often))
    assert before == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


@pytest.mark.slow
def test_global_generators_follow_the_seed_on_workers(build):
    results = [build("ppo", env=lottery("random"), num_workers=1).train() for _ in range(2)]
    assert results[0]["hist_stats"] == results[1]["hist_stats"]


def test_wrappers_apply_in_order_in_each_form(build):
    wrappers = [
        {"gymnasium.wrappers:FrameStackObservation": {"stack_size": 3}},
        "FlattenObservation",
        {gym.wrappers.TimeLimit: {"max_episode_steps": 3}},
        {"gymnasium.wrappers.ClipReward": {"max_reward": 2}},
        gym.wrappers.OrderEnforcing,
    ]
    trainer = build("ppo", env=Counter, wrappers=wrappers)
    assert trainer.get_policy().observation_space.shape == (6,)
    result = trainer.train()
    assert (result["score"], result["episode_reward_mean"]) == (1 + 2 + 3, 1 + 2 + 2)


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        (["FlatenObservation"], "Did you mean 'FlattenObservation'"),
        (["absent:Wrapper"], "wrappers: cannot import 'absent:Wrapper'"),
        (["TimeLimit"], "wrappers: TimeLimit could not be applied: .*max_episode_steps"),
        ([{"TimeLimit": 3}], r"wrappers\.0: expected a name, or one with its arguments"),
        ([{"name": "TimeLimit", "steps": 3}], r"wrappers\.0: expected a name"),
        ("TimeLimit", "wrappers: should be a valid list"),
    ],
)
def test_a_bad_wrapper_is_named(build, wrappers, message):
    with pytest.raises(ConfigError, match=message):
        build("ppo", wrappers=wrappers)


KITCHEN = """
    import gymnasium as gym
    from boiler import HEAT
    from tests.toys import Counter
    from tune_rl import EpisodeCallbacks

    class Kettle(Counter):
        def __init__(self):
            super().__init__({"length": 3})

    class Hotter(gym.RewardWrapper):
        def reward(self, reward):
            return HEAT * reward

    class Thermometer(EpisodeCallbacks):
        def on_episode_end(self, *, episode, **kwargs):
            episode.custom_metrics["heat"] = HEAT

    gym.register("Kettle-v0", "kitchen:Kettle")
"""


@pytest.fixture
def kitchen(tmp_path, monkeypatch):
    """Files in the current folder, which is not on any process's path."""
    (tmp_path / "kitchen.py").write_text(textwrap.dedent(KITCHEN))
    (tmp_path / "boiler.py").write_text("HEAT = 10")
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    monkeypatch.chdir(tmp_path)
    yield {"wrappers": ["kitchen:Hotter"], "callbacks": "kitchen:Thermometer"}
    del sys.modules["kitchen"], sys.modules["boiler"], gym.registry["Kettle-v0"]


@pytest.mark.parametrize("env", ["kitchen:Kettle", "kitchen.Kettle", "kitchen:Kettle-v0"])
def test_names_find_a_file_in_the_current_folder(build, kitchen, env):
    result = build("ppo", env=env, **kitchen).train()
    assert (result["score"], result["episode_reward_mean"]) == (6, 60)
    assert result["evaluation"]["custom_metrics"]["heat_mean"] == 10


@pytest.mark.slow
def test_that_file_reaches_workers_that_cannot_import_it(local_ray, build, kitchen, tmp_path):
    build("ppo", env="kitchen:Kettle")
    for name in ("kitchen.py", "boiler.py"):
        (tmp_path / name).unlink()
    result = build("ppo", env="kitchen:Kettle-v0", num_workers=1, **kitchen).train()
    assert (result["episode_reward_mean"], result["custom_metrics"]["heat_mean"]) == (60, 10)


def test_a_file_name_in_place_of_a_module_gets_a_hint(build, kitchen):
    with pytest.raises(ConfigError, match=r"without \.py"):
        build("ppo", env="kitchen.py:Kettle")


def test_a_wrong_name_in_a_file_gets_the_nearest(build, kitchen):
    with pytest.raises(ConfigError, match="Did you mean 'Kettle'"):
        build("ppo", env="kitchen:Ketle")
    with pytest.raises(ConfigError, match="kitchen:Kettle is not an EpisodeCallbacks subclass"):
        build("ppo", callbacks="kitchen:Kettle")


@pytest.mark.slow
@pytest.mark.parametrize("game", ["Pong-v4", "ALE/Backgammon-v5"])
def test_atari_by_a_plain_id_or_without_a_no_op(game):
    """In a new process, where nothing has registered the games yet."""
    code = """
        import sys
        from tune_rl.envs.making import make_env
        from tune_rl.envs.registry import find_creator

        env = make_env(find_creator(sys.argv[1]), {})
        env.reset(seed=0)
        print(env.step(0)[0].shape)
    """
    assert run_python(code, game) == "(4, 84, 84)"
