"""A score comes with its error, its episodes, and the step of the weights that earned it."""

import math

import numpy as np
import pytest
from scipy.stats import sem

from tests.training.test_evaluation import Metered, returns_of, scheduled
from tune_rl import ConfigError
from tune_rl.config import PPOConfig
from tune_rl.sampling.episodes import FinishedEpisode
from tune_rl.sampling.evaluation import score_of

TEN_STEPS = {"lengths": (10, 10)}


def measured_at(trainer, iterations):
    return [trainer.train()["score_timesteps"] for _ in range(iterations)]


def test_a_score_has_its_error_its_episodes_and_its_step(build):
    trainer = build("ppo", env=Metered, evaluation_interval=3, evaluation_duration=7)
    results = [trainer.train() for _ in range(4)]
    assert [each["score_timesteps"] for each in results] == [64, 64, 192, 192]
    for result in results:
        assert result["score_episodes"] == 7
        assert result["score_error"] == pytest.approx(sem(returns_of(result)))
    fresh = trainer.evaluate()
    assert fresh["score_error"] == pytest.approx(sem(returns_of(fresh)))
    assert trainer.train()["score_timesteps"] == 192


def test_by_default_ppo_renews_a_score_early_and_then_evaluates_for_a_sixth_of_its_steps(
    build, tmp_path
):
    """Iterations take 64 steps, and an evaluation 80."""
    settings = {"env": Metered, "env_config": TEN_STEPS, "evaluation_duration": 8}
    whole, restored = (build("ppo", **settings, evaluation_interval="auto") for _ in range(2))
    steps = measured_at(whole, 22)
    restored.restore(whole.save(tmp_path))
    steps += measured_at(restored, 33)
    early, later = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33], [40, 47, 54]
    assert sorted({each // 64 for each in steps}) == early + later
    assert PPOConfig.defaults()["evaluation_interval"] == "auto"


def test_one_episode_has_no_error_and_no_episode_has_no_step(build):
    trainer = scheduled(build, [[100, 1]])
    none, one = trainer.train(), trainer.train()
    assert (none["score_episodes"], one["score_episodes"], one["score_timesteps"]) == (0, 1, 128)
    assert np.isnan([none["score_timesteps"], none["score_error"], one["score_error"]]).all()


def test_a_training_return_is_new_when_an_episode_has_ended(build):
    env_config = {"lengths": (60, 60)}  # two copies, each with 32 steps an iteration
    trainer = build("ppo", env=Metered, env_config=env_config, evaluation_interval=None)
    np.testing.assert_equal(measured_at(trainer, 4), [math.nan, 128, 128, 256])
    result = trainer.train()
    assert result["score_episodes"] == 4
    assert result["score_error"] == pytest.approx(sem(result["hist_stats"]["episode_reward"]))


def test_the_error_over_seeds_is_that_of_the_mean_of_the_middle_ones(build):
    alone = [build("ppo", env=Metered, seed=seed).train() for seed in range(4)]
    together = build("ppo", env=Metered, num_seeds=4).train()
    assert (together["score_episodes"], together["score_timesteps"]) == (8, 64)
    errors = [each["score_error"] for each in sorted(alone, key=lambda each: each["score"])[1:3]]
    assert together["score_error"] == pytest.approx(math.hypot(*errors) / 2)


@pytest.mark.filterwarnings("ignore:A train batch took in")
def test_seeds_whose_clocks_differ_are_evaluated_together(build):
    trainer = scheduled(build, [[200, 1]], num_seeds=6, batch_mode="complete_episodes")
    assert {trainer.train()["score_episodes"] for _ in range(4)} == {0, 6}


def test_the_agents_of_one_episode_are_one_sample_of_their_policy():
    config = PPOConfig.parse({"multiagent": {"policies": ["a", "b"], "score_policy": "a"}})
    agents = [[("a", 1), ("a", 3), ("b", 9)], [("a", 6), ("a", 6)], [("b", 0)], [("a", 1)] * 2]
    score = score_of([FinishedEpisode(0, 1, 0.0, each, {}) for each in agents], config)
    expected = {"score": 3, "score_error": sem([2, 6, 1]), "score_episodes": 3}
    assert score == pytest.approx(expected)


def test_a_measurement_survives_a_restore(build, tmp_path):
    whole, restored = (build("ppo", env=Metered, evaluation_interval=3) for _ in range(2))
    measured_at(whole, 4)
    measured_at(restored, 7)  # as in PBT, it goes back from further on
    restored.restore(whole.save(tmp_path))
    expected, result = whole.train(), restored.train()
    assert result["score_timesteps"] == 192
    assert all(result[key] == expected[key] for key in ("score", "score_error", "score_episodes"))


@pytest.mark.parametrize("limit", [{"timesteps_total": 150}, {"training_iteration": 3}])
@pytest.mark.parametrize("interval", [10, None])
def test_the_iterations_that_reach_a_final_limit_are_evaluated(build, limit, interval):
    trainer = build("ppo", env=Metered, evaluation_interval=interval, final_evaluation=limit)
    results = [trainer.train() for _ in range(4)]
    assert [bool(each["evaluation_steps_this_iter"]) for each in results[1:]] == [False, True, True]
    assert results[2]["score_timesteps"] == 192
    assert results[2]["score"] == results[2]["evaluation"]["score"]


@pytest.mark.parametrize("earlier", [64, 128])
def test_a_final_evaluation_is_as_long_as_the_last_entry(build, earlier):
    changes = {"env_config": TEN_STEPS, "final_evaluation": {"training_iteration": 2}}
    trainer = scheduled(build, [[earlier, 20], [10_000, 70]], **changes)
    trainer.train()
    assert trainer.train()["evaluation_steps_this_iter"] == 70


def test_a_time_limit_that_runs_out_during_an_evaluation_brings_the_final_one(build, monkeypatch):
    steps = []
    monkeypatch.setattr("time.perf_counter", lambda: float(len(steps)))
    env_config = TEN_STEPS | {"meter": lambda: steps.append(1)}
    changes = {"env_config": env_config, "final_evaluation": {"time_total_s": 140}}
    trainer = scheduled(build, [[128, 20], [10_000, 70]], **changes)
    first, second = trainer.train(), trainer.train()
    assert (first["time_total_s"], second["time_total_s"]) == (64, 128 + 20 + 70)
    assert second["score_episodes"] == 7


@pytest.mark.parametrize("bad", [{"score": 5}, {"timesteps_total": -1}, 1000])
def test_a_final_evaluation_takes_only_limits_on_clocks(bad):
    with pytest.raises(ConfigError, match=r"^final_evaluation"):
        PPOConfig.parse({"final_evaluation": bad})
