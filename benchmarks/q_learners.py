"""The default configs of the Q-learners on 8 seeds, against those of another checkout.

    PYTHONPATH=../release python benchmarks/q_learners.py train before
    python benchmarks/q_learners.py train after
    python benchmarks/q_learners.py compare before after

`train` goes on where it was stopped. No default was chosen on these tasks.
"""

import argparse
import csv
import time
import warnings
from collections import defaultdict
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from harness import CACHE, find_own_tasks, go_offline, print_table

SEEDS, EPISODES = range(7000, 7008), 30
STEPS = {"dqn": 50_000, "rainbow": 30_000, "apex": 60_000, "pqn": 120_000}
# Ape-X's three workers become three environments, so that a run is seeded and needs one core.
CHANGES = {"apex": {"num_workers": 0, "num_envs_per_worker": 3}}
TASKS = [
    *("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3", "Pendulum-v1"),
    *("plant:Drill", "plant:Kettle", "plant:Winch"),
]
ZOO_MOUNTAIN_CAR = {
    "lr": 4e-3,
    "train_batch_size": 128,
    "buffer_size": 10_000,
    "learning_starts": 1000,
    "gamma": 0.98,
    "target_network_update_freq": 600,
    "rollout_fragment_length": 16,
    "training_intensity": 64,
    "exploration_config": {"final_epsilon": 0.07, "epsilon_timesteps": 24_000},
    "model": {"fcnet_hiddens": [256, 256]},
    "double_q": False,
    "dueling": False,
    "prioritized_replay": False,
    "n_step": 1,
}


class Case(NamedTuple):
    algorithm: str
    task: str
    steps: int
    config: dict


CASES = {
    f"{algorithm} {task}": Case(algorithm, task, steps, CHANGES.get(algorithm, {}))
    for algorithm, steps in STEPS.items()
    for task in TASKS
}
LONG_CASES = {
    "long-apex": Case("apex", "LunarLander-v3", 150_000, CHANGES["apex"]),
    "long-zoo": Case("dqn", "MountainCar-v0", 120_000, ZOO_MOUNTAIN_CAR),
}


def make(task: str) -> gym.Env:
    """Continuous actions become seven levels."""
    import plant

    module, _, name = task.rpartition(":")
    env = getattr(plant, name)() if module else gym.make(name, disable_env_checker=True)
    is_box = isinstance(env.action_space, gym.spaces.Box)
    return gym.wrappers.DiscretizeAction(env, 7) if is_box else env


def greedy_return(policy, task: str) -> float:
    """Every policy plays the same starts."""
    env, total = make(task), 0.0
    for episode in range(EPISODES):
        obs, over = env.reset(seed=episode)[0], False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(policy.compute_single_action(obs))
            total, over = total + float(reward), terminated or truncated
    return total / EPISODES


def score(case: Case, seed: int) -> float:
    from tune_rl import get_trainer

    quiet = {"evaluation_interval": None, "timesteps_per_iteration": case.steps // 10}
    config = case.config | quiet | {"env": lambda _: make(case.task), "seed": seed}
    trainer = get_trainer(case.algorithm)(config=config)
    while trainer.train()["timesteps_total"] < case.steps:
        pass
    result = greedy_return(trainer.get_policy(), case.task)
    trainer.stop()
    return result


def read_scores(label: str) -> dict[str, dict[int, float]]:
    path, scores = CACHE / f"q_learners-{label}.csv", defaultdict(dict)
    for name, seed, value, _ in csv.reader(path.read_text().splitlines() if path.exists() else []):
        scores[name][int(seed)] = float(value)
    return scores


def train(label: str, prefixes: list[str]) -> None:
    done = read_scores(label)
    for name, case in (CASES | LONG_CASES).items():
        for seed in SEEDS:
            if seed in done[name] or not name.startswith(tuple(prefixes)):
                continue
            started = time.process_time()
            row = f"{name},{seed},{score(case, seed):.6g},{time.process_time() - started:.1f}"
            with (CACHE / f"q_learners-{label}.csv").open("a") as file:
                print(row, file=file)


def cell(scores: np.ndarray) -> str:
    return f"{scores.mean():,.0f} ± {scores.std(ddof=1):,.0f}"


def compare(before: str, after: str) -> None:
    """The gain is in the deviations of all a task's runs, so that tasks can be averaged."""
    from scipy.stats import ttest_ind

    old, new = read_scores(before), read_scores(after)
    rows, by_algorithm = [], defaultdict(list)
    for name in CASES | LONG_CASES:
        if len(old[name]) == len(new[name]) == len(SEEDS):
            a, b = (np.array(list(each[name].values())) for each in (old, new))
            unit = np.std([*a, *b], ddof=1) or 1.0
            gain = (b.mean() - a.mean()) / unit
            p_value = ttest_ind(a, b, equal_var=False).pvalue
            rows.append([name, cell(a), cell(b), f"{gain:+.2f}", f"{p_value:.2f}"])
            if name in CASES:
                spreads = (each.std(ddof=1) / unit for each in (a, b))
                by_algorithm[CASES[name].algorithm].append([gain, *spreads])
    print_table(["Run", before, after, "Gain", "Welch's p"], rows)
    means = {name: np.mean(each, axis=0) for name, each in by_algorithm.items()}
    print_table(
        ["Algorithm", "Mean gain", "Seeds' deviation, after over before"],
        ([name, f"{gain:+.2f}", f"{b / a:.2f}"] for name, (gain, a, b) in means.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["train", "compare"])
    parser.add_argument("labels", nargs="+")
    parser.add_argument("--only", nargs="+", default=[""], help="how the runs' names start")
    options = parser.parse_args()
    go_offline()
    find_own_tasks()
    warnings.simplefilter("ignore")
    if options.verb == "train":
        train(*options.labels, options.only)
    else:
        compare(*options.labels)


if __name__ == "__main__":
    main()
