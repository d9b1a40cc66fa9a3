"""Does `explain` hold up? Its clear effects on new seeds, and its branches against whole runs.

python benchmarks/explain.py [--out runs/explain] [TASK ...]

A second call with the same folder goes on where the first stopped.
"""

import argparse
import hashlib
import json
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import HERE, go_offline, print_table
from study import run_command, searched

TASKS = {
    "ppo-pendulum": {"algorithm": "ppo", "env": "Pendulum-v1", "timesteps": 40_000},
    "dqn-mountaincar": {"algorithm": "dqn", "env": "MountainCar-v0", "timesteps": 40_000},
    "ppo-demo": {
        "algorithm": "ppo",
        "env": "MountainCarContinuous-v0",
        "timesteps": 30_000,
        "budget": 32,
    },
    "apex-corridor": {
        "algorithm": "apex",
        "env": "plants:Corridor",
        "timesteps": 15_000,
        "config": {"env_config": {"discrete": True}},
    },
}
SEARCH_BUDGET = 10
SECOND_CALL = {"ppo-pendulum": "lr", "apex-corridor": "exploration_config"}  # its --keys
NEW_SEEDS = range(7000, 7020)


def trained(algorithm: str, config: dict, steps: int, saved: Path) -> tuple[float, int]:
    """From step 0: the last score, and the environment steps that it took."""
    from tune_rl import get_trainer

    if not saved.exists():
        trainer = get_trainer(algorithm)(config=config)
        results = [trainer.train()]
        while results[-1]["timesteps_total"] < steps:
            results.append(trainer.train())
        cost = sum(result["env_steps_this_iter"] for result in results)
        saved.write_text(json.dumps([results[-1]["score"], cost]))
    return json.loads(saved.read_text())


def on_seeds(out: Path, trial, seeds) -> np.ndarray:
    """A row of `trained` for each seed."""
    with ProcessPoolExecutor() as pool:
        runs = []
        for seed in seeds:
            arguments = trial.role.algorithm, trial.config | {"seed": seed}, trial.role.steps
            digest = hashlib.sha256(json.dumps(arguments, sort_keys=True).encode()).hexdigest()
            runs.append(pool.submit(trained, *arguments, out / f"run-{digest:.12}.json"))
        return np.array([run.result() for run in runs])


def rows(task: str, out: Path):
    from tune_rl.records.reader import read_journal

    file = out / f"{task}.json"
    file.write_text(json.dumps({"budget": SEARCH_BUDGET} | TASKS[task]))
    searched(folder := out / task, [file])
    if not read_journal(folder).explanation:
        run_command("explain", folder)
    yield from clear_effects(task, out, read_journal(folder))
    yield from branches(task, out, read_journal(folder))
    if keys := SECOND_CALL.get(task):
        run_command("explain", folder, "--keys", keys, "--budget", 48)
        yield from clear_effects(f"{task}, --keys {keys}", out, read_journal(folder))


def explaining_runs(sweep) -> dict:
    from tune_rl.records.standings import by_config

    return by_config(trial for trial in sweep.trials.values() if trial.role.stage == "explain")


def clear_effects(task: str, out: Path, sweep):
    found, runs = sweep.explanation, explaining_runs(sweep)
    clear = [effect for effect in found.effects if effect.is_clear]
    yield [task, "clear effects", f"{len(clear)} of {len(found.effects)}", ""]
    for effect in clear:
        names = effect.config, found.config
        tried, kept = (on_seeds(out, runs[name][0], NEW_SEEDS)[:, 0] for name in names)
        said = f"{effect.change:.3g} ({effect.interval[0]:.3g} to {effect.interval[1]:.3g})"
        yield [
            task,
            f"{effect.key}: {effect.label}",
            said,
            f"{with_error(tried - kept)}, new seeds",
        ]


def branches(task: str, out: Path, sweep):
    found, runs = sweep.explanation, explaining_runs(sweep)
    trunks, cost, whole_cost = set(), 0, 0
    for effect in found.effects:
        own = runs.get(effect.config, [])
        if own and own[0].role.parent:
            whole = on_seeds(out, own[0], [trial.role.seed for trial in own])
            scores = np.array([trial.last("score") for trial in own])
            trunks |= {trial.role.parent.run_id for trial in own}
            cost += sum(trial.steps_spent for trial in own)
            whole_cost += whole[:, 1].sum()
            again = f"{with_error(whole[:, 0])}, from step 0"
            yield [task, f"branch: {effect.label}", with_error(scores), again]
    shared = sum(sweep.trials[name].steps_spent for name in trunks)
    yield [
        task,
        "steps of trunks and branches",
        f"{(cost + shared) / (whole_cost + shared):.0%}",
        "",
    ]


def with_error(scores: np.ndarray) -> str:
    error = scores.std(ddof=1) / len(scores) ** 0.5 if len(scores) > 1 else np.nan
    return f"{scores.mean():.4g} ± {error:.2g} on {len(scores)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--out", type=Path, default=Path("runs/explain"))
    args = parser.parse_args()
    go_offline()
    (out := args.out.resolve()).mkdir(parents=True, exist_ok=True)
    os.chdir(HERE / "landscapes")  # for its environments
    every = (row for task in args.tasks or TASKS for row in rows(task, out))
    print_table(["Task", "What", "explain", "Trained again"], every)


if __name__ == "__main__":
    main()
