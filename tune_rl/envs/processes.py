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

from tune_rl.envs.module_settings import SettingsWatcher, module_settings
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
    knows_its_place: bool  # whether it has read its `vector_index`
    modules: list[str]  # the user's, that the process has imported


class InProcess:
    """Any other attribute or method is read, set or called in the environment's process.

    What is read is a copy. If it is changed, that is sent back before the next request.
    """

    built: Built
    _process: "EnvProcess"
    _watcher: SettingsWatcher
    _methods: set[str]
    _read: dict[str, tuple[Any, bytes]]  # by name: a value, and its pickle when it arrived

    def __init__(self, process: "EnvProcess", built: Built) -> None:
        spec = gym.envs.registration.EnvSpec("InProcess-v0", None)
        spec.max_episode_steps = built.time_limit
        vars(self).update(built.attributes, built=built, spec=spec)
        vars(self).update(
            _process=process, _watcher=SettingsWatcher(built.modules), _methods=set(), _read={}
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if settings := self._watcher.changes():
            self._ask("configure", settings)
        return self._ask("reset", seed, options)

    def begin_step(self, action: Any) -> None:
        """Lets it step while others do. `step` then only waits for the outcome."""
        self._send_changes()
        self._process.send("step", action)

    def step(self, action: Any) -> Any:
        if self._process.unanswered != "step":
            self.begin_step(action)
        return self._process.receive()

    @property
    def unwrapped(self) -> Any:
        return self

    def render(self) -> Any:
        return self._call("render")

    def close(self) -> None:
        self._process.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_process" not in vars(self):
            raise AttributeError(name)
        if name not in self._methods and name not in self._read:
            is_method, value = self._process.ask("get", name)
            if is_method:
                self._methods.add(name)
            else:
                self._read[name] = value, cloudpickle.dumps(value)
        return self._read[name][0] if name in self._read else functools.partial(self._call, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._methods.discard(name)
        self._ask("set", name, value)

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        return self._ask("call", name, arguments, keywords)

    def _ask(self, *request: Any) -> Any:
        self._send_changes()
        return self._process.ask(*request)

    def _send_changes(self) -> None:
        while self._read:
            name, (value, as_read) = self._read.popitem()
            if cloudpickle.dumps(value) != as_read:
                self._process.ask("update", name, pickle.loads(as_read), value)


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
        self.unanswered: str | None = None  # the kind of request

    def send(self, *request: Any) -> None:
        if self.unanswered:  # to a request that an interrupt cut off
            self.receive()
        assert self._popen.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` says that it has ended
            self._popen.stdin.write(cloudpickle.dumps(request))
            self._popen.stdin.flush()
        self.unanswered = request[0]

    def receive(self) -> Any:
        assert self._popen.stdout
        try:
            has_failed, answer = pickle.load(self._popen.stdout)
        except EOFError:
            raise RuntimeError(
                f"env: its process ended with status {self._popen.wait()}."
            ) from None
        self.unanswered = None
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


def start_processes(builders: Sequence[Callable[[], tuple[Env, bool]]]) -> list[Env]:
    """They all build at once. A builder also says whether its environment knows its place."""
    processes = [EnvProcess() for _ in builders]
    try:
        with calling_env(is_building=True):
            settings = module_settings()
            for process, build in zip(processes, builders, strict=True):
                process.send("build", Portable(build), settings, random.getrandbits(30))
            answers: list[Built] = [process.receive() for process in processes]
    except BaseException:
        for process in processes:
            process.close()
        raise
    return [
        ProcessMultiAgentEnv(process, built) if built.is_multi_agent else ProcessEnv(process, built)
        for process, built in zip(processes, answers, strict=True)
    ]
