"""Whether a leader should fork at another rate, or at other epsilons, before its anneal.

    python benchmarks/landscapes/forks.py ppo apex

A run either holds its values until its anneal, or splits those steps with a fork and anneals the
better of the two. Both take the same steps, and evaluating the fork is not counted.
"""

import sys
import tempfile
import warnings

import numpy as np
from averaging import NAMES
from tasks import TASKS

from tune_rl import get_trainer
from tune_rl.config.dicts import look_up

SEEDS, EPISODES = range(3), 16
TRUNK, HOLD, ANNEAL = 0.36, 0.26, 0.38  # of the winner's steps, as in the search
FORKS = {
    "ppo": {"a third of the rate": {"lr": 1 / 3}, "three times the rate": {"lr": 3}},
    "apex": {"higher epsilons": {"exploration_config.base": 2}},
}


def branch(algorithm, config, checkpoint, steps, folder, anneals=False):
    """The score and the checkpoint of a run that goes on for that many steps."""
    start, location = checkpoint
    if anneals:
        schedule = {"shape": "linear", "steps": start + steps, "final_scale": 0.02}
        config = config | {"lr_schedule": schedule | {"decay_fraction": steps / (start + steps)}}
    trainer, done = get_trainer(algorithm)(config=config), start
    if location:
        trainer.restore(location)
    while done < start + steps:
        done = trainer.train()["timesteps_total"]
    outcome = trainer.evaluate()["score"], (done, trainer.save(folder))
    trainer.stop()
    return outcome


def scores(algorithm, task, seed, folder):
    """Without a fork, and then with each."""
    is_apex = algorithm == "apex"
    config = {"env": lambda _: task.make(is_apex or task.discrete), "seed": seed, "num_workers": 0}
    config |= {"num_envs_per_worker": 8, "timesteps_per_iteration": 500}
    config |= {"evaluation_interval": None, "evaluation_duration": EPISODES}
    in_force = get_trainer(algorithm).check(config).to_dict()
    trunk_steps, hold, anneal = (round(share * task.steps) for share in (TRUNK, HOLD, ANNEAL))

    def run(values, checkpoint, steps, anneals=False):
        return branch(algorithm, config | values, checkpoint, steps, folder, anneals)

    trunk = run({}, (0, None), trunk_steps)[1]
    own_score, halfway = run({}, trunk, hold // 2)
    found = [run({}, run({}, halfway, hold // 2)[1], anneal, True)[0]]
    unchanged = run({}, halfway, anneal, True)[0]
    for factors in FORKS[algorithm].values():
        values = {key: factor * look_up(in_force, key) for key, factor in factors.items()}
        score, fork = run(values, trunk, hold // 2)
        found.append(run(values, fork, anneal, True)[0] if score > own_score else unchanged)
    return found


def main():
    warnings.simplefilter("ignore")
    print("A fork's gain, in deviations of a task's scores")
    for algorithm in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            found = np.array(
                [[scores(algorithm, TASKS[n], s, folder) for s in SEEDS] for n in NAMES]
            )
        gains = ((found[..., 1:] - found[..., :1]) / found.std((1, 2), keepdims=True)).mean(1)
        errors = gains.std(0, ddof=1) / len(NAMES) ** 0.5
        for name, gain, error in zip(FORKS[algorithm], gains.mean(0), errors, strict=True):
            print(f"| {algorithm} | {name} | {gain:+.2f} ± {error:.2f} |", flush=True)


if __name__ == "__main__":
    main()
