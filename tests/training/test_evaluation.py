import math

import gymnasium as gym
import pytest
from gymnasium import spaces

from tests.toys import Pair
from tests.trainers import every_algorithm, same, weights_of
from tune_rl import ConfigError, ConfigWarning, EpisodeCallbacks
from tune_rl.config import PPOConfig
from tune_rl.config.dicts import flatten

# Callbacks make sampling take the general collector.
both_collectors = pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])


class Metered(gym.Env):
    """Counts its steps. The seed of an episode draws its length, and its pay, which names it."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, config):
        self.lengths, self.steps = config.get("lengths", (1, 30)), 0
        self.meter = config.get("meter", lambda: None)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(*self.lengths, endpoint=True))
        self.pay = self.np_random.random()
        return 0, {}

    def step(self, action):
        self.meter()
        self.steps, self.left = self.steps + 1, self.left - 1
        return 0, self.pay * (not self.left), not self.left, False, {}


def scheduled(build, schedule, algorithm="ppo", **changes):
    settings = {"env": Metered, "evaluation_duration": 10, "evaluation_schedule": schedule}
    return build(algorithm, **settings | changes)


def returns_of(result):
    return result["evaluation"]["hist_stats"]["episode_reward"]


def test_each_entry_evaluates_once_and_the_score_holds_until_the_next(build):
    schedule = [[100, 50], [200, 1000], [256, 25], [321, 3], [10_000, 5]]
    trainer = scheduled(build, schedule, env_config={"lengths": (10, 10)})
    results = [trainer.train() for _ in range(7)]
    assert [each["evaluation_steps_this_iter"] for each in results] == [0, 50, 0, 20, 0, 10, 0]
    assert [each["evaluation"]["episodes"] for each in results] == [0, 5, 5, 2, 2, 1, 1]
    scores = [each["score"] for each in results]
    assert math.isnan(scores[0])
    assert scores[1] == scores[2] != scores[3] == scores[4] != scores[5] == scores[6]
    assert scores[1] == pytest.approx(sum(returns_of(results[1])) / 5)
    keys = [flatten({**each, "config": 0}).keys() for each in results]
    assert all(each == keys[0] for each in keys)


def test_an_entry_at_step_zero_follows_the_first_iteration(build):
    trainer = scheduled(build, [[0, 1]], evaluation_interval=None)
    first, second = trainer.train(), trainer.train()
    assert (first["evaluation"]["episodes"], second["evaluation_steps_this_iter"]) == (1, 0)
    assert second["score"] == returns_of(first)[0]


@both_collectors
def test_no_episode_starts_that_the_mean_length_says_would_not_fit(build, callbacks):
    schedule = [[64 * (i + 1), 20 * (i + 1)] for i in range(12)]
    trainer = scheduled(build, schedule, num_envs_per_worker=1, callbacks=callbacks)
    for _, steps in schedule:
        lengths = trainer.train()["evaluation"]["hist_stats"]["episode_lengths"]
        fits = [sum(lengths[:n]) * (n + 1) <= steps * n for n in range(1, len(lengths) + 1)]
        assert fits == [True] * (len(lengths) - 1) + [False]


def test_configs_with_one_seed_are_evaluated_on_the_same_starts(build):
    def played(algorithm="ppo", step=50, **changes):
        return returns_of(scheduled(build, [[step, 300]], algorithm, **changes).train())

    usual = played(num_envs_per_worker=1)
    assert len(set(usual)) == len(usual) > 12
    for other in (
        played(num_envs_per_worker=4, train_batch_size=96),
        played(num_envs_per_worker=3, callbacks=EpisodeCallbacks, evaluation_config={"explore": 1}),
        played("dqn", timesteps_per_iteration=80),
    ):
        assert other[:12] == usual[:12]
    assert not set(usual) & {*played(seed=1), *played(step=51)}


@pytest.mark.parametrize("saved_after", [1, 2])
def test_a_restore_neither_repeats_nor_skips_an_entry(build, tmp_path, saved_after):
    schedule = [[128, 60], [192, 90]]
    whole, restored = scheduled(build, schedule), scheduled(build, schedule)
    for _ in range(saved_after):
        whole.train()
    for _ in range(3):  # as in PBT, it goes back from further on
        restored.train()
    restored.restore(whole.save(tmp_path))
    for _ in range(3):
        expected, result = whole.train(), restored.train()
        for key in ("score", "score_auc", "evaluation_steps_this_iter"):
            assert result[key] == expected[key]


def test_a_schedule_of_evaluations_leaves_training_as_it_was(build):
    settings = {"env": "CartPole-v1", "observation_filter": "MeanStdFilter"}
    trainers = [scheduled(build, each, **settings) for each in (None, [[1, 200], [99, 50]])]
    for trainer in trainers * 3:
        trainer.train()
    assert same(*map(weights_of, trainers))


def test_a_schedule_is_checked_and_replaces_the_interval_and_the_duration():
    for key in ("evaluation_interval", "evaluation_duration"):
        with pytest.warns(ConfigWarning, match=f"^{key} has no effect: evaluation_schedule"):
            PPOConfig.parse({"evaluation_schedule": [[5, 5]], key: 3})
    for bad in ([], [[5, 0]], [[5, 5], [5, 6]], [5, 5]):
        with pytest.raises(ConfigError, match=r"^evaluation_schedule"):
            PPOConfig.parse({"evaluation_schedule": bad})


@every_algorithm
@pytest.mark.parametrize(
    "changes",
    [
        {"evaluation_schedule": None, "evaluation_interval": 2},
        {"num_seeds": 3, "horizon": 20},
        {"batch_mode": "complete_episodes"},
    ],
)
def test_results_count_every_step_that_the_environments_took(build, algorithm, changes):
    taken = []
    env_config = {"meter": lambda: taken.append(1)}
    trainer = scheduled(build, [[1, 70], [150, 40]], algorithm, env_config=env_config, **changes)
    for _ in range(4):
        taken.clear()
        result = trainer.train()
        assert result["env_steps_this_iter"] == len(taken)
        if "batch_mode" not in changes:
            sampled = 64 * changes.get("num_seeds", 1)
            assert result["evaluation_steps_this_iter"] == len(taken) - sampled


def test_environment_steps_are_counted_where_the_clock_counts_agents(build):
    multiagent = {"count_steps_by": "agent_steps"}
    result = scheduled(build, [[64, 35]], env=Pair, multiagent=multiagent).train()
    assert (result["timesteps_total"], result["evaluation_steps_this_iter"]) == (64, 30)
    assert result["env_steps_this_iter"] == 32 + 30


def test_steps_that_workers_take_ahead_of_the_learner_are_counted(build):
    trainer = scheduled(build, [[1, 30]], "impala", num_workers=1)
    results = [trainer.train() for _ in range(3)]
    counted = sum(r["env_steps_this_iter"] - r["evaluation_steps_this_iter"] for r in results)
    taken = trainer.workers.foreach_worker(lambda worker: sum(env.steps for env in worker.envs))
    assert counted == sum(taken) > results[-1]["timesteps_total"]


class Ladder(gym.Env):
    """Pays its level, which rises with every episode."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, config):
        self.level, self.info, self.open = 0, config.get("info", {}), config.get("open", set)()
        self.open.add(id(self))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.level += 1
        return 0, self.level, True, False, self.info

    def close(self):
        self.open.discard(id(self))


