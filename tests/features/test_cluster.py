"""Feature extraction on a real dask cluster: a scheduler and two workers, each a process on the loopback address."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from features import HATS, load_model
from ncars_tools.errors import DatasetError
from tests.features.made import METHODS, listed, scattered

distributed = pytest.importorskip("distributed")

PATIENCE_S = 120


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client, and the process of the worker named "spare"."""
    file = tmp_path_factory.mktemp("cluster") / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    with ExitStack() as stack:

        def start(role, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *shared, *options]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        _, spare = (start("worker", "--no-nanny", "--nthreads", "1", "--name", name) for name in ("lasting", "spare"))
        wait_for(lambda: file.exists() and file.stat().st_size)
        client = stack.enter_context(distributed.Client(json.loads(file.read_text())["address"], set_as_default=False))
        client.wait_for_workers(2, PATIENCE_S)
        yield client, spare


def test_the_commands_give_the_local_results(cluster, ncars, dataset, tmp_path):
    def results(*options):
        for name in METHODS:
            ncars("evaluate", dataset, "--method", name, "--save", tmp_path / "model", *options)
            yield {key: values.tolist() for key, values in load_model(tmp_path / "model").weights().items()}
        ncars("check", dataset, "--json", tmp_path / "found.json", *options)
        yield (tmp_path / "found.json").read_text()

    client, _ = cluster
    assert list(results("--scheduler", client.scheduler.address)) == list(results())
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 2 * len(METHODS)


def test_a_worker_s_refusal_reaches_the_caller(cluster):
    with pytest.raises(DatasetError, match="more than the canvas"):
        HATS(scheduler=cluster[0].scheduler.address).transform([listed((0, 500, 0, 1))])


def test_losing_a_worker_loses_no_row(cluster):
    def spare_has_work(dask_scheduler):
        return any(worker.processing for worker in dask_scheduler.workers.values() if worker.name == "spare")

    (client, spare), samples = cluster, [scattered(seed) for seed in range(600)]
    spare.send_signal(signal.SIGSTOP)  # so that it is sure to die with work unfinished
    with ThreadPoolExecutor() as background:
        rows = background.submit(HATS(scheduler=client.scheduler.address).transform, samples)
        try:
            wait_for(lambda: client.run_on_scheduler(spare_has_work))
        finally:
            spare.kill()
        np.testing.assert_array_equal(rows.result(PATIENCE_S), HATS().transform(samples))
