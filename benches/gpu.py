"""Checks every model on the best GPU, and times it beside JAX and NumPyro on the same card.

Usage: gpu.py METROGPU. It needs NumPy, and for the baselines JAX and NumPyro.
A software driver gets far smaller work, which only tries this script out.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import graphs
from timing import EXAMPLES, SCHOOLS, least_ess, sampled

HERE = Path(__file__).parent
CHECKED = (
    "mixture",
    "ising",
    "ising --size 33x17 --update cluster",
    "spin-glass",
    "potts",
    "xy",
    "xy --update cluster",
    f"boltzmann {EXAMPLES}/binary-lattice.coo",
    SCHOOLS,
)
PEER_SECONDS = 90


def passes(binary: str, words: str, shows_output: bool = False) -> bool:
    began = time.perf_counter()
    output = None if shows_output else subprocess.PIPE
    command = [binary, *words.split(), "--device", "gpu"]
    finished = subprocess.run(command, stdout=output, text=True, check=False)
    verdict = f"FAILED\n{finished.stdout or ''}" if finished.returncode else "passed"
    print(f"{words}: {verdict} ({time.perf_counter() - began:.1f} s)", flush=True)
    return finished.returncode == 0


def peer_figure(script: str, *arguments: object) -> float:
    """NaN if the peer is missing, fails or is too slow."""
    command = [sys.executable, str(HERE / script), *map(str, arguments)]
    try:
        output = subprocess.check_output(command, input="\n", text=True, timeout=PEER_SECONDS)
    except subprocess.SubprocessError as error:
        print(error, file=sys.stderr)
        return float("nan")
    return float(output.split()[-1])


def row(work: str, found: float, target: float) -> None:
    print(f"| {work} | {found:,.1f} | {target:,} |", flush=True)


def time_targets(binary: str, is_hardware: bool, folder: Path) -> None:
    def size(on_hardware: int, on_software: int) -> int:
        return on_hardware if is_hardware else on_software

    def per_nanosecond(options: str) -> float:
        run = sampled(binary, f"{options} --update metropolis --warmup 0 --device gpu")
        return float(run["updates"] / run["seconds"] / 1e9)

    print("\n| Work | Found | Target on an H100 |\n|---|---|---|")
    side, samples, packs = size(65536, 2048), size(1024, 8), size(64, 1)
    lengths = f"--thin 100 --draws {size(20, 2)}"
    ising = f"ising --size {side}x{side} --beta 0.44 --chains 1"
    row(f"Ising {side}², flips/ns", per_nanosecond(f"{ising} {lengths}"), 2550)
    glass = f"spin-glass --size 64x64x64 --disorder {samples} --chains 1 --beta 0.9"
    row("3D ±J, flips/ns", per_nanosecond(f"{glass} {lengths}"), 1000)
    path = graphs.write(graphs.sparse(65536, 15), folder / "graph.txt")
    graph = f"boltzmann {path} --format gset --beta 0.25 --chains {32 * packs}"
    row("Graph of degree 15, updates/ns", per_nanosecond(f"{graph} {lengths}"), 200)

    chains = size(1 << 20, 1 << 14)
    steps = per_nanosecond(f"mixture --chains {chains} --thin 10 --draws {size(20_000, 2000)}")
    counts = (chains // 4, 4 * chains)
    jax = max(peer_figure("peer_jax.py", "tuned", count, 10, 2) for count in counts) / 1e9
    row(f"Mixture, {steps:,.2f} steps/ns, over JAX's", steps / jax, 5)

    began = time.perf_counter()
    run = sampled(binary, f"{SCHOOLS} --ess {size(10**8, 10**6)} --device gpu")
    took = time.perf_counter() - began
    ess = least_ess(run)
    row("Eight schools, ESS/s", ess / took, 10**7)
    data = EXAMPLES / "eight-schools.json"
    numpyro = peer_figure("peer_numpyro.py", "eight_schools", data, max(ess, 1), size(4096, 32))
    row("The same, over NumPyro's", numpyro / took, 10)


def main() -> None:
    binary = sys.argv[1]
    device = sampled(binary, "mixture --device gpu")["device"]
    print(json.dumps(device))
    subprocess.run(
        [sys.executable, "-c", "import jax; print('JAX has', jax.devices())"], check=False
    )
    results = [passes(binary, f"check {model}") for model in CHECKED]
    results.append(passes(binary, "bench", shows_output=True))
    with tempfile.TemporaryDirectory() as folder:
        time_targets(binary, device["kind"] == "gpu", Path(folder))
    if device["kind"] != "gpu":
        print("\nThis was a software driver: these are not a GPU's figures.")
    sys.exit(0 if all(results) else "A check failed.")


if __name__ == "__main__":
    main()
