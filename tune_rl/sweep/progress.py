"""Live progress: a table in a terminal, one updating display in Jupyter, lines in a log."""

import datetime
import html
import importlib
import io
import math
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, Self

from ray import tune
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from tune_rl.records.history import Trial
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.reader import JournalReader
from tune_rl.records.summary import policy_so_far, what_is_left
from tune_rl.records.values import number
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.table import Table
from tune_rl.sweep.waiting import Waiting

_REFRESH_S = 0.5
_HEARTBEAT_S = 60
_ROWS = 8


class Progress(tune.Callback):
    """Follows the journal. A refresh looks only at the trials that changed and those it shows."""

    def __init__(
        self,
        folder: Path,
        settings: SweepSettings,
        count: int | None,
        waiting: Waiting,
    ) -> None:
        self._waiting, self._reason_said = waiting, ""
        self._reader = JournalReader(folder, keep_metrics=False)
        self._journal = folder / JOURNAL_FILE
        self._settings = settings
        self._count = count
        self._running: dict[str, Trial] = {}
        self._best: dict[str, Trial] = {}
        self._ended: Counter[str] = Counter()
        self._started = self._refreshed = self._spoke = time.monotonic()
        self._console = Console(stderr=True, highlight=False, markup=False, force_jupyter=False)
        self._live: Live | None = None
        self._cell: Any = None
        self._last_error = ""
        self._tenths = 0

    def __enter__(self) -> Self:
        if _in_notebook():
            display = importlib.import_module("IPython.display").display
            self._cell = display(self._bundle(), raw=True, display_id=True)
        elif self._console.is_terminal:
            self._live = Live(
                self._view(), console=self._console, auto_refresh=False, transient=True
            )
            self._live.start(refresh=True)
        else:
            doing = f"running {self._count} trials" if self._count else "running"
            self._say(f"{self._settings.name}: {doing}")
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()

    def setup(self, *arguments: Any, **info: Any) -> None:
        if self._journal.exists():  # from before a resume
            self._reader.refresh()
        for trial in self._reader.sweep.trials.values():
            self._rank(trial)

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if time.monotonic() - self._refreshed >= _REFRESH_S:
            self._refresh()

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        self._refresh()
        self.__exit__()  # before trackers say where to look

    def _refresh(self) -> None:
        self._refreshed = time.monotonic()
        for trial_id in sorted(self._reader.refresh() if self._journal.exists() else ()):
            trial = self._reader.sweep.trials[trial_id]
            self._running.pop(trial_id, None)
            if trial.status == "running":
                self._running[trial_id] = trial
                self._announce_tenth(trial)
            elif trial.status != "interrupted":
                self._ended[trial.status] += 1
                self._announce(trial)
            self._rank(trial)
        reason = self._waiting.reason
        if self._cell:
            self._cell.update(self._bundle(), raw=True)
        elif self._live:
            self._live.update(self._view(), refresh=True)
        elif self._refreshed - self._spoke > _HEARTBEAT_S or reason not in ("", self._reason_said):
            self._reason_said = reason
            steps = ", ".join(f"{t.id} at {t.timesteps:,}" for t in self._shown_running())
            self._say(f"{self._headline().rstrip('.')}; {reason or steps or 'starting'}")

    def _rank(self, trial: Trial) -> None:
        self._best.pop(trial.id, None)
        if trial.status == "finished" and math.isfinite(trial.last(self._settings.metric)):
            sign = -1 if self._settings.mode == "max" else 1
            best = [*self._best.values(), trial]
            best.sort(key=lambda other: sign * other.last(self._settings.metric))
            self._best = {other.id: other for other in best[:5]}

    def _announce_tenth(self, trial: Trial) -> None:
        """A log would otherwise say nothing of a sweep's only trial until it ends."""
        tenths = 10 * trial.timesteps // self._settings.timesteps
        if self._count == 1 and not (self._cell or self._live) and tenths > self._tenths:
            self._tenths = tenths
            self._say(
                f"{trial.id} at {trial.timesteps:,} steps: score {number(trial.last('score'))}"
            )

    def _announce(self, trial: Trial) -> None:
        if self._cell or (self._live and trial.status != "failed"):
            self._last_error = trial.cause or self._last_error
            return
        value = f"{self._settings.metric} {number(trial.last(self._settings.metric))}"
        self._say(
            f"[{self._done()}] {trial.id} {trial.status} at "
            f"{trial.timesteps:,} steps: {trial.cause or value}"
        )

    def _done(self) -> str:
        if self._count:
            return f"{self._ended.total()}/{self._count}"
        if (sweep := self._reader.sweep).chooses_length:
            return what_is_left(sweep) or f"{sweep.steps_spent:,} steps spent"
        spent = self._reader.sweep.steps_spent / self._settings.timesteps
        budget = self._settings.budget
        if not budget or spent > 1.1 * budget:  # as after the search
            return f"{spent:.1f} runs spent"
        return f"{spent:.1f} of {budget:g} runs spent"

    def _say(self, line: str) -> None:
        self._spoke = time.monotonic()
        self._console.print(line, soft_wrap=True)

    def _headline(self) -> str:
        elapsed = datetime.timedelta(seconds=round(time.monotonic() - self._started))
        ended = ", ".join(f"{count} {status}" for status, count in sorted(self._ended.items()))
        counts = self._done()
        if self._count:
            counts = f"{self._ended.total()} of {self._count} trials done"
        if ended:
            counts += f" ({ended})"
        leader = policy_so_far(self._reader.sweep) if self._reader.sweep.chooses_length else None
        return f"{self._settings.name}: {counts}, {elapsed}{f'. {leader.text}' if leader else ''}"

    def _shown_running(self) -> list[Trial]:
        return sorted(list(self._running.values())[-_ROWS:], key=lambda trial: trial.number)

    def _view(self) -> Group:
        metrics = list(dict.fromkeys([self._settings.metric, "score"]))
        rows = [
            [
                trial.id,
                trial.status,
                f"{trial.timesteps:,}",
                *(number(trial.last(m)) for m in metrics),
            ]
            for trial in [*self._best.values(), *self._shown_running()]
        ]
        parts: list[Any] = [Text(self._headline(), style="bold")]
        parts.append(
            Table(["trial", "status", "steps", *metrics], rows) if rows else Text("starting")
        )
        if self._waiting.reason:
            parts.append(Text(self._waiting.reason))
        if self._last_error:
            parts.append(Text(f"Latest failure: {self._last_error}"))
        return Group(*parts)

    def _bundle(self) -> dict[str, str]:
        buffer = io.StringIO()
        Console(file=buffer, width=100, force_jupyter=False, color_system=None).print(self._view())
        text = buffer.getvalue()
        return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
