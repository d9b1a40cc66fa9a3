"""The search space of a `tune.run` or a Tuner, which Tune keeps only in its searcher's state."""

from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.experiment import Trial
from ray.tune.search.sample import Categorical, Float, Integer, LogUniform, Quantized, Uniform
from ray.tune.search.variant_generator import parse_spec_vars


def search_space(trial: Trial) -> dict[str, dict[str, list[Any]]]:
    """The ranges of the trial's run by dotted key, as a sweep file spells them.

    Left out is what a sweep file cannot say, and a space that was given to the searcher itself.
    """
    _, domains, grids = parse_spec_vars(_config(Path(trial.local_experiment_path)))
    spelt = [(path, spelling(domain)) for path, domain in domains]
    spelt += [(path, {"grid": list(grid.categories)}) for path, grid in grids]
    # Tune has put placeholders in the place of most options that are not plain values.
    return {
        ".".join(map(str, path)): span
        for path, span in spelt
        if span and all(isinstance(v, str | int | float | None) for v in next(iter(span.values())))
    }


def spelling(domain: Any) -> dict[str, list[Any]] | None:
    """Such as `{"loguniform": [1e-4, 1e-2]}`; None for a domain that is no range."""
    if isinstance(domain, Categorical):
        return {"choice": list(domain.categories)}
    sampler, steps = domain.get_sampler(), []
    if isinstance(sampler, Quantized):
        # Tune leaves `upper` out of whole numbers in steps of 1, and of no others.
        steps = [] if isinstance(domain, Integer) and sampler.q == 1 else [sampler.q]
        sampler = sampler.sampler
    if not (isinstance(domain, Float | Integer) and isinstance(sampler, Uniform | LogUniform)):
        return None
    scale = "log" if isinstance(sampler, LogUniform) else ""
    kind = "q" * len(steps) + scale + ("randint" if isinstance(domain, Integer) else "uniform")
    return {kind: [domain.lower, domain.upper, *steps]}


def _config(staging: Path) -> dict[str, Any]:
    session = max(staging.glob("experiment_state-*.json")).name.partition("-")[2]
    if (path := staging / f"basic-variant-state-{session}").is_file():
        return dict(cloudpickle.loads(path.read_bytes())["_iterators"][0].unresolved_spec["config"])
    if (path := staging / f"search_gen_state-{session}").is_file():
        return dict(cloudpickle.loads(path.read_bytes())["experiment"].spec["config"])
    return {}
