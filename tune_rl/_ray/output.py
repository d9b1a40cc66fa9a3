"""What workers write, on its way to the driver's terminal: users' lines pass, and Ray's do not."""

import re
import time
from collections.abc import Callable
from typing import Any, Self

from ray._private import ray_logging

_HANDLER = "ray_print_logs"
_CHATTER = (
    r"^\[\d{4}-\d\d-\d\d [\d:,]+ [A-Z] \d+ \d+\] "  # a line of Ray's C++ logs
    r"|^(Trainable\.setup took|Restored on \S+ from checkpoint|Checkpoint successfully created)"
    r"|^(A worker died or was killed|The node with node id|Raylet is terminated)"
    r"|^\d+ [Ww]orker.* killed due to memory pressure"
)
# From such a line on, a process writes only of its own end, which its trial's error tells.
_DYING = re.compile(
    r"\*\*\* SIG\w+ received|^Exception raised in creation task"
    r"|(?P<dump>Fatal Python error: .*|Timeout \([\d:.]+\)!)"
)
_WORTH_SHOWING = re.compile(r'Fatal Python error|Timeout \(|  File "(?!.*/ray/).*, line \d+ in ')
_LOG_DELAY_S = 3.0


class WorkerOutput:
    """Filters within `with`, and keeps what Python's fault handler wrote as a process died."""

    def __init__(self) -> None:
        self._last_words: dict[tuple[str, str], list[str]] = {}  # by address and process id
        self._dying_until: dict[tuple[str, str], float] = {}
        self._dispatcher = ray_logging.global_worker_stdstream_dispatcher
        self._print: Callable[[dict[str, Any]], None] | None = None
        self._deduplicators = (ray_logging.stdout_deduplicator, ray_logging.stderr_deduplicator)

    def __enter__(self) -> Self:
        # Ray's notices of dead workers and nodes bypass the handler, but not this setting.
        self._skipped = self._deduplicators[0].skip_re
        own = f"|{self._skipped.pattern}" if self._skipped else ""
        for each in self._deduplicators:
            each.skip_re = re.compile(_CHATTER + own)
        self._print = dict(self._dispatcher.handlers).get(_HANDLER)
        self._handle_with(self._filter)
        return self

    def __exit__(self, *error: object) -> None:
        self._handle_with(self._print)
        for each in self._deduplicators:
            each.skip_re = self._skipped

    def _handle_with(self, handler: Any) -> None:
        # There is none with `log_to_driver=False`, nor once Ray has stopped.
        if _HANDLER in dict(self._dispatcher.handlers):
            self._dispatcher.remove_handler(_HANDLER)
            self._dispatcher.add_handler(_HANDLER, handler)

    def _filter(self, batch: dict[str, Any]) -> None:
        if batch["pid"] in ("autoscaler", "raylet", "gcs_server"):
            return
        process, lines = (batch["ip"], str(batch["pid"])), []
        for line in batch["lines"]:
            is_dying = batch["is_err"] and time.monotonic() < self._dying_until.get(process, 0)
            if batch["is_err"] and not is_dying and _DYING.search(line):
                # Not for ever: the line may come from a subprocess, and ids are reused.
                self._dying_until[process] = time.monotonic() + _LOG_DELAY_S
                self._last_words[process], is_dying = [], True
            if is_dying:
                self._last_words[process].append(line)
            if not is_dying or _WORTH_SHOWING.match(line):
                lines.append(line)
        if self._print:
            self._print(batch | {"lines": lines})

    def crash_of(self, death: Exception) -> str:
        """Where and how the process of a dead actor crashed or hung, as a traceback; or nothing."""
        found = re.search(r"\tpid: (\d+)\n.*\tip: (\S+).*SYSTEM_ERROR", str(death), re.DOTALL)
        if not found or not self._print:
            return ""
        deadline, text = time.monotonic() + _LOG_DELAY_S, ""
        while time.monotonic() < deadline and not (text and text == self._dump(found[2], found[1])):
            text = self._dump(found[2], found[1])
            time.sleep(0.3)
        return _as_traceback(text) if text else ""

    def _dump(self, ip: str, pid: str) -> str:
        text = "\n".join(self._last_words.get((ip, pid), ()))
        return next((text[m.start() :] for m in _DYING.finditer(text) if m["dump"]), "")


def _as_traceback(dump: str) -> str:
    heading = dump.partition("\n")[0]
    # Each thread's calls come innermost first, and the main thread comes last.
    threads = [part for part in dump.split("\n\n") if "most recent call first" in part] or [""]
    thread = next((part for part in threads if part.startswith("Current thread")), threads[-1])
    frames = [line for line in reversed(thread.splitlines()) if line.startswith('  File "')]
    cause = heading.partition("error: ")[2]
    outcome = f"crashed: {cause}" if cause else "hung, and was ended"
    return "\n".join(["Traceback (most recent call last):", *frames, f"Its process {outcome}"])
