import pytest

from tune_rl.policies.exploration import ExplorationConfig
from tune_rl.schedules import schedule_value


def test_points_are_joined_by_lines_and_the_ends_are_held():
    points = [[10, 0.2], [20, 0.1], [40, 0.3]]
    values = [schedule_value(points, 99, step) for step in (0, 10, 15, 20, 25, 40, 1e9)]
    assert values == pytest.approx([0.2, 0.2, 0.15, 0.1, 0.15, 0.3, 0.3])


@pytest.mark.parametrize(
    ("shape", "a_quarter_down", "three_quarters_down", "end"),
    [
        ("constant", 1, 1, 1),
        ("linear", 0.78125, 0.34375, 0.125),
        ("cosine", 0.871859, 0.253141, 0.125),
        ("exponential", 0.594604, 0.210224, 0.125),
        ("step", 1, 0.25, 0.125),
    ],
)
def test_a_shape_warms_up_falls_and_stays(shape, a_quarter_down, three_quarters_down, end):
    schedule = {"shape": shape, "steps": 100, "warmup_fraction": 0.2, "final_scale": 0.125}
    scales = [schedule_value(schedule, 2, step) / 2 for step in (0, 5, 20, 40, 80, 100, 500)]
    assert scales == pytest.approx(
        [0, 0.25, 1, a_quarter_down, three_quarters_down, end, end], rel=1e-5
    )


@pytest.mark.parametrize(
    ("settings", "count", "expected"),
    [
        ({}, 3, [0.4, 0.016190862, 0.00065536]),
        ({}, 1, [0.4]),
        ({"distribution": "linear", "base": 0.5, "alpha": 1}, 3, [0.5, 0.375, 0.25]),
        ({"distribution": "constant", "base": 0.2}, 2, [0.2, 0.2]),
        ({"epsilons": [0.1, 0.9]}, 2, [0.1, 0.9]),
        ({"epsilons": [0.2, 0.8], "schedule": {"steps": 200}}, 2, [0.1, 0.4]),
        ({"epsilons": [0.2, 0.8], "schedule": [[0, 2]]}, 2, [0.4, 1]),
        ({"type": "EpsilonGreedy", "final_epsilon": 0.2, "epsilon_timesteps": 400}, 2, [0.8, 0.8]),
        ({"type": "EpsilonGreedy", "epsilon_timesteps": 0}, 1, [0.02]),
    ],
)
def test_epsilons_at_step_100(settings, count, expected):
    config = ExplorationConfig.model_validate({"type": "PerWorkerEpsilonGreedy", **settings})
    assert config.epsilons_at(count, 100) == pytest.approx(expected)


def test_a_late_decay_holds_the_peak_until_its_last_part():
    schedule = {"steps": 100, "decay_fraction": 0.2, "warmup_fraction": 0.1}
    values = [schedule_value(schedule, 2.0, step) for step in (5, 10, 80, 90, 100, 200)]
    assert values == pytest.approx([1.0, 2.0, 2.0, 1.0, 0.0, 0.0])
