import math

import numpy as np
import pytest

from tests.trainers import learner_stats
from tune_rl import EpisodeCallbacks
from tune_rl.config.dicts import flatten
from tune_rl.training.seeds import over_seeds


class FinalPosition(EpisodeCallbacks):
    def on_episode_end(self, *, episode, env, **kwargs):
        episode.custom_metrics["position"] = env.unwrapped.state[0]


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_every_metric_covers_all_seeds(build, algorithm):
    settings = {"callbacks": FinalPosition, "timesteps_per_iteration": 256, "lr": 0.003}
    alone = [flatten(build(algorithm, seed=seed, **settings).train()) for seed in range(4)]
    result = build(algorithm, num_seeds=4, **settings).train()
    together = flatten(result)

    def middle_two(values):
        return np.mean(sorted(values)[1:3])

    def joined(lists):
        return [item for each in lists for item in each]

    rules = {"episode_len_mean": middle_two, "hist_stats.episode_reward": joined}
    for suffix, rule in {"mean": middle_two, "min": min, "max": max}.items():
        names = (
            "episode_reward_{}",
            "policy_reward_{}.default_policy",
            "custom_metrics.position_{}",
        )
        rules |= {name.format(suffix): rule for name in names}
    rules |= {f"evaluation.{key}": rule for key, rule in rules.items()}
    rules |= {
        f"info.learner.default_policy.learner_stats.{key}": middle_two
        for key in learner_stats(result)
    }
    rules |= dict.fromkeys(
        ("score", "evaluation.score", "info.return_per_worker.env_1"), middle_two
    )
    rules |= dict.fromkeys(("env_steps_this_iter", "evaluation_steps_this_iter"), sum)
    rules["episodes_total"] = lambda counts: round(np.mean(counts))
    for key, rule in rules.items():
        assert together[key] == pytest.approx(rule([each[key] for each in alone])), key
    assert (result["timesteps_total"], result["evaluation"]["episodes"]) == (256, 2)


def test_evaluate_covers_all_seeds(build):
    alone = [build("ppo", seed=seed, callbacks=FinalPosition).evaluate() for seed in range(3)]
    together = build("ppo", num_seeds=3, callbacks=FinalPosition).evaluate()["custom_metrics"]
    for key, rule in {"position_min": min, "position_max": max, "position_mean": np.mean}.items():
        assert together[key] == pytest.approx(rule([each["custom_metrics"][key] for each in alone]))


def test_gaps_faults_clocks_and_equal_values_over_seeds():
    seeds = [
        {"timesteps_total": 70, "num_worker_restarts": 0, "num_healthy_workers": 2, "a_max": 1.0},
        {"timesteps_total": 64, "num_worker_restarts": 1, "num_healthy_workers": 1, "rare": 5.0},
        {
            "timesteps_total": 66,
            "num_worker_restarts": 0,
            "num_healthy_workers": 2,
            "a_max": math.nan,
        },
    ]
    for index, seed in enumerate(seeds):
        seed |= {"cur_lr": 0.1, "policy_reward_mean": {"mini_max": float(index)}}
    merged = over_seeds(seeds)
    assert math.isnan(merged.pop("a_max"))
    assert merged == {
        "timesteps_total": 70,
        "num_worker_restarts": 1,
        "num_healthy_workers": 1,
        "rare": 5.0,
        "cur_lr": 0.1,
        "policy_reward_mean": {"mini_max": 1.0},
    }
