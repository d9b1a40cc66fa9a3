from pathlib import Path

import pytest
from ray import tune

from tests.search.toys import Recorder, run_toy
from tests.trainers import small
from tune_rl import ConfigError, PPOTrainer
from tune_rl.config import PPOConfig
from tune_rl.policies import PPOPolicy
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


class PullConfig(PPOConfig):
    pull: float = 0.0
    frozen: float = 0.0
    mutable_keys = ("pull",)


class PullPolicy(PPOPolicy):
    def loss(self, batch):
        loss, stats = super().loss(batch)
        return loss, stats | {"pull": loss.new_tensor(self.config.pull)}


class PullTrainer(PPOTrainer):
    config_class, policy_class = PullConfig, PullPolicy


def run_pull(folder, space, **options):
    """Each trial needs both cores, so they take turns and neither ends before the other began."""
    return tune.run(
        PullTrainer,
        config=small("ppo", pull=tune.grid_search([1, 3]), num_cpus_for_driver=2),
        scheduler=pbt(space, interval=64, resample_probability=0, seed=0),
        storage_path=str(folder),
        name="pull",
        reuse_actors=True,
        verbose=0,
        **options,
    )


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"frozen": tune.uniform(0, 1)}, "frozen: cannot change"),
        ({"frozen": [0.1, 0.2]}, "frozen: cannot change"),
        ({"pul": tune.uniform(0, 1)}, "pul: unknown key"),
    ],
)
def test_an_own_key_that_cannot_change_is_refused_before_training(
    local_ray, tmp_path, space, message
):
    recorder = Recorder()
    with pytest.raises(ConfigError, match=message):
        run_pull(tmp_path, space, callbacks=[recorder], stop={"training_iteration": 1})
    assert not recorder.started_with


@pytest.mark.slow
def test_an_own_key_is_mutated_and_the_loss_uses_it(local_ray, tmp_path):
    applied = "info/learner/default_policy/learner_stats/pull"
    run_pull(
        tmp_path,
        {"pull": tune.uniform(0, 5)},
        metric=applied,
        mode="min",
        stop={"timesteps_total": 6 * 64},
        callbacks=[JournalCallback()],
    )
    results = [r for t in read_journal(tmp_path / "pull").trials.values() for r in t.results]
    first = min((result for result in results if result.exploit), key=lambda r: r.offset)
    assert first.config["pull"] in (pytest.approx(0.5), pytest.approx(1.5))
    assert [r.value(applied) for r in results] == pytest.approx([r.config["pull"] for r in results])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*num_to_keep")  # Ray gives it once a process
def test_frequent_exploits_finish_with_one_kept_checkpoint(local_ray, tmp_path):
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
@pytest.mark.filterwarnings("ignore:.*num_to_keep")  # Ray gives it once a process
def test_exploits_go_from_measurement_to_measurement(local_ray, tmp_path):
    """Most checkpoints hold weights that were never scored, and would push the others out."""
    run_toy(
        tmp_path,
        START | {"evaluated_every": 300},
        scheduler=pbt(SPACE, interval=200, quantile_fraction=0.5),
        stop={"timesteps_total": 1800},
        checkpoint_config=tune.CheckpointConfig(num_to_keep=1, checkpoint_frequency=1),
        callbacks=[JournalCallback()],
    )
    trials = read_journal(tmp_path / "toy").trials.values()
    assert [trial.status for trial in trials] == ["finished"] * 4
    exploits = [exploit for trial in trials for exploit in trial.exploits]
    assert len(exploits) >= 2
    assert {exploit.timesteps % 300 for exploit in exploits} == {0}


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
