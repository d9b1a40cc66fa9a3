"""Actors of one kind with their tasks in flight. One that dies or hangs is replaced."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import ray
from ray import exceptions

from tune_rl.config.base import AlgorithmConfig

Actor = Any
Ref = Any

logger = logging.getLogger(__name__)

_DEATHS = (exceptions.RayActorError, exceptions.OutOfMemoryError)
_MAX_DEATHS_IN_A_ROW = 5
_START_UP_S = 120.0  # a new process may need this long, however short the timeout is


class PendingCall(NamedTuple):
    actor_index: int
    note: Any  # whatever the caller wants back with the result


def ready_among(refs: Iterable[Ref]) -> list[Ref]:
    """Those that are ready, in order. If none is, waits up to a second for one."""
    refs = list(refs)
    ready: list[Ref] = ray.wait(refs, num_returns=len(refs), timeout=0)[0]
    return ready or ray.wait(refs, timeout=1.0)[0]


class ActorGroup:
    def __init__(
        self, role: str, count: int, start: Callable[[int], Actor], config: AlgorithmConfig
    ) -> None:
        """`start(index)` makes an actor, and makes it again after a loss."""
        self.role, self._start = role, start
        self._timeout, self._max_restarts = config.worker_timeout_s, config.max_worker_restarts
        self._silence = f"was silent for worker_timeout_s ({self._timeout:g} s)."
        self.tasks: dict[Ref, PendingCall] = {}
        self.restarts = 0
        self.actors: list[Actor] = [None] * count
        self.in_flight = [0] * count
        self._deadlines = [0.0] * count
        self._answered = [False] * count
        self._deaths_in_a_row = [0] * count

    def start(self) -> None:
        for index in range(len(self.actors)):
            self.actors[index] = self._start(index)

    @property
    def num_healthy(self) -> int:
        return sum(self._answered)

    def track(self, index: int, ref: Ref, note: Any = None) -> None:
        if not self.in_flight[index]:
            self._extend_deadline(index)
        self.in_flight[index] += 1
        self.tasks[ref] = PendingCall(index, note)

    def _extend_deadline(self, index: int) -> None:
        patience = self._timeout if self._answered[index] else max(self._timeout, _START_UP_S)
        self._deadlines[index] = time.monotonic() + patience

    def collect(self, ref: Ref) -> tuple[PendingCall, Any] | None:
        """A ready task and its result, or `None` if it was lost. An error in its code is raised."""
        task = self.tasks.pop(ref, None)
        if task is None:
            return None
        index = task.actor_index
        self.in_flight[index] -= 1
        try:
            result = ray.get(ref)
        except exceptions.ObjectLostError:
            return None  # an argument or the result was on a node that has gone
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, (exceptions.ObjectLostError, *_DEATHS)):
                return None
            raise
        except _DEATHS as error:
            if getattr(error, "actor_init_failed", False):
                raise
            self._replace(index, f"died: {error}")
            return None
        self._answered[index], self._deaths_in_a_row[index] = True, 0
        self._extend_deadline(index)
        return task, result

    def replace_hung(self) -> None:
        now = time.monotonic()
        for index, deadline in enumerate(self._deadlines):
            if self.in_flight[index] and now > deadline:
                if ray.wait(self._refs_of(index), timeout=0)[0]:
                    self._extend_deadline(index)  # it is the driver that has been busy
                else:
                    self._replace(index, self._silence)

    def _refs_of(self, index: int) -> list[Ref]:
        return [ref for ref, task in self.tasks.items() if task.actor_index == index]

    def _replace(self, index: int, cause: str) -> None:
        ray.kill(self.actors[index])
        for ref in self._refs_of(index):
            del self.tasks[ref]
        self.in_flight[index], self._answered[index] = 0, False
        self._deaths_in_a_row[index] += 1
        name = f"{self.role} {index + 1}"
        if self._deaths_in_a_row[index] >= _MAX_DEATHS_IN_A_ROW:
            raise RuntimeError(f"{name} was lost {_MAX_DEATHS_IN_A_ROW} times in a row. It {cause}")
        if self.restarts >= self._max_restarts:
            raise RuntimeError(
                f"max_worker_restarts ({self._max_restarts}) is used up. {name} {cause}"
            )
        logger.warning("Replacing %s, which %s", name, cause.splitlines()[0])
        self.restarts += 1
        self.actors[index] = self._start(index)

    def call(self, method: Callable[[Actor], Ref]) -> list[Any]:
        """Every actor's result. One that is lost meanwhile is replaced and asked again."""
        results: dict[int, Any] = {}
        asked: dict[int, Ref] = {}
        try:
            while unanswered := [i for i in range(len(self.actors)) if i not in results]:
                for index in unanswered:
                    if asked.get(index) not in self.tasks:
                        asked[index] = method(self.actors[index])
                        self.track(index, asked[index])
                        self._extend_deadline(index)
                for ref in ready_among(asked[index] for index in unanswered):
                    if done := self.collect(ref):
                        results[done[0].actor_index] = done[1]
                for index in unanswered:
                    if asked[index] in self.tasks and time.monotonic() > self._deadlines[index]:
                        self._replace(index, self._silence)
        finally:
            for ref in asked.values():  # after an error, these must not pass for samples
                if task := self.tasks.pop(ref, None):
                    self.in_flight[task.actor_index] -= 1
        return [results[index] for index in range(len(self.actors))]

    def forget_tasks(self) -> None:
        self.tasks.clear()
        self.in_flight = [0] * len(self.actors)

    def stop(self) -> None:
        actors, self.actors = self.actors, []
        self.forget_tasks()
        for actor in actors:
            if actor is not None and ray.is_initialized():
                ray.kill(actor)
