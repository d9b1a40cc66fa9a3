import math
import random

import numpy as np

from tune_rl.tracking import flatten_result
from tune_rl.tracking.keys import legal_key


def test_flatten_result_keeps_the_finite_numbers():
    result = {
        "score": np.float32(1.5),
        "timesteps_total": np.int64(7),
        "info": {"learner": {"default_policy": {"cur_lr": 0.1}}, "backend": "torch"},
        "episode_reward_mean": math.nan,
        "worst": -math.inf,
        "hist_stats": {"episode_reward": [1.0]},
        "config": {"lr": 0.1},
        "pid": 1,
        "timestamp": 2,
        "done": False,
    }
    flat = flatten_result(result)
    assert flat == {"score": 1.5, "timesteps_total": 7, "info/learner/default_policy/cur_lr": 0.1}
    assert {type(value) for value in flat.values()} == {float}


def test_any_keys_become_legal_and_stay_apart():
    from mlflow.utils.validation import _validate_metric

    rng = random.Random(0)
    keys = {
        "".join(rng.choices(alphabet, k=rng.randint(shortest, longest)))
        for alphabet, shortest, longest in [("./_ a#@:\n\\é玩", 0, 5), ("abcdefgh/", 245, 255)]
        for _ in range(1000)
    }
    legal = {legal_key(key) for key in keys}
    assert len(legal) == len(keys)
    for key in legal:
        _validate_metric(key, 1.0, 0, 0)
        assert not key.startswith("_")
