"""Max-cut instances for the benchmarks."""

import os
from pathlib import Path

import numpy as np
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


def sparse(nodes: int, degree: int) -> Edges:
    """A random graph of this mean degree, with Gaussian weights."""
    rng, count = np.random.default_rng(1), degree * nodes // 2
    return np.asarray(np.c_[rng.integers(1, nodes + 1, (count, 2)), rng.normal(size=count)])
