import functools

import pytest

from tune_rl import ConfigError
from tune_rl.algorithms.lookup import config_class
from tune_rl.records.labels import label_of
from tune_rl.registry import ALGORITHMS
from tune_rl.schedules import schedule_value
from tune_rl.search.space.changing import BaseConfig
from tune_rl.search.space.factors import factors_of
from tune_rl.sweep.file.reading import read_plan

STEPS = 10_000


def search_with(algorithm, **settings):
    env = "Pendulum-v1" if algorithm in ("sac", "td3", "apex_td3") else "CartPole-v1"
    sweep = {"algorithm": algorithm, "env": env, "timesteps": STEPS, **settings}
    return read_plan(sweep, {}).searches[algorithm]


search_of = functools.cache(search_with)


def parsed(search, values):
    return config_class(search.algorithm).parse(search.config_for(values), warn=False)


def labels(questions, key):
    return {c.label for factor in questions.factors if factor.key == key for c in factor.changes}


def by_label(questions):
    """Each change's values, by the words of its label."""
    return {c.label.partition(" (")[0]: questions.values_with([c]) for c in questions.changes}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("is_default", [True, False])
def test_each_change_alters_its_own_key_alone(algorithm, is_default):
    search = search_of(algorithm)
    values = {} if is_default else search.repaired(search.portfolio[0])
    questions, kept = factors_of(BaseConfig(search, values)), parsed(search, values)
    keys = {factor.key for factor in questions.factors}
    assert {"lr", "lr_schedule"} <= keys
    assert bool(keys - {"lr", "lr_schedule", "exploration_config"}) != is_default
    for factor in questions.factors:
        for change in factor.changes:
            config = parsed(search, change.apply(values))
            assert len(config.warnings()) <= len(kept.warnings())
            differing = {key for key, value in config.to_dict().items() if value != kept[key]}
            assert differing == {factor.key.partition(".")[0]}, change.label


def test_changes_combine():
    search = search_of("apex")
    keys = ["lr", "lr_schedule", "exploration_config", "timesteps"]
    questions = factors_of(BaseConfig(search, {"lr": 0.001}), keys)
    wanted = ("three times", "a linear", "one constant", "raising the highest epsilon to 0.63")
    made = [c for c in questions.changes if c.label.startswith((*wanted, "holding", "half"))]
    config = parsed(search, questions.values_with(made))
    assert applied(config, 0) == (0.003, [pytest.approx(0.1**0.5)] * 8)
    assert applied(config, STEPS // 2)[0] == pytest.approx(0.00003)
    assert config.exploration_config.hold == 100


@pytest.mark.parametrize("algorithm", ["dqn", "apex", "td3"])
@pytest.mark.parametrize(("runs", "rates", "epsilons"), [(25, 3, 2), (60, 4, 3)])
def test_a_budget_has_both_curves_and_the_schedule(algorithm, runs, rates, epsilons):
    questions = factors_of(BaseConfig(search_of(algorithm), {})).limited_to(runs, least=4)
    sizes = {factor.part or factor.key: len(factor.changes) for factor in questions.factors}
    assert (sizes["lr"], sizes["final_epsilon" if algorithm == "dqn" else "base"]) == (
        rates,
        epsilons,
    )
    assert sizes["lr_schedule"] >= 1


def applied(config, step):
    section = getattr(config, "exploration_config", None)
    epsilons = section and section.epsilons_at(config.num_sampling_envs, step).tolist()
    return schedule_value(config.lr_schedule, config.lr, step), epsilons


def test_ape_x_is_asked_about_each_kind_of_distribution():
    values = {"exploration_config.base": 0.8, "exploration_config.schedule.final_scale": 0.1}
    assert labels(factors_of(BaseConfig(search_of("apex"), values)), "exploration_config") == {
        *("the usual ladder", "one constant epsilon", "the adaptive distribution"),
        *("holding actions", "no decay of the epsilons", "lowering the highest epsilon to 0.64"),
        *("raising the highest epsilon to 0.89", "raising the highest epsilon to 0.95"),
    }


def test_the_peak_of_a_list_of_points_is_scaled_and_kept():
    search = search_with("ppo", config={"lr_schedule": [[0, 0.0], [100, 0.003], [STEPS, 0.0]]})
    changes = by_label(factors_of(BaseConfig(search, {})))
    assert applied(parsed(search, changes["a third of it"]), 100)[0] == pytest.approx(0.001)
    assert applied(parsed(search, changes["a constant rate"]), 0)[0] == 0.003


@pytest.mark.parametrize(
    ("algorithm", "values", "steps"),
    [
        ("ppo", {"train_batch_size": 128}, 500),
        ("ppo", {"train_batch_size": 1024}, 2048),
        ("dqn", {"learning_starts": 1000}, 2000),
        ("dqn", {"learning_starts": 4000}, 5000),
    ],
)
def test_a_warm_up_outlasts_the_wait_for_the_first_update(algorithm, values, steps):
    changes = factors_of(BaseConfig(search_of(algorithm), values)).changes
    (warm_up,) = (change.tried for change in changes if change.label == "a warm-up")
    assert warm_up["warmup_fraction"] * warm_up["steps"] == pytest.approx(steps)


def test_a_history_of_mutations_is_part_of_what_is_kept():
    search = search_with("ppo", scheduler="pbt", space={"lr": {"loguniform": [1e-4, 1e-2]}})
    history = search.config_for({"lr": 0.002}) | {"config_schedule": [[5000, {"lr": 0.0006}]]}
    questions = factors_of(BaseConfig.of(search, {"lr": 0.009}, history))
    rates = {
        label: [parsed(search, values).at_step(step).lr for step in (0, 6000)]
        for label, values in by_label(questions).items()
    }
    assert rates["three times it"] == pytest.approx([0.006, 0.0018])
    assert rates["a constant rate"] == [0.002, 0.002]


def test_keys_choose_what_is_changed():
    kept = BaseConfig(search_of("ppo"), {"gamma": 0.98, "num_sgd_iter": 20})
    questions = factors_of(kept, ["lr", "gamma"])
    assert [factor.key for factor in questions.factors] == ["lr", "gamma"]
    assert [change.tried for change in questions.factors[1].changes] == [0.99, 0.995, 0.999]
    assert len(questions.limited_to(0, least=2).factors) == 2
    others = factors_of(kept).factors[2:]
    assert {f.key: [c.tried for c in f.changes] for f in others} == {
        "gamma": [0.99],
        "num_sgd_iter": [10],
    }
    with pytest.raises(ConfigError, match="Did you mean 'lr_schedule'"):
        factors_of(kept, ["lr_shedule"])
    with pytest.raises(ConfigError, match="no other values for 'exploration_config'"):
        factors_of(kept, ["exploration_config"])


@pytest.mark.parametrize(
    ("algorithm", "values", "label"),
    [
        ("apex", {"lr": 3e-4, "lr_schedule.shape": "cosine"}, "cosine 3e-4, ladder 0.4"),
        ("dqn", {"exploration_config.hold": 9}, "constant 1e-3, anneal to 0.02 held"),
        ("ppo", {"lr": 0.00125, "lr_schedule.decay_fraction": 0.2}, "late linear 1.3e-3"),
        ("rainbow", {"lr_schedule": [[0, 0.01], [9, 0]]}, "piecewise 1e-2"),
    ],
)
def test_a_config_in_a_few_words(algorithm, values, label):
    assert label_of(parsed(search_of(algorithm), values).to_dict()) == label
