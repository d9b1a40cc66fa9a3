"""Reads what `confirm` found."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_rl.errors import ConfigError
from tune_rl.records.files import CONFIRM_FILE
from tune_rl.records.values import number


def read_confirmation(folder: Path) -> dict[str, Any] | None:
    path = folder / CONFIRM_FILE
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError as error:
        raise ConfigError(f"{path} is damaged ({error}). Delete it, and confirm again.") from None


def confirmation_text(found: Mapping[str, Any]) -> str:
    best, *others = found["configs"]
    low, high = map(number, best["interval"])
    tied = ", ".join(entry["id"] for entry in others if entry["tied_with_best"])
    return (
        f"On {len(found['seeds'])} unseen seeds, {best['id']} did best: "
        f"{found['metric']} {number(best['iqm'])} (95% interval {low} to {high}). "
        + (f"Tied with it: {tied}." if tied else "No other config is tied with it.")
    )
