"""The grid of objects, and the view of what may have been missed."""

import numpy as np
import pytest

from annotate import remove
from annotate.project.decisions import outcomes
from annotate.project.log import Refusal
from annotate.review.desk import Desk, Query, Verdict, VerdictOnObject
from annotate.review.summary import review_summary
from annotate.scene import MOVER_NAME, Role, Scene, make_objects
from tests.project.drawn import add_objects
from tests.review.driving import click, go_to, marks, press, settle, tile, tile_ids
from tests.review.projects import as_proposed, sample_at, states

INSTANTS = range(1_000_000, 2_000_000, 100_000)


def add_object(project, track, sure=True, score=0.97, xyxy=(200, 20, 270, 70), instants=INSTANTS):
    add_objects(project, "north", [(t_us, track, "car", sure, score, xyxy) for t_us in instants])


def add_mover(project, track):
    scene = project.scene("north")
    rows = make_objects(
        len(INSTANTS), t_us=INSTANTS, xyxy=(20, 20, 90, 70), name=MOVER_NAME, role=Role.MOVER, track=track
    )
    objects = np.concatenate([scene.objects, rows])
    project.save_scene("north", Scene(scene.instants, objects[np.argsort(objects["t_us"], kind="stable")]))


def object_tiles(client, view="objects", **query):
    return client.post("api/page", json={"reviewer": "a", "query": {"view": view, **query}}).json()["tiles"]


def test_the_likeliest_errors_come_first_and_say_why(project, desk, client):
    add_object(project, 20, score=0.45)
    add_object(project, 21, score=0.9, xyxy=(120, 20, 180, 60), instants=INSTANTS[:2])
    desk.decide("a", [Verdict(sample_at(project, 400_000, "cars", "south").sample_id, None)])
    tiles = {each["id"]: each for each in object_tiles(client)}
    assert {name: each["flags"] for name, each in list(tiles.items())[:3]} == {
        "north#20": ["low score"],
        "south#0": ["a sample was rejected"],
        "north#21": ["seen briefly"],
    }
    assert [each["id"] for each in object_tiles(client, flag="low score", recording="north")] == ["north#20"]


def test_an_objects_views_are_its_largest_first_worst_and_last(project, desk):
    boxes = [(100 + 40 * (step == 2), 20, 150 + 40 * (step == 2), 50 + step * (step < 8)) for step in range(10)]
    add_objects(project, "north", [(t, 20, "car", True, 0.9, box) for t, box in zip(INSTANTS, boxes, strict=True)])
    assert desk.page("a", Query("objects", flag="box jumps")).ids == ["north#20"]
    views = desk.object_queue.views_of(project.recording("north"), desk.object("north#20"))
    assert views.boxes["t_us"].tolist() == [INSTANTS[step] for step in (7, 0, 2, 9)]


def test_only_the_sample_on_the_tile_counts_as_seen_and_the_audit_draws_from_the_others(project, desk, client):
    shown = next(each for each in object_tiles(client) if each["id"] == "north#1")
    desk.decide_objects("a", [VerdictOnObject("north#1", "cars", shown["stamp"], seen=(shown["sample"],))])
    own = [each for each in outcomes(project) if (each.sample.recording, each.sample.track) == ("north", 1)]
    assert [each.state for each in own] == ["accepted"] * 3
    assert [each.sample.sample_id for each in own if each.seen] == [shown["sample"]]
    assert {each.sample.sample_id for each in own} - set(desk.auditable()) == {shown["sample"]}


def test_a_verdict_on_an_object_whose_samples_were_judged_since_does_not_count(project, desk):
    shown = [VerdictOnObject(name, None, desk.stamp(name)) for name in ("north#0", "north#1")]
    desk.decide("b", as_proposed(desk, [sample_at(project, 400_000, "cars").sample_id]))
    desk.decide_objects("a", shown, request="1")
    assert [desk.object(each.object_id).state for each in shown] == ["unjudged", "rejected"]
    assert Desk(project).decide_objects("a", shown, request="1").summary.endswith("1 rejected")
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide_objects("a", shown)


