"""One HTML page that explains a sweep. It holds all that it shows, and runs no script."""

import base64
import contextlib
import functools
import io
import os
import pprint
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tune_rl.analysis import curves, exploration, outcomes
from tune_rl.analysis.answer import Picture, answer_pictures, pictures
from tune_rl.analysis.drawing import WIDE, NothingToPlot
from tune_rl.analysis.group_curves import plot_groups
from tune_rl.analysis.groups import Groups
from tune_rl.analysis.parameters import CHANCE_IMPORTANCE, plot_importance, plot_parameters
from tune_rl.analysis.results import SweepResults
from tune_rl.analysis.tables import shown_tables
from tune_rl.checkpoint.playing import CannotRender, write_gif
from tune_rl.errors import CheckpointError, ConfigError
from tune_rl.records.diagnostics import DIAGNOSTICS
from tune_rl.records.effects import effects_table
from tune_rl.records.summary import against_default
from tune_rl.records.values import number, percent, redact

_LEADERS = 10
_PLOTS = (
    curves.plot_scores,
    curves.plot_success_rate,
    outcomes.plot_confirmation,
    curves.plot_learning_rates,
    outcomes.plot_family_tree,
    exploration.plot_fixed_epsilons,
    exploration.plot_arms,
    exploration.plot_worker_returns,
    plot_importance,
    outcomes.plot_time,
)
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1250px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 1.6em }
table { border-collapse: collapse; display: block; overflow-x: auto; font-size: 13px }
th, td { padding: .25em .6em; text-align: right; border-bottom: 1px solid #ddd }
th { vertical-align: bottom }
img { max-width: 100% }
pre { background: #f4f4f4; padding: 1em; overflow-x: auto }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr));
         gap: 1.5em; margin-bottom: 1.5em; align-items: start }
.warning { border-left: 4px solid #E69F00; background: #fdf5e3; padding: .4em .8em }
</style>
"""


def write_report(sweep: SweepResults, path: str | os.PathLike[str] | None = None) -> Path:
    """Writes a sweep's report as one HTML page.

    Args:
        sweep: What `load_sweep` returned.
        path: Default: `report.html` in the sweep's folder.

    Returns:
        The page's path.

    Raises:
        ConfigError: The file cannot be written.
    """
    target = Path(path).expanduser() if path else sweep.folder / "report.html"
    page = _HEAD + "\n".join(_body(sweep)) + "\n</html>\n"
    try:
        target.write_text(page, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {target}: {error.strerror}.") from None
    return target


def _text(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{escape(text)}</{tag}>"


def _body(sweep: SweepResults) -> Iterator[str]:
    yield _text("title", sweep.name) + _text("h1", sweep.name)
    yield from _grid_comparison(sweep)
    if sweep.best:
        yield _text("p", sweep.verdict())
    is_tested = sweep.record.recommendation is not None
    if sweep.recommendation and is_tested:
        yield _recommendation(sweep.recommendation)
    elif sweep.confirm_command:
        yield _text("p", f"Test the winners on new seeds with: {sweep.confirm_command}")
    yield from _what_matters(sweep)
    if sweep.best:
        yield _text("h2", "Recommended config" if is_tested else "Best config")
        yield _table(*against_default(sweep.record)) + _config(sweep)
    yield _text("h2", "Trials") + _text("p", f"Trials: {sweep.statuses()}.")
    failures = Counter(trial.cause for trial in sweep.ranked if trial.status == "failed")
    failed = [f"{count} failed: {cause}" for cause, count in failures.most_common(_LEADERS)]
    for warning in [*sweep.warnings, *failed]:
        yield _text("p", warning, ' class="warning"')
    yield _text("h2", "Leaderboard") + _breakable(sweep.leaderboard_html(_LEADERS))
    if len(sweep.ranked) > _LEADERS:
        everyone = _text("summary", f"All {len(sweep.ranked)} trials")
        yield f"<details>{everyone}{_breakable(sweep.leaderboard_html())}</details>"
    yield from _plots(sweep)
    if sweep.best and (video := _video(sweep)):
        yield _text("h2", "Best policy") + video


def _grid_comparison(sweep: SweepResults) -> Iterator[str]:
    """For a sweep that repeats its configs over seeds."""
    if sweep.record.is_auto or sweep.record.mutates or not (sweep.best and "seed" in sweep.ranges):
        return
    groups = Groups(sweep)
    for caption, cells in shown_tables(groups):
        yield _text("p", caption) + _table(list(cells.columns), cells.to_numpy().tolist())
    yield _grid(pictures(sweep, [lambda _, ax: plot_groups(groups, ax)], WIDE))


def _what_matters(sweep: SweepResults) -> Iterator[str]:
    found, shown = sweep.record.explanation, answer_pictures(sweep)
    if found or shown:
        yield _text("h2", "What matters")
    if found and sweep.explanation:
        yield _text("p", sweep.explanation)
    elif sweep.confirm_command and shown:
        command = shlex.join(["tune-rl", "explain", str(sweep.folder)])
        yield _text("p", f"To measure which of these matter: {command}")
    if curves := shown.pop("responses", None):
        yield _image("png", curves.png, curves.title)
    yield _grid(shown.values())
    if found:
        yield f"<details>{_text('summary', 'All effects')}{_table(*effects_table(found))}</details>"


def _table(columns: list[str], rows: list[list[Any]]) -> str:
    head = "".join(_text("th", column) for column in columns)
    lines = ["".join(_text("td", number(cell)) for cell in row) for row in rows]
    return (
        f"<table>{''.join(f'<tr>{line}</tr>' for line in [head, *lines])}</table>" if rows else ""
    )


def _breakable(table: str) -> str:
    """Lets the long dotted keys in a table's header wrap."""
    head, end, rows = table.partition("</thead>")
    return head.replace(".", ".<wbr>").replace("_", "_<wbr>") + end + rows


def _config(sweep: SweepResults) -> str:
    config = pprint.pformat(redact(sweep.best_config), width=90, sort_dicts=False)
    return _text("pre", f"config = {config}".replace("\n", "\n" + 9 * " "))


def _recommendation(found: Mapping[str, Any]) -> str:
    facts = {
        "algorithm": found["algorithm"],
        "verdict": found["verdict"],
        "score": number(found["score"]),
        "interval": " to ".join(map(number, found["interval"] or ())) or "-",
        "confidence that it holds the median run": percent(found["confidence"]),
        "score of best/": number(found["policy_score"]),
        "default config's score": number(found["default_score"]),
    }
    rows = [
        _text("th", name) + _text("td", str(value))
        for name, value in facts.items()
        if value not in ("-", None)
    ]
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _image(kind: str, data: bytes, description: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img src="{source}" alt="{escape(description)}">'


def _grid(shown: Iterable[Picture]) -> str:
    images = "".join(_image("png", picture.png, picture.title) for picture in shown)
    return f'<div class="plots">{images}</div>' if images else ""


def _plots(sweep: SweepResults) -> Iterator[str]:
    yield from _gallery("Plots", sweep, _PLOTS)
    with contextlib.suppress(NothingToPlot):
        plot_parameters(sweep, figure := Figure(layout="constrained"))
        picture = Picture.of(figure, "The metric against each searched key")
        yield _image("png", picture.png, picture.title)
    diagnostics = [functools.partial(curves.plot_diagnostic, name=name) for name in DIAGNOSTICS]
    yield from _gallery("Learner diagnostics", sweep, diagnostics)


def _gallery(
    heading: str, sweep: SweepResults, plots: Iterable[Callable[..., Axes]]
) -> Iterator[str]:
    if shown := [
        each for each in pictures(sweep, plots) if not each.title.endswith(CHANCE_IMPORTANCE)
    ]:
        yield _text("h2", heading) + _grid(shown)


def _video(sweep: SweepResults) -> str:
    buffer = io.BytesIO()
    try:
        write_gif(sweep.best_checkpoint, buffer)
    except CannotRender:
        return ""
    except CheckpointError:
        return _text("p", "There is no video of it: that needs a checkpoint of a tune_rl trainer.")
    except ConfigError as error:  # which says how to make the environment or the model known
        return _text("p", f"There is no video of it: {error}")
    return _image("gif", buffer.getvalue(), "One greedy episode of the best policy")
