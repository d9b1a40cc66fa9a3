"""Search spaces: nested dicts of scalars, which every Tune searcher and scheduler can handle.

Each argument that names a hyperparameter takes a `(low, high)` tuple (both ends included), a list
of choices, one value to fix it, or any Tune domain or grid.
"""

from typing import Any

from ray import tune

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import flatten, nest
from tune_rl.config.keys import canonical_key
from tune_rl.config.ranges import Range, positive_steps
from tune_rl.errors import ConfigError
from tune_rl.search.adapters.domains import domain_of, is_searched
from tune_rl.search.space.checks import with_schedule_steps
from tune_rl.search.space.priors import search_prior_of

SHAPES = ["constant", "linear", "cosine", "exponential", "step"]

# How a (low, high) tuple is spread, where not uniformly.
_KINDS = {
    "lr": "loguniform",
    "lr_schedule.final_scale": "loguniform",
    "entropy_coeff": "loguniform",
    "n_step": "randint",
    "tau": "loguniform",
    "critic_lr": "loguniform",
    "alpha_lr": "loguniform",
    "initial_alpha": "loguniform",
    "exploration_config.final_epsilon": "loguniform",
    "exploration_config.epsilon_timesteps": "lograndint",
    "exploration_config.schedule.final_scale": "loguniform",
}


def lr_schedule_space(
    steps: int,
    *,
    peak: Any = (1e-4, 3e-3),
    shape: Any = SHAPES,
    warmup_fraction: Any = (0.0, 0.1),
    final_scale: Any = (0.01, 1.0),
) -> dict[str, Any]:
    """A space of learning-rate schedules: a warm-up to a peak, and then a decay.

    Args:
        steps: Where the decay ends.
        peak: The config's `lr`, on a log scale.
        shape: Of the decay. Default: all five.
        warmup_fraction: The share of `steps` over which the rate rises.
        final_scale: The last rate as a share of the peak, on a log scale.

    Returns:
        A space.

    Raises:
        ConfigError: An argument is not a valid range.
    """
    return _space(
        {
            "lr": peak,
            "lr_schedule.steps": positive_steps("steps", steps),
            "lr_schedule.shape": shape,
            "lr_schedule.warmup_fraction": warmup_fraction,
            "lr_schedule.final_scale": final_scale,
        }
    )


def epsilon_space(
    steps: int | None = None,
    *,
    annealed: bool = False,
    distribution: Any = None,
    base: Any = None,
    alpha: Any = None,
    decay: Any = None,
    final_epsilon: Any = None,
    epsilon_timesteps: Any = None,
) -> dict[str, Any]:
    """A space of Ape-X's epsilon distributions, or of DQN's annealed epsilon.

    Args:
        steps: The length of a run.
        annealed: Whether it is for DQN's one falling epsilon, with the last two arguments.
        distribution: Default: `geometric`, `linear` and `constant`.
        base: Default: 0.05 to 0.6.
        alpha: Default: 1 to 8.
        decay: Over `steps`, every epsilon shrinks linearly to this share of its start. Default:
            0.05 to 1, on a log scale.
        final_epsilon: Default: 0.01 to 0.1, on a log scale.
        epsilon_timesteps: Default: 5% to 50% of `steps`, or else 2,000 to 50,000, on a log scale.

    Returns:
        A space.

    Raises:
        ConfigError: An argument is not a valid range.
    """
    if steps is not None:
        steps = positive_steps("steps", steps)
    arguments = {
        "distribution": distribution,
        "base": base,
        "alpha": alpha,
        "decay": decay,
        "final_epsilon": final_epsilon,
        "epsilon_timesteps": epsilon_timesteps,
    }
    return _exploration_space(_epsilon_ranges(steps, annealed), arguments, annealed)


def noise_space(
    steps: int | None = None,
    *,
    distribution: Any = None,
    base: Any = None,
    alpha: Any = None,
    decay: Any = None,
) -> dict[str, Any]:
    """As `epsilon_space`, for Ape-X TD3, where an epsilon is the deviation of the action noise.

    Args:
        steps: The length of a run.
        distribution: How the sizes are spread over the environments.
        base: The largest size.
        alpha: How steeply the sizes fall.
        decay: The share of its start that each size shrinks to, over `steps`.

    Returns:
        A space.

    Raises:
        ConfigError: An argument is not a valid range.
    """
    values = _noise_ranges(None if steps is None else positive_steps("steps", steps))
    arguments = {"distribution": distribution, "base": base, "alpha": alpha, "decay": decay}
    return _exploration_space(values, arguments, annealed=False)


