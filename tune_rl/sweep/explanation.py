"""Finds out by experiment which parts of a sweep's recommendation matter."""

from collections.abc import Sequence
from typing import Any

from tune_rl.errors import ConfigError
from tune_rl.search.strategy.explaining import DEFAULT_BUDGET
from tune_rl.sweep.adopting import adopt
from tune_rl.sweep.file.settings import MAX_TRIALS
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.running import Folder, run_request, top_trials


def explain_sweep(
    folder: Folder,
    *,
    budget: float = DEFAULT_BUDGET,
    keys: str | Sequence[str] | None = None,
    imports: Sequence[Folder] = (),
    address: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Varies the recommended config's keys in one experiment, and measures their effects.

    Args:
        folder: That of a sweep with a finished trial, or of a `tune.run` of these trainers.
        budget: All steps, evaluation included, in units of the sweep's `timesteps`. A later call
            with a larger one reuses the runs of this one.
        keys: What to change, as in `["lr", "lr_schedule"]`. Default: the peak rate, the schedule,
            exploration, and then whatever else differs from the default config.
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
        [best] = top_trials(opened.read(), 1)
        request = {"config": best.role.config_name, "keys": list(filter(None, names))}
        opened.request = {"stage": "explain", "budget": budget, **request}
        run_request(opened, address, progress)
        return opened.write_outcome()
