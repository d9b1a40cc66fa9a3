"""The errors and the warning that users meet, and the hints that go with them."""

import difflib
import re
import shlex
import sys
from collections.abc import Iterable


class ConfigError(ValueError):
    """A config, environment or sweep file that cannot run as given."""


class EndlessEpisodeError(ConfigError):
    """An episode has no end, and so no score. A better config may be the one that meets it."""


class CheckpointError(RuntimeError):
    """A checkpoint that is missing, damaged or made for something else."""


class DamagedCheckpointError(CheckpointError):
    """A checkpoint whose files are not as they were written, so that an earlier one may serve."""


class UnreadableCheckpointError(CheckpointError):
    """A checkpoint that storage failed to give. It may be intact."""


class StorageError(OSError):
    """A disk or a remote store failed. No config is at fault, and the sweep can be resumed."""


class DivergenceError(FloatingPointError):
    """An observation, reward, loss or weight stopped being finite."""


class ConfigWarning(UserWarning):
    """A setting that is valid but will not do what its author expects."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of `known`, to append to an error; or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.65)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def last_frame(traceback: str) -> str:
    """The file, line and source at which a traceback ends, indented; or nothing."""
    frames = re.findall(r'^  File ".*(?:\n    .*)?', traceback, re.MULTILINE)
    return frames[-1] if frames else ""


def cannot_write(path: object, error: OSError) -> StorageError:
    return StorageError(f"Could not write {path}: {str(error.strerror or error).rstrip('.')}.")


def missing_extra(feature: str, extra: str) -> ConfigError:
    """The error for a feature whose optional packages are not installed."""
    # This interpreter's pip finds tune_rl installed, wherever it came from, and adds the rest.
    command = f'{shlex.quote(sys.executable)} -m pip install "tune_rl[{extra}]"'
    return ConfigError(f"{feature} needs the {extra!r} extra. Run: {command}")
