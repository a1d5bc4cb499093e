"""Measures a peer's effective draws of |m| per second, on the critical square Ising lattice.

Usage: peer_clusters.py mcising|peapods wolff|sw SIDE THIN SECONDS. THIN is ignored.

The steps per effective draw come from a series of their own, so that only bulk calls are timed.
"""

import sys
from collections.abc import Callable

import numpy as np
from mcising._core import IsingSimulation
from numpy.typing import NDArray
from peapods import Ising  # type: ignore[import-untyped]
from timing import report_rate

TEMPERATURE = 2 / np.log(1 + np.sqrt(2))
WARMUP_STEPS = 500
SERIES_STEPS = 5000
STEPS_PER_CALL = 100


def steps_per_effective_draw(series: NDArray[np.float64]) -> float:
    """Twice the integrated autocorrelation time, summed over a window of three times that."""
    centred = series - series.mean()
    covariances = np.correlate(centred, centred, "full")[len(series) - 1 :]
    sums = 2 * np.cumsum(covariances / covariances[0]) - 1
    return float(sums[np.argmax(np.arange(len(series)) >= 3 * sums)])


def mcising_steps(update: str, side: int) -> Callable[[int], float]:
    algorithm = "wolff" if update == "wolff" else "swendsen_wang"
    lattice = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, algorithm)
    lattice.set_spins(np.ones((side, side), np.int8))

    def advance(steps: int) -> float:
        lattice.sweep(steps, temperature=TEMPERATURE)
        return lattice.magnetization()

    return advance


def peapods_steps(update: str, side: int) -> Callable[[int], float]:
    lattice = Ising((side, side), temperatures=np.array([TEMPERATURE]))
    lattice.sample(WARMUP_STEPS, cluster_update_interval=1, cluster_mode="sw")

    def advance(steps: int) -> float:
        lattice.sample(steps, cluster_update_interval=1, cluster_mode=update, warmup_ratio=0)
        return float(lattice.mags[0])

    return advance


def main() -> None:
    peer, update, side, seconds = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[5])
    advance = (mcising_steps if peer == "mcising" else peapods_steps)(update, side)
    advance(WARMUP_STEPS)
    spacing = steps_per_effective_draw(np.abs([advance(1) for _ in range(SERIES_STEPS)]))

    def work() -> float:
        advance(STEPS_PER_CALL)
        return STEPS_PER_CALL / spacing

    report_rate(work, seconds)


if __name__ == "__main__":
    main()