def ladders(config):
    return gym.vector.SyncVectorEnv([lambda: Ladder(config)] * config.num_envs)


@pytest.mark.parametrize("env", [Ladder, ladders])
def test_an_evaluation_starts_from_an_environment_that_no_policy_has_played(build, env):
    built = set()
    trainer = build("ppo", env=env, env_config={"open": lambda: built}, evaluation_duration=3)
    assert [returns_of(trainer.train()) for _ in range(2)] == [[1, 2, 3]] * 2
    assert returns_of(trainer.evaluate()) == [1, 2, 3]
    assert len(built) == 2 + 1
    trainer.stop()
    assert not built


def test_so_does_a_scheduled_one_unless_the_environment_is_to_be_reused(build):
    for reuse_env, second in ((False, [1, 2]), (True, [3, 4])):
        settings = {"env": Ladder, "evaluation_config": {"reuse_env": reuse_env}}
        trainer = scheduled(build, [[64, 2], [128, 2]], **settings)
        assert [returns_of(trainer.train()) for _ in range(2)] == [[1, 2], second]


@pytest.mark.parametrize("env", [Ladder, ladders])
@pytest.mark.parametrize(
    ("info", "rate"),
    [({"success": 1.0}, 1), ({"is_success": False, "success": True}, 0), ({"success": "no"}, None)],
)
def test_success_may_go_by_either_name(build, env, info, rate):
    result = build("ppo", env=env, env_config={"info": info}).train()
    rates = [result["success_rate"], result["evaluation"]["success_rate"]]
    assert rates == pytest.approx([math.nan if rate is None else rate] * 2, nan_ok=True)


@pytest.mark.parametrize(
    ("methods", "named"),
    [
        (["on_episode_end", "on_sample_end"], "on_sample_end"),
        (["on_episode_ends"], "on_episode_ends .* Did you mean 'on_episode_end'"),
        (["_on_step"], "_on_step"),
    ],
)
def test_a_callback_method_that_would_never_be_called_is_refused(build, methods, named):
    callbacks = type("Mine", (EpisodeCallbacks,), dict.fromkeys(methods, lambda self, **_: None))
    with pytest.raises(ConfigError, match=f"^callbacks: Mine.{named}"):
        build("ppo", callbacks=callbacks)
