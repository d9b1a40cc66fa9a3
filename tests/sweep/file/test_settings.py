import json

import pytest

from tune_rl import ConfigError
from tune_rl.config.ranges import Range
from tune_rl.sweep.file.settings import SweepSettings, errors_in
from tune_rl.sweep.file.syntax import read_data

CLEAN = """\
algorithm: apex
env: CartPole-v1
timesteps: 100000
scheduler:
  type: asha
config:
  model:
    fcnet_hiddens: [64, 64]
space:
  lr: {loguniform: [0.0001, 0.003]}
  lr_schedule:
    shape: {choice: [linear, cosine]}
  n_step: {randint: [1, 5]}
"""
HEAD = "algorithm: apex\nenv: CartPole-v1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="sweep.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with errors_in(tmp_path / name):
            return SweepSettings.parse(read_data(tmp_path / name))

    return read


def test_a_clean_file(read):
    settings = read(CLEAN)
    assert (settings.timesteps, settings.total_trials, settings.scheduler.type) == (1e5, 16, "asha")
    assert settings.config == {"model": {"fcnet_hiddens": [64, 64]}}
    assert settings.space == {
        "lr": Range("loguniform", (1e-4, 3e-3)),
        "lr_schedule.shape": Range("choice", ("linear", "cosine")),
        "n_step": Range("randint", (1, 5)),
    }
    assert SweepSettings.parse(json.loads(json.dumps(settings.to_dict()))) == settings


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("0.0001", "1e-4"),
        ("0.0001", "1E-04"),
        ("0.0001", ".0001"),
        ("0.0001", '"1e-4"'),
        ("100000", "100_000"),
        ("100000", "1e5"),
        ("100000", "'100000'"),
        ("100000", "0100000"),
        ("[1, 5]", "[1.0, '5']"),
        ("[64, 64]", "[64,64]"),
        ("[64, 64]", "[&width 64, *width]"),
        ("apex", "APEX"),
        ("apex", "Ape-X"),
        ("scheduler:\n  type: asha", "scheduler: ASHA"),
        ("scheduler:\n  type: asha", "scheduler.type: asha"),
        ("lr_schedule:\n    shape", "lr_schedule.shape"),
        ("model:\n    fcnet_hiddens", "model.fcnet_hiddens"),
        ("loguniform", "log_uniform"),
        ("algorithm", "\N{BYTE ORDER MARK}algorithm"),
        ("algorithm", "---\n# mine\nseed:\nalgorithm"),
        ("\n", "\r\n"),
    ],
)
def test_files_as_people_type_them_mean_the_same(read, clean, typed):
    assert read(CLEAN.replace(clean, typed)) == read(CLEAN)


def test_json_yml_and_utf_16_mean_the_same(read):
    settings = read(CLEAN)
    as_json = json.dumps(settings.to_dict(), indent="\t")
    assert read("\N{BYTE ORDER MARK}" + as_json, "sweep.JSON") == settings
    assert read(CLEAN.encode("utf-16"), "sweep.yml") == settings


def test_keys_of_env_config_are_left_alone(read):
    settings = read(HEAD + "config: {env_config: {a.b: '1', rate: 1e-3}}")
    assert settings.config == {"env_config": {"a.b": "1", "rate": 0.001}}


def test_a_grid_that_is_left_in_config_is_searched(read):
    settings = read(HEAD + "config: {env_config: {level: {grid_search: [1, 2]}, size: 3}}")
    assert settings.config == {"env_config": {"size": 3}}
    assert settings.space == {"env_config.level": Range("grid", (1, 2))}


