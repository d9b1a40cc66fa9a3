"""Does tuning pay? What `tune-rl run` recommends, trained again on 10 seeds that it never used.

    pip install ".[benchmarks]"
    python benchmarks/study.py [--searches 3] [--old] [--zoo] [--out runs/study] [TASK ...]

Beside it stand the default config and, with --old, Optuna with ASHA on `default_space`, given as
many training steps. With --zoo, RL Zoo's own tuning gets ten times the first search's time, on the
same cores. A second call with the same folder goes on where the first stopped.
"""

import argparse
import hashlib
import json
import math
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from harness import HERE, go_offline, measure, print_table, python_of

PLANTS = Path(__file__).parent.parent / "searches"
TASKS = {  # algorithm, environment, steps, and the mark; a plant's is 10% above its optimal cost
    "ppo-pendulum": ("ppo", "Pendulum-v1", 100_000, -165),
    "ppo-lunarlander": ("ppo", "LunarLander-v3", 200_000, 255),
    "ppo-acrobot": ("ppo", "Acrobot-v1", 200_000, -80),
    "ppo-mountaincar": ("ppo", "MountainCar-v0", 500_000, -115),
    "dqn-mountaincar": ("dqn", "MountainCar-v0", 120_000, -108),
    "dqn-lunarlander": ("dqn", "LunarLander-v3", 100_000, 190),
    "apex-lunarlander": ("apex", "LunarLander-v3", 300_000, 230),
    "auto-pendulum": ("auto", "Pendulum-v1", 20_000, -165),
}
for plant in ("Kettle", "Winch", "Drill"):  # at the command's default length, and at the demo's
    TASKS[plant.lower()] = ("ppo", f"plant:{plant}", 100_000, None)
    TASKS[f"{plant.lower()}-short"] = ("ppo", f"plant:{plant}", 40_000, None)
UNSEEN_SEEDS = range(9000, 9010)
EPISODES = 50
ZOO_TIMES = 10
OLD_BUDGET = 29  # in full runs: `auto` has 32, and evaluates for over a tenth of them


def mean_return(env_name: str, seed: int, act) -> float:
    """Over episodes whose starts follow from the seed alone."""
    from tune_rl.envs.making import make_env
    from tune_rl.envs.registry import find_creator

    env, total = make_env(find_creator(env_name), {}), 0.0
    for episode in range(EPISODES):
        obs, over = env.reset(seed=seed * EPISODES + episode)[0], False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(act(env, obs))
            total, over = total + float(reward), terminated or truncated
    return total / EPISODES


