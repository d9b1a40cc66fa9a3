"""Writes journals without Ray, as Tune would have."""

import json

from tune_rl.records.journal import JournalWriter


class Driver:
    """One driver process of a sweep whose iterations take 100 steps."""

    def __init__(self, folder, name="demo", **options):
        self.journal = JournalWriter(folder, name, **options)
        self.folder = self.journal.folder
        self.latest = {}

    def start(self, trial, config=None, origin=None, **options):
        """`origin` is what `save` returned."""
        path, saved_at = origin or (None, None)
        self.latest[trial] = saved_at or {"training_iteration": 0, "time_total_s": 0.0}
        config = {"lr": 0.1} if config is None else config
        options.setdefault("searched", ["lr"])
        self.journal.start(trial, config, checkpoint=path, saved_at=saved_at, **options)

    def train(self, trial, *scores, **more):
        for score in scores:
            iteration = self.latest[trial]["training_iteration"] + 1
            self.latest[trial] = {
                "trial_id": trial,
                "score": score,
                "training_iteration": iteration,
                "timesteps_total": 100 * iteration,
                "time_total_s": self.latest[trial]["time_total_s"] + 1 + _tick(),
                "pid": 7,
                "timestamp": 1,
                **more,
            }
            self.journal.result(trial, self.latest[trial])

    def save(self, trial):
        result = self.latest[trial]
        path = self.folder / "trials" / trial / f"checkpoint_{result['training_iteration']}"
        path.mkdir(parents=True, exist_ok=True)
        (path / "weights.txt").write_text(str(result["score"]))
        self.journal.checkpoint(trial, path)
        return path, result

    def end(self, trial, status="finished", reason="reached its budget", error=None):
        self.journal.end(trial, status, reason, error)

    def run(self, trial, *scores, status="finished", config=None, **more):
        self.start(trial, config)
        self.train(trial, *scores, **more)
        self.end(trial, status)

    def close(self):
        self.journal.close()


def write_confirmation(folder, iqm=8.0):
    """As `confirm` leaves it: `b` beats the default."""
    best = {"id": "b", "iqm": iqm, "interval": [7.0, 9.0], "values": [7.0, 9.0, None]}
    default = {"id": "default", "iqm": 3.0, "interval": [2.0, 4.0], "values": [2.0, 4.0, 3.0]}
    configs = [
        best | {"probability_of_beating_default": 0.9, "tied_with_best": True},
        default | {"probability_of_beating_default": None, "tied_with_best": False},
    ]
    confirmation = {"metric": "score", "seeds": [1, 2, 3], "configs": configs}
    (folder / "confirm.json").write_text(json.dumps(confirmation))


_ticks = iter(range(10**9))


def _tick():
    """No two iterations take exactly as long."""
    return next(_ticks) * 1e-6
