"""Prints the smallest ESS per second of Stan programs, beside NumPyro's NUTS on the same cores.

Usage: posteriors.py METROGPU. POSTERIORS may name a folder of posteriordb's, each as NAME/data.json.
metrogpu's time is that of its whole process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from timing import EXAMPLES, least_ess

HERE = Path(__file__).parent
CORES = sorted(os.sched_getaffinity(0))
SEEDS = 5


def simulated(folder: Path) -> dict[str, Path]:
    rng = np.random.default_rng(1)
    x, group = rng.normal(size=(500, 8)), rng.integers(1, 13, 200)
    linear, design = x @ rng.normal(size=8), {"N": 500, "D": 8, "X": x.tolist()}
    rates = np.exp(rng.normal(size=12)[group - 1] / 2 + x[:200, 0] / 3)
    data = {
        "logistic": {**design, "y": (linear > rng.logistic(size=500)).astype(int).tolist()},
        "robust": {**design, "y": (linear + rng.standard_t(4, 500)).tolist()},
        "counts": {
            "N": 200,
            "J": 12,
            "group": group.tolist(),
            "x": x[:200, 0].tolist(),
            "y": rng.poisson(rates).tolist(),
        },
        "probit": {**design, "y": (linear / 2 > rng.normal(size=500)).astype(int).tolist()},
        "survival": {**design, "y": (np.exp(linear / 4) * rng.weibull(1.5, 500)).tolist()},
    }
    for name, variables in data.items():
        (folder / f"{name}.json").write_text(json.dumps(variables))
    return {name: folder / f"{name}.json" for name in data}


def time_metrogpu(binary: str, name: str, data: Path, seed: int) -> tuple[float, float]:
    """The ESS, which is 0 without convergence, and the seconds."""
    example = EXAMPLES / "eight-schools.stan"
    program = example if name == "eight_schools" else HERE / "posteriors" / f"{name}.stan"
    began = time.perf_counter()
    options = ["--data", str(data), "--device", "cpu", "--json", "--seed", str(seed)]
    command = [binary, "sample", "stan", str(program), *options]
    run = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    took = time.perf_counter() - began
    return least_ess(run), took


def time_peer(name: str, data: Path, ess: float) -> float:
    script = [sys.executable, str(HERE / "peer_numpyro.py"), name, str(data), str(ess / len(CORES))]
    chains = [
        subprocess.Popen(["taskset", "-c", str(core), *script], stdout=subprocess.PIPE)
        for core in CORES
    ]
    return median(float(chain.communicate()[0]) for chain in chains)


def main() -> None:
    given = (
        sorted(Path(os.environ["POSTERIORS"]).glob("*/data.json"))
        if "POSTERIORS" in os.environ
        else []
    )
    print("\n| Posterior | NumPyro, ESS/s | metrogpu | Ratio | Wall time |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (
            {path.parent.name.split("-")[0]: path for path in given} | simulated(Path(folder))
        ).items():
            runs = sorted(
                (time_metrogpu(sys.argv[1], name, data, seed) for seed in range(SEEDS)),
                key=lambda run: run[0] / run[1],
            )
            ess, took = runs[SEEDS // 2]
            peer = time_peer(name, data, ess)
            print(
                f"| {name} | {ess / peer:,.0f} | {ess / took:,.0f} | {peer / took:.1f}× | {took:.2f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