def test_an_object_is_judged_once_all_its_samples_are(project, desk):
    desk.decide("a", [Verdict(sample_at(project, 400_000, "cars").sample_id, None)], whole_track=True)
    assert (desk.page("a", Query("judged")).ids, desk.object("north#0").state) == (["north#0"], "rejected")
    assert "north#0" not in desk.page("a", Query("objects")).ids


def test_what_may_have_been_missed_is_offered_unless_it_is_faint_or_tiny(project, desk):
    add_object(project, 20, sure=False, score=0.3)
    add_object(project, 21, sure=False, score=0.1)
    add_object(project, 22, sure=False, score=0.4, xyxy=(5, 5, 15, 12))
    add_mover(project, 23)
    assert desk.page("a", Query("missed")).ids == ["north#23", "north#20"]
    with pytest.raises(Refusal, match="no label 'moving thing'"):
        desk.decide_objects("a", [VerdictOnObject("north#23", MOVER_NAME)])
    desk.decide_objects(
        "a", [VerdictOnObject("north#23", "cars"), VerdictOnObject("north#20", None, reason="cannot tell")]
    )
    assert desk.page("a", Query("missed")).ids == []
    assert {each.state for each in outcomes(project) if each.sample.track == 23} == {"accepted"}
    assert review_summary(project).objects == {"reclassified": 1, "rejected (cannot tell)": 1}


def test_the_objects_of_a_removed_recording_go(project, desk):
    shown = VerdictOnObject("south#0", "cars", desk.stamp("south#0"))
    remove(project, "south")
    assert sorted(desk.page("a", Query("objects")).ids) == [f"north#{number}" for number in range(5)]
    with pytest.raises(Refusal, match="Nothing was saved"):
        desk.decide_objects("a", [shown])


def test_the_page_opens_on_objects_and_one_key_judges_each(visit, project, served):
    add_object(project, 20, sure=False, score=0.3)
    add_mover(project, 21)
    page = visit(view=None)
    ids = tile_ids(page)
    assert (page.inner_text("#title"), len(ids)) == ("Objects", 10)
    assert tile(page, 0).locator("figcaption").all_inner_texts() == ["first", "worst", "last"]
    press(page, "x", "ArrowRight", "2", "ArrowRight", "u", "Enter")
    judged = [served.desk.object(each) for each in ids[:4]]
    assert [(each.state, each.name, each.reason) for each in judged] == [
        ("rejected", "car", "not an object"),
        ("accepted", "truck", None),
        ("rejected", "car", "cannot tell"),
        ("accepted", "car", None),
    ]
    cars = [each for each in outcomes(project) if each.sample.label == "cars"]
    assert {f"{each.sample.recording}#{each.sample.track}" for each in cars} == set(ids[3:])
    assert ({each.state for each in cars}, sum(each.seen for each in cars)) == ({"accepted"}, 7)

    page.reload()
    settle(page)
    press(page, "z")
    assert marks(page) == dict(zip(ids, ("✕ not an object", "→ truck", "✕ cannot tell"), strict=False))
    assert set(states(project)) == {"unreviewed"}
    press(page, "Enter")
    click(page, "#empty button")
    assert (tile_ids(page), page.inner_text("#accept")) == (["north#21", "north#20"], "Dismiss 2")
    press(page, "Space", "Enter")
    assert [served.desk.object(each).state for each in ("north#21", "north#20")] == ["accepted", "rejected"]

    go_to(page, "judged")
    page.locator(f"[data-id='{ids[3]}']").hover()
    press(page, "o")
    own = [each.sample.sample_id for each in cars if f"{each.sample.recording}#{each.sample.track}" == ids[3]]
    assert tile_ids(page) == own
