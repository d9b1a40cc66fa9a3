"""The arguments and options that several verbs take."""

import os
from pathlib import Path
from typing import Any

import click


class Count(click.ParamType[int]):
    """A positive whole number, also written as 1e5 or 100_000."""

    name = "N"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        try:
            count = float(value)
        except ValueError:
            count = 0.0
        if count < 1 or not count.is_integer():
            self.fail(f"{value!r} is not a positive whole number.", param, ctx)
        return int(count)


folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
checkpoint = click.argument("checkpoint", type=click.Path(path_type=Path))
address = click.option("--address", help="Join this Ray cluster instead of starting Ray here.")
imports = click.option(
    "--import",
    "imports",
    multiple=True,
    metavar="FILE",
    # Python takes a path from the sweep file's folder, and a command line from the current one.
    callback=lambda _, __, names: [os.path.abspath(n) if os.path.exists(n) else n for n in names],
    help="Import this .py file or package first.",
)
moved = click.option(
    "--import", "imports", multiple=True, metavar="FILE", help="Where a file of the sweep is now."
)
out = click.option("--out", type=click.Path(), metavar="DIR", help="Default: a new one in runs/.")
trials = click.option("--trials", type=Count(), help="How many configs to try in all.")
budget = click.option("--budget", type=Count(), help="All steps, in units of the timesteps.")
time_budget = click.option("--time-budget-s", type=Count(), help="End after this many seconds.")
total_timesteps = click.option(
    "--total-timesteps", type=Count(), help="All steps of a search that chooses its run length."
)
start_from = click.option(
    "--start-from",
    metavar="SOURCE",
    help="A checkpoint, a sweep's folder, your MODULE:FUNCTION controller, or logs as .npz.",
)
top = click.option("--top", type=Count(), default=3, show_default=True, help="Trials to take.")


def sweep_options(command: Any) -> Any:
    for option in [
        imports,
        click.option("--warm-start", metavar="DIR", help="Try an earlier sweep's best first."),
        click.option(
            "--baseline", metavar="MODULE:FUNCTION", help="Your controller, to compare with."
        ),
        start_from,
        total_timesteps,
        time_budget,
        click.option(
            "--share-replay/--no-share-replay",
            default=None,
            help="Let all configs learn from one replay. Default: where that pays.",
        ),
        budget,
        click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The sweep's seed."),
        click.option(
            "--timesteps", type=Count(), help="For each trial. Default: the search chooses."
        ),
        trials,
        click.option("--env", help="A Gymnasium id, or another name of an environment."),
        click.option("--algorithm", help="A name, names with commas, module:name, or auto."),
        click.argument("file", required=False, type=click.Path(path_type=Path)),
    ]:
        command = option(command)
    return command
