"""The trackers' settings: as callbacks take them, as sweep files give them, and as remembered."""

import json
import os
import re
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.files import write_json
from tune_rl.records.values import redact

SETTINGS_FILE = "tracking.json"
FORMAT_VERSION = 1
SQLITE = "sqlite:///"
_SLOWEST_LINK = 10_000  # bytes a second

Name = Annotated[str, Field(min_length=1)]
Section = Mapping[str, dict[str, Any] | None]  # each tracker's settings; None if it is off


def sqlite_uri(path: Path) -> str:
    """It is read as a URL. Only what would be misread is quoted, since people copy it."""
    return SQLITE + re.sub(r"[%?]", lambda found: quote(found[0]), path.as_posix())


def sqlite_path(uri: str) -> Path | None:
    path = unquote(uri.removeprefix(SQLITE).partition("?")[0])
    return Path(path) if uri.startswith(SQLITE) else None


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)
    key: ClassVar[str]  # in a sweep file's `tracking` section
    variables: ClassVar[dict[str, str]]  # the tracker's own environment variable for a setting

    checkpoints: Literal["all", "winner", "none"] = "all"
    gif: bool = False
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    @classmethod
    def parse(cls, given: dict[str, Any], prefix: str = "") -> Self:
        for key in given:
            if key not in cls.model_fields:
                hint = did_you_mean(str(key), cls.model_fields)
                raise ConfigError(f"{prefix}{key}: unknown setting.{hint}")
        try:
            settings = cls(**{key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            # Not pydantic's own text, which would show a URI with its password.
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            shown = redact(repr(first["input"]))
            raise ConfigError(f"{prefix}{first['loc'][0]}: {cause} (got {shown}).") from None
        if settings.gif and settings.checkpoints == "none":
            raise ConfigError(f"{prefix}gif: needs the best checkpoint, but checkpoints is 'none'.")
        return settings

    def with_environment(self) -> Self:
        """Fills in what the tracker's environment variables say, where nothing else was said."""
        found = {key: os.environ.get(name) or None for key, name in self.variables.items()}
        given = self.model_dump(exclude_none=True)
        return self.parse(found | given, prefix=f"The environment variable for {self.key}'s ")

    @property
    def patience(self) -> float:
        """Seconds without an answer after which the tracker counts as hanging."""
        return self.timeout or 60.0

    def transfer_time(self, size: int = 0) -> float:
        """Seconds allowed for moving `size` bytes. Neither client tells how far it has got."""
        return 10 * self.patience + size / _SLOWEST_LINK

    @abstractmethod
    def label(self, folder: Path) -> str: ...

    @abstractmethod
    def needs_check(self) -> bool:
        """False if the settings are plainly right, so that no trial need wait for the tracker."""


class MLflowSettings(Settings):
    key = "mlflow"
    variables: ClassVar = {
        "tracking_uri": "MLFLOW_TRACKING_URI",
        "experiment_name": "MLFLOW_EXPERIMENT_NAME",
    }

    tracking_uri: Name | None = None
    experiment_name: Annotated[Name, Field(max_length=500)] | None = None
    artifact_location: Name | None = None
    tags: dict[str, str] = Field(default_factory=dict)

    @field_validator("tracking_uri")
    @classmethod
    def _absolute_uri(cls, uri: str) -> str:
        if "://" not in uri and not uri.startswith(("databricks", "arn:", "file:")):
            raise ValueError("must be a URI, such as sqlite:///mlflow.db or http://localhost:5000")
        if not uri.startswith(SQLITE):
            return uri
        # A relative path would follow the working directory, and a resume may start elsewhere.
        path, mark, query = uri.removeprefix(SQLITE).partition("?")
        if path in ("", ":memory:"):
            raise ValueError("must name a file, or the record would be lost")
        return f"{sqlite_uri(Path(unquote(path)).expanduser().resolve())}{mark}{query}"

    @field_validator("artifact_location")
    @classmethod
    def _absolute_location(cls, location: str) -> str:
        if redact(location) != location:
            raise ValueError("must hold no password or token, since MLflow shows it in every run")
        return location if ":/" in location else Path(location).expanduser().resolve().as_uri()

    def with_environment(self) -> Self:
        whole = super().with_environment()
        is_absolute = (whole.experiment_name or "").startswith("/")
        if (whole.tracking_uri or "").startswith("databricks") and not is_absolute:
            raise ConfigError(
                "experiment_name: Databricks needs a path in its workspace, such as "
                "/Users/you@example.com/tune-rl."
            )
        return whole

    @property
    def patience(self) -> float:
        # A local store does not hang, but making one on a busy machine takes a while.
        return self.timeout or (120.0 if self.uri(Path()).startswith(SQLITE) else 30.0)

    def uri(self, folder: Path) -> str:
        return self.tracking_uri or sqlite_uri(folder / "mlflow.db")

    def label(self, folder: Path) -> str:
        return f"MLflow at {redact(self.uri(folder))}"

    def needs_check(self) -> bool:
        return self.tracking_uri is not None


class WandbSettings(Settings):
    key = "wandb"
    variables: ClassVar = {
        "project": "WANDB_PROJECT",
        "entity": "WANDB_ENTITY",
        "group": "WANDB_RUN_GROUP",
    }

    project: Annotated[Name, Field(max_length=128)] | None = None
    entity: Name | None = None
    group: Annotated[Name, Field(max_length=128)] | None = None
    tags: list[Annotated[Name, Field(max_length=64)]] = Field(default_factory=list)
    offline: bool = False

    @field_validator("project")
    @classmethod
    def _legal_project(cls, project: str) -> str:
        if re.search(r"[/\\#?%:]", project):
            raise ValueError(r"must hold none of / \ # ? % :")
        return project

    def label(self, folder: Path) -> str:
        return "W&B"

    def needs_check(self) -> bool:
        return not self.offline and os.environ.get("WANDB_MODE") != "offline"


_TRACKERS: dict[str, type[Settings]] = {"mlflow": MLflowSettings, "wandb": WandbSettings}


def read_section(section: Mapping[str, Any]) -> dict[str, dict[str, Any] | None]:
    """A sweep file's `tracking`, in which true, false and nothing may stand for settings."""
    if not isinstance(section, Mapping):
        raise ConfigError("tracking: must be a mapping, such as {wandb: {project: apex}}.")
    for key, given in section.items():
        if key not in _TRACKERS:
            hint = did_you_mean(str(key), _TRACKERS) or " Use 'mlflow' or 'wandb'."
            raise ConfigError(f"tracking.{key}: unknown tracker.{hint}")
        if not isinstance(given, Mapping | bool | None):
            raise ConfigError(f"tracking.{key}: must be true, false or a mapping of settings.")
    return {key: _as_settings(given) for key, given in section.items()}


def _as_settings(given: Mapping[str, Any] | bool | None) -> dict[str, Any] | None:
    if isinstance(given, Mapping):
        return dict(given)
    return None if given is False else {}


def parse_section(section: Section) -> list[Settings]:
    return [
        kind.parse(given, prefix=f"tracking.{key}.")
        for key, kind in _TRACKERS.items()
        if (given := section.get(key)) is not None
    ]


def remember(folder: Path, settings: Settings) -> None:
    """Notes in the sweep's folder where a tracker sends, for `sync` and a resume. No secrets."""
    trackers = _saved(folder) | {settings.key: settings.model_dump(exclude_defaults=True)}
    saved = {"format": FORMAT_VERSION, "folder": str(folder), "trackers": redact(trackers)}
    write_json(folder / SETTINGS_FILE, saved)


def remembered(folder: Path) -> dict[str, dict[str, Any]]:
    """The saved settings. A URI is whole if the environment has it, and else lacks its secrets."""
    trackers = _saved(folder)
    if uri := trackers.get("mlflow", {}).get("tracking_uri"):
        whole = os.environ.get("MLFLOW_TRACKING_URI", "")
        bare = re.sub(r"(?<=://)\*\*\*@|(?<=[?&;])[\w.-]+=\*\*\*&?", "", uri).rstrip("?&")
        trackers["mlflow"]["tracking_uri"] = whole if redact(whole) == uri else bare
    return trackers


def _saved(folder: Path) -> dict[str, dict[str, Any]]:
    path = folder / SETTINGS_FILE
    if not path.is_file():
        return {}
    try:
        saved = json.loads(path.read_text())
        if saved["format"] != FORMAT_VERSION:
            raise ValueError(f"it has format {saved['format']!r}")
        trackers = {tracker: dict(settings) for tracker, settings in saved["trackers"].items()}
        _follow_move(trackers.get("mlflow", {}), Path(saved.get("folder", folder)), folder)
        return trackers
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} cannot be read ({error}). Repair or delete it.") from None


def _follow_move(mlflow: dict[str, Any], old: Path, new: Path) -> None:
    """A store or artifacts that were given a place inside the sweep's folder move with it."""
    for key, spell in (("tracking_uri", sqlite_uri), ("artifact_location", Path.as_uri)):
        before, after = (f"{spell(folder.resolve())}/" for folder in (old, new))
        if mlflow.get(key, "").startswith(before):
            mlflow[key] = after + mlflow[key].removeprefix(before)
