import json
import math
from pathlib import Path

import numpy as np
import pytest

from tests.toys import Identity
from tests.trainers import (
    every_algorithm,
    every_backend,
    learner_stats,
    run_python,
    same,
    weights_of,
)
from tune_rl import ConfigError, DivergenceError
from tune_rl.config.dicts import flatten

PROMISED = """
    score score_auc timesteps_total agent_timesteps_total episodes_total episode_reward_mean
    episode_reward_min episode_reward_max episode_len_mean policy_reward_mean policy_reward_min
    policy_reward_max hist_stats custom_metrics num_healthy_workers timers perf sampler_perf
    evaluation info training_iteration score_error score_episodes score_timesteps
"""


@every_backend
def test_every_key_is_there_from_the_first_iteration(build, algorithm, backend):
    late = {"learning_starts": 100} if algorithm in ("dqn", "rainbow", "apex") else {}
    trainer = build(algorithm, backend=backend, env="MountainCar-v0", evaluation_interval=3, **late)
    results = [trainer.train() for _ in range(7)]
    assert set(PROMISED.split()) <= set(results[0])
    flat = [flatten({**result, "config": 0}, "/") for result in results]
    assert all(each.keys() == flat[0].keys() for each in flat)
    assert not [key for key, value in flat[0].items() if value is None]
    assert math.isnan(results[0]["episode_reward_mean"])
    assert results[-1]["episode_reward_mean"] == results[0]["score"] == -200
    assert [result["timesteps_total"] for result in results] == list(range(64, 449, 64))
    assert results[0]["info"]["backend"] == backend


@every_backend
def test_with_a_schedule_that_reaches_zero_the_weights_stop(build, algorithm, backend):
    trainer = build(algorithm, backend=backend, lr_schedule=[[0, 0.01], [128, 0]])
    history = [weights_of(trainer)]
    for rate in (0.005, 0, 0):
        assert learner_stats(trainer.train())["cur_lr"] == pytest.approx(rate)
        history.append(weights_of(trainer))
    assert [same(*history[i : i + 2]) for i in range(3)] == [False, False, True]


@every_backend
def test_a_seed_repeats_bit_for_bit_also_after_reset_config(build, algorithm, backend):
    settings = {"backend": backend, "observation_filter": "MeanStdFilter"}
    fresh, reused = build(algorithm, **settings), build(algorithm, seed=5, lr=0.1, **settings)
    reused.train()
    assert reused.reset(fresh.config)
    for _ in range(2):
        first, second = fresh.train(), reused.train()
        for key in ("score", "score_auc", "hist_stats", "timesteps_total", "training_iteration"):
            assert first[key] == second[key]
    assert same(fresh.get_policy().get_state(), reused.get_policy().get_state())


def test_score_is_carried_between_evaluations_and_its_mean_is_score_auc(build):
    trainer = build("dqn", evaluation_interval=3, lr=0.02, evaluation_duration=9)
    results = [trainer.train() for _ in range(4)]
    scores = [result["score"] for result in results]
    assert scores[0] == scores[1] != scores[2] == scores[3]
    assert results[-1]["score_auc"] == pytest.approx(np.mean(scores))
    result = build("dqn", evaluation_interval=None, env=Identity).train()
    assert result["score"] == result["episode_reward_mean"]


@every_algorithm
def test_seeds_train_in_step_as_they_would_alone(build, tmp_path, algorithm):
    alone = [build(algorithm, seed=seed, env="Acrobot-v1", horizon=9) for seed in range(4)]
    together = build(algorithm, num_seeds=4, env="Acrobot-v1", horizon=9)
    assert together.train()["timesteps_total"] == 64
    restored = build(algorithm, num_seeds=4, env="Acrobot-v1", horizon=9)
    restored.restore(together.save(tmp_path))
    for single, run in zip(alone, restored.runs, strict=True):
        single.train()
        assert same(weights_of(single), run.workers.local.get_policy().get_weights())


def test_several_seeds_report_their_interquartile_mean_and_spread(build):
    result = build("ppo", num_seeds=4).train()
    scores = sorted(result["score_per_seed"].values())
    assert result["score"] == pytest.approx((scores[1] + scores[2]) / 2)
    assert result["score_spread"] == pytest.approx(np.std(scores, ddof=1))
    assert result["score_spread"] > 0


def test_an_iteration_lasts_its_minimum_time(build):
    result = build("dqn", min_iter_time_s=0.3).train()
    assert result["time_this_iter_s"] >= 0.3


def test_actions_come_alone_or_with_state_and_info(build):
    trainer, obs = build("ppo"), np.zeros(4)
    action, state, info = trainer.compute_single_action(obs, full_fetch=True)
    assert (action, state) == (trainer.compute_action(obs), [])
    assert info["action_logp"] == pytest.approx(math.log(0.5))
    assert {trainer.compute_action(obs, explore=True) for _ in range(50)} == {0, 1}

    trainer = build("ppo", model={"use_lstm": True})
    with pytest.raises(ValueError, match="has an LSTM"):
        trainer.compute_action(obs)
    _, first, _ = trainer.compute_action(obs, state=trainer.get_policy().initial_state())
    _, second, _ = trainer.compute_action(obs, state=first)
    assert not np.array_equal(first, second)


@every_backend
def test_divergence_fails_with_its_step(build, algorithm, backend):
    trainer = build(algorithm, backend=backend, lr=1e30, model={"fcnet_activation": "linear"})
    with pytest.raises(DivergenceError, match=r"diverged at step \d+, by update \d+"):
        trainer.train()


def test_profile_dir_gets_a_trace_of_one_update(build, tmp_path):
    build("dqn", profile_dir=str(tmp_path)).train()
    [trace] = tmp_path.iterdir()
    assert "aten::addmm" in {
        event["name"] for event in json.loads(trace.read_text())["traceEvents"]
    }


def test_a_trainer_in_evaluation_does_not_train(build):
    with pytest.raises(ConfigError, match="only acts"):
        build("dqn", in_evaluation=True).train()


def test_without_workers_nothing_starts_ray_imports_torch_or_writes_a_folder():
    code = """
        import sys, ray
        from tests.trainers import small
        from tune_rl import get_trainer

        for name in ("apex", "dqn", "ppo", "a2c", "impala"):
            trainer = get_trainer(name)(config=small(name))
            trainer.train()
        print(ray.is_initialized(), "torch" in sys.modules, trainer.logdir)
    """
    started, imported, folder = run_python(code).split()
    assert (started, imported, Path(folder).exists()) == ("False", "False", False)
