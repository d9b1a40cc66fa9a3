import json
import subprocess
import sys

import pytest

from tests.sweep.small import small_sweep
from tune_rl import load_policy
from tune_rl.records.reader import read_journal

DECAY = """
from tune_rl import Trainer
from tune_rl.config import DQNConfig
from tune_rl.optimizers import SyncReplayOptimizer
from tune_rl.policies import QPolicy

class DecayConfig(DQNConfig):
    weight_decay: float = 1e-4

class DecayPolicy(QPolicy):
    def loss(self, batch):
        loss, stats = super().loss(batch)
        penalty = self.config.weight_decay * sum(w.square().sum() for w in self.model.parameters())
        return loss + penalty, stats | {"penalty": penalty}

class DecayTrainer(Trainer):
    config_class, policy_class, optimizer_class = DecayConfig, DecayPolicy, SyncReplayOptimizer
"""


@pytest.mark.slow
def test_a_users_trainer_runs_from_a_file_resumes_confirms_and_loads(local_ray, tmp_path):
    import ray

    def command(*words):
        address = ["--address", ray.get_runtime_context().gcs_address]
        subprocess.run([sys.executable, "-m", "tune_rl.cli", *words, *address], check=True)

    (tmp_path / "decay.py").write_text(DECAY)
    sweep = small_sweep(algorithm="decay:DecayTrainer", trials=1, timesteps=200)
    sweep["space"] = {"weight_decay": {"loguniform": [1e-5, 1e-3]}}
    sweep["config"]["env_config"] = {"payouts": {0: "whole"}}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep).replace('"0":', "0:"))
    out = tmp_path / "out"
    command("run", tmp_path / "sweep.yaml", "--out", out)
    command("resume", out, "--trials", "2")
    command("confirm", out, "--top", "1", "--seeds", "2")

    penalty = "info/learner/default_policy/learner_stats/penalty"
    for folder, count in ((out, 6),):
        trials = read_journal(folder).trials.values()
        assert [trial.last(penalty) > 0 for trial in trials] == [True] * count
    assert load_policy(out / "best").compute_single_action([0, 0, 0, 0]) in (0, 1)
