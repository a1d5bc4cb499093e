"""Times a peer's Metropolis sweeps of a graph, by its own clock, which leaves out all conversion.

Usage: peer_graphs.py PEER GRAPH BETA THIN SECONDS. Prints the updates per second.
"""

import sys

from graphs import SIZES, annealer


def main() -> None:
    peer, graph, beta, _, seconds = sys.argv[1:]
    anneal, nodes = annealer(peer, graph), SIZES[graph.rstrip("+")][0]
    sweeps = int(float(seconds) * 500 / anneal(1, 500, float(beta))[1])
    print("ready", flush=True)
    sys.stdin.readline()
    print(nodes * sweeps / anneal(1, sweeps, float(beta))[1])


if __name__ == "__main__":
    main()
