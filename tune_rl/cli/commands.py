"""The `tune-rl` command. It only parses and prints, and imports the rest once a verb needs it."""

import sys
from pathlib import Path
from typing import Any

import click

from tune_rl import __version__
from tune_rl.cli import options as shared
from tune_rl.cli.terminal import NO_SUCCESS, Verbs, on_interrupt, print_lines

_NO_FILE = {"algorithm": "auto", "searcher": "auto"}

_NO_SUCCESS_KEY = (
    "It needs 'is_success' or 'success' in an episode's last info. For another KEY, set "
    "info_keys: [KEY] and the metric evaluation/custom_metrics/KEY_mean."
)


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Tune reinforcement learning with Ray Tune.

    \b
    Example:
      tune-rl run --env CartPole-v1 --out runs/first

    Exit status: 0 done, 1 no trial succeeded, 2 bad input, 3 storage failed, 130 interrupted.
    """


@main.command()
@shared.sweep_options
@shared.out
@shared.address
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
    on_interrupt("resume", out)
    _finish(run_sweep(file or _NO_FILE, out, address=address, **_given(options)), Path(out))


@main.command()
@shared.sweep_options
@click.option("--space", "lists_space", is_flag=True, help="Also list an algorithm's own space.")
def check(file: Path | None, lists_space: bool, **options: Any) -> None:
    """Check a sweep and show its cost, without starting Ray.

    \b
    Example:
      tune-rl check searches/demo.yaml
    """
    _require_sweep(file, options)
    from tune_rl.cli import tables
    from tune_rl.sweep.preview import check_sweep

    print_lines(tables.preview(check_sweep(file or _NO_FILE, **_given(options)), lists_space))


@main.command()
@shared.folder
@shared.budget
@shared.trials
@shared.total_timesteps
@shared.time_budget
@shared.moved
@shared.address
def resume(folder: Path, address: str | None, **limits: Any) -> None:
    """Finish a sweep that was stopped or killed, or search further.

    \b
    Examples:
      tune-rl resume runs/demo
      tune-rl resume runs/demo --time-budget-s 600
      tune-rl resume runs/configs --budget 64
    """
    from tune_rl.sweep.running import resume_sweep

    on_interrupt("resume", folder)
    _finish(resume_sweep(folder, address=address, **limits), folder)


@main.command()
@shared.folder
@click.option(
    "--timesteps", type=shared.Count(), help="The new total. Default: as many steps again."
)
@shared.top
@shared.moved
@shared.address
def extend(folder: Path, **options: Any) -> None:
    """Train the best finished trials further.

    \b
    Example:
      tune-rl extend runs/demo --top 2 --timesteps 300_000
    """
    from tune_rl.sweep.running import extend_sweep

    on_interrupt("resume", folder)
    _finish(extend_sweep(folder, **options), folder)


@main.command()
@shared.folder
@shared.top
@click.option("--seeds", type=shared.Count(), default=10, show_default=True, help="Seeds for each.")
@click.option("--metric", help="What the table compares. Default: the sweep's metric.")
@click.option("--mode", type=click.Choice(["max", "min"]), help="Which end of it is best.")
@shared.moved
@shared.address
def confirm(folder: Path, **options: Any) -> None:
    """Test the recommendation, its rivals and the default on more seeds.

    \b
    Example:
      tune-rl confirm runs/demo --top 3 --seeds 10
    """
    from tune_rl.cli import outcome, tables
    from tune_rl.sweep.confirmation import confirm_sweep

    on_interrupt("resume", folder)
    report = confirm_sweep(folder, **options)
    print_lines(
        [*tables.confirmation(report), "", *outcome.advice(report["recommendation"], folder)]
    )


@main.command()
@shared.folder
@click.option("--budget", type=shared.Count(), default=32, show_default=True, help="In full runs.")
@click.option("--keys", metavar="KEY,KEY", help="Change only these. Default: all that may matter.")
@click.option(
    "--timesteps", type=shared.Count(), help="Of each run, after a search for the best policy."
)
@shared.moved
@shared.address
def explain(folder: Path, **options: Any) -> None:
    """Measure which schedule, epsilons and other keys matter.

    \b
    Examples:
      tune-rl explain runs/demo
      tune-rl explain runs/demo --keys lr,lr_schedule --budget 64
    """
    from tune_rl.cli import outcome
    from tune_rl.sweep.explanation import explain_sweep

    on_interrupt("resume", folder)
    print_lines(outcome.explanation(explain_sweep(folder, **options), folder))


@main.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option(
    "--timesteps", type=shared.Count(), help="Default: as many as the config was tuned for."
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Default: an unused one.")
@click.option("--algorithm", help="For a config file, or a folder of tune.run's.")
@click.option("--env", help="Default: the config's.")
@shared.start_from
@shared.imports
@shared.out
@shared.address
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
    on_interrupt("resume", out)
    _finish(train_policy(source, out, **options), Path(out))


@main.command()
@shared.checkpoint
@click.option("--out", type=click.Path(), default="policy.onnx", show_default=True, metavar="FILE")
@click.option("--policy", "policy_id", metavar="ID", help="Which of several policies.")
@shared.imports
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
@shared.checkpoint
@click.option("--episodes", type=shared.Count(), default=10, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, metavar="N")
@click.option("--env", help="Default: the environment that it was trained on.")
@click.option("--baseline", metavar="MODULE:FUNCTION", help="Your own controller, to compare with.")
@click.option("--video", type=click.Path(), metavar="FILE", help="Save the first episode as a GIF.")
@shared.imports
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
    print_lines(tables.evaluation(evaluate_checkpoint(checkpoint, **options)))


@main.command()
@shared.folder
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
        print_lines(tracking.sync(folder, _given(targets) or None))
    except tracking.TrackerError as error:
        raise click.ClickException(str(error)) from None


@main.command()
@shared.folder
@click.option("--out", type=click.Path(), metavar="FILE", help="Default: DIR/report.html.")
@click.option("--csv", type=click.Path(), metavar="FILE", help="Also write the trials as CSV.")
@shared.imports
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


@main.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path())
@click.option("--by", metavar="KEY,KEY", help="Default: the keys in which the configs differ.")
@click.option("--metric", help="Default: the sweeps' own.")
@click.option("--mode", type=click.Choice(["max", "min"]), help="Which end of it is best.")
@click.option(
    "--format", "form", type=click.Choice(["text", "markdown", "latex", "csv"]), default="text"
)
@click.option("--figure", type=click.Path(), metavar="FILE", help="Save the curves, as PDF or PNG.")
def compare(folders: tuple[str, ...], form: str, figure: str | None, **options: Any) -> None:
    """Compare groups of runs, with intervals over seeds.

    \b
    Examples:
      tune-rl compare runs/grid --by lr_schedule.shape --figure curves.pdf
      tune-rl compare runs/ppo runs/sac --by algorithm --format latex
    """
    from tune_rl.analysis import group_curves, tables
    from tune_rl.analysis.groups import Groups
    from tune_rl.cli.tables import comparison

    groups = Groups(folders, **options)
    writers = {"markdown": tables.as_markdown, "latex": tables.as_latex, "csv": tables.as_csv}
    print_lines(
        [writers[form](groups)] if form in writers else comparison(tables.shown_tables(groups))
    )
    if figure:
        group_curves.save_figure(groups, figure)


def _require_sweep(file: Path | None, options: dict[str, Any]) -> None:
    if file is None and not options["env"]:
        raise click.UsageError("Give a sweep file, or --env.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def _finish(summary: dict[str, Any], folder: Path) -> None:
    from tune_rl.cli import outcome

    print_lines(outcome.lines(summary, folder))
    if not summary["best"]:
        click.echo(f"No trial finished with a value of {summary['metric']}.", err=True)
        if summary["metric"].endswith("success_rate"):
            click.echo(_NO_SUCCESS_KEY, err=True)
        sys.exit(NO_SUCCESS)
