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
RACES = {  # cores and peers
    "ppo-cartpole": (1, ["SBX", "SB3", "rejax"]),
    "ppo-batched": (1, ["rejax"]),
    "ppo-pendulum": (1, ["rltools"]),
    "dqn-small": (1, ["SB3"]),
    "dqn-wide": (1, ["SBX"]),
    "sac-small": (1, ["SBX", "rltools", "SB3"]),
    "sac-wide": (1, ["SBX"]),
    "apex": (2, ["RLlib 2.7.2"]),
    "sweep": (2, ["SB3"]),
    "ppo-custom": (1, ["SB3"]),
    "dqn-minatar": (1, ["SB3"]),
    "ppo-minatar": (1, ["SB3"]),
    "pqn-minatar": (1, ["Plain torch"]),
}
# Workloads that race another of ours: its name, and what sets it apart.
OWN_RACES = {
    "rainbow": ("rainbow-torch", "Its torch back end"),
    "ppo-masked": ("ppo-cartpole", "No mask"),
    "ppo-vector": ("ppo-cartpole", "Single environments"),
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
    cores, peers = RACES[workload]
    runs: dict[str, list[dict]] = {name: [] for name in ["tune_rl", *peers]}
    for _ in range(repeats):
        for name in runs:
            runs[name].append(run(name, cores, workload))
    ours = medians(runs["tune_rl"])
    for name in peers:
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
        peaks = memory(ours, peer) if cores == 1 else ""  # the others have several processes
        yield [workload, shown[0], f"{name}: {shown[1]}", f"{ratio:.2f}x", peaks]


def own_race(workload: str, repeats: int) -> Rows:
    other, label = OWN_RACES[workload]
    runs = [[run("tune_rl", 1, name) for name in (workload, other)] for _ in range(repeats)]
    ours, base = (medians(list(each)) for each in zip(*runs, strict=True))
    shown = "{rate:,.0f} steps/s, return {first_return:.4g} to {last_return:.4g}".format(**ours)
    ratio = f"{ours['rate'] / base['rate']:.2f}x"
    yield [workload, shown, f"{label}: {base['rate']:,.0f} steps/s", ratio, memory(ours, base)]


def memory(ours: dict, other: dict) -> str:
    return f"{ours['megabytes']:.0f} : {other['megabytes']:.0f}"


def replay(repeats: int) -> Rows:
    runs = [[run("tune_rl", 1, "replay", n) for n in (10**4, 10**6)] for _ in range(repeats)]
    small, large = (medians(list(each)) for each in zip(*runs, strict=True))
    cost, base = large["microseconds"], small["microseconds"]
    what = "Sample and update 512 of 1 million rows"
    yield [what, f"{cost:.0f} µs", f"10,000 rows: {base:.0f} µs", f"{cost / base:.2f}x"]
    used, raw = large["row_bytes"], large["raw_row_bytes"]
    yield ["Prioritized replay, a row", f"{used:.0f} bytes", f"raw: {raw:.0f} bytes"]


def start_up(repeats: int) -> Rows:
    extra = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (run("tune_rl", 1, "first-results", NUMBA_CACHE_DIR=cache) for _ in "12")
        extra.append(cold["seconds"] - warm["seconds"])
    yield ["Compiling all kernels, once", f"{statistics.median(extra):.1f} s"]
    command = [Path(sys.executable).with_name("tune-rl"), "--help"]
    seconds = medians([measure(command, 1) for _ in range(repeats)])["seconds"]
    yield ["`tune-rl --help`", f"{seconds:.2f} s"]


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
    print_table(["Workload", "tune_rl", "Against", "Ratio", "Peak MB"], rows)


if __name__ == "__main__":
    main()