def _epsilon_ranges(steps: int | None, annealed: bool) -> dict[str, Any]:
    """What to search for one annealed epsilon, or for a distribution of them."""
    if not annealed:
        kind = {"exploration_config.type": "PerWorkerEpsilonGreedy"}
        return kind | _distribution_ranges(steps, alpha=(1.0, 8.0))
    lengths = (2_000, 50_000) if steps is None else (steps // 20 + 1, steps // 2 + 2)
    ranges = {"type": "EpsilonGreedy", "final_epsilon": (0.01, 0.1), "epsilon_timesteps": lengths}
    return {f"exploration_config.{name}": value for name, value in ranges.items()}


def _noise_ranges(steps: int | None) -> dict[str, Any]:
    """What to search for a distribution of noise. A tiny deviation would not explore at all."""
    return _distribution_ranges(steps, alpha=(0.5, 3.0))


def _distribution_ranges(steps: int | None, alpha: tuple[float, float]) -> dict[str, Any]:
    ranges: dict[str, Any] = {"distribution": ["geometric", "linear", "constant"]}
    ranges |= {"base": (0.05, 0.6), "alpha": alpha}
    if steps is not None:
        ranges["schedule.final_scale"] = (0.05, 1.0)
        ranges |= {"schedule.shape": "linear", "schedule.steps": steps}
    return {f"exploration_config.{name}": value for name, value in ranges.items()}


def _exploration_space(
    values: dict[str, Any], arguments: dict[str, Any], annealed: bool
) -> dict[str, Any]:
    for name, value in arguments.items():
        if value is None:
            continue
        key = f"exploration_config.{'schedule.final_scale' if name == 'decay' else name}"
        if key not in values:
            needs = "`steps`" if name == "decay" and not annealed else f"annealed={not annealed}"
            raise ConfigError(f"{name}: takes effect only with {needs}.")
        values[key] = value
    return _space(values)


def default_space(algorithm: str, steps: int | None = None, **ranges: Any) -> dict[str, Any]:
    """The space that a sweep searches if it is given none.

    It cannot see your environment. With discrete actions, give PPO, A2C and IMPALA
    `noise_correlation=0, initial_std=1`, since those keys would have no effect. Under PBT and PB2,
    a key that cannot change mid-run is sampled at the start and then inherited from donors.

    Args:
        algorithm: Its name.
        steps: The length of a run. Without it, the space has no schedules, and no sizes that are
            shares of a run.
        **ranges: Config keys to narrow, fix or add. For an added key, a range between two integers
            gives whole numbers.

    Returns:
        A space.

    Raises:
        ConfigError: An argument is not a valid range.
    """
    steps = None if steps is None else positive_steps("steps", steps)
    values: dict[str, Any]
    if prior := search_prior_of(algorithm):
        spans = prior.ranges_for(steps)
        is_mutable = config_class(algorithm).is_mutable
        values = {key: domain_of(span, not is_mutable(key)) for key, span in spans.items()}
        if steps:
            values |= flatten(with_schedule_steps({}, spans, steps)[0])
    else:
        values = {"lr": (1e-4, 3e-3)} if steps is None else _leaves(lr_schedule_space(steps))
    for key, value in _leaves(ranges).items():
        values = {old: kept for old, kept in values.items() if not old.startswith(f"{key}.")}
        values[canonical_key(key)] = value
    return _space(values)


def _leaves(space: dict[str, Any]) -> dict[str, Any]:
    return flatten(space, is_leaf=is_searched)


def _space(values: dict[str, Any]) -> dict[str, Any]:
    return nest({key: _domain(key, value) for key, value in values.items()})


def _domain(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return tune.choice(Range.parse(key, "choice", value).values)
    if not isinstance(value, tuple):
        return value
    if any(isinstance(item, str) for item in value):
        return _domain(key, list(value))
    known = key in _KINDS or key.startswith(("lr_schedule", "exploration", "gamma", "lambda"))
    counts = not known and all(isinstance(item, int) for item in value)
    span = Range.parse(key, _KINDS.get(key, "randint" if counts else "uniform"), value)
    low, high = span.values
    return getattr(tune, span.kind)(low, high + 1 if span.is_integer else high)
