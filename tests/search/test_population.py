from pathlib import Path

import pytest
from ray import tune

from tests.search.toys import Recorder, run_toy
from tune_rl import ConfigError
from tune_rl.records.reader import read_journal
from tune_rl.search import lr_schedule_space, pb2, pbt
from tune_rl.tracking import JournalCallback

SPACE = {"lr": tune.loguniform(0.01, 1)}
START = {"lr": tune.grid_search([0.01, 0.02, 0.04, 0.5])}


@pytest.mark.parametrize("scheduler", [pbt, pb2])
@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({**SPACE, "num_workers": tune.randint(1, 4)}, "num_workers: cannot change"),
        (
            {**SPACE, "model": {"fcnet_hiddens": tune.choice([[8], [16]])}},
            "model.fcnet_hiddens: cannot change",
        ),
        ({**SPACE, "lr_schedule": [[0, 1], [9, 0]]}, "lr: .* no effect"),
        ({"lr_schedule": [[0, tune.uniform(0, 1)]]}, "lr_schedule: a range inside a list"),
        ({"lr": tune.randn()}, "lr: use tune.uniform"),
        ({"lr": 0.1}, "space: "),
    ],
)
def test_a_key_that_cannot_be_mutated_is_refused_at_once(scheduler, space, message):
    with pytest.raises(ConfigError, match=message):
        scheduler(space, interval=100)


def test_pb2_needs_a_numeric_range():
    space = lr_schedule_space(1000, peak=1e-3, warmup_fraction=0, final_scale=0.1)
    pbt(space, interval=100)
    with pytest.raises(ConfigError, match="only numeric ranges"):
        pb2(space, interval=100)


def test_frequent_exploits_finish_with_one_kept_checkpoint(local_ray, tmp_path):
    with pytest.warns(UserWarning, match="num_to_keep"):
        analysis = run_toy(
            tmp_path,
            START,
            scheduler=pbt(SPACE, interval=100, quantile_fraction=0.5),
            stop={"timesteps_total": 1500},
            checkpoint_config=tune.CheckpointConfig(num_to_keep=1, checkpoint_frequency=1),
            callbacks=[JournalCallback()],
        )
    trials = read_journal(tmp_path / "toy").trials.values()
    assert [trial.status for trial in trials] == ["finished"] * 4
    assert sum(len(trial.exploits) for trial in trials) >= 5
    for trial in trials:
        # The score is the sum of the rates along the line of donors, so each restore was exact.
        rates = [result.metrics["lr"] for result in trial.lineage()]
        assert trial.last("score") == pytest.approx(sum(rates))
        assert all(0.01 <= rate <= 1 for rate in rates)
        assert trial.last("score") > 15 * 0.04
    for trial in analysis.trials:  # lent checkpoints are deleted too, later
        assert len(list(Path(trial.path).glob("checkpoint_*"))) < 8


@pytest.mark.slow
def test_pb2_samples_missing_keys_and_inherits_choices(local_ray, tmp_path):
    space = lr_schedule_space(1000, peak=(0.01, 1), warmup_fraction=0, final_scale=0.5)
    run_toy(
        tmp_path,
        {},
        num_samples=4,
        scheduler=pb2(space, interval=100, seed=0),
        stop={"timesteps_total": 800},
        callbacks=[JournalCallback()],
    )
    trials = read_journal(tmp_path / "toy").trials.values()
    exploits = [exploit for trial in trials for exploit in trial.exploits]
    assert len({trial.initial_config["lr"] for trial in trials}) == 4
    assert any(exploit.config["lr"] != exploit.source.config["lr"] for exploit in exploits)
    for exploit in exploits:
        assert 0.01 <= exploit.config["lr"] <= 1
        assert exploit.config["lr_schedule"] == exploit.source.config["lr_schedule"]


@pytest.mark.slow
def test_mutations_and_exploits_survive_a_resume_of_tune_run(local_ray, tmp_path):
    def run(recorder, **options):
        return run_toy(
            tmp_path,
            START | {"hook": len},  # with a callable in the config, Tune undoes mutations
            scheduler=pbt(SPACE, interval=200),
            stop={"timesteps_total": 3000},
            callbacks=[recorder],
            **options,
        )

    starting = {0.01, 0.02, 0.04, 0.5}
    stopped = run(Recorder(lambda trials: any(t.config["lr"] not in starting for t in trials)))
    rates = {trial.trial_id: trial.config["lr"] for trial in stopped.trials}
    assert set(rates.values()) != starting

    resumed = Recorder()
    analysis = run(resumed, resume=True)
    assert {name: config["lr"] for name, config in resumed.started_with.items()} == rates
    assert {trial.config["lr"] for trial in analysis.trials} != set(rates.values())
    assert all(trial.last_result["timesteps_total"] == 3000 for trial in analysis.trials)
