import json
import pickle
from pathlib import Path

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.stopper import MaximumIterationStopper

from tests.tracking.toys import run
from tune_rl.errors import ConfigError
from tune_rl.records.reader import read_journal
from tune_rl.records.summary import best_checkpoint, best_trial
from tune_rl.tracking import JournalCallback

pytestmark = pytest.mark.usefixtures("local_ray")


def test_tells_the_ways_of_stopping_apart(tmp_path):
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
        [JournalCallback(), JournalCallback()],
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
        ("finished", "reached timesteps_total 400", 4),
        ("pruned", "stopped early by the scheduler", 1),
        ("finished", "completed", 2),
        ("finished", "good enough", 3),
        ("finished", "stop condition met", 3),
    ]
    best = best_trial(sweep)
    assert (best.config["case"], best.searched) == ({"lr": 8.0}, ["case"])
    assert json.loads((best_checkpoint(sweep, best).path / "state.json").read_text()) == [24, 300]
    assert not {"pid", "timestamp", "done"} & set(best.results[0].metrics)


@pytest.mark.parametrize("synch", [False, True])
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


def test_a_function_under_tuner(tmp_path):
    def train(config):
        for accuracy in (0.5, config["x"]):
            tune.report({"accuracy": accuracy})

    tune.Tuner(
        train,
        param_space={"x": 0.75, "make": dict},
        tune_config=tune.TuneConfig(metric="accuracy", mode="max"),
        run_config=tune.RunConfig(
            storage_path=str(tmp_path), callbacks=[JournalCallback(tmp_path / "out")], verbose=0
        ),
    ).fit()

    best = best_trial(read_journal(tmp_path / "out"))
    assert (best.stop_reason, best.last("accuracy")) == ("completed", 0.75)
    assert [result.timesteps for result in best.results] == [1, 2]
    assert best.config == {"x": 0.75, "make": "builtins.dict"}


def test_a_spent_time_budget_finishes_the_trials_and_tunes_state_holds_no_watcher(tmp_path):
    class Spend(tune.stopper.TimeoutStopper):
        def __call__(self, trial_id, result):
            self._budget = 0

    stop = tune.stopper.CombinedStopper(Spend(3600), MaximumIterationStopper(1000))
    seen = []

    class Peek(tune.Callback):
        def on_trial_result(self, **info):
            seen.append(pickle.loads(pickle.dumps(journal)))

    journal = JournalCallback()
    run(tmp_path, {"lr": 1.0}, [journal, Peek()], stop=stop)

    (trial,) = read_journal(tmp_path / "sweep").trials.values()
    assert (trial.status, trial.stop_reason) == ("finished", "time budget spent")
    assert isinstance(seen[0], JournalCallback)
    (state,) = Path(tmp_path / "sweep").glob("experiment_state-*.json")
    saved = json.loads(state.read_text())["runner_data"]["_stopper"]["value"]
    assert b"CombinedStopper" in bytes.fromhex(saved)
    assert b"_WatchedStopper" not in bytes.fromhex(saved)


def test_callbacks_that_disagree_are_refused(tmp_path):
    callbacks = [JournalCallback(metric="score"), JournalCallback(metric="loss")]
    with pytest.raises(ConfigError, match=r"metric: .* 'loss' and 'score'"):
        run(tmp_path, {"lr": 1.0}, callbacks)
    with pytest.raises(ConfigError, match="mode"):
        JournalCallback(mode="up")
    with pytest.raises(ConfigError, match="local path"):
        JournalCallback("s3://bucket/sweep")
