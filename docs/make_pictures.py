"""Runs searches/apex.yaml, and saves its curves and MLflow's view of it in docs/images."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from tune_rl import analysis, load_sweep, run_sweep
from tune_rl.tracking import sync

IMAGES = Path(__file__).parent / "images"
PORT = 5917
BROWSER = """chromium --headless --no-sandbox --disable-gpu --disable-background-networking
    --disable-component-update --window-size=1900,1100 --virtual-time-budget=60000
    --blink-settings=primaryHoverType=2,availableHoverTypes=2"""  # a mouse, or charts show toolbars
SHOWN_SHARE = 0.74  # of the window's width. The rest is MLflow's assistant.


def draw_curves(folder: Path) -> None:
    sweep, figure = load_sweep(folder), Figure(figsize=(12, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    analysis.plot_scores(sweep, ax=left)
    analysis.plot_learning_rates(sweep, ax=right)
    figure.savefig(IMAGES / "sweep.png", dpi=100)


def is_listening() -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", PORT)) == 0


def photograph_mlflow(folder: Path) -> None:
    [where] = sync(folder)
    page = where.partition(":5000/")[2]
    serve = [sys.executable, "-m", "mlflow", "ui", "--port", str(PORT), "--workers", "1"]
    serve += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(serve, env=os.environ | quiet, start_new_session=True) as server:
        try:
            while server.poll() is None and not is_listening():
                time.sleep(0.5)
            browse = [*BROWSER.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            browse += [f"--user-data-dir={folder}/profile", f"--screenshot={IMAGES}/mlflow.png"]
            subprocess.run([*browse, f"http://127.0.0.1:{PORT}/{page}"], check=True, timeout=180)
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    with Image.open(IMAGES / "mlflow.png") as window:
        shown = window.crop((0, 0, SHOWN_SHARE * window.width, window.height))
    shown.save(IMAGES / "mlflow.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_sweep(IMAGES.parent.parent / "searches" / "apex.yaml", scratch)
        draw_curves(Path(scratch))
        photograph_mlflow(Path(scratch))
