import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from tests.toys import Counter, Identity, Noise, Recall
from tests.trainers import UNFILTERED, every_algorithm, quick, reaches, same, weights_of
from tune_rl import ConfigError, ConfigWarning, EpisodeCallbacks
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.envs.making import EnvConfig
from tune_rl.envs.vector import VectorBatch
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.sampling.run_spec import collector_for

every_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)

# Episodes of 1 step, of 2 that end in a time limit, and of 5.
COUNTERS = [{"length": 1}, {"length": 2, "ending": "truncated"}, {"length": 5}]


def vector(make, mode=AutoresetMode.NEXT_STEP):
    return lambda config: SyncVectorEnv([make] * config.num_envs, autoreset_mode=mode)


def counters(mode, kind=SyncVectorEnv):
    def make(settings):
        # Gymnasium takes no copy of a last observation before it resets an environment.
        return gym.wrappers.TransformObservation(Counter(settings), np.copy, None)

    return lambda _: kind([lambda c=c: make(c) for c in COUNTERS], autoreset_mode=mode)


@every_mode
@pytest.mark.parametrize("length", [1, 7])
def test_every_real_step_is_one_row_and_none_crosses_a_reset(build, mode, length):
    policies = (trainer := build("ppo", env=Counter, **UNFILTERED)).workers.local.policies
    collector = collector_for([counters(mode)(None)], policies, trainer.optimizer.config, None)
    fragments = [collector.collect(length, new_rng(0)) for _ in range(6)]
    batches = [fragment.batches["default_policy"] for fragment in fragments]
    for fragment, batch in zip(fragments, batches, strict=True):
        assert 3 * length <= len(batch["obs"]) == fragment.env_steps < 3 * (length + 1)
        assert (np.diff(batch["streams"]) >= 0).all()
    for stream, settings in enumerate(COUNTERS):
        rows = {
            k: np.concatenate([b[k][b["streams"] == stream] for b in batches]) for k in batches[0]
        }
        episode, step = np.divmod(np.arange(len(rows["obs"])), settings["length"])
        assert rows["obs"].tolist() == np.c_[episode + 1, step].tolist()
        assert rows["new_obs"].tolist() == np.c_[episode + 1, step + 1].tolist()
        assert rows["rewards"].tolist() == (step + 1).tolist()
        is_last, is_limit = step + 1 == settings["length"], "ending" in settings
        assert rows["terminateds"].tolist() == (is_last & (not is_limit)).tolist()
        assert rows["truncateds"].tolist() == (is_last & is_limit).tolist()
    episodes = {episode[:3] for fragment in fragments for episode in fragment.episodes}
    assert episodes == {(0, 1, 1), (1, 2, 3), (2, 5, 15)}


@every_mode
def test_evaluation_does_not_favour_short_episodes_and_has_a_cap(build, mode):
    settings = {"evaluation_duration": 5, "evaluation_config": {"horizon": 4}}
    played = build("ppo", env=counters(mode), num_envs_per_worker=3, **settings).evaluate()
    assert played["hist_stats"] == {
        "episode_lengths": [1, 2, 4, 1, 2],
        "episode_reward": [1, 3, 10, 1, 3],
    }


@every_algorithm
def test_every_algorithm_learns(build, algorithm):
    trainer = build(algorithm, env=vector(lambda: Identity(EnvConfig())), **quick(algorithm))
    assert reaches(trainer, 10, 10_000)


@every_mode
def test_an_lstm_starts_each_episode_afresh(build, mode):
    trainer = build("ppo", env=vector(Recall, mode), model={"use_lstm": True})
    for _ in range(2):
        rows = trainer.workers.local.sample()[0]["default_policy"]
        assert ((rows["obs"][:, 2] == 0) == (rows["state_in"] == 0).all(1)).all()
    assert trainer.train()["evaluation"]["episode_len_mean"] == 3


def test_gymnasiums_own_cartpole_sets_the_count_repeats_by_seed_and_is_scored_again(
    build, tmp_path
):
    def trained(**changes):
        trainer = build("ppo", env=make, rollout_fragment_length=None, **changes)
        return trainer, trainer.train()

    def make(_):
        return gym.make_vec("CartPole-v1", 16, max_episode_steps=9)

    with pytest.warns(ConfigWarning, match="num_envs_per_worker has no effect"):
        (one, result), (other, _) = trained(), trained()
    assert one.config["num_envs_per_worker"] == len(result["info"]["return_per_worker"]) == 16
    assert same(weights_of(one), weights_of(other))
    assert evaluate_checkpoint(one.save(tmp_path), 20, env=make)["episode_reward_max"] == 9


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=2),
        spaces.Box(0, 255, (4, 4, 3), np.uint8),
        spaces.Box(-1, 1, ()),
        spaces.Tuple([spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), spaces.MultiBinary([2, 2])]),
        spaces.Dict(z=spaces.Discrete(2), action_mask=spaces.MultiBinary(2), b=spaces.Box(0, 1)),
    ],
    ids=str,
)
def test_a_batch_is_encoded_as_its_rows_would_be(space):
    env = SyncVectorEnv([lambda: Noise({"spaces": (space, spaces.Discrete(2))})] * 3)
    encoder = ObservationEncoder(space)
    expected = [encoder(each.reset(seed=5 + i)[0]) for i, each in enumerate(env.envs)]
    found = VectorBatch(env, space, encoder, None).reset([5, 0, 0], autoreset=True)
    np.testing.assert_array_equal(found, np.array(expected), strict=True)


