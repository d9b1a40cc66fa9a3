"""A folder from before A2C's defaults changed. It stands for a user's, and is never rewritten."""

import shutil
from pathlib import Path

from tune_rl import A2CTrainer, load_sweep
from tune_rl.checkpoint import read_manifest
from tune_rl.records.reader import read_journal
from tune_rl.sweep import resume_sweep

FOLDER = Path(__file__).parent / "format_2" / "a2c"
FORMER = {"lr": 1e-3, "train_batch_size": 128, "standardize_fields": []}


def test_a_sweep_opens_and_goes_on_with_the_defaults_that_it_began_with(local_ray, tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "sweep")
    assert not FORMER.items() <= A2CTrainer.config_class.defaults().items()
    assert FORMER.items() <= load_sweep(folder).best_config.items()

    resume_sweep(folder, trials=2, progress=False)
    for trial in read_journal(folder).trials.values():
        trained = read_manifest(trial.checkpoints[-1].location)["config"]
        assert FORMER.items() <= trained.items()
        assert trained["reward_filter"] == "MeanStdFilter"  # not the first revision's
    assert list(read_journal(folder).trials) == ["t000", "t001"]
    assert FORMER.items() <= load_sweep(folder).best_config.items()
