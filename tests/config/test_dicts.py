import json
import math
from pathlib import Path

import numpy as np
import pytest

from tune_rl import ConfigError
from tune_rl.config.dicts import nest, restore_keys, to_json


def test_any_config_becomes_json_that_is_the_same_in_every_process():
    config = {1: np.float32(0.5), "a": (np.arange(2), {"y", "x"}), "f": json.loads, "o": object()}
    assert to_json(config | {"p": Path("a/b"), "t": np.True_}) == {
        "<key 1>": 0.5,
        "a": [[0, 1], ["x", "y"]],
        "f": "<json.loads>",
        "o": "<builtins.object>",
        "p": "a/b",
        "t": True,
    }


def test_keys_of_any_plain_type_survive_json_however_often_they_are_written():
    table = {0: "a", "0": "b", np.int64(-2): "c", 0.5: "d", True: "e", None: "f", (1, "x"): "g"}
    data = {"tables": [table], "<key of mine>": 1}
    assert restore_keys(json.loads(json.dumps(to_json(to_json(data))))) == data


def test_strict_json_and_objects_of_the_callers_choice():
    assert to_json({"a": [math.nan, -np.inf, 1.5]}, allow_nan=False) == {"a": [None, None, 1.5]}
    converted = to_json({"a": {"b": range(2)}}, default=lambda key, value: (key, *value))
    assert converted == {"a": {"b": ["a.b", 0, 1]}}


def test_a_dotted_key_applies_on_top_unless_that_is_an_error():
    dotted = {"a.b": 1, "a": {"b": 2, "c.d": 3, "env_config": {"e.f": 4}}}
    assert nest(dotted) == {"a": {"b": 1, "c.d": 3, "env_config": {"e.f": 4}}}
    with pytest.raises(ConfigError, match=r"config\.a\.b: duplicate key"):
        nest(dotted, strict=True, prefix="config.")
    del dotted["a.b"]
    assert nest(dotted, strict=True) == {"a": {"b": 2, "c": {"d": 3}, "env_config": {"e.f": 4}}}
    with pytest.raises(ConfigError, match=r"a\.b: a is 1, which has no keys"):
        nest({"a": 1, "a.b": 2})
    with pytest.raises(ConfigError, match="nested deeper"):
        nest({"a." * 5000: 1})
