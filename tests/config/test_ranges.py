import numpy as np
import pytest

from tune_rl import ConfigError
from tune_rl.config.ranges import Range

IN_STEPS = [
    ("quniform", [0.1, 0.4, 0.1], [0.1, 0.2, 0.3, 0.4]),
    ("quniform", [-0.25, 0.12, 0.1], [-0.2, -0.1, 0.0, 0.1]),
    ("qrandint", [100, 320, 64], [128, 192, 256, 320]),
    ("qloguniform", [1e-4, 4e-4, 1e-4], [1e-4, 2e-4, 3e-4, 4e-4]),
    ("qlograndint", [32, 128, 32], [32, 64, 96, 128]),
]


@pytest.mark.parametrize(("kind", "given", "grid"), IN_STEPS)
def test_a_quantised_range_holds_the_multiples_of_its_step(kind, given, grid):
    span = Range.parse("key", kind, given)
    values = [span.at(position) for position in (np.arange(400) + 0.5) / 400]
    assert sorted(set(values)) == grid
    assert {type(value) for value in values} == {type(grid[0])}
    assert span.is_log or [values.count(value) for value in grid] == [100] * 4
    assert span.extremes == (grid[0], grid[-1])
    assert [span.at(span.position(value)) for value in grid] == grid
    assert Range.from_dicts({"key": span.to_dict()}) == {"key": span}


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        ("quniform", [0, 1], "takes low, high and a step"),
        ("quniform", [0, 1, 0], "the step must be a number above 0, not 0"),
        ("qrandint", [0, 9, 0.5], "the step must be a whole number"),
        ("qrandint", [65, 130, 64], "under two multiples of 64"),
        ("qloguniform", [0, 1, 0.1], "must start above 0"),
    ],
)
def test_a_bad_quantised_range_names_its_fault(kind, given, cause):
    with pytest.raises(ConfigError, match=f"^key: .*{cause}"):
        Range.parse("key", kind, given)


def test_a_repeated_option_is_shown_once():
    assert str(Range("choice", ([64], [64], [128]))) == "choice of [64] (2 times), [128]"
