"""Real processes are killed, interrupted and starved of disk; the samples must be those of an undisturbed run."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import pytest

from annotate.labelling import Drive, label
from annotate.project import Project
from tests.datasets.faults import in_child, killed_at, room_for, signal_at
from tests.labelling.scenes import NCARS, contents


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def drive(street):
    return Drive(street[0], to_s=2.5, boxes=street[2])


@pytest.fixture(scope="module")
def undisturbed(drive, tmp_path_factory):
    return label([drive], tmp_path_factory.mktemp("undisturbed")).folder


def test_a_kill_before_any_step_on_disk(drive, undisturbed, tmp_path):
    for step in itertools.count():
        folder = tmp_path / str(step)
        if in_child(partial(label, [drive], folder), killed_at(step)) == "finished":
            break
        if (folder / "project.sqlite").exists():
            assert Project(folder).samples() in ([], Project(undisturbed).samples())
        label([drive], folder)
        assert contents(folder) == contents(undisturbed)
        assert not list(folder.rglob("*partial*"))
    assert step > 12


def test_a_kill_during_a_redo_leaves_the_old_samples_or_the_new(undisturbed, tmp_path):
    redo = partial(label, [], redo=True, dense=True)
    expected = [contents(undisturbed), contents(redo(shutil.copytree(undisturbed, tmp_path / "new")).folder)]
    for step in itertools.count():
        folder = shutil.copytree(undisturbed, tmp_path / str(step))
        if in_child(partial(redo, folder), killed_at(step)) == "finished":
            break
        assert contents(folder) in expected
        assert contents(redo(folder).folder) == expected[1]
    assert step > 1


def test_ctrl_c(ncars, drive, undisturbed, tmp_path):
    assert (
        in_child(partial(label, [drive], tmp_path), signal_at(3, signal.SIGINT, tmp_path / "events")) == "interrupted"
    )
    assert "unfinished" in ncars("status", tmp_path)
    assert contents(label([drive], tmp_path).folder) == contents(undisturbed)


@pytest.mark.parametrize("largest_file", [1000, 500_000])
def test_a_full_disk(drive, undisturbed, tmp_path, largest_file):
    command = [*NCARS, "label", drive.path, "--boxes", drive.boxes, "--to", "2.5", "--project", tmp_path]
    stopped = subprocess.run(command, preexec_fn=room_for(largest_file), capture_output=True, text=True)
    assert stopped.returncode == 1 and "free space" in stopped.stderr and "Traceback" not in stopped.stderr
    assert contents(label([drive], tmp_path).folder) == contents(undisturbed)


def test_the_detectors_finished_work_survives_an_interruption(blocks, tiny_yolo, tmp_path, monkeypatch):
    saved, save = [], Project.save_detections

    def save_and_stop(project, key, piece, content):
        save(project, key, piece, content)
        saved.append(piece)
        if len(saved) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Project, "save_detections", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        label([blocks], tmp_path / "stopped", detector=tiny_yolo)
    label([blocks], tmp_path / "stopped")
    assert saved == [0, 1, 2, 3][: len(saved)] and len(saved) > 2
    label([blocks], tmp_path / "whole", detector=tiny_yolo)
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole")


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
