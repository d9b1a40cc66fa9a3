import gymnasium as gym
import numpy as np
import pytest

from tests.trainers import reaches
from tune_rl import load_policy
from tune_rl.migrations import checkpoint_arrays
from tune_rl.policies.filters import ObservationFilter, RewardFilter

ROWS = np.random.default_rng(0).normal(300, 2, (400, 1)).astype(np.float32)


def merged_from_workers(parts):
    driver = ObservationFilter(1)
    for part in parts:
        worker = ObservationFilter(1)
        worker.observe(part)
        driver.merge(worker.take_delta())
    return driver


@pytest.mark.parametrize("count", [3, 20, 40, 400])
def test_merged_moments_are_those_of_all_rows(count):
    rows = ROWS[:count]
    found = merged_from_workers(np.array_split(rows, 3)).moments.ravel()
    assert found == pytest.approx([count, rows.mean(dtype=float), count * rows.var(dtype=float)])


@pytest.mark.parametrize("workers", [1, 100])
@pytest.mark.parametrize("places", [[0], [1], [200], [0, 1, 2, 399]])
@pytest.mark.parametrize("outlier", [1e6, 0, -3e38])
def test_outlying_observations_do_not_change_the_scale(outlier, places, workers):
    rows = ROWS.copy()
    rows[places] = outlier
    scale = merged_from_workers(np.array_split(rows, workers))
    assert scale(ROWS) == pytest.approx((ROWS - ROWS.mean()) / ROWS.std(), abs=0.05)


def test_a_lasting_change_is_no_outlier():
    scale = merged_from_workers([ROWS, ROWS + 1e4])
    assert scale.deviation() == pytest.approx(5000, rel=1e-3)


def test_an_entry_counts_from_its_first_change_and_not_before():
    scale = ObservationFilter(2)
    scale.observe(np.float32([[0, 1]] * 200))
    assert scale(np.float32([[1, 1.001]])).tolist() == [[0, 0]]
    scale.observe(np.float32([[1, 1]]))
    assert scale(np.float32([[1, 1]])).tolist() == [[10, 0]]
    assert scale.undone(np.float32([[0, 0]]))[0, 1] == 1


def test_the_moments_of_an_earlier_release_scale_a_constant_entry_as_they_did():
    saved = {"filters/observation": np.array([[50.0, 50.0], [3.0, 1.0], [200.0, 0.0]])}
    scale = ObservationFilter(2)
    scale.replace_summary(checkpoint_arrays(saved, 2)["summaries/observation"])
    assert scale(np.float32([[4, 1.001], [3, 1]])).tolist() == [[0.5, 10], [0, 0]]


def test_observations_are_standardised_and_clipped_but_a_mask_and_nan_stay():
    scale = ObservationFilter(1)
    assert scale(np.float32([[1, 7], [5, 8]]), update=True).tolist() == [[-1, 7], [1, 8]]
    found = scale(np.float32([[4, 0], [99, 0], [-99, 0], [np.nan, 0]]), update=False)
    np.testing.assert_array_equal(found[:, 0], [0.5, 10, -10, np.nan])
    with pytest.raises(ValueError, match="2 entries, too few"):
        ObservationFilter(3)(found, update=False)


def test_a_worker_keeps_what_it_has_not_yet_reported():
    driver, worker = ObservationFilter(1), ObservationFilter(1)
    worker(np.float32([[1], [3]]), update=True)
    driver.merge(worker.take_delta())
    worker(np.float32([[5]]), update=True)
    worker.set_summary(driver.summary)
    driver.merge(worker.take_delta())
    assert worker.moments.ravel().tolist() == driver.moments.ravel().tolist() == [3, 3, 8]


def observe(scale, rewards, ends=False, gamma=0.5):
    no = np.zeros(len(rewards), bool)
    flags = {"terminateds": no | ends, "truncateds": no, "streams": no.astype(int)}
    scale.observe_returns({"rewards": np.float32(rewards), **flags}, gamma)
    return scale


def scaled(*rewards, ends=False):
    return observe(RewardFilter(), rewards, ends)(np.float32(rewards))


@pytest.mark.parametrize("fragment", [1, 50])
@pytest.mark.parametrize("place", [0, 1, 700])
@pytest.mark.parametrize("usual", [[1, 0, -1, 0], [0] * 19 + [1]])
def test_an_outlying_reward_hardly_changes_the_scale(usual, place, fragment):
    rewards = np.resize(np.float32(usual), 20_000)
    expected = observe(RewardFilter(), rewards)(np.float32([1]))
    rewards[place], driver, worker = -1e8, RewardFilter(), RewardFilter()
    for part in rewards.reshape(-1, fragment):
        driver.merge(observe(worker, part).take_delta())
    for scale in (driver, worker):
        assert expected / 5 < scale(np.float32([1])) <= expected
        assert scale(np.float32([-1e8])) == -5


