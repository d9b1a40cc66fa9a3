"""What both trackers say about a trial and a sweep."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from tune_rl.config.dicts import flatten
from tune_rl.records.comparison import comparison
from tune_rl.records.effects import effects_table
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.labels import label_of
from tune_rl.records.results import Result
from tune_rl.records.standings import best_trial, ranking
from tune_rl.records.summary import against_default, explanation_text, recommendation
from tune_rl.records.values import Scalar, is_evaluated_key, redact, significant
from tune_rl.tracking.keys import finite_numbers, legal_key
from tune_rl.tracking.tracker import COUNT_KEY, STEP_KEY, Row

LEARNING_RATE_KEY = "learning_rate"
_CUR_LR = "/learner_stats/cur_lr"
_NAME_LENGTH = 70
_LABELLED = ("lr", "lr_schedule", "exploration_config")
_MOST_KEYS_BESIDE_LABEL = 3
# So that a dozen headline series are left with no prefix.
_PREFIXES = {
    **dict.fromkeys(("episode_reward_min", "episode_reward_max"), "training"),
    **dict.fromkeys(("score_episodes", "score_timesteps"), "counts"),
    **dict.fromkeys(("episodes_total", "episodes_this_iter", "agent_timesteps_total"), "counts"),
    **dict.fromkeys(("env_steps_this_iter", "evaluation_steps_this_iter"), "counts"),
    "num_healthy_workers": "counts",
    "time_this_iter_s": "timers",
}


def number(trial: Trial) -> int:
    """For display: the counter that ends its id, or else its place in the order of starting."""
    found = re.fullmatch(r"(?:\w{5}_|t)?(\d{1,5})", trial.id)
    return int(found[1]) if found else trial.number


def run_name(trial: Trial, is_best: bool = False) -> str:
    """Such as "t007 cosine 3e-4, ladder 0.4". Runs of one config share it."""
    name = trial.name
    if name == trial.id:
        # Tune's own ids are long.
        name = trial.role.config_name if trial.role.algorithm else f"{number(trial):03d}"
        values = searched_values(trial, trial.initial_config)
        if trial.defaults:
            name = f"{name} {label_of(trial.in_force(trial.initial_config))}"
            name += " fine-tuned" if values.pop("start_from", None) else ""
            values = {k: v for k, v in values.items() if k.partition(".")[0] not in _LABELLED}
            values = values if len(values) <= _MOST_KEYS_BESIDE_LABEL else {}
        for key, value in sorted(values.items(), key=lambda pair: pair[0].count(".")):
            longer = f"{name} {key.rpartition('.')[2]}={brief(value)}"
            if len(longer) <= _NAME_LENGTH:
                name = longer
    return str(redact(f"BEST {name}" if is_best else name))


def place(trial: Trial) -> dict[str, Any]:
    """What the trial is in its sweep, to filter and group runs by."""
    role, seed = trial.role, trial.initial_config.get("seed")
    facts = {"stage": role.stage, "config": role.config_name, "seed": seed, "change": role.move}
    return {key: value for key, value in facts.items() if value is not None}


def brief(value: Any) -> str:
    return significant(value) if isinstance(value, float) else text(value)


def text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def dotted(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flatten(redact(config)).items() if value != {}}


def searched_values(trial: Trial, config: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `config` that the searcher chose, under dotted keys."""
    return {
        key: value
        for key, value in dotted(config).items()
        if any(f"{key}.".startswith(f"{s}.") or s.startswith(f"{key}.") for s in trial.searched)
    }


def row(sweep: Sweep, trial: Trial, index: int, metrics: Mapping[str, Scalar]) -> Row:
    """The point that each series of a trial's run gets for its result at `index`."""
    result = trial.results[index]
    added: dict[str, Scalar] = {}
    rates = [value for key, value in metrics.items() if key.endswith(_CUR_LR)]
    if len(set(rates)) == 1:
        added[LEARNING_RATE_KEY] = rates[0]
    if sweep.mutates:
        added |= {f"config/{key}": value for key, value in _mutable(trial, result).items()}
    if result.exploit:
        added["exploit/donor"] = number(sweep.trials[result.exploit.donor])
        added["exploit/from_timesteps"] = result.exploit.timesteps
    if not trial.is_scored(metrics):
        metrics = {k: v for k, v in metrics.items() if not is_evaluated_key(k)}
    prefixed = {
        f"{_PREFIXES[key]}/{key}" if key in _PREFIXES and key != sweep.metric else key: value
        for key, value in metrics.items()
    }
    values = finite_numbers(added | prefixed)
    if sweep.metric in metrics:  # even if it is NaN, or a table would go on showing an older value
        values.setdefault(legal_key(sweep.metric), math.nan)
    # Last, so that a run that has the count has the whole row.
    values |= {STEP_KEY: result.env_steps, COUNT_KEY: index + 1}
    return Row(result.env_steps, milliseconds(result.time), values)


