"""Ablates the rules of `auto` that tables of fixed configs cannot show, on runs of PPO.

    python benchmarks/landscapes/ablations.py MountainCarContinuous-v0 Pendulum-v1

A run trains when a search first asks for it, and is replayed from then on. A search trains on half
of the seeds, without its check, and its pick is scored on the other half.
"""

import argparse
import contextlib
import functools
import json
import math
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from tune_rl import PPOTrainer
from tune_rl.errors import DivergenceError
from tune_rl.records import estimates
from tune_rl.records.history import Sweep
from tune_rl.records.values import scalars
from tune_rl.search.space import candidates
from tune_rl.search.space.algorithm_search import auto_run_cost, with_auto_evaluation
from tune_rl.search.space.fitting import fitted_search
from tune_rl.search.strategy.auto import DEFAULT_BUDGET, AutoSettings, CheckPlan
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.recommendation import recommend

RUNS = Path(__file__).parents[2] / ".cache" / "ablations.jsonl"
STEPS, SEEDS = 30_000, range(6000, 6010)
KEYS = ("timesteps_total", "score", "score_error", "score_timesteps", "score_auc")
KEYS += ("episode_reward_mean", "episode_len_mean")
ABLATIONS = {
    "auto": {},
    "No moves": {"has_moves": False},
    "One cycle": {"max_cycles": 1},
    "No race": {"race_share": 0},
    "Pruning ignores the training return": {"spares_best_return": False},
    "No grace for moves and long horizons": {"patch": (candidates, "fmean", lambda rungs: 0)},
    "No late evaluations": {"patch": (estimates, "_late_evaluations", lambda *_: math.nan)},
    "No training return": {"patch": (estimates, "_training_return", lambda *_: math.nan)},
    "No seed effects": {"patch": (estimates, "_without_seed_effects", lambda _, own, *__: own)},
}


@functools.cache
def recorded_runs():
    RUNS.parent.mkdir(exist_ok=True)
    RUNS.touch()
    return dict(map(json.loads, RUNS.read_text().splitlines()))


def train(config):
    """The results with an evaluation. A run that diverges lacks the last."""
    trainer, results, spent, done = PPOTrainer(config=config), [], 0, 0
    with contextlib.suppress(DivergenceError):
        while done < STEPS:
            result = scalars(trainer.train())
            spent, done = spent + result["env_steps_this_iter"], result["timesteps_total"]
            if result["evaluation_steps_this_iter"]:
                results.append({key: result[key] for key in KEYS} | {"env_steps_this_iter": spent})
                spent = 0
    trainer.stop()
    return results


def results_of(config, seed):
    config = with_auto_evaluation(config, STEPS) | {"seed": seed}
    key, known = json.dumps(config, sort_keys=True), recorded_runs()
    if key not in known:
        known[key] = train(config)
        with RUNS.open("a") as file:
            print(json.dumps([key, known[key]]), file=file)
    return known[key]


def pick_of(search, seeds, has_moves=True, patch=(), **settings):
    search, cost = search if has_moves else replace(search, moves={}), auto_run_cost(STEPS)
    budget = Budget(cost, DEFAULT_BUDGET * STEPS - AutoSettings.check.seeds * cost)
    settings = AutoSettings(check=CheckPlan(0, 0), **settings)
    with mock.patch.object(*patch) if patch else contextlib.nullcontext():
        auto = candidates.auto_strategy(
            Sweep(), Setup(STEPS), budget, [search], 0, (), None, settings
        )
        for run in iter(auto.ask, None):
            status, seed = "failed", seeds[run.role.repeat % len(seeds)]
            for result in results_of(search.config_for(run.role.values), seed):
                auto.sweep.record(run, result)
                if auto.decide(run) == "prune":
                    status = "pruned"
                    break
            auto.end(run, "finished" if run.timesteps >= STEPS else status)
        return recommend(auto.sweep, lambda role: search.config_for(role.values)).recommendation


def scores_of(env, searches, ablation):
    search, rng = fitted_search("ppo", {"env": env}, None, STEPS), np.random.default_rng(0)
    for _ in range(searches):
        seen, unseen = rng.permutation(SEEDS).reshape(2, -1).tolist()
        config = pick_of(search, seen, **ablation).config
        yield np.mean([results_of(config, seed)[-1]["score"] for seed in unseen])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="+")
    parser.add_argument("--searches", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for env in options.envs:
        for label, ablation in ABLATIONS.items():
            scores = list(scores_of(env, options.searches, ablation))
            error = np.std(scores, ddof=1) / len(scores) ** 0.5
            print(f"{env}\t{label}\t{np.mean(scores):.1f} ± {error:.1f}", flush=True)


if __name__ == "__main__":
    main()
