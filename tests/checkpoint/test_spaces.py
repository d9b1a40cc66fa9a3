import numpy as np
from gymnasium import spaces

from tune_rl.checkpoint.spaces import space_from_json


def test_an_open_integer_bound_as_format_1_has_always_stored_it():
    stored = {"type": "Box", "shape": [2], "dtype": "int64", "low": ["0.0"]}
    space = space_from_json(stored | {"high": ["9.223372036854776e+18"]})
    assert space == spaces.Box(0, np.inf, (2,), np.int64)
