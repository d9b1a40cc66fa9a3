"""What a strategy can ask of a real sweep beside new runs, and what its checkpoints then hold."""

import json
from dataclasses import replace

import pytest

from tests.sweep.small import small_sweep
from tune_rl import ConfigWarning, run_sweep
from tune_rl.checkpoint.format import load_manifest
from tune_rl.records.history import Trial
from tune_rl.records.reader import read_journal
from tune_rl.records.roles import Role
from tune_rl.search.strategy.base import Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.sweep import explain_sweep, extend_sweep
from tune_rl.sweep.file.plan import Plan

pytestmark = pytest.mark.usefixtures("local_ray")


class PausesAndForks(Strategy):
    """Pauses a run at 200 steps. A fork goes on from there at another rate, and then it does."""

    def _plan(self):
        yield (first := Trial("first", Role("first", "dqn", {"lr": 1e-3}, steps=400)))
        yield from self._wait("search")
        self.status_between = first.status
        yield Trial("fork", Role("fork", "dqn", {"lr": 5e-4}, steps=400, parent=("first", 200)))
        first.role = replace(first.role, values={"lr": 2e-4}, round=1)
        yield first

    def decide(self, trial):
        is_due = trial.id == "first" and trial.timesteps == 200 and not trial.role.round
        return "pause" if is_due else "continue"


def test_a_paused_run_and_its_fork_go_on_from_its_checkpoint_with_new_values(tmp_path, monkeypatch):
    made = []

    def strategy(plan, sweep, deadline):
        made.append(PausesAndForks(sweep, plan.setup, Budget()))
        return made[-1]

    monkeypatch.setattr(Plan, "strategy", strategy)
    run_sweep(small_sweep(), tmp_path, progress=False)
    trials = read_journal(tmp_path).trials
    assert made[0].status_between == "paused"
    for name, rate in (("first", 2e-4), ("fork", 5e-4)):
        trial = trials[name]
        assert (trial.status, trial.timesteps) == ("finished", 400)
        rates = [(step, config["lr"]) for step, config in trial.config_history()]
        assert rates == [(0, 1e-3), (200, rate)]
        assert trial.last("info/learner/default_policy/learner_stats/cur_lr") == pytest.approx(rate)
    assert sum(trial.steps_spent - trial.evaluation_steps for trial in trials.values()) == 600


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"config": {"evaluation_interval": 3}},
        {"config": {"evaluation_interval": 5}, "stop": {"iterations": 3}},
        {"config": {"evaluation_schedule": [[100, 40]], "evaluation_duration": 10}},
        {"config": {"evaluation_interval": 3}, "checkpoint_interval": 100},
    ],
)
def test_the_last_policy_is_evaluated_and_best_holds_weights_that_were(changes, tmp_path):
    summary = run_sweep(small_sweep(trials=1, **changes), tmp_path, progress=False)
    [trial] = read_journal(tmp_path).trials.values()
    measured = {each.step: each.mean for each in trial.measurements("score")}
    assert trial.timesteps in measured
    assert len(measured) < len(trial.results)
    assert load_manifest(tmp_path / "best")["counters"]["timesteps_total"] in measured
    assert "final_evaluation" not in summary["recommendation"]["config"]
    assert "final_evaluation" not in json.loads((tmp_path / "best_config.json").read_text())


def with_replay(folder):
    return sorted({file.parent.parent.name for file in folder.glob("trials/*/*/*replay*")})


@pytest.mark.slow
def test_a_finished_sweep_keeps_only_the_replays_that_extend_reads(tmp_path):
    summary = run_sweep(small_sweep(trials=5), tmp_path, progress=False)
    best = sorted(trial["id"] for trial in summary["trials"][:3])
    assert with_replay(tmp_path) == best
    assert len({file.parent for file in tmp_path.glob("trials/*/*/*replay*")}) == 3

    explain_sweep(tmp_path, keys="lr_schedule", budget=5, progress=False)
    assert with_replay(tmp_path) == best
    with pytest.warns(ConfigWarning, match="goes on with an empty replay") as said:
        extend_sweep(tmp_path, 500, top=4, progress=False)
    assert len(said) == 1