def trained_score(algorithm: str, config: dict, steps: int, seed: int) -> float:
    from tune_rl import get_trainer

    quiet = {"seed": seed, "evaluation_interval": None, "timesteps_per_iteration": steps // 100}
    trainer = get_trainer(algorithm)(config=config | quiet)
    while trainer.train()["timesteps_total"] < steps:
        pass
    return mean_return(config["env"], seed, lambda env, obs: trainer.compute_single_action(obs))


def on_unseen_seeds(out: Path, algorithm: str, config: dict, steps: int) -> float:
    from tune_rl.stats import interquartile_mean

    digest = hashlib.sha256(json.dumps([algorithm, config, steps], sort_keys=True).encode())
    saved = out / f"scores-{digest.hexdigest()[:12]}.json"
    if not saved.exists():
        with ProcessPoolExecutor() as pool:
            runs = [pool.submit(trained_score, algorithm, config, steps, s) for s in UNSEEN_SEEDS]
            saved.write_text(json.dumps([run.result() for run in runs]))
    return interquartile_mean(json.loads(saved.read_text()))


def run_command(*words) -> None:
    command = [Path(sys.executable).with_name("tune-rl"), *map(str, words)]
    subprocess.run(command, cwd=PLANTS, stdout=sys.stderr, check=True)


def searched(folder: Path, arguments: list) -> tuple[dict, float]:
    """The summary of a sweep, and the seconds that its commands took."""
    timing = folder / "seconds"
    if not timing.exists():
        again = (folder / "sweep.json").exists()
        words = ["resume", folder] if again else ["run", *arguments, "--out", folder]
        started = time.monotonic()
        run_command(*words)
        timing.write_text("nan" if again else str(time.monotonic() - started))
    return json.loads((folder / "summary.json").read_text()), float(timing.read_text())


def old_search(folder: Path, default: dict, algorithm: str, steps: int, seed: int) -> dict:
    """The best config among the first trials that together train for `OLD_BUDGET` full runs."""
    sweep = {"algorithm": algorithm, "env": default["env"], "timesteps": steps, "seed": seed}
    sweep |= {"searcher": "optuna", "scheduler": "asha", "trials": 2 * OLD_BUDGET}
    sweep["config"] = {key: value for key, value in default.items() if key != "env"}
    file = folder.with_suffix(".json")
    file.write_text(json.dumps(sweep | {"tracking": {"mlflow": False}}))
    left = OLD_BUDGET * steps
    while True:  # how many trials that pays for depends on how many ASHA prunes
        trials = searched(folder, [file])[0]["trials"]
        if (spent := sum(trial["timesteps_total"] for trial in trials)) > left - steps / 2:
            break
        run_command("resume", folder, "--trials", math.ceil(len(trials) * left / spent))
    paid = []
    for trial in sorted(trials, key=lambda trial: trial["id"]):
        if (left := left - trial["timesteps_total"]) >= 0:
            paid.append(trial)
    return next(trial["config"] for trial in trials if trial in paid)


def zoo_search(folder: Path, algorithm: str, env: str, steps: int, seconds: float) -> Path:
    """A process on each core, which share one Optuna study. Returns its storage."""
    storage = folder / "study.log"
    if not (folder / "ended").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        command = [python_of("zoo"), "-m", "rl_zoo3.train", "--algo", algorithm, "--env", env]
        command += ["-n", steps, "-optimize", "--storage", storage, "--study-name", "zoo"]
        command += ["--num-threads", 1, "--uuid"]
        tuners = [
            subprocess.Popen([*map(str, command), f"--seed={core}"], cwd=folder, stdout=sys.stderr)
            for core in range(os.cpu_count())
        ]
        try:
            time.sleep(seconds)
            if any(tuner.poll() for tuner in tuners):
                sys.exit("RL Zoo's tuning failed.")
        finally:
            for tuner in tuners:
                tuner.terminate()
                tuner.wait()
        (folder / "ended").touch()
    return storage


def zoo_score(storage: Path, algorithm: str, env: str, steps: int) -> float:
    from tune_rl.stats import interquartile_mean

    def score(seed: int) -> float:
        saved = storage.with_name(f"score-{seed}")
        if not saved.exists():
            command = [python_of("zoo"), HERE / "contestants" / "zoo.py", storage, algorithm, env]
            saved.write_text(
                str(measure([*command, steps, seed, EPISODES], os.cpu_count())["score"])
            )
        return float(saved.read_text())

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return interquartile_mean(list(pool.map(score, UNSEEN_SEEDS)))


def row(task: str, seed: int, out: Path, old: bool, zoo: bool) -> list[str]:
    from tune_rl.records.reader import read_journal

    algorithm, env, steps, mark = TASKS[task]
    folder = out / f"{task}-{seed}"
    flags = ["--algorithm", algorithm, "--env", env, "--timesteps", steps, "--seed", seed]
    summary, seconds = searched(folder, flags)
    advice = summary["recommendation"]
    first, search = next(iter(json.loads((folder / "sweep.json").read_text())["searches"].items()))
    trials = read_journal(folder).trials.values()
    evaluating = sum(trial.evaluation_steps for trial in trials)
    working = sum(trial.results[-1].metrics["time_total_s"] for trial in trials if trial.results)
    configs = {
        "default": (first, search["config"]),
        "auto": (advice["algorithm"], advice["config"]),
    }
    if old:
        found = old_search(out / f"{task}-{seed}-old", search["config"], first, steps, seed)
        configs["old"] = (first, found)
    scores = {name: f"{on_unseen_seeds(out, *each, steps):,.1f}" for name, each in configs.items()}
    if zoo:
        storage = zoo_search(out / f"{task}-zoo", first, env, steps, ZOO_TIMES * seconds)
        scores["zoo"] = f"{zoo_score(storage, first, env, steps):,.1f}"
    if mark is None:
        from tune_rl.stats import interquartile_mean

        optimal = [mean_return(env, s, lambda env, obs: env.optimal_action()) for s in UNSEEN_SEEDS]
        mark = 1.1 * interquartile_mean(optimal)
    printed = "{:,.1f} ({:,.1f} to {:,.1f})".format(advice["score"], *advice["interval"])
    return [
        f"{task}, seed {seed}",
        scores["default"],
        scores.get("old", ""),
        scores.get("zoo", ""),
        scores["auto"],
        f"{mark:,.1f}",
        f"{printed}, {advice['algorithm']}, {advice['verdict']}",
        f"{evaluating / summary['steps_spent']:.1%}",
        f"{seconds:.0f} s, with the cores {working / seconds / os.cpu_count():.0%} busy",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--searches", type=int, default=3, help="search seeds for each task")
    parser.add_argument("--old", action="store_true", help="also run Optuna with ASHA")
    parser.add_argument("--zoo", action="store_true", help="also run RL Zoo's tuning")
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    args = parser.parse_args()
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    go_offline()
    sys.path.append(str(PLANTS))
    args.out.mkdir(parents=True, exist_ok=True)
    print_table(
        ["Task", "Default", "Old", "RL Zoo", "auto", "Mark", "auto said", "Evaluation", "Time"],
        (
            row(task, seed, args.out.resolve(), args.old, args.zoo and not seed)
            for task in args.tasks or TASKS
            for seed in range(args.searches)
        ),
    )


if __name__ == "__main__":
    main()
