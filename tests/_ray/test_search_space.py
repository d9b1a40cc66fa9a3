import pytest
from ray import tune
from ray.tune.search.optuna import OptunaSearch

from tests.tracking.toys import run
from tune_rl._ray.search_space import search_space

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("local_ray")]


class Reader(tune.Callback):
    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.space = search_space(trial)


def space_of(storage, config, **options):
    run(storage, config, [reader := Reader()], stop={"timesteps_total": 100}, **options)
    return reader.space


def test_the_ranges_of_a_run_are_found_and_what_is_no_range_is_left_out(tmp_path):
    config = {
        "lr": tune.loguniform(1e-4, 1.0),
        "a": {"n": tune.qrandint(2, 8, 2), "grid": tune.grid_search([3])},
        "shape": tune.choice(["linear", None]),
        "objects": tune.choice([min, max]),
        "normal": tune.randn(),
        "code": tune.sample_from(lambda _: 1),
        "fixed": 7,
    }
    assert space_of(tmp_path, config) == {
        "lr": {"loguniform": [1e-4, 1.0]},
        "a.n": {"qrandint": [2, 8, 2]},
        "a.grid": {"grid": [3]},
        "shape": {"choice": ["linear", None]},
    }


def test_they_are_found_under_a_searcher_too(tmp_path):
    options = {"search_alg": OptunaSearch(), "metric": "score", "mode": "max"}
    assert space_of(tmp_path, {"lr": tune.uniform(1, 2)}, **options) == {"lr": {"uniform": [1, 2]}}
