"""The verbs, with the command line's options and defaults."""

import json
import os
import secrets
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Path, reals, states, to_json, whole
from ._models import Boltzmann, Model
from ._progress import Progress, reporter
from ._results import Anneal, Check, Exact, NotConverged, Result, Run, as_draws

Update: TypeAlias = Literal[
    "auto", "metropolis", "gibbs", "cluster", "tempering", "jumps", "direct"
]
Device: TypeAlias = str | int
R = TypeVar("R", bound=Result)

# Without a desktop session, Mesa's layer that sorts GPUs by display prints errors and does nothing.
if not {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"} & os.environ.keys():
    os.environ.setdefault("NODEVICE_SELECT", "1")

_CHAINS_IN_MEMORY = 64
_COUNTS = ("chains", "warmup", "draws", "thin", "seed", "bins")


def _settings(model: Model, **given: Any) -> dict[str, Any]:
    if caution := model._native.caution():
        warnings.warn(caution, stacklevel=3)
    return {name: whole(value, name) if name in _COUNTS else value for name, value in given.items()}


def _uninterrupted(result: R, raised: BaseException | None) -> R:
    """An exception that stopped a run carries what there was as its `result`."""
    if raised is not None:
        vars(raised)["result"] = result
        raise raised
    return result


def _trusted(run: Run, allow_unconverged: bool) -> Run:
    doubt = run._report.doubt()
    if doubt and not allow_unconverged:
        raise NotConverged(
            f"{doubt} The exception's `run` has the estimates, as has allow_unconverged=True.", run
        )
    return run


def sample(
    model: Model,
    *,
    device: Device = "auto",
    chains: int | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int | None = None,
    ess: float | None = None,
    update: Update = "auto",
    seed: int | None = None,
    bins: int | None = None,
    range: tuple[float, float] | None = None,
    time_limit: float | None = None,
    keep_chains: int | None = None,
    save_states: bool = False,
    last_states: bool = False,
    variables: Iterable[str] | None = None,
    out: Path | None = None,
    resume: bool = False,
    force: bool = False,
    checkpoint_every: float | None = None,
    shard: tuple[int, int] | None = None,
    client: Any = None,
    shards: int | None = None,
    progress: Progress = None,
    allow_unconverged: bool = False,
) -> Run:
    """Runs a model's chains until they have converged, or for the lengths given. Times are in seconds.

    It raises NotConverged unless `allow_unconverged`. Without `out` it keeps the draws of the first 64 chains, or of
    `keep_chains`, in memory; `last_states` adds every chain's final spins. With a Dask `client`, `warmup` and `draws`
    must be given, and the run is split into `shards`: by default one per worker.
    """
    settings = _settings(
        model,
        chains=chains,
        warmup=warmup,
        draws=draws,
        thin=thin,
        ess=ess,
        update=update,
        seed=seed,
        bins=bins,
        range=range,
        time_limit=time_limit,
    )
    if isinstance(variables, str):
        variables = [variables]
    names = None if variables is None else list(variables)
    keep = (
        whole(
            _CHAINS_IN_MEMORY if keep_chains is None and out is None else keep_chains, "keep_chains"
        ),
        save_states,
        names,
        last_states,
    )
    is_whole_run = out is not None and os.fspath(out).rstrip("/\\").lower().endswith(".zarr")
    if (resume and force) or (last_states and (out is not None or client is not None)):
        raise ValueError("resume excludes force, and last_states excludes out and client")
    if (
        resume or shard is not None or (client is not None and out is not None)
    ) and not is_whole_run:
        raise ValueError('this needs out="NAME.zarr"')
    if client is not None:
        from ._cluster import sample_on

        if warmup is None or draws is None or resume or shard is not None or time_limit is not None:
            raise ValueError(
                "a run on a cluster needs warmup and draws, and takes no resume, shard or time_limit"
            )
        settings["seed"] = secrets.randbits(48) if seed is None else settings["seed"]
        with reporter(progress) as report:
            return _trusted(
                sample_on(client, shards, model, settings, str(device), keep, (out, force), report),
                allow_unconverged,
            )
    settings["shard"] = shard and {"index": int(shard[0]), "count": int(shard[1])}
    destination = None if out is None else (out, resume, force, checkpoint_every)
    with reporter(progress) as report:
        (found, raised), arrays = _native.sample(
            model._native, to_json(settings), str(device), keep, destination, report
        )
    run = Run(found, model, out if out is not None and is_whole_run else as_draws(arrays))
    return _trusted(_uninterrupted(run, raised), allow_unconverged)


def check(
    model: Model,
    *,
    device: Device = "gpu",
    chains: int | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int | None = None,
    ess: float | None = None,
    update: Update = "auto",
    seed: int | None = None,
    bins: int | None = None,
    range: tuple[float, float] | None = None,
    time_limit: float | None = None,
    progress: Progress = None,
) -> Check:
    """Tests a GPU against the CPU reference, and both against the exact answer."""
    settings = _settings(
        model,
        chains=chains,
        warmup=warmup,
        draws=draws,
        thin=thin,
        ess=ess,
        update=update,
        seed=seed,
        bins=bins,
        range=range,
        time_limit=time_limit,
    )
    with reporter(progress) as report:
        found, raised = _native.check(model._native, to_json(settings), str(device), report)
    return _uninterrupted(Check(found, model), raised)


def exact(
    model: Model,
    *,
    bins: int | None = None,
    range: tuple[float, float] | None = None,
    transition: Literal["metropolis", "gibbs"] | None = None,
) -> Exact:
    """The exact answer. For a small Boltzmann machine, `transition` also solves that update's master equation."""
    return Exact(
        _native.exact(model._native, to_json({"bins": bins, "range": range}), transition), model
    )


def anneal(
    model: Boltzmann,
    *,
    device: Device = "auto",
    chains: int | None = None,
    sweeps: int | None = None,
    beta: tuple[float, float] | None = None,
    schedule: Literal["auto", "geometric", "linear"] | ArrayLike = "auto",
    target: float | None = None,
    time_limit: float | None = None,
    initial_states: ArrayLike | None = None,
    seed: int | None = None,
    progress: Progress = None,
) -> Anneal:
    """Searches for the lowest energy, in one anneal of `sweeps` or in anneals of growing length.

    `beta` is the range to cool over. `schedule` may also be the betas themselves, each for an equal share of the
    sweeps. `initial_states` are rows for the first chains.
    """
    ends = None if beta is None else (float(beta[0]), float(beta[1]))
    cooling = (
        (schedule, ends, [])
        if isinstance(schedule, str)
        else ("custom", ends, reals(schedule).tolist())
    )
    starts = (
        np.zeros(0, np.int8)
        if initial_states is None
        else states(initial_states, len(model.biases))
    )
    search = (
        whole(chains, "chains"),
        whole(sweeps, "sweeps"),
        target,
        time_limit,
        whole(seed, "seed"),
    )
    with reporter(progress) as report:
        found, raised = _native.anneal(model._native, str(device), search, cooling, starts, report)
    return _uninterrupted(Anneal(found, model), raised)


def resume(
    path: Path,
    *,
    device: Device = "auto",
    draws: int | None = None,
    time_limit: float | None = None,
    checkpoint_every: float | None = None,
    progress: Progress = None,
    allow_unconverged: bool = False,
) -> Run:
    """Finishes a stored run, or takes it to a new total of `draws`."""
    with reporter(progress) as report:
        found, raised = _native.resume(
            path, str(device), (whole(draws, "draws"), time_limit, checkpoint_every), report
        )
    return _trusted(_uninterrupted(Run(found, None, path), raised), allow_unconverged)


def merge(
    shards: Sequence[Path], out: Path, *, force: bool = False, allow_unconverged: bool = False
) -> Run:
    """Joins all shards of a run, in any order."""
    return _trusted(Run(_native.merge(list(shards), out, force), None, out), allow_unconverged)


def show(path: Path, *, allow_unconverged: bool = False) -> Run:
    """Opens a stored run, as at its last checkpoint."""
    return _trusted(Run(_native.open(path), None, path), allow_unconverged)


def devices() -> list[dict[str, str]]:
    """The adapters, each at the index that picks it, and then the CPU."""
    return list(json.loads(_native.devices()))


def bench(device: Device = "auto") -> list[dict[str, Any]]:
    """Times each kernel, and checks its answer."""
    return list(json.loads(_native.bench(str(device))))
