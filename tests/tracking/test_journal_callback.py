import json
import pickle

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, PopulationBasedTraining
from ray.tune.stopper import MaximumIterationStopper, TimeoutStopper

from tests.tracking.toys import RECOMMENDATION, run
from tests.trainers import small
from tune_rl import A2CTrainer
from tune_rl._ray.trials import write_note
from tune_rl.errors import ConfigError
from tune_rl.records.checkpoints import best_checkpoint
from tune_rl.records.reader import read_journal
from tune_rl.records.summary import best_trial
from tune_rl.tracking import JournalCallback

pytestmark = [
    pytest.mark.usefixtures("local_ray"),
    pytest.mark.filterwarnings("ignore:Trials will be ranked"),
]

UNEXPLAINED = "stopped by itself, a stopper or the scheduler"


def test_a_trial_that_may_have_solved_its_task_is_never_taken_for_pruned(tmp_path):
    cases = [
        {"lr": 5.0},
        {"lr": 1.0},
        {"lr": 6.0, "done_at": 200},
        {"lr": 7.0},
        {"lr": 8.0},
    ]

    def stop(trial_id, result):
        if result["score"] == 21:
            result["stop_reason"] = "good enough"
        return result["score"] in (21, 24)

    run(
        tmp_path,
        {"case": tune.grid_search(cases)},
        [JournalCallback(), JournalCallback(mode="min")],
        stop=stop,
        metric="loss",
        mode="min",
        max_concurrent_trials=1,
        scheduler=ASHAScheduler("timesteps_total", max_t=400, grace_period=100),
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
    )

    sweep = read_journal(tmp_path / "sweep")
    assert (sweep.name, sweep.metric, sweep.mode, sweep.running) == ("sweep", "loss", "min", False)
    assert [(t.status, t.stop_reason, len(t.results)) for t in sweep.trials.values()] == [
        ("finished", UNEXPLAINED, 4),
        ("finished", UNEXPLAINED, 1),
        ("finished", UNEXPLAINED, 2),
        ("finished", "good enough", 3),
        ("finished", UNEXPLAINED, 3),
    ]
    best = best_trial(sweep)
    assert (best.config["case"], best.searched) == ({"lr": 8.0}, ["case"])
    assert json.loads((best_checkpoint(sweep, best).path / "state.json").read_text()) == [24, 300]
    assert not {"pid", "timestamp", "done"} & set(best.results[0].metrics)


@pytest.mark.filterwarnings("error:Trials will be ranked")
def test_our_trainers_are_pruned_by_rays_own_schedulers_and_need_no_mode(tmp_path):
    class Limits(FIFOScheduler):
        """Stops the first trial at once, and the second when it is further on every clock."""

        seconds, is_further = 0, False

        def on_trial_result(self, tune_controller, trial, result):
            if trial.config["seed"] == 0 or self.is_further:
                self.seconds = int(result["time_total_s"])
                return self.STOP
            self.is_further = (
                result["training_iteration"] > 2 and result["time_total_s"] > self.seconds
            )
            return self.CONTINUE

    config = small("a2c", seed=tune.grid_search([0, 1]))
    options = {"scheduler": Limits(), "max_concurrent_trials": 1, "resources_per_trial": None}
    run(tmp_path, config, [JournalCallback()], A2CTrainer, metric="score", mode="max", **options)

    trials = read_journal(tmp_path / "sweep").trials.values()
    pruned = ("pruned", "stopped early by the scheduler")
    ends = [(trial.status, trial.stop_reason) for trial in trials]
    assert ends == [pruned, ("finished", "reached the scheduler's limit")]


@pytest.mark.filterwarnings("error:Trials will be ranked")
def test_a_scheduler_speaks_through_notes_and_any_callback_can_recommend(tmp_path):
    class Notes(FIFOScheduler):
        def on_trial_add(self, tune_controller, trial):
            write_note(trial, "objective", ["loss", "min"])
            write_note(trial, "mutates", True)

        def on_trial_result(self, tune_controller, trial, result):
            second.journal.recommend(RECOMMENDATION)
            write_note(trial, trial.config["note"], "I said so")
            return self.STOP

    config = {"lr": 1.0, "note": tune.grid_search(["pruned_because", "finished_because"])}
    second = JournalCallback()
    run(tmp_path, config, [JournalCallback(), second], scheduler=Notes())

    sweep = read_journal(tmp_path / "sweep")
    assert (sweep.metric, sweep.mode, sweep.mutates) == ("loss", "min", True)
    ends = {
        trial.config["note"]: (trial.status, trial.stop_reason) for trial in sweep.trials.values()
    }
    assert ends == {f"{end}_because": (end, "I said so") for end in ("pruned", "finished")}
    assert sweep.recommendation == RECOMMENDATION
    assert second.journal is None


@pytest.mark.slow
def test_an_unknown_mode_is_asked_for_and_failing_fast_finishes_nobody(tmp_path):
    config = {"lr": 1.0, "fail_at": tune.grid_search([None, 2000])}
    options = {"metric": "loss", "mode": "min", "resources_per_trial": {"cpu": 1}}
    with pytest.raises(ConfigError, match="whether a higher loss is better"):
        run(tmp_path / "refused", config, [JournalCallback()], **options)
    run(tmp_path, config, [JournalCallback(mode="min")], fail_fast=True, **options)
    statuses = [trial.status for trial in read_journal(tmp_path / "sweep").trials.values()]
    assert set(statuses) - {"interrupted"} == {"failed"}


