"""Runs notebooks from top to bottom and saves their outputs, without this machine's paths.

python notebooks/refresh.py [NOTEBOOK ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def execute(notebook, folder):
    resources = {"metadata": {"path": str(folder)}}
    options = {"timeout": 600, "record_timing": False, "coalesce_streams": True}
    return NotebookClient(notebook, resources=resources, **options).execute()


def refresh(path):
    with tempfile.TemporaryDirectory() as folder:
        text = nbformat.writes(execute(nbformat.read(path, 4), folder))
    for local, shown in {f"{folder}/": "", sys.prefix: "VENV", str(Path.home()): "~"}.items():
        text = text.replace(local, shown)
    Path(path).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        start = time.monotonic()
        refresh(path)
        print(f"{path}: {time.monotonic() - start:.0f} s")
