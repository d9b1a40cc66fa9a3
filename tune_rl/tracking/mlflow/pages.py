"""What makes a sweep readable in MLflow's web pages: a saved view, and the parent run's note."""

import json
import re
from collections.abc import Mapping
from typing import Any

from tune_rl.records.diagnostics import DIAGNOSTICS, SUCCESS_RATES, stat_keys
from tune_rl.records.history import Sweep
from tune_rl.records.summary import explanation_text
from tune_rl.records.values import EPSILONS, share_keys
from tune_rl.tracking import description
from tune_rl.tracking.keys import legal_key

NOTE_OPENING = "**tune-rl recommends**"
_COLUMNS_SHOWN = 9
_LEADERS_SHOWN = 5
_MUTATIONS_SHOWN = 4


def view_link(experiment: str, sweep: Sweep) -> str:
    """The part of the saved view's address after the server's."""
    query = f"workflowType=machine_learning&viewStateShareKey={sweep.id[:8]}"
    return f"#/experiments/{experiment}/runs?{query}&compareRunsMode=CHART"


def saved_views(sweep: Sweep, parent_run: str, series: list[str]) -> dict[str, str]:
    """The experiment's tags for two views beside the curves that matter.

    One has the trials, best first. The other averages the configs that ran on several seeds. Their
    form is that of the pages' own "save view", which MLflow does not document.
    """
    metric = legal_key(sweep.metric)
    epsilons = [key for key in series if key.startswith(EPSILONS)]
    mutated = [key for key in series if key.startswith("config/")][:_MUTATIONS_SHOWN]
    # The two ends of a distribution. A line for every worker of every trial would be a thicket.
    keys = [metric, description.LEARNING_RATE_KEY, *epsilons[:1], *epsilons[-1:], *mutated]
    keys += share_keys(series)
    keys += [*SUCCESS_RATES, *(key for name in DIAGNOSTICS for key in stat_keys(series, name)[:1])]
    charts = [
        {
            "uuid": f"chart{index}",
            "type": "LINE",
            "metricSectionId": "sweep",
            "metricKey": key,
            "selectedMetricKeys": [key],
            "xAxisKey": "step",
            "scaleType": "linear",
            "xAxisScaleType": "linear",
            "lineSmoothness": 0,
            "range": {},
        }
        for index, key in enumerate(dict.fromkeys(keys))
        if key in series
    ]
    state = {
        "searchFilter": f"tags.`mlflow.parentRunId` = '{parent_run}'",
        "orderByKey": f"metrics.`{metric}`",
        "orderByAsc": sweep.mode == "min",
        "runsExpanded": {parent_run: True},
        "selectedColumns": [
            f"metrics.`{metric}`",
            *(f"tags.`tune_rl.{tag}`" for tag in ("stage", "seed", "status")),
        ],
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": "sweep", "name": "Sweep", "display": True, "isReordered": True, "columns": 2}
        ],
        "compareRunCharts": charts,
    }
    by_config = {"mode": "tag", "groupByData": "tune_rl.config"}
    averaged = state | {
        "searchFilter": f"{state['searchFilter']} and tags.`tune_rl.stage` != 'search'",
        "groupBy": {"aggregateFunction": "average", "groupByKeys": [by_config]},
    }
    name, created = sweep.name[:80], description.milliseconds(sweep.start_time)
    views = {"": (name, state), "-seeds": (f"{name}: seeds averaged", averaged)}
    return {
        f"mlflow.sharedViewState.{sweep.id[:8]}{suffix}": json.dumps(
            {"name": title, "createdAt": created, "state": json.dumps(view)}
        )
        for suffix, (title, view) in views.items()
    }


def experiment_note(sweep: Sweep, limit: int) -> str:
    """The sweep's answer, in Markdown; "" if it has none."""
    if not (best := description.winner(sweep)):
        return ""
    answer = explanation_text(sweep) or (description.advice_of(sweep) or {}).get("text", "")
    return f"{NOTE_OPENING} {escaped(f'{description.run_name(best)}. {answer}')}"[:limit]


def note(
    sweep: Sweep, experiment: str, run_ids: Mapping[str, str], pictures: list[str], limit: int
) -> str:
    """The parent run's description, in Markdown: the winner, what matters, and the leaders."""

    def link(trial_id: str, label: str, page: str = "") -> str:
        if trial_id not in run_ids:  # the server refused it
            return escaped(label)
        return f"[{escaped(label)}](#/experiments/{experiment}/runs/{run_ids[trial_id]}{page})"

    def cell(value: Any) -> str:
        return "" if value is None else escaped(description.brief(value)[:40])

    lead, best = "No trial has finished with a value of the metric.", description.winner(sweep)
    if best and (advice := description.advice_of(sweep)):
        lead = escaped(advice["text"])
        lead += f"\n\n**Recommended trial:** {link(best.id, description.run_name(best))}. "
        lead += (
            f"See its {link(best.id, 'curves and schedules', '/model-metrics')}, "
            f"its {link(best.id, 'checkpoints', '/artifacts')}, "
            f"or [all trials side by side]({view_link(experiment, sweep)})."
        )
    lines = [lead, ""]
    if explanation := explanation_text(sweep):
        images = (f"![{n}](get-artifact?path={n}.png&run_uuid={run_ids['']})" for n in pictures)
        lines += [f"**What matters:** {escaped(explanation)}", "", " ".join(images), ""]
    columns, rows = description.leaderboard(sweep)
    # The words above do not wrap if the table is wider than the page. The artifact has it whole.
    columns, rows = columns[:_COLUMNS_SHOWN], [row[:_COLUMNS_SHOWN] for row in rows]
    lines.append("\n".join(["|".join(map(escaped, columns)), "|".join("---" for _ in columns)]))
    for rank, trial_id, *rest in rows[:_LEADERS_SHOWN]:
        lines.append("|".join([str(rank), link(trial_id, trial_id), *map(cell, rest)]))
    while len(lines) > 1 and len("\n".join(lines)) > limit:
        lines.pop()
    return "\n".join(lines)


def escaped(text: str) -> str:
    """`text`, such that Markdown shows it as it is."""
    return re.sub(r"[^A-Za-z0-9 .,=-]", lambda found: f"&#{ord(found[0])};", text)
