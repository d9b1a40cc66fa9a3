import sys

import numpy as np
import pytest
import ray
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from ray import tune

from tests.toy_models import TinyModel
from tests.toys import Counter, Identity, Noise
from tests.trainers import every_algorithm, same, weights_of
from tune_rl import ConfigError, EpisodeCallbacks, ModelCatalog, load_policy, register_env

BOX = spaces.Box(-1, 1, (3,))


def noise(observation_space, action_space):
    return {"env": Noise, "env_config": {"spaces": (observation_space, action_space)}}


@pytest.mark.parametrize(
    "env", [Identity, "tests.toys:Identity", "tests.toys.Identity", "ours", "tunes", CartPoleEnv]
)
def test_every_way_to_name_an_environment(local_ray, build, env):
    register_env("ours", lambda config: Identity(config))
    tune.register_env("tunes", lambda config: Identity(config))
    assert build("ppo", env=env).train()["episodes_total"] > 0


@pytest.mark.parametrize(
    ("algorithm", "changes", "message"),
    [
        ("ppo", {"env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ("ppo", {"env": "HalfCheetah-v3"}, "HalfCheetah-v3 is not installed: .* moved"),
        ("ppo", {"env": None}, "env: is required"),
        ("ppo", {"env": "no_module:Env"}, "cannot import"),
        ("ppo", {"env": lambda config: 3}, "built a int"),
        ("ppo", {"env_config": {"gravitas": 1}}, "could not be built: TypeError"),
        ("ppo", noise(spaces.Text(3), BOX), "observation space Text.* not supported"),
        ("ppo", noise(BOX, spaces.Text(2)), "action space Text.* not supported"),
        ("apex", {"env": "Pendulum-v1"}, "needs Discrete actions"),
        ("apex", {"gama": 1}, "unknown key"),
        ("apex", {"buffer_size": 1e12}, r"rows need [\d,.]+ GB"),
        ("ppo", {"model": {"custom_model": "absent"}}, "'absent' is not registered"),
        ("ppo", {"model": {"conv_filters": [[4, 3, 1]]}}, "needs images"),
        (
            "ppo",
            {"model": {"custom_model": TinyModel, "custom_model_config": {"too_wide": 1}}},
            r"returned \(2, 17\) .* here \(2, 16\)",
        ),
    ],
)
def test_bad_input_is_named_before_any_worker_starts(local_ray, build, algorithm, changes, message):
    before = len(ray._private.state.actors())
    with pytest.raises(ConfigError, match=message):
        build(algorithm, num_workers=1, **changes)
    assert len(ray._private.state.actors()) == before


@pytest.mark.parametrize(
    ("observation_space", "action_space"),
    [
        (spaces.Discrete(4, start=2), spaces.Discrete(3, start=-1)),
        (spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([[2, 3], [4, 2]])),
        (spaces.MultiBinary([2, 2]), spaces.Box(np.float32([0, -np.inf]), np.float32([0.1, 5]))),
        (spaces.Tuple([BOX, spaces.Discrete(2)]), spaces.Box(-3, -2, (2, 2), np.float64)),
        (spaces.Dict(z=BOX, a=spaces.Dict(b=spaces.MultiBinary(2))), spaces.Discrete(2)),
        (spaces.Box(-1, 1, ()), spaces.Discrete(2)),
        (spaces.Box(0, 255, (40, 40, 3), np.uint8), BOX),
        (spaces.Box(0, 1, (2, 8, 8), bool), spaces.Discrete(2)),
    ],
    ids=str,
)
def test_spaces_train_and_load_with_actions_in_bounds(
    build, tmp_path, observation_space, action_space
):
    discrete = isinstance(action_space, spaces.Discrete)
    for algorithm in ("ppo", "dqn") if discrete else ("ppo", "impala"):
        trainer = build(algorithm, **noise(observation_space, action_space))
        assert trainer.train()["score"] == 4
        policy, obs = load_policy(trainer.save(tmp_path)), observation_space.sample()
        assert action_space.contains(policy.compute_single_action(obs, explore=True))
        assert np.array_equal(policy.compute_single_action(obs), trainer.compute_action(obs))


@every_algorithm
def test_a_custom_model_trains_and_loads(build, tmp_path, algorithm):
    ModelCatalog.register_custom_model("tiny", TinyModel)
    trainer = build(algorithm, model={"custom_model": "tiny"})
    before = weights_of(trainer)["encoder.front.layer.weight"]
    trainer.train()
    assert not np.array_equal(before, weights_of(trainer)["encoder.front.layer.weight"])
    assert same(load_policy(trainer.save(tmp_path)).get_weights(), weights_of(trainer))


def test_atari_learns_from_lives_and_signs_but_reports_whole_games(build):
    game = {"env": "SpaceInvadersNoFrameskip-v4", "num_envs_per_worker": 1, "n_step": 1}
    trainer = build("dqn", batch_mode="complete_episodes", **game)
    batches, report = trainer.workers.local_worker().sample()
    rows, [episode] = batches["default_policy"], report.episodes
    assert (rows["obs"].shape, rows["obs"].dtype) == ((episode.length, 4, 84, 84), np.uint8)
    assert rows["terminateds"].sum() == 3
    assert set(rows["rewards"]) == {0, 1}
    assert episode.total_reward >= 5 * rows["rewards"].sum()


@pytest.mark.slow
def test_apex_on_pong_syncs_conv_weights_and_keeps_replay_small(build):
    trainer = build(
        "apex",
        env="PongNoFrameskip-v4",
        num_workers=2,
        num_envs_per_worker=1,
        compress_observations=True,
        timesteps_per_iteration=1000,
        training_intensity=0.5,
        evaluation_interval=None,
        optimizer={"max_weight_sync_delay": 16},
    )
    name = "encoder.front.layers.0.weight"
    first = weights_of(trainer)[name]
    trainer.train()
    held = trainer.workers.foreach_policy(lambda policy, _: policy.get_weights()[name])
    assert not any(np.array_equal(first, weights) for weights in held)
    trainer.workers.sync_weights()
    held = trainer.workers.foreach_policy(lambda policy, _: policy.get_weights()[name])
    assert all(np.array_equal(held[0], weights) for weights in held)
    rows = trainer.optimizer.stats()["replay_shard_0"]["rows"]
    assert trainer.optimizer.shards.nbytes() / rows * 100_000 < 1e9


def test_a_missing_extra_gives_the_command_that_installs_it(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(ConfigError, match=r'pip install "tune_rl\[atari\]"'):
        build("ppo", env="PongNoFrameskip-v4")


@pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])
@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"reset": lambda self: [0, 0]}, "must take `seed`"),
        ({"reset": lambda self, seed: np.zeros(2)}, r"must return \(observation, info\)"),
        ({"reset": lambda self, seed: 1 / 0}, r"reset\(\) failed: ZeroDivisionError"),
        ({"action_space": None}, r"has no action_space\.$"),
        ({"step": lambda self, action: ([0, 0], 1, False, {})}, "must return .*expected 5, got 4"),
        ({"step": lambda self, action: ([0, 0], None, False, False, {})}, "number as the reward"),
        ({"step": lambda self, action: ([0, 0, 0], 1, False, False, {})}, r"shape \(3,\)"),
    ],
)
def test_an_environment_that_breaks_the_api_is_told_how(build, flaw, message, callbacks):
    with pytest.raises(ConfigError, match=message):
        build("ppo", env=type("Flawed", (Counter,), flaw), callbacks=callbacks).train()


def test_an_environment_s_own_error_passes_unchanged(build):
    buggy = type("Buggy", (Counter,), {"step": lambda self, action: int("one")})
    with pytest.raises(ValueError, match=r"^invalid literal"):
        build("ppo", env=buggy).train()
