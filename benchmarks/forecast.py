"""The time that `tune-rl check` expects for a search, beside the time that `tune-rl run` takes.

    python benchmarks/forecast.py [WORKLOAD ...]

It needs an idle machine, and kernels that have been compiled.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import HERE, go_offline, print_table
from study import searched

FAST, SLOW = {"env": "CartPole-v1"}, {"env": "slow:acrobot"}
ON_TORCH = {"config": {"backend": "torch"}}
WORKLOADS = {
    "compiled-fast": FAST | {"algorithm": "ppo", "timesteps": 30_000, "budget": 16},
    "compiled-fast-shared": FAST | {"algorithm": "dqn", "timesteps": 8_000, "budget": 3},
    "compiled-slow-shared": SLOW | {"algorithm": "dqn", "timesteps": 4_000},
    "torch-fast": FAST | ON_TORCH | {"algorithm": "ppo", "timesteps": 10_000, "budget": 8},
    "torch-slow": SLOW | ON_TORCH | {"algorithm": "ppo", "timesteps": 3_000, "budget": 5},
    "torch-slow-shared": SLOW | ON_TORCH | {"algorithm": "dqn", "timesteps": 3_000},
}


def row(name: str) -> list[str]:
    from tune_rl.sweep import check_sweep

    sweep = WORKLOADS[name] | {"searcher": "auto"}
    expected = check_sweep(sweep)["forecast"]["seconds"]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "sweep.json")).write_text(json.dumps(sweep))
        _, seconds = searched(Path(folder, "out"), [file])
    return [name, f"{expected:.0f} s", f"{seconds:.0f} s", f"{seconds / expected:.2f}"]


def main() -> None:
    go_offline()
    os.chdir(HERE)  # for slow.py
    print_table(["Workload", "Forecast", "Taken", "Ratio"], map(row, sys.argv[1:] or WORKLOADS))


if __name__ == "__main__":
    main()
