"""The processor time that the review's server takes: `python -m benchmarks.review_server PROJECT`.

It works on a copy, and needs no browser. `benchmarks.review` times what a person waits for.
"""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from starlette.testclient import TestClient

from annotate.project import Project
from annotate.review.desk import Desk, Query
from annotate.review.queue.learning import FEATURES_FOLDER, Ranker
from annotate.review.server.app import create_app

TOKEN = "0123456789abcdef"


def measure(project, pages):
    laps = defaultdict(list)

    def timed(name, call, *arguments, **options):
        began = time.process_time()
        result = call(*arguments, **options)
        laps[name].append(time.process_time() - began)
        return result

    desk = timed("open the project", Desk, project)
    for start in ("first", "second"):
        timed(f"rank the samples at the {start} start", Ranker(desk.table).fit)
    with TestClient(create_app(desk, TOKEN), base_url=f"http://127.0.0.1/{TOKEN}/api/") as client:

        def ask(name, path, **fields):
            return timed(name, client.post, path, json={"reviewer": "benchmark", **fields}).raise_for_status().json()

        for view, size, path in (("objects", 12, "objects"), ("queue", 48, "verdicts")):
            what = f"{size} {'objects' if view == 'objects' else 'samples'}"
            for _ in range(min(pages, desk.page("benchmark", Query(view)).matching // size)):
                tiles = ask(f"a page of {what}", "page", query={"view": view}, size=size)["tiles"]
                verdicts = [{key: tile[key] for key in ("id", "stamp", "label")} for tile in tiles]
                ask(f"save {what}", f"save/{path}", verdicts=verdicts)
                ask("the counts", "status")
    for name, times in laps.items():
        print(f"{name:40}{1000 * median(times):10,.1f} ms, median of {len(times)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--pages", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ignored = shutil.ignore_patterns(FEATURES_FOLDER)
        measure(Project(shutil.copytree(options.project, Path(scratch, "project"), ignore=ignored)), options.pages)


if __name__ == "__main__":
    main()
