"""Builds a W&B Report on a sweep's runs."""

import importlib
import os
import queue
import tempfile
import threading
from pathlib import Path
from typing import Any

import wandb

from tune_rl.errors import ConfigError, missing_extra
from tune_rl.records.comparison import comparison
from tune_rl.records.diagnostics import DIAGNOSTICS, SUCCESS_RATES, stat_keys
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.reader import JournalReader
from tune_rl.records.standings import ranking
from tune_rl.records.summary import explanation_text, recommendation
from tune_rl.records.values import EPSILONS, RETURNS, redact, share_keys
from tune_rl.tracking import description
from tune_rl.tracking.files import write_pictures
from tune_rl.tracking.keys import legal_key
from tune_rl.tracking.settings import WandbSettings, remembered
from tune_rl.tracking.syncing import sync
from tune_rl.tracking.tracker import STEP_KEY, TrackerError, explain
from tune_rl.tracking.wandb.tracker import (
    CONFIRMATION_TABLE,
    DEFAULT_PROJECT,
    PICTURES,
    SUMMARY_JOB,
    TRIAL_JOB,
    can_go_online,
    group_name,
    run_id,
)

_RUNS_SHOWN = 50
_LEADERS_SHOWN = 10
_PAGE_WIDTH, _PANEL_HEIGHT = 24, 9  # in cells of a report's grid


def wandb_report(
    folder: str | os.PathLike[str],
    project: str | None = None,
    entity: str | None = None,
    publish: bool = True,
) -> Any:
    """Builds a W&B Report on a sweep. It needs the `reports` extra.

    Args:
        folder: The sweep's.
        project: Default: the one that the sweep logged to.
        entity: Default: the one that the sweep logged to.
        publish: Whether to upload the report, and first whatever W&B lacks of a sweep that has
            stopped. Otherwise nothing leaves the machine.

    Returns:
        A `wandb_workspaces` Report. Once published it has a `url`.

    Raises:
        ConfigError: Publishing was asked for without an API key.
    """
    try:
        wr = importlib.import_module("wandb_workspaces.reports.v2")
    except ImportError:
        raise missing_extra("A W&B report", "reports") from None
    reader = JournalReader(Path(folder).expanduser(), keep_metrics=False)
    reader.refresh()
    sweep = reader.sweep
    given = {key: value for key, value in (("project", project), ("entity", entity)) if value}
    settings = WandbSettings.parse(remembered(sweep.folder).get("wandb", {}) | given)
    settings = settings.with_environment()
    if publish and not can_go_online():
        raise ConfigError(
            "Publishing a W&B report needs an account: run `wandb login`, and unset WANDB_MODE."
        )
    report = wr.Report(
        project=settings.project or DEFAULT_PROJECT,
        entity=settings.entity or "",  # left out, it would be fetched from the server right here
        title=f"Sweep {sweep.name}",
        description=f"{len(sweep.trials)} trials, judged by {sweep.metric}.",
        width="fluid",
        blocks=_Page(wr, reader, settings).blocks(),
    )
    if publish:
        if not sweep.running:
            sync(sweep.folder, {"wandb": given | {"offline": False}})
        if failure := _save(report, settings.patience):
            raise TrackerError(f"W&B did not take the report: {failure}.")
    return report


def _save(report: Any, patience: float) -> str | None:
    """Returns why it failed, if so. In a thread, since W&B retries without end."""
    failure: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def attempt() -> None:
        try:
            report.entity = report.entity or wandb.Api().default_entity
            report.save()
            failure.put(None)
        except Exception as error:
            failure.put(explain(error))

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return failure.get(timeout=patience)
    except queue.Empty:
        return f"no answer for {patience:g} s"


