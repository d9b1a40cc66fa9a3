"""Trains each sweep of searches/published on its seeds, and compares the score with its mark.

pip install ".[benchmarks]"
python benchmarks/scores.py [NAME ...]
"""

import argparse
import sys
import tempfile

from harness import HERE, go_offline, print_table

FOLDER = HERE.parent / "searches" / "published"
MARKS = {
    "ppo_cartpole": 490,
    "ppo_acrobot": -90,
    "ppo_pendulum": -220,
    "ppo_lunarlander": 230,
    "ppo_hopper": 2100,
    "dqn_cartpole": 475,
    "dqn_acrobot": -85,
    "dqn_minatar": 9,
    "rainbow_cartpole": 475,
    "apex_cartpole": 475,
    "a2c_cartpole": 475,
    "impala_cartpole": 450,
    "ppo_two_cartpoles": 450,
}


def last_scores(name: str) -> list[float]:
    """Of each seed's final policy, not its best. With several policies, of the weakest."""
    from tune_rl import load_sweep, run_sweep

    with tempfile.TemporaryDirectory() as folder:
        run_sweep(FOLDER / f"{name}.yaml", folder, progress=False, tracking={"mlflow": False})
        sweep = load_sweep(folder)
    if failures := sweep.trials["error"].dropna().tolist():
        sys.exit(f"{name}: {failures[0]}")
    last = sweep.history.groupby("trial").last()
    return last.filter(like="evaluation/policy_reward_mean/").min(axis=1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MARKS)}; default: all")
    names = parser.parse_args().names or list(MARKS)
    if unknown := set(names) - set(MARKS):
        parser.error(f"there is no sweep {', '.join(unknown)}")
    go_offline()
    from tune_rl.analysis.statistics import interquartile_mean
    from tune_rl.workers.cluster import ensure_ray

    ensure_ray()
    missed = []

    def row(name: str) -> list[object]:
        score = interquartile_mean(scores := last_scores(name))
        if not score >= MARKS[name]:
            missed.append(name)
        return [name, MARKS[name], f"{score:.1f}", ", ".join(f"{each:.0f}" for each in scores)]

    print_table(["Sweep", "Mark", "Interquartile mean", "Seeds"], map(row, names))
    sys.exit(f"Missed: {', '.join(missed)}" if missed else None)


if __name__ == "__main__":
    main()
