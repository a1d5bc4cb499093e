"""What metrogpu stores, as NumPy, pandas, xarray and ArviZ read it. METROGPU names the binary."""

import json
import os
import subprocess
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray

BINARY = Path(os.environ["METROGPU"]).resolve()
BLOBS = Path(__file__).parents[2] / "examples" / "two-blobs.toml"
SPIN_QUANTITIES = ["energy", "magnetization", "abs_magnetization"]


def sample(options, out, *files):
    model, *rest = options.split()
    command = [BINARY, "sample", model, *files, *rest, "--seed", "1", "--json", "--out", out]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode in (0, 3), finished.stderr
    return json.loads(finished.stdout)


def test_xarray_opens_the_whole_run(tmp_path):
    run = sample("mixture --device gpu", tmp_path / "run.zarr", BLOBS)
    tree = xarray.open_datatree(tmp_path / "run.zarr", engine="zarr")
    x = tree["posterior"]["x"]
    assert x.dims == ("chain", "draw", "x_dim_0")
    assert x.shape == (run["chains"], run["draws"], 2)
    for key in ("model", "seed", "device", "warmup", "thin", "update", "converged"):
        assert tree.attrs[key] == run[key]
    assert tree.attrs["format_version"] == 1
    assert tree.attrs["settings"]["bins"] == 60

    result = run["results"][0]
    for index, name in enumerate(["x[1]", "x[2]"]):
        found, histogram = result["estimates"][name], result["histograms"][name]
        assert tree["estimates"]["mcse"].sel(quantity=name) == found["mcse"]
        assert float(x[..., index].mean()) == pytest.approx(found["mean"], abs=1e-5)
        assert tree["histograms"][name].values.tolist() == histogram["counts"]
        assert tree["histograms"][f"{name}_edges"].values.tolist() == histogram["edges"]


@pytest.mark.parametrize("model", ["mixture", "ising --size 8x8"])
def test_arviz_agrees_with_our_diagnostics(tmp_path, model):
    run = sample(f"{model} --chains 1024", tmp_path / "run.zarr")
    posterior = xarray.open_zarr(tmp_path / "run.zarr", group="posterior").load()
    # Our ESS comes from the scatter of the chains' means, whose variance has this relative error.
    noise = np.sqrt(2 / run["chains"])
    for name, draws in posterior.data_vars.items():
        ours, draws = run["results"][0]["estimates"][name], draws.values
        assert ours["mean"] == pytest.approx(draws.mean(), abs=1e-9)
        assert ours["ess"] == pytest.approx(arviz.ess(draws, method="mean"), rel=4 * noise)
        assert ours["mcse"] == pytest.approx(arviz.mcse(draws, method="mean"), rel=2 * noise)
        # Ours ranks 128 half-chains, whose scatter is the part of R-hat² above 1 − 1/length.
        rhat = arviz.rhat(draws)
        scatter = rhat**2 - 1 + 2 / run["draws"]
        assert ours["rhat"] == pytest.approx(rhat, abs=4 * scatter / 2 * np.sqrt(2 / 128))


def test_rhat_is_arvizs_where_every_draw_is_traced(tmp_path):
    options = "mixture --update metropolis --chains 64 --warmup 10 --draws 400"
    ours = sample(options, tmp_path / "run.zarr")["results"][0]["estimates"]["x"]["rhat"]
    draws = xarray.open_zarr(tmp_path / "run.zarr", group="posterior")["x"].values
    assert ours == pytest.approx(max(arviz.rhat(draws), arviz.rhat(draws, method="split")))


def test_arviz_opens_a_run_with_one_call(tmp_path):
    run = sample("mixture", tmp_path / "run.zarr")
    tree = xarray.open_datatree(tmp_path / "run.zarr", engine="zarr")
    summary = arviz.summary(arviz.from_datatree(tree), round_to="none")
    assert summary.loc["x", "mean"] == pytest.approx(run["results"][0]["estimates"]["x"]["mean"])


