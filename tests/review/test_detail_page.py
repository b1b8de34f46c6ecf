"""The detail view, in Chromium."""

from playwright.sync_api import expect

from annotate.project.decisions import outcomes
from tests.project.drawn import add_objects
from tests.review.driving import click, press, settle, tile, tile_ids
from tests.review.projects import log_length, outcome_of, sample_at, states

ON_SCREEN = """(overlay, [x, y]) => {
    const point = new DOMPoint(x, y).matrixTransform(overlay.getScreenCTM());
    return [point.x, point.y];
}"""


def drag(page, start, end, pane=0):
    """Drag between two points of the sensor."""
    overlay = page.locator("#scene svg").nth(pane)
    page.mouse.move(*overlay.evaluate(ON_SCREEN, start))
    page.mouse.down()
    page.mouse.move(*overlay.evaluate(ON_SCREEN, end), steps=2)
    page.mouse.up()
    settle(page)


def own_boxes(page):
    return page.locator("#scene .own").evaluate_all(
        "boxes => boxes.map(box => [box.x, box.y].map(at => at.baseVal.value))"
    )


def test_scrubbing_and_the_tracks_neighbours(page, project):
    tile(page, 0).hover()
    click(page, ".tools >> text=Open")
    assert own_boxes(page) == [[30, 130], [30, 130]]
    gray = page.locator("#scene .gray")
    level_at = "(canvas, x) => canvas.getContext('2d').getImageData(x, 150, 1, 1).data[0]"
    assert gray.evaluate(level_at, 35) > 200 > gray.evaluate(level_at, 105)
    press(page, "ArrowRight")
    click(page, "[data-do=later]")
    assert (page.inner_text("#clock"), own_boxes(page)) == ("0.3 s", [])
    assert gray.evaluate(level_at, 35) < 200 < gray.evaluate(level_at, 105)
    page.locator("#instant").fill("2500000")
    settle(page)
    assert page.inner_text("#clock") == "2.5 s"
    press(page, "Home", ".", ".", ",")
    assert (page.inner_text("#clock"), page.inner_text("#slice-clock")) == ("0.1 s", "6 ms")

    press(page, "ArrowDown")
    assert own_boxes(page)[0] == [60, 130]
    click(page, "#neighbours .tile >> nth=2")
    assert own_boxes(page)[0] == [90, 130]
    drag(page, (230, 150), (230, 150))
    assert (page.inner_text("#detail-title"), log_length(project)) == ("background", 0)


def test_verdicts_in_detail_are_saved_at_once(page, project):
    ids = tile_ids(page)
    press(page, "d", "x", "ArrowDown", "Enter", "ArrowDown")
    click(page, "#choices >> text=background")
    found = [outcome_of(project, each) for each in ids[:3]]
    assert [(each.state, each.relabelled) for each in found] == [
        ("rejected", False),
        ("accepted", False),
        ("accepted", True),
    ]
    press(page, "Escape")
    assert (tile_ids(page), page.inner_text("#accept")) == (ids, "Accept 21")


def test_a_mark_from_the_grid_is_shown_and_saved_in_detail(page, project):
    first = tile_ids(page)[0]
    press(page, "0", "d")
    assert page.inner_text("#crop-note") == "Marked as background, not yet saved."
    press(page, "Enter")
    assert outcome_of(project, first).sample.label == "background"
    click(page, "#detail [data-do=undo]")
    assert states(project) == {"unreviewed": 52}
    click(page, "#detail [data-do=redo]")
    click(page, "#detail .top [data-do=close]")
    assert (page.is_visible("#detail"), states(project)["accepted"]) == (False, 1)


def test_the_pages_tiles_are_leafed_through_in_detail(page, project):
    ids = tile_ids(page)
    press(page, "d")
    assert page.is_disabled("[data-do=previous]")
    press(page, "s", "PageDown", "x")
    click(page, "[data-do=previous]")
    press(page, "0", "PageUp", "PageUp")
    click(page, "[data-do=next]")
    press(page, "Escape")
    assert [outcome_of(project, each).state for each in ids[:3]] == ["unreviewed", "accepted", "rejected"]
    assert page.get_attribute("#grid [aria-selected]", "data-id") == ids[1]