def test_nested_actions_reach_each_environment(build):
    actions = spaces.Dict(gear=spaces.Discrete(3), throttle=spaces.Box(0, 1))
    env = vector(lambda: Noise({"spaces": (spaces.Discrete(2), actions)}))
    assert build("ppo", env=env).train()["score"] == 4


class Legal(Counter):
    """Only the action that equals the step's parity is legal, and even episodes succeed."""

    def action_masks(self):
        return np.arange(2) == self.obs[1] % 2

    def step(self, action):
        assert self.action_masks()[action]
        return *super().step(action)[:4], {"is_success": self.episode % 2 == 0}


class MaskInInfo(gym.Wrapper):
    def reset(self, **kwargs):
        return self.env.reset(**kwargs)[0], {"action_mask": self.env.action_masks()}

    def step(self, action):
        *step, info = self.env.step(action)
        return *step, info | {"action_mask": self.env.action_masks()}


@every_mode
@pytest.mark.parametrize("wrap", [gym.Wrapper, MaskInInfo])
def test_masks_and_successes(build, mode, wrap):
    result = build("ppo", env=vector(lambda: wrap(Legal({})), mode)).train()
    assert (result["episodes_total"], result["success_rate"], result["score"]) == (12, 0.5, 15)


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_normalizer_inside_or_around_is_replaced(build, is_inside):
    def make(config):
        if is_inside:
            return vector(lambda: gym.wrappers.NormalizeReward(Counter({})))(config)
        normalized = gym.wrappers.vector.NormalizeReward(vector(lambda: Counter({}))(config))
        return gym.wrappers.vector.ClipReward(normalized, -2, 2)

    with pytest.warns(ConfigWarning, match="NormalizeReward is replaced by reward_filter"):
        assert build("ppo", env=make).train()["score"] == 15


@pytest.mark.parametrize("form", ["parts", "none_at_the_end"])
def test_a_mask_takes_the_forms_that_it_has_in_a_single_environment(build, form):
    class Game(Counter):
        action_space = spaces.MultiDiscrete([2, 3])

        def action_masks(self):
            parts = np.array([0, 1]), np.array([1, 0, 0])
            return parts if form == "parts" else None if self.obs[1] == 5 else np.hstack(parts)

        def step(self, action):
            assert action.tolist() == [1, 0]
            return super().step(action)

    assert build("ppo", env=vector(lambda: Game({}))).train()["score"] == 15


def test_spaces_inside_follow_the_seed(build):
    class Dice(Counter):
        def __init__(self):
            super().__init__({})
            self.action_space = spaces.Discrete(99)

        def step(self, action):
            return super().step(action)[0], self.action_space.sample(), True, False, {}

    first, second = (build("ppo", env=vector(Dice)).train()["hist_stats"] for _ in range(2))
    assert first == second


def test_a_multiple_of_the_number_asked_for_is_refused(build):
    with pytest.raises(ConfigError, match="built 8 environments when asked for 4"):
        build("ppo", env=lambda config: SyncVectorEnv([Recall] * 2 * config.num_envs))


def test_a_horizon_cuts_episodes_where_resets_are_ours(build):
    env = vector(lambda: Counter({}), AutoresetMode.DISABLED)
    assert set(build("ppo", env=env, horizon=3).train()["hist_stats"]["episode_reward"]) == {6}


def test_what_needs_single_environments_is_refused(build):
    settings = {"callbacks": EpisodeCallbacks, "batch_mode": "complete_episodes", "horizon": 3}
    with pytest.raises(ConfigError, match=r"^callbacks: .*\nbatch_mode: .*\nhorizon: "):
        build("ppo", env=vector(Recall), **settings)


@pytest.mark.slow
def test_subprocesses_inside_a_remote_worker(build):
    env = counters(AutoresetMode.NEXT_STEP, AsyncVectorEnv)
    result = build("ppo", env=env, num_workers=1, num_envs_per_worker=3).train()
    assert set(result["hist_stats"]["episode_reward"]) == {1, 3, 15}