def exploits(trial: Trial) -> list[dict[str, Any]]:
    """For each exploit: when, from whom, and the values that differ from the donor's."""
    return [
        {
            STEP_KEY: exploit.replaced.env_steps if exploit.replaced else exploit.timesteps,
            "donor": exploit.donor,
            "donor_timesteps": exploit.timesteps,
            "mutated": _changes(exploit.source.config, exploit.config),
        }
        for exploit in trial.exploits
    ]


def outcome(trial: Trial, is_best: bool) -> dict[str, Any]:
    """How the trial ended. Every key is always there, so that a later outcome replaces it all."""
    return {
        "status": trial.status,
        "stop_reason": trial.stop_reason or "",
        "error": trial.cause or "",
        "retries": trial.retries,
        "donors": ", ".join(exploit.donor for exploit in trial.exploits),
        "best": is_best,
    }


def leaderboard(sweep: Sweep) -> tuple[list[str], list[list[Any]]]:
    """Column names and rows, best trial first. Hyperparameters have their latest values."""
    trials = ranking(sweep)
    values = [searched_values(trial, trial.config) for trial in trials]
    columns = ["rank", "trial", "status", "stop reason", f"last {sweep.metric}", "timesteps"]
    keys = list(dict.fromkeys(key for searched in values for key in searched))
    rows = []
    for rank, (trial, searched) in enumerate(zip(trials, values, strict=True), start=1):
        facts = [rank, trial.id, trial.status, trial.stop_reason, trial.last(sweep.metric)]
        cells = [*facts, trial.timesteps, *map(searched.get, keys)]
        rows.append([None if _is_not_finite(cell) else cell for cell in cells])
    return columns + [f"config.{key}" if key in columns else key for key in keys], rows


def headline(sweep: Sweep) -> dict[str, float]:
    """The numbers of the sweep's recommendation, and those of each config under `confirm`."""
    numbers: dict[str, Any] = {}
    if found := comparison(sweep):
        for entry in found["configs"]:
            numbers |= _with_interval(f"confirm/{entry['id']}/{found['metric']}", entry)
    if advice := advice_of(sweep):
        numbers |= _with_interval(f"best_{sweep.metric}", advice)
        numbers[f"default_{sweep.metric}"] = advice["default_score"]
        numbers |= {key: advice[key] for key in ("confidence", "policy_score")}
        numbers["baseline_score"] = advice["checks"].get("baseline_score")
    return finite_numbers(numbers)


def _with_interval(key: str, found: Mapping[str, Any]) -> dict[str, Any]:
    low, high = found["interval"] or (None, None)
    return {key: found["score"], f"{key}_low": low, f"{key}_high": high}


def confirmation_table(found: Mapping[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """Column names and rows, best config first."""
    columns = [
        "config",
        "seeds",
        f"mean {found['metric']}",
        "median from",
        "median to",
        "confidence",
    ]
    return columns, [
        [e["id"], len(e["values"]), e["score"], *(e["interval"] or (None, None)), e["confidence"]]
        for e in found["configs"]
    ]


def answer_tables(sweep: Sweep) -> dict[str, tuple[list[str], list[list[Any]]]]:
    """Those of the report that the sweep has, by name."""
    tables = {"against_default": against_default(sweep)}
    if sweep.explanation:
        tables["effects"] = effects_table(sweep.explanation)
    return {name: table for name, table in tables.items() if table[1]}


def advice_of(sweep: Sweep) -> dict[str, Any] | None:
    """The recommendation, once there is a winner to go with it."""
    return redact(recommendation(sweep)) if winner(sweep) else None


def conclusion(sweep: Sweep) -> dict[str, Any]:
    """How the sweep ended. As in `outcome`, every key is always there."""
    best, advice = winner(sweep), advice_of(sweep) or {}
    return {
        "status": _status(sweep),
        "best_trial": best.id if best else "",
        "verdict": advice.get("verdict", ""),
        "recommendation": advice.get("text", ""),
        "explanation": explanation_text(sweep) or "",
    }


def best_config(sweep: Sweep) -> Any:
    return (advice_of(sweep) or {}).get("config")


def _status(sweep: Sweep) -> str:
    statuses = {trial.status for trial in sweep.trials.values()}
    if "interrupted" in statuses or not statuses:
        return "interrupted"
    return "failed" if statuses == {"failed"} else "finished"


def winner(sweep: Sweep) -> Trial | None:
    """Nobody is marked best while the sweep is still running."""
    return None if sweep.running else best_trial(sweep)


def milliseconds(time: float) -> int:
    return int(time * 1000)


def _mutable(trial: Trial, result: Result) -> dict[str, Any]:
    earlier = result.previous.config if result.previous else trial.initial_config
    return (
        searched_values(trial, result.config)
        | _changes(trial.initial_config, result.config)
        | _changes(earlier, result.config)
    )


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    if old is new:
        return {}
    before = dotted(old)
    return {key: value for key, value in dotted(new).items() if before.get(key) != value}


def _is_not_finite(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)
