"""Environments of kinds that public bug reports have shown to go wrong silently."""

import dataclasses
import os
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from tests.envs.plain import Plain, plain, vector
from tune_rl import (
    DEFAULT_POLICY_ID,
    ConfigError,
    ConfigWarning,
    EpisodeCallbacks,
    MultiAgentEnv,
)
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.envs.env_config import EnvConfig, created
from tune_rl.envs.making import close_envs, make_env
from tune_rl.envs.registry import find_creator
from tune_rl.sampling import evaluation


@pytest.mark.parametrize(
    ("creator", "expected"),
    [
        (lambda prices: prices, [1]),
        (lambda window, prices, fee=0: (prices, window), ([1], 2)),
        (lambda *, prices, window: (prices, window), ([1], 2)),
        (lambda config, window: (config["prices"], window), ([1], 2)),
        (lambda settings: settings["window"], 2),
    ],
)
def test_a_creator_gets_the_keywords_that_it_requires(creator, expected):
    given = {"prices": [1]} if expected == [1] else {"prices": [1], "window": 2}
    assert created(creator, EnvConfig(given)) == expected


def test_each_copy_starts_from_the_user_s_own_data():
    import pandas as pd  # not above, since each process of an environment imports this file

    @dataclasses.dataclass
    class Settings:
        depth: int = 0

    class Changes(Plain):
        def __init__(self, config):
            config["nested"]["seen"].add(len(config["nested"]["seen"]))
            config["array"] += 1
            config["table"]["new"] = 1
            config["settings"].depth += 1

    given = {"nested": {"seen": set()}, "array": np.zeros(2), "settings": Settings()}
    given["table"] = pd.DataFrame({"old": [1]})
    make_env(Changes, given)
    assert (given["nested"], given["settings"]) == ({"seen": set()}, Settings())
    assert (given["array"].tolist(), list(given["table"])) == ([0, 0], ["old"])


def test_a_copy_index_is_held_until_its_copy_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    kind = plain(__init__=lambda self, config: setattr(self, "port", config.copy_index))
    envs = [make_env(kind, {}) for _ in range(3)]
    assert [env.port for env in envs] == [0, 1, 2]
    close_envs(envs[1:2])
    assert make_env(kind, {}).port == 1