@pytest.mark.parametrize("odds", [200, 5000])
def test_a_rare_loss_that_recurs_counts_in_full(odds):
    found = scaled(*([1] * odds + [-2 * odds]) * 5, ends=True)
    assert found[-1] / found[0] == pytest.approx(-2 * odds)


@pytest.mark.parametrize("step_cost", [0, 0.001])
def test_the_first_reward_of_a_sparse_task_counts(step_cost):
    found = scaled(*[-step_cost] * 20_000, 100)
    assert found[-1] == 5
    assert -1.5 < found[0] <= 0


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_rewards_are_scaled_by_the_deviation_of_returns_and_clipped(unit):
    assert scaled(2 * unit, 5 * unit) == pytest.approx([1, 2.5])  # returns 2 and 6
    assert scaled(*[0] * 99, -unit)[-1] == -5
    assert scaled(0, 0).tolist() == [0, 0]


def test_rewards_that_hardly_differ_are_not_all_clipped():
    assert scaled(999, 1001, ends=True) == pytest.approx([999 / 250, 1001 / 250])


def test_tiny_observations_are_standardised_and_rounding_errors_are_not():
    scale = ObservationFilter(3)
    found = scale(np.float32([[1e-9, 1e-16, 7], [3e-9, -1e-16, 7]]), update=True)
    np.testing.assert_allclose(found, [[-1, 0, 0], [1, 0, 0]], atol=0.02)


def test_undoing_the_filter_leaves_pixels_and_a_mask():
    scale = ObservationFilter(2)
    scale.pixels = (slice(1, 2),)
    scale(np.float32([[1, 0, 1], [5, 200, 0]]), update=True)  # a mean of 3, a deviation of 2
    assert scale.undone(np.float32([[0.5, 90, 1]])).tolist() == [[4, 90, 1]]


class Sign(gym.Env):
    """Pays 1 for naming the sign of the observation, ten times. One training step has a glitch."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config):
        self.config, self.steps = config, 0
        is_hit = not config.in_evaluation and config.vector_index == 0
        self.glitch_step = config.get("at") if is_hit else None

    def show(self):
        self.value = self.np_random.uniform(-1, 1)
        glitch = self.config if self.steps == self.glitch_step else {}
        return np.float32([glitch.get("obs", self.value), self.config.get("setting", 1)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        glitch = self.config if self.steps == self.glitch_step else {}
        reward = glitch.get("reward", float(action == (self.value > 0)))
        self.time, self.steps = self.time + 1, self.steps + 1
        return self.show(), reward, self.time == 10, False, {}


QUICK = {"lr": 0.003, "gamma": 0.5, "evaluation_duration": 20, "timesteps_per_iteration": 1024}


@pytest.mark.parametrize("algorithm", ["ppo", "impala", "dqn", "rainbow", "pqn"])
@pytest.mark.parametrize("glitch", [{"obs": 1e6}, {"reward": -1e8}])
@pytest.mark.parametrize("step", [0, 53])
def test_one_absurd_number_does_not_end_learning(build, algorithm, glitch, step):
    trainer = build(algorithm, env=Sign, env_config={"at": step, **glitch}, **QUICK)
    assert reaches(trainer, 9.3, within=20_000)


def test_a_remote_worker_s_outliers_do_not_end_learning(build):
    glitch = {"at": 0, "obs": 1e6, "reward": -1e8}
    trainer = build("ppo", env=Sign, env_config=glitch, num_workers=1, **QUICK)
    assert reaches(trainer, 9.3, within=20_000)


def test_an_entry_that_was_constant_in_training_may_differ_in_evaluation(build):
    other = {"env_config": {"setting": 1.001}}
    assert reaches(build("dqn", env=Sign, evaluation_config=other, **QUICK), 9.3, within=20_000)


class Lamps(Sign):
    observation_space = gym.spaces.Box(0, 1, (2,), bool)

    def show(self):
        return super().show() > 0


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_booleans_can_be_filtered(build, tmp_path, algorithm):
    trainer = build(algorithm, env=Lamps, observation_filter="MeanStdFilter", **QUICK)
    assert reaches(trainer, 10, within=20_000)
    policy = load_policy(trainer.save(tmp_path))
    assert [policy.compute_single_action(np.array([on, True])) for on in (False, True)] == [0, 1]
