"""A table for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass

import rich.table
from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text


@dataclass
class Table:
    """A table for rich. Columns that do not fit go into another table below, none is cut."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = list(zip(self.header, *self.rows, strict=True))
        widths = [max(map(len, "\n".join(column).splitlines())) + 2 for column in columns]
        parts = [[0]]
        for index in range(1, len(columns)):
            if sum(widths[i] for i in parts[-1]) + widths[index] > options.max_width:
                parts.append([0])
            parts[-1].append(index)
        for part in parts:
            table = rich.table.Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
            )
            for index in part:
                table.add_column(Text(self.header[index]), overflow="fold")
            for row in self.rows:  # as Text, so that brackets in a value are not read as markup
                table.add_row(*(Text(row[index]) for index in part))
            if part is not parts[0]:
                yield ""
            yield table
