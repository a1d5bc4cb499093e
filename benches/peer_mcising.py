"""Times mcising's Metropolis sweeps and measurements at beta = 0.4.

Usage: peer_mcising.py SIDE THIN SECONDS. Prints the flips per second.

It sweeps one lattice, which stays in cache: that is faster than taking thousands in turn.
"""

import sys

from mcising._core import IsingSimulation
from timing import report_rate

TEMPERATURE = 2.5
WARMUP_SWEEPS = 50
FLIPS_PER_CALL = 1 << 23


def main() -> None:
    side, thin, seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    lattice = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1)
    lattice.sweep(WARMUP_SWEEPS, temperature=TEMPERATURE)
    draws = max(1, FLIPS_PER_CALL // (thin * side * side))

    def work() -> int:
        lattice.production_sweeps(draws, thin, temperature=TEMPERATURE, store_configs=False)
        return draws * thin * side * side

    report_rate(work, seconds)


if __name__ == "__main__":
    main()
