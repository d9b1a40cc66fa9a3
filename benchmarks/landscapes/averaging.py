"""Chooses each algorithm's `weight_averaging`, on some of the tasks that defaults are chosen on.

    python benchmarks/landscapes/averaging.py dqn ppo
    python benchmarks/landscapes/averaging.py dqn --config '{"adam_epsilon": 1e-8}'

Averaging changes no training step, so one run serves every share. It goes on where it was stopped.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
from record import SHORTENED
from tasks import TASKS

from tune_rl import get_trainer
from tune_rl.policies.averaging import WeightAverage
from tune_rl.sampling.evaluation import Evaluator

RESULTS = Path(__file__).parents[2] / ".cache" / "averaging.jsonl"
SHARES, SEEDS, EPISODES = (0, 0.02, 0.05, 0.1, 0.2, 0.4), range(3), 16
NAMES = (
    "swing_up",
    "docking",
    "warehouse",
    "drone_raw",
    "beam_delayed",
    "building",
    "arm",
    "racer",
)
Q_LEARNERS, CONTINUOUS = ("dqn", "rainbow", "apex", "pqn"), ("sac", "td3", "apex_td3")
# Workers become environments, so that a run is seeded and needs one core.
ENVS = {"apex": 3, "apex_td3": 3, "impala": 16}


def scores_by_share(algorithm, changes, task, seed):
    discrete = algorithm in Q_LEARNERS or (task.discrete and algorithm not in CONTINUOUS)
    steps = task.steps // (1 if algorithm == "apex" else SHORTENED.get(algorithm, 1))
    config = changes | {
        "env": lambda _: task.make(discrete),
        "seed": seed,
        "num_workers": 0,
        "evaluation_interval": None,
        "timesteps_per_iteration": steps // 300,
        "weight_averaging": 1,  # so that the policy acts on the averages that it is given below
    }
    if algorithm in ENVS:
        config["num_envs_per_worker"] = ENVS[algorithm]
    trainer = get_trainer(algorithm)(config=config)
    policy, local = trainer.get_policy(), trainer.workers.local
    averages, done = dict.fromkeys(SHARES, WeightAverage()), 0
    while done < steps:
        done, updates = trainer.train()["timesteps_total"], policy.num_updates
        for share, average in averages.items():
            if share and updates > average.updates:
                averages[share] = average.with_sample(policy.arrays_to_average(), updates, share)
    wide = local.config.updated({"num_envs_per_worker": EPISODES, "evaluation_duration": EPISODES})
    evaluator, scores = Evaluator(wide, config["env"], local.policies), []
    for policy.average in averages.values():
        scores.append(np.mean([episode.total_reward for episode in evaluator.play(EPISODES, 0)]))
    trainer.stop()
    return scores


def measured(algorithm, changes):
    """Scores [task, seed, share]."""
    RESULTS.parent.mkdir(exist_ok=True)
    with RESULTS.open("a+") as file:
        file.seek(0)
        known = dict(map(json.loads, file))
        keys = [[f"{algorithm} {changes} {name} {seed}" for seed in SEEDS] for name in NAMES]
        for name, row in zip(NAMES, keys, strict=True):
            for seed, key in zip(SEEDS, row, strict=True):
                if key not in known:
                    known[key] = scores_by_share(algorithm, changes, TASKS[name], seed)
                    print(json.dumps([key, known[key]]), file=file, flush=True)
    return np.array([[known[key] for key in row] for row in keys])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="+")
    parser.add_argument("--config", type=json.loads, default={})
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("The gain over the last weights, in deviations of a task's scores, for", SHARES[1:])
    for algorithm in options.algorithms:
        scores = measured(algorithm, options.config)
        gains = (scores[..., 1:] - scores[..., :1]) / (scores.std((1, 2), keepdims=True) + 1e-9)
        by_task = gains.mean(1)
        errors = by_task.std(0, ddof=1) / len(NAMES) ** 0.5
        cells = map("{:+.2f} ± {:.2f}".format, by_task.mean(0), errors)
        print(f"| {algorithm} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
