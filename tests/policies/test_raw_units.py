"""With no filter named, trainers learn whatever units the environment has."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.toy_models import TinyModel
from tests.trainers import reaches
from tune_rl import load_policy
from tune_rl.checkpoint import evaluate_checkpoint


class Side(gym.Env):
    """Pays `prize` for saying on which side of `centre` its observation lies."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, config):
        self.units = {"centre": 0.0, "spread": 1.0, "prize": 1.0} | dict(config)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        offset = (2 * self.side - 1) * self.np_random.uniform(0.5, 1)
        self.shown = np.array([self.units["centre"] + self.units["spread"] * offset, 0.0])
        return self.shown, {}

    def step(self, action):
        return self.shown, self.units["prize"] * (action == self.side), True, False, {}


def vector(config):
    return gym.vector.SyncVectorEnv([lambda: Side(config)] * config.num_envs)


QUICK = {"lr": 0.01, "evaluation_duration": 30, "timesteps_per_iteration": 256}


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.parametrize("units", [{"spread": 1e-9}, {"prize": 1e-12}, {"centre": 1e12}])
def test_extreme_units_are_learnt(build, algorithm, units):
    trainer = build(algorithm, env=Side, env_config=units, **QUICK)
    assert reaches(trainer, 0.99 * units.get("prize", 1), within=3000)


@pytest.mark.parametrize(("env", "workers"), [(Side, 1), (vector, 0)])
def test_an_offset_travels_with_the_policy(build, tmp_path, env, workers):
    settings = {"env": env, "env_config": {"centre": 1e12}, "num_workers": workers}
    trainer = build("ppo", **settings, **QUICK)
    assert reaches(trainer, 1, within=3000)
    saved, observations = trainer.save(tmp_path), np.array([[1e12 - 0.7, 0], [1e12 + 0.7, 0]])
    assert [load_policy(saved).compute_single_action(obs) for obs in observations] == [0, 1]
    assert evaluate_checkpoint(saved, env=env)["score"] == 1


@pytest.mark.parametrize(
    ("algorithm", "changes", "filtered"),
    [
        ("ppo", {}, {"observation", "reward"}),
        ("ppo", {"env": "FrozenLake-v1"}, {"reward"}),
        ("ppo", {"model": {"custom_model": TinyModel}}, {"reward"}),
        ("ppo", {"vf_clip_param": 10}, {"observation"}),
        ("dqn", {"clip_rewards": True}, {"observation"}),
        ("rainbow", {}, {"observation", "reward"}),
        ("rainbow", {"v_min": 0, "v_max": 500}, {"observation"}),
        ("sac", {"alpha_lr": 0}, {"observation"}),
        ("sac", {"alpha_lr": 0, "reward_filter": "MeanStdFilter"}, {"observation", "reward"}),
    ],
)
def test_auto_filters_what_no_setting_counts_on(build, algorithm, changes, filtered):
    trainer = build(algorithm, **changes)
    assert set(trainer.get_policy().filters) == filtered
    assert "auto" not in (trainer.config["observation_filter"], trainer.config["reward_filter"])


def test_old_and_new_rewards_in_replay_are_learnt_on_one_scale(build):
    seen = []

    def hook(batches, policies, size):
        seen.append(batches["default_policy"]["rewards"])
        return batches

    trainer = build("dqn", n_step=1, before_learn_on_batch=hook)  # CartPole always pays 1
    trainer.train(), trainer.train()
    assert len(set(seen[-1])) == 1
    assert seen[-1][0] < seen[0][0] <= 1


@pytest.mark.parametrize("workers", [0, 1])
def test_a_trainer_that_takes_anothers_weights_acts_as_it_does(build, workers):
    config = {"env": Side, "env_config": {"centre": 1e12, "spread": 50.0}, "lr": 0.01}
    teacher, pupil = build("ppo", **config), build("ppo", **config, seed=1, num_workers=workers)
    assert reaches(teacher, 1, within=5000)
    pupil.set_weights(pickle.loads(pickle.dumps(teacher.get_weights())))
    shown = [np.array([1e12 + offset, 0]) for offset in (-50, -25, 25, 50)]
    acts = pupil.workers.foreach_policy(lambda p, _: [p.compute_single_action(o) for o in shown])
    assert acts == [[0, 0, 1, 1]] * (workers + 1)
