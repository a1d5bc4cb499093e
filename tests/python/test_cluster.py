"""Runs on a Dask cluster of separate processes."""

import os
import time

import distributed
import metrogpu
import numpy as np
import pytest
from metrogpu._cluster import own_device

MODEL = metrogpu.Ising((16, 16), beta=0.3)
OPTIONS = {"chains": 256, "warmup": 500, "draws": 1000, "thin": 2, "seed": 1, "device": "cpu"}


class DieOnce(distributed.WorkerPlugin):
    """Kills the first worker that has begun a shard."""

    def __init__(self, mark):
        self.mark = mark

    def transition(self, key, start, finish, **_):
        if finish == "executing" and str(key).startswith("run_shard") and not self.mark.exists():
            self.mark.touch(exist_ok=False)
            time.sleep(0.01)
            os._exit(1)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(2, threads_per_worker=1, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_each_worker_claims_its_own_card(client, tmp_path):
    adapters = [{"kind": "gpu", "pci_address": f"0000:0{card}:00.0"} for card in (1, 1, 2)]
    assert sorted(client.run(own_device, adapters, tmp_path).values()) == ["0", "2"]
    client.restart()


@pytest.mark.parametrize("kills", [False, True])
def test_the_result_is_that_of_one_process(client, tmp_path, kills):
    if kills:
        client.register_plugin(DieOnce(tmp_path / "died"))
    split = metrogpu.sample(MODEL, client=client, shards=4 if kills else None, **OPTIONS)
    whole = metrogpu.sample(MODEL, **OPTIONS)
    assert (tmp_path / "died").exists() == kills
    assert split.results == whole.results
    np.testing.assert_array_equal(split.posterior["energy"], whole.posterior["energy"])
