"""Times mcising's Metropolis sweeps and measurements.

Usage: peer_mcising.py LATTICE SIDE BETA THIN SECONDS. Prints the flips per second.

It sweeps one lattice, which stays in cache: that is faster than taking thousands in turn.
"""

import sys

from mcising._core import IsingSimulation
from timing import report_rate

WARMUP_SWEEPS = 50
FLIPS_PER_CALL = 1 << 23


def main() -> None:
    kind, side, temperature = sys.argv[1], int(sys.argv[2]), 1 / float(sys.argv[3])
    thin, seconds = int(sys.argv[4]), float(sys.argv[5])
    lattice = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, "metropolis", kind)
    lattice.sweep(WARMUP_SWEEPS, temperature=temperature)
    draws = max(1, FLIPS_PER_CALL // (thin * lattice.num_sites))

    def work() -> int:
        lattice.production_sweeps(draws, thin, temperature=temperature, store_configs=False)
        return draws * thin * lattice.num_sites

    report_rate(work, seconds)


if __name__ == "__main__":
    main()
