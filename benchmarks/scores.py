"""Trains each sweep of searches/published on its seeds, and fails if a score is too low.

pip install ".[benchmarks]"
python benchmarks/scores.py [--keep FOLDER] [--jobs N] [NAME ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import HERE, go_offline, print_table

FOLDER = HERE.parent / "searches" / "published"
LOWEST = {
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
    "sac_pendulum": -165,
    "td3_pendulum": -165,
    "sac_mountaincar": 90,
    "ppo_mountaincar": 88,
    "sac_lunarlander": 250,
    "td3_lunarlander": 207,
    "apex_td3_lunarlander": 207,
    "sac_hopper": 2326,
}


def last_scores(name: str, keep: Path | None, jobs: int | None) -> list[float]:
    """Of each seed's final policy, not its best. With several policies, of the weakest."""
    from tune_rl import load_sweep
    from tune_rl.sweep import resume_sweep, run_sweep

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(keep or scratch, name)
        if (folder / "sweep.json").exists():
            resume_sweep(folder, progress=False)
        else:
            options = {"tracking": {"mlflow": False}, "max_concurrent_trials": jobs}
            run_sweep(FOLDER / f"{name}.yaml", folder, progress=False, **options)
        sweep = load_sweep(folder)
    if failures := sweep.trials["error"].dropna().tolist():
        sys.exit(f"{name}: {failures[0]}")
    last = sweep.history.groupby("trial").last()
    return last.filter(like="evaluation/policy_reward_mean/").min(axis=1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help=f"of {', '.join(LOWEST)}; default: all")
    parser.add_argument("--keep", type=Path, help="save the sweeps here, and resume any found here")
    parser.add_argument("--jobs", type=int, help="seeds to train at once; default: as many as fit")
    args = parser.parse_args()
    names = args.names or list(LOWEST)
    if unknown := set(names) - set(LOWEST):
        parser.error(f"there is no sweep {', '.join(unknown)}")
    go_offline()
    from tune_rl.stats import interquartile_mean
    from tune_rl.workers.cluster import ensure_ray

    ensure_ray()
    too_low = []

    def row(name: str) -> list[object]:
        score = interquartile_mean(scores := last_scores(name, args.keep, args.jobs))
        if not score >= LOWEST[name]:
            too_low.append(name)
        return [name, LOWEST[name], f"{score:.1f}", ", ".join(f"{each:.0f}" for each in scores)]

    print_table(["Sweep", "Lowest allowed", "Interquartile mean", "Seeds"], map(row, names))
    sys.exit(f"Too low: {', '.join(too_low)}" if too_low else None)


if __name__ == "__main__":
    main()
