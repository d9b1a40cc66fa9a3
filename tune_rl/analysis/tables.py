"""What `compare` has found, as tables for a terminal, a page, a paper or a spreadsheet."""

import copy
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from tune_rl.analysis.comparing import ENOUGH_SEEDS, table_of
from tune_rl.analysis.groups import Groups
from tune_rl.analysis.results import csv_safe
from tune_rl.records.values import number


class Shown(NamedTuple):
    caption: str
    cells: pd.DataFrame  # of text


def shown_tables(groups: Groups) -> Iterator[Shown]:
    """Over several tasks: each group's mean on each, and then the aggregate."""
    measure = f"Final {groups.metric}"
    if groups.is_normalized:
        caption = f"{measure} on each task: the mean, with its 95% interval."
        yield Shown(caption, _by_task(_on_each_task(groups), groups.keys))
        measure += " over all tasks, on each scaled from its lowest run (0) to its highest (1)"
    table = table_of(groups)
    cells = table[groups.keys].astype(object).map(key_label)
    cells["runs"], cells["seeds"] = table["runs"].map(str), table["seeds"].map(str)
    cells["mean"] = _with_intervals(table, "mean", "low", "high")
    cells["interquartile mean"] = _with_intervals(table, "iqm", "iqm_low", "iqm_high")
    cells["P(beats best)"] = table["probability_of_beating_best"].map(_probability)
    caption = f"{measure}, with 95% intervals over seeds."
    if table["is_behind_best"].any():
        cells["clearly behind"] = table["is_behind_best"].map({True: "yes", False: ""})
    elif len(table) > 1:
        caption += " No group is clearly behind the best."
    if table["note"].any():
        cells["note"] = table["note"]
    if table["note"].str.contains("too few seeds").any():
        caption += f" With under {ENOUGH_SEEDS} seeds, an interval may miss a rare collapse."
    yield Shown(caption, cells)


def as_markdown(groups: Groups) -> str:
    def line(cells: Any) -> str:
        escaped = (re.sub(r"([\\|*_`<>\[\]$~&])", r"\\\1", " ".join(c.split())) for c in cells)
        return f"| {' | '.join(escaped)} |"

    parts = []
    for caption, cells in shown_tables(groups):
        rule = "|---" * len(cells.columns) + "|"
        rows = map(line, cells.itertuples(index=False))
        parts += [line([caption])[2:-2], "\n".join([line(cells.columns), rule, *rows])]
    return "\n\n".join(parts)


def as_latex(groups: Groups) -> str:
    """It needs the package booktabs."""
    return "\n".join(
        f"% {' '.join(caption.split())}\n{cells.to_latex(index=False, escape=True)}"
        for caption, cells in shown_tables(groups)
    ).rstrip()


def as_csv(groups: Groups) -> str:
    """Over several tasks, the aggregate's rows come last, and have no `env`."""
    tables = [_on_each_task(groups)] if groups.is_normalized else []
    return str(csv_safe(pd.concat([*tables, table_of(groups)])).to_csv(index=False)).rstrip()


def key_label(value: Any) -> str:
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:g}"
    return number(value)


def _on_each_task(groups: Groups) -> pd.DataFrame:
    apart = copy.copy(groups)
    apart.keys = [*groups.keys, "env"]
    return table_of(apart)


def _by_task(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    cells = table[[*keys, "env"]].astype(object).map(key_label)
    cells["cell"] = _with_intervals(table, "mean", "low", "high")
    wide = cells.pivot_table("cell", keys, "env", aggfunc=", ".join, fill_value="-")
    return wide.rename_axis(columns=None).reset_index()


def _with_intervals(table: pd.DataFrame, *columns: str) -> list[str]:
    return [
        number(value) if math.isnan(low) else f"{number(value)} ({number(low)} to {number(high)})"
        for value, low, high in table[list(columns)].astype(float).itertuples(index=False)
    ]


def _probability(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.2f}"
