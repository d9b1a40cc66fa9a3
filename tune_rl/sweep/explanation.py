"""Finds out by experiment which parts of a sweep's recommendation matter."""

import sys
from collections.abc import Sequence
from typing import Any

from tune_rl.config.ranges import positive_steps
from tune_rl.errors import ConfigError
from tune_rl.records.history import Sweep
from tune_rl.records.roles import BUDGETED
from tune_rl.records.standings import best_trial
from tune_rl.search.strategy.explaining import DEFAULT_BUDGET, winners_steps_to_learn
from tune_rl.sweep.adopting import adopt
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import MAX_TRIALS
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.running import Folder, run_request, top_trials

_MAX_COST = 4


def explain_sweep(
    folder: Folder,
    *,
    budget: float = DEFAULT_BUDGET,
    keys: str | Sequence[str] | None = None,
    timesteps: int | None = None,
    imports: Sequence[Folder] = (),
    address: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Varies the recommended config's keys in one experiment, and measures their effects.

    Args:
        folder: That of a sweep with a finished trial, or of a `tune.run` of these trainers.
        budget: All steps, evaluation included, in units of a run's length. A later call with a
            larger one reuses the runs of this one.
        keys: What to change, as in `["lr", "lr_schedule"]`. Default: the peak rate, the schedule,
            exploration, and then whatever else differs from the default config.
        timesteps: The runs' length, after a search for the best policy. Default: as long as its
            winner took to learn most of the task, up to four times that search's cost.
        imports: The new places of the sweep's Python files, if they have moved.
        address: Of a Ray cluster to join.
        progress: Whether to show the runs as they go.

    Returns:
        What summary.json holds. `effects` and `responses` have the figures, and `explanation` the
        words.

    Raises:
        ConfigError: No trial has finished, the budget is too small, or a key cannot be changed.
    """
    if not 1 <= budget <= MAX_TRIALS:
        raise ConfigError(f"budget: must be from 1 to {MAX_TRIALS:,}, not {budget}.")
    names = [key.strip() for key in (keys.split(",") if isinstance(keys, str) else keys or ())]
    if keys is not None and not any(names):
        raise ConfigError("keys: names no key. Leave it out to change them all.")
    with SweepFolder.open(folder, adopt(folder, imports)) as opened:
        sweep = opened.read()
        if timesteps is not None and not opened.plan.long_run:
            raise ConfigError("timesteps: this sweep's configs are for a length of their own.")
        [best] = top_trials(sweep, 1)
        if opened.plan.long_run:  # whose best policy may be that of a paused run
            best = best_trial(sweep) or best
        length = _default_length(sweep, opened.plan) if timesteps is None else timesteps
        opened.request = {
            "stage": "explain",
            "budget": budget,
            "config": best.role.config_name,
            "keys": list(filter(None, names)),
            "timesteps": positive_steps("timesteps", length),
        }
        if progress:
            print(f"Cost: up to {budget:g} runs of {length:,} steps.", file=sys.stderr)
        run_request(opened, address, progress)
        return opened.write_outcome()


def _default_length(sweep: Sweep, plan: Plan) -> int:
    """After a search that chose its run length, as long as its winner took to learn the task.

    At the default budget, that is to cost from one to `_MAX_COST` times the search.
    """
    if not plan.long_run:
        return plan.settings.timesteps
    spent = sum(
        trial.steps_spent for trial in sweep.trials.values() if trial.role.stage in BUDGETED
    )
    affordable = spent / DEFAULT_BUDGET
    needed = max(winners_steps_to_learn(sweep), affordable)
    steps = max(int(min(needed, _MAX_COST * affordable)), 1)
    return int(steps - steps % 10 ** max(len(str(steps)) - 2, 0))
