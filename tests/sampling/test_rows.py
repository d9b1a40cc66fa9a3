import gymnasium as gym
import numpy as np
import pytest

from tests.toys import Counter, Identity
from tests.trainers import (
    ACTOR_CRITIC,
    UNFILTERED,
    every_algorithm,
    learner_stats,
    same,
    weights_of,
)
from tune_rl import ConfigError, ConfigWarning, DivergenceError, EpisodeCallbacks
from tune_rl.batch import concat, take
from tune_rl.sampling import agent_collector

# Any callbacks select the general collector.
both_collectors = pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])


@pytest.fixture
def build(build):
    """Rows are compared with what the environment gave."""
    return lambda algorithm, **changes: build(algorithm, **UNFILTERED | changes)


def sampled(trainer, fragments=1):
    worker = trainer.workers.local_worker()
    return concat([worker.sample()[0]["default_policy"] for _ in range(fragments)])


@both_collectors
@pytest.mark.parametrize("ending", ["terminated", "truncated", "horizon"])
@pytest.mark.parametrize("algorithm", ["dqn", "rainbow", "apex"])
def test_n_step_rows_stay_in_their_episode_and_bootstrap_past_a_time_limit(
    build, algorithm, ending, callbacks
):
    trainer = build(
        algorithm,
        env=Counter,
        env_config={"ending": ending},
        horizon=5 if ending == "horizon" else None,
        callbacks=callbacks,
        gamma=0.5,
        n_step=3,
        num_envs_per_worker=1,
        rollout_fragment_length=4,
    )
    rows = sampled(trainer, fragments=5)  # four episodes, cut at every possible step
    assert rows["obs"].tolist() == [
        [episode, step] for episode in (1, 2, 3, 4) for step in range(5)
    ]
    assert rows["new_obs"].tolist() == [[e, step] for e in (1, 2, 3, 4) for step in (3, 4, 5, 5, 5)]
    assert rows["rewards"].tolist() == [2.75, 4.5, 6.25, 6.5, 5] * 4
    assert rows["n_steps"].tolist() == [3, 3, 3, 2, 1] * 4
    assert rows["terminateds"].tolist() == [False, False, *[ending == "terminated"] * 3] * 4
    assert set(trainer.train()["hist_stats"]["episode_lengths"]) == {5}


@both_collectors
@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize(("ending", "last_value"), [("terminated", 0), ("truncated", 20)])
@pytest.mark.parametrize("algorithm", ACTOR_CRITIC)
def test_value_targets_bootstrap_from_the_true_last_observation(
    build, algorithm, ending, last_value, backend, callbacks
):
    settings = {"env": Counter, "env_config": {"ending": ending, "length": 2}, "gamma": 0.5}
    settings |= {"lambda": 1, "lr": 0, "model": {"fcnet_hiddens": []}, "backend": backend}
    trainer = build(algorithm, callbacks=callbacks, rollout_fragment_length=3, **settings)
    policy = trainer.get_policy()
    policy.set_weights(policy.get_weights() | {"value_head.0.weight": np.array([[0], [10]])})
    # Steps 0 and 1 of an episode, worth 0 and 10; then step 0 of one that the fragment cuts.
    second = 2 + 0.5 * last_value
    errors = np.array([1 + 0.5 * second, second - 10, 1 + 0.5 * 10])
    rows = sampled(trainer)
    if algorithm != "impala":
        assert sorted(rows["advantages"]) == sorted([*errors, *errors])
    assert policy.learn_on_batch(rows)["vf_loss"] == pytest.approx(np.mean(errors**2))


def test_without_gae_the_advantage_is_the_return_less_the_value(build):
    rows = sampled(build("ppo", env=Counter, use_gae=False, gamma=1))
    assert rows["value_targets"][:5] == pytest.approx([15, 14, 12, 9, 5])
    assert rows["advantages"] == pytest.approx(rows["value_targets"] - rows["vf_preds"], abs=1e-5)


@pytest.mark.parametrize(("algorithm", "env"), [("dqn", "CartPole-v1"), ("ppo", "Pendulum-v1")])
def test_the_fast_collector_gives_the_rows_of_the_general_one(build, algorithm, env):
    settings = {"env": env, "horizon": 12, "rollout_fragment_length": 50}
    fast, general = (build(algorithm, callbacks=c, **settings) for c in (None, EpisodeCallbacks))
    rows = [sampled(trainer, fragments=3) for trainer in (fast, general)]
    # They number their streams differently, and so order their episodes differently.
    rows = [take(each | {"streams": each["rewards"]}, each["obs"][:, 0].argsort()) for each in rows]
    for name, column in rows[0].items():
        np.testing.assert_allclose(column, rows[1][name], atol=1e-5, err_msg=name)


def test_complete_episodes_are_never_cut(build):
    rows = sampled(build("ppo", env=Counter, batch_mode="complete_episodes"))
    assert rows["obs"][:, 1].tolist() == [0, 1, 2, 3, 4] * 4


@every_algorithm
def test_compression_changes_nothing_that_is_learned(build, algorithm, recwarn):
    plain, compressed = (build(algorithm, compress_observations=on) for on in (False, True))
    assert learner_stats(plain.train()) == learner_stats(compressed.train())
    assert same(weights_of(plain), weights_of(compressed))


