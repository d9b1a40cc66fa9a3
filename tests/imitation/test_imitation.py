import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.sweep.small import Sign
from tests.trainers import CONTINUOUS
from tune_rl import ConfigError, get_trainer, load_policy
from tune_rl.imitation.logs import read_logs
from tune_rl.imitation.steps import rows_of
from tune_rl.nn.actions import actions_for
from tune_rl.nn.compiled.random import new_rng
from tune_rl.registry import ALGORITHMS
from tune_rl.sweep import check_sweep
from tune_rl.sweep.file.reading import read_plan
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.starting import prepared_start

HERE = "tests.imitation.test_imitation"
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (200, 4)).astype(np.float32)


@pytest.fixture(autouse=True)
def brief_fits(monkeypatch):
    monkeypatch.setattr("tune_rl.sweep.starting._ROUND_UPDATES", 30)
    monkeypatch.setattr("tune_rl.sweep.starting._UPDATES", (250, 250))


def started(folder, algorithm, env, source, **settings):
    """The plan, and the starting policy."""
    sweep = {"algorithm": algorithm, "env": env, "start_from": source, "timesteps": 2000}
    plan = read_plan(sweep | {"budget": 6} | settings, {})
    with SweepFolder.claim(folder, plan) as claimed, prepared_start(claimed):
        claimed.save()
    return claimed.plan, load_policy(folder / "start" / algorithm)


def logs(path, count=1000, **changes):
    obs = np.random.default_rng(1).uniform(-1, 1, (count, 4))
    columns = {"obs": obs, "actions": (obs[:, 0] > 0).astype(int), "rewards": np.abs(obs[:, 0])}
    columns |= {"terminateds": np.arange(count) % 20 == 19, "truncateds": np.zeros(count, bool)}
    np.savez(path, **{k: v for k, v in (columns | changes).items() if v is not None})
    return path


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_imitates_a_controller_and_training_keeps_that(algorithm, tmp_path):
    env, rule = ("Lever", "lever_rule") if algorithm in CONTINUOUS else ("Sign", "rule")
    names = f"tests.sweep.small:{env}", f"tests.sweep.small:{rule}"
    plan, _ = started(tmp_path, algorithm, *names)
    assert plan.start.metrics["score"] > 8  # of 10 at best, and 0 at random
    trainer = get_trainer(algorithm)(config=plan.start_config(algorithm))
    if "buffer_size" in trainer.config:
        assert trainer.optimizer.stats()["replay_shard_0"]["rows"] == 3000
    while trainer.train()["timesteps_total"] < 1000:
        pass
    actions = np.ravel([trainer.compute_single_action(obs) for obs in OBSERVATIONS])
    assert np.mean((actions > 0) == (OBSERVATIONS[:, 0] > 0)) > 0.9
    trainer.stop()


