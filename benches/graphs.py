"""Max-cut instances for the benchmarks, and the peers' annealers."""

import os
from collections.abc import Callable
from pathlib import Path

import dimod
import numpy as np
import openjij
from dwave.samplers import SimulatedAnnealingSampler
from numpy.typing import NDArray

# Nodes and edges. Without the folder GSET, random graphs of the same sizes stand in for Gset's.
SIZES = {"G1": (800, 19176), "G22": (2000, 19990), "dense": (1000, 499500)}
Edges = NDArray[np.float64]


def edges(name: str) -> Edges:
    """Rows of i, j and weight, counted from 1. A name that ends in + has Gaussian weights."""
    graph, rng = name.rstrip("+"), np.random.default_rng(1)
    nodes, count = SIZES[graph]
    if "GSET" in os.environ and graph != "dense":
        rows = np.loadtxt(Path(os.environ["GSET"]) / f"{graph}.txt", skiprows=1)
    else:
        pairs = np.transpose(np.triu_indices(nodes, 1)) + 1
        rows = np.c_[rng.permutation(pairs)[:count], np.ones(count)]
    if name.endswith("+"):
        rows[:, 2] = rng.normal(size=count) / (np.sqrt(nodes) if graph == "dense" else 1)
    return np.asarray(rows, dtype=np.float64)


def write(rows: Edges, path: Path) -> Path:
    np.savetxt(
        path, rows, fmt="%d %d %.17g", header=f"{int(rows[:, :2].max())} {len(rows)}", comments=""
    )
    return path


def annealer(peer: str, name: str) -> Callable[..., tuple[NDArray[np.float64], float]]:
    """A function of the reads, the sweeps and perhaps a fixed β. It returns the energies and the seconds in sweeps."""
    rows = edges(name)
    couplings = (rows[:, 0].astype(int) - 1, rows[:, 1].astype(int) - 1, rows[:, 2])
    model = dimod.BQM.from_numpy_vectors(np.zeros(SIZES[name.rstrip("+")][0]), couplings, 0, "SPIN")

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
