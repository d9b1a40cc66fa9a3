import numpy as np
import pytest

from tune_rl.records.values import redact, scalars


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
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
        ("http://localhost:5000/#/runs", "http://localhost:5000/#/runs"),
    ],
)
def test_redact(text, expected):
    assert redact({"k": [text, 1]}) == {"k": [expected, 1]}
