"""Shows how far a run is, in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# It takes the phase, the steps made and the steps now aimed at.
Callback: TypeAlias = Callable[[str, int, int], object]
Progress: TypeAlias = bool | Callback | None

_QUIET_SECONDS = 0.5
_WIDTH = 72


@contextmanager
def reporter(progress: Progress) -> Iterator[Callback | None]:
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if callable(progress) or not progress:
        yield progress if callable(progress) else None
        return
    began, is_shown = time.monotonic(), False

    def show(phase: str, steps: int, goal: int) -> None:
        nonlocal is_shown
        seconds = time.monotonic() - began
        if seconds >= _QUIET_SECONDS:
            is_shown, bar = True, "█" * round(20 * min(steps / max(goal, 1), 1))
            line = f"{phase:9} {bar:░<20} {steps:,}/{goal:,} steps, {seconds:.0f} s"
            print(f"\r{line:{_WIDTH}}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_shown:
            print(f"\r{'':{_WIDTH}}\r", end="", file=sys.stderr, flush=True)
