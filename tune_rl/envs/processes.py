"""Environments in processes of their own, behind the interface of those in this one.

Requests and answers are pickles on the standard input and output of `process_main`.
"""

import contextlib
import functools
import os
import pickle
import random
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym

from tune_rl.envs.multi_agent import Env, MultiAgentEnv
from tune_rl.envs.users_code import Portable
from tune_rl.envs.watchdog import calling_env

_CLOSING_S = 5.0


class Built(NamedTuple):
    """What a process tells of its environment."""

    is_multi_agent: bool
    attributes: dict[str, Any]
    time_limit: int | None
    is_atari: bool


class InProcess:
    """Any other attribute or method is asked of the environment in its process."""

    def __init__(self, process: "EnvProcess", built: Built) -> None:
        self._process, self._is_stepping, self._methods = process, False, set[str]()
        self.is_atari = built.is_atari
        vars(self).update(built.attributes)
        self.spec: Any = gym.envs.registration.EnvSpec("InProcess-v0", None)
        self.spec.max_episode_steps = built.time_limit

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._is_stepping = False
        return self._process.ask("reset", seed, options)

    def begin_step(self, action: Any) -> None:
        """Lets it step while others do. `step` then only waits for the outcome."""
        self._process.send("step", action)
        self._is_stepping = True

    def step(self, action: Any) -> Any:
        if not self._is_stepping:
            self.begin_step(action)
        self._is_stepping = False
        return self._process.receive()

    @property
    def unwrapped(self) -> Any:
        return self

    def render(self) -> Any:
        return self._call("render")

    def close(self) -> None:
        self._process.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._methods:
            is_method, value = self._process.ask("get", name)
            if not is_method:
                return value
            self._methods.add(name)
        return functools.partial(self._call, name)

    def _call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        return self._process.ask("call", name, arguments, keywords)


class ProcessEnv(InProcess, gym.Env[Any, Any]):
    pass


class ProcessMultiAgentEnv(InProcess, MultiAgentEnv):
    pass


class EnvProcess:
    def __init__(self) -> None:
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "tune_rl.envs.process_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the trainer, which then closes it
        )
        self._owes_answer = False

    def send(self, *request: Any) -> None:
        if self._owes_answer:  # to a request that an interrupt cut off
            self.receive()
        assert self._popen.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` says that it has ended
            self._popen.stdin.write(cloudpickle.dumps(request))
            self._popen.stdin.flush()
        self._owes_answer = True

    def receive(self) -> Any:
        assert self._popen.stdout
        try:
            has_failed, answer = pickle.load(self._popen.stdout)
        except EOFError:
            raise RuntimeError(
                f"env: its process ended with status {self._popen.wait()}."
            ) from None
        self._owes_answer = False
        if has_failed:
            raise answer
        return answer

    def ask(self, *request: Any) -> Any:
        self.send(*request)
        return self.receive()

    def close(self) -> None:
        """The end of its input makes it close the environment."""
        for pipe in filter(None, (self._popen.stdin, self._popen.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        try:
            self._popen.wait(_CLOSING_S)
        except subprocess.TimeoutExpired:
            self._popen.kill()
            self._popen.wait()


def start_processes(builders: Sequence[Callable[[], Env]]) -> list[Env]:
    """They all build at once."""
    processes = [EnvProcess() for _ in builders]
    try:
        with calling_env(is_building=True):
            for process, build in zip(processes, builders, strict=True):
                process.send("build", Portable(build), random.getrandbits(30))
            answers: list[Built] = [process.receive() for process in processes]
    except BaseException:
        for process in processes:
            process.close()
        raise
    return [
        ProcessMultiAgentEnv(process, built) if built.is_multi_agent else ProcessEnv(process, built)
        for process, built in zip(processes, answers, strict=True)
    ]
