import numpy as np
import pytest
from ray import tune
from ray.tune.search.optuna import OptunaSearch
from ray.tune.search.variant_generator import generate_variants

from tune_rl import ConfigError
from tune_rl._ray.bandit import select_by_bandit
from tune_rl.algorithms.lookup import config_class
from tune_rl.config import ApexConfig, DQNConfig
from tune_rl.config.dicts import look_up, merge, with_values
from tune_rl.config.ranges import Range
from tune_rl.registry import ALGORITHMS
from tune_rl.schedules import schedule_value
from tune_rl.search import default_space, epsilon_space, lr_schedule_space
from tune_rl.search.adapters.domains import inherited_keys, split_space
from tune_rl.search.adapters.mutation import mutate
from tune_rl.search.space.checks import ineffective_ranges

STEPS = 100_000
SPACE = {**lr_schedule_space(steps=STEPS), **epsilon_space(STEPS)}
FIXED, RANGES = split_space(SPACE)


def random_configs(count):
    return [next(generate_variants(SPACE, random_state=seed))[1] for seed in range(count)]


def optuna_configs(count):
    searcher = OptunaSearch(seed=0)
    searcher.set_search_properties("score", "max", SPACE)
    for number in range(count):
        yield merge(with_values({}, FIXED), searcher.suggest(str(number)))
        searcher.on_trial_complete(str(number), {"score": number % 7})


def pbt_configs(count):
    rng = np.random.default_rng(0)
    values = {key: span.at(0.5) for key, span in RANGES.items()}
    for _ in range(count):
        values = mutate(values, RANGES, rng, 0.25)
        yield with_values({}, FIXED | values)


def pb2_configs(count):
    numeric = {key: span for key, span in RANGES.items() if span.is_numeric}
    observations = np.random.default_rng(0).random((12, len(numeric) + 3)).tolist()
    for config in random_configs(count // 10):
        positions = select_by_bandit(observations, [], 0.5, 0.5)
        pairs = zip(numeric.items(), positions, strict=True)
        yield with_values(config, {key: span.at(position) for (key, span), position in pairs})


@pytest.mark.parametrize("search", [random_configs, optuna_configs, pbt_configs, pb2_configs])
def test_one_space_gives_valid_schedules_under_every_search(search):
    configs = list(search(20))
    assert len({config["lr"] for config in configs}) > 1
    for given in configs:
        config = ApexConfig.parse(given)
        rates = [schedule_value(config.lr_schedule, config.lr, s) for s in (10_000, 50_000, STEPS)]
        assert 1e-4 <= config.lr <= 3e-3
        assert config.lr >= rates[0] >= rates[1] >= rates[2] >= 1e-6


@pytest.mark.parametrize("steps", [None, 10, STEPS])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_key_of_a_default_space_takes_effect_and_can_mutate_or_is_inherited(algorithm, steps):
    fixed, ranges = split_space(default_space(algorithm.upper(), steps))
    assert "lr" in ranges
    assert ("lr_schedule.shape" in ranges) == (steps is not None)
    assert ineffective_ranges(config_class(algorithm), with_values({}, fixed), ranges) == {}
    immutable = {key for key in ranges if not config_class(algorithm).is_mutable(key)}
    assert immutable == inherited_keys(default_space(algorithm, steps))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_default_space_holds_the_default_rate_and_discount(algorithm):
    _, ranges = split_space(default_space(algorithm, STEPS))
    defaults = config_class(algorithm).defaults()
    for key in ("lr", "gamma"):
        assert min(ranges[key].extremes) <= defaults[key] <= max(ranges[key].extremes)


def test_arguments_narrow_fix_or_grid_a_key():
    space = lr_schedule_space(
        1e5, peak=(1e-4, 1e-3), shape=tune.grid_search(["linear", "step"]), warmup_fraction=0
    )
    fixed, ranges = split_space(space)
    assert fixed == {"lr_schedule.steps": 100_000, "lr_schedule.warmup_fraction": 0}
    assert ranges["lr"] == Range("loguniform", (1e-4, 1e-3))
    shapes = [config["lr_schedule"]["shape"] for _, config in generate_variants(space)]
    assert shapes == ["linear", "step"]

    space = default_space("dqn", STEPS, gamma=0.9, n_step=(2, 3), lr_schedule=None, lr=[1, 2])
    fixed, ranges = split_space(space)
    assert (fixed["gamma"], fixed["lr_schedule"]) == (0.9, None)
    assert ranges["n_step"].extremes == (2, 3)
    assert ranges["lr"] == Range("choice", (1, 2))


def test_annealed_epsilon_ends_within_the_trial():
    space = epsilon_space(20_000, annealed=True)
    for seed in range(20):
        config = next(generate_variants(space, random_state=seed))[1]
        assert DQNConfig.parse(config).exploration_config.type == "EpsilonGreedy"
        assert 1000 <= look_up(config, "exploration_config.epsilon_timesteps") <= 10_002


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lr_schedule_space(0), "steps: expected a positive"),
        (lambda: lr_schedule_space(100, peak=(1e-2, 1e-3)), "lr: .* is reversed"),
        (lambda: lr_schedule_space(100, final_scale=(0, 1)), "log range must start above 0"),
        (lambda: lr_schedule_space(100, shape=[]), "takes a list of values"),
        (lambda: epsilon_space(decay=0.5), "decay: takes effect only with `steps`"),
        (lambda: epsilon_space(annealed=True, base=0.4), "base: .* annealed=False"),
        (lambda: default_space("pop"), "Did you mean 'ppo'"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
