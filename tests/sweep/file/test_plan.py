import json
import shutil
import subprocess
import sys

import pytest
from ray import cloudpickle, tune

from tests.sweep.small import small_sweep
from tune_rl import ConfigError, ConfigWarning
from tune_rl.cli import tables
from tune_rl.envs.users_code import Portable
from tune_rl.search import default_space
from tune_rl.sweep import check_sweep
from tune_rl.sweep.file.reading import read_plan

pytestmark = pytest.mark.usefixtures("brief_forecast")

APEX = {"algorithm": "apex", "env": "CartPole-v1"}


def plan(**settings):
    return read_plan(APEX | {"searcher": "random"} | settings, {}).settings


def test_schedules_get_their_length_from_timesteps():
    space = {"lr_schedule.shape": {"choice": ["linear", "cosine"]}}
    searching = read_plan(APEX | {"timesteps": 5000, "space": space, "trials": 2}, {})
    assert searching.typical_config["lr_schedule"] == {"shape": "linear", "steps": 5000}
    assert plan(config={"lr_schedule.steps": 7}).config["lr_schedule"] == {"steps": 7}
    options = plan(space={"lr_schedule": {"choice": [{"shape": "cosine"}, [[0, 1e-3]]]}})
    assert options.ranges["lr_schedule"].values == (
        {"steps": 100_000, "shape": "cosine"},
        [[0, 1e-3]],
    )


def test_the_default_space_leaves_out_what_the_config_fixes_or_makes_pointless():
    assert {"lr", "gamma", "exploration_config.alpha"} <= set(plan().ranges)
    config = {"gamma": 0.9, "lr_schedule": [[0, 1e-3]], "num_workers": 0}
    assert set(plan().ranges) - set(plan(config=config).ranges) == {
        *("gamma", "lr", "lr_schedule.shape", "lr_schedule.final_scale"),
        *("exploration_config.distribution", "exploration_config.alpha"),
    }
    annealed = plan(config={"exploration_config.type": "EpsilonGreedy"})
    assert annealed.config["exploration_config"] == {"type": "EpsilonGreedy"}


def test_quoted_numbers_aliases_and_tunes_domains_give_the_same_plan():
    clean = plan(config={"buffer_size": 10_000}, space={"lr": {"choice": [1e-4, 1e-3]}})
    typed = plan(
        config={"replay_buffer_config": {"capacity": "1e4"}},
        space={"sgd_stepsize": tune.choice(["1e-4", "0.001"])},
    )
    assert json.dumps(typed.to_dict()) == json.dumps(clean.to_dict())


@pytest.mark.parametrize("algorithm", ["apex", "ppo", "sac"])
def test_a_file_with_no_space_searches_the_default_space_under_every_searcher(algorithm):
    sweep = {"algorithm": algorithm, "env": "CartPole-v1" if algorithm == "apex" else "Pendulum-v1"}
    expected = plan(**sweep, space=default_space(algorithm, 100_000)).ranges
    for searcher in ("random", "optuna", "auto"):
        assert read_plan(sweep, {"searcher": searcher}).searches[algorithm].ranges == expected


