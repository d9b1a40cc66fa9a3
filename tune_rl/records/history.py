"""The one model of a sweep's runs and their lineage. Strategies and reports both read it."""

import bisect
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tune_rl.config.dicts import merge
from tune_rl.config.ranges import Range
from tune_rl.errors import last_frame
from tune_rl.records.constraints import Constraint
from tune_rl.records.effects import Explanation
from tune_rl.records.results import (
    Checkpoint,
    Exploit,
    Measurement,
    PolicyScore,
    Result,
    episode_deviation,
)
from tune_rl.records.roles import DEFAULT, Candidate, Role, Stage
from tune_rl.records.values import Scalar

Status = Literal["running", "paused", "finished", "pruned", "failed", "interrupted"]
Repeat = list["Trial"]  # a config's runs on one seed, in the order of the tasks

# What a result keeps when memory matters, beside the sweep's metric and its constraints.
_KEY_METRICS = (
    *("score", "score_error", "score_episodes", "score_auc"),
    *(
        "episode_reward_mean",
        "episode_reward_max",
        "episode_len_mean",
        "evaluation/episode_len_mean",
    ),
    *("training_iteration", "time_total_s", "env_steps_this_iter"),
)


@dataclass(eq=False)
class Trial:
    id: str
    role: Role
    number: int = 0  # from 0, in the order of starting
    name: str = ""
    start_time: float = 0.0
    initial_config: dict[str, Any] = field(default_factory=dict, repr=False)
    config: dict[str, Any] = field(default_factory=dict, repr=False)  # with PBT's mutations
    searched: list[str] = field(default_factory=list)  # the dotted keys that the searcher chose
    defaults: dict[str, Any] = field(default_factory=dict, repr=False)  # its trainer's, if known
    status: Status = "running"
    stop_reason: str | None = None
    error: str | None = None  # the traceback, if it failed
    retries: int = 0
    end_time: float | None = None
    # What it cost: all environment steps, those that a restart went back on too.
    steps_spent: int = 0
    evaluation_steps: int = 0
    extension_steps: int = 0  # those of `steps_spent` that came after `final`
    final: Result | None = field(default=None, repr=False)  # when it finished, before any `extend`
    # Oldest first. Results that a restart went back on are gone; those before an exploit stay.
    # A branch begins with copies of its parent's.
    results: list[Result] = field(default_factory=list, repr=False)
    # Every checkpoint ever saved and not overwritten, by location. See `checkpoints`.
    saved: dict[str, Checkpoint] = field(default_factory=dict, repr=False)
    next_exploit: Exploit | None = field(default=None, repr=False)  # made, but not yet trained on

    @property
    def timesteps(self) -> int:
        return self.results[-1].timesteps if self.results else 0

    @property
    def candidate(self) -> Candidate:
        role = self.role
        return Candidate(
            role.config_name, role.algorithm or "", role.values, role.moved_from, role.move
        )

    @property
    def progress(self) -> float:
        """The share of its planned steps that it has taken."""
        return min(self.timesteps / (self.role.steps or math.inf), 1.0)

    @property
    def own_steps(self) -> int:
        """What its own results cost up to `final`. Unlike `steps_spent`, no restart changes it."""
        first, last = self.role.parent[1] if self.role.parent else 0, self.final
        return sum(
            _step_cost(result.metrics, result.previous, result.timesteps)
            for result in self.results
            if first < result.timesteps and (not last or result.timesteps <= last.timesteps)
        )

    @property
    def has_ended(self) -> bool:
        return self.status in ("finished", "pruned", "failed")

    @property
    def is_complete(self) -> bool:
        """Whether it finished or failed, and so counts for its config."""
        return self.final is not None or self.status in ("finished", "failed")

    def measurements(self, metric: str) -> list[Measurement]:
        """Oldest first, with no repeated or missing value."""
        errors = ("score_error", "score_episodes") if metric == "score" else ("", "")
        return [
            Measurement(result, result.value(metric), *map(result.value, errors))
            for result in self.results
            if result.measures(metric)
        ]

    def in_force(self, config: dict[str, Any] | None = None) -> dict[str, Any]:
        """One of the trial's configs, by default the latest, with its trainer's defaults."""
        return merge(self.defaults, self.config if config is None else config)

    def is_scored(self, metrics: Mapping[str, Scalar]) -> bool:
        """Whether a result's score was measured in its iteration, and not carried over."""
        if "score_timesteps" in metrics:
            return metrics["score_timesteps"] == metrics.get("timesteps_total")
        if metrics.get("evaluation_steps_this_iter") != 0:
            return True
        config = self.defaults | self.config
        return not (config.get("evaluation_schedule") or config.get("evaluation_interval", 1))

    @property
    def cause(self) -> str | None:
        """The line of `error` that names the exception."""
        if not self.error:
            return None
        lines = [line for line in self.error.splitlines() if line.strip()]
        frames = [i for i, line in enumerate(lines) if line.startswith('  File "')]
        after = lines[frames[-1] :] if frames else lines
        return next((line for line in after if not line.startswith(" ")), lines[-1]).strip()

    @property
    def raised_at(self) -> str:
        """The line that raised `error`. tune_rl's own errors say where they arose, and get none."""
        return "" if (self.cause or "").startswith("tune_rl.") else last_frame(self.error or "")

    @property
    def exploits(self) -> list[Exploit]:
        return [result.exploit for result in self.results if result.exploit]

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The checkpoints of `results`, oldest first, but for local ones that Tune has deleted."""
        kept = set(self.results)
        return [
            checkpoint
            for checkpoint in sorted(self.saved.values(), key=lambda saved: saved.result.offset)
            if checkpoint.result in kept and checkpoint.exists()
        ]

    def restart_point(self) -> tuple[Checkpoint | None, dict[str, Any]]:
        """The newest checkpoint that the trial can go on from, and the config that goes with it.

        It is a donor's if the trial has saved none since an exploit; None means from the start.
        """
        own = {checkpoint.result: checkpoint for checkpoint in self.checkpoints}
        exploit, config = self.next_exploit, self.config
        for result in reversed(self.results):
            if exploit:
                if exploit.checkpoint.exists():
                    return exploit.checkpoint, exploit.config
                config = result.config
            if result in own:
                return own[result], config
            exploit = result.exploit
        if exploit and exploit.checkpoint.exists():
            return exploit.checkpoint, exploit.config
        return None, self.initial_config

    def last(self, metric: str) -> float:
        """The value in the latest result that has this metric; NaN if none has."""
        latest = (result for result in reversed(self.results) if metric in result.metrics)
        return next((result.value(metric) for result in latest), math.nan)

    def lineage(self) -> list[Result]:
        """The results that led to its latest weights."""
        return self.results[-1].lineage() if self.results else []

    def config_history(self) -> list[tuple[int, dict[str, Any]]]:
        """(from_step, whole config) for the start of `lineage` and for each change along it."""
        history: list[tuple[int, dict[str, Any]]] = []
        for result in self.lineage():
            if not history or result.config != history[-1][1]:
                history.append((result.parent.timesteps if result.parent else 0, result.config))
        return history or [(0, self.config)]


@dataclass(eq=False)
class Sweep:
    folder: Path = Path()
    id: str = ""
    name: str = ""
    metric: str = "score"
    mode: str = "max"
    mutates: bool = False  # whether its scheduler changes the configs of running trials
    constraints: list[Constraint] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)  # of a `tune.run`'s search space
    start_time: float = 0.0
    last_time: float = 0.0  # of the newest line in the journal
    running: bool = False
    # The limits of a search that chooses its run length, if that is what runs now.
    total_timesteps: int | None = None
    deadline: float | None = None  # by `time.time`
    trials: dict[str, Trial] = field(default_factory=dict, repr=False)
    # The latest advice, unless the search has gone on since. `summary.recommendation` completes it.
    recommendation: dict[str, Any] | None = field(default=None, repr=False)
    ranking: list[str] = field(default_factory=list, repr=False)  # of configs, with that advice
    is_concluded: bool = False  # whether no trial that could change it has started since
    explanation: Explanation | None = field(default=None, repr=False)
    looks: int = 0  # how often a recommendation has been tested against the default config
    # What checkpoints have earned on episodes of their own, by trial and time in training.
    policy_scores: dict[tuple[str, float], PolicyScore] = field(default_factory=dict, repr=False)
    driver_steps: int = 0  # that those episodes took, and the tests before the first trial
    starting_policy: Checkpoint | None = field(default=None, repr=False)
    # A checkpoint's metrics and the starting policy's, on the same episodes.
    start_comparisons: dict[tuple[str, float], list[dict[str, Scalar]]] = field(
        default_factory=dict, repr=False
    )
    tasks: int = 1
    episode_deviations: list[float] = field(default_factory=list, repr=False)  # of scores, sorted
    # Indexes of `trials`: each config's, and those that have yet to end or pause.
    configs: dict[str, list[Trial]] = field(default_factory=dict, repr=False)
    live: dict[str, Trial] = field(default_factory=dict, repr=False)

    @property
    def steps_spent(self) -> int:
        return self.driver_steps + sum(trial.steps_spent for trial in self.trials.values())

    @property
    def is_auto(self) -> bool:
        """Whether its search for a config has the default one, as `searcher: auto` does."""
        roles = (trial.role for trial in self.configs.get(DEFAULT, ()))
        return any(role.stage == "search" for role in roles)

    @property
    def chooses_length(self) -> bool:
        """Whether it is a search for the best policy, and not for a config."""
        first = next(iter(self.trials.values()), None)
        return bool(first and first.role.stage == "halving")

    def start(self, trial: Trial) -> None:
        """A new trial starts, or a known one goes on."""
        if trial.id not in self.trials:
            trial.number, trial.name = len(self.trials), trial.name or trial.id
            self.trials[trial.id] = trial
            self.configs.setdefault(trial.role.config_name, []).append(trial)
            self.tasks = max(self.tasks, trial.role.task + 1)
        trial.status, trial.stop_reason, trial.error, trial.end_time = "running", None, None, None
        if not trial.final:
            self.live[trial.id] = trial

    def record(
        self,
        trial: Trial,
        metrics: dict[str, Scalar],
        time: float = 0.0,
        offset: int = 0,
        may_rewind: bool = True,
        keep_all: bool = False,
    ) -> Result:
        """Adds a flat result. With `may_rewind`, it replaces those that are not before its step."""
        iteration = _count(metrics, "training_iteration", default=trial.timesteps + 1)
        timesteps = _count(metrics, "timesteps_total", default=iteration)
        while may_rewind and trial.results and trial.timesteps >= timesteps:
            trial.results.pop()
        previous = trial.results[-1] if trial.results else None
        parent = trial.next_exploit.source if trial.next_exploit else previous
        advance = max(0, timesteps - (parent.timesteps if parent else 0))
        cost = _step_cost(metrics, parent, timesteps)
        trial.steps_spent += cost
        trial.extension_steps += cost if trial.final else 0
        trial.evaluation_steps += _count(metrics, "evaluation_steps_this_iter", default=0)
        result = Result(
            trial_id=trial.id,
            time=time,
            metrics=metrics if keep_all else self.key_metrics(metrics),
            config=trial.config,
            timesteps=timesteps,
            env_steps=previous.env_steps + advance if previous else timesteps,
            offset=offset,
            previous=previous,
            exploit=trial.next_exploit,
            is_evaluated=trial.is_scored(metrics),
        )
        if result.is_evaluated and (deviation := episode_deviation(metrics)) is not None:
            bisect.insort(self.episode_deviations, deviation)
        trial.results.append(result)
        trial.next_exploit = None
        return result

    def end(self, trial: Trial, status: Status) -> None:
        trial.status = status
        self.live.pop(trial.id, None)
        if status == "finished" and trial.results:
            trial.final = trial.final or trial.results[-1]
        elif status == "pruned":  # a plain `tune.run` may learn that only after the trial's end
            trial.final = None

    def key_metrics(self, metrics: Mapping[str, Scalar]) -> dict[str, Scalar]:
        """The few that rank a result."""
        own = self.metric, *(constraint.key for constraint in self.constraints)
        return {key: metrics[key] for key in (*own, *_KEY_METRICS) if key in metrics}

    def repeats(self, name: str, *stages: Stage) -> list[Repeat]:
        """The config's seeds in those stages on which every task is complete, oldest first."""
        by_seed: defaultdict[tuple[Stage, int], Repeat] = defaultdict(list)
        for trial in self.configs.get(name, ()):
            if trial.role.stage in stages and trial.is_complete:
                by_seed[trial.role.stage, trial.role.repeat].append(trial)
        whole = (runs for runs in by_seed.values() if len(runs) == self.tasks)
        return [sorted(runs, key=lambda trial: trial.role.task) for runs in whole]

    def is_running(self, *stages: Stage) -> bool:
        return any(trial.role.stage in stages for trial in self.live.values())


def _count(metrics: Mapping[str, Scalar], key: str, default: int) -> int:
    value = metrics.get(key)
    return int(value) if isinstance(value, int | float) and math.isfinite(value) else default


def _step_cost(metrics: Mapping[str, Scalar], before: Result | None, timesteps: int) -> int:
    """An iteration's environment steps. A Trainable that reports none took its training steps."""
    advance = max(0, timesteps - (before.timesteps if before else 0))
    return _count(metrics, "env_steps_this_iter", default=advance)
