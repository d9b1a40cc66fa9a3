"""Where Ray keeps the copy of its working directory that a job runs in."""

import os
from pathlib import Path

_CACHE = "/runtime_resources/working_dir_files/"  # in the session's folder


def is_in_job_cache(path: str | os.PathLike[str]) -> bool:
    """Whether Ray may delete it once the job has ended."""
    return "://" not in str(path) and _CACHE in Path(path).expanduser().resolve().as_posix()
