"""The rungs of asynchronous successive halving (Li et al. 2020), over environment steps."""

import math
from collections.abc import Iterable

import numpy as np

from tune_rl.errors import ConfigError


class Rungs:
    """Steps at which a run is compared with those that passed there before it."""

    def __init__(self, steps: Iterable[float], kept_share: float) -> None:
        self.scores: dict[float, dict[str, float]] = {step: {} for step in steps}
        self._kept_share = kept_share

    @classmethod
    def geometric(cls, last: int, first: int | None, factor: float) -> "Rungs":
        first = math.ceil(last / 5) if first is None else first
        if first > last:
            raise ConfigError(f"grace_timesteps: {first:,} is more than a trial's {last:,} steps.")
        if not factor >= 1.1:
            raise ConfigError(f"reduction_factor: must be at least 1.1, not {factor}.")
        steps = (first * factor**k for k in range(int(math.log(last / first, factor)) + 1))
        return cls((step for step in steps if step < last), 1 / factor)

    @property
    def steps(self) -> list[int]:
        return [math.ceil(step) for step in self.scores]

    def enter(self, run_id: str, steps: int, score: float) -> list[float]:
        """Records a score at every rung that it is the run's first to pass, and returns those."""
        if not math.isfinite(score):
            return []
        entered = [s for s, scores in self.scores.items() if s <= steps and run_id not in scores]
        for step in entered:
            self.scores[step][run_id] = score
        return entered

    def is_behind(self, run_id: str, rung: float, fewest_rivals: int = 1) -> bool:
        """A tie is never behind: on a sparse task, most early scores tie."""
        rivals = [score for other, score in self.scores[rung].items() if other != run_id]
        if len(rivals) < fewest_rivals:
            return False
        return bool(self.scores[rung][run_id] < np.quantile(rivals, 1 - self._kept_share))
