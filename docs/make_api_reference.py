"""Writes api.md from the docstrings: `python docs/make_api_reference.py`."""

import importlib
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

Generated from the docstrings by `docs/make_api_reference.py`. The [config reference](config.md)
has the keys of a config."""
PACKAGES = ("sweep", "analysis", "search", "tracking", "checkpoint", "export")
FOR_SUBCLASSES = ("config", "policies", "optimizers")
METHODS = {
    "Trainer": "evaluate save restore compute_single_action get_policy get_weights set_weights",
    "Policy": "compute_single_action",
    "ModelCatalog": "register_custom_model",
    "SweepResults": "best_policy to_csv",
}
PLOTS = """\
### Plots

Each takes what `load_sweep` returned, draws on `ax` or a new figure, and returns the axes. It
raises a `ValueError` if the sweep holds nothing of its kind."""


def sections(item):
    """The text of a docstring in Google's style, and the entries of each of its sections."""
    text, *parts = re.split(r"(?m)^(Args|Attributes|Returns|Raises):\n", inspect.getdoc(item))
    found = {}
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        entries = [body] if title == "Returns" else re.split(r"\n {4}(?=\S)", body)
        found[title] = [" ".join(entry.split()) for entry in entries]
    return text.strip(), found


def parameters(item):
    hidden = ("self", "_ray_trace_ctx")  # Ray adds the second to a class that it has run
    return [each for each in inspect.signature(item).parameters.values() if each.name not in hidden]


def call(name, item):
    bare = [each.replace(annotation=each.empty) for each in parameters(item)]
    return f"`{name}{inspect.Signature(bare)}`"


def described(name, item, level="###"):
    text, found = sections(item)
    lines = [f"{level} {name}", ""]
    if "Args" in found or not inspect.isclass(item):
        lines += [call(name, item), ""]
    lines += [text, ""]
    for entry in (*found.get("Args", ()), *found.get("Attributes", ())):
        lines.append("- `{}`: {}".format(*entry.split(": ", 1)))
    lines += [f"- Returns: {entry}" for entry in found.get("Returns", ())]
    lines += ["- Raises `{}`: {}".format(*each.split(": ", 1)) for each in found.get("Raises", ())]
    for method in METHODS.get(name, "").split():
        lines += ["", *described(f"{name}.{method}", getattr(item, method), "####")]
    return [*lines, ""]


def table(items, title, label=lambda name, item: f"`{name}`"):
    rows = [f"| {label(*pair)} | {' '.join(sections(pair[1])[0].split())} |" for pair in items]
    return [f"| {title} | |", "|---|---|", *rows, ""] if rows else []


def public(package):
    module = importlib.import_module(package)
    items = ((name, getattr(module, name)) for name in module.__all__)
    return {name: item for name, item in items if callable(item)}


def is_brief(name, item):
    """Whether a row of a table says it all."""
    return inspect.isclass(item) and name not in METHODS and not sections(item)[1]


def render():
    own = {f"tune_rl.{package}": public(f"tune_rl.{package}") for package in PACKAGES}
    elsewhere = {name: package for package in own for name in own[package]}
    top = public("tune_rl")
    own = {"tune_rl": {name: top[name] for name in top if name not in elsewhere}} | own
    lines = [INTRODUCTION, ""]
    for package, items in own.items():
        lines += [f"## {package}", ""]
        if package == "tune_rl":
            lines += [f"It also has {', '.join(f'`{n}`' for n in top if n in elsewhere)}.", ""]
        lines += table([pair for pair in items.items() if is_brief(*pair)], "Class")
        plots = [pair for pair in items.items() if pair[0].startswith("plot_")]
        for pair in items.items():
            if not is_brief(*pair) and pair not in plots:
                lines += described(*pair)
        if plots:
            lines += [PLOTS, "", *table(plots, "Function", call)]
    for package in (f"tune_rl.{name}" for name in FOR_SUBCLASSES):
        items = [pair for pair in public(package).items() if pair[0] not in top]
        lines += [f"## {package}", "", *table(items, "Class")]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