def test_a_grid_multiplies_trials(read):
    space = "space: {lr: {grid: [1, 2, 3]}, n_step: {grid_search: [1, 2]}}"
    assert read(HEAD + space).total_trials == 6
    assert read(HEAD + "trials: 2\n" + space).total_trials == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "seed: duplicate key on line 4"),
        ("config: {a.b: 1, a: {b: 2}}", "config.a.b: duplicate key"),
        ("config:\n\tlr: 1", r"line 4 \('lr: 1'\): holds a tab"),
        ("space: {lr: {uniform: [2, 1]}}", r"space.lr: .* reversed. Write \[1, 2\]"),
        ("space: {lr: {uniform: [1, 1]}}", "space.lr: .* empty"),
        ("space: {lr: {loguniform: [0, 1]}}", "space.lr: a log range must start above 0"),
        ("space: {lr: {uniform: [0, .inf]}}", "space.lr: uniform takes two numbers"),
        ("space: {n_step: {randint: [1.5, 3]}}", "space.n_step: randint takes whole numbers"),
        ("config:\n  lr: 0,001", "config.lr: '0,001' holds a comma"),
        ("config: {lr: 0,5}", "config.lr: '0,5' on line 3 looks like a decimal comma"),
        ("space: {lr: {choice: [0,1, 0,5]}}", "space.lr.choice: .* decimal comma"),
        ("space: {lr: {choice: [0,001]}}", "space.lr.choice: .* decimal comma"),
        ("space: {lr: {uniform: [0,1,0,5]}}", "space.lr: .* decimal comma"),
        ("timesteps: 100,000", "timesteps: '100,000' holds a comma"),
        ("timesteps: 10.5", "timesteps: should be a valid integer"),
        ("env_config: {size: 5}", "env_config: is a config key, so it goes under `config`"),
        ("timestep: 5", "timestep: unknown key. Did you mean 'timesteps'"),
        ("scheduler: {type: pbt, intervall: 5}", "scheduler.intervall: .* 'interval'"),
        ("scheduler: {type: asha, interval: 5}", "scheduler: interval has no effect"),
        ("scheduler: hyperband", "scheduler.type: should be 'none', 'asha'"),
        ("space: {lr: {loguniforn: [1, 2]}}", "space.lr.loguniforn: .* Did you mean 'loguniform'"),
        ("space: {lr: [1, 2]}", "space.lr: a list needs a kind of range"),
        ("space: {lr: {grid: [1], choice: [2]}}", "space.lr: takes one kind"),
        ("config: {lr: 1}\nspace: {lr: {grid: [2]}}", "space.lr: is also fixed in config"),
        ("searcher: optuna\nspace: {lr: {grid: [2]}}", "space.lr: a grid needs"),
        ("searcher: optuna\nscheduler: pbt", "searcher: pbt does its own search"),
        ("config: [1]", "config: "),
        ("config: {lr: 1", "line .* not valid YAML"),
        ("config: " + "[" * 5000, "nested deeper than the limit of 20"),
        ("config: &a {b: *a}", "nested deeper than the limit of 20"),
        ("config: {" + "a." * 5000 + "b: 1}", "limit of 20|not valid YAML"),
        ("#" * 100_000, "larger than the limit of 100,000 bytes"),
        ("trials: 1e9", "trials: .* limit of 10,000"),
        (
            "space:\n" + "".join(f"  k{i}: {{grid: [1, 2, 3]}}\n" for i in range(99)),
            "space: the grid makes more than the limit",
        ),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)),
            "aliases expand to over the limit",
        ),
    ],
    ids=lambda value: value[:40],
)
def test_an_error_names_the_file_the_key_and_the_cause(read, text, message):
    with pytest.raises(ConfigError, match=rf"sweep\.yaml: .*(?:{message})"):
        read(HEAD + text)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "", "must hold keys and values"),
        ("a.yaml", "algorithm: ppo", "env: is required"),
        ("a.yaml", HEAD.encode() + b"name: caf\xe9", "line 3: not UTF-8"),
        ("a.json", '{"config": {"lr": 1, "lr": 2}}', "config.lr: duplicate key"),
        ("a.json", '{"seed": 1,\n}', "line .* not valid JSON"),
        ("a.json", "[" * 90_000, "nested deeper"),
        ("a.json", '{"' + "a." * 5000 + 'b": 1}', "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_that_are_no_sweep(read, name, content, message):
    with pytest.raises(ConfigError, match=f"{name}: .*{message}"):
        read(content, name)


def test_no_tag_runs_code(read, tmp_path):
    with pytest.raises(ConfigError, match=r"tag .* is not allowed"):
        read(HEAD + f"name: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    assert not (tmp_path / "made").exists()
