"""Runs tune_rl and its peers in turn on the same cores, and prints medians and ratios.

    python benchmarks/speed.py [--repeats 3] [ROW ...]

Peers are installed on first use, each into its own virtual environment under .cache/peers.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import HERE, go_offline, hardware, measure, print_table, python_of

CONTESTANTS = {
    "tune_rl": (None, "ours.py"),
    "SB3": ("sb3", "baselines.py", "stable_baselines3"),
    "SBX": ("sb3", "baselines.py", "sbx"),
    "Plain torch": (None, "torch_pqn.py"),
    "rltools": ("rltools", "rl_tools.py"),
    "rejax": ("rejax", "rejax_ppo.py"),
    "RLlib 2.7.2": ("rllib", "rllib_apex.py"),
}
# For each workload: its cores, and the ratio that it aims for against each peer.
RACES = {
    "ppo-cartpole": (1, {"SBX": 7, "SB3": 8, "rejax": 1.05}),
    "ppo-batched": (1, {"rejax": 1.15}),
    "ppo-pendulum": (1, {"rltools": 1.1}),
    "dqn-small": (1, {"SB3": 18}),
    "dqn-wide": (1, {"SBX": 1.4}),
    "sac-small": (1, {"SBX": 4, "rltools": 1, "SB3": None}),
    "sac-wide": (1, {"SBX": 1.15}),
    "apex": (2, {"RLlib 2.7.2": 20}),
    "sweep": (2, {"SB3": 6}),
    "ppo-custom": (1, {"SB3": 1.3}),
    "dqn-minatar": (1, {"SB3": 2.7}),
    "ppo-minatar": (1, {"SB3": 3}),
    "pqn-minatar": (1, {"Plain torch": 1.8}),
}
# Workloads that race another of ours: its name, what sets it apart, and the ratio to aim for.
OWN_RACES = {
    "rainbow": ("rainbow-torch", "Its torch back end", 5),
    "ppo-masked": ("ppo-cartpole", "No mask", 0.85),
    "ppo-vector": ("ppo-cartpole", "Single environments", None),
}
Rows = Iterator[list[str]]


def run(contestant: str, cores: int, *arguments: object, **environment: str) -> dict:
    peer, script, *fixed = CONTESTANTS[contestant]
    with tempfile.TemporaryDirectory() as folder:
        command = [python_of(peer), HERE / "contestants" / script, *fixed, *arguments]
        return measure(command, cores, cwd=folder, env=os.environ | environment)


def medians(runs: list[dict]) -> dict:
    return {key: statistics.median(each[key] for each in runs) for key in runs[0]}


def race(workload: str, repeats: int) -> Rows:
    cores, targets = RACES[workload]
    runs: dict[str, list[dict]] = {name: [] for name in ["tune_rl", *targets]}
    for _ in range(repeats):
        for name in runs:
            runs[name].append(run(name, cores, workload))
    ours = medians(runs["tune_rl"])
    for name, target in targets.items():
        peer = medians(runs[name])
        if workload == "sweep":
            shown = [f"{each['seconds']:.1f} s" for each in (ours, peer)]
            ratio = peer["seconds"] / ours["seconds"]
        else:
            shown = [f"{each['rate']:,.0f} steps/s" for each in (ours, peer)]
            shown[0] += f", return {ours['first_return']:.4g} to {ours['last_return']:.4g}"
            ratio = ours["rate"] / peer["rate"]
            if abs((work := peer["updates_a_step"] / ours["updates_a_step"]) - 1) > 0.05:
                shown[1] += f", with {work:.0%} of the updates"
        aim = f"{target}x" if target else ""
        peaks = memory(ours, peer) if cores == 1 else ""  # the others have several processes
        yield [workload, shown[0], f"{name}: {shown[1]}", f"{ratio:.2f}x", aim, peaks]


def own_race(workload: str, repeats: int) -> Rows:
    other, label, target = OWN_RACES[workload]
    runs = [[run("tune_rl", 1, name) for name in (workload, other)] for _ in range(repeats)]
    ours, base = (medians(list(each)) for each in zip(*runs, strict=True))
    shown = "{rate:,.0f} steps/s, return {first_return:.4g} to {last_return:.4g}".format(**ours)
    ratio, aim = f"{ours['rate'] / base['rate']:.2f}x", f"{target}x" if target else ""
    yield [workload, shown, f"{label}: {base['rate']:,.0f} steps/s", ratio, aim, memory(ours, base)]


def memory(ours: dict, other: dict) -> str:
    return f"{ours['megabytes']:.0f} : {other['megabytes']:.0f}"


def replay(repeats: int) -> Rows:
    runs = [[run("tune_rl", 1, "replay", n) for n in (10**4, 10**6)] for _ in range(repeats)]
    small, large = (medians(list(each)) for each in zip(*runs, strict=True))
    cost, base = large["microseconds"], small["microseconds"]
    what = "Sample and update 512 of 1 million rows"
    yield [what, f"{cost:.0f} µs", f"10,000 rows: {base:.0f} µs", f"{cost / base:.2f}x", "under 3x"]
    used, raw = large["row_bytes"], large["raw_row_bytes"]
    limit = f"under {1.1 * raw + 48:.0f} bytes"
    yield ["Prioritized replay, a row", f"{used:.0f} bytes", f"raw: {raw:.0f} bytes", "", limit]


def start_up(repeats: int) -> Rows:
    extra = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (run("tune_rl", 1, "first-results", NUMBA_CACHE_DIR=cache) for _ in "12")
        extra.append(cold["seconds"] - warm["seconds"])
    yield ["Compiling all kernels, once", f"{statistics.median(extra):.1f} s", "", "", "under 30 s"]
    command = [Path(sys.executable).with_name("tune-rl"), "--help"]
    seconds = medians([measure(command, 1) for _ in range(repeats)])["seconds"]
    yield ["`tune-rl --help`", f"{seconds:.2f} s", "", "", "under 0.5 s"]


def main() -> None:
    parts = {name: partial(race, name) for name in RACES}
    parts |= {name: partial(own_race, name) for name in OWN_RACES}
    parts |= {"replay": replay, "start": start_up}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(parts)}; default: all")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.rows) - set(parts):
        parser.error(f"there is no row {', '.join(unknown)}")
    racing = [name for row in args.rows or RACES if row in RACES for name in RACES[row][1]]
    for name in racing:  # while pip still has the user's own settings
        python_of(CONTESTANTS[name][0])
    go_offline()
    run("tune_rl", 1, "first-results")
    print(f"{hardware()}. Medians of {args.repeats} runs.\n")
    rows = (row for name in args.rows or parts for row in parts[name](args.repeats))
    print_table(["Workload", "tune_rl", "Against", "Ratio", "Target", "Peak MB"], rows)


if __name__ == "__main__":
    main()
