"""Writes journals without Ray, as Tune would have."""

from tune_rl.records.journal import JournalWriter
from tune_rl.records.reader import read_journal
from tune_rl.records.recommendation import Recommendation
from tune_rl.records.roles import Role
from tune_rl.records.summary import config_with_history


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


def write_confirmation(folder, seeds=3):
    """As `confirm` does, with those seeds that are missing: `b` beats the default."""
    sweep, driver = read_journal(folder), Driver(folder)
    for name, first in {"b": 7.0, "default": 2.0}.items():
        for seed in range(1, seeds + 1):
            if (trial := f"{name}-seed{seed}") not in sweep.trials:
                role = Role(name, "ppo", stage="confirm", seed=seed, repeat=seed, look=1)
                driver.start(trial, {"seed": seed}, searched=[], role=role.to_dict())
                driver.train(trial, first + seed - 1)
                driver.end(trial)
    scores = [7.0 + seed for seed in range(seeds)]
    found = Recommendation(
        "b",
        "ppo",
        config_with_history(sweep.trials["b"]),
        sum(scores) / seeds,
        scores,
        [7.0, scores[-1]],
    )
    found.confidence, found.verdict, found.text = 0.75, "better", f"Use b, going by {seeds} seeds."
    driver.journal.recommend(found.to_dict(), ["b", "default"], look=1)
    driver.close()


_ticks = iter(range(10**9))


def _tick():
    """No two iterations take exactly as long."""
    return next(_ticks) * 1e-6
