"""What `explain` finds on real tasks at its default budget, and whether new seeds agree.

python benchmarks/explain.py [--new-seeds] [--out runs/explain] [TASK ...]

A second call with the same folder goes on where the first stopped. With another checkout on
PYTHONPATH and another folder, it measures that checkout's intervals.
"""

import argparse
import hashlib
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import find_own_tasks, go_offline, print_table
from study import run_command, searched

TASKS = {  # algorithm, environment and steps
    "ppo-pendulum": ("ppo", "Pendulum-v1", 30_000),
    "ppo-lunarlander": ("ppo", "LunarLander-v3", 40_000),
    "ppo-acrobot": ("ppo", "Acrobot-v1", 20_000),
    "dqn-mountaincar": ("dqn", "MountainCar-v0", 30_000),
    "dqn-lunarlander": ("dqn", "LunarLander-v3", 30_000),
    "apex-kiln": ("apex", "quests:Kiln", 20_000),
    "apex-acrobot": ("apex", "Acrobot-v1", 20_000),
    "sac-pendulum": ("sac", "Pendulum-v1", 5000),
}
SEARCH_BUDGET, SEED = 6, 1
NEW_SEEDS = range(7000, 7020)


def explained(task: str, out: Path) -> tuple[dict, dict]:
    """The recommendation that was explained, and the summary with the answer."""
    algorithm, env, steps = TASKS[task]
    flags = ["--algorithm", algorithm, "--env", env, "--timesteps", steps]
    summary, _ = searched(folder := out / task, [*flags, "--budget", SEARCH_BUDGET, "--seed", SEED])
    if not (pick := out / f"{task}.json").exists():
        pick.write_text(json.dumps(summary["recommendation"]))
    if not summary.get("effects"):
        run_command("explain", folder)
    return json.loads(pick.read_text()), json.loads((folder / "summary.json").read_text())


def last_score(algorithm: str, config: dict, steps: int, saved: Path) -> float:
    from tune_rl import get_trainer

    if not saved.exists():
        quiet = {
            "timesteps_per_iteration": steps // 40,
            "evaluation_schedule": [[steps, steps // 5]],
        }
        trainer = get_trainer(algorithm)(config=config | quiet)
        while (result := trainer.train())["timesteps_total"] < steps:
            pass
        saved.write_text(str(result["score"]))
    return float(saved.read_text())


def on_new_seeds(task: str, config: dict, out: Path) -> np.ndarray:
    (algorithm, _, steps), runs = TASKS[task], []
    with ProcessPoolExecutor() as pool:
        for seed in NEW_SEEDS:
            arguments = algorithm, config | {"seed": seed}, steps
            digest = hashlib.sha256(json.dumps(arguments, sort_keys=True).encode()).hexdigest()
            runs.append(pool.submit(last_score, *arguments, out / f"run-{digest:.12}"))
        return np.array([run.result() for run in runs])


def with_change(config: dict, key: str, value) -> dict:
    first, _, rest = key.partition(".")
    return config | {first: with_change(config.get(first, {}), rest, value) if rest else value}


def agreement(task: str, config: dict, effects: list[dict], out: Path) -> list[str]:
    """Each change is made alone. Counts the signs that agree, and the intervals that hold."""
    kept, signs, held = on_new_seeds(task, config, out).mean(), [], []
    for effect in effects:
        changed = with_change(config, effect["key"], effect["tried"])
        change = on_new_seeds(task, changed, out).mean() - kept
        held.append(effect["interval"][0] <= change <= effect["interval"][1])
        if effect["verdict"] != "unclear":
            signs.append(change * effect["change"] > 0)
    return [f"{sum(each)} of {len(each)}" for each in (signs, held)]


def bounded_sides(summary: dict) -> str:
    rates = [each for each in summary.get("responses", []) if each["key"] == "lr"]
    if not rates:
        return ""
    values, good = rates[0]["values"], rates[0]["good_range"]
    sides = {"below": values[0] not in good, "above": values[-1] not in good}
    return " and ".join(side for side, is_bounded in sides.items() if is_bounded) or "no"


def row(task: str, out: Path, new_seeds: bool) -> list[str]:
    pick, summary = explained(task, out)
    effects = [effect for effect in summary["effects"] if effect["interval"]]
    clear = [effect["key"] for effect in effects if effect["verdict"] != "unclear"]
    widths = [effect["interval"][1] - effect["interval"][0] for effect in effects]
    return [
        task,
        f"{len(clear)} of {len(effects)}: {', '.join(dict.fromkeys(clear))}",
        bounded_sides(summary),
        f"±{np.median(widths) / 2:.3g}",
        *(agreement(task, pick["config"], effects, out) if new_seeds else ["", ""]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--new-seeds", action="store_true", help="train each change on 20 seeds")
    parser.add_argument("--out", type=Path, default=Path("runs/explain"))
    args = parser.parse_args()
    go_offline()
    find_own_tasks()
    (out := args.out.resolve()).mkdir(parents=True, exist_ok=True)
    print_table(
        ["Task", "Clear effects", "Rate bounded", "Median interval", "Signs agree", "Held"],
        (row(task, out, args.new_seeds) for task in args.tasks or TASKS),
    )


if __name__ == "__main__":
    main()
