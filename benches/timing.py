"""What the benchmarks share: a run of the command, and the loop that times a peer."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).parent.parent / "examples"
SCHOOLS = f"stan {EXAMPLES}/eight-schools.stan --data {EXAMPLES}/eight-schools.json"


def sampled(binary: str, options: str) -> Any:
    command = [binary, "sample", *options.split(), "--json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    # Statuses 3 and 4 only say that so short a run has not converged, or met its time limit.
    if finished.returncode not in (0, 3, 4):
        sys.exit(finished.stderr)
    return json.loads(finished.stdout)


def least_ess(run: Any) -> float:
    """0 without convergence."""
    least = min(found["ess"] for found in run["results"][0]["estimates"].values())
    return float(least) if run["converged"] else 0.0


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