@pytest.mark.parametrize("synch", [False, True])
@pytest.mark.slow
def test_follows_the_donors_of_rays_own_pbt(tmp_path, synch):
    scheduler = PopulationBasedTraining(
        "timesteps_total",
        metric="score",
        mode="max",
        perturbation_interval=200,
        hyperparam_mutations={"lr": tune.uniform(1, 10)},
        synch=synch,
    )
    config = {"lr": tune.grid_search([1.0, 3.0, 9.0])}
    run(tmp_path, config, [JournalCallback()], scheduler=scheduler, stop={"timesteps_total": 1000})

    trials = read_journal(tmp_path / "sweep").trials.values()
    assert sum(len(trial.exploits) for trial in trials) > 0
    for trial in trials:
        assert (trial.status, trial.stop_reason) == ("finished", "reached timesteps_total 1000")
        assert [r.timesteps for r in trial.lineage()] == list(range(100, 1001, 100))
        assert [r.env_steps for r in trial.results] == [
            100 * (i + 1) for i in range(len(trial.results))
        ]
        # The score is the sum of the rates applied, so it checks the whole history.
        history = trial.config_history()
        rates = [[c["lr"] for at, c in history if at <= step][-1] for step in range(0, 1000, 100)]
        assert trial.last("score") == pytest.approx(sum(rates))


@pytest.mark.slow
def test_a_retry_removes_the_replayed_steps_and_a_failure_keeps_its_cause(tmp_path):
    cases = [
        {"fail_at": 400, "once": str(tmp_path / "failed")},
        {"fail_at": 200},
        {"fail_in_setup": True},
    ]
    run(
        tmp_path,
        {"lr": 1.0, "case": tune.grid_search(cases)},
        [JournalCallback()],
        stop={"timesteps_total": 500},
        max_failures=1,
        max_concurrent_trials=1,
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=2),
    )

    recovered, diverged, unborn = read_journal(tmp_path / "sweep").trials.values()
    assert (recovered.status, recovered.retries, recovered.error) == ("finished", 1, None)
    assert [result.timesteps for result in recovered.results] == [100, 200, 300, 400, 500]
    assert (diverged.status, diverged.cause) == ("failed", "FloatingPointError: the loss is NaN")
    assert [result.timesteps for result in diverged.results] == [100]
    assert (unborn.status, unborn.cause) == ("failed", "ValueError: no such environment")


@pytest.mark.filterwarnings("error:Trials will be ranked")
def test_a_function_under_tuner(tmp_path):
    def train(config):
        for accuracy in (0.5, config["x"]):
            tune.report({"accuracy": accuracy})

    tune.Tuner(
        train,
        param_space={"x": 0.75, "make": dict},
        tune_config=tune.TuneConfig(metric="accuracy", mode="min"),
        run_config=tune.RunConfig(
            storage_path=str(tmp_path), callbacks=[JournalCallback(tmp_path / "out")], verbose=0
        ),
    ).fit()

    sweep = read_journal(tmp_path / "out")
    assert (sweep.metric, sweep.mode, sweep.mutates) == ("accuracy", "min", False)
    best = best_trial(sweep)
    assert (best.stop_reason, best.last("accuracy")) == ("completed", 0.75)
    assert [result.timesteps for result in best.results] == [1, 2]
    assert best.config == {"x": 0.75, "make": "<builtins.dict>"}


@pytest.mark.parametrize("reason", ["time budget spent", "sweep's stop condition"])
def test_trials_that_stop_with_the_whole_sweep_are_finished(tmp_path, reason):
    class Spend(TimeoutStopper):
        def __call__(self, trial_id, result):
            self._budget = 0

    class Enough(tune.Stopper):
        heard = False

        def __call__(self, trial_id, result):
            self.heard = True

        def stop_all(self):
            return self.heard

    stop = [Spend(3600) if "time" in reason else Enough(), MaximumIterationStopper(1000)]
    seen = []

    class Peek(tune.Callback):
        def on_trial_result(self, **info):
            seen.append(pickle.loads(pickle.dumps(journal)))

    journal = JournalCallback()
    run(tmp_path, {"lr": 1.0}, [journal, Peek()], stop=stop)

    (trial,) = read_journal(tmp_path / "sweep").trials.values()
    assert (trial.status, trial.stop_reason) == ("finished", reason)
    assert isinstance(seen[0], JournalCallback)


def test_callbacks_that_disagree_are_refused(tmp_path):
    callbacks = [JournalCallback(metric="score"), JournalCallback(metric="loss")]
    with pytest.raises(ConfigError, match=r"metric: .* 'loss' and 'score'"):
        run(tmp_path, {"lr": 1.0}, callbacks)
    with pytest.raises(ConfigError, match="mode"):
        JournalCallback(mode="up")
    with pytest.raises(ConfigError, match="local path"):
        JournalCallback("s3://bucket/sweep")
