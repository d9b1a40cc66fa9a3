"""Times the algorithms and features at their defaults, each beside what it is to be compared with.

    python benchmarks/features.py [--repeats 3] [ROW ...]

All run on one core, with evaluation and the filters as a user has them.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import HERE, go_offline, hardware, measure, print_table, python_of

ALGORITHMS = ("ppo", "a2c", "impala", "pqn", "dqn", "rainbow", "apex", "sac", "td3", "apex_td3")
WAYS = ("train", "unevaluated", "tune_run", "command", "large")
# By row: a workload of contestants/at_defaults.py, and the one that it is compared with.
FEATURES = {name: (name, "ppo") for name in ("elu", "swish")}
FEATURES |= {"lstm": ("lstm", "RecurrentPPO"), "env_processes": ("env_processes", "AsyncVectorEnv")}
FEATURES |= {"later": ("ppo later", "ppo unevaluated")}


def rate(workload: str) -> float:
    script = "recurrent_ppo.py" if workload == "RecurrentPPO" else "at_defaults.py"
    python = python_of("sb3" if workload == "RecurrentPPO" else None)
    return measure([python, HERE / "contestants" / script, *workload.split()], 1)["rate"]


def median_rates(workloads: Sequence[str], repeats: int) -> Iterator[float]:
    runs = [list(map(rate, workloads)) for _ in range(repeats)]
    return map(statistics.median, zip(*runs, strict=True))


def algorithm(name: str, repeats: int) -> list[str]:
    own, *others, large = median_rates([f"{name} {way}" for way in WAYS], repeats)
    return [name, f"{own:,.0f}", *(f"{other / own:.2f}x" for other in others), f"{large:,.0f}"]


def feature(name: str, repeats: int) -> list[str]:
    if name == "one_trial":
        return one_trial(repeats)
    own, other = median_rates(FEATURES[name], repeats)
    return [name, f"{own:,.0f}", f"{FEATURES[name][1]}: {other:,.0f}", f"{own / other:.2f}x"]


def one_trial(repeats: int) -> list[str]:
    """On both cores, from the command to its end."""

    def seconds(tracking: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            sweep = "algorithm: ppo, env: CartPole-v1, timesteps: 1024, space: {}"
            Path(folder, "sweep.yaml").write_text(f"{{{sweep}, tracking: {tracking}}}")
            command = [Path(sys.executable).with_name("tune-rl"), "run", "sweep.yaml"]
            return measure(command, 2, cwd=folder)["seconds"]

    runs = [list(map(seconds, ("{}", "{mlflow: false}"))) for _ in range(repeats)]
    tracked, untracked = map(statistics.median, zip(*runs, strict=True))
    return ["one_trial", f"{tracked:.1f} s", f"without MLflow: {untracked:.1f} s", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    known = [*ALGORITHMS, *FEATURES, "one_trial"]
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    rows = args.rows or known
    if unknown := set(rows) - set(known):
        parser.error(f"there is no row {', '.join(unknown)}")
    if "lstm" in rows:
        python_of("sb3")  # while pip still has the user's own settings
    go_offline()
    print(f"{hardware()}. Medians of {args.repeats} runs.\n")
    algorithms = (algorithm(row, args.repeats) for row in rows if row in ALGORITHMS)
    print_table(["Algorithm", *WAYS], algorithms)
    print()
    features = (feature(row, args.repeats) for row in rows if row not in ALGORITHMS)
    print_table(["Feature", "Steps a second", "Against", "Ratio"], features)


if __name__ == "__main__":
    main()
