"""Copies that share state get processes, and behave there as they would here."""

import pickle

import gymnasium as gym
import numpy as np
import psutil
import pytest

from tests.envs import simulators
from tests.envs.simulators import Adjustable, Orders, OwnOrders, Prices, Windy
from tune_rl import ConfigError, EpisodeCallbacks
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.envs import module_settings
from tune_rl.envs.processes import as_plain, from_plain
from tune_rl.sampling import isolation
from tune_rl.sampling.probe import probe
from tune_rl.search.space.run_specs import RunSpecs

APART = {"env_processes": True, "num_envs_per_worker": 1, "worker_timeout_s": 30}


def probed(env, affordable_steps=np.inf, **env_config):
    run_spec = RunSpecs().of("ppo", {"env": env, "env_config": env_config})
    return probe(run_spec, test_copies=True, affordable_steps=affordable_steps).facts


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("length", [4, 5, 200])
def test_shared_state_is_found_at_any_step_of_an_episode(length, noise):
    assert probed(Orders, length=length, noise=noise).needs_processes is True
    assert probed(OwnOrders, length=length, noise=noise).needs_processes is False


def test_the_test_takes_three_episodes():
    assert probed(OwnOrders, length=40).steps == 3 * 40 + 1


def test_copies_are_kept_apart_if_a_whole_episode_would_cost_too_much(monkeypatch):
    facts = probed(OwnOrders, affordable_steps=30)
    assert (facts.needs_processes, facts.steps) == (True, 10)
    monkeypatch.setattr(isolation, "_SECONDS", 0)
    facts = probed(OwnOrders, wait_s=0.001)
    assert (facts.needs_processes, facts.steps) == (True, 3)


def test_copies_that_share_state_inside_a_sync_vector_environment_are_refused(build):
    def vector(kind):
        return lambda: gym.vector.SyncVectorEnv([lambda: kind(length=8)] * 2)

    facts = probed(vector(OwnOrders))
    assert (facts.needs_processes, facts.steps) == (False, 3 * 8 + 1)
    with pytest.raises(ConfigError, match="SyncVectorEnv disturb each other"):
        probed(vector(Orders))
    with pytest.raises(ConfigError, match="SyncVectorEnv disturb each other"):
        build("ppo", env=vector(Orders))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_copies_draw_their_own_numbers_which_follow_the_seed(build):
    kind = type("Dice", (simulators.Quiet,), {"total": lambda self: np.random.random()})

    def returns(seed):
        env = lambda: gym.vector.AsyncVectorEnv([kind] * 2, context="fork")  # noqa: E731
        return build("ppo", env=env, seed=seed).train()["hist_stats"]["episode_reward"]

    first = returns(0)
    assert len(set(first)) == len(first)
    assert returns(0) == first != returns(1)


class Curriculum(EpisodeCallbacks):
    def on_episode_start(self, *, episode, env, **kwargs):
        core = env.unwrapped
        core._bonus = 10
        core.gains[1] = 100
        core.engine.power = 1000
        core.weights["speed"][0] = 10_000
        assert env.get_wrapper_attr("_bonus") == 10


def test_each_copy_is_evaluated_with_what_a_callback_wrote(build, tmp_path):
    settings = APART | {"num_envs_per_worker": 2, "wrappers": ["OrderEnforcing"]}
    trainer = build("ppo", env=Adjustable, callbacks=Curriculum, **settings)
    assert trainer.evaluate()["hist_stats"]["episode_reward"] == [11_110, 11_111]


def test_a_checkpoint_is_played_in_processes_if_it_was_trained_in_them(build, tmp_path):
    def in_parts(config):
        return Orders(length=5 + config.vector_index)

    trainer = build("ppo", env=in_parts, num_envs_per_worker=2)
    assert evaluate_checkpoint(trainer.save(tmp_path), 2, env=in_parts)["returns"] == [5, 6]


def test_what_a_script_has_set_reaches_the_processes_but_a_simulator_s_state_does_not(
    build, monkeypatch
):
    monkeypatch.setattr(module_settings, "_STATE", set())
    Windy().reset()  # the script starts the engine here
    monkeypatch.setitem(simulators.WORLD, "steps", 7)
    monkeypatch.setitem(simulators.WORLD, "wind", 10.0)
    monkeypatch.setattr(simulators, "BONUS", 100.0)
    monkeypatch.setattr(simulators, "PRICES", Prices(1000.0))
    monkeypatch.setattr(simulators, "TABLE", np.full(2, 5000.0))
    monkeypatch.setattr(Windy, "level", 100_000.0)
    trainer = build("ppo", env=Windy, num_envs_per_worker=1)
    assert trainer.config["env_processes"] is True
    assert trainer.evaluate()["score"] == 111_114


def test_a_setting_that_changes_between_iterations_holds_from_the_next_reset(build, monkeypatch):
    trainer = build("ppo", env=Windy, evaluation_interval=None, **APART)
    trainer.train()
    monkeypatch.setattr(Windy, "level", 10.0)
    assert trainer.train()["hist_stats"]["episode_reward"] == [4] * 17 + [14] * 15


def test_a_simulator_s_subprocess_cannot_read_the_requests(build):
    trainer = build("ppo", env=simulators.WithConsole, num_workers=0, in_evaluation=True, **APART)
    assert trainer.evaluate()["score"] == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_simulator_s_forked_child_does_not_hide_a_crash(build, tmp_path):
    config = {"env_config": {"pid_file": tmp_path / "pid"}, "in_evaluation": True}
    trainer = build("ppo", env=simulators.CrashesBesideItsChild, **config, **APART)
    children = [psutil.Process(int((tmp_path / "pid").read_text()))]
    try:
        with pytest.raises(RuntimeError, match="its process ended with status 7"):
            trainer.evaluate()
    finally:
        for child in (*children, psutil.Process(int((tmp_path / "pid").read_text()))):
            child.kill()


def test_a_step_s_values_cross_with_their_types_and_can_be_changed():
    grid = np.arange(6, dtype=">i2").reshape(2, 3).T
    given = (grid, np.float32(0.5), np.bool_(True), np.array(3), np.zeros(0), (1, "a"), {"x": 1})
    arrived = from_plain(pickle.loads(pickle.dumps(as_plain(given))))
    assert list(map(repr, arrived)) == list(map(repr, given))
    arrived[0][0, 0] = 7
    assert grid[0, 0] == 0
