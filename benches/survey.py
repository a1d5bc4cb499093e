"""Times every model and update, with few chains and many, beside the fastest peer that runs it.

Usage: survey.py METROGPU [WORD]. A cell is millions of updates per second, at --thin 1 and at 10.
A peer runs as one process for one chain, and as one per core for more.
"""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import graphs
import numpy as np
from compare import CORES, CRITICAL_BETA, Peer, Work, time_metrogpu, time_peer
from timing import SCHOOLS, sampled

SECONDS = 0.3
THINS = (1, 10)


@dataclass(frozen=True)
class Case:
    name: str
    options: str
    update: str = "metropolis"
    peer: Peer | None = None
    # A large model takes fewer chains in place of 65,536.
    most_chains: int = 65536


def ising(size: str, beta: float, kind: str, most_chains: int = 65536) -> Case:
    """The peer's lattices have equal sides."""
    options = f"ising --size {size} --beta {beta}"
    peer = Peer("mcising", f"peer_mcising.py {kind} {size.split('x', maxsplit=1)[0]} {beta}")
    return Case(f"Ising {size}", options, peer=peer, most_chains=most_chains)


def cases(folder: Path) -> list[Case]:
    rng = np.random.default_rng(1)
    for dimensions, components in ((5, 7), (16, 32)):
        shape = (components, dimensions)
        spec = {"means": rng.normal(size=shape).tolist(), "sds": rng.uniform(1, 2, shape).tolist()}
        (folder / f"{dimensions}.json").write_text(json.dumps(spec))
    g22, huge = (
        f"boltzmann {graphs.write(rows, folder / name)} --format gset --beta 0.25"
        for name, rows in (("G22", graphs.edges("G22")), ("huge", graphs.sparse(300_000, 6)))
    )
    openjij = Peer("OpenJij", "peer_graphs.py openjij G22 0.25")
    glass = "spin-glass --size 6x6x6 --disorder 1 --temperature 1.1:2:6"
    potts, xy = "potts --size 37x37 --q 4 --beta 1", "xy --size 37x37 --beta 1"
    return [
        ising("4x4", 0.4, "square"),
        ising("37x23", 0.4, "square"),
        ising("7x7x7", 0.2, "cubic"),
        ising("11x13x7", 0.2, "cubic"),
        ising("1000", 0.4, "chain"),
        ising("3001x2999", 0.4, "square", 64),
        Case("Ising 37x23", "ising --size 37x23", "gibbs"),
        Case("Ising 37x23", "ising --size 37x23", "cluster"),
        Case("±J 6x6x6", glass, "tempering", Peer("peapods", "peer_peapods.py 6 1.1:2:6")),
        Case(
            "Potts 37x37",
            potts,
            "metropolis",
            Peer("ALPS", "peer_alps.py Potts local 37 4 1"),
            4096,
        ),
        Case("Potts 37x37", potts, "cluster", None, 4096),
        Case("XY 37x37", xy, "metropolis", Peer("ALPS", "peer_alps.py XY local 37 2 1"), 4096),
        Case("XY 37x37", xy, "cluster", None, 4096),
        Case("Graph G22", g22, "metropolis", openjij),
        Case("Graph G22", g22, "gibbs"),
        Case("Graph of 300,000", huge, "metropolis", None, 64),
        Case("Mixture 1D × 3", "mixture", "metropolis", Peer("JAX", "peer_jax.py tuned {chains}")),
        Case("Mixture 1D × 3", "mixture", "jumps"),
        Case("Mixture 1D × 3", "mixture", "direct"),
        Case("Mixture 5D × 7", f"mixture {folder}/5.json", "jumps"),
        Case("Mixture 16D × 32", f"mixture {folder}/16.json", "jumps", None, 4096),
        Case("Eight schools", SCHOOLS, "jumps"),
    ]


def cell(rates: list[float]) -> str:
    return " / ".join(f"{rate / 1e6:,.{0 if rate > 1e7 else 1}f}" for rate in rates)


def own_cell(binary: str, case: Case, chains: int, device: str) -> str:
    endless = f"--warmup 0 --draws 1000000000 --time-limit {SECONDS}s --update {case.update}"
    options = f"{case.options} {endless} --chains {chains} --device {device}"
    runs = (sampled(binary, f"{options} --thin {thin}") for thin in THINS)
    return cell([run["updates"] / run["seconds"] for run in runs])


def peer_cell(case: Case, chains: int) -> str:
    if case.peer is None:
        return ""
    cores = CORES[:chains]
    peer = Peer(case.peer.name, case.peer.command.format(chains=chains // len(cores)))
    return cell([time_peer(peer, thin, SECONDS, cores) for thin in THINS])


def print_small_clusters(binary: str) -> None:
    """Thousands of effective draws of |m| per second, at the critical point."""
    print("\n| Lattice | CPU, 1 chain | Wolff, 1 process | CPU, 64 chains | Wolff, all cores |")
    print("|---" * 5 + "|")
    for side in (4, 8, 16, 32):
        wolff, rates = Peer("mcising", f"peer_clusters.py mcising wolff {side}"), []
        model = f"ising --size {side}x{side} --beta {CRITICAL_BETA}"
        for chains in (1, 64):
            draws = 2**22 // side**2 // min(chains, 8)
            options = f"{model} --chains {chains} --draws {draws}"
            work = Work(model, options, (wolff,), update="cluster", quantity="abs_magnetization")
            rates.append(time_metrogpu(binary, work, "cpu"))
            rates.append(time_peer(wolff, 1, SECONDS, CORES[:chains]))
        cells = " | ".join(f"{rate / 1e3:,.0f}" for rate in rates)
        print(f"| {side}×{side} | {cells} |", flush=True)


def main() -> None:
    binary, word = sys.argv[1], "".join(sys.argv[2:])
    print("\n| Model | Update | CPU, 1 chain | 64 | Many | GPU, many | Peer | 1 chain | Many |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for case in (case for case in cases(Path(folder)) if word in case.name):
            many = case.most_chains
            on_cpu = {chains: own_cell(binary, case, chains, "cpu") for chains in {1, 64, many}}
            own = [on_cpu[1], on_cpu[64], on_cpu[many], own_cell(binary, case, many, "gpu")]
            peer = [case.peer.name if case.peer else "", peer_cell(case, 1), peer_cell(case, many)]
            print(f"| {' | '.join([case.name, case.update, *own, *peer])} |", flush=True)
    if word in "clusters":
        print_small_clusters(binary)


if __name__ == "__main__":
    main()
