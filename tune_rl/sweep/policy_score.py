"""What the policy that a sweep ships earns on episodes that played no part in choosing it."""

import contextlib
import warnings

from tune_rl._ray.trials import open_storage
from tune_rl.algorithms.lookup import policy_class
from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import load_manifest, read_arrays
from tune_rl.errors import ConfigWarning
from tune_rl.records.history import Checkpoint
from tune_rl.records.journal import JournalWriter
from tune_rl.records.summary import best_checkpoint, key_of, recommendation
from tune_rl.sampling.evaluation import Evaluator, evaluation_result
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.search.adapters.trial_source import tune_checkpoint
from tune_rl.sweep.folder import SweepFolder
from tune_rl.workers.registrations import env_creator

_STARTS = (0, 0, 1)  # after the run's seed. A run's own evaluations have their step first.


def record_policy_score(folder: SweepFolder, journal: JournalWriter) -> None:
    """Plays in this process, for as long as the run's last evaluation."""
    sweep = folder.read()
    advice = recommendation(sweep)
    if not advice or advice["policy_score"] is not None or folder.plan.is_function:
        return
    if not (checkpoint := best_checkpoint(sweep, sweep.trials[advice["trial"]])):
        return
    try:
        score, episodes, steps = _play(folder, checkpoint, advice["algorithm"])
    except Exception as error:  # the user's environment may raise anything, and the sweep is done
        message = f"The recommended policy has no policy_score: {type(error).__name__}: {error}"
        warnings.warn(message, ConfigWarning, stacklevel=2)
    else:
        journal.policy_score(*key_of(checkpoint), score, episodes, steps)


def _play(folder: SweepFolder, checkpoint: Checkpoint, algorithm: str) -> tuple[float, int, int]:
    """The score, and the episodes and steps that it took."""
    config = folder.plan.parse(folder.plan.as_begun(checkpoint.result.config))
    creator = env_creator(config)
    run_spec = RunSpec.of(config, creator, policy_class(algorithm))
    policies = run_spec.build_policies(seed=0)
    with opened(tune_checkpoint(checkpoint, open_storage(folder.storage[0])[0])) as local:
        manifest = load_manifest(local)
        run = manifest["runs"][0]
        for policy_id, policy in policies.items():
            policy.set_state(read_arrays(local, manifest, run["policies"][policy_id]))
            policy.set_timestep(checkpoint.result.timesteps)
    config = run_spec.config
    with contextlib.closing(Evaluator(config, creator, policies, seed=run["seed"])) as evaluator:
        if config.evaluation_schedule:
            played = evaluator.play_for(config.evaluation_schedule[-1][1], run["seed"], *_STARTS)
        else:
            played = evaluator.play(config.evaluation_duration, run["seed"], *_STARTS)
    return evaluation_result(played, config)["score"], len(played), evaluator.steps_taken