class Drift(gym.Env):
    """The controller keeps it near 0, so only a policy's own errors lead far away."""

    observation_space, action_space = spaces.Box(-99, 99, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = 0.0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place, self.time = self.place + float(action[0]), self.time + 1
        return np.array([self.place], np.float32), 0.0, False, self.time == 50, {}


def home(obs):
    return -obs


def test_it_is_labelled_in_the_states_that_the_policy_reaches(tmp_path):
    _, policy = started(tmp_path, "ppo", f"{HERE}:Drift", f"{HERE}:home")
    actions = [policy.compute_single_action([place])[0] for place in (-0.3, 0.3)]
    assert actions == pytest.approx([0.3, -0.3], abs=0.05)


class Masked(Sign):
    action_space = spaces.Discrete(3)

    def action_masks(self):
        return np.array([1, 1, self.observation[1] > 0])

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def best_legal(obs):
    return 2 if obs[1] > 0 else int(obs[0] > 0)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_it_imitates_with_masks_and_stacked_frames(algorithm, tmp_path):
    config = {"frame_stack": 2, "stack_actions": True}
    _, policy = started(tmp_path, algorithm, f"{HERE}:Masked", f"{HERE}:best_legal", config=config)
    state, agrees = policy.initial_state(), []
    for obs in OBSERVATIONS:
        action, state, _ = policy.compute_single_action(obs, state, action_mask=[1, 1, obs[1] > 0])
        agrees.append(action == best_legal(obs))
    assert np.mean(agrees) > 0.9


def test_logs_are_imitated_with_no_step_but_those_of_the_evaluation(tmp_path):
    plan, _ = started(tmp_path / "out", "dqn", "tests.sweep.small:Sign", logs(tmp_path / "a.npz"))
    assert plan.start.metrics["score"] > 8
    assert plan.start.steps == 20 * plan.start.metrics["score_episodes"]


def test_logged_rows_lead_to_the_next_one_within_an_episode(build, tmp_path):
    policy = build("dqn", env=Sign, frame_stack=2).get_policy()
    flags = {"terminateds": [0, 1, 0, 0, 0, 0, 0], "truncateds": [0, 0, 0, 0, 1, 0, 0]}
    path = logs(tmp_path / "a.npz", 7, obs=np.arange(7)[:, None].repeat(4, 1), **flags)
    rows = rows_of(policy, read_logs(str(path), policy))
    assert rows["obs"][:, :, 0].tolist() == [[0, 0], [0, 1], [2, 2], [2, 3], [5, 5]]
    assert rows["new_obs"][[0, 2, 3, 4], 1, 0].tolist() == [1, 3, 4, 6]
    assert rows["terminateds"].tolist() == [0, 1, 0, 0, 0]
    assert rows["truncateds"].tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3]),
        spaces.Box(np.float32([0, -5]), np.float32([50, 5])),
        spaces.Dict(gear=spaces.Discrete(4), pedal=spaces.Box(0, 1, (2,))),
    ],
)
def test_an_action_comes_back_from_the_environment_s_units(space):
    actions = actions_for(space)
    inputs = np.random.default_rng(0).uniform(-1, 1, (20, actions.outputs + actions.log_stds))
    chosen = actions.sample(inputs.astype(np.float32), new_rng(0), np.zeros((20, actions.log_stds)))
    assert actions.from_env(actions.for_env(chosen)) == pytest.approx(chosen, abs=1e-6)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"truncateds": None, "truncated": np.zeros(1000)}, "no 'truncateds'.*Did you mean"),
        ({"rewards": np.zeros(999)}, "rewards has 999 rows, and obs 1,000"),
        ({"obs": np.zeros((1000, 3))}, r"obs has shape \(3,\), but the environment's is \(4,\)"),
        ({"rewards": np.r_[0, np.nan, np.zeros(998)]}, "row 1 of rewards is not finite"),
        ({"actions": np.array(["left"] * 1000)}, "actions must hold numbers"),
        ({"actions": np.array([Trap()] * 1000)}, "allow_pickle"),
        ({"actions": np.full(1000, 2)}, r"2 is not an action of Discrete\(2\)"),
        ({"action_mask": np.ones((1000, 2))}, "the environment gives none"),
    ],
)
def test_bad_logs_are_refused_and_leave_the_folder_free(changes, cause, tmp_path):
    path = logs(tmp_path / "a.npz", **changes)
    with pytest.raises(ConfigError, match=f"start_from: .*{cause}"):
        started(tmp_path / "out", "ppo", "tests.sweep.small:Sign", path)
    assert not list(tmp_path.glob("out/[!.]*"))


def raises(obs):
    return obs[9]


def gives_text(obs):
    return "left"


@pytest.mark.parametrize(
    ("source", "config", "cause"),
    [
        (f"{HERE}:raises", {}, r"(?s)the controller raised IndexError.*return obs\[9\]"),
        (f"{HERE}:gives_text", {}, "gave 'left', not an action"),
        (f"{HERE}:hom", {}, "Did you mean 'home'"),
        (f"{HERE}:home", {"model": {"use_lstm": True}}, "an LSTM cannot imitate"),
        ("nowhere", {}, "is not a checkpoint, a sweep's folder"),
        ("nowhere.npz", {}, "No such file"),
    ],
)
def test_a_bad_start_is_refused(source, config, cause, tmp_path):
    with pytest.raises(ConfigError, match=cause):
        started(tmp_path, "ppo", "tests.sweep.small:Sign", source, config=config)


def test_under_auto_some_configs_start_from_it_and_the_default_does_not(brief_forecast):
    sweep = {"env": "tests.sweep.small:Sign", "start_from": "tests.sweep.small:rule"}
    found = check_sweep(sweep, algorithm="ppo")
    starts = ["start_from" in trial["values"] for trial in found["trials"]]
    assert starts[:5] == [False, True, True, True, True]
    assert found["settings"]["baseline"] == sweep["start_from"]
    found = check_sweep(sweep, algorithm="dqn", searcher="random", trials=3)
    assert set(found["searched"]["dqn"]) == {
        *("lr", "warmup_timesteps"),
        "exploration_config.initial_epsilon",
    }


class Lamps(gym.Env):
    """A picture with one lit row, and two switches that should follow it."""

    observation_space = spaces.Box(0, 255, (1, 8, 8), np.uint8)
    action_space = spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.picture = np.zeros((1, 8, 8), np.uint8)
        self.picture[0, self.np_random.integers(4)] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(list(action) == switches(self.picture)), True, False, {}


def switches(picture):
    return list(divmod(int(picture[0, :, 0].argmax()), 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "config"),
    [("impala", {}), ("apex", {"compress_observations": True}), ("rainbow", {"backend": "torch"})],
)
def test_it_imitates_from_pictures_for_a_plain_search_with_workers(algorithm, config, tmp_path):
    settings = {"searcher": "random", "config": config}
    plan, _ = started(tmp_path, algorithm, f"{HERE}:Lamps", f"{HERE}:switches", **settings)
    assert plan.start.metrics["score"] == 1