@pytest.mark.parametrize(
    ("keys", "searcher"),
    [
        ({}, "auto"),
        ({"space": {"lr": {"loguniform": [1e-4, 1e-2]}}}, "auto"),
        ({"trials": 4}, "random"),
        ({"scheduler": "asha"}, "random"),
        ({"space": {"lr": {"grid": [1e-4, 1e-2]}}}, "random"),
        ({"space": {}}, "random"),
        ({"stop": {"score": 100}}, "random"),
    ],
)
def test_a_file_that_does_not_say_how_to_search_gets_auto(keys, searcher):
    assert read_plan(APEX | keys, {}).settings.searcher == searcher


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"config": {"gama": 0.9}}, "config.gama: unknown key. Did you mean 'gamma'"),
        ({"space": {"gama": {"uniform": [0, 1]}}}, "space.gama: unknown key"),
        ({"space": {"gamma": {"uniform": [0.9, 1.1]}}}, "space.gamma: should be less than or"),
        ({"space": {"n_step": {"uniform": [1, 5]}}}, "space.n_step: .* Use randint"),
        ({"space": {"lr_schedule.shape": {"choice": ["linear", "cos"]}}}, "space.lr_schedule.sh"),
        (
            {"config": {"lr_schedule": [[0, 1]]}, "space": {"lr": {"uniform": [0, 1]}}},
            "space.lr: is searched, but would have no effect",
        ),
        (
            {"scheduler": "pbt", "space": {"num_workers": {"choice": [1, 2]}}},
            "num_workers: cannot change",
        ),
        ({"scheduler": {"type": "pbt", "interval": 1e6}}, "scheduler.interval: must be below"),
        ({"config": {"buffer_size": 1e12}}, r"buffer_size: .*\d [GT]i?B"),
        ({"space": {"buffer_size": {"choice": [1e4, 1e12]}}}, r"buffer_size: .*\d [GT]i?B"),
        ({"env": "CartPol-v1"}, "CartPol"),
        ({"space": {"env": {"grid": ["CartPole-v1", "Acrobat-v1"]}}}, "Acrobat"),
        ({"space": {"env": {"choice": ["CartPole-v1"]}}}, "env: belongs at the top"),
        (
            {"space": {"lr": {"grid": [1]}, "sgd_stepsize": {"grid": [2]}}},
            "space.sgd_stepsize: duplicate",
        ),
        (
            {"config": {"sgd_stepsize": 1}, "space": {"lr": {"grid": [2]}}},
            "space.lr: is also fixed in config",
        ),
        ({"space": {"log_level": {"grid": ["INFO"]}}}, "space.log_level: .* no effect"),
        ({"space": {"lr": tune.sample_from(lambda _: 1)}}, "space.lr: tune.sample_from is code"),
        ({"imports": "no_such_package"}, "imports: cannot import no_such_package"),
        ({"metric": "scor"}, "metric: .* Did you mean 'score'"),
        ({"imports": "missing.py"}, "imports: there is no Python file"),
        ({"storage": "s3://me:secret@bucket"}, "storage: would be saved with its secret"),
        ({"tracking": {"mlflo": True}}, "tracking.*mlflo"),
        ({"config": {"before_learn_on_batch": len}}, "config.before_learn_on_batch: .* saved"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        plan(**settings)


def test_an_error_in_the_users_file_gives_its_line(tmp_path):
    (tmp_path / "broken_env.py").write_text("import gymnasium\ngymnasium.nothing\n")
    (tmp_path / "sweep.json").write_text(json.dumps(APEX | {"imports": "broken_env.py"}))
    with pytest.raises(ConfigError, match=r"sweep\.json: imports: .*py, line 2: AttributeError"):
        check_sweep(tmp_path / "sweep.json")


@pytest.mark.parametrize("searcher", ["random", "optuna", "auto"])
def test_tunes_quantised_ranges_give_values_on_their_grids(searcher):
    space = {"gamma": tune.quniform(0.9, 0.98, 0.02), "train_batch_size": tune.qrandint(32, 96, 32)}
    checked = check_sweep(APEX | {"space": space, "searcher": searcher, "trials": 20})
    values = [trial["values"] for trial in checked["trials"] if trial["values"]]
    assert {each["gamma"] for each in values} == {0.9, 0.92, 0.94, 0.96, 0.98}
    assert {each["train_batch_size"] for each in values} == {32, 64, 96}


def test_the_seed_that_is_given_beside_a_file_replaces_one_in_its_config():
    given = read_plan(APEX | {"config": {"seed": 3}}, {"seed": 7})
    assert given.typical_config["seed"] == 7
    assert read_plan(APEX | {"config": {"seed": 3}, "seed": 7}, {}).typical_config["seed"] == 3


@pytest.mark.parametrize(
    ("package", "settings"),
    [
        ("found_by_env", {"env": "found_by_env.tasks:Task"}),
        ("listed", {"env": "in_listed", "imports": "listed.tasks"}),
        ("by_path", {"env": "in_by_path", "imports": ["./by_path", "by_path.tasks"]}),
    ],
)
def test_a_package_beside_the_file_is_found_and_sent_to_workers(tmp_path, package, settings):
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").touch()
    (tmp_path / package / "tasks.py").write_text(
        "import tests.toys, tune_rl\nclass Task(tests.toys.Identity): pass\n"
        f"tune_rl.register_env('in_{package}', Task)"
    )
    (tmp_path / "sweep.json").write_text(json.dumps(APEX | settings))
    assert check_sweep(tmp_path / "sweep.json")["settings"]["imports"][0] == str(tmp_path / package)
    sent = cloudpickle.dumps(Portable(sys.modules[f"{package}.tasks"].Task))
    shutil.rmtree(tmp_path / package)  # as on another node
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).__module__)"
    printed = subprocess.check_output([sys.executable, "-c", code], input=sent)
    assert printed.decode().strip() == f"{package}.tasks"


