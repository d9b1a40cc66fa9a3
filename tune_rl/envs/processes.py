"""Environments in processes of their own, behind the interface of those in this one."""

import contextlib
import functools
import os
import pickle
import random
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np

from tune_rl import child_process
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
    is_stock: bool
    knows_its_place: bool  # whether it has read its `vector_index`
    modules: list[str]  # the user's, that the process has imported


def as_plain(value: Any) -> tuple[Any, ...]:
    """Tuples and NumPy's numbers as built-in types. Pickling an array takes longer than a step."""
    if type(value) is tuple:
        return ([as_plain(each) for each in value],)
    if (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        return value.dtype.str, value.shape if type(value) is np.ndarray else None, value.tobytes()
    return None, value


def from_plain(plain: tuple[Any, ...]) -> Any:
    if len(plain) == 1:
        return tuple(map(from_plain, plain[0]))
    if len(plain) == 2:
        return plain[1]
    dtype, shape, data = plain
    values = np.frombuffer(bytearray(data), dtype)
    return values[0] if shape is None else values.reshape(shape)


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
        self._process.send("step", as_plain(action))

    def step(self, action: Any) -> Any:
        if self._process.unanswered != "step":
            self.begin_step(action)
        return from_plain(self._process.receive())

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
        # What the environment prints goes to standard error.
        started = child_process.start("tune_rl.envs.process_main", os.environ, stdout=2)
        self._popen, self._connection = started
        self.unanswered: str | None = None  # the kind of request

    def send(self, *request: Any) -> None:
        if self.unanswered:  # to a request that an interrupt cut off
            self.receive()
        with contextlib.suppress(ConnectionError):  # `receive` says that it has ended
            self._connection.send_bytes(cloudpickle.dumps(request))
        self.unanswered = request[0]

    def receive(self) -> Any:
        try:
            has_failed, answer = self._connection.recv()
        except (EOFError, ConnectionError):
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
        """The end of the connection makes it close the environment."""
        self._connection.close()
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
