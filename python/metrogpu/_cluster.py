"""Splits a run into shards on a Dask cluster, and merges them. The workers need share no disk."""

import getpass
import io
import json
import os
import shutil
import tempfile
import threading
import zipfile
from pathlib import Path
from typing import Any

import distributed
import locket

from . import _arrays, _native
from ._models import Model
from ._progress import Callback
from ._results import Run, as_draws

Keep = tuple[int | None, bool, list[str] | None, bool]

# A process holds its GPU's lock until it ends, so a worker that replaces a dead one finds that GPU free.
_claimed: dict[str, Any] = {}
_claiming = threading.Lock()


def own_device(adapters: list[dict[str, str]], folder: Path) -> str | None:
    """The index of a hardware GPU that no other process on this machine has claimed or, failing that, of any."""
    # One card may appear under several graphics APIs.
    cards: dict[str, str] = {}
    for index, adapter in enumerate(adapters):
        if adapter["kind"] == "gpu" and ("pci_address" in adapter or not cards):
            cards.setdefault(adapter.get("pci_address", "first").replace(":", "-"), str(index))
    with _claiming:
        for card, choice in cards.items():
            if _claimed:
                break
            lock = locket.lock_file(folder / f"metrogpu-{getpass.getuser()}-{card}.lock", timeout=0)
            try:
                lock.acquire()
            except locket.LockError:
                continue
            _claimed[choice] = lock
    shared = list(cards.values())[os.getpid() % len(cards)] if cards else None
    return next(iter(_claimed), shared)


def run_shard(model: Model, settings: str, device: str, keep: Keep) -> bytes:
    """Returns the shard's folder, zipped."""
    if device in ("auto", "gpu", "hardware"):
        device = own_device(json.loads(_native.devices()), Path(tempfile.gettempdir())) or device
    with tempfile.TemporaryDirectory() as folder:
        shard = Path(folder) / "shard.zarr"
        _native.sample(model._native, settings, device, keep, (shard, False, False, 1e9), None)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path in shard.rglob("*"):
                archive.write(path, path.relative_to(shard))
    return packed.getvalue()


def sample_on(
    client: Any,
    count: int | None,
    model: Model,
    settings: dict[str, Any],
    device: str,
    keep: Keep,
    destination: tuple[_arrays.Path | None, bool],
    report: Callback | None,
) -> Run:
    out, force = destination
    if out is not None and os.path.exists(out) and not force:
        raise ValueError(f"{out} exists; pass force=True to replace it")
    if count is None:
        client.wait_for_workers(1)
        count = min(len(client.nthreads()), model._native.most_shards(_arrays.to_json(settings)))
    if count < 1:
        raise ValueError("shards must be at least 1")
    keep = (1 if keep[0] == 0 else keep[0], *keep[1:])
    shards = [
        _arrays.to_json({**settings, "shard": {"index": index, "count": count}})
        for index in range(count)
    ]
    # As a task, and not as scattered data, the model outlives any worker.
    built = client.submit(lambda unpickled: unpickled, model, pure=False)
    futures = [client.submit(run_shard, built, shard, device, keep, pure=False) for shard in shards]
    folder = Path(tempfile.mkdtemp(dir=None if out is None else Path(out).absolute().parent))
    try:
        paths = [folder / f"{done}.zarr" for done in range(count)]
        for done, future in enumerate(distributed.as_completed(futures)):
            zipfile.ZipFile(io.BytesIO(future.result())).extractall(paths[done])
            if report is not None:
                report("shards", done + 1, count)
        merged = folder / "run.zarr" if out is None else out
        found = _native.merge(paths, merged, force)
        return Run(found, model, as_draws(_native.stored_draws(merged)) if out is None else out)
    finally:
        client.cancel(futures)
        shutil.rmtree(folder, ignore_errors=True)
