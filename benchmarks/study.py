"""Does tuning pay? What `tune-rl run` recommends, trained again on 10 seeds that it never used.

    pip install ".[benchmarks]"
    python benchmarks/study.py [--searches 3] [--optuna] [--zoo] [--out runs/study] [TASK ...]

Beside it stand the default config and, with --optuna, Optuna with ASHA on the same space, given the
same budget. With --zoo, RL Zoo's own tuning gets ten times the first search's time, on the same
cores. A second call with the same folder goes on where the first stopped.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from harness import HERE, find_own_tasks, go_offline, measure, print_table, python_of

TASKS = {  # algorithm, environment and steps
    "ppo-swimmer": ("ppo", "Swimmer-v5", 150_000),
    "ppo-hopper": ("ppo", "Hopper-v5", 150_000),
    "ppo-bipedalwalker": ("ppo", "BipedalWalker-v3", 150_000),
    "ppo-mountaincarcontinuous": ("ppo", "MountainCarContinuous-v0", 150_000),
    "ppo-lunarlander": ("ppo", "LunarLander-v3", 200_000),
    "ppo-taxi": ("ppo", "Taxi-v4", 60_000),
    "ppo-mountaincar": ("ppo", "MountainCar-v0", 60_000),
    "ppo-pendulum-short": ("ppo", "Pendulum-v1", 30_000),
    "a2c-invertedpendulum": ("a2c", "InvertedPendulum-v5", 20_000),
    "a2c-winch": ("a2c", "plant:Winch", 40_000),
    "ppo-acrobot": ("ppo", "Acrobot-v1", 8_000),
    "impala-kettle": ("impala", "plant:Kettle", 40_000),
    "ppo-pendulum": ("ppo", "Pendulum-v1", 100_000),
    "ppo-demo": ("ppo", "MountainCarContinuous-v0", 30_000),
    "dqn-mountaincar": ("dqn", "MountainCar-v0", 120_000),
    "apex-mountaincar": ("apex", "MountainCar-v0", 120_000),
    "apex-lunarlander": ("apex", "LunarLander-v3", 300_000),
    "apex-patrol": ("apex", "quests:Patrol", 40_000),
    "apex-kiln": ("apex", "quests:Kiln", 40_000),
    "apex-mine": ("apex", "quests:Mine", 40_000),
    "apex-balloon": ("apex", "quests:Balloon", 40_000),
}
UNSEEN_SEEDS = range(9000, 9010)
EPISODES = 50
ZOO_TIMES = 10


def mean_return(env_name: str, seed: int, new_player) -> float:
    """Over episodes whose starts follow from the seed alone.

    `new_player(env)` gives one episode's function from an observation and its info to an action.
    """
    from tune_rl.envs.making import make_env
    from tune_rl.envs.registry import find_creator

    env, total = make_env(find_creator(env_name), {}), 0.0
    for episode in range(EPISODES):
        obs, info = env.reset(seed=seed * EPISODES + episode)
        act, over = new_player(env), False
        while not over:
            obs, reward, terminated, truncated, info = env.step(act(obs, info))
            total, over = total + float(reward), terminated or truncated
    return total / EPISODES


class Player:
    """A policy in one episode."""

    def __init__(self, policy) -> None:
        self.policy, self.state = policy, policy.initial_state()

    def __call__(self, obs, info):
        if not self.state:  # which spares the work of `full_fetch`
            return self.policy.compute_single_action(obs, action_mask=info.get("action_mask"))
        action, self.state, _ = self.policy.compute_single_action(
            obs, self.state, action_mask=info.get("action_mask")
        )
        return action


def trained_score(algorithm: str, config: dict, steps: int, seed: int) -> float:
    from tune_rl import get_trainer

    quiet = {"seed": seed, "evaluation_interval": None, "timesteps_per_iteration": steps // 100}
    trainer = get_trainer(algorithm)(config=config | quiet)
    while trainer.train()["timesteps_total"] < steps:
        pass
    return mean_return(config["env"], seed, lambda env: Player(trainer.get_policy()))


def on_unseen_seeds(out: Path, algorithm: str, config: dict, steps: int) -> list[float]:
    digest = hashlib.sha256(json.dumps([algorithm, config, steps], sort_keys=True).encode())
    saved = out / f"scores-{digest.hexdigest()[:12]}.json"
    if not saved.exists():
        with ProcessPoolExecutor() as pool:
            runs = [pool.submit(trained_score, algorithm, config, steps, s) for s in UNSEEN_SEEDS]
            saved.write_text(json.dumps([run.result() for run in runs]))
    return json.loads(saved.read_text())


def cell(scores: list[float]) -> str:
    """The interquartile mean hides a collapse, so the worst and the best seed stand beside it."""
    from tune_rl.stats import interquartile_mean

    return f"{interquartile_mean(scores):,.1f} ({min(scores):,.1f} to {max(scores):,.1f})"


def run_command(*words) -> None:
    command = [Path(sys.executable).with_name("tune-rl"), *map(str, words)]
    subprocess.run(command, stdout=sys.stderr, check=True)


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


def optuna_search(folder: Path, default: dict, algorithm: str, steps: int, seed: int) -> dict:
    """It evaluates as `auto` does, and spends its whole budget on choosing."""
    from tune_rl.search.space.algorithm_search import with_auto_evaluation
    from tune_rl.search.strategy.auto import DEFAULT_BUDGET

    config = with_auto_evaluation({key: v for key, v in default.items() if key != "env"}, steps)
    sweep = {"algorithm": algorithm, "env": default["env"], "timesteps": steps, "seed": seed}
    sweep |= {"searcher": "optuna", "scheduler": "asha", "budget": DEFAULT_BUDGET, "trials": 1000}
    file = folder.with_suffix(".json")
    file.write_text(json.dumps(sweep | {"config": config, "tracking": {"mlflow": False}}))
    return searched(folder, [file])[0]["recommendation"]["config"]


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


def zoo_scores(storage: Path, algorithm: str, env: str, steps: int) -> list[float]:
    def score(seed: int) -> float:
        saved = storage.with_name(f"score-{seed}")
        if not saved.exists():
            command = [python_of("zoo"), HERE / "contestants" / "zoo.py", storage, algorithm, env]
            saved.write_text(
                str(measure([*command, steps, seed, EPISODES], os.cpu_count())["score"])
            )
        return float(saved.read_text())

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(score, UNSEEN_SEEDS))


def row(task: str, seed: int, out: Path, optuna: bool, zoo: bool) -> list[str]:
    algorithm, env, steps = TASKS[task]
    folder = out / f"{task}-{seed}"
    flags = ["--algorithm", algorithm, "--env", env, "--timesteps", steps, "--seed", seed]
    summary, seconds = searched(folder, flags)
    advice = summary["recommendation"]
    default = json.loads((folder / "sweep.json").read_text())["searches"][algorithm]["config"]
    configs = {"default": default, "auto": advice["config"]}
    if optuna:
        rival = out / f"{task}-{seed}-optuna"
        configs["optuna"] = optuna_search(rival, default, algorithm, steps, seed)
    scores = {name: on_unseen_seeds(out, algorithm, each, steps) for name, each in configs.items()}
    if zoo:
        storage = zoo_search(out / f"{task}-zoo", algorithm, env, steps, ZOO_TIMES * seconds)
        scores["zoo"] = zoo_scores(storage, algorithm, env, steps)
    return [
        f"{task}, seed {seed}",
        *(cell(scores[n]) if n in scores else "" for n in ("default", "auto", "optuna", "zoo")),
        f"{advice['score']:,.1f}, {advice['verdict']}",
        f"{seconds:.0f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--searches", type=int, default=3, help="search seeds for each task")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--optuna", action="store_true", help="also run Optuna with ASHA")
    parser.add_argument("--zoo", action="store_true", help="also run RL Zoo's tuning")
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    args = parser.parse_args()
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    go_offline()
    args.out.mkdir(parents=True, exist_ok=True)
    find_own_tasks()
    print_table(
        ["Task", "Default", "auto", "Optuna with ASHA", "RL Zoo", "auto said", "Time"],
        (
            row(task, seed, args.out.resolve(), args.optuna, args.zoo and not seed)
            for task in args.tasks or TASKS
            for seed in range(args.first_seed, args.first_seed + args.searches)
        ),
    )


if __name__ == "__main__":
    main()
