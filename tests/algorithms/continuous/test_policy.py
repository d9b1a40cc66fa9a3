"""Acting, exploring, the networks, and what is refused."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.toy_models import TinyModel
from tests.toys import Aim, Noise
from tests.trainers import (
    CONTINUOUS,
    UNFILTERED,
    learner_stats,
    quick,
    reaches,
    same,
    small,
    weights_of,
)
from tune_rl import ConfigError, ConfigWarning, ModelCatalog, get_trainer, load_policy
from tune_rl.algorithms.continuous.policy import SACPolicy

both_back_ends = pytest.mark.parametrize("backend", ["compiled", "torch"])
DDPG = {"twin_q": False, "policy_delay": 1, "target_noise": 0}


@both_back_ends
@pytest.mark.parametrize(
    ("algorithm", "changes"),
    [("sac", {"initial_alpha": 0.1}), ("td3", {}), ("td3", DDPG), ("apex_td3", {})],
)
def test_continuous_actions_are_learned(build, algorithm, changes, backend):
    settings = quick(algorithm) | {"observation_filter": "MeanStdFilter", "backend": backend}
    assert reaches(build(algorithm, env=Aim, **settings, **changes), -0.1, 20_000)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["sac", "td3"])
def test_the_defaults_learn_pendulum(algorithm):
    trainer = get_trainer(algorithm)({"seed": 0, "evaluation_duration": 30}, env="Pendulum-v1")
    assert reaches(trainer, -200, 20_001)


@pytest.mark.parametrize("algorithm", CONTINUOUS)
@pytest.mark.parametrize(
    ("space", "advice"),
    [
        (spaces.Discrete(2), "Use DQN, Rainbow, Ape-X, PPO, A2C or IMPALA"),
        (spaces.Box(-np.inf, np.inf, (2,)), "Use PPO, A2C or IMPALA"),
        (spaces.Box(0, np.float32([1, np.inf])), "Use PPO, A2C or IMPALA"),
    ],
)
def test_other_actions_are_refused_with_the_algorithms_that_take_them(algorithm, space, advice):
    config = small(algorithm, env=Noise, env_config={"spaces": (spaces.Discrete(2), space)})
    with pytest.raises(ConfigError, match=f"with finite bounds, got .*{advice}"):
        get_trainer(algorithm).check(config)


@pytest.mark.parametrize(
    ("algorithm", "changes", "message"),
    [
        ("sac", {"target_entropy": 1}, "target_entropy: must lie below 0.693"),
        ("sac", {"target_entropy": "high"}, "target_entropy"),
        ("sac", {"model": {"use_lstm": True}}, "sac has no LSTM"),
        ("td3", {"exploration_config": {"epsilons": [0.1]}}, "1 values for 2"),
        ("td3", {"noise_correlation": 1}, "noise_correlation: should be less than 1"),
    ],
)
def test_a_bad_config_names_its_key(algorithm, changes, message):
    with pytest.raises(ConfigError, match=message):
        get_trainer(algorithm).check(small(algorithm, **changes))


@pytest.mark.parametrize(
    ("algorithm", "changes", "key"),
    [
        ("sac", {"alpha_lr": 0, "target_entropy": -3}, "target_entropy"),
        ("td3", {"target_noise": 0, "target_noise_clip": 1}, "target_noise_clip"),
        ("td3", {"exploration_config": {"alpha": 1}}, "exploration_config.alpha"),
    ],
)
def test_a_key_without_effect_gets_a_warning(algorithm, changes, key):
    with pytest.warns(ConfigWarning, match=f"{key} has no effect"):
        get_trainer(algorithm).check(small(algorithm, **changes))


def sampled_actions(build, algorithm, **changes):
    """[environment, step], from an actor whose outputs are all 0."""
    trainer = build(algorithm, rollout_fragment_length=3000, n_step=1, horizon=None, **changes)
    weights = weights_of(trainer)
    trainer.get_policy().set_weights({name: 0 * array for name, array in weights.items()})
    return trainer.workers.local.sample()[0]["default_policy"]["actions"].reshape(2, -1)


@pytest.mark.parametrize("correlation", [0, 0.7])
@pytest.mark.parametrize(
    ("algorithm", "changes", "deviations"),
    [
        ("sac", {}, [3**-0.5] * 2),  # uniform, in the warm-up
        ("sac", {"random_timesteps": 0}, [0.628] * 2),  # the tanh of a standard normal
        ("td3", {"random_timesteps": 0}, [0.1, 0.1]),
        ("apex_td3", {"random_timesteps": 0}, [0.4, 0.064]),
    ],
)
def test_exploration_has_its_size_and_its_correlation(
    build, algorithm, changes, deviations, correlation
):
    actions = sampled_actions(build, algorithm, noise_correlation=correlation, **changes)
    assert actions.std(1) == pytest.approx(deviations, rel=0.1)
    for steps in actions:
        assert np.corrcoef(steps[:-1], steps[1:])[0, 1] == pytest.approx(correlation, abs=0.08)


def test_frozen_weights_score_the_same_under_any_noise(build):
    results = [
        build(
            "apex_td3", lr=0, random_timesteps=0, exploration_config={"base": base}, **UNFILTERED
        ).train()
        for base in (0.1, 0.9)
    ]
    assert results[0]["score"] == results[1]["score"]
    assert results[0]["episode_reward_mean"] != results[1]["episode_reward_mean"]


@both_back_ends
def test_the_actor_and_the_targets_wait_for_their_turn(build, backend):
    settings = {"policy_delay": 2, "target_network_update_freq": 2, "tau": 0.25, "lr": 0.01}
    trainer = build("td3", backend=backend, **settings)
    batch, networks = trainer.workers.local.sample()[0], trainer.get_policy().networks
    first, moved = networks.read("weights"), []
    for _ in range(4):
        weights, targets = networks.read("weights"), networks.read("target")
        trainer.optimizer.learn_on_batch(batch)
        now, name = networks.read("weights"), "actor/head.0.bias"
        moved.append((now[name] != weights[name], not same(targets, networks.read("target"))))
    assert moved == [(False, False), (True, False), (False, False), (True, True)]
    for name, target in networks.read("target").items():
        np.testing.assert_allclose(target, 0.75 * first[name] + 0.25 * now[name], atol=1e-6)


def test_a_delayed_actor_s_statistics_are_means_over_its_own_updates(build):
    trainer = build("td3", lr=0, policy_delay=3)
    batch = trainer.workers.local.sample()[0]
    last = [trainer.optimizer.learn_on_batch(batch)["default_policy"] for _ in range(3)][-1]
    assert trainer.get_policy().take_stats()["actor_loss"] == last["actor_loss"]


@pytest.mark.parametrize("schedule", [{"steps": 128}, [[0, 0.001], [128, 0]]])
def test_each_rate_follows_the_schedule_from_its_own_peak(build, schedule):
    stats = learner_stats(build("sac", critic_lr=0.01, alpha_lr=0.1, lr_schedule=schedule).train())
    rates = [stats[name] for name in ("cur_lr", "cur_critic_lr", "cur_alpha_lr")]
    assert rates == pytest.approx([0.0005, 0.005, 0.05])


@both_back_ends
@pytest.mark.parametrize(("lr", "critic_lr", "moved"), [(0, 0.01, "critics"), (0.01, 0, "actor")])
def test_the_actor_and_the_critics_have_their_own_rates(build, backend, lr, critic_lr, moved):
    trainer = build("sac", backend=backend, lr=lr, critic_lr=critic_lr)
    before = weights_of(trainer)
    trainer.train()
    changed = [name for name, array in weights_of(trainer).items() if (array != before[name]).any()]
    assert {name.split("/")[0] for name in changed} == {moved}


@pytest.mark.parametrize("algorithm", ["sac", "td3"])
@pytest.mark.parametrize(
    ("observations", "model"),
    [
        pytest.param(spaces.Box(0, 255, (8, 8, 3), np.uint8), {}, marks=pytest.mark.slow),
        (spaces.Box(0, 1, (4,)), {"custom_model": TinyModel}),
    ],
)
def test_pixels_and_custom_models_train_and_load(build, tmp_path, algorithm, observations, model):
    actions = spaces.Box(np.float32([[0, -5]]), np.float32([[1, 50]]))
    settings = {"env": Noise, "env_config": {"spaces": (observations, actions)}, "model": model}
    trainer = build(algorithm, critic_layer_norm=True, **settings)
    before = weights_of(trainer)
    assert trainer.train()["info"]["backend"] == ("torch" if model else "compiled")
    changed = [name for name, array in weights_of(trainer).items() if (array != before[name]).any()]
    assert {name.split("/")[0] for name in changed if "front" in name} == {"actor", "critics"}
    if model:
        ModelCatalog.register_custom_model("tiny", TinyModel)
    obs = observations.sample()
    action = load_policy(trainer.save(tmp_path)).compute_single_action(obs)
    assert np.array_equal(action, trainer.compute_single_action(obs))
    assert actions.contains(action)


class StillActor(SACPolicy):
    def actor_loss(self, batch):
        loss, stats = super().actor_loss(batch)
        return 0 * loss, stats


def test_a_subclass_s_loss_is_not_bypassed(build):
    trainer = build("sac", multiagent={"policies": {"default_policy": StillActor}})
    result = trainer.train()
    assert (result["info"]["backend"], learner_stats(result)["actor_gnorm"]) == ("torch", 0)
    assert learner_stats(result)["grad_gnorm"] > 0


@pytest.mark.parametrize("algorithm", ["sac", "td3"])
def test_filters_travel_with_the_policy_so_that_scores_match(build, tmp_path, algorithm):
    def seeded(config):
        env = gym.make("Pendulum-v1", max_episode_steps=20)
        env = gym.wrappers.TransformObservation(env, lambda obs: 50 * obs + 100, None)
        env.reset = lambda reset=env.reset, **_: reset(seed=1)
        return env

    filters = dict.fromkeys(("observation_filter", "reward_filter"), "MeanStdFilter")
    trainer = build(algorithm, env=seeded, critic_hiddens=[8, 8], **filters)
    score = trainer.train()["score"]
    policy, env = load_policy(trainer.save(tmp_path)), seeded({})
    obs, total = env.reset()[0], 0
    for _ in range(20):
        obs, reward, *_ = env.step(policy.compute_single_action(obs))
        total += reward
    assert total == pytest.approx(score, rel=1e-5)
