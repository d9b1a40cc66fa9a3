import numpy as np
import pytest

from tune_rl.records.values import number, redact, redact_secrets_of, scalars


def test_a_discount_near_one_is_not_shown_as_one():
    assert list(map(number, [0.9999, 0.99912, 1.0, 0.12345])) == ["0.9999", "0.999", "1", "0.123"]


def test_scalars_are_flat_and_free_of_noise():
    result = {
        "pid": 1,
        "config": {"lr": 1},
        "hist_stats": {"episode_reward": [1, 2]},
        "info": {"backend": "torch", "pid": np.int64(2), "none": None, 3: np.array(0.5)},
    }
    found = scalars(result)
    assert found == {"info/backend": "torch", "info/pid": 2, "info/3": 0.5}
    assert type(found["info/pid"]) is int


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:pw@host/x", "https://***@host/x"),
        ("https://token@host", "https://***@host"),
        ("mysql+pymysql://me:p@s/s#@db:3306/x failed", "mysql+pymysql://***@db:3306/x failed"),
        ("https://h/?a=1&access_token=abc&b=2", "https://h/?a=1&access_token=***&b=2"),
        ("s3://b/k?X-Amz-Signature=abc", "s3://b/k?X-Amz-Signature=***"),
        ("postgresql://db/x?password=abc", "postgresql://db/x?password=***"),
        ("host=db password=abc user=me", "host=db password=*** user=me"),
        ("sim --license-key=abc --fast", "sim --license-key=*** --fast"),
        ("{'apiKey': 'abc', 'obs_key': 'x'}", "{'apiKey': '***', 'obs_key': 'x'}"),
        ("sent Bearer abc.def-ghi twice", "sent Bearer *** twice"),
        ("env_config.api_key: cannot read it", "env_config.api_key: cannot read it"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
        ("http://localhost:5000/#/runs", "http://localhost:5000/#/runs"),
    ],
)
def test_redact(text, expected):
    assert redact({"k": [text, 1]}) == {"k": [expected, 1]}


@pytest.mark.parametrize(
    "key",
    ["api_key", "X-Api-Key", "apiKey", "HF_TOKEN", "db.password", "aws_secret_access_key", "auth"],
)
def test_what_is_under_a_secret_s_name_is_hidden(key):
    assert redact({key: "abc"}) == {key: "***"}
    assert redact({key: {"id": [123456, "abc", True]}}) == {key: {"id": ["***", "***", True]}}
    assert redact("abc", key) == "***"


def test_other_names_are_left_alone_unless_a_key_looks_random():
    config = {"key": "cost", "info_keys": ["cost"], "max_tokens": 4096, "pad_token": "<pad>"}
    config |= {"author": "me", "compass": "north", "secret": 42, "token": "", "password": None}
    assert redact(config) == config
    assert redact({"broker_key": "a1B2c3D4e5F6g7H8i9J0k"}) == {"broker_key": "***"}


def test_a_config_s_secrets_are_hidden_where_an_error_quotes_them():
    config = {"env_config": {"token": "first", "url": "ftp://me:second@h/?sig=third", "n": "many"}}
    text = "first, second and third were refused many times"
    assert redact_secrets_of(config, text) == "***, *** and *** were refused many times"
