"""Times metrogpu beside its peers on the same cores, and prints a Markdown table.

Usage: compare.py METROGPU [ROUNDS [WORD]]. Each round times every program once, in turn, so that a
machine's changing load falls on all alike. The table holds medians. WORD picks work by its name.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import graphs
from timing import sampled

THIN = 10
PEER_SECONDS = 2
CORES = sorted(os.sched_getaffinity(0))
DEVICES = ("gpu", "cpu")
CRITICAL_BETA = 0.44068679350977
MIXTURE_CHAINS = 16384
LADDER = "1.1:2:16"


@dataclass(frozen=True)
class Peer:
    name: str
    command: str
    # The least speed-up on the GPU and on the CPU.
    targets: tuple[float, float] = (1, 2)


@dataclass(frozen=True)
class Work:
    name: str
    options: str
    peers: tuple[Peer, ...]
    update: str = "metropolis"
    # That whose effective draws are counted, in place of millions of updates.
    quantity: str = ""
    # One of `graphs`, for a Boltzmann machine.
    graph: str = ""


def jax_command(style: str) -> str:
    return f"peer_jax.py {style} {MIXTURE_CHAINS // len(CORES)}"


def graph_work(
    name: str, graph: str, beta: float, lengths: str, targets: tuple[float, float]
) -> Work:
    peers = (
        Peer(peer, f"peer_graphs.py {peer} {graph} {beta}", targets)
        for peer in ("dwave", "openjij")
    )
    return Work(name, f"boltzmann --format gset --beta {beta} {lengths}", tuple(peers), graph=graph)


WORK = (
    graph_work("Graph G22, β = 0.25", "G22", 0.25, "--chains 1024 --draws 150", (3, 20)),
    graph_work("Graph G22, Gaussian weights", "G22+", 0.25, "--chains 1024 --draws 150", (2, 10)),
    graph_work(
        "Graph of 1,000 units, dense, β = 1", "dense+", 1, "--chains 512 --draws 10", (0, 5)
    ),
    Work(
        "Ising 2048×2048",
        "ising --size 2048x2048 --beta 0.4 --chains 1 --draws 200",
        (Peer("mcising", "peer_mcising.py square 2048 0.4", (8, 25)),),
    ),
    Work(
        "Ising 32×32, 4,096 chains",
        "ising --size 32x32 --beta 0.4 --chains 4096 --draws 200",
        (Peer("mcising", "peer_mcising.py square 32 0.4", (8, 25)),),
    ),
    Work(
        "Ising 64×64×64, 32 chains",
        "ising --size 64x64x64 --beta 0.22 --chains 32 --draws 40",
        (Peer("mcising", "peer_mcising.py cubic 64 0.22", (6, 20)),),
    ),
    Work(
        "±J 16×16×16, 32 samples, tempered",
        f"spin-glass --size 16x16x16 --disorder 32 --temperature {LADDER} --draws 40",
        (Peer("peapods", f"peer_peapods.py 16 {LADDER}", (8, 25)),),
        update="tempering",
    ),
    Work(
        "Ising 256×256 at βc, effective draws",
        f"ising --size 256x256 --beta {CRITICAL_BETA} --chains 64 --draws 60",
        tuple(
            Peer(f"{peer}, {update}", f"peer_clusters.py {peer} {update} 256", (1, 3))
            for peer, update in (("mcising", "wolff"), ("mcising", "sw"), ("peapods", "wolff"))
        ),
        update="cluster",
        quantity="abs_magnetization",
    ),
    Work(
        "Potts 48×48 at βc, effective draws",
        "potts --size 48x48 --q 3 --beta 1.005 --chains 64 --draws 800",
        (Peer("ALPS, Wolff", "peer_alps.py Potts cluster 48 3 1.005"),),
        update="cluster",
        quantity="energy",
    ),
    Work(
        "XY 48×48 at β = 1.1, effective draws",
        "xy --size 48x48 --beta 1.1 --chains 64 --draws 400",
        (Peer("ALPS, Wolff", "peer_alps.py XY cluster 48 2 1.1"),),
        update="cluster",
        quantity="energy",
    ),
    Work(
        "Mixture, 16,384 chains",
        f"mixture --chains {MIXTURE_CHAINS} --draws 2000",
        (
            Peer("JAX, plain", jax_command("plain"), (5, 10)),
            Peer("JAX, tuned", jax_command("tuned"), (2, 2)),
        ),
    ),
)


def time_metrogpu(binary: str, work: Work, device: str) -> float:
    thin, warmup = (1, 40) if work.quantity else (THIN, 100)
    options = f"{work.options} --update {work.update} --thin {thin} --warmup {warmup}"
    with tempfile.TemporaryDirectory() as folder:
        if work.graph:
            options += f" {graphs.write(graphs.edges(work.graph), Path(folder) / 'graph.txt')}"
        run = sampled(binary, f"{options} --device {device}")
    if work.quantity:
        seconds = run["seconds"] * run["draws"] / (run["draws"] + warmup)
        return float(run["results"][0]["estimates"][work.quantity]["ess"] / seconds)
    return float(run["updates"] / run["seconds"])


def time_peer(
    peer: Peer, thin: int = THIN, seconds: float = PEER_SECONDS, cores: Sequence[int] = CORES
) -> float:
    """The total rate of one process pinned to each core."""
    script, *arguments = peer.command.split()
    path = str(Path(__file__).with_name(script))
    processes = [
        subprocess.Popen(
            [sys.executable, path, *arguments, str(thin), str(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "RAYON_NUM_THREADS": "1"},
            preexec_fn=partial(os.sched_setaffinity, 0, {core}),  # noqa: PLW1509 (no threads here)
        )
        for core in cores
    ]
    pipes = [(p.stdin, p.stdout) for p in processes if p.stdin and p.stdout]
    if any(output.readline() != "ready\n" for _, output in pipes):
        sys.exit(f"{peer.name} did not start")
    for start, _ in pipes:
        start.close()
    rates = [output.readline() for _, output in pipes]
    if any(process.wait() for process in processes):
        sys.exit(f"{peer.name} failed")
    return sum(map(float, rates))


def main() -> None:
    binary, rounds = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 5
    subprocess.run([binary, "devices"], check=True)
    print(
        f"\nMillions of updates, or effective draws, per second on {len(CORES)} cores; median of {rounds}\n"
    )
    print("| Work | Peer | Its speed | GPU | Ratio | CPU | Ratio |\n|---|---|---|---|---|---|---|")
    for work in (work for work in WORK if "".join(sys.argv[3:]) in work.name):
        timers = [partial(time_metrogpu, binary, work, device) for device in DEVICES]
        timers += [partial(time_peer, peer) for peer in work.peers]
        timings = [[timer() for timer in timers] for _ in range(rounds)]
        unit = 1 if work.quantity else 1e6
        rates = [median(column) / unit for column in zip(*timings, strict=True)]
        own, others = rates[: len(DEVICES)], rates[len(DEVICES) :]
        for peer, peer_rate in zip(work.peers, others, strict=True):
            cells = [work.name, peer.name, f"{peer_rate:,.0f}"]
            for rate, target in zip(own, peer.targets, strict=True):
                shortfall = "" if rate >= target * peer_rate else f" (short of {target}×)"
                cells += [f"{rate:,.0f}", f"{rate / peer_rate:.1f}×{shortfall}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
