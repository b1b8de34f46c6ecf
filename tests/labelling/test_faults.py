"""Real processes are killed, interrupted and starved of disk; the samples must be those of an undisturbed run."""

import json
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from annotate.labelling import label
from annotate.project import Project
from tests.labelling.scenes import NCARS, contents

# Dies by the given signal just before its n-th step on disk: a rename, or the commit of a transaction.
DYING = """
import os, sqlite3, sys
from ncars_tools.cli import main
left, number = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def step(applies):
    global left
    left -= applies
    if applies and left == 0:
        os.kill(os.getpid(), number)
def connect(*arguments, plain=sqlite3.connect, **options):
    db = plain(*arguments, **options)
    db.set_trace_callback(lambda statement: step(statement == "COMMIT"))
    return db
sqlite3.connect = connect
sys.addaudithook(lambda event, arguments: step(event == "os.rename"))
main()
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def undisturbed(ncars, street, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    ncars("label", *street, "--project", folder)
    return contents(folder)


@pytest.mark.parametrize("step", range(1, 15))
def test_a_kill_before_any_step_on_disk(ncars, street, undisturbed, tmp_path, step):
    killed = subprocess.run([sys.executable, "-c", DYING, str(step), "9", "label", *street, "--project", tmp_path])
    assert killed.returncode == -signal.SIGKILL
    assert step == 1 or not Project(tmp_path).samples()
    ncars("label", *street, "--project", tmp_path)
    assert contents(tmp_path) == undisturbed
    assert not list(tmp_path.rglob("*partial*"))


def test_ctrl_c(ncars, street, undisturbed, tmp_path):
    command = [sys.executable, "-c", DYING, "6", "2", "label", *street, "--project", tmp_path]
    stopped = subprocess.run(command, capture_output=True, text=True)
    assert stopped.returncode and "Traceback" not in stopped.stderr
    assert "unfinished" in ncars("status", tmp_path)
    ncars("label", *street, "--project", tmp_path)
    assert contents(tmp_path) == undisturbed


@pytest.mark.parametrize("largest_file", [1000, 500_000])
def test_a_full_disk(ncars, street, undisturbed, tmp_path, largest_file):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    stopped = subprocess.run(
        [*NCARS, "label", *street, "--project", tmp_path], preexec_fn=limit, capture_output=True, text=True
    )
    assert stopped.returncode == 1 and "free space" in stopped.stderr and "Traceback" not in stopped.stderr
    ncars("label", *street, "--project", tmp_path)
    assert contents(tmp_path) == undisturbed


def pieces_detected(folder):
    return Project(folder).db.execute("SELECT count(*) FROM detections").fetchone()[0]


def test_the_detectors_finished_work_survives_a_kill(blocks, tiny_yolo, tmp_path):
    command = [sys.executable, "-c", DYING, "10", "9", "label", blocks, "--detector", tiny_yolo, "--jobs", "1"]
    subprocess.run([*command, "--project", tmp_path / "killed"])
    assert 0 < pieces_detected(tmp_path / "killed") < 4
    label([blocks], tmp_path / "killed")
    label([blocks], tmp_path / "whole", detector=tiny_yolo)
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


def test_a_cluster_that_loses_a_worker_gives_the_local_result(blocks, tiny_yolo, tmp_path):
    from distributed import Client

    with ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        found = ("--scheduler-file", tmp_path / "scheduler.json")
        start(sys.executable, "-m", "distributed.cli.dask_scheduler", *loopback, *found, "--port", "0")
        worker = (
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            *loopback,
            *found,
            "--no-nanny",
            "--nthreads",
            "1",
        )
        workers = {name: start(*worker, "--name", name) for name in ("a", "b")}
        wait_for(lambda: found[1].exists() and found[1].stat().st_size)
        client = stack.enter_context(Client(json.loads(found[1].read_text())["address"], set_as_default=False))
        client.wait_for_workers(2)

        options = ("--detector", tiny_yolo, "--scheduler", client.scheduler.address, "--project", tmp_path / "cluster")
        run = start(*NCARS, "label", blocks, *options)

        def busy(dask_scheduler):
            return [
                w.name for w in dask_scheduler.workers.values() if any("detect" in str(t.key) for t in w.processing)
            ]

        wait_for(lambda: len(client.run_on_scheduler(busy)) == 2)
        workers["a"].kill()
        assert run.wait(120) == 0
    label([blocks], tmp_path / "local", detector=tiny_yolo)
    assert contents(tmp_path / "cluster") == contents(tmp_path / "local")
