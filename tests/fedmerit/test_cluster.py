"""Simulation on real worker processes, of a Dask cluster and of the local pool."""

import os
import signal
import socket
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import cloudpickle
import pytest
from distributed import Client, LocalCluster

import fedmerit
from fedcore.errors import FedmeritError, Incompatible, InvalidInput, Unreachable
from fedcore.system.workers import SharedValue
from fedmerit.simulation import cluster as cluster_module
from fedmerit.simulation.cluster import ClusterCrew
from fedmerit.simulation.local import LocalCrew
from fedmerit.simulation.pool import Backlog, Pool

MODEL_WITH_DROPOUT = """
from torch import nn

def build_model(input_shape, classes):
    return nn.Sequential(
        nn.Linear(input_shape[0], 64), nn.Dropout(0.2), nn.ReLU(), nn.Linear(64, classes)
    )
"""
# Every worker starts with this, as if it were on a machine without the test's folders.
BLINDFOLD = """
import sys

def refuse(event, arguments):
    if event == "open" and str(arguments[0]).startswith({hidden!r}):
        raise PermissionError(arguments[0])

sys.addaudithook(refuse)
"""


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
        **options,
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    blindfold = BLINDFOLD.format(hidden=str(tmp_path_factory.getbasetemp()))
    with local_cluster(2, threads_per_worker=2, preload=[blindfold]) as running:
        yield running


@pytest.fixture(scope="module")
def federation(customer_table, tmp_path_factory):
    code = tmp_path_factory.mktemp("code") / "model.py"
    code.write_text(MODEL_WITH_DROPOUT)
    cheats = [{"name": name, "behaviour": name} for name in ("replay", "free-rider", "copycat")]
    return {
        "task": {"label": "tier"},
        "model": {"name": "custom", "code": code},
        "training": {"rounds": 4},
        "scoring": {"audit_steps": 50, "rounds": [2, 4]},
        "gan": {"steps": 20},
        "split": {"data": customer_table, "test_samples": 500},
        "groups": [{"samples": 400, **group} for group in [{"name": "site", "sites": 3}, *cheats]],
    }


@pytest.fixture(scope="module")
def on_the_pool(federation, tmp_path_factory):
    return fedmerit.simulate(federation, tmp_path_factory.mktemp("pool"))


def test_a_cluster_without_the_files_gives_the_pools_model_and_scores(
    cluster, federation, on_the_pool, tmp_path
):
    report = fedmerit.simulate(federation, tmp_path, scheduler=cluster.scheduler_address)
    assert (report.model, report.sites) == (on_the_pool.model, on_the_pool.sites)
    assert "replay" in report.rounds[1].refused["replay"]


def test_a_run_outlives_a_killed_worker(cluster, federation, on_the_pool, tmp_path):
    with Client(cluster, set_as_default=False) as client:
        victims = list(client.run(os.getpid).values())[:1]

    def kill(update):
        if update.committed and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    address = cluster.scheduler_address
    report = fedmerit.simulate(federation, tmp_path, scheduler=address, on_update=kill)
    assert not victims
    assert (report.model, report.sites) == (on_the_pool.model, on_the_pool.sites)


def test_data_is_sent_once_to_a_worker_that_keeps_it(cluster):
    sent = []
    values = [SharedValue(partial(sent.append, number), lasting=True) for number in range(4)]
    with closing(Pool(ClusterCrew(cluster.scheduler_address, None))) as pool:
        for _ in range(10):
            assert pool.map(str, [(value,) for value in values]) == ["None"] * 4
    assert max(map(sent.count, range(4))) <= 2


def test_a_worker_takes_its_own_jobs_and_then_the_last_of_anothers():
    backlog = Backlog(["a", "a", "b", None, "a"])
    assert [backlog.take("b", 1) for _ in range(3)] == [[2], [3], [4]]
    assert (backlog.take("a", 5), backlog.take("a", 5)) == ([0, 1], [])


def test_a_local_worker_that_dies_costs_a_retry_and_one_that_always_does_an_error(tmp_path):
    def die_once(marker: Path, value):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    class ByValue(LocalCrew):
        def pack(self, errand):
            return cloudpickle.dumps(errand)

    with closing(Pool(ByValue(1))) as pool:
        jobs = [(tmp_path / "died", SharedValue.of(number, lasting=True)) for number in range(3)]
        assert pool.map(die_once, jobs) == [0, 1, 2]
        with pytest.raises(FedmeritError, match="died on the same job"):
            pool.map(os._exit, [(1,)])


def test_an_error_on_a_worker_keeps_its_message(cluster):
    def refuse():
        raise InvalidInput("The model failed.")

    class ByValue(ClusterCrew):
        def pack(self, errand):
            return cloudpickle.dumps(errand)

    with (
        closing(Pool(ByValue(cluster.scheduler_address, None))) as pool,
        pytest.raises(InvalidInput, match="The model failed"),
    ):
        pool.map(refuse, [()])


def test_a_missing_extra_is_named(federation, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, cluster_module.__name__)
    with pytest.raises(FedmeritError, match=r"pip install 'fedmerit\[dask\]'"):
        fedmerit.simulate(federation, tmp_path, scheduler="tcp://127.0.0.1:1")


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="No Dask scheduler answers"):
            ClusterCrew(f"tcp://127.0.0.1:{deaf.getsockname()[1]}", None)


@pytest.mark.parametrize("address", ["", "carrier://pigeon", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InvalidInput, match="tcp://HOST:8786"):
        ClusterCrew(address, None)


def test_a_cluster_without_workers_is_named(monkeypatch):
    monkeypatch.setattr(cluster_module, "WORKER_WAIT_SECONDS", 0.2)
    with local_cluster(0) as empty, pytest.raises(Unreachable, match="no workers"):
        ClusterCrew(empty.scheduler_address, None)


def test_a_worker_without_fedmerit_is_named():
    uninstall = "import sys\nsys.modules['fedmerit'] = None\n"
    with (
        local_cluster(1, preload=[uninstall]) as bare,
        pytest.raises(Incompatible, match=r"The worker tcp:.* cannot import fedmerit"),
    ):
        ClusterCrew(bare.scheduler_address, None)
