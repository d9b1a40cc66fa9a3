"""What `--time-budget-s` delivers.

    python benchmarks/time_limits.py keeping [--seconds 60] [--waits] [MILLISECONDS ...]
    python benchmarks/time_limits.py zoo [--seeds 3] [ENV ...]

- keeping: when a search on Pendulum ends, and how busy it keeps the cores, with that much more
  time for each step. With --waits the simulator sleeps, and otherwise it computes.
- zoo: PPO's policy after a quarter of the time that Stable-Baselines3 takes for RL Zoo's config,
  or half of SBX's if that is less. It installs both on first use.

A second call with the same folder goes on where the first stopped.
"""

import argparse
import json
from pathlib import Path

from best_policy import cell, played
from harness import HERE, find_own_tasks, go_offline, measure, print_table, python_of
from study import searched

PUBLISHED = {"LunarLander-v3": 242, "Hopper-v5": 2410, "HalfCheetah-v5": 5819}


def timed_search(folder: Path, sweep: dict) -> tuple[dict, float]:
    (file := folder.with_name(f"{folder.name}.json")).write_text(json.dumps(sweep))
    return searched(folder, [file])


def keeping(milliseconds: str, args: argparse.Namespace) -> list[str]:
    from tune_rl.records.reader import read_journal
    from tune_rl.workers.cluster import usable_cores

    folder = args.out / f"keeping-{milliseconds}ms-{args.seconds}s{'-waits' * args.waits}"
    simulator = {"step_s": float(milliseconds) / 1000, "waits": args.waits}
    sweep = {"algorithm": "auto", "env": "slow:pendulum", "config": {"env_config": simulator}}
    summary, seconds = timed_search(folder, sweep | {"time_budget_s": args.seconds})
    record = read_journal(folder)
    own = {result.offset: result for run in record.trials.values() for result in run.results}
    working = sum(result.value("time_this_iter_s") for result in own.values())
    began = min(result.time - result.value("time_this_iter_s") for result in own.values())
    ended = max(result.time for result in own.values())
    found = summary["recommendation"]
    anneals = [run for run in record.trials.values() if run.role.stage == "anneal" and run.final]
    return [
        f"{milliseconds} ms",
        f"{seconds:.0f} s",
        f"{working / usable_cores() / (ended - began):.0%}",
        ", ".join(f"{run.progress:.0%}" for run in anneals),
        f"{found['trial']}, {found['algorithm']}, {found['policy_score']:,.0f}",
    ]


def zoo(env: str, args: argparse.Namespace) -> list[str]:
    if not (saved := args.out / f"{env}-peers.json").exists():
        command = [python_of("sb3"), HERE / "contestants" / "zoo_pace.py"]
        peers = [measure([*command, name, env], 2) for name in ("stable_baselines3", "sbx")]
        saved.write_text(json.dumps([peer["training_s"] for peer in peers]))
    sb3, sbx = json.loads(saved.read_text())
    sweep = {"algorithm": "ppo", "env": env, "time_budget_s": round(min(sb3 / 4, sbx / 2))}
    folders = [args.out / f"{env}-{seed}" for seed in range(args.seeds)]
    taken = [timed_search(folder, sweep | {"seed": n})[1] for n, folder in enumerate(folders)]
    times = (f"{seconds:.0f} s" for seconds in (sb3, sbx, sweep["time_budget_s"], max(taken)))
    return [env, *times, cell(list(map(played, folders))), f"{PUBLISHED[env]:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("question", choices=["keeping", "zoo"])
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--waits", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/time_limits"))
    args = parser.parse_intermixed_args()
    if args.question == "zoo":
        python_of("sb3")  # while pip still has the user's own settings
    go_offline()
    args.out = args.out.resolve()
    args.out.mkdir(parents=True, exist_ok=True)
    find_own_tasks()
    if args.question == "zoo":
        header = ["Task", "SB3", "SBX", "The limit", "Taken", "The policy", "RL Zoo's"]
        print_table(header, (zoo(env, args) for env in args.rows or PUBLISHED))
    else:
        header = ["A step", "It ends after", "Cores busy", "The anneals got through", "It ships"]
        print_table(header, (keeping(each, args) for each in args.rows or ["0", "1", "20"]))


if __name__ == "__main__":
    main()