@pytest.mark.parametrize(
    "lengths",
    [
        "--chains 5 --warmup 9 --draws 300 --thin 2",
        "--chains 300 --warmup 9 --draws 30",
        "--chains 3",
        "--chains 3 --warmup 50 --device gpu",
    ],
)
def test_all_formats_hold_the_same_draws_and_states(tmp_path, lengths):
    for name in ("run.zarr", "run.npy", "run.csv"):
        run = sample(f"ising --size 6x4 --save-states {lengths}", tmp_path / name)
    posterior = xarray.open_zarr(tmp_path / "run.zarr", group="posterior")
    draws = np.stack([posterior[name].values for name in SPIN_QUANTITIES], axis=-1)
    states = posterior["state"].values
    assert states.shape == (run["chains"], run["draws"], 6, 4)
    assert states.dtype == np.int8
    np.testing.assert_array_equal(np.load(tmp_path / "run.npy"), draws)
    np.testing.assert_array_equal(np.load(tmp_path / "run.states.npy"), states)

    table = pd.read_csv(tmp_path / "run.csv")
    table = table.set_index(["chain", "draw"]).sort_index()
    np.testing.assert_allclose(table[SPIN_QUANTITIES], draws.reshape(-1, 3), rtol=1e-14)
    np.testing.assert_array_equal(table.iloc[:, 3:], states.reshape(-1, 24))

    bonds = states * (np.roll(states, 1, axis=2) + np.roll(states, 1, axis=3))
    np.testing.assert_allclose(-bonds.mean(axis=(2, 3)), draws[..., 0], atol=1e-12)
    np.testing.assert_allclose(states.mean(axis=(2, 3)), draws[..., 1], atol=1e-12)


def test_only_the_chosen_chains_and_variables_are_stored(tmp_path):
    whole = sample("mixture", tmp_path / "whole.npy", BLOBS)
    part = sample("mixture --keep-chains 3 --variables x[2]", tmp_path / "part.npy", BLOBS)
    assert part["results"] == whole["results"]
    expected = np.load(tmp_path / "whole.npy")[:3, :, 1]
    np.testing.assert_array_equal(np.load(tmp_path / "part.npy"), expected)


def neighbours(states, axes):
    return [np.roll(states, -1, axis=axis) for axis in axes]


def test_a_scan_has_beta_as_its_last_dimension_in_every_format(tmp_path):
    options = "potts --size 3x5 --q 4 --beta 1,0.5,2 --chains 3 --warmup 9 --draws 20 --save-states"
    for name in ("run.zarr", "run.npy", "run.csv"):
        run = sample(options, tmp_path / name)
    tree = xarray.open_datatree(tmp_path / "run.zarr", engine="zarr")
    energy, states = tree["posterior"]["energy"], tree["posterior"]["state"].values
    assert energy.dims == ("chain", "draw", "beta")
    assert energy["beta"].values.tolist() == [1, 0.5, 2]
    equal = sum(states == other for other in neighbours(states, (2, 3)))
    np.testing.assert_allclose(-equal.mean(axis=(2, 3)), energy, atol=1e-12)
    mean = tree["estimates"]["mean"].sel(quantity="order", beta=0.5)
    assert mean == run["results"][1]["estimates"]["order"]["mean"]

    np.testing.assert_array_equal(np.load(tmp_path / "run.npy")[:, :, 0], energy)
    table = pd.read_csv(tmp_path / "run.csv").query("beta == 2 and chain == 1")
    np.testing.assert_allclose(table["energy"], energy[1, :, 2], rtol=1e-14)
    np.testing.assert_array_equal(table.iloc[:, 5:], states[1, ..., 2].reshape(20, 15))


