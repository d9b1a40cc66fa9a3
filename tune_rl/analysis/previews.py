"""What a config or a search space would do, before anything runs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tune_rl.analysis.drawing import BLUE, STEPS, axes, log_scale
from tune_rl.config.base import AlgorithmConfig
from tune_rl.errors import ConfigError
from tune_rl.policies.exploration import ExplorationConfig
from tune_rl.schedules import schedule_value


class _Previewed(AlgorithmConfig):
    """Takes every kind of schedule and of exploration."""

    exploration_config: ExplorationConfig = ExplorationConfig(type="PerWorkerEpsilonGreedy")

    def check(self) -> None:
        self.exploration_config.check(self.num_sampling_envs)


def preview_schedules(space: Mapping[str, Any], samples: int = 20, ax: Axes | None = None) -> Axes:
    """Draws the learning-rate schedules of a config or a space, before any run.

    Args:
        space: A config, or a space to sample.
        samples: How many samples to draw.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ConfigError: `space` has no `lr_schedule`.
    """
    if not space.get("lr_schedule"):
        raise ConfigError("lr_schedule: there is none to preview.")
    ax = axes(ax, "Learning-rate schedules", STEPS, "learning rate")
    for config in _samples(space, ("lr", "lr_schedule"), samples):
        schedule: Any = config.lr_schedule
        last = schedule[-1][0] if isinstance(schedule, list) else schedule.steps
        steps = np.linspace(0, last, 400)
        rates = [schedule_value(schedule, config.lr, step) for step in steps]
        ax.plot(steps, rates, color=BLUE, alpha=0.6)
    return ax


def preview_epsilons(
    space: Mapping[str, Any], num_envs: int = 8, samples: int = 20, ax: Axes | None = None
) -> Axes:
    """Draws the epsilons of a config or a space, before any run.

    Args:
        space: A config, or a space to sample.
        num_envs: The environments that a distribution is spread over.
        samples: How many samples to draw.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes. They show the starting epsilons, or an annealed epsilon over steps.
    """
    configs = _samples(space, ("exploration_config",), samples, num_envs_per_worker=num_envs)
    sections = [config.exploration_config for config in configs]
    if all(section.type == "EpsilonGreedy" for section in sections):
        ax = axes(ax, "Annealed epsilons", STEPS, "epsilon")
        steps = np.linspace(0, 1.2 * max(section.epsilon_timesteps for section in sections), 400)
        for section in sections:
            epsilons = [section.epsilons_at(1, step)[0] for step in steps]
            ax.plot(steps, epsilons, color=BLUE, alpha=0.6)
        return ax
    ax = axes(ax, "Epsilon distributions", "environment or arm", "epsilon")
    for section in sections:
        unscheduled = section.model_copy(update={"schedule": None})
        ax.plot(unscheduled.epsilons_at(num_envs, 0), "o-", ms=4, color=BLUE, alpha=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    log_scale(ax, "y")
    return ax


def _samples(
    space: Mapping[str, Any], keys: tuple[str, ...], count: int, **fixed: Any
) -> Iterator[Any]:
    """The distinct configs among `count` samples of those keys."""
    rng = np.random.default_rng(0)

    def draw(value: Any) -> Any:
        if isinstance(value, Mapping) and "grid_search" in value:
            return value["grid_search"][rng.integers(len(value["grid_search"]))]
        if isinstance(value, Mapping):
            return {key: draw(item) for key, item in value.items()}
        return value.sample(random_state=rng) if hasattr(value, "sample") else value

    drawn = [draw({key: space[key] for key in keys if key in space}) for _ in range(count)]
    for values in {repr(values): values for values in drawn}.values():
        yield _Previewed.parse({**fixed, **values}, warn=False)
