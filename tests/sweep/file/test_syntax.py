import pytest

from tune_rl import ConfigError
from tune_rl.sweep.file.syntax import read_data


@pytest.fixture
def read(tmp_path):
    def read(content, name="sweep.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name)

    return read


def test_merges_mean_what_yaml_says(read):
    text = """
        icy: &icy {grip: 0.1, laps: 2}
        dry: &dry {<<: *icy, grip: 0.9, cars: 8}
        race: {<<: [*icy, *dry], laps: 5}
    """
    assert read(text)["race"] == {"grip": 0.1, "cars": 8, "laps": 5}
    assert read("{<<: {a: 1, b: 1}, <<: {b: 2}}") == {"a": 1, "b": 2}


def test_keys_keep_their_type_in_the_users_tables_only(read):
    table = "{1: a, '1': b, 0.5: c, false: d, null: e, on: f}"
    typed = {1: "a", "1": "b", 0.5: "c", False: "d", None: "e", "on": "f"}
    assert read(f"config.env_config: {table}") == {"config.env_config": typed}
    assert read(f"custom_model_config: {{t: [{table}]}}") == {"custom_model_config": {"t": [typed]}}
    assert read("policy_mapping: {0: a, true: b}") == {"policy_mapping": {"0": "a", "true": "b"}}


def test_only_decimal_numbers_are_numbers(read):
    assert read("[1e-4, 010, 1_000, 0x10, 1:30, 2020-01-01, '5', TRUE, ~]") == [
        *(1e-4, 10, 1000, "0x10", "1:30", "2020-01-01", "5", True, None)
    ]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("env_config: {1: a, 1.0: b}", "a.yaml", "env_config.1.0: duplicate key on line 1"),
        ("a: {<<: 5}", "a.yaml", "line 1 .* mapping"),
        ("a: !!str 5", "a.yaml", "tag .* is not allowed"),
        ("a: !!float 3e-4", "a.yaml", "leave out !!float"),
        ("[1]: 5", "a.yaml", "a key must be a name"),
        ("a: 1\n---\nb: 2", "a.yaml", "line 2 .* single document"),
        ("a: \0", "a.yaml", "control character"),
        (b'{\n"a": "\xe9"}', "a.json", "line 2: not UTF-8"),
    ],
)
def test_what_cannot_be_read_says_why(read, content, name, message):
    with pytest.raises(ConfigError, match=message):
        read(content, name)
