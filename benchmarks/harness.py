"""What the benchmarks share: an offline environment, the peers' installs, and timed processes."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / ".cache"
TORCH = "torch==2.13.0"
# Each list is one `pip install`. RLlib needs an older setuptools than torch asks for.
PEERS = {
    "sb3": [
        [
            TORCH,
            "stable-baselines3==2.9.2",
            "sbx-rl==0.28",
            "sb3-contrib==2.9.2",
            "minatar",
            "box2d",
            "pygame-ce",
            "mujoco",
            "imageio",
        ],
        ["ray[tune]==2.61.0", "mlflow==3.18.2"],
    ],
    "rltools": [["rltools==2.2.1", "mkl", "mkl-include", "gymnasium==1.4.0", "setuptools"]],
    "rejax": [["rejax==0.1.3", "gymnax==0.0.9", "jax==0.10.2"]],
    "agilerl": [[TORCH, "agilerl==2.58.0", "peft", "box2d"]],  # it imports peft unasked
    "zoo": [[TORCH, "rl-zoo3==2.9.2", "optuna==5.1.0", "gymnasium==1.4.0", "box2d", "pandas"]],
    "rllib": [
        [TORCH],
        ["ray[rllib]==2.7.2", "numpy<2", "pyarrow<15", "pydantic<2", "pandas<2.2", "setuptools<70"],
    ],
}


def go_offline() -> None:
    """Call before Ray, MLflow or W&B is imported. Child processes inherit it."""
    home = CACHE / "home"
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
    # The first two, where a machine sets them, halve the speed of BLAS.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    os.environ.setdefault("NUMBA_CACHE_DIR", str(CACHE / "numba"))
    os.environ.update(
        HOME=str(home),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        MLFLOW_DISABLE_TELEMETRY="true",
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
        WANDB_X_DISABLE_STATS="true",
        WANDB_X_DISABLE_META="true",
    )


def find_own_tasks() -> None:
    """Lets this process and its children import environments such as `quests:Mine`."""
    folders = [str(HERE), str(HERE.parent / "searches")]
    sys.path += folders
    os.environ["PYTHONPATH"] = os.pathsep.join([*folders, os.environ.get("PYTHONPATH", "")])


def python_of(peer: str | None) -> str:
    """The interpreter of a peer's own virtual environment, which is made if it is missing."""
    if peer is None:
        return sys.executable
    folder = CACHE / "peers" / peer
    python = str(folder / "bin" / "python")
    if not (folder / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in PEERS[peer]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / ".installed").touch()
    return python


def measure(command: Sequence[Any], cores: int, **options: Any) -> dict[str, Any]:
    """Runs a command on that many cores. Returns its `seconds`, and its last line of JSON."""
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        **options,
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-4000:]}")
    lines = [line for line in done.stdout.splitlines() if line.startswith('{"')]
    return {"seconds": seconds, **(json.loads(lines[-1]) if lines else {})}


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown, a row at a time."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    return f"{name}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}"
