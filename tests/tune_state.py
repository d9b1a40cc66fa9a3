"""For tests that kill a `tune.run` and resume it."""

import json
from pathlib import Path


def has_whole_state(trial):
    """Whether Tune could resume from what is in the experiment's folder now.

    A thread copies Tune's state there, and may read it while the driver writes it again. The copy
    is then cut short until the next one, and a resume would start the experiment over.
    """
    trial.storage.syncer.wait()
    states = sorted(Path(trial.storage.experiment_fs_path).glob("experiment_state*.json"))
    try:
        return bool(states and json.loads(states[-1].read_text()))
    except json.JSONDecodeError:
        return False
