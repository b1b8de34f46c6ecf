"""The server is killed at random moments of a scripted review."""

import multiprocessing
import random
import signal
import threading
from itertools import count

import httpx

from annotate.project import Project
from annotate.project.decisions import outcomes
from annotate.review.desk import Desk
from annotate.review.server.app import create_server
from annotate.review.server.link import listen
from tests.review.projects import TOKEN

KILLS = 20


def serve(folder, listener):
    create_server(Desk(Project(folder)), TOKEN).run([listener])


def script(sample_ids, rng):
    """Yield each request with the verdicts that stand once it is confirmed."""
    done, undone = [dict.fromkeys(sample_ids, "unreviewed")], []
    for number in count():
        fields, roll = {"reviewer": "a", "request": str(number)}, rng.random()
        if roll < 0.25 and len(done) > 1:
            undone.append(done.pop())
            yield "undo", fields, done[-1]
        elif roll < 0.4 and undone:
            done.append(undone.pop())
            yield "redo", fields, done[-1]
        else:
            verdicts = {each: rng.choice(["cars", "background", None]) for each in rng.sample(sample_ids, 24)}
            done.append(done[-1] | verdicts)
            undone.clear()
            listed = [{"id": each, "label": label} for each, label in verdicts.items()]
            yield "verdicts", fields | {"verdicts": listed}, done[-1]


def on_disk(folder):
    project = Project(folder)
    assert project.db.execute("PRAGMA quick_check").fetchone() == ("ok",)
    found = {each.sample.sample_id: each.verdicts[0][1] if each.verdicts else each.state for each in outcomes(project)}
    project.db.close()
    return found


def test_no_confirmed_decision_is_lost_and_none_is_half_written(project):
    desk = Desk(project)
    # Forked from a process that has the imports behind it, so that twenty starts take seconds.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__])
    rng, confirmed = random.Random(0), on_disk(project.folder)
    steps = script(list(confirmed), rng)
    (path, fields, pending), confirmations = next(steps), 0
    with httpx.Client(trust_env=False, timeout=60) as client:

        def send(path, fields):
            if path == "verdicts" and "stamp" not in fields["verdicts"][0]:
                with desk.current():
                    for verdict in fields["verdicts"]:
                        verdict["stamp"] = desk.stamp(verdict["id"])
            client.post(f"{api}/save/{path}", json=fields).raise_for_status()

        for _ in range(KILLS):
            with listen("127.0.0.1", 0) as listener:
                api = f"http://127.0.0.1:{listener.getsockname()[1]}/{TOKEN}/api"
                server = processes.Process(target=serve, args=(project.folder, listener), daemon=True)
                server.start()
            killer = threading.Timer(rng.uniform(0, 0.04), server.kill)
            try:
                while True:
                    # Like the page, this first sends again whatever the last server left unanswered.
                    send(path, fields)
                    confirmed, confirmations = pending, confirmations + 1
                    path, fields, pending = next(steps)
                    if killer.ident is None:  # only now, so that a slow machine too gets some work done
                        killer.start()
            except httpx.TransportError:
                server.join()
            assert server.exitcode == -signal.SIGKILL
            assert on_disk(project.folder) in (confirmed, pending)
    assert confirmations >= KILLS
