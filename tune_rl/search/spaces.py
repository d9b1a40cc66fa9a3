"""Search spaces: nested dicts of scalars, which every Tune searcher and scheduler can handle.

Each argument that names a hyperparameter takes a `(low, high)` tuple (both ends included), a list
of choices, one value to fix it, or any Tune domain or grid.
"""

from typing import Any

from ray import tune

from tune_rl.algorithms.registry import built_in_base, family_module
from tune_rl.config.dicts import flatten, nest
from tune_rl.config.keys import canonical_key
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.policies.exploration import epsilon_ranges, noise_ranges
from tune_rl.search.domains import is_searched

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
    """A space of learning-rate schedules over `steps` environment steps.

    The rate rises to `peak` (the config's `lr`) over the warm-up, then falls along `shape` to
    `peak * final_scale`. Ranges of `peak` and `final_scale` are log-uniform.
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
    """A space of epsilon distributions over the sampling environments, as in Ape-X.

    With `steps`, the whole distribution also shrinks linearly, to `decay` times its start.
    With `annealed=True` it is DQN's single epsilon instead, which falls to `final_epsilon` over
    `epsilon_timesteps`: by default 5% to 50% of `steps`.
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
    return _exploration_space(epsilon_ranges(steps, annealed), arguments, annealed)


def noise_space(
    steps: int | None = None,
    *,
    distribution: Any = None,
    base: Any = None,
    alpha: Any = None,
    decay: Any = None,
) -> dict[str, Any]:
    """As `epsilon_space`, for Ape-X TD3, where an epsilon is the deviation of an actor's noise."""
    values = noise_ranges(None if steps is None else positive_steps("steps", steps))
    arguments = {"distribution": distribution, "base": base, "alpha": alpha, "decay": decay}
    return _exploration_space(values, arguments, annealed=False)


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
    """The hyperparameters most worth searching for `algorithm`. PBT can mutate all of them.

    With `steps`, the space has schedules over that many steps; without, a constant rate.
    Keywords narrow, fix or add config keys: `gamma=0.99`, `**{"lr_schedule.shape": "cosine"}`.
    """
    base = built_in_base(algorithm)
    steps = None if steps is None else positive_steps("steps", steps)
    values = {"lr": (1e-4, 3e-3)} if steps is None else _leaves(lr_schedule_space(steps))
    if base:
        values |= family_module(base, "space").default_ranges(base, steps)
    for key, value in _leaves(ranges).items():
        values = {old: kept for old, kept in values.items() if not old.startswith(f"{key}.")}
        values[canonical_key(key)] = value
    return _space(values)


def positive_steps(name: str, steps: Any) -> int:
    """`steps` as an int, which lets users write 1e5."""
    try:
        if steps >= 1 and steps == int(steps) and not isinstance(steps, bool):
            return int(steps)
    except (TypeError, OverflowError):
        pass
    raise ConfigError(f"{name}: expected a positive whole number of steps, not {steps!r}.")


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
