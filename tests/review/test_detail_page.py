"""The detail view, in Chromium."""

from playwright.sync_api import expect

from annotate.project.decisions import outcomes
from tests.project.drawn import add_objects
from tests.review.driving import click, press, settle, tile, tile_ids
from tests.review.projects import log_length, outcome_of, states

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
    assert page.inner_text("#crop-note") == "Marked “background”, not yet saved."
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
    for tool, note in (("editBox", "a key frame"), ("newBox", "a new object")):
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
    assert page.locator("#scene svg").first.locator(".object").count() == 1
    press(page, "0")
    assert page.locator("#scene svg").first.locator(".object").count() == 2


def test_a_moved_box_is_kept_as_drawn_and_an_unmoved_one_is_only_accepted(page, project, served):
    press(page, "d", "b", "Enter")
    assert page.inner_text("#saved") == "✓ Saved: 1 accepted"
    drag(page, (60, 150), (55, 140))
    drag(page, (85, 160), (153, 169), pane=1)
    expect(page.locator("#crop-note")).to_contain_text("Saved as drawn, 128 \u00d7 49 px")
    assert log_length(project) == 1
    click(page, "[data-do=confirm]")
    assert served.desk.object("north#0").boxes["xyxy"][0].tolist() == [25, 120, 153, 169]
    press(page, "z")
    assert served.desk.object("north#0").boxes["xyxy"][0].tolist() == [30, 130, 90, 170]


def test_a_drag_within_a_background_draws_the_missed_car(page, project):
    page.select_option("[name=label]", "background")
    settle(page)
    first = tile_ids(page)[0]
    press(page, "d")
    drag(page, (150, 140), (160, 150))
    expect(page.locator("#crop-note")).to_contain_text("At 10 \u00d7 10 px this box is too small")
    press(page, "Escape")
    drag(page, (150, 139), (215, 180))
    press(page, "Enter")
    assert ("drawn" in page.inner_text("#saved"), outcome_of(project, first)) == (True, None)


def test_an_undo_that_reaches_an_earlier_page_is_shown_in_the_grid(page, project):
    ids = tile_ids(page)
    press(page, "Enter", "d", "z")
    assert (page.is_visible("#detail"), tile_ids(page), states(project)) == (False, ids, {"unreviewed": 52})


def test_adding_a_box_by_keyboard_and_undoing_it(page, project):
    press(page, "d", "n", *["ArrowUp"] * 5, "0", "Enter")
    drawn = outcomes(project)[-1]
    assert (drawn.box, drawn.sample.label, drawn.sample.xyxy) == ("drawn", "background", (122, 90, 182, 130))
    press(page, "z")
    assert states(project) == {"unreviewed": 52}


def test_the_detail_of_an_audits_sample_is_blind(page, project):
    press(page, "a", "Enter", "d", "b")
    assert not {"cars", "background", "track", "score"} & set(page.inner_text("#detail .top").split())
    assert page.locator("#scene :is(.object, .other, .draft)").count() == 0
    press(page, "1")
    assert (tile(page, 0).inner_text().strip(), states(project)) == ("cars", {"unreviewed": 52})
