"""How every contestant is timed. It runs in the peers' environments too, so it imports little."""

import json
import resource
import time
from collections.abc import Callable, Sequence

SWEEP_TRIALS, SWEEP_RESULTS, SWEEP_STEPS_A_RESULT = 16, 5, 10_240
SWEEP_RATES = [1e-4 * 10 ** (index / SWEEP_TRIALS) for index in range(SWEEP_TRIALS)]
SAC_SIZES = {"sac-small": (64, 100), "sac-wide": (256, 256)}  # of each layer, and of a batch


def report_rate(
    advance: Callable[[], tuple[int, int]], warm_up: int, seconds: float = 5, returns: Sequence = ()
):
    """`advance` trains a little, and returns the steps and the updates so far.

    It may add each training return to `returns`, which shows that the timed run learns.
    """
    while (first := advance())[0] < warm_up:
        pass
    start, last = time.perf_counter(), first
    while time.perf_counter() - start < seconds:
        last = advance()
    steps, updates = last[0] - first[0], last[1] - first[1]
    measured = {
        "rate": steps / (time.perf_counter() - start),
        "updates_a_step": updates / steps,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    if returns:
        measured |= {"first_return": returns[0], "last_return": returns[-1]}
    print(json.dumps(measured), flush=True)
