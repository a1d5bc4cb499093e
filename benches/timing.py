"""The timing loop that each peer process runs."""

import sys
import time
from collections.abc import Callable


def report_rate(work: Callable[[], float], seconds: float) -> None:
    """Prints the updates per second of `work`, which returns the updates that it made.

    The first call compiles and warms up. Timing starts on a line from the parent, so that all
    processes are timed while they share the machine.
    """
    work()
    print("ready", flush=True)
    sys.stdin.readline()
    updates, began = 0.0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        updates += work()
    print(updates / (time.perf_counter() - began), flush=True)
