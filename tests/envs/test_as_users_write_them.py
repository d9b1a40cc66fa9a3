"""Environments of kinds that public bug reports have shown to go wrong silently."""

import dataclasses
import os
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from tune_rl import (
    DEFAULT_POLICY_ID,
    ConfigError,
    ConfigWarning,
    EpisodeCallbacks,
    MultiAgentEnv,
    load_policy,
)
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.envs.env_config import EnvConfig, created
from tune_rl.envs.making import close_envs, make_env
from tune_rl.envs.registry import find_creator
from tune_rl.migrations import ImageReading
from tune_rl.nn.images import find_images
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.sampling import evaluation


class Plain(gym.Env):
    """Shows `observe()`, and pays `pay(action)` for `length` steps."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
    length = 1

    def observe(self):
        return np.zeros(2, np.float32)

    def pay(self, action):
        return 1.0

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), self.pay(action), self.time >= self.length, False, self.info()


def plain(**members):
    return type("Own", (Plain,), members)


def vector(kind, mode=AutoresetMode.NEXT_STEP):
    return lambda config: gym.vector.SyncVectorEnv([kind] * config.num_envs, autoreset_mode=mode)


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


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_first_actions_lie_in_reach_however_the_bounds_are_written(build, backend):
    most = np.finfo(np.float64).max
    low, high = [-most, -1e30, 500, -np.inf, 0], [most, 1e30, np.inf, -40, np.inf]
    space = spaces.Box(np.array(low), np.array(high), dtype=np.float64)
    trainer = build("ppo", env=plain(action_space=space), backend=backend)
    action = trainer.compute_single_action(np.zeros(2))
    assert action.tolist() == pytest.approx([0, 0, 501, -41, 0], abs=0.1)


@pytest.mark.parametrize("is_vector", [False, True])
def test_the_bounds_under_clip_action_are_used(build, is_vector):
    bounded = plain(action_space=spaces.Box(10, 30, (1,)))

    def clipped():
        return gym.wrappers.RecordEpisodeStatistics(gym.wrappers.ClipAction(bounded()))

    trainer = build("td3", env=vector(clipped) if is_vector else clipped, horizon=None)
    assert trainer.get_policy().action_space == bounded.action_space


def test_a_policy_that_was_trained_without_those_bounds_acts_as_it_did(build, tmp_path):
    env = {"env": plain(action_space=spaces.Box(10, 30, (1,))), "wrappers": ["ClipAction"]}
    earlier, trainer = build("ppo", adapt_env=False, **env), build("ppo", **env)
    trainer.restore(earlier.save(tmp_path))
    assert trainer.compute_single_action(np.ones(2)) == earlier.compute_single_action(np.ones(2))


@pytest.mark.parametrize("reward", [np.array([[2.0]]), [2], np.float32(2), np.array(2)])
def test_a_reward_in_an_array_of_one(build, reward):
    assert build("dqn", env=plain(pay=lambda self, action: reward)).train()["score"] == 2


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((4, 40, 50, 3), (12, 40, 50)),
        ((4, 3, 40, 50), (12, 40, 50)),
        ((40, 50, 3, 3), (9, 40, 50)),
        ((8, 8, 119), (119, 8, 8)),
        ((17, 9, 9), (17, 9, 9)),
        ((10, 9, 14), (14, 10, 9)),
        ((10, 10, 7), (7, 10, 10)),
        ((4, 6, 30), (4, 6, 30)),
        ((210, 160, 3), (3, 210, 160)),
    ],
)
def test_the_axes_of_an_image(shape, expected):
    [image] = find_images(ObservationEncoder(spaces.Box(0, 1, shape)), None)
    assert image.shape == expected


@pytest.mark.parametrize("shape", [(8, 8, 12), (2, 8, 8, 3)])
def test_weights_that_read_an_image_in_the_former_way_still_do(build, tmp_path, shape):
    obs = np.random.default_rng(0).random(shape, np.float32)
    env = plain(observation_space=spaces.Box(0, 1, shape), observe=lambda self: obs)
    earlier, trainer = build("ppo", env=env), build("ppo", env=env)
    earlier.get_policy()._build(ImageReading(has_former_axes=True))
    expected = earlier.compute_single_action(obs, full_fetch=True)[2]["vf_preds"]
    trainer.restore(saved := earlier.save(tmp_path))
    for policy in (trainer.get_policy(), load_policy(saved)):
        assert policy.compute_single_action(obs, full_fetch=True)[2]["vf_preds"] == expected
    assert trainer.train()["timesteps_total"] > 0


@pytest.mark.parametrize(
    ("space", "fitting", "misfit"),
    [
        (spaces.Box(0, 255, (2,), np.uint8), np.ones(2, np.uint8), np.array([300, 1])),
        (spaces.Box(0, 255, (2,), np.uint8), np.ones(2), np.full(2, 0.5)),
        (spaces.Discrete(3, start=1), 1, 0),
        (spaces.Discrete(3), 1, 1.5),
        (spaces.MultiDiscrete([2, 3]), [1, 2], [-1, 0]),
        (spaces.Dict(a=spaces.Discrete(2)), {"a": 0}, {"a": -1}),
        (spaces.Tuple([spaces.Box(0, 255, (1,), np.uint8)]), ([3],), ([0.3],)),
    ],
)
@pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])
def test_an_observation_that_would_be_misread_is_refused(build, space, fitting, misfit, callbacks):
    def observe(self):
        return misfit if self.time == 5 else fitting

    env = plain(observation_space=space, observe=observe, length=9)
    with pytest.raises(ConfigError, match="does not fit its space"):
        build("ppo", env=env, callbacks=callbacks).train()


def test_fractions_in_a_box_of_integers_are_kept_whole():
    encoder = ObservationEncoder(
        spaces.Dict(a=spaces.Box(0, 9, (1,), int), b=spaces.MultiBinary(1))
    )
    assert encoder({"a": [0.25], "b": [0.5]}).tolist() == [0.25, 0.5]


def test_an_unsupported_part_names_the_wrapper_that_removes_it(build):
    space = spaces.Dict(image=Plain.observation_space, mission=spaces.Text(9))
    env = plain(
        observation_space=space, observe=lambda self: {"image": np.zeros(2), "mission": "a"}
    )
    with pytest.raises(ConfigError, match=r"FilterObservation: {filter_keys: \['image'\]}"):
        build("ppo", env=env)
    build("ppo", env=env, wrappers=[{"FilterObservation": {"filter_keys": ["image"]}}]).train()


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
