"""The configs that train a policy which can already act, without undoing it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import MISSING, covers, flatten, look_up
from tune_rl.config.ranges import Range
from tune_rl.records.roles import Values
from tune_rl.search.space.algorithm_search import AlgorithmSearch

# A new run begins with these. They would overwrite what a trained policy knows.
_TURNED_OFF = {"random_timesteps": 0, "action_penalty": 0.0, "entropy_coeff": 0.0}
_NOISE = {
    "initial_std": (0.08, 0.5),
    "initial_alpha": (0.003, 0.1),
    "exploration_config.initial_epsilon": (0.02, 0.3),
    "exploration_config.base": (0.03, 0.3),
}
_RATES = (0.1, 1.5)  # as multiples of the default rate
# An actor that climbs a critic soon finds its errors. So it moves far more slowly than the critic.
_RATES_UNDER_A_CRITIC, _N_STEP_UNDER_A_CRITIC = (0.003, 0.2), 5
_WARM_UPS = (0.02, 0.2)  # as shares of a run
_MAX_WARM_UP = 20_000
# Where the configs that are tried first lie in the ranges of the rate, the warm-up and the noise.
_POSITIONS = ((0.6, 0.7, 0.55), (0.2, 0.7, 0.15), (0.9, 0.3, 0.9), (0.7, 0.9, 0.2))


class FineTuning(NamedTuple):
    fixed: Values
    ranges: dict[str, Range]

    @classmethod
    def of(cls, search: AlgorithmSearch, inherited: Values, is_continuous: bool) -> Self:
        """Fine-tuning settings for the keys that the search leaves open and that have an effect."""
        defaults = config_class(search.algorithm).defaults()
        taken, count_ineffective_keys = flatten(search.config), search.count_ineffective_keys({})

        def is_open(key: str) -> bool:
            is_taken = any(covers(key, other) or covers(other, key) for other in taken)
            return not is_taken and look_up(defaults, key) is not MISSING

        def takes_effect(key: str, value: Any) -> bool:
            return (
                is_open(key)
                and search.count_ineffective_keys({key: value}) <= count_ineffective_keys
            )

        steps = min(search.steps, _MAX_WARM_UP / _WARM_UPS[1])
        rates, steady = _RATES, dict(_TURNED_OFF)
        if "critic_lr" in defaults:
            rates = _RATES_UNDER_A_CRITIC
            steady |= {"critic_lr": defaults["lr"], "n_step": _N_STEP_UNDER_A_CRITIC}
        ranges = {
            "lr": Range("loguniform", tuple(defaults["lr"] * each for each in rates)),
            "warmup_timesteps": Range(
                "lograndint", tuple(1 + end + int(_WARM_UPS[end] * steps) for end in (0, 1))
            ),
            **{key: Range("loguniform", ends) for key, ends in _NOISE.items()},
        }
        if not is_continuous:
            del ranges["initial_std"]
        if look_up(defaults, "noisy") is True:  # whose weights explore
            del ranges["exploration_config.initial_epsilon"]
        fixed = {k: v for k, v in steady.items() if v != defaults.get(k) and takes_effect(k, v)}
        fixed |= {key: value for key, value in inherited.items() if is_open(key)}
        return cls(fixed, {k: span for k, span in ranges.items() if takes_effect(k, span.at(0.5))})

    def first_configs(self, ranges: Mapping[str, Range] | None = None) -> Iterator[Values]:
        """`ranges` are the user's own, which replace these."""
        for rate, warm_up, noise in _POSITIONS:
            positions = {"lr": rate, "warmup_timesteps": warm_up}
            spans = {**self.ranges, **(ranges or {})}
            values = {key: span.at(positions.get(key, noise)) for key, span in spans.items()}
            yield self.fixed | {key: _rounded(value) for key, value in values.items()}


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) else value
