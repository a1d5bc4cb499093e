"""Times a peer's Metropolis sweeps of a graph, by its own clock, which leaves out all conversion.

Usage: peer_graphs.py PEER GRAPH BETA THIN SECONDS. Prints the updates per second.
"""

import sys
from collections.abc import Callable

import dimod
import numpy as np
import openjij
from dwave.samplers import SimulatedAnnealingSampler
from graphs import SIZES, edges
from numpy.typing import NDArray


def as_bqm(name: str) -> dimod.BQM:
    rows = edges(name)
    couplings = (rows[:, 0].astype(int) - 1, rows[:, 1].astype(int) - 1, rows[:, 2])
    return dimod.BQM.from_numpy_vectors(np.zeros(SIZES[name.rstrip("+")][0]), couplings, 0, "SPIN")


def annealer(peer: str, name: str) -> Callable[..., tuple[NDArray[np.float64], float]]:
    """A function of the reads, the sweeps and perhaps a fixed β. It returns the energies and the seconds in sweeps."""
    model = as_bqm(name)

    def dwave(
        reads: int, sweeps: int, beta: float | None = None
    ) -> tuple[NDArray[np.float64], float]:
        ends = None if beta is None else (beta, beta)
        found = SimulatedAnnealingSampler().sample(
            model, num_reads=reads, num_sweeps=sweeps, beta_range=ends
        )
        return found.record.energy, found.info["timing"]["sampling_ns"] / 1e9

    def jij(
        reads: int, sweeps: int, beta: float | None = None
    ) -> tuple[NDArray[np.float64], float]:
        found = openjij.SASampler().sample(
            model, num_reads=reads, num_sweeps=sweeps, beta_min=beta, beta_max=beta
        )
        return found.record.energy, reads * found.info["execution_time"] / 1e6

    return dwave if peer == "dwave" else jij


def main() -> None:
    peer, graph, beta, _, seconds = sys.argv[1:]
    anneal, nodes = annealer(peer, graph), SIZES[graph.rstrip("+")][0]
    sweeps = int(float(seconds) * 500 / anneal(1, 500, float(beta))[1])
    print("ready", flush=True)
    sys.stdin.readline()
    print(nodes * sweeps / anneal(1, sweeps, float(beta))[1])


if __name__ == "__main__":
    main()
