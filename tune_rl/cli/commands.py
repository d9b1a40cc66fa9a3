"""The `tune-rl` command. It only parses and prints, and imports the rest once a verb needs it."""

import os
import shlex
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from tune_rl import __version__
from tune_rl.errors import CheckpointError, ConfigError, StorageError
from tune_rl.sweep.signals import StopSignals

NO_SUCCESS, BAD_INPUT, STORAGE_FAILED, INTERRUPTED = 1, 2, 3, 130
_NO_FILE = {"algorithm": "auto", "searcher": "auto"}


class _Count(click.ParamType[int]):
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


class _Verbs(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings(), StopSignals():
            warnings.showwarning = _show_warning_once()
            try:
                return super().invoke(ctx)
            except (ConfigError, CheckpointError) as error:
                click.echo(f"Error: {error}", err=True)
                sys.exit(BAD_INPUT)
            except StorageError as error:
                click.echo(f"Error: {error}{_go_on(ctx, 'When that is mended, go')}", err=True)
                sys.exit(STORAGE_FAILED)
            except KeyboardInterrupt:
                click.echo(f"Interrupted.{_go_on(ctx, 'Go')}", err=True)
                sys.exit(INTERRUPTED)


def _go_on(ctx: click.Context, opening: str) -> str:
    return f" {opening} on with: {ctx.meta['go_on']}" if "go_on" in ctx.meta else ""


_folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
_checkpoint = click.argument(
    "checkpoint",
    type=click.Path(path_type=Path),
    callback=lambda _, __, path: path / "best" if (path / "summary.json").exists() else path,
)
_address = click.option("--address", help="Join this Ray cluster instead of starting Ray here.")
_imports = click.option(
    "--import",
    "imports",
    multiple=True,
    metavar="FILE",
    # Python takes a path from the sweep file's folder, and a command line from the current one.
    callback=lambda _, __, names: [os.path.abspath(n) if os.path.exists(n) else n for n in names],
    help="Import this .py file or package first.",
)
_moved = click.option(
    "--import", "imports", multiple=True, metavar="FILE", help="Where a file of the sweep is now."
)
_out = click.option("--out", type=click.Path(), metavar="DIR", help="Default: a new one in runs/.")
_trials = click.option("--trials", type=_Count(), help="How many configs to try in all.")
_budget = click.option("--budget", type=_Count(), help="All steps, in units of the timesteps.")
_time_budget = click.option("--time-budget-s", type=_Count(), help="End after this many seconds.")
_top = click.option("--top", type=_Count(), default=3, show_default=True, help="Trials to take.")


def _sweep_options(command: Any) -> Any:
    for option in [
        _imports,
        click.option("--warm-start", metavar="DIR", help="Try an earlier sweep's best first."),
        _time_budget,
        click.option(
            "--share-replay/--no-share-replay",
            default=None,
            help="Let all configs learn from one replay. Default: where that pays.",
        ),
        _budget,
        click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The sweep's seed."),
        click.option("--timesteps", type=_Count(), help="Environment steps for each trial."),
        _trials,
        click.option("--env", help="A Gymnasium id, or another name of an environment."),
        click.option("--algorithm", help="A name, names with commas, module:name, or auto."),
        click.argument("file", required=False, type=click.Path(path_type=Path)),
    ]:
        command = option(command)
    return command


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Tune reinforcement learning with Ray Tune.

    \b
    Example:
      tune-rl run --env CartPole-v1 --out runs/first

    Exit status: 0 done, 1 no trial succeeded, 2 bad input, 3 storage failed, 130 interrupted.
    """


@main.command()
@_sweep_options
@_out
@_address
def run(file: Path | None, out: str | None, address: str | None, **options: Any) -> None:
    """Run a sweep. Options replace the keys of FILE.

    \b
    Examples:
      tune-rl run searches/demo.yaml --out runs/demo
      tune-rl run --env plant:Kettle --time-budget-s 300
      tune-rl run --algorithm ppo --env CartPole-v1 --budget 16 --timesteps 5e4
    """
    _require_sweep(file, options)
    from tune_rl.sweep.running import default_folder, run_sweep

    out = out or default_folder()
    _on_interrupt("resume", out)
    _finish(run_sweep(file or _NO_FILE, out, address=address, **_given(options)), Path(out))


@main.command()
@_sweep_options
def check(file: Path | None, **options: Any) -> None:
    """Check a sweep and show its trials, without starting Ray.

    \b
    Example:
      tune-rl check searches/demo.yaml
    """
    _require_sweep(file, options)
    from tune_rl.cli import tables
    from tune_rl.sweep.preview import check_sweep

    _print(tables.preview(check_sweep(file or _NO_FILE, **_given(options))))


@main.command()
@_folder
@_budget
@_trials
@_time_budget
@_moved
@_address
def resume(folder: Path, address: str | None, **limits: Any) -> None:
    """Finish a sweep that was stopped or killed, or search further.

    \b
    Examples:
      tune-rl resume runs/demo
      tune-rl resume runs/demo --budget 64
    """
    from tune_rl.sweep.running import resume_sweep

    _on_interrupt("resume", folder)
    _finish(resume_sweep(folder, address=address, **limits), folder)


@main.command()
@_folder
@click.option("--timesteps", type=_Count(), help="The new total. Default: as many steps again.")
@_top
@_moved
@_address
def extend(folder: Path, **options: Any) -> None:
    """Train the best finished trials further.

    \b
    Example:
      tune-rl extend runs/demo --top 2 --timesteps 300_000
    """
    from tune_rl.sweep.running import extend_sweep

    _on_interrupt("resume", folder)
    _finish(extend_sweep(folder, **options), folder)


@main.command()
@_folder
@_top
@click.option("--seeds", type=_Count(), default=10, show_default=True, help="Seeds for each.")
@click.option("--metric", help="What the table compares. Default: the sweep's metric.")
@click.option("--mode", type=click.Choice(["max", "min"]), help="Which end of it is best.")
@_moved
@_address
def confirm(folder: Path, **options: Any) -> None:
    """Test the recommendation, its rivals and the default on more seeds.

    \b
    Example:
      tune-rl confirm runs/demo --top 3 --seeds 10
    """
    from tune_rl.cli import outcome, tables
    from tune_rl.sweep.confirmation import confirm_sweep

    _on_interrupt("resume", folder)
    report = confirm_sweep(folder, **options)
    _print([*tables.confirmation(report), "", *outcome.advice(report["recommendation"], folder)])


@main.command()
@_folder
@click.option("--budget", type=_Count(), default=32, show_default=True, help="In full runs.")
@click.option("--keys", metavar="KEY,KEY", help="Change only these. Default: all that may matter.")
@_moved
@_address
def explain(folder: Path, **options: Any) -> None:
    """Measure which schedule, epsilons and other keys matter.

    \b
    Examples:
      tune-rl explain runs/demo
      tune-rl explain runs/demo --keys lr,lr_schedule --budget 64
    """
    from tune_rl.cli import outcome
    from tune_rl.sweep.explanation import explain_sweep

    _on_interrupt("resume", folder)
    _print(outcome.explanation(explain_sweep(folder, **options), folder))


@main.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--timesteps", type=_Count(), help="Default: as many as the config was tuned for.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Default: an unused one.")
@click.option("--algorithm", help="For a config file, or a folder of tune.run's.")
@click.option("--env", help="Default: the config's.")
@_imports
@_out
@_address
def train(source: Path, out: str | None, **options: Any) -> None:
    """Train a sweep's winner, or a config file, with its schedules stretched.

    \b
    Examples:
      tune-rl train runs/demo --timesteps 1e6 --seed 7 --out runs/final
      tune-rl train my_config.yaml --algorithm ppo
    """
    from tune_rl.sweep.running import default_folder
    from tune_rl.sweep.training import train_policy

    out = out or default_folder()
    _on_interrupt("resume", out)
    _finish(train_policy(source, out, **options), Path(out))


@main.command()
@_checkpoint
@click.option("--out", type=click.Path(), default="policy.onnx", show_default=True, metavar="FILE")
@click.option("--policy", "policy_id", metavar="ID", help="Which of several policies.")
@_imports
def export(checkpoint: Path, out: str, policy_id: str | None, imports: Any) -> None:
    """Write a checkpoint's policy, or a sweep's best, as ONNX.

    \b
    Example:
      tune-rl export runs/final/best --out policy.onnx
    """
    from tune_rl.export import export_policy
    from tune_rl.sweep.file.imports import import_files

    import_files(imports)
    click.echo(export_policy(checkpoint, out, policy_id))


@main.command()
@_checkpoint
@click.option("--episodes", type=_Count(), default=10, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, metavar="N")
@click.option("--env", help="Default: the environment that it was trained on.")
@click.option("--baseline", metavar="MODULE:FUNCTION", help="Your own controller, to compare with.")
@click.option("--video", type=click.Path(), metavar="FILE", help="Save the first episode as a GIF.")
@_imports
def evaluate(checkpoint: Path, imports: Any, **options: Any) -> None:
    """Play greedy episodes with a checkpoint, or a sweep's best.

    \b
    Examples:
      tune-rl evaluate runs/demo/best --episodes 100
      tune-rl evaluate runs/winch/best --baseline plant:pid --video winch.gif
    """
    from tune_rl.checkpoint import evaluate_checkpoint
    from tune_rl.cli import tables
    from tune_rl.sweep.file.imports import import_files

    import_files(imports)
    _print(tables.evaluation(evaluate_checkpoint(checkpoint, **options)))


@main.command()
@_folder
@click.option("--mlflow", metavar="URI", help="Send to this MLflow store or server.")
@click.option("--wandb", metavar="PROJECT", help="Send to this W&B project.")
def sync(folder: Path, mlflow: str | None, wandb: str | None) -> None:
    """Complete a sweep's record in MLflow or W&B.

    \b
    Examples:
      tune-rl sync runs/demo
      tune-rl sync runs/demo --wandb my-project
    """
    from tune_rl import tracking

    targets = {"mlflow": mlflow and {"tracking_uri": mlflow}, "wandb": wandb and {"project": wandb}}
    try:
        _print(tracking.sync(folder, _given(targets) or None))
    except tracking.TrackerError as error:
        raise click.ClickException(str(error)) from None


@main.command()
@_folder
@click.option("--out", type=click.Path(), metavar="FILE", help="Default: DIR/report.html.")
@click.option("--csv", type=click.Path(), metavar="FILE", help="Also write the trials as CSV.")
@_imports
@click.option("--wandb", is_flag=True, help="Also publish a W&B Report.")
@click.option("--project", help="With --wandb. Default: the sweep's W&B project.")
@click.option("--entity", help="With --wandb. Default: the sweep's W&B entity.")
def report(
    folder: Path, out: str | None, csv: str | None, imports: Any, wandb: bool, **place: Any
) -> None:
    """Explain a sweep in one HTML page.

    \b
    Examples:
      tune-rl report runs/demo
      tune-rl report runs/demo --wandb
    """
    if _given(place) and not wandb:
        raise click.UsageError("--project and --entity need --wandb.")
    from tune_rl.analysis import load_sweep, write_report
    from tune_rl.sweep.file.imports import import_files

    import_files(imports)
    sweep = load_sweep(folder)
    click.echo(write_report(sweep, out))
    if csv:
        sweep.to_csv(csv)
    if wandb:
        from tune_rl import tracking

        try:
            click.echo(tracking.wandb_report(folder, **place).url)
        except tracking.TrackerError as error:
            raise click.ClickException(str(error)) from None


def _require_sweep(file: Path | None, options: dict[str, Any]) -> None:
    if file is None and not options["env"]:
        raise click.UsageError("Give a sweep file, or --env.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def _on_interrupt(*words: object) -> None:
    click.get_current_context().meta["go_on"] = shlex.join(["tune-rl", *map(str, words)])


def _finish(summary: dict[str, Any], folder: Path) -> None:
    from tune_rl.cli import outcome

    _print(outcome.lines(summary, folder))
    if not summary["best"]:
        click.echo(f"No trial finished with a value of {summary['metric']}.", err=True)
        sys.exit(NO_SUCCESS)


def _print(lines: Iterable[Any]) -> None:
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
            click.echo(f"Warning: {message}", err=True)

    return show
