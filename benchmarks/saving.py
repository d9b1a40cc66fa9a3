"""How far saving and restoring a replay of 1 GB raise peak memory, as a share of that replay.

    python benchmarks/saving.py [--gigabytes 1]

Each kind of replay is measured in a process of its own. Linux only.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import go_offline, measure, print_table

SHAPE = (64, 64, 3)
# The config, and how many frames replay holds for each row.
KINDS = {
    "Images": ({}, 2),
    "Compressed images": ({"compress_observations": True}, 2),
    "Stacks of 4 frames": ({"frame_stack": 4}, 1),
}


class Static(gym.Env):
    """Random images, which do not compress."""

    observation_space = gym.spaces.Box(0, 255, SHAPE, np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return self.np_random.integers(0, 256, SHAPE, np.uint8), 0.0, False, False, {}


def peak_bytes() -> int:
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def rise_during(call: Callable[[], object]) -> int:
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present use
    before = peak_bytes()
    call()
    return max(peak_bytes() - before, 0)


def measure_here(kind: str, gigabytes: float) -> dict[str, float]:
    from tune_rl import DQNTrainer

    changes, frames = KINDS[kind]
    rows = int(gigabytes * 1e9 / (frames * np.prod(SHAPE)))
    config = {
        "model": {"conv_filters": [[2, 8, 8]], "fcnet_hiddens": [8]},
        "buffer_size": rows,
        "learning_starts": rows,
        "timesteps_per_iteration": rows,
        "rollout_fragment_length": 100,
        "evaluation_interval": None,
        "horizon": 1000,
    }
    trainer = DQNTrainer(config=config | changes, env=Static)
    trainer.train()
    size = trainer.optimizer.store.nbytes()
    with tempfile.TemporaryDirectory() as folder:
        saving = rise_during(lambda: trainer.save(folder))
        restoring = rise_during(lambda: trainer.restore(folder))
    return {"bytes": size, "saving": saving / size, "restoring": restoring / size}


def row(kind: str, gigabytes: float) -> list[str]:
    found = measure([sys.executable, __file__, "--gigabytes", gigabytes, "--kind", kind], cores=1)
    shares = (f"{found[key]:.0%}" for key in ("saving", "restoring"))
    return [kind, f"{found['bytes'] / 1e6:,.0f} MB", *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--kind", choices=KINDS, help="measure only this one, and print JSON")
    args = parser.parse_args()
    go_offline()
    if args.kind:
        print(json.dumps(measure_here(args.kind, args.gigabytes)))
    else:
        rows = (row(kind, args.gigabytes) for kind in KINDS)
        print_table(["Replay", "Size", "Saving adds", "Restoring adds"], rows)


if __name__ == "__main__":
    main()
