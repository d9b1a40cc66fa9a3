"""The configs that `confirm` has compared, side by side. The verdict is the recommendation's."""

import json
import math
from statistics import fmean
from typing import Any

from tune_rl import migrations
from tune_rl.errors import ConfigError
from tune_rl.records.history import Sweep
from tune_rl.records.scores import Scores
from tune_rl.records.standings import merit
from tune_rl.stats import median_interval


def comparison(
    sweep: Sweep, metric: str | None = None, mode: str | None = None
) -> dict[str, Any] | None:
    """Each config's last values of `metric` on the seeds of `confirm`; None if it has not run.

    The configs are in the order of their means. By default, it is the sweep's metric and mode.
    """
    metric, mode = metric or sweep.metric, mode or sweep.mode
    scores, entries, has_score = Scores(sweep, metric, mode), [], False
    for name in sweep.configs:
        if repeats := sorted(sweep.repeats(name, "confirm"), key=lambda runs: runs[0].role.repeat):
            by_seed = {runs[0].config["seed"]: scores.of_repeat(runs) for runs in repeats}
            runs = [run for repeat in repeats for run in repeat]
            entries.append(_entry(name, by_seed, [run.cause for run in runs if run.cause]))
            has_score |= any(map(scores.has_score, runs))
    if not entries and (path := sweep.folder / migrations.CONFIRM_FILE).is_file():
        try:
            metric, mode, values = migrations.confirmation_file(json.loads(path.read_bytes()))
        except (ValueError, KeyError) as error:
            raise ConfigError(
                f"{path} is damaged ({error}). Delete it, and confirm again."
            ) from None
        entries = [_entry(name, by_seed, []) for name, by_seed in values.items()]
        has_score = any(math.isfinite(entry["score"]) for entry in entries)
    entries.sort(key=lambda entry: -merit(entry["score"], mode))
    return {"metric": metric, "mode": mode, "configs": entries} if has_score else None


def _entry(name: str, by_seed: dict[int, float], errors: list[str]) -> dict[str, Any]:
    scores = list(by_seed.values())
    interval = median_interval(scores)
    return {
        "id": name,
        "score": fmean(scores),
        "interval": interval and [interval.low, interval.high],
        "confidence": interval and interval.confidence,
        "seeds": list(by_seed),
        "values": scores,
        "errors": errors,
    }
