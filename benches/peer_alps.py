"""Times ALPS's spinmc on a square lattice of Potts or XY spins.

Usage: peer_alps.py Potts|XY local|cluster SIDE Q BETA THIN SECONDS. Q is 3, 4 or 10.
THIN is ignored: it measures every sweep.
Prints the local updates per second or, for Wolff's clusters, the effective draws of the energy.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyalps  # type: ignore[import-not-found, import-untyped, unused-ignore]


def main() -> None:
    model, update, side, q, beta, _, given = sys.argv[1:]
    # It takes whole seconds, and runs a little past them.
    seconds = max(2, round(float(given)))
    lattice = {"LATTICE": "square lattice", "L": side, "MODEL": model, "q": q, "J": 1}
    run = {"T": 1 / float(beta), "UPDATE": update, "THERMALIZATION": 100, "SWEEPS": 10**9}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        job = pyalps.writeInputFiles("run", [lattice | run])
        print("ready", flush=True)
        sys.stdin.readline()
        program = Path(sys.executable).with_name("spinmc")
        # Its time limit gives status 1.
        subprocess.run(
            [program, "--Tmin", "1", "-T", str(seconds), job], capture_output=True, check=False
        )
        found = pyalps.loadMeasurements(pyalps.getResultFiles(prefix="run"), "Energy Density")
    energy = found[0][0].y[0]
    work = energy.count * int(side) ** 2 if update == "local" else energy.variance / energy.error**2
    print(work / seconds)


if __name__ == "__main__":
    main()
