"""Journals that hold all that our trainers report, for reading and plotting."""

import math

import numpy as np

from tests.records.journals import Driver, write_confirmation
from tune_rl.records.roles import Role

HOSTILE = "<img src=http://127.0.0.1:9/x onerror=\"document.title='ran'\">$\\bad{$"


def write_sweep(folder, trials=8, failed=False, name=None):
    """Only `lr` matters: the higher, the better. Every third trial is pruned."""
    driver, rng = Driver(folder, name or "demo"), np.random.default_rng(0)
    for index in range(trials):
        lr, trial = 1e-4 * 10 ** (2 * (index + 1) / trials), f"t{index:03d}"
        config = {"lr": lr, "gamma": rng.uniform(0.9, 0.99), "tag": name or "=ab"[index % 2 :]}
        driver.start(trial, config, name=name, searched=list(config))
        pruned = index % 3 == 0 and index < trials / 2 and trials > 1
        for step in range(0 if failed else 1 if pruned else 3):
            score = 1000 * lr * (step + 1)
            info = {
                "learner": {"default_policy": {"learner_stats": {"cur_lr": lr / (step + 1)}}},
                "epsilon_per_worker": {"worker_1": 0.4, "worker_2": lr},
                "return_per_worker": {"worker_1": score / 2, "worker_2": score},
            }
            seeds = {"seed_0": score - 1, "seed_1": score + 1}
            timers = {"sample_time_s": 1.0, "grad_time_s": 2.0}
            driver.train(trial, score, info=info, score_per_seed=seeds, timers=timers)
        if failed:
            driver.end(trial, "failed", "an error", "ValueError: <b>broken</b>")
        else:
            driver.end(trial, "pruned" if pruned else "finished")
    driver.close()
    return folder


def write_pbt(folder):
    """`b` takes over from `a` at step 100, and wins."""
    driver = Driver(folder, mutates=True)
    driver.start("a", {"lr": 0.1}), driver.start("b", {"lr": 0.2})
    driver.train("a", 5), driver.train("b", 1)
    driver.start("b", {"lr": 0.12}, origin=driver.save("a"))
    driver.train("a", 6), driver.train("b", 9)
    driver.end("a"), driver.end("b"), driver.close()
    write_confirmation(folder)
    return folder


def write_learners(folder):
    """An actor-critic and a Q-learner, whose first results come before any update."""
    driver = Driver(folder)
    for trial, names in (("a", ["entropy", "grad_gnorm"]), ("b", ["mean_q", "grad_gnorm"])):
        driver.start(trial)
        for value in (math.nan, 0.5, 0.25):
            info = {"learner": {"default_policy": {"learner_stats": dict.fromkeys(names, value)}}}
            evaluation = {"success_rate": 1 - value}
            driver.train(trial, ord(trial), info=info, evaluation=evaluation, success_rate=math.nan)
        driver.end(trial)
    driver.close()
    return folder


def write_noise(folder, seed, trials=16):
    """No key matters."""
    driver, rng = Driver(folder), np.random.default_rng(seed)
    for index in range(trials):
        config = {key: rng.uniform(2, 3) for key in "abcdef"}
        driver.start(trial := f"t{index:03d}", config, searched=list(config))
        driver.train(trial, rng.normal())
        driver.end(trial)
    driver.close()
    return folder


def write_race(folder):
    """Two algorithms with their own keys, the default config, and t007 on more seeds.

    One of those is lucky. Every trial begins without a score.
    """
    driver = Driver(folder)

    def run(trial, score, searched, algorithm="ppo", seed=0):
        config = {"algorithm": algorithm, "seed": seed, **searched}
        stage = "race" if seed else "search"
        role = Role("t007" if seed else trial, algorithm, searched, stage, seed, seed)
        driver.start(trial, config, searched=list(searched), role=role.to_dict())
        driver.train(trial, math.nan, score)
        driver.end(trial)

    run("default", 3.5, {})
    for index in range(8):
        run(f"t{index:03d}", float(index), {"lr": 1e-4 * 2**index, "clip_param": 0.2})
    for index in range(2):
        run(f"t{8 + index:03d}", 1.0, {"lr": 1e-3, "n_step": 2 + index}, "dqn")
    for seed, score in [(1, 99.0), (2, 5.0)]:
        run(f"t007-seed{seed}", score, {"lr": 1e-4 * 2**7, "clip_param": 0.2}, seed=seed)
    driver.journal.recommend(
        {
            "trial": "t007",
            "algorithm": "ppo",
            "config": {"lr": 0.0128},
            "score": 6.25,
            "interval": [5.5, 7.5],
            "confidence": 0.5,
            "scores": [5.5, 7.5],
            "seeds": [500, 501],
            "default_score": 3.5,
            "verdict": "better",
            "text": f"Use t007. {HOSTILE}",
        }
    )
    driver.close()
    return folder


def write_bandits(folder, adaptive_score=2.0):
    """`fixed` has a ladder and scores 1. `adaptive` comes to favour its held arm."""
    driver = Driver(folder)
    driver.start("fixed"), driver.start("adaptive")
    for held in (0.5, 0.75):
        arms = [
            {"epsilon": 0.4, "hold": 1, "share": 1 - held, "return": math.nan},
            {"epsilon": 0.4, "hold": 100, "share": held, "return": 3.0},
        ]
        ladder = {"epsilon_per_worker": {"env_0": 0.4, "env_1": 0.1}}
        info = {"epsilon_per_worker": {"env_0": 0.4, "env_1": 0.4}, "exploration_arms": arms}
        returns = {"return_per_worker": {"env_0": 1.0, "env_1": 2.0}}
        driver.train("fixed", 1.0, info=ladder | returns)
        driver.train("adaptive", adaptive_score, info=info | returns)
    driver.end("fixed"), driver.end("adaptive"), driver.close()
    return folder
