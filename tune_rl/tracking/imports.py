"""Keeps the seconds that MLflow and W&B take to import from delaying a sweep's first trial."""

import gc
import importlib
import sys
import threading
from collections.abc import Sequence

# Two threads that enter a package with circular imports can each see it half made.
_one_at_a_time = threading.Lock()


def import_quickly(modules: Sequence[str]) -> None:
    """Without the garbage collector, which would take a third of the time and find nothing."""
    with _one_at_a_time:
        if all(name in sys.modules for name in modules):
            return
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            for name in modules:
                importlib.import_module(name)
        finally:
            if not gc.get_freeze_count():  # files the new objects as old, without scanning them
                gc.freeze()
                gc.unfreeze()
            if was_collecting:
                gc.enable()
