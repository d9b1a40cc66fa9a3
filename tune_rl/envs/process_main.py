"""The process of one environment. It answers the requests of `processes` until its input ends."""

import contextlib
import os
import pickle
import random
import sys
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from tune_rl.envs.atari import is_atari
from tune_rl.envs.multi_agent import MultiAgentEnv
from tune_rl.envs.processes import Built
from tune_rl.envs.wrappers import layers_of, time_limit

_SPACES = ("observation_space", "action_space")
_BY_AGENT = ("possible_agents", "observation_spaces", "action_spaces")


class Served:
    env: Any = None

    def build(self, builder: Callable[[], Any], seed: int) -> Built:
        _seed_globals(seed)
        env = self.env = builder()
        is_multi_agent = isinstance(env, MultiAgentEnv)
        names = _SPACES + _BY_AGENT if is_multi_agent else _SPACES
        attributes = {name: getattr(env, name) for name in names}
        return Built(is_multi_agent, attributes, time_limit(env), is_atari(env))

    def reset(self, seed: int | None, options: Any) -> Any:
        if seed is not None:
            _seed_globals(seed)
        return self.env.reset(seed=seed, **({} if options is None else {"options": options}))

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def get(self, name: str) -> tuple[bool, Any]:
        """Whether it is a method, and if not, its value."""
        value = self._attribute(name)
        return (True, None) if callable(value) else (False, value)

    def call(self, name: str, arguments: Any, keywords: Any) -> Any:
        return self._attribute(name)(*arguments, **keywords)

    def _attribute(self, name: str) -> Any:
        layers = layers_of(self.env)
        return getattr(next((each for each in layers if hasattr(each, name)), layers[-1]), name)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _failure(error: Exception) -> bytes:
    """With its traceback, and as text if it could not be rebuilt on the other side."""
    text = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the environment's process:\n{text}")
    return bytes(cloudpickle.dumps((True, error)))


def serve() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the environment prints must not get among the answers
    served = Served()
    try:
        while requests.peek(1):
            try:
                name, *arguments = pickle.load(requests)
                answer = cloudpickle.dumps((False, getattr(served, name)(*arguments)))
            except Exception as error:
                answer = _failure(error)
            answers.write(answer)
            answers.flush()
    finally:
        if served.env is not None:
            served.env.close()


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):
        serve()
