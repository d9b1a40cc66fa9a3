import pytest
import ray
from ray import tune

from tests.search.toys import Toy
from tune_rl.search.adapters.trial_source import Start, TrialSource


@pytest.mark.slow
def test_no_more_trials_are_made_than_the_gpus_hold(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNE_MAX_PENDING_TRIALS_PG", "100")  # as in a sweep

    class Watcher(tune.Callback):
        most = 0

        def on_step_end(self, iteration, trials, **info):
            self.most = max(self.most, sum(not trial.is_finished() for trial in trials))

    ray.shutdown()
    ray.init(address="local", num_cpus=4, num_gpus=1, include_dashboard=False)
    try:
        tune.run(
            tune.with_resources(Toy, {"CPU": 1, "GPU": 1}),
            search_alg=TrialSource(Start(f"t{number}", {"lr": 1}) for number in range(3)),
            stop={"training_iteration": 3},
            callbacks=[watcher := Watcher()],
            reuse_actors=True,
            storage_path=str(tmp_path),
            verbose=0,
        )
    finally:
        ray.shutdown()
    assert watcher.most == 1
