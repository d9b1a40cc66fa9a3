"""Steps in the environment's own units, and the same as one policy's rows."""

from typing import Any, NamedTuple

import numpy as np

from tune_rl.arrays import Array
from tune_rl.batch import Batch
from tune_rl.errors import ConfigError
from tune_rl.policies.policy import Policy


class Step(NamedTuple):
    obs: Any  # with its mask, if the environment has one
    label: Any  # the action to imitate
    action: Any  # the one that was taken
    reward: float
    new_obs: Any
    terminated: bool
    truncated: bool


def rows_of(policy: Policy, steps: list[Step]) -> Batch:
    """As a worker would sample them, unfiltered, with `labels`. The last ends an episode."""
    obs, labels, actions, rewards, new_obs, terminateds, truncateds = zip(*steps, strict=True)
    try:
        rows = {
            "obs": np.stack(list(map(policy.encoder, obs))),
            "labels": policy.actions.from_env(labels),
            "actions": policy.actions.from_env(actions),
            "rewards": np.array(rewards, np.float32),
            "new_obs": np.stack(list(map(policy.encoder, new_obs))),
            "terminateds": np.array(terminateds, bool),
            "truncateds": np.array(truncateds, bool),
            "streams": np.zeros(len(steps), np.int64),
        }
    except ValueError as error:
        raise ConfigError(f"start_from: {str(error).removeprefix('env: ')}") from None
    return _stacked(policy, rows) if policy.stack else rows


def _stacked(policy: Policy, rows: Batch) -> Batch:
    assert policy.stack
    obs, new_obs, has_ended = list[Array](), list[Array](), True
    for index in range(len(rows["obs"])):
        row = slice(index, index + 1)
        obs.append(policy.stack.first(rows["obs"][row]) if has_ended else new_obs[-1])
        new_obs.append(policy.stack.later(obs[-1], rows["new_obs"][row], rows["actions"][row]))
        has_ended = rows["terminateds"][index] or rows["truncateds"][index]
    return rows | {"obs": np.concatenate(obs), "new_obs": np.concatenate(new_obs)}