def test_an_installed_package_is_imported_by_its_name():
    assert plan(imports="colorsys").imports == ["colorsys"]
    assert "colorsys" in sys.modules
    assert "colorsys" not in cloudpickle.list_registry_pickle_by_value()


def test_the_number_of_trials_at_once_counts_gpus():
    checked = check_sweep(small_sweep()) | {"cpus": 16, "gpus": 2}
    checked["bundles"] = [{"CPU": 1, "GPU": 0.5}]
    assert any("; 4 at a time" in line for line in tables.preview(checked) if type(line) is str)


def test_trials_that_would_be_identical_get_a_warning():
    with pytest.warns(ConfigWarning, match="they repeat"):
        plan(trials=2, space={"n_step": {"grid": [1, 2]}})


def test_check_shows_the_schedules_that_trials_would_have():
    config = {"lr_schedule": {"shape": "linear"}, "exploration_config.epsilon_timesteps": 200}
    space = {"lr": {"grid": [0.1, 0.2]}}
    checked = check_sweep(small_sweep(config, space=space, trials=1, scheduler="asha"))
    assert (checked["total_trials"], checked["rungs"]) == (2, [80, 240])
    assert checked["steps"] == [0, 20, 100, 200, 300, 400]
    assert checked["trials"][1]["lr"] == pytest.approx([0.2, 0.19, 0.15, 0.1, 0.05, 0])
    assert checked["trials"][1]["epsilon"][2] == pytest.approx([0.51, 0.51])
    assert checked["bundles"] == [{"CPU": 1}]


def test_a_keyword_takes_tunes_domains_as_the_dict_does():
    space = {"lr": tune.uniform(0.1, 0.2)}
    assert read_plan(small_sweep(), {"space": space}) == read_plan(small_sweep(space=space), {})


def test_a_sweep_is_refused_only_if_the_environment_takes_none_of_its_options():
    def with_choices(*options):
        space = {"env_config.choices": {"grid": list(options)}}
        return small_sweep(env="tests.toys:Identity", space=space, trials=1)

    with pytest.warns(ConfigWarning, match="A trial would fail.*could not be built"):
        assert check_sweep(with_choices(-1, 3))["total_trials"] == 2
    with pytest.raises(ConfigError, match="could not be built"):
        check_sweep(with_choices(-1, -2))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("typo", r"AttributeError.*\n.*small\.py.*in step\n +return self\.observaton$"),
        ("old step", r"env: step\(\) must return .* got 4\)\.$"),
    ],
)
def test_a_check_finds_a_step_that_cannot_work(fault, message):
    with pytest.warns(ConfigWarning, match=message):
        check_sweep(small_sweep({"env_config": {"fault": fault}}))


def test_a_search_in_which_no_trial_would_learn_is_refused():
    with pytest.raises(ConfigError, match="learning_starts: no update comes before step 900"):
        check_sweep(small_sweep({"learning_starts": 900}))
    with pytest.warns(ConfigWarning, match="learning_starts: no update"):
        check_sweep(small_sweep({"learning_starts": 900}, trials=1))
    assert plan(timesteps=5000, space={"learning_starts": {"choice": [9000, 10]}})


def test_a_check_points_out_raw_observations_that_get_no_filter(recwarn):
    sweep = {"algorithm": "ppo", "env": "searches.plant:Kettle"}
    check_sweep(sweep | {"searcher": "auto"})
    assert not [each for each in recwarn if each.category is ConfigWarning]
    with pytest.warns(ConfigWarning, match="far from unit scale"):
        check_sweep(sweep | {"config": {"observation_filter": "NoFilter"}})


@pytest.mark.filterwarnings("error::tune_rl.ConfigWarning")
def test_a_check_of_a_sound_environment_is_silent():
    assert check_sweep(small_sweep())["total_trials"] == 3
