"""Times the Python package beside the command, dwave-samplers and NumPy, on the CPU.

Usage: bindings.py METROGPU, with the package installed.
"""

import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from statistics import median

import metrogpu
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler as Peer
from metrogpu.dimod import SimulatedAnnealingSampler
from peer_graphs import as_bqm

Call = Callable[[], object]


def row(work: str, rounds: int, ours: Call, peer: Call | None = None) -> None:
    calls = [ours] if peer is None else [ours, peer]
    ours()
    # Not in turns: after a product, BLAS's threads spin on the cores for a while.
    own, *other = (1e3 * median(timeit.repeat(call, number=1, repeat=rounds)) for call in calls)
    beside = f"{other[0]:,.2f} ms ({other[0] / own:.2f}×)" if other else ""
    print(f"| {work} | {own:,.2f} ms | {beside} |", flush=True)


def time_calls() -> None:
    sample = partial(metrogpu.sample, device="cpu", seed=1, allow_unconverged=True)
    words = "sample ising --size 64x64 --beta 0.3 --chains 256 --warmup 1000 --draws 2000 --thin 10"
    command = [sys.argv[1], *words.split(), "--device", "cpu", "--seed", "1"]
    large, small = metrogpu.Ising((64, 64), beta=0.3), metrogpu.Ising((4, 4), beta=0.3)
    long = partial(sample, large, chains=256, warmup=1000, draws=2000, thin=10)
    row("A long run, beside the command", 3, long, lambda: subprocess.check_output(command))
    row("A warm call", 99, partial(sample, small, chains=32, warmup=0, draws=8, thin=1))


def time_dimod() -> None:
    bqm = as_bqm("G22")
    for reads, rounds in ((1, 15), (1000, 1)):
        ours = partial(SimulatedAnnealingSampler().sample, bqm, num_reads=reads, device="cpu")
        peer = partial(Peer().sample, bqm, num_reads=reads)
        row(f"G22, `num_reads={reads}`, beside dwave-samplers", rounds, ours, peer)


def time_rbm() -> None:
    rng = np.random.default_rng(1)
    w, a, b = (rng.normal(0, 0.05, shape).astype(np.float32) for shape in ((784, 500), 784, 500))
    rbm, visible = metrogpu.RBM(w, a, b, device="cpu"), np.zeros((128, 784), np.float32)

    def sweep_in_numpy() -> None:
        units = visible
        for weights, biases in [(w, b), (w.T, a)] * 10:
            odds = np.exp(-(units @ weights + biases))
            units = (rng.random(odds.shape, np.float32) * (1 + odds) < 1).astype(np.float32)

    row("New weights for a 784×500 RBM", 300, partial(rbm.set_weights, w, a, b))
    weights = (w[:64, :32], a[:64], b[:32])
    small = metrogpu.RBM(*weights, device="cpu")
    row("New weights for a 64×32 RBM", 99, partial(small.set_weights, *weights))
    row("10 sweeps of a 784×500 RBM, beside NumPy", 30, partial(rbm.sweep, 10), sweep_in_numpy)


if __name__ == "__main__":
    print("\n| Work | From Python | The other |\n|---|---|---|")
    time_calls()
    time_rbm()
    time_dimod()
