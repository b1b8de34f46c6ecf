"""The player in a real browser. north has a car that lasts 0.9 s, then the next, numbered from 0."""

import pytest
from playwright.sync_api import expect

from annotate.objects.editor import ObjectEditor
from annotate.objects.reviewed import Shown
from tests.project.drawn import car_box
from tests.review.driving import click, press, settle
from tests.review.projects import log_length


@pytest.fixture
def player(visit, served):
    page = visit()
    page.goto(f"{served.link}player/?recording=north&t=1200000&object=1")
    settle(page)
    return page


@pytest.fixture
def editor(project):
    return ObjectEditor(project)


def on_screen(page, x, y):
    """Where a pixel of the sensor is, on the picture of the events."""
    area = page.locator("#events").bounding_box()
    scale = min(area["width"] / 304, area["height"] / 240)
    return area["x"] + area["width"] / 2 + (x - 152) * scale, area["y"] + area["height"] / 2 + (y - 120) * scale


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=2)
    page.mouse.up()


def test_the_review_leads_to_the_player_and_looking_writes_nothing(page, project):
    page.keyboard.press("g")
    page.wait_for_url("**/player/**")
    expect(page.locator("#object-title")).to_contain_text("Object")
    press(page, "Escape", "Home", "ArrowRight", "Shift+ArrowRight", "+", "0", "v", "v", "v")
    expect(page.locator("#clock")).to_have_text("1.2 s of 3.9 s")
    page.mouse.click(*on_screen(page, 70, 150))
    expect(page.locator("#object-title")).to_have_text("Object 1")
    press(page, "n")
    expect(page.locator("#object-title")).to_have_text("Object 2")
    page.select_option("#speed", "3")
    press(page, "Space")
    expect(page.locator("#clock")).to_have_text("3.9 s of 3.9 s")
    page.click("#whole", position={"x": 1, "y": 5})
    expect(page.locator("#clock")).to_have_text("0.1 s of 3.9 s")
    assert log_length(project) == 0


def test_a_dragged_box_is_a_draft_until_enter_makes_it_a_key_frame(player, project, editor):
    x0, y0, x1, y1 = car_box(1_200_000)
    drag(player, (x1, y1), (x1 + 10, y1 + 6))
    press(player, "Shift+ArrowRight", "End")
    expect(player.locator("#draft")).to_contain_text("not saved")
    expect(player.locator("#clock")).to_contain_text("1.2 s of")
    assert log_length(project) == 0
    press(player, "Enter")
    expect(player.locator("#object-state")).to_have_text("accepted")
    boxes = editor.scene("north").object(1).boxes
    assert boxes["t_us"][boxes["key"]].tolist() == [1_200_000]
    assert boxes["xyxy"][boxes["key"]][0] == pytest.approx((x0, y0, x1 + 11, y1 + 6), abs=1)
    press(player, "Escape", "End", "z")
    expect(player.locator("#clock")).to_contain_text("0.9 s of")  # where it happened
    expect(player.locator("#object-state")).to_have_text("unjudged")


def test_objects_are_deleted_drawn_split_joined_shortened_and_marked_complete(player, editor):
    press(player, "x", "Escape")
    drag(player, car_box(1_200_000)[:2], car_box(1_200_000)[2:])
    press(player, "2", "Enter")
    drawn = editor.scene("north").object(5)
    assert drawn.name == "truck" and drawn.shown["t_us"].tolist() == list(range(900_000, 1_800_000, 100_000))
    press(player, "s", "j", "ArrowDown", "ArrowDown")
    expect(player.locator("#join-with")).to_have_text("Join with 6")
    press(player, "Enter", "ArrowRight", "]")
    assert editor.scene("north").object(5).shown["t_us"][[0, -1]].tolist() == [900_000, 1_300_000]
    press(player, "Escape", "i", "End")
    click(player, "[data-do=markComplete]")
    expect(player.locator("#saved")).to_contain_text("marked complete, 3 objects accepted")
    assert editor.scene("north").complete_us == [(1_300_000, 3_900_001)]


def test_it_says_no_more_than_is_saved_and_overwrites_nobody(player, served, editor):
    press(player, "b", "ArrowLeft")
    editor.delete("second", Shown("north", 1))
    press(player, "Enter")
    expect(player.locator("#toast")).to_contain_text("has changed since it was shown")
    expect(player.locator("#saved")).to_have_text("Not saved")
    press(player, "Escape")
    expect(player.locator("#object-state")).to_have_text("rejected")

    served.stop()
    player.keyboard.press("a")
    expect(player.locator("#stopped")).to_be_visible()
    expect(player.locator("#object-state")).to_have_text("rejected")
    served.start()
    expect(player.locator("#object-state")).to_have_text("accepted")
    assert editor.scene("north").object(1).state == "accepted"


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("player/overview", {"recording": "west"}, "no recording named"),
        ("save/player/draw", {"t_us": 150_000, "xyxy": [0, 0, 9, 9], "name": "cars"}, "not one of the instants"),
        ("save/player/draw", {"t_us": 100_000, "xyxy": [400, 0, 500, 9], "name": "cars"}, "at least 2 pixels"),
        ("save/player/draw", {"t_us": 100_000, "xyxy": [0, 0, 9, 9], "name": "boats"}, "no class 'boats'"),
        ("save/player/draw", {"t_us": 100_000, "xyxy": car_box(100_000), "name": "cars"}, "has a box in that place"),
        ("save/player/mark", {"start_us": 9, "end_us": 1, "complete": True}, "no labelled instant"),
        ("save/player/undo", {"action": 1}, "nothing to undo"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(client, project, path, fields, cause):
    answer = client.post(f"api/{path}", json={"reviewer": "first", "recording": "north"} | fields)
    assert answer.status_code == 409 and cause in answer.json()["error"]
    assert log_length(project) == 0
