"""Replay under `observation_filter`. A `Counter` shows its episode's number, so its mean drifts."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import ray
import safetensors.numpy

from tests.toys import Counter
from tests.trainers import saved_replay, small
from tune_rl import DQNTrainer, EpisodeCallbacks
from tune_rl.checkpoint import read_manifest
from tune_rl.policies import QPolicy

FORMAT_1 = Path(__file__).parent.parent / "checkpoint" / "format_1"
FILTER = {"env": Counter, "observation_filter": "MeanStdFilter"}
COLUMNS = ("obs", "new_obs")


class BoxCounter(Counter):
    action_space = gym.spaces.Box(-1, 1, (1,))


class Postprocessing(QPolicy):
    def postprocess(self, batch):
        return super().postprocess(batch)


class PostprocessingTrainer(DQNTrainer):
    policy_class = Postprocessing


def stored(trainer):
    return saved_replay(trainer)["default_policy"]


def standardized(rows, policy):
    count, mean, squares = policy.observation_filter.moments
    return (rows - mean) / np.sqrt(squares / count)


@pytest.mark.parametrize("callbacks", [None, EpisodeCallbacks])
def test_rows_are_raw_while_the_policy_acts_on_filtered_observations(build, callbacks):
    single = {"num_envs_per_worker": 1, "rollout_fragment_length": 1, "n_step": 1}
    greedy = {"exploration_config": {"initial_epsilon": 0, "final_epsilon": 0}}
    settings = {"model": {"fcnet_hiddens": []}, "dueling": False, "callbacks": callbacks}
    trainer = build("dqn", env_config={"length": 3}, **FILTER, **single, **greedy, **settings)
    policy = trainer.get_policy()
    # It takes action 1 where the step is below the mean, which no raw observation is.
    weights = {name: 0 * array for name, array in policy.get_weights().items()}
    next(array for array in weights.values() if array.ndim == 2)[1, 1] = -1
    policy.set_weights(weights)
    rows = [trainer.workers.local.sample()[0]["default_policy"] for _ in range(6)]
    assert [row["obs"][0].tolist() for row in rows] == [[e, s] for e in (1, 2) for s in (0, 1, 2)]
    assert [row["new_obs"][0, 1] for row in rows] == [1, 2, 3, 1, 2, 3]
    assert [row["actions"][0] for row in rows] == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("algorithm", "changes"),
    [
        ("dqn", {}),
        ("dqn", {"compress_observations": True}),
        ("dqn", {"num_workers": 1}),
        ("rainbow", {}),
        ("sac", {"env": BoxCounter}),
        ("td3", {"env": BoxCounter}),
    ],
)
def test_old_and_new_rows_are_learnt_on_the_filter_s_present_scale(build, algorithm, changes):
    found = []

    def hook(batches, policies, size):
        count, mean, squares = policies["default_policy"].observation_filter.moments
        found.extend(
            batches["default_policy"][c] * np.sqrt(squares / count) + mean for c in COLUMNS
        )
        return batches

    trainer = build(algorithm, before_learn_on_batch=hook, **FILTER | changes)
    trainer.train(), trainer.train()
    rows = np.concatenate(found[-8:])
    assert rows == pytest.approx(rows.round(), abs=1e-4)
    assert {1, 10} <= set(rows[:, 0].round())


def test_apex_workers_take_first_priorities_from_filtered_rows(build):
    trainer = build("apex", num_workers=1, **FILTER)

    def priorities(worker):
        rows, policy = worker.sample()[0]["default_policy"], worker.get_policy()
        seen = {name: standardized(rows[name], policy).astype(np.float32) for name in COLUMNS}
        seen["rewards"] = policy.reward_filter(rows["rewards"])
        return rows["priorities"], abs(policy.td_errors(rows | seen))

    found, expected = ray.get(trainer.workers.remote_workers()[0].apply.remote(priorities))
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("compress", [False, True])
def test_a_subclass_s_postprocess_gets_filtered_rows_and_checkpoints_convert(
    build, request, tmp_path, compress
):
    plain = build("dqn", compress_observations=compress, **FILTER)
    own = PostprocessingTrainer(config=small("dqn", **FILTER))
    request.addfinalizer(own.stop)
    own.train(), plain.train()
    assert stored(own)["obs"].min() < 0

    uncompressed = build("dqn", **FILTER)
    saved = plain.save(tmp_path)
    own.restore(saved), uncompressed.restore(saved)
    raw = stored(uncompressed)
    assert raw["obs"][0].tolist() == [1, 0]
    uncompressed.restore(own.save(tmp_path))
    for name in COLUMNS:
        assert stored(own)[name] == pytest.approx(standardized(raw[name], own.get_policy()), 1e-5)
        assert stored(uncompressed)[name] == pytest.approx(raw[name], abs=1e-5)


def test_the_filtered_replay_of_format_1_reaches_the_learner_as_it_was_saved(request):
    trainer = DQNTrainer(config=read_manifest(FORMAT_1 / "dqn")["config"])
    request.addfinalizer(trainer.stop)
    trainer.restore(FORMAT_1 / "dqn")
    saved = safetensors.numpy.load_file(FORMAT_1 / "dqn" / "run0-replay0.safetensors")
    for name in COLUMNS:
        found = standardized(stored(trainer)[name], trainer.get_policy())
        assert found == pytest.approx(saved[name], abs=1e-4)