def test_a_spin_glass_is_stored_with_its_bonds_and_each_samples_moments(tmp_path):
    options = "spin-glass --size 3x5x4 --disorder 6 --chains 1 --warmup 9 --draws 32 --save-states"
    run = sample(options, tmp_path / "run.zarr")
    tree = xarray.open_datatree(tmp_path / "run.zarr", engine="zarr")
    posterior, bonds = tree["posterior"], tree["samples"]["bonds"].values
    states = posterior["state"].values
    first = states[:, :, 0]
    links = [first * other for other in neighbours(first, (2, 3, 4))]
    energy = -sum(link * bonds[:, None, axis] for axis, link in enumerate(links))
    np.testing.assert_allclose(energy.mean(axis=(2, 3, 4)), posterior["energy"], atol=1e-12)
    overlap = states.prod(axis=2).mean(axis=(2, 3, 4))
    np.testing.assert_allclose(overlap, posterior["overlap"], atol=1e-12)

    moments = (overlap**2).mean(axis=1)
    np.testing.assert_allclose(tree["samples"]["overlap_squared"], moments)
    estimate = run["results"][0]["estimates"]["overlap_squared"]
    assert estimate["mcse"] == pytest.approx(
        max(moments.std(ddof=1) / 6**0.5, estimate["thermal_mcse"])
    )
    slow = np.flatnonzero(tree["samples"]["ess"].values < 20).tolist()
    assert run["results"][0]["unequilibrated"] == slow != []


@pytest.mark.parametrize("size", ["5x3", "3x6"])
def test_states_have_the_documented_geometry(tmp_path, size):
    def stored(model):
        out = tmp_path / f"{model[-4:]}.zarr"
        sample(f"{model} --size {size} --chains 2 --warmup 9 --draws 20 --save-states", out)
        posterior = xarray.open_zarr(out, group="posterior")
        return posterior["state"].values, posterior["energy"].values

    states, energy = stored("ising --geometry triangular")
    others = [*neighbours(states, (2, 3)), np.roll(states, (-1, -1), axis=(2, 3))]
    np.testing.assert_allclose(-(states * sum(others)).mean(axis=(2, 3)), energy, atol=1e-12)

    states, energy = stored("ising --geometry honeycomb")
    first, second = states[..., 0], states[..., 1]
    bonds = second * (first + sum(neighbours(first, (2, 3))))
    np.testing.assert_allclose(-bonds.mean(axis=(2, 3)) / 2, energy, atol=1e-12)

    angles, energy = stored("xy")
    bonds = sum(np.cos(angles - other) for other in neighbours(angles, (2, 3)))
    np.testing.assert_allclose(-bonds.mean(axis=(2, 3)), energy, atol=1e-5)


def test_a_graph_s_states_and_edges_carry_its_labels(tmp_path):
    weights = pd.DataFrame(np.triu(np.arange(-4.0, 5).reshape(3, 3)) / 3, *[["a", "b é", "c"]] * 2)
    weights.to_csv(tmp_path / "q.csv")
    options = "boltzmann --format dense --vartype binary --save-states --chains 70 --beta 0.5,1"
    run = sample(options, tmp_path / "run.zarr", tmp_path / "q.csv")
    tree = xarray.open_datatree(tmp_path / "run.zarr", engine="zarr").sel(beta=1)
    state = tree["posterior"]["state"].astype(float)
    energy = np.einsum("cdi,ij,cdj->cd", state, weights, state)
    np.testing.assert_allclose(tree["posterior"]["energy"], energy, atol=1e-8)
    unit = state.sel(state_dim_0="b é")
    assert float(unit.mean()) == pytest.approx(run["results"][1]["estimates"]["x[b é]"]["mean"])
    edges = tree["edges"]
    for first, second, mean in zip(
        *(edges[name].values for name in ("first", "second", "mean")), strict=True
    ):
        assert float(
            (state.sel(state_dim_0=first) * state.sel(state_dim_0=second)).mean()
        ) == pytest.approx(mean)
