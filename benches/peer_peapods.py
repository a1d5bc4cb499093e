"""Times peapods on the 3D ±J spin glass, with two replicas and a swap every THIN sweeps.

Usage: peer_peapods.py SIDE COLDEST:HOTTEST:COUNT THIN SECONDS. Prints the flips per second.

peapods measures after every sweep but those of its warm-up, so all but one in THIN are warm-up.
"""

import sys

import numpy as np
from peapods import Ising  # type: ignore[import-untyped]
from timing import report_rate

REPLICAS = 2
SWEEPS_PER_CALL = 200


def main() -> None:
    side, thin, seconds = int(sys.argv[1]), int(sys.argv[3]), float(sys.argv[4])
    coldest, hottest, count = sys.argv[2].split(":")
    temperatures = np.linspace(float(coldest), float(hottest), int(count))
    glass = Ising((side,) * 3, "bimodal", temperatures, n_replicas=REPLICAS)

    def work() -> int:
        glass.sample(SWEEPS_PER_CALL, pt_interval=thin, warmup_ratio=1 - 1 / thin)
        return SWEEPS_PER_CALL * side**3 * len(temperatures) * REPLICAS

    report_rate(work, seconds)


if __name__ == "__main__":
    main()
