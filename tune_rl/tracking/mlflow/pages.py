"""What makes a sweep readable in MLflow's web pages: a saved view, and the parent run's note."""

import json
import re
from collections.abc import Mapping
from typing import Any

from tune_rl.records.diagnostics import DIAGNOSTICS, SUCCESS_RATES, stat_keys
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.values import EPSILONS, share_keys
from tune_rl.tracking import description
from tune_rl.tracking.keys import legal_key

_LEADERS_SHOWN = 5
_MUTATIONS_SHOWN = 4


def view_link(experiment: str, sweep: Sweep) -> str:
    """The part of the saved view's address after the server's."""
    query = f"workflowType=machine_learning&viewStateShareKey={sweep.id[:8]}"
    return f"#/experiments/{experiment}/runs?{query}&compareRunsMode=CHART"


def saved_view(sweep: Sweep, parent_run: str, series: list[str]) -> tuple[str, str]:
    """The experiment tag for a view of the trials, best first, beside the curves that matter.

    Its form is that of the pages' own "save view", which MLflow does not document.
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
        "selectedColumns": [f"metrics.`{metric}`", "tags.`tune_rl.status`"],
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": "sweep", "name": "Sweep", "display": True, "isReordered": True, "columns": 2}
        ],
        "compareRunCharts": charts,
    }
    created = description.milliseconds(sweep.start_time)
    view = {"name": sweep.name[:100], "createdAt": created, "state": json.dumps(state)}
    return f"mlflow.sharedViewState.{sweep.id[:8]}", json.dumps(view)


def note(
    sweep: Sweep, best: Trial | None, experiment: str, run_ids: Mapping[str, str], limit: int
) -> str:
    """The parent run's description, in Markdown: the winner and the top of the leaderboard."""

    def link(trial_id: str, label: str, page: str = "") -> str:
        if trial_id not in run_ids:  # the server refused it
            return _escape(label)
        return f"[{_escape(label)}](#/experiments/{experiment}/runs/{run_ids[trial_id]}{page})"

    def cell(value: Any) -> str:
        return "" if value is None else _escape(description.brief(value)[:40])

    lead = "No trial has finished with a value of the metric."
    if best and (advice := description.advice_of(sweep)):
        lead = _escape(advice["text"])
        lead += f"\n\n**Recommended trial:** {link(best.id, description.run_name(best))}. "
        lead += (
            f"See its {link(best.id, 'curves and schedules', '/model-metrics')}, "
            f"its {link(best.id, 'checkpoints', '/artifacts')}, "
            f"or [all trials side by side]({view_link(experiment, sweep)})."
        )
    columns, rows = description.leaderboard(sweep)
    lines = [lead, "", "|".join(map(_escape, columns)), "|".join("---" for _ in columns)]
    for rank, trial_id, *rest in rows[:_LEADERS_SHOWN]:
        lines.append("|".join([str(rank), link(trial_id, trial_id), *map(cell, rest)]))
    while len(lines) > 1 and len("\n".join(lines)) > limit:
        lines.pop()
    return "\n".join(lines)


def _escape(text: str) -> str:
    """`text`, such that Markdown shows it as it is."""
    return re.sub(r"[^A-Za-z0-9 .=-]", lambda found: f"&#{ord(found[0])};", text)
