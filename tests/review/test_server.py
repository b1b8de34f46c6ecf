import mimetypes
import shutil
import signal
import time
from base64 import b64decode
from unittest import mock

import httpx
import numpy as np
import pytest
from starlette.testclient import TestClient

from annotate.project import Project
from annotate.review.desk import Verdict
from annotate.review.server.app import create_app
from annotate.review.server.clips import pack_clip
from annotate.review.server.guard import MAX_BODY_BYTES
from annotate.review.server.link import LINK_FILE, listen, open_link
from ncars_tools.events import make_events
from tests.review.driving import running_review
from tests.review.projects import TOKEN, add_copy, log_length, sample_at

ASK = {"reviewer": "a"}


@pytest.mark.parametrize("path", ["/", "/main.js", "/api/status", f"/{TOKEN[:-1]}/", f"/{TOKEN}0/main.js", "/é/"])
def test_every_request_needs_the_token(client, path):
    for method in ("GET", "POST"):
        answer = client.request(method, f"http://127.0.0.1:8765{path}", json=ASK)
        assert answer.status_code == 403
        assert TOKEN not in answer.text


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"host": "[::1]:8765"}, 200),
        ({"host": "other.example:8765"}, 403),
        ({"host": "localhost.example"}, 403),
        ({"host": "["}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:9000"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, code):
    assert client.post("api/status", json=ASK, headers=headers).status_code == code


def test_only_the_pages_own_files_are_served(client, project):
    assert "default-src 'self'" in client.get("").headers["content-security-policy"]
    for path in ("..%2fserver.py", "%2e%2e/server.py", "project.sqlite", f"%2f{project.folder}/project.sqlite", "docs"):
        assert client.get(path).status_code == 404


def test_requests_have_size_limits(client):
    assert client.post("api/status", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert client.post("api/status", content=iter([b"{}"])).status_code == 411


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        ("page", {"size": 5000}, "size"),
        ("page", {"query": {"view": "all"}}, "query.view"),
        ("status", {"reviewer": "  "}, "1 to 60"),
        ("status", {"reviewer": "a\0"}, "1 to 60"),
        ("neighbours", {"id": "missing"}, "no sample missing"),
        ("save/verdicts", {"verdicts": []}, "verdicts"),
        ("save/verdicts", {"verdicts": [{"id": "x", "stamp": "", "label": "bus"}]}, "no label 'bus'"),
        ("save/verdicts", {"verdicts": [{"id": "x", "label": None}]}, "stamp"),
        ("save/verdicts", {"verdicts": [{"id": "x", "stamp": "", "label": None, "reason": "ugly"}]}, "cannot tell"),
        ("save/objects", {"verdicts": [{"id": "north#99", "stamp": "", "label": None}]}, "Nothing was saved"),
        ("save/box", {"id": "x", "stamp": "", "box_us": 0, "label": "cars", "xyxy": ["nan", 0, 1, 1]}, "xyxy"),
        ("save/undo", {}, "nothing to undo"),
    ],
)
def test_a_bad_request_is_explained_and_writes_nothing(client, project, path, fields, message):
    answer = client.post(f"api/{path}", json=ASK | fields)
    assert answer.status_code in (409, 422)
    assert message in answer.json()["error"]
    assert log_length(project) == 0


def test_a_name_is_one_reviewer_however_it_was_typed(client, desk):
    verdicts = [{"id": (first := desk.table.ids[0]), "stamp": desk.stamp(first), "label": None}]
    client.post("api/save/verdicts", json={"reviewer": " Zoe\u0308 ", "verdicts": verdicts})
    assert client.post("api/status", json={"reviewer": "Zoë"}).json()["undo"] == "1 rejected"


def test_an_audits_samples_are_sent_without_any_clue_to_their_label(client, desk):
    desk.start_audit("a", 52)
    car = sample_at(desk.project, 400_000, "cars")
    for path, fields in (
        ("page", {"query": {"view": "audit"}}),
        ("tiles", {"view": "audit", "ids": [car.sample_id]}),
        ("neighbours", {"view": "audit", "id": car.sample_id}),
    ):
        tiles = client.post(f"api/{path}", json=ASK | fields).json()["tiles"]
        assert tiles
        for tile in tiles:
            assert (tile["state"], tile["label"], tile["track"], tile.get("score")) == ("blind", None, None, None)
    scene = client.post("api/scene", json=ASK | {"id": car.sample_id, "box_us": 400_000}).json()
    assert scene["samples"] == scene["objects"] == []


def test_a_second_opinion_is_not_told_the_first(client, desk):
    desk.decide("b", [Verdict(sample_at(desk.project, 400_000, "cars").sample_id, "background")])
    [tile] = client.post("api/page", json=ASK | {"query": {"view": "second"}}).json()["tiles"]
    assert (tile["state"], tile["label"], tile["verdicts"]) == ("unreviewed", "cars", [])