class _Page:
    """The blocks of a report. It has panels only for series that the sweep logged."""

    def __init__(self, wr: Any, reader: JournalReader, settings: WandbSettings) -> None:
        self._wr = wr
        self._sweep: Sweep = reader.sweep
        self._group = group_name(settings, self._sweep)
        self._metric = legal_key(self._sweep.metric)
        self._trials: list[Trial] = [trial for trial in ranking(self._sweep) if trial.results]
        self._series: dict[str, None] = {}  # in the order of first appearance
        latest = reader.metrics_of(trial.results[-1] for trial in self._trials)
        for trial, metrics in zip(self._trials, latest, strict=True):
            row = description.row(self._sweep, trial, len(trial.results) - 1, metrics)
            self._series |= dict.fromkeys(row.values)

    def blocks(self) -> list[Any]:
        wr, sweep = self._wr, self._sweep
        advice, confirmation = recommendation(sweep), comparison(sweep)
        # A paragraph is plain text, not markup.
        lead = (
            redact(advice["text"])
            if advice
            else "No trial has finished with a value of the metric."
        )
        trials = self._runs("Trials", f"Metric('JobType') == {TRIAL_JOB!r}")
        summary = self._runs("Summary", f"Metric('JobType') == {SUMMARY_JOB!r}")
        leaders = [run_id(sweep, trial.id) for trial in self._trials[:_LEADERS_SHOWN]]
        tables = ["leaderboard", CONFIRMATION_TABLE] if confirmation else ["leaderboard"]
        scores = [self._metric, "score", "episode_reward_mean", *SUCCESS_RATES]
        sections = [
            ("What matters", summary, self._answer()),
            ("Leaderboard", summary, [wr.WeavePanelSummaryTable(table_name=t) for t in tables]),
            ("Score curves", trials, self._curves(*scores)),
            ("Applied schedules", trials, self._schedules()),
            (
                "Epsilon distributions of the leaders",
                self._runs("Leaders", f"Metric('ID') in {leaders!r}"),
                self._epsilons(),
            ),
            ("Learner diagnostics", trials, self._diagnostics()),
            ("Hyperparameters", trials, self._parallel_coordinates()),
        ]
        blocks = [wr.P(text=text) for text in (lead, explanation_text(sweep)) if text]
        for title, runs, panels in sections:
            if panels:
                self._lay_out(panels)
                blocks += [wr.H1(text=title), wr.PanelGrid(runsets=[runs], panels=panels)]
        return blocks

    def _answer(self) -> list[Any]:
        """The pictures and tables that the HTML report opens with."""
        if not self._sweep.explanation:
            return []
        with tempfile.TemporaryDirectory() as folder:
            names = list(write_pictures(self._sweep, Path(folder)))
        wr, tables = self._wr, description.answer_tables(self._sweep)
        return [
            *(wr.MediaBrowser(media_keys=[f"{PICTURES}{name}"], num_columns=1) for name in names),
            *(wr.WeavePanelSummaryTable(table_name=name) for name in tables),
        ]

    def _runs(self, name: str, condition: str) -> Any:
        # No entity or project: with them a run set asks the server for the project's id.
        return self._wr.Runset(
            name=name,
            filters=f"Metric('Group') == {self._group!r} and {condition}",
            order=[
                self._wr.OrderBy(self._wr.SummaryMetric(self._metric), self._sweep.mode == "min")
            ],
        )

    def _curves(self, *keys: str) -> list[Any]:
        return [self._lines(key, [key]) for key in dict.fromkeys(keys) if key in self._series]

    def _lines(self, title: str, keys: list[str], **options: Any) -> Any:
        return self._wr.LinePlot(
            title=title,
            x=STEP_KEY,
            y=[self._wr.Metric(key) for key in keys],
            title_x="environment steps",
            max_runs_to_show=_RUNS_SHOWN,
            **options,
        )

    def _schedules(self) -> list[Any]:
        rates = [key for key in self._series if key.endswith("/cur_lr")]
        if description.LEARNING_RATE_KEY in self._series:
            rates = [description.LEARNING_RATE_KEY]
        return self._curves(*rates, *self._under("config/"))

    def _diagnostics(self) -> list[Any]:
        found = {title: stat_keys(self._series, name) for name, title in DIAGNOSTICS.items()}
        return [self._lines(title, keys) for title, keys in found.items() if keys]

    def _epsilons(self) -> list[Any]:
        epsilons, returns = self._under(EPSILONS), self._under(RETURNS)
        if not epsilons:
            return []
        panels = [
            self._lines("Epsilon per worker", epsilons, log_y=True),
            self._wr.BarPlot(title="Last epsilon per worker", metrics=epsilons),
        ]
        if returns:
            panels.append(self._wr.BarPlot(title="Last return per worker", metrics=returns))
        if shares := share_keys(self._series):
            panels.append(self._lines("Share of each arm of the bandit", shares))
        return panels

    def _parallel_coordinates(self) -> list[Any]:
        wr = self._wr
        values: dict[str, list[Any]] = {}
        for trial in self._trials:
            for key, value in description.searched_values(trial, trial.initial_config).items():
                values.setdefault(key, []).append(value)
        columns = [
            wr.ParallelCoordinatesPlotColumn(wr.Config(key), key, log=_spans_decades(taken))
            for key, taken in values.items()
        ]
        if not columns:
            return []
        columns.append(wr.ParallelCoordinatesPlotColumn(wr.SummaryMetric(self._metric)))
        return [wr.ParallelCoordinatesPlot(title="Starting values and outcome", columns=columns)]

    def _under(self, prefix: str) -> list[str]:
        return [key for key in self._series if key.startswith(prefix)]

    def _lay_out(self, panels: list[Any]) -> None:
        """Two panels a row; a lone one gets the whole width."""
        width = _PAGE_WIDTH // min(2, len(panels))
        for index, panel in enumerate(panels):
            row, column = divmod(index, 2)
            panel.layout = self._wr.Layout(
                column * width, row * _PANEL_HEIGHT, width, _PANEL_HEIGHT
            )


def _spans_decades(values: list[Any]) -> bool:
    positive = all(isinstance(value, float) and value > 0 for value in values)
    return positive and max(values) >= 10 * min(values)