def test_a_copy_index_under_a_windows_user_name(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for user in ("OFFICE\\ann", "office/bo"):
        monkeypatch.setattr("psutil.Process.username", lambda self, user=user: user)
        assert make_env(
            plain(__init__=lambda self, config: setattr(self, "port", config.copy_index)), {}
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "tune-rl-copies-OFFICE%5Cann",
        "tune-rl-copies-office%2Fbo",
    ]


def test_text_that_looks_like_an_object_s_name_is_text(build, tmp_path):
    kind = plain(__init__=lambda self, tag: setattr(self, "pay", lambda action: len(tag)))
    saved = build("ppo", env=kind, env_config={"tag": "<a.b>"}).save(tmp_path)
    assert evaluate_checkpoint(saved, env=kind)["score"] == 5


class CountsEnded(Plain):
    """It goes on to the next of six cases when an episode ends, not at a reset."""

    case, length = 0, 3

    def pay(self, action):
        self.case += self.time == self.length
        return float(self.case % 6) if self.time == self.length else 0.0


@pytest.mark.parametrize("env", [CountsEnded, vector(CountsEnded)])
def test_evaluation_goes_through_cases_that_come_in_turn(build, env):
    trainer = build("ppo", env=env, num_envs_per_worker=6, evaluation_duration=6)
    assert trainer.train()["score"] == 2.5


def test_evaluation_keeps_the_copies_that_choose_a_case_by_their_index(build):
    def choose(self, config):
        self.pay = lambda action, index=config.vector_index: float(index)

    trainer = build("ppo", env=plain(__init__=choose), num_envs_per_worker=4, evaluation_duration=8)
    assert trainer.train()["score"] == 1.5


class OneWorld(Plain):
    """Its position belongs to the class, and one sensor has noise that no seed fixes."""

    position = 0.0

    def reset(self, *, seed=None, options=None):
        OneWorld.position = 0.0
        return super().reset(seed=seed)

    def observe(self):
        return np.array([OneWorld.position, np.random.default_rng().random()], np.float32)

    def step(self, action):
        OneWorld.position += 0.07
        return self.observe(), 1.0, OneWorld.position > 0.65, False, {}


class OneAtATime(Plain):
    is_open, length = False, 10

    def __init__(self):
        assert not OneAtATime.is_open, "the simulator is already running"
        OneAtATime.is_open = True

    def close(self):
        OneAtATime.is_open = False


@pytest.mark.parametrize("env", [OneWorld, OneAtATime])
def test_a_simulator_with_one_state_a_process_is_isolated(build, env):
    trainer = build("ppo", env=env, num_envs_per_worker=2)
    result = trainer.train()
    assert trainer.config["env_processes"] is True
    assert (result["score"], set(result["hist_stats"]["episode_lengths"])) == (10, {10})


def test_copies_that_share_only_numpy_s_generator_stay_in_one_process(build):
    noisy = plain(observe=lambda self: np.random.uniform(-1, 1, 2).astype(np.float32), length=9)
    assert build("ppo", env=noisy, num_envs_per_worker=2).config["env_processes"] is False


class Meeting(Plain):
    """A step of training goes on only once both copies are in it."""

    length = 5

    def __init__(self, config):
        self.config, self.pid, self.steps = config, os.getpid(), 0

    def action_masks(self):
        return [False, True]

    def pay(self, action):
        self.steps += 1
        if not self.config.in_evaluation:
            (self.config["folder"] / f"{self.steps}-{self.config.vector_index}").touch()
            while len(list(self.config["folder"].glob(f"{self.steps}-*"))) < 2:
                time.sleep(0.001)
        return 1 / self.config["divisor"] * action


class Pids(EpisodeCallbacks):
    def on_episode_end(self, *, episode, env, **kwargs):
        episode.custom_metrics["is_apart"] = env.unwrapped.pid != os.getpid()


@pytest.mark.parametrize("callbacks", [None, Pids])
def test_environments_in_processes_step_at_once(build, tmp_path, callbacks):
    settings = {"env_processes": True, "num_envs_per_worker": 2, "worker_timeout_s": 60}
    given = {"folder": tmp_path, "divisor": 1}
    result = build("ppo", env=Meeting, env_config=given, callbacks=callbacks, **settings).train()
    assert result["episode_reward_mean"] == result["score"] == 5
    assert result["custom_metrics"].get("is_apart_min", 1) == 1


def test_a_fault_in_an_environment_s_process_names_its_cause(build):
    failing = plain(pay=lambda self, action: 1 / 0)
    with pytest.raises(ZeroDivisionError, match="division by zero"):
        build("ppo", env=failing, env_processes=True).train()
    with pytest.raises(RuntimeError, match="its process ended with status 7"):
        build("ppo", env=plain(pay=lambda self, action: os._exit(7)), env_processes=True).train()


class Pair(MultiAgentEnv):
    possible_agents = ("a", "b")
    observation_space, action_space = Plain.observation_space, Plain.action_space

    def reset(self, *, seed=None, options=None):
        return dict.fromkeys("ab", np.zeros(2, np.float32)), {}

    def step(self, actions):
        infos = {agent: {"cost": 1.5} for agent in actions}
        return {}, dict.fromkeys(actions, np.ones(1)), {"__all__": True}, {}, infos


def test_several_agents_in_a_process_with_costs_and_rewards_in_arrays(build):
    result = build("ppo", env=Pair, env_processes=True, info_keys=["cost"]).train()
    assert (result["score"], result["evaluation"]["custom_metrics"]["cost_mean"]) == (2, 3)


COSTLY = plain(length=4, info=lambda self: {"cost": np.float32(2)} if self.time % 2 == 0 else {})


@pytest.mark.parametrize("env", [COSTLY, *(vector(COSTLY, mode) for mode in AutoresetMode)])
def test_info_keys_are_summed_over_each_episode(build, env):
    result = build("ppo", env=env, info_keys=["cost"], num_envs_per_worker=2).train()
    for metrics in (result["custom_metrics"], result["evaluation"]["custom_metrics"]):
        assert metrics == {"cost_mean": 4, "cost_min": 4, "cost_max": 4}


def test_a_cost_that_only_training_meets_is_0_in_evaluation(build, tmp_path):
    def crash_once(self, config):
        self.crashes = [] if config.in_evaluation else [{"cost": 6}]

    kind = plain(__init__=crash_once, info=lambda self: self.crashes.pop() if self.crashes else {})
    trainer = build("ppo", env=kind, info_keys=["cost", "other"])
    result, nothing = trainer.train(), {"cost_mean": 0, "cost_min": 0, "cost_max": 0}
    assert result["custom_metrics"]["cost_mean"] == 2 * 6 / 64
    assert result["evaluation"]["custom_metrics"] == trainer.evaluate()["custom_metrics"] == nothing
    assert evaluate_checkpoint(trainer.save(tmp_path), env=kind)["custom_metrics"] == nothing


def with_costs(*costs):
    return [plain(length=2, info=lambda self, cost=cost: {"cost": cost}) for cost in costs]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("nothing", [0, False, np.int8(0)])
def test_one_copy_s_whole_number_does_not_cut_the_others_costs(build, mode, nothing):
    def env():
        return gym.vector.SyncVectorEnv(with_costs(nothing, 0.25), autoreset_mode=mode)

    result = build("ppo", env=env, info_keys=["cost"]).train()
    assert result["evaluation"]["custom_metrics"]["cost_max"] == 0.5


def test_costs_that_an_async_vector_environment_has_cut_are_refused(build):
    def train(*costs):
        env = lambda: gym.vector.AsyncVectorEnv(with_costs(*costs))  # noqa: E731
        return build("ppo", env=env, info_keys=["cost"]).train()

    assert train(0.0, 0.25)["custom_metrics"]["cost_max"] == 0.5
    with pytest.raises(ConfigError, match="Give it as a float"):
        train(0, 0.25)


def test_an_info_key_that_never_comes_or_is_no_number_is_named(build):
    with pytest.warns(ConfigWarning, match=r"no info has had 'cots' so far.*Did you mean 'cost'"):
        result = build("ppo", env=COSTLY, info_keys=["cots"], timesteps_per_iteration=1000).train()
    assert result["custom_metrics"] == result["evaluation"]["custom_metrics"] == {}
    with pytest.raises(ConfigError, match=r"info\['cost'\] is 'high', not a number"):
        build("ppo", env=plain(info=lambda self: {"cost": "high"}), info_keys=["cost"]).train()


def test_ale_py_s_vector_environment_gives_true_scores():
    def random_return(env):
        env.reset(seed=0)
        return sum(env.step(np.array([step % 4 + 1]))[1][0] for step in range(400))

    find_creator("ALE/SpaceInvaders-v5")  # which registers the games
    true = random_return(gym.make_vec("ALE/SpaceInvaders-v5", reward_clipping=False))
    clipped = random_return(gym.make_vec("ALE/SpaceInvaders-v5"))
    ours = make_env(lambda: gym.make_vec("ALE/SpaceInvaders-v5"), {})
    assert random_return(ours) == true > clipped


def test_minatar_s_ids_need_no_call_of_their_own():
    env = make_env(find_creator("minatar:MinAtar/Breakout-v1"), {})
    assert env.observation_space.shape == (10, 10, 4)


def test_a_long_episode_is_scored_whole_and_an_endless_one_is_refused(build, monkeypatch):
    long = build("ppo", env=plain(length=12_000), evaluation_duration=1)
    assert long.evaluate()["score"] == 12_000
    monkeypatch.setattr(evaluation, "LONGEST_EPISODE", 500)
    with pytest.raises(ConfigError, match=r"has not ended in 500 steps.*set horizon"):
        build("ppo", env=plain(length=np.inf)).evaluate()


def test_in_same_step_mode_a_time_limit_keeps_its_last_observation_and_mask(build):
    class Reuses(Plain):
        length = np.inf

        def __init__(self):
            self.shown = np.zeros(2, np.float32)

        def observe(self):
            self.shown[:] = self.time / 10
            return self.shown

        def action_masks(self):
            return np.arange(2) == self.time % 2

    env = vector(lambda: gym.wrappers.TimeLimit(Reuses(), 3), AutoresetMode.SAME_STEP)
    trainer = build("dqn", env=env, observation_filter="NoFilter", n_step=1)
    worker = trainer.workers.local
    rows = worker._collector.collect(6, worker._rng).batches[DEFAULT_POLICY_ID]
    assert rows["new_obs"][rows["truncateds"]][0].tolist() == pytest.approx([0.3, 0.3, 0, 1])


def test_a_baseline_plays_the_same_episodes_and_the_first_is_recorded(build, tmp_path):
    from PIL import Image

    class Draws(Plain):
        length, action_space = 3, spaces.Box(-1, 1, (1,))

        def pay(self, action):
            return 100 * self.np_random.random() + float(action[0])

        def render(self):
            return np.full((8, 8, 3), 50 * self.time, np.uint8)

    saved = build("ppo", env=Draws, num_envs_per_worker=4).save(tmp_path)
    found = evaluate_checkpoint(
        saved, 5, 3, Draws, baseline=lambda obs: 7, video=tmp_path / "a.gif"
    )
    assert found["baseline"]["difference"] == pytest.approx(-3, abs=0.1)
    assert found["baseline"]["interval"] == pytest.approx([-3, -3], abs=0.1)
    assert found["returns"] == evaluate_checkpoint(saved, 5, 3, Draws)["returns"]
    assert found["returns"] != evaluate_checkpoint(saved, 5, 4, Draws)["returns"]
    with Image.open(tmp_path / "a.gif") as video:
        assert video.n_frames == 3
    with pytest.raises(ConfigError, match=r"must be a \.gif file"):
        evaluate_checkpoint(saved, env=Draws, video="a.mp4")
    with pytest.raises(ConfigError, match="baseline: gave 9, not an action of Discrete"):
        evaluate_checkpoint(
            build("ppo", env=Plain).save(tmp_path), env=Plain, baseline=lambda obs: 9
        )


def test_a_baseline_refuses_a_pool_that_is_also_a_gymnasium_env(build, tmp_path):
    pool = type("Pool", (gym.vector.SyncVectorEnv, gym.Env), {})  # as EnvPool's classes are
    saved = build("ppo", env=Plain).save(tmp_path)
    with pytest.raises(ConfigError, match="baseline: needs a single Gymnasium environment"):
        evaluate_checkpoint(saved, env=lambda: pool([Plain] * 2), baseline=lambda obs: 0)
