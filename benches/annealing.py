"""Prints the time to reach G1's best cut with 99% certainty, and the cost of large graphs.

Usage: annealing.py METROGPU. Each program keeps its default schedule, and gets its best length.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from graphs import edges, sparse, write
from peer_graphs import annealer

CORES = len(os.sched_getaffinity(0))
LENGTHS = (100, 300, 1000, 3000, 10000)
# The sweeps of all reads of one length together.
PEER_SWEEPS, OWN_SWEEPS = 600_000, 6_400_000
Reads = tuple[list[float], float]


def peer_reads(peer: str, sweeps: int) -> Reads:
    energies, seconds = annealer(peer, "G1")(PEER_SWEEPS // CORES // sweeps, sweeps)
    return energies.tolist(), seconds


def time_to_solution(reads: Reads, lowest: float) -> float:
    energies, seconds = reads
    chance = min(energies.count(lowest) / len(energies), 0.99)
    return seconds / len(energies) * math.log(0.01) / math.log1p(-chance) if chance else math.inf


def compare(binary: str, folder: Path) -> None:
    path = write(edges("G1"), folder / "G1.txt")
    found: dict[tuple[str, int], Reads] = {}
    for sweeps in LENGTHS:
        options = (
            f"--format gset --device cpu --json --sweeps {sweeps} --chains {OWN_SWEEPS // sweeps}"
        )
        run = json.loads(
            subprocess.check_output([binary, "anneal", "boltzmann", path, *options.split()])
        )
        found["metrogpu, CPU", sweeps] = run["energies"], run["seconds"]
        for peer in ("dwave", "openjij"):
            with ProcessPoolExecutor(CORES) as pool:
                parts = list(pool.map(peer_reads, [peer] * CORES, [sweeps] * CORES))
            found[peer, sweeps] = (
                [energy for part, _ in parts for energy in part],
                max(took for _, took in parts),
            )
    lowest = min(min(energies) for energies, _ in found.values())
    print(
        f"\n| Program | Best length | Time to a cut of {(len(edges('G1')) - lowest) / 2:.0f} |\n|---|---|---|"
    )
    for program in dict.fromkeys(program for program, _ in found):
        seconds, sweeps = min((time_to_solution(found[program, n], lowest), n) for n in LENGTHS)
        print(f"| {program} | {sweeps} | {1000 * seconds:.1f} ms |")


def scale(binary: str, folder: Path) -> None:
    print(
        "\n| Nodes | Edges | Verb | Device | Wall time | Peak memory |\n|---|---|---|---|---|---|"
    )
    for nodes in (10**5, 10**6):
        path = write(sparse(nodes, 6), folder / "large.txt")
        for verb, options in (
            ("sample", "--beta 0.2 --warmup 100 --draws 100"),
            ("anneal", "--sweeps 200"),
        ):
            for device in ("gpu", "cpu"):
                options_used = f"{options} --format gset --chains 32 --device {device}".split()
                began = time.perf_counter()
                command = [
                    "/usr/bin/time",
                    "-f",
                    "%M",
                    binary,
                    verb,
                    "boltzmann",
                    str(path),
                    *options_used,
                ]
                kilobytes = subprocess.run(
                    command, capture_output=True, check=False
                ).stderr.split()[-1]
                cost = f"{time.perf_counter() - began:.1f} s | {int(kilobytes) / 1000:.0f} MB"
                print(f"| {nodes:,} | {3 * nodes:,} | {verb} | {device} | {cost} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(sys.argv[1], Path(scratch))
        scale(sys.argv[1], Path(scratch))
