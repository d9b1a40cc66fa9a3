"""What the policy that a sweep ships earns on episodes that played no part in choosing it.

Random actions, constant actions and the user's baseline play from the same starts.
"""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from tune_rl._ray.trials import open_storage
from tune_rl.algorithms.lookup import policy_class
from tune_rl.checkpoint.baseline import Controlled, compared
from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import load_manifest, read_arrays
from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.names import find_named
from tune_rl.errors import ConfigWarning
from tune_rl.policies.policy import Policy
from tune_rl.policies.random import RandomPolicy, constant_policies
from tune_rl.records.checkpoints import best_checkpoint, key_of, shipped_checkpoint
from tune_rl.records.files import START
from tune_rl.records.history import Sweep
from tune_rl.records.journal import JournalWriter
from tune_rl.records.results import Checkpoint, PolicyScore
from tune_rl.records.summary import recommendation
from tune_rl.sampling.episodes import FinishedEpisode
from tune_rl.sampling.evaluation import Evaluator, evaluation_metrics, score_of
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.search.adapters.trial_source import tune_checkpoint
from tune_rl.stats import student_interval
from tune_rl.sweep.folder import SweepFolder
from tune_rl.workers.registrations import env_creator

_STARTS = (0, 0, 1)  # after the run's seed. A run's own evaluations have their step first.
_COMPARED_STARTS = (0, 0, 2)
_MAX_CHECK_SHARE = 0.03  # of the sweep's steps, where whole episodes make the checks dearer


def record_policy_score(folder: SweepFolder, journal: JournalWriter) -> None:
    """Plays in this process, for as long as the run's last evaluation."""
    sweep = folder.read()
    if not (advice := recommendation(sweep)) or folder.plan.is_function:
        return
    winner = sweep.trials[advice["trial"]]
    trained = best_checkpoint(sweep, winner)
    if sweep.starting_policy and trained and key_of(trained) not in sweep.start_comparisons:
        with _warning_of("The recommended policy was not played against the starting one"):
            metrics, steps = _compare(folder, [trained, sweep.starting_policy], advice["algorithm"])
            journal.start_comparison(*key_of(trained), metrics, steps)
            sweep.start_comparisons[key_of(trained)] = metrics
    checkpoint = shipped_checkpoint(sweep, winner)
    if checkpoint and key_of(checkpoint) not in sweep.policy_scores:
        with _warning_of("The recommended policy has no policy_score"):
            played, steps = _play(folder, sweep, checkpoint, advice["algorithm"])
            journal.policy_score(*key_of(checkpoint), steps=steps, **played._asdict())


@contextlib.contextmanager
def _warning_of(loss: str) -> Iterator[None]:
    """The user's code may raise anything, and the sweep is done."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"{loss}: {type(error).__name__}: {error}", ConfigWarning, stacklevel=3)


@dataclass
class _Player:
    run_spec: RunSpec
    seed: int
    starts: tuple[int, ...] = _STARTS
    steps: int = 0  # that it has taken

    def play(
        self,
        policies: Mapping[str, Policy],
        steps: int = 0,
        episodes: int = 0,
        config: AlgorithmConfig | None = None,
    ) -> list[FinishedEpisode]:
        """That many episodes, or else for about that many steps."""
        config, creator = config or self.run_spec.config, self.run_spec.env_creator
        with contextlib.closing(Evaluator(config, creator, policies, seed=self.seed)) as evaluator:
            try:
                if episodes:
                    return evaluator.play(episodes, self.seed, *self.starts)
                return evaluator.play_for(steps, self.seed, *self.starts)
            finally:
                self.steps += evaluator.steps_taken


def _load(
    folder: SweepFolder, checkpoint: Checkpoint, algorithm: str
) -> tuple[_Player, dict[str, Policy]]:
    """`algorithm` is the recommended one. The starting policy has its own."""
    plan = folder.plan
    source: Any
    if plan.start and checkpoint.result.trial_id == START:
        algorithm, source = plan.start.algorithm, checkpoint.location
        config = plan.parse(plan.start_config(algorithm))
    else:
        source = tune_checkpoint(checkpoint, open_storage(folder.storage[0])[0])
        config = plan.parse(plan.as_begun(checkpoint.result.config))
    run_spec = RunSpec.of(config, env_creator(config), policy_class(algorithm))
    policies = run_spec.build_policies(seed=0)
    with opened(source) as local:
        manifest = load_manifest(local)
        run = manifest["runs"][0]
        for policy_id, policy in policies.items():
            policy.set_state(read_arrays(local, manifest, run["policies"][policy_id]))
            policy.set_timestep(checkpoint.result.timesteps)
    return _Player(run_spec, run["seed"]), policies


def _compare(
    folder: SweepFolder, checkpoints: list[Checkpoint], algorithm: str
) -> tuple[list[dict[str, Any]], int]:
    """Each one's metrics on the same episodes, and the steps that those took."""
    metrics, steps, episodes = [], 0, 0
    for checkpoint in checkpoints:
        loaded, policies = _load(folder, checkpoint, algorithm)
        player = _Player(loaded.run_spec, folder.settings.seed, _COMPARED_STARTS)
        played = player.play(policies, folder.plan.start_evaluation_steps, episodes)
        metrics.append(evaluation_metrics(played, player.run_spec.config))
        steps, episodes = steps + player.steps, len(played)
    return metrics, steps


