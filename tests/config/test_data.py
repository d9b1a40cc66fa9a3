import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tune_rl import ConfigError
from tune_rl.config.data import STORED, config_with_data, pack, stored_for, unpack
from tune_rl.config.dicts import restore_keys, to_json

DAYS = pd.DatetimeIndex(["2020-01-01", "2020-01-03"], tz="UTC", name="day")
VALUES = [
    (1, [2, (3,)], {"a": {4}}),
    {1, "a", (2, 3)},
    frozenset({1}),
    {0: (1,), (1, 2): None, "x": [()]},
    {datetime.date(2020, 1, 2): 1.5, frozenset({1}): b"\xff"},
    range(1, 9, 2),
    Path("a/b"),
    datetime.datetime(2020, 1, 2, 3),
    DAYS[0],
    np.datetime64("2020-01-02"),
    np.float32([[0.1, np.nan], [np.inf, 2]]),
    np.zeros((0, 3), np.int8),
    np.array(["a", "bc"]),
    np.array([(1,), None], object),
    np.arange(1000, dtype=np.uint16).reshape(10, 100).T,
    np.array([(1, 2.5)], [("n", "i4"), ("x", "f8")]),
    pd.Series([1.5, 2], DAYS, name=3),
    pd.DataFrame({"close": np.float32([2, 6]), 1: ["a", "b"], "k": pd.Categorical([1, 2])}, DAYS),
    pd.DataFrame(
        np.eye(2), columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["x", "y"])
    ),
]


def through_json(config):
    return restore_keys(json.loads(json.dumps(to_json(pack(config)))))


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_data_comes_back_from_json_as_it_was_however_often_it_is_written(value):
    saved = through_json(through_json({"env_config": {"data": value}}))
    found = unpack(saved["env_config"], "env_config")["data"]
    assert type(found) is type(value)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(found, value)
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(found, value)
    elif isinstance(value, np.ndarray):
        np.testing.assert_array_equal(found, value, strict=True)
    else:
        assert found == value


def test_only_the_users_own_data_is_packed():
    sweep = {
        "config": {"model": {"fcnet_hiddens": (8,)}, "env_config.size": (1, 2)},
        "wrappers": ({"ResizeObservation": {"shape": (1, 2)}},),
        "space": {"env_config.a": {"uniform": (1, 2)}, "env_config.b": {"choice": [(1, 2)]}},
    }
    packed = "<tuple [1, 2]>"
    assert through_json(sweep) == {
        "config": {"model": {"fcnet_hiddens": [8]}, "env_config.size": packed},
        "wrappers": [{"ResizeObservation": {"shape": packed}}],
        "space": {"env_config.a": {"uniform": [1, 2]}, "env_config.b": {"choice": [packed]}},
    }


def test_an_object_with_no_text_form_leaves_its_name():
    data = {"a": (len, 1), "b": pd.DataFrame({"mixed": [1, "a"]}), "c": "<pad [1]>"}
    saved = unpack(through_json({"env_config": data})["env_config"], "env_config")
    assert (saved["a"], saved["c"]) == (["<builtins.len>", 1], "<pad [1]>")
    assert saved["b"].endswith("DataFrame>")


def test_bulk_is_kept_beside_the_config_and_missed_by_name(monkeypatch):
    saved = config_with_data({"env_config": {"prices": np.arange(9999.0)}})
    assert len(json.dumps(saved["config"])) < 100
    with pytest.raises(ConfigError, match=r"^env_config\.prices: <stored ndarray .* itself"):
        unpack(saved["config"]["env_config"], "env_config")
    monkeypatch.setitem(STORED, *next(iter(saved["data"].items())))
    assert stored_for(saved["config"]) == saved["data"]
    assert unpack(saved["config"]["env_config"], "env_config")["prices"][-1] == 9998