@both_collectors
@pytest.mark.parametrize("spoil", ["observation", "reward"])
def test_a_non_finite_value_fails_with_where_it_appeared(build, spoil, callbacks):
    trainer = build("dqn", env=Counter, env_config={"spoil": spoil}, callbacks=callbacks)
    with pytest.raises(DivergenceError, match=f"Environment 0 gave a non-finite {spoil}.* 3 "):
        trainer.train()


@both_collectors
@pytest.mark.parametrize("spoil", ["observation", "reward"])
@pytest.mark.parametrize("length", [3, 5])  # at an episode's last step, and before it
def test_a_non_finite_value_in_evaluation_gives_no_score(build, spoil, length, callbacks):
    spoilt = {"env_config": {"spoil": spoil, "length": length}}
    trainer = build("ppo", env=Counter, evaluation_config=spoilt, callbacks=callbacks)
    with pytest.raises(DivergenceError, match=f"non-finite {spoil}"):
        trainer.train()


@both_collectors
@pytest.mark.parametrize("wrong", [np.float32([1]), np.float32(1), [1.0], np.ones((1, 2))], ids=str)
@pytest.mark.parametrize("method", ["train", "evaluate"])
def test_an_observation_of_another_shape_is_never_broadcast(build, wrong, method, callbacks):
    class Shrinking(Counter):
        def step(self, action):
            obs, *rest = super().step(action)
            return wrong if obs[1] == 3 else obs, *rest

    trainer = build("ppo", env=Shrinking, callbacks=callbacks)
    with pytest.raises(ConfigError, match=r"an observation has shape .* its space has \(2,\)"):
        getattr(trainer, method)()


def test_an_endless_episode_does_not_grow_a_fragment_without_bound(build, monkeypatch):
    monkeypatch.setattr(agent_collector, "_MAX_ROWS", 100)
    trainer = build("ppo", env=Counter, env_config={"ending": None}, batch_mode="complete_episodes")
    with pytest.warns(ConfigWarning, match="has not ended in 100 steps"):
        rows = trainer.workers.local.sample()[0]["default_policy"]
    assert len(rows["obs"]) == 2 * (8 + 100)
    assert not rows["terminateds"].any()


@both_collectors
@pytest.mark.parametrize("always_told", [True, False])
def test_is_success_becomes_a_rate(build, always_told, callbacks):
    class Sometimes(Counter):
        def step(self, action):
            won = self.episode % 4 == 1
            return *super().step(action)[:4], {"is_success": won} if won or always_told else {}

    settings = {"num_envs_per_worker": 1, "evaluation_duration": 8, "callbacks": callbacks}
    result = build("ppo", env=Sometimes, **settings).train()
    assert (result["success_rate"], result["evaluation"]["success_rate"]) == (3 / 12, 2 / 8)
    assert np.isnan(build("ppo", env=Counter).train()["success_rate"])


def test_callbacks_fill_custom_metrics(build):
    class Steps(EpisodeCallbacks):
        def on_episode_start(self, *, episode, **kwargs):
            episode.user_data["seen"] = []

        def on_episode_step(self, *, episode, **kwargs):
            episode.user_data["seen"].append(episode.last_info_for()["step"])

        def on_episode_end(self, *, episode, **kwargs):
            episode.custom_metrics["sum"] = sum(episode.user_data["seen"])

    metrics = build("ppo", env=Counter, callbacks=Steps).train()["custom_metrics"]
    assert metrics == {"sum_mean": 15, "sum_min": 15, "sum_max": 15}


@both_collectors
@pytest.mark.parametrize("episodes", [1, 7])
def test_evaluation_plays_exactly_the_episodes_asked_for_each_with_a_cap(
    build, episodes, callbacks
):
    endless = {"horizon": 30, "env_config": {"ending": None}}
    settings = {"evaluation_duration": episodes, "evaluation_config": endless}
    result = build("dqn", env=Counter, callbacks=callbacks, **settings).train()
    assert result["evaluation"]["hist_stats"]["episode_lengths"] == [30] * episodes
    assert (result["score"], result["episode_reward_mean"]) == (465, 15)


@pytest.mark.parametrize(
    "env",
    [
        lambda _: Counter({"length": 12_000}),
        lambda _: gym.wrappers.TimeLimit(Counter({"ending": None}), 12_000),
    ],
    ids=["ends_by_itself", "time_limit"],
)
def test_a_long_episode_is_scored_whole(build, env, recwarn):
    assert build("ppo", env=env, evaluation_duration=1).evaluate()["episode_len_mean"] == 12_000
    assert not recwarn


@every_algorithm
def test_evaluation_is_fresh_and_leaves_training_as_it_was(build, algorithm):
    filters = {"observation_filter": "MeanStdFilter", "reward_filter": "MeanStdFilter"}
    never = build(algorithm, evaluation_interval=None, **filters)
    often = build(algorithm, evaluation_duration=8, **filters)
    for _ in range(2):
        never.train(), often.train()
        assert often.evaluate()["hist_stats"] != often.evaluate()["hist_stats"]
    assert same(never.get_policy().get_state(), often.get_policy().get_state())


def test_frozen_weights_score_the_same_under_any_epsilon(build):
    settings = {"env": Identity, "lr": 0, "timesteps_per_iteration": 1000}
    calm, wild = (
        build("apex", exploration_config={"epsilons": [epsilon] * 2}, **settings).train()
        for epsilon in (0, 1)
    )
    assert calm["score"] == wild["score"]
    assert calm["hist_stats"] != wild["hist_stats"]
