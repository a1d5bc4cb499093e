"""Times awkward lattices beside a plain one, and prints each one's cost per flip as a multiple.

Usage: shapes.py METROGPU [ROUNDS]. The table holds medians; none should pass 3.
"""

import sys
from statistics import median

from compare import DEVICES, Work, time_metrogpu

SHAPES = (
    "--size 32x32 --chains 4096",
    "--size 33x33 --chains 4096",
    "--size 100x100 --chains 416",
    "--size 1000x1000 --chains 4",
    "--size 32x32 --chains 4096 --field 0.1",
    "--size 32x32 --chains 4096 --boundary open",
)


def main() -> None:
    binary, rounds = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 5
    works = [Work(shape, f"ising {shape} --beta 0.4 --draws 15", ()) for shape in SHAPES]
    costs = []
    for device in DEVICES:
        timings = [[time_metrogpu(binary, work, device) for work in works] for _ in range(rounds)]
        rates = [median(column) for column in zip(*timings, strict=True)]
        costs.append([max(rates) / rate for rate in rates])
    print("\n| Lattice | Cost per flip: GPU | CPU |\n|---|---|---|")
    for shape, on_gpu, on_cpu in zip(SHAPES, *costs, strict=True):
        print(f"| `{shape}` | {on_gpu:.1f}× | {on_cpu:.1f}× |")


if __name__ == "__main__":
    main()
