"""Counts a trial's failed attempts, so that a retry need not draw the episode that crashed."""

from tune_rl._ray import store


class Attempt:
    """It counts as failed from the start, since a process that dies can note nothing."""

    def __init__(self, trial: str) -> None:
        self._key = f"tune_rl:failures:{trial}"
        self.earlier_failures: int = store.get(self._key) or 0
        self.has_failed = False
        store.put(self._key, self.earlier_failures + 1)

    def end(self) -> None:
        if self.has_failed:
            return
        if self.earlier_failures:
            store.put(self._key, self.earlier_failures)
        else:
            store.delete(self._key)
