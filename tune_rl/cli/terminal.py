"""What every verb does at the terminal: its output, its errors and its exit status."""

import shlex
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import click

from tune_rl.errors import CheckpointError, ConfigError, StorageError
from tune_rl.sweep.signals import StopSignals

NO_SUCCESS, BAD_INPUT, STORAGE_FAILED, INTERRUPTED = 1, 2, 3, 130


class Verbs(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings(), StopSignals():
            warnings.showwarning = _show_warning_once()
            try:
                return super().invoke(ctx)
            except (ConfigError, CheckpointError) as error:
                _complain(f"Error: {error}")
                sys.exit(BAD_INPUT)
            except StorageError as error:
                click.echo(f"Error: {error}{_go_on(ctx, 'When that is mended, go')}", err=True)
                sys.exit(STORAGE_FAILED)
            except KeyboardInterrupt:
                click.echo(f"Interrupted.{_go_on(ctx, 'Go')}", err=True)
                sys.exit(INTERRUPTED)


def _complain(message: str) -> None:
    from tune_rl.records.values import redact  # which `--help` need not wait for

    click.echo(redact(message), err=True)


def _go_on(ctx: click.Context, opening: str) -> str:
    return f" {opening} on with: {ctx.meta['go_on']}" if "go_on" in ctx.meta else ""


def on_interrupt(*words: object) -> None:
    click.get_current_context().meta["go_on"] = shlex.join(["tune-rl", *map(str, words)])


def print_lines(lines: Iterable[Any]) -> None:
    from rich.console import Console

    # A pipe has no width to keep to.
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 250)
    for line in lines:
        if isinstance(line, str):
            click.echo(line)
        else:
            console.print(line)


def _show_warning_once() -> Any:
    """Shows our own warnings without the file and line that raised them."""
    show_as_usual, shown = warnings.showwarning, set()

    def show(message: Any, category: type[Warning], *where: Any) -> None:
        if not category.__module__.startswith("tune_rl."):
            show_as_usual(message, category, *where)
        elif str(message) not in shown:
            shown.add(str(message))
            _complain(f"Warning: {message}")

    return show