def test_the_buttons_of_the_detail(page, project):
    press(page, "d", "Shift+ArrowRight")
    click(page, "[data-do=earlier]")
    assert page.inner_text("#clock") == "1.0 s"
    click(page, "[data-do=home]")
    page.locator("#slice").fill("7")
    assert (page.inner_text("#clock"), page.inner_text("#slice-clock")) == ("0.1 s", "50 ms")
    click(page, "#play")
    expect(page.locator("#slice-clock")).not_to_have_text("50 ms")
    for tool, note in (("editBox", "New crop"), ("newBox", "New sample")):
        click(page, f"[data-do={tool}]")
        expect(page.locator("#crop-note")).to_contain_text(note)
        click(page, "#draft-tools [data-do=close]")
    assert log_length(project) == 0
    click(page, "#choices >> text=Reject")
    assert states(project)["rejected"] == 1


def test_doubtful_detections_show_only_while_a_background_is_placed(page, project):
    doubtful = (100_000, 99, "car", False, 0.2, (200, 20, 260, 60))
    add_objects(project, "north", [doubtful])
    press(page, "d", "n")
    assert page.locator("#scene svg").first.locator(".vehicle").count() == 1
    press(page, "0")
    assert page.locator("#scene svg").first.locator(".vehicle").count() == 2


def test_moving_and_resizing_a_box(page, project):
    car = sample_at(project, 100_000, "cars").sample_id
    press(page, "d")
    drag(page, (60, 150), (55, 140))
    drag(page, (85, 160), (95, 175), pane=1)
    expect(page.locator("#crop-note")).to_contain_text("New crop: 70 \u00d7 55 px")
    assert log_length(project) == 0
    click(page, "[data-do=confirm]")
    assert outcome_of(project, car).sample.xyxy == (25, 120, 95, 175)
    press(page, "b", "ArrowRight", "Shift+ArrowDown", "Enter")
    assert outcome_of(project, car).sample.xyxy == (27, 120, 97, 177)
    press(page, "z", "Escape")
    assert tile(page, 0).locator(".clip").get_attribute("height") == "55"


def test_drawing_a_missed_car_reopens_the_backgrounds_under_it(page, project):
    press(page, "Enter", "Enter", "Enter", "v", "d", "ArrowRight")
    drag(page, (150, 20), (160, 30))
    expect(page.locator("#crop-note")).to_contain_text("too small")
    press(page, "Enter", "Escape")
    drag(page, (230, 180), (170, 135))
    expect(page.locator("#crop-note")).to_contain_text("back to the queue: 3")
    press(page, "Enter")
    drawn = outcomes(project)[-1].sample
    assert (drawn.label, drawn.box_us, drawn.xyxy) == ("cars", 200_000, (170, 135, 230, 180))
    press(page, "Escape", "Shift+V")
    assert page.locator("#grid .reason").all_inner_texts() == ["touches a new box"] * 3
    press(page, "z")
    assert states(project) == {"accepted": 52}


def test_adding_a_box_by_keyboard_and_undoing_it(page, project):
    press(page, "d", "n", *["ArrowUp"] * 5, "0", "Enter")
    drawn = outcomes(project)[-1]
    assert (drawn.box, drawn.sample.label, drawn.sample.xyxy) == ("drawn", "background", (122, 90, 182, 130))
    press(page, "z")
    assert states(project) == {"unreviewed": 52}


def test_the_detail_of_an_audits_sample_is_blind(page, project):
    press(page, "a", "Enter", "d", "b")
    assert not {"cars", "background", "track", "score"} & set(page.inner_text("#detail .top").split())
    assert page.locator("#scene :is(.vehicle, .other, .draft)").count() == 0
    press(page, "1")
    assert (tile(page, 0).inner_text().strip(), states(project)) == ("cars", {"unreviewed": 52})
