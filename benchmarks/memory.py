"""What `tune-rl run` reaches where velocities are hidden, with no word on algorithm or memory.

    python benchmarks/memory.py [--out runs/memory] [TASK ...]

The shipped policy and its ONNX file play the same 50 new episodes, one observation at a time.
A second call with the same folder goes on where the first stopped.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import onnxruntime
from harness import HERE, go_offline, print_table
from study import Player, mean_return, searched

TASKS = ("cartpole", "pendulum")
EPISODES_SEED = 9000


class ExportedPlayer:
    """An ONNX file in one episode."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self.session = session
        inputs = {each.name: each.shape for each in session.get_inputs()}
        self.state = (
            np.zeros((1, inputs["state_in"][1]), np.float32) if "state_in" in inputs else None
        )

    def __call__(self, obs, info):
        if self.state is None:
            return self.session.run(["action"], {"obs": obs[None]})[0][0]
        inputs = {"obs": obs[None], "state_in": self.state}
        actions, self.state = self.session.run(["action", "state_out"], inputs)
        return actions[0]


def row(task: str, out: Path) -> list[str]:
    from tune_rl import load_policy
    from tune_rl.export import export_policy

    env, folder = f"hidden:{task}", out / task
    summary, seconds = searched(folder, ["--env", env, "--timesteps", 100_000])
    advice, policy = summary["recommendation"], load_policy(folder / "best")
    session = onnxruntime.InferenceSession(export_policy(folder / "best", out / f"{task}.onnx"))
    scores = [
        advice["default_score"],
        advice["score"],
        mean_return(env, EPISODES_SEED, lambda _: Player(policy)),
        mean_return(env, EPISODES_SEED, lambda _: ExportedPlayer(session)),
    ]
    pick = f"{advice['algorithm']}, frame_stack {advice['config'].get('frame_stack', 1)}"
    return [task, pick, *(f"{score:,.1f}" for score in scores), f"{seconds:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: both")
    parser.add_argument("--out", type=Path, default=Path("runs/memory"))
    args = parser.parse_args()
    go_offline()
    (out := args.out.resolve()).mkdir(parents=True, exist_ok=True)
    os.chdir(HERE.parent / "searches")  # for hidden.py
    columns = ["Task", "Pick", "Default config", "Pick's config", "Its policy", "As ONNX", "Time"]
    print_table(columns, (row(task, out) for task in args.tasks or TASKS))


if __name__ == "__main__":
    main()
