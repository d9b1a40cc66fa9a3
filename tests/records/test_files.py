from tune_rl.config.dicts import restore_keys
from tune_rl.config.ranges import Range
from tune_rl.records.files import SWEEP_FILE, read_saved, saved_ranges, write_json


def test_a_saved_sweep_keeps_its_tables_and_joins_the_ranges_of_its_algorithms(tmp_path):
    settings = {"config": {"env_config": {"prizes": {1: 5}}}, "space": None}
    searches = {
        "ppo": {"space": {"lr": {"loguniform": [1e-4, 1e-3]}, "shape": {"choice": ["a", "b"]}}},
        "dqn": {"space": {"lr": {"loguniform": [3e-4, 1e-2]}, "shape": {"choice": ["b", "c"]}}},
    }
    saved = {"format": 2, "id": "x", "settings": settings, "extensions": {}, "searches": searches}
    write_json(tmp_path / SWEEP_FILE, saved)
    assert restore_keys(read_saved(tmp_path)).items() >= saved.items()
    assert saved_ranges(tmp_path) == {
        "lr": Range("loguniform", (1e-4, 1e-2)),
        "shape": Range("choice", ("a", "b", "c")),
    }