def _play(
    folder: SweepFolder, sweep: Sweep, checkpoint: Checkpoint, algorithm: str
) -> tuple[PolicyScore, int]:
    """With the steps that it took."""
    player, policies = _load(folder, checkpoint, algorithm)
    run_spec, config = player.run_spec, player.run_spec.config
    if not config.evaluation_schedule:
        played = player.play(policies, episodes=config.evaluation_duration)
    elif sweep.chooses_length:
        steps = folder.plan.halving_settings.evaluation_steps(sweep.steps_spent / 2)
        played = player.play(policies, steps)
    else:
        played = player.play(policies, config.evaluation_schedule[-1][1])
    found = score_of(played, config)
    interval = student_interval(found["score"], found["score_error"], found["score_episodes"])
    checks = {
        "episode_length": fmean(episode.length for episode in played),
        "time_limit": config.evaluation_config.horizon or config.horizon or run_spec.time_limit,
        "is_sampled": config.evaluation_config.explore,
    }
    if len(run_spec.agents) == len(policies) == 1:
        with _warning_of("The recommended policy has no random_score or constant_score"):
            checks |= _simple_scores(player, policies, _MAX_CHECK_SHARE * sweep.steps_spent)
    if baseline := folder.settings.baseline:
        with _warning_of("The recommended policy has no baseline_score"):
            checks |= _baseline_scores(player, policies, played, baseline)
            checks["baseline_is_start"] = baseline == folder.settings.start_from
    bounds = [interval.low, interval.high] if interval else None
    return PolicyScore(found["score"], len(played), bounds, checks), player.steps


def _simple_scores(
    player: _Player, policies: Mapping[str, Policy], max_steps: float
) -> dict[str, Any]:
    """They take about as many steps as the policy has, and at least an episode each."""
    [(policy_id, policy)], config, own_steps = (
        policies.items(),
        player.run_spec.config,
        player.steps,
    )
    spaces = policy.observation_space, policy.action_space, config

    def score(rival: Policy, steps: int) -> float:
        return float(score_of(player.play({policy_id: rival}, steps), config)["score"])

    random_score, constants = (
        score(RandomPolicy(*spaces), own_steps // 2),
        constant_policies(*spaces),
    )
    scores = [
        score(each, own_steps // 2 // len(constants))
        for each in constants
        if player.steps - own_steps < max(own_steps, max_steps)
    ]
    return {"random_score": random_score, "constant_score": max(scores, default=None)}


def _baseline_scores(
    player: _Player, policies: Mapping[str, Policy], played: list[FinishedEpisode], baseline: str
) -> dict[str, Any]:
    config = player.run_spec.config
    controlled = functools.partial(Controlled, controller=find_named(baseline, "baseline"))
    config = config.updated({"wrappers": [*config.wrappers, controlled]})
    theirs = player.play(policies, episodes=len(played), config=config)
    found = compared(*({"returns": [e.total_reward for e in each]} for each in (played, theirs)))
    return {
        "baseline_score": fmean(found["returns"]),
        "baseline_lead": found["difference"],
        "baseline_interval": found["interval"],
    }
