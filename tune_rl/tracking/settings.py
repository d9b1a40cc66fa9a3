"""The trackers' settings: as callbacks take them, as sweep files give them, and as remembered."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.files import write_json
from tune_rl.records.values import redact

SETTINGS_FILE = "tracking.json"
FORMAT_VERSION = 1
SQLITE = "sqlite:///"

Name = Annotated[str, Field(min_length=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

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


class MLflowSettings(Settings):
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
        return f"{SQLITE}{Path(path).expanduser().resolve().as_posix()}{mark}{query}"

    @field_validator("artifact_location")
    @classmethod
    def _absolute_location(cls, location: str) -> str:
        if redact(location) != location:
            raise ValueError("must hold no password or token, since MLflow shows it in every run")
        return location if ":/" in location else Path(location).expanduser().resolve().as_uri()

    def with_environment(self) -> Self:
        """Fills in what MLflow's own environment variables say, where nothing else was said."""
        variables = {
            "tracking_uri": os.environ.get("MLFLOW_TRACKING_URI") or None,
            "experiment_name": os.environ.get("MLFLOW_EXPERIMENT_NAME") or None,
        }
        given = self.model_dump(exclude_none=True)
        return self.parse(variables | given, prefix="MLflow's environment variable for ")


class WandbSettings(Settings):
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

    def with_environment(self) -> Self:
        """Fills in what W&B's own environment variables say, where nothing else was said."""
        variables = {
            "project": os.environ.get("WANDB_PROJECT") or None,
            "entity": os.environ.get("WANDB_ENTITY") or None,
            "group": os.environ.get("WANDB_RUN_GROUP") or None,
        }
        given = self.model_dump(exclude_none=True)
        return self.parse(variables | given, prefix="W&B's environment variable for ")


def remember(folder: Path, tracker: str, settings: Settings) -> None:
    """Notes in the sweep's folder where a tracker sends, for `sync` and a resume. No secrets."""
    trackers = remembered(folder) | {tracker: redact(settings.model_dump(exclude_defaults=True))}
    write_json(folder / SETTINGS_FILE, {"format": FORMAT_VERSION, "trackers": trackers})


def remembered(folder: Path) -> dict[str, dict[str, Any]]:
    path = folder / SETTINGS_FILE
    if not path.is_file():
        return {}
    try:
        saved = json.loads(path.read_text())
        if saved["format"] != FORMAT_VERSION:
            raise ValueError(f"it has format {saved['format']!r}")
        return {tracker: dict(settings) for tracker, settings in saved["trackers"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} cannot be read ({error}). Repair or delete it.") from None


def with_secrets(uri: str) -> str:
    """A remembered URI, fit for use: whole if the environment has it, else without its secrets."""
    whole = os.environ.get("MLFLOW_TRACKING_URI", "")
    if redact(whole) == uri:
        return whole
    return re.sub(r"(?<=://)\*\*\*@|(?<=[?&;])[\w.-]+=\*\*\*&?", "", uri).rstrip("?&")