def test_an_imported_samples_neighbours_are_the_files_beside_it_in_its_group(project, client):
    car = project.samples()[0]
    for position in range(9):
        add_copy(project, car, f"file{position}", position=position, group="first" if position < 7 else "second")
    with mock.patch("annotate.review.server.tiles.sample_pictures", return_value={}):
        found = [client.post("api/neighbours", json=ASK | {"id": f"file{n}"}).json()["tiles"] for n in (0, 3, 6, 7)]
    assert ["".join(tile["id"][-1] for tile in tiles) for tiles in found] == ["01234", "12345", "23456", "78"]


def cropped(gray):
    x0, y0, x1, y1 = gray["crop"]
    return np.frombuffer(b64decode(gray["levels"]), np.uint8).reshape(gray["height"], gray["width"])[y0:y1, x0:x1]


def test_a_gray_crop_comes_with_its_surroundings_and_is_brightened_if_dark(project, client):
    car = sample_at(project, 400_000, "cars")
    add_copy(project, car, "dark", xyxy=(200, 210, 260, 240))
    tiles = client.post("api/tiles", json=ASK | {"ids": [car.sample_id, "dark"]}).json()["tiles"]
    light, dark = (cropped(tile["gray"]) for tile in tiles)
    assert [(tile["gray"]["width"], tile["gray"]["height"]) for tile in tiles] == [(74, 54), (74, 37)]
    frame, (x0, y0, x1, y1) = project.frame(project.recording("north"), 400_000), car.xyxy
    assert light.tolist() == frame[y0:y1, x0:x1].tolist()
    assert frame[210:, 200:260].mean() < 70 < 88 < dark.mean() < 92


def test_a_clip_has_a_bit_for_each_polarity_and_slice():
    events = make_events([1000, 1099, 1100, 2599], [0, 0, 2, 2], [0, 0, 1, 1], [0, 0, 0, 1])
    words = np.frombuffer(b64decode(pack_clip(events, (3, 2), 1000, 1600, 256)["bits"]), "<u4")
    assert words.tolist() == [1, 0, 0, 0, 0, 1 << 1 | 1 << 31]
    shrunk = pack_clip(make_events([0], [1279], [719], [0]), (1280, 720), 0, 100, 256)
    assert (shrunk["width"], shrunk["height"], b64decode(shrunk["bits"])[-4]) == (256, 144, 1)


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(desk):
    mimetypes.add_type("text/plain", ".js")
    client = TestClient(create_app(desk, TOKEN), base_url=f"http://127.0.0.1/{TOKEN}/")
    assert client.get("grid/main.js").headers["content-type"].startswith("text/javascript")


def link_of(folder, renew=False):
    with open_link(folder, "127.0.0.1", 0, renew=renew) as (link, _):
        return link


def test_the_link_lasts_while_only_its_owner_can_read_it(project, tmp_path):
    link = link_of(project.folder)
    assert (link_of(project.folder), (project.folder / LINK_FILE).stat().st_mode & 0o777) == (link, 0o600)
    tokens = [link.token, link_of(shutil.copytree(project.folder, tmp_path / "copy")).token]
    tokens.append(link_of(project.folder, renew=True).token)
    for spoil in (lambda file: file.chmod(0o644), lambda file: file.write_text("[")):
        spoil(project.folder / LINK_FILE)
        tokens.append(link_of(project.folder).token)
    assert len(set(tokens)) == 5


def test_the_command_keeps_its_link_after_a_kill_serves_alone_and_ends_cleanly(project, ncars):
    with running_review(project.folder, "--port", "0") as (_, first_link):
        assert first_link.startswith("http://127.0.0.1:")
        assert f"Open {first_link}" in ncars("review", project.folder, fails=True)
    with running_review(project.folder, "--port", "0") as (server, link), httpx.Client(trust_env=False) as client:
        assert link == first_link
        while "classifier and" not in client.post(f"{link}api/status", json=ASK, timeout=60).json()["ordering"]["note"]:
            time.sleep(0.2)
        assert client.get(f"{link[:-2]}/").text.startswith("This link is wrong")
        server.send_signal(signal.SIGINT)
        assert server.stdout.read().splitlines()[-1].startswith("Next: ncars export")
        assert server.wait() == 0


def test_the_command_says_what_is_wrong(project, tmp_path, ncars, monkeypatch):
    assert "is not a project" in ncars("review", tmp_path / "nowhere", fails=True)
    assert "nothing to review" in ncars("review", Project.open_or_create(tmp_path / "empty").folder, fails=True)
    with listen("127.0.0.1", 0) as taken:
        assert "another --port" in ncars("review", project.folder, "--port", taken.getsockname()[1], fails=True)
    with mock.patch("annotate.project.store.is_writable", return_value=False):
        assert "read-only" in ncars("review", project.folder, fails=True)
    monkeypatch.setenv("NCARS_REVIEW_TOKEN", "short")
    assert "16 to 200" in ncars("review", project.folder, fails=True)
