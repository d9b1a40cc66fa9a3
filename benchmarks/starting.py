"""What `start_from` gains over a search from scratch: from a rule, its logs, or an old sweep.

python benchmarks/starting.py {rules,logs,changed} [--searches 3] [--out runs/starting]

All searches are PPO's for the best policy. Each policy plays the same new episodes. A second call
with the same folder goes on where the first stopped.
"""

import argparse
import functools
import json
import shutil
from pathlib import Path

import numpy as np
import rules
from harness import find_own_tasks, go_offline, print_table

RULES = {
    "MountainCar-v0": "mountain_car",
    "MountainCarContinuous-v0": "continuous_car",
    "LunarLander-v3": "lander",
    "Acrobot-v1": "acrobot",
    "plant:Kettle": "thermostat",
    "plant:Drill": "drill",
}
CHANGED = {
    "LunarLander-v3": "rules:windy_lander",
    "Acrobot-v1": "rules:heavy_acrobot",
    "Pendulum-v1": "rules:heavy_pendulum",
}
STEPS, OLD_STEPS = 150_000, 400_000
EPISODES, EPISODE_SEED, LOGGED_EPISODES = 50, 9000, 30


def searched(out: Path, env: str, steps: int, seed: int, start: str | None = None) -> Path:
    from tune_rl import run_sweep

    name = f"{env}-{steps}-{seed}-{Path(start).name if start else 'scratch'}".replace(":", "-")
    if not (out / name / "summary.json").exists():
        shutil.rmtree(out / name, ignore_errors=True)
        sweep = {"algorithm": "ppo", "env": env, "total_timesteps": steps, "seed": seed}
        sweep |= {"start_from": start, "tracking": {"mlflow": False}}
        run_sweep(sweep, out / name, progress=False)
    return out / name


def played(checkpoint: Path, env: str, baseline: str | None = None) -> dict:
    from tune_rl.checkpoint import evaluate_checkpoint

    saved = checkpoint.parent / f"played-{env.replace(':', '-')}.json"
    if not saved.exists():
        found = evaluate_checkpoint(checkpoint, EPISODES, EPISODE_SEED, env, baseline=baseline)
        saved.write_text(json.dumps({key: found.get(key) for key in ("score", "baseline")}))
    return json.loads(saved.read_text())


def cell(results: list[dict]) -> str:
    return ", ".join(f"{each['score']:,.1f}" for each in results)


def shipped(out: Path, seeds: range, env: str, steps: int, start: str | None = None) -> list[dict]:
    return [played(searched(out, env, steps, seed, start) / "best", env, start) for seed in seeds]


def rule_row(out: Path, seeds: range, env: str) -> list[str]:
    search, rule = functools.partial(shipped, out, seeds, env), f"rules:{RULES[env]}"
    started = search(STEPS, rule)
    intervals = [each["baseline"]["interval"] for each in started]
    return [
        env,
        cell([started[0]["baseline"]]),
        cell(started),
        f"{sum(low > 0 for low, _ in intervals)}, {sum(high < 0 for _, high in intervals)}",
        cell(search(STEPS // 3, rule)),
        cell(search(STEPS)),
    ]


def logs_row(out: Path, seeds: range, env: str) -> list[str]:
    from tune_rl.envs.making import make_env
    from tune_rl.envs.registry import find_creator
    from tune_rl.sweep.file.reading import read_plan
    from tune_rl.sweep.folder import SweepFolder
    from tune_rl.sweep.starting import prepared_start

    made, logs = make_env(find_creator(env), {}), out / f"{RULES[env]}.npz"
    np.savez(logs, **rules.logged(made, getattr(rules, RULES[env]), LOGGED_EPISODES))
    results = []
    for seed in seeds:
        shutil.rmtree(folder := out / "imitated", ignore_errors=True)
        plan = read_plan({"algorithm": "ppo", "env": env, "start_from": str(logs)}, {"seed": seed})
        with SweepFolder.claim(folder, plan) as claimed, prepared_start(claimed):
            results.append(played(folder / "start" / "ppo", env, f"rules:{RULES[env]}"))
    low, high = rules.random_score(made, EPISODES), results[0]["baseline"]["score"]
    shares = ", ".join(f"{(each['score'] - low) / (high - low):.0%}" for each in results)
    return [env, f"{low:,.1f}", f"{high:,.1f}", cell(results), shares]


def changed_row(out: Path, seeds: range, env: str) -> list[str]:
    new, old = CHANGED[env], searched(out, env, OLD_STEPS, 0)
    started = [searched(out, new, STEPS // 5, seed, str(old)) / "best" for seed in seeds]
    return [
        new,
        cell([played(old / "best", new)]),
        cell([played(each, new) for each in started]),
        cell(shipped(out, seeds, new, STEPS)),
    ]


TABLES = {
    "rules": (
        rule_row,
        RULES,
        ["Rule", "From it", "Clearly above, below", "A third of the steps", "From scratch"],
    ),
    "logs": (logs_row, RULES, ["Random", "Rule", "Imitated", "Of the way"]),
    "changed": (changed_row, CHANGED, ["Old policy", "From it, a fifth of the steps", "Scratch"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--searches", type=int, default=3, help="search seeds for each task")
    parser.add_argument("--out", type=Path, default=Path("runs/starting"))
    args = parser.parse_args()
    go_offline()
    find_own_tasks()
    (out := args.out.resolve()).mkdir(parents=True, exist_ok=True)
    row, tasks, header = TABLES[args.table]
    if args.table != "logs":  # one Ray for all the searches
        import ray

        ray.init("local", include_dashboard=False, logging_level="error")
    print_table(["Task", *header], (row(out, range(args.searches), env) for env in tasks))


if __name__ == "__main__":
    main()
