import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.toys import Counter, Noise, Pair, Recall
from tests.trainers import CONTINUOUS, UNFILTERED, quick, reaches, same, weights_of
from tune_rl import CheckpointError, EpisodeCallbacks, load_policy, registry
from tune_rl.nn.actions import actions_for
from tune_rl.nn.frame_stack import FrameStack
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.policies.filters import StackFilter

GRID = spaces.Box(0, 255, (12, 12, 2), np.uint8)
WITH_MORE = spaces.Dict(grid=GRID, other=spaces.Box(0, 1, (2,)))


def counters(mode):
    def make():  # Gymnasium keeps a final observation without copying it
        return gym.wrappers.TransformObservation(Counter({"length": 3}), np.copy, None)

    return lambda config: gym.vector.SyncVectorEnv([make] * config.num_envs, autoreset_mode=mode)


def test_a_row_has_each_parts_frames_then_the_actions_then_the_mask():
    parts = {"a": spaces.Box(0, 9, (2,)), "b": spaces.Box(0, 9, (1,))}
    encoder = ObservationEncoder(spaces.Dict(parts | {"action_mask": spaces.MultiBinary(2)}))
    stack = FrameStack(encoder, 2, actions_for(spaces.Discrete(2)))
    first = stack.first(np.float32([[1, 2, 3, 1, 0]]))
    assert first.tolist() == [[1, 2, 1, 2, 3, 3, 0, 0, 0, 0, 1, 0]]
    later = stack.later(first, np.float32([[4, 5, 6, 0, 1]]), np.array([1]))
    assert later.tolist() == [[1, 2, 4, 5, 3, 6, 0, 0, 0, 1, 0, 1]]


def test_the_filter_scales_differences_and_can_be_undone():
    scale = StackFilter(FrameStack(ObservationEncoder(spaces.Box(0, 9, (1,))), 3, None))
    rows = np.float32([[0, 1, 3], [10, 9, 7]])
    filtered = scale(rows, update=True)
    assert scale.moments[1].tolist() == [0, 0, 5]
    assert scale.deviation().tolist() == [1, 2, 2]
    assert filtered.tolist() == [[-1, -1, -1], [1, 1, 1]]
    assert scale.undone(filtered).tolist() == rows.tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"env": Counter, "env_config": {"length": 3}},
        {"env": Counter, "env_config": {"length": 3}, "callbacks": EpisodeCallbacks},
        *({"env": counters(mode)} for mode in gym.vector.AutoresetMode),
    ],
    ids=["single", "general", *map(str, gym.vector.AutoresetMode)],
)
def test_no_stack_crosses_an_episode_or_forgets_at_a_fragments_end(build, settings):
    trainer = build("a2c", frame_stack=3, rollout_fragment_length=4, **settings, **UNFILTERED)
    for _ in range(3):
        batch = trainer.workers.local.sample()[0]["default_policy"]
        for name, shift in (("obs", 0), ("new_obs", 1)):
            episodes, steps = np.moveaxis(batch[name], 2, 0)
            newest = batch["rewards"][:, None] - 1 + shift
            assert (episodes == episodes[:, :1]).all()
            assert np.array_equal(steps, np.maximum(newest + np.arange(-2, 1), 0))


@pytest.mark.parametrize("algorithm", registry.ALGORITHMS)
def test_a_loaded_policy_plays_single_observations_as_evaluation_does(build, tmp_path, algorithm):
    class Fixed(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=3)

    def make(_):
        return Fixed(gym.make("Pendulum-v1" if algorithm in CONTINUOUS else "Acrobot-v1"))

    def shaped(config):  # so that the return tells every action
        return gym.wrappers.TransformReward(env := make(config), lambda _: env.unwrapped.state[0])

    trainer = build(algorithm, env=shaped, frame_stack=3, stack_actions=True, horizon=15)
    score = trainer.train()["score"]
    policy, env = load_policy(trainer.save(tmp_path)), shaped(None)
    obs, state, total = env.reset()[0], policy.initial_state(), 0.0
    for _ in range(15):
        action, state, _ = policy.compute_single_action(obs, state)
        obs, reward, *_ = env.step(action)
        total += reward
    assert total == pytest.approx(score, rel=1e-4)
    with pytest.raises(ValueError, match="stacks frames"):
        policy.compute_single_action(obs)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "pqn"])
def test_three_frames_reach_back_to_a_cue(build, algorithm):
    trainer = build(algorithm, env=Recall, frame_stack=3, **quick(algorithm))
    assert reaches(trainer, 1.0, within=10_000)


def test_each_policy_has_its_own_stack(build):
    policies = {"left": {"config": {"frame_stack": 2}}, "right": None}
    trainer = build("ppo", env=Pair, multiagent={"policies": policies})
    trainer.train()
    widths = [len(weights_of(trainer, name)["encoder.dense.0.weight"]) for name in policies]
    assert widths == [6, 3]


@pytest.mark.parametrize(
    ("space", "algorithm", "workers"),
    [(GRID, "dqn", 0), (GRID, "apex", 0), (WITH_MORE, "apex", 0), (WITH_MORE, "dqn", 1)],
)
def test_replay_and_its_checkpoint_hold_each_frame_once(build, tmp_path, space, algorithm, workers):
    settings = {"env": Noise, "env_config": {"spaces": (space, spaces.Discrete(2))}}
    settings |= {"frame_stack": 4, "rollout_fragment_length": 3, "num_workers": workers}
    trainer = build(algorithm, **settings)
    trainer.train()
    layout, replay = trainer.get_policy().row_layout, trainer.optimizer.store
    frame_bytes = layout.frame.size * layout.dtype.itemsize
    # An episode of four steps has five frames.
    room = len(replay.buffers["default_policy"]) * (1.35 * frame_bytes + 120)
    assert replay.nbytes() < room
    trainer.save(tmp_path)
    assert next(tmp_path.rglob("*replay*")).stat().st_size < room + 1000
    restored = build(algorithm, **settings | {"num_workers": 0})
    restored.restore(tmp_path)
    assert same(
        *(each.optimizer.store.contents()["default_policy"] for each in (trainer, restored))
    )
    assert restored.optimizer.store.nbytes() == replay.nbytes()


@pytest.mark.parametrize("actions", [False, True])
@pytest.mark.parametrize("space", [GRID, WITH_MORE], ids=["Box", "Dict"])
def test_shared_frames_give_the_updates_of_whole_rows(build, space, actions):
    settings = {"env": Noise, "env_config": {"spaces": (space, spaces.Discrete(2))}}
    settings |= {"frame_stack": 3, "stack_actions": actions}
    weights = []
    for is_compressed in (False, True):
        trainer = build("dqn", compress_observations=is_compressed, **settings)
        trainer.train()
        weights.append(weights_of(trainer))
    assert same(*weights)


def test_a_checkpoint_with_another_stack_is_refused(build, tmp_path):
    build("ppo", frame_stack=2).save(tmp_path)
    with pytest.raises(CheckpointError, match="frame_stack 2, but this trainer's is 1"):
        build("ppo").restore(tmp_path)
