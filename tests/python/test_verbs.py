"""The package's models, verbs and results. METROGPU names the binary that they must agree with."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import metrogpu
import numpy as np
import pytest
import scipy.sparse

BINARY = Path(os.environ["METROGPU"]).resolve()
EXAMPLES = Path(__file__).parents[2] / "examples"
SCHOOLS = [EXAMPLES / "eight-schools.stan", EXAMPLES / "eight-schools.json"]
LATTICE = EXAMPLES / "binary-lattice.coo"
COUPLINGS = np.triu(np.random.default_rng(1).integers(-2, 3, (6, 6)), 1)
SMALL = metrogpu.Ising((8, 8), beta=0.3)


def printed(*words, program=(BINARY,)):
    return json.loads(subprocess.check_output([*program, *words, "--json"]))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("model", "words"),
    [
        (metrogpu.Mixture(), ["mixture"]),
        (SMALL, ["ising", "--size", "8x8", "--beta", "0.3"]),
        (
            metrogpu.SpinGlass((4, 4), disorder=2),
            ["spin-glass", "--size", "4x4", "--disorder", "2"],
        ),
        (
            metrogpu.Potts((4, 4), q=3, beta=0.5),
            ["potts", "--size", "4x4", "--q", "3", "--beta", "0.5"],
        ),
        (metrogpu.XY(16, temperature=2), ["xy", "--size", "16", "--temperature", "2"]),
        (metrogpu.Boltzmann.read(LATTICE), ["boltzmann", LATTICE]),
        (metrogpu.Stan(*SCHOOLS), ["stan", SCHOOLS[0], "--data", SCHOOLS[1]]),
    ],
    ids=["mixture", "ising", "spin-glass", "potts", "xy", "boltzmann", "stan"],
)
def test_one_seed_gives_the_commands_result(model, words, device):
    run = metrogpu.sample(pickle.loads(pickle.dumps(model)), seed=3, device=device)
    assert run.results == printed("sample", *words, "--seed", "3", "--device", device)["results"]


def test_the_package_is_also_the_command():
    words = ["exact", "ising", "--size", "4x4"]
    assert printed(*words, program=(sys.executable, "-m", "metrogpu")) == printed(*words)


@pytest.mark.parametrize(
    "given",
    [
        COUPLINGS.T,
        COUPLINGS.tolist(),
        COUPLINGS.astype(">f4"),
        (COUPLINGS + COUPLINGS.T) / 2,
        np.repeat(COUPLINGS, 2, axis=1)[:, ::2],
        scipy.sparse.csc_array(COUPLINGS.astype(np.int8)),
    ],
)
def test_any_array_gives_the_enumerated_log_z(given):
    biases = np.arange(12, dtype=np.float32)[::2] / 8
    spins = 2 * (np.arange(64)[:, None] >> np.arange(6) & 1) - 1
    energies = spins @ biases + ((spins @ COUPLINGS) * spins).sum(axis=1)
    found = metrogpu.exact(metrogpu.Boltzmann(given, biases, vartype="spin"))
    assert found.mean["log_z"] == pytest.approx(np.logaddexp.reduce(-energies))


def test_draws_in_memory_are_those_that_are_stored(tmp_path):
    model = metrogpu.Mixture([1, 3], [[0, 1], [4, 5]], np.ones((2, 2)))
    options = {"chains": 64, "seed": 1, "device": "cpu"}
    kept = metrogpu.sample(model, **options)
    metrogpu.sample(model, out=tmp_path / "run.zarr", **options)
    x = kept.posterior["x"]
    np.testing.assert_array_equal(x, metrogpu.show(tmp_path / "run.zarr").posterior["x"])
    assert x.shape[::2] == (64, 2)
    assert x[..., 1].mean(dtype=float) == pytest.approx(kept.mean["x[2]"], abs=1e-4)


def test_a_scan_prints_and_converts(tmp_path):
    run = metrogpu.sample(metrogpu.Ising((4, 4), beta=[0.1, 0.3]), seed=1, device="cpu")
    assert "energy" in repr(run) and "energy" in run._repr_html_()
    assert repr(pickle.loads(pickle.dumps(run))) == repr(run)
    assert run.to_pandas().loc[(0.3, "energy"), "mcse"] == run.mcse["energy"][1]
    drawn = run.to_arviz().posterior["energy"].mean(["chain", "draw"])
    assert float(drawn.sel(beta=0.3)) == pytest.approx(run.mean["energy"][1], abs=0.05)
    run.save_report(tmp_path / "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_shards_merge_and_runs_resume(tmp_path):
    options = {"chains": 128, "warmup": 500, "thin": 2, "seed": 1, "device": "cpu"}
    paths = [tmp_path / f"{index}.zarr" for index in range(2)]
    for index, path in enumerate(paths):
        metrogpu.sample(SMALL, draws=1024, shard=(index, 2), out=path, **options)
    merged = metrogpu.merge(paths, tmp_path / "all.zarr")
    assert merged.results == metrogpu.sample(SMALL, draws=1024, **options).results
    longer = metrogpu.resume(tmp_path / "all.zarr", draws=2048, device="cpu")
    assert longer.mean == pytest.approx(metrogpu.sample(SMALL, draws=2048, **options).mean)


def test_check_and_anneal():
    assert metrogpu.check(SMALL, seed=1)
    found = metrogpu.anneal(metrogpu.Boltzmann(COUPLINGS, vartype="spin"), sweeps=100, seed=1)
    energies = ((found.states @ COUPLINGS) * found.states).sum(axis=1)
    np.testing.assert_array_equal(found.energies, energies)
    assert found.best["energy"] <= energies.min()


def test_an_unconverged_run_raises():
    cold = metrogpu.Ising((32, 32), beta=0.6)
    options = {"update": "metropolis", "warmup": 0, "draws": 20, "thin": 1, "seed": 1}
    with pytest.raises(metrogpu.NotConverged) as raised:
        metrogpu.sample(cold, **options)
    assert not raised.value.run.converged
    assert "NOT CONVERGED" in repr(metrogpu.sample(cold, allow_unconverged=True, **options))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: metrogpu.Mixture([1], [0], [-1]), "sd"),
        (lambda: metrogpu.Ising((4, 4), geometry="round"), "round"),
        (lambda: metrogpu.Boltzmann([[0, np.nan], [0, 0]], vartype="spin"), "finite"),
        (lambda: metrogpu.Boltzmann(np.ones((2, 3)), vartype="spin"), "square"),
        (lambda: metrogpu.Stan("model { x ~ normal(0, 1); }"), "x"),
        (lambda: metrogpu.sample(SMALL, chains=-1), "chains"),
        (lambda: metrogpu.sample(SMALL, update="fast"), "fast"),
        (lambda: metrogpu.RBM(np.ones((2, 3)), np.ones(3), np.ones(2)), "shape"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_other_threads_run_and_ctrl_c_stops():
    phases = []

    def interrupt_once_sampling():
        while "sampling" not in phases:
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt_once_sampling, daemon=True).start()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    options = {"warmup": 10, "draws": 1e8, "keep_chains": 0, "time_limit": 60}
    with pytest.raises(KeyboardInterrupt) as raised:
        metrogpu.sample(SMALL, progress=lambda phase, *_: phases.append(phase), **options)
    signal.signal(signal.SIGINT, handler)
    assert raised.value.result.mean["energy"] < 0


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_persistent_chains_follow_new_weights_and_clamps(device):
    model = metrogpu.Boltzmann([[0, 1], [0, 0]], vartype="spin")
    machine = metrogpu.Machine(model, 2, seed=1, device=device)
    machine.clamp([0], [[1], [-1]])
    machine.set_weights([0, 0], [-50])
    machine.advance()
    assert machine.states.tolist() == [[1, 1], [-1, -1]]
    assert machine.means().edges.tolist() == [1]


@pytest.mark.parametrize("vartype", ["spin", "binary"])
def test_an_rbms_hidden_units_follow_their_conditionals(vartype):
    rng, chains = np.random.default_rng(1), 1 << 14
    w, a, b = (rng.normal(0, 0.3, shape) for shape in ((21, 38), 21, 38))
    visible = rng.choice([-1 if vartype == "spin" else 0, 1], 21)
    rbm = metrogpu.RBM(w, a, b, chains, vartype=vartype, seed=1, device="cpu")
    rbm.clamp_visible(visible)
    fields = visible @ w + b
    exact = np.tanh(fields) if vartype == "spin" else 1 / (1 + np.exp(-fields))
    np.testing.assert_allclose(rbm.advance(5).hidden, exact, atol=4 / np.sqrt(chains))


def last_number(folder, *words):
    text = subprocess.check_output([sys.executable, *words], cwd=folder, text=True)
    return float(text.split()[-1])


@pytest.mark.parametrize(
    ("example", "answer", "tolerance"),
    [
        ("finite_size_scaling.py", 2 / np.log(1 + np.sqrt(2)), 0.03),
        ("bars_and_stripes.py", -np.log(14), 0.15),
        ("stan_to_arviz.py", 4.41, 0.3),
    ],
)
def test_examples(tmp_path, example, answer, tolerance):
    assert last_number(tmp_path, EXAMPLES / example) == pytest.approx(answer, abs=tolerance)


def test_the_readmes_example(tmp_path):
    readme = (EXAMPLES.parent / "README.md").read_text(encoding="utf-8")
    code = re.search("```python\n(.*?)```", readme, re.DOTALL)[1]
    exact = metrogpu.exact(metrogpu.Ising((16, 16), temperature=2.5)).mean["energy"]
    assert last_number(tmp_path, "-c", code) == pytest.approx(exact, abs=0.005)
