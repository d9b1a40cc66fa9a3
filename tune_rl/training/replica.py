"""One seed of a trial: its workers, its optimizer, its evaluation and its results."""

from typing import Any

from tune_rl.batch import LEARNER_INFO, LEARNER_STATS_KEY
from tune_rl.envs.info_totals import fill_zeros
from tune_rl.nn.compiled.random import new_rng
from tune_rl.optimizers.optimizer import PolicyOptimizer, Timer
from tune_rl.policies.epsilon_policy import EpsilonPolicy
from tune_rl.sampling.episodes import FinishedEpisode, mean, summarize
from tune_rl.sampling.evaluation import Evaluator, evaluation_result, score_of
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals
from tune_rl.training.scoring import Evaluation
from tune_rl.workers.resources import Placement
from tune_rl.workers.worker_set import WorkerSet


class Replica:
    def __init__(
        self,
        run_spec: RunSpec,
        optimizer_class: type[PolicyOptimizer[Any]],
        seed: int,
        placement: Placement,
    ) -> None:
        config = run_spec.config
        device = "cuda" if config.num_gpus and not config.num_learner_actors else "cpu"
        self.workers = WorkerSet(
            run_spec, seed, placement.take("worker", config.num_workers), device
        )
        self.optimizer = optimizer_class(self.workers, config, placement)
        self.recent_episodes: list[FinishedEpisode] = []
        self.evaluation_episodes: list[FinishedEpisode] = []
        self._evaluator: Evaluator | None = None
        self._evaluations_at_this_step = 0
        self._evaluating = Timer()
        self._steps_before = 0, 0  # of training and of evaluation, when the iteration began

    def start(self) -> None:
        self.workers.start()
        self.optimizer.start()
        self.workers.foreach_worker(lambda worker: None)  # an error in building one shows here

    @property
    def evaluator(self) -> Evaluator:
        if not self._evaluator:
            workers, spec = self.workers, self.workers.run_spec
            arguments = (spec.env_creator, workers.local.policies, spec.run_index, workers.seed)
            self._evaluator = Evaluator(self.optimizer.config, *arguments)
        return self._evaluator

    def evaluate(self) -> list[FinishedEpisode]:
        """Fresh episodes. Their seeds follow from the step, so a call changes no later score."""
        self._evaluations_at_this_step += 1
        key = (self.workers.seed, self.optimizer.num_steps_sampled, self._evaluations_at_this_step)
        played = self.evaluator.play(self.optimizer.config.evaluation_duration, *key)
        self._fill_zeros(played)
        return played

    def _fill_zeros(self, new: list[FinishedEpisode]) -> None:
        """A cost that only training has met is 0 in evaluation, and the other way round."""
        episodes = (*self.recent_episodes, *self.evaluation_episodes, *new)
        fill_zeros([each.custom_metrics for each in episodes], self.optimizer.config.info_keys)

    def train(self) -> None:
        """One iteration. `measure` may follow, and then `result` reports on it."""
        optimizer = self.optimizer
        self._steps_before = self._env_steps_taken(), self._steps_played()
        with seeded_globals(new_rng(self.workers.seed, optimizer.num_steps_sampled)):
            optimizer.run_iteration()
        self._evaluations_at_this_step = 0
        self._evaluating.reset()

    def measure(self, evaluation: Evaluation) -> None:
        """Plays the episodes that `score` stands for from now on."""
        with self._evaluating:
            if evaluation.entry:
                step, steps = evaluation.entry
                # The 0 sets these starts apart from those of `evaluate`, which counts from 1.
                played = self.evaluator.play_for(steps, self.workers.seed, step, 0)
                self._fill_zeros(played)
            else:
                played = self.evaluate()
        self.evaluation_episodes = played

    def result(self) -> dict[str, Any]:
        optimizer, config = self.optimizer, self.optimizer.config
        env_steps_before, played_before = self._steps_before
        evaluation_steps = self._steps_played() - played_before
        new, optimizer.new_episodes = optimizer.new_episodes, []
        self._fill_zeros(new)
        kept = max(len(new), config.metrics_num_episodes_for_smoothing)
        self.recent_episodes = [*self.recent_episodes, *new][-kept:]

        training = summarize(self.recent_episodes, config.multiagent.specs)
        evaluation = evaluation_result(self.evaluation_episodes, config)
        is_evaluated = config.evaluates or evaluation_steps
        timers = {**optimizer.timers, "evaluate": self._evaluating}
        return {
            **score_of(self.evaluation_episodes if is_evaluated else self.recent_episodes, config),
            "timesteps_total": optimizer.num_steps_sampled,
            "agent_timesteps_total": optimizer.num_agent_steps_sampled,
            "episodes_total": optimizer.num_episodes,
            "episodes_this_iter": len(new),
            "env_steps_this_iter": self._env_steps_taken() - env_steps_before + evaluation_steps,
            "evaluation_steps_this_iter": evaluation_steps,
            **training,
            "evaluation": evaluation,
            "num_healthy_workers": self.workers.group.num_healthy,
            "timers": {f"{name}_time_s": timer.seconds for name, timer in timers.items()},
            "sampler_perf": {"mean_step_ms": 1000 * optimizer.worker_seconds_per_step},
            "info": self._info(),
        }

    def _steps_played(self) -> int:
        return self._evaluator.steps_taken if self._evaluator else 0

    def _env_steps_taken(self) -> int:
        """With the fragments in flight, which workers finish even if nothing takes them in."""
        config = self.workers.local.config
        fragment = config.fragment_length * config.num_envs_per_worker
        return self.optimizer.num_env_steps_sampled + len(self.workers.group.tasks) * fragment

    def _info(self) -> dict[str, Any]:
        policies = self.optimizer.policies
        backends = {policy.backend for policy in policies.values()}
        groups = self._env_groups()
        epsilons: list[float] = next((each.epsilons.tolist() for each in policies.values()), [])
        adaptive = [p for p in policies.values() if isinstance(p, EpsilonPolicy) and p.is_adaptive]
        returns: dict[str, list[float]] = {name: [] for name in groups}
        names = [name for name, envs in groups.items() for _ in envs]
        for episode in self.recent_episodes:
            if episode.env_index < len(names):  # a checkpoint may come from more workers
                returns[names[episode.env_index]].append(episode.total_reward)
        return {
            "backend": "+".join(sorted(backends)),
            **self.optimizer.stats(),
            "epsilon_per_worker": {
                name: mean(epsilons[envs.start : envs.stop])
                for name, envs in groups.items()
                if epsilons
            },
            **({"exploration_arms": adaptive[0].arms()} if adaptive else {}),
            "return_per_worker": {name: mean(values) for name, values in returns.items()},
            LEARNER_INFO: {
                key: {LEARNER_STATS_KEY: policies[key].take_stats()} for key in policies
            },
        }

    def _env_groups(self) -> dict[str, range]:
        """The sampling environments of each worker; with no workers, each one alone."""
        workers, size = self.optimizer.config.num_workers, self.optimizer.config.num_envs_per_worker
        if not workers:
            return {f"env_{index}": range(index, index + 1) for index in range(size)}
        return {f"worker_{i + 1}": range(i * size, (i + 1) * size) for i in range(workers)}

    def forget_evaluations(self) -> None:
        self._evaluations_at_this_step = 0

    def stop(self) -> None:
        try:
            self.optimizer.stop()
        finally:
            self.workers.stop()
        if self._evaluator:
            self._evaluator.close()
