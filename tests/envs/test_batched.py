import numpy as np
import pytest

from tests.toys import Counter
from tune_rl.envs.batched import EnvLoop
from tune_rl.nn.observations import ObservationEncoder


@pytest.fixture
def envs():
    """Episodes of 1 step, of 2 that end in a time limit, and of 3 that the horizon cuts."""
    settings = [{"length": 1}, {"length": 2, "ending": "truncated"}, {"length": 9}]
    space = Counter.observation_space
    return EnvLoop([*map(Counter, settings)], space, ObservationEncoder(space), 3)


def step(envs, rows):
    obs, rewards = np.full((rows, 2), -1, np.float32), np.empty(rows, np.float32)
    endings = envs.step([0] * rows, obs, rewards)
    return (
        obs.tolist(),
        rewards.tolist(),
        [(i, last.tolist(), *rest) for i, last, *rest, _, _ in endings],
    )


def test_the_step_that_ends_an_episode_starts_the_next_and_keeps_the_last_observation(envs):
    assert envs.reset([0, 1, 2], autoreset=True).tolist() == [[1, 0]] * 3
    assert step(envs, 3) == ([[2, 0], [1, 1], [1, 1]], [1, 1, 1], [(0, [1, 1], True, 1, 1)])
    endings = [(0, [2, 1], True, 1, 1), (1, [1, 2], False, 2, 3)]
    assert step(envs, 3) == ([[3, 0], [2, 0], [1, 2]], [1, 2, 2], endings)
    endings = [(0, [3, 1], True, 1, 1), (2, [1, 3], False, 3, 6)]
    assert step(envs, 3) == ([[4, 0], [2, 1], [2, 0]], [1, 1, 3], endings)


def test_without_autoreset_each_seed_gets_one_episode(envs):
    assert envs.reset([0, 1], autoreset=False).tolist() == [[1, 0]] * 2
    assert step(envs, 2) == ([[-1, -1], [1, 1]], [1, 1], [(0, [1, 1], True, 1, 1)])
    assert step(envs, 1) == ([[-1, -1]], [2], [(1, [1, 2], False, 2, 3)])
    assert envs.reset([0, 1, 2], autoreset=False).tolist() == [[2, 0], [2, 0], [1, 0]]
