"""The grid, in Chromium, by keyboard and by mouse."""

from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

from annotate.importing import import_dataset
from annotate.project import Project
from annotate.project.carrying import replace_proposals
from annotate.project.decisions import Ledger, outcomes
from annotate.review.queue.learning import PRIOR, Ranking
from annotate.review.summary import review_summary
from ncars_tools.events import make_events
from ncars_tools.formats.dat import encode_dat
from ncars_tools.protocol import Protocol
from tests.project.drawn import add_drawn_recording, change_settings
from tests.review.driving import click, go_to, marks, press, settle, tile, tile_ids
from tests.review.projects import add_copy, log_length, outcome_of, states

PICTURE = "canvas => canvas.toDataURL()"


def test_enter_accepts_the_page_except_the_tiles_marked(page, project):
    ids = tile_ids(page)
    press(page, "x", "ArrowRight", "0", "ArrowRight", "Space", "Space")
    assert (len(ids), page.inner_text("#accept"), log_length(project)) == (24, "Accept 22, save 2 marked", 0)
    press(page, "Enter")
    assert states(project) == {"accepted": 23, "rejected": 1, "unreviewed": 28}
    assert (outcome_of(project, ids[0]).state, outcome_of(project, ids[1]).sample.label) == ("rejected", "background")
    assert not set(ids) & set(tile_ids(page))
    assert page.inner_text("#saved") == "✓ Saved: 22 accepted, 1 relabelled, 1 rejected"
    assert page.inner_text("#seen") == "24 of 52 decided"
    assert page.locator(".class").all_text_contents() == ["background1 / 26", "cars22 / 2"]
    press(page, "Enter", "Enter")
    assert "All reviewed" in page.inner_text("#empty")


def test_the_mouse_does_all_that_the_keys_do(page, project):
    ids = tile_ids(page)
    tile(page, 3).click()
    tile(page, 4).hover()
    click(page, ".tools >> text=background")
    tile(page, 0).hover()
    click(page, ".tools >> text=All")
    assert states(project) == {"accepted": 3, "unreviewed": 49}
    click(page, "[data-do=accept]")
    assert (outcome_of(project, ids[3]).state, outcome_of(project, ids[4]).relabelled) == ("rejected", True)
    click(page, "header [data-do=undo]")
    assert states(project) == {"accepted": 3, "unreviewed": 49}
    click(page, "header [data-do=redo]")
    press(page, "Enter")  # the page's Enter, not the last button's
    assert states(project)["unreviewed"] == 4


def test_one_key_decides_a_track_beyond_the_page(visit, project):
    for number in range(30):
        add_copy(project, project.samples()[0], f"long{number}", track=9, stale=0.9)
    press(visit(), "0", "ArrowRight", "x", "t")
    assert states(project) == {"rejected": 29, "accepted": 1, "unreviewed": 52}
    assert sum(each.seen for each in outcomes(project)) == 24


def test_a_held_key_accepts_one_page_only(page, project):
    for _ in range(2):
        page.keyboard.down("Enter")
        settle(page)
        page.wait_for_timeout(450)
    page.keyboard.up("Enter")
    assert states(project)["accepted"] == 24


def test_a_second_enter_is_taken_only_after_time_for_a_look(page, project):
    for now_ms, accepted in ((1000, 24), (1180, 24), (2000, 48)):
        page.evaluate(f"performance.now = () => {now_ms}")
        page.keyboard.press("Enter")
        settle(page)
        assert states(project)["accepted"] == accepted


def test_a_double_click_accepts_one_page_only(page, project):
    page.hover("[data-do=accept]")
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        settle(page)
    assert states(project)["accepted"] == 24


def test_enter_works_straight_after_a_dialog_has_closed(page, project):
    press(page, "?")
    page.evaluate(
        """() => {
            const focused = document.activeElement;
            document.querySelector("#help").close();
            focused.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
        }"""
    )
    settle(page)
    assert states(project)["accepted"] == 24


def test_keys_go_to_the_tile_under_the_pointer(page):
    tile(page, 7).hover()
    press(page, "x")
    assert page.locator("[data-mark=reject]").get_attribute("data-id") == tile_ids(page)[7]
    label, tools = (tile(page, 7).locator(each).bounding_box() for each in (".label", ".tools"))
    assert tools["y"] + tools["height"] <= label["y"] + 1
    press(page, "Enter", "x")
    assert list(marks(page)) == [tile_ids(page)[7]]


def test_leafing_help_and_the_reviewers_name_by_mouse(page, project):
    first = tile_ids(page)
    click(page, "[data-do=skip]")
    assert not set(first) & set(tile_ids(page))
    click(page, "[data-do=back]")
    assert tile_ids(page) == first
    click(page, "header [data-do=help]")
    click(page, "#help .corner")
    press(page, "x")
    click(page, "#reviewer")
    page.fill("#name input", "other")
    click(page, "#name button")
    click(page, "[data-do=accept]")
    assert (review_summary(project).reviewers, states(project)["rejected"]) == ({"other": 24}, 0)


def test_a_new_order_never_swaps_the_page_in_view(page, project, served):
    first = tile_ids(page)
    last = project.samples()[-2].sample_id
    assert last not in first
    served.desk.ordering.adopt(Ranking([last], np.array([0.99]), PRIOR, 0, classified=True))
    expect(page.locator("#ordering")).to_contain_text("by classifier")
    settle(page)
    assert tile_ids(page) == first
    press(page, "Enter")
    expect(page.locator(f"#grid [data-id={last}]")).to_contain_text("classifier disagrees")


def test_looking_never_writes(page, project):
    first = tile_ids(page)
    press(page, "x", "ArrowDown", "s")
    assert not set(first) & set(tile_ids(page))
    press(page, "b")
    assert (tile_ids(page), tile(page, 0).get_attribute("data-mark")) == (first, "reject")
    press(page, "d", "ArrowRight", "ArrowDown", "n", "Escape", "Escape", "a", "Escape", "v", "Shift+V", "?")
    assert "accept the page" in page.inner_text("#help")
    assert log_length(project) == 0


def test_clips_move_and_every_tile_is_in_view_at_any_size(page):
    clip = page.locator("#grid canvas.clip").first
    still = clip.evaluate(PICTURE)
    press(page, "p")
    assert any(clip.evaluate(PICTURE) != still or page.wait_for_timeout(20) for _ in range(500))
    page.select_option("#size", "48")
    settle(page)
    assert page.locator("#grid .caption").first.evaluate("each => parseFloat(getComputedStyle(each).fontSize)") >= 12
    for width, height in ((1100, 620), (2560, 1440)):
        page.set_viewport_size({"width": width, "height": height})
        expect(tile(page, 47)).to_be_in_viewport(ratio=1)
        expect(page.locator("[data-do=accept]")).to_be_in_viewport(ratio=1)


def test_filters(page, project):
    add_copy(project, project.samples()[0], "doubtful", score=0.55)
    for field, value, matching in (("recording", "north", 27), ("label", "cars", 14), ("flag", "low score", 1)):
        page.select_option(f"[name={field}]", value)
        settle(page)
        assert page.inner_text("#subtitle").startswith(f"{matching} of ")
    assert "low score" in tile(page, 0).inner_text()
    page.fill("[name=min_score]", "0.6")
    press(page, "Enter")
    click(page, "text=Clear the filters")
    assert len(tile_ids(page)) == 24
    page.fill("[name=max_score]", "0.6")
    press(page, "Enter", "x", "Enter")
    click(page, "[data-view=rejected]")
    assert tile_ids(page) == ["doubtful"]
    press(page, "Space", "Enter")
    assert states(project) == {"accepted": 1, "unreviewed": 52}


def test_filters_by_keyboard(page):
    press(page, "f", "ArrowDown", "Escape")
    assert set(page.locator("#grid .label").all_inner_texts()) == {"background"}
    press(page, "Enter")
    assert page.inner_text("#subtitle").startswith("2 of 28 match")


def test_undo_brings_the_page_back_with_its_marks_even_after_a_restart(page, project, served):
    ids = tile_ids(page)
    press(page, "ArrowRight", "x", "Enter")
    served.stop()
    served.start()
    page.reload()
    settle(page)
    press(page, "z")
    assert (tile_ids(page), states(project)) == (ids, {"unreviewed": 52})
    assert page.locator("[data-mark=reject]").get_attribute("data-id") == ids[1]
    press(page, "y")
    assert states(project) == {"accepted": 23, "rejected": 1, "unreviewed": 28}


def test_undo_returns_to_the_view_and_the_filter_of_what_it_takes_back(page, project):
    page.select_option("[name=label]", "cars")
    settle(page)
    ids = tile_ids(page)
    press(page, "Enter")
    page.select_option("[name=label]", "background")
    go_to(page, "accepted")
    press(page, "z")
    assert (tile_ids(page), page.input_value("[name=label]")) == (ids, "cars")
    assert page.inner_text("#subtitle").startswith("26 of 52 match")


def test_marks_outlast_the_tab_and_are_owned_up_to_wherever_they_are(visit, project, served):
    page = visit()
    press(page, "s", "u", "ArrowRight", "1", "r", "r")
    ids, marked = tile_ids(page), marks(page)
    assert list(marked.values()) == ["✕ cannot tell", "✕ duplicate"]
    served.stop()
    served.start(token="a-token-that-replaces-it")
    again = visit(view=None, beside=page)
    page.close()
    assert (tile_ids(again), marks(again)) == (ids, marked)

    press(again, "Enter", "Enter", "Enter")
    go_to(again, "accepted")
    press(again, "x")
    go_to(again, "queue")
    assert (again.inner_text("#empty h1"), again.inner_text("#unsaved")) == ("Not all is saved", "1 mark not saved")
    press(again, "m", "Enter")
    assert (again.is_hidden("#unsaved"), states(project)["rejected"]) == (True, 3)


def test_a_stale_tab_saves_nothing_over_a_rejection_and_shows_what_changed(visit, project):
    page = visit()
    stale = visit(beside=page)
    ids = tile_ids(page)
    press(page, "d", "x")
    press(stale, "Enter")
    assert (outcome_of(project, ids[0]).state, stale.inner_text("#saved")) == ("rejected", "✓ Saved: 23 accepted")
    assert (tile_ids(stale), stale.inner_text("#toast")[:11]) == (ids[:1], "1 not saved")
    assert "rejected" in tile(stale, 0).inner_text()


def test_the_page_stops_when_the_server_is_gone_and_resumes_when_it_is_back(page, project, served):
    ids = tile_ids(page)
    # Stopped any earlier, the page might notice by itself and never take the key.
    page.route("**/save/verdicts", lambda route: (served.stop(), route.continue_()), times=1)
    page.keyboard.press("Enter")
    expect(page.locator("#stopped")).to_contain_text("does not answer")
    for key in ("Escape", "Escape", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#stopped")).to_be_visible()
    assert "Saved" not in page.inner_text("#saved")
    assert (tile_ids(page), page.inner_text("#seen")) == (ids, "0 of 52 decided")
    served.start()
    expect(page.locator("#stopped")).to_be_hidden()
    settle(page)
    assert states(project)["accepted"] == 24


def test_an_idle_page_stops_too_and_says_when_its_link_is_out_of_date(page, project, served):
    served.stop()
    expect(page.locator("#stopped")).to_contain_text("does not answer")
    page.keyboard.press("Enter")
    served.start(token="another-runs-token")
    expect(page.locator("#stopped")).to_contain_text("has been replaced")
    assert log_length(project) == 0


def test_the_page_stops_when_the_disk_is_full(page, project, monkeypatch):
    connection, full = Project.db.fget, True

    def limited(project):
        db = connection(project)
        db.execute(f"PRAGMA max_page_count = {1 if full else 10**6}")
        return db

    for number in range(44):
        add_copy(project, project.samples()[0], f"{number:0100}")
    project.db.execute("VACUUM")  # so that the database has no room for a page of verdicts without growing
    monkeypatch.setattr(Project, "db", property(limited))
    page.select_option("#size", "96")
    settle(page)
    page.keyboard.press("Enter")
    expect(page.locator("#stopped")).to_contain_text("disk is full")
    assert (page.inner_text("#saved"), log_length(project)) == ("Not saved", 0)
    full = False
    expect(page.locator("#saved")).to_contain_text("Saved: 96 accepted")


def test_two_reviewers_disagree_and_one_rules(visit, project):
    first = visit("first")
    ids = tile_ids(first)
    second = visit("second")
    assert not set(ids) & set(tile_ids(second))
    press(first, "x", "Enter")
    go_to(second, "second")
    assert (sorted(tile_ids(second)), second.locator("#grid .state").count()) == (sorted(ids), 0)
    press(second, "Enter")
    assert second.inner_text("#saved") == "✓ Saved: 23 accepted, 1 disputed"
    go_to(second, "queue")
    press(second, "z")
    assert (second.inner_text("#title"), second.locator("#grid .state").count()) == ("Second opinion", 0)
    press(second, "Enter")
    click(second, "[data-view=disputed]")
    assert tile_ids(second) == ids[:1]
    assert "first: reject, second: cars" in tile(second, 0).inner_text()
    press(second, "0", "Enter")
    assert outcome_of(project, ids[0]).sample.label == "background"
    assert review_summary(project).agreements[0].line().startswith("first and second agree on 23 of 24")


def test_a_reviewer_who_leaves_frees_their_pages_at_once(visit):
    first, second = visit("first"), visit("second")
    ids = tile_ids(first)
    expect(second.locator("#ordering")).to_contain_text("Also reviewing: first")
    first.goto("about:blank")
    expect(second.locator("#ordering")).not_to_contain_text("first")
    click(second, "[data-view=queue]")
    assert tile_ids(second) == ids


def test_a_small_audit_is_not_taken_as_proof_and_an_empty_queue_leads_to_an_open_one(page, served):
    press(page, "a")
    page.fill("#audit-size", "2")
    settle(page)
    promise = page.inner_text("#audit-best")
    press(page, "Enter")
    drawn = tile_ids(page)
    click(page, "[data-view=queue]")
    press(page, "Enter", "Enter", "Enter")
    click(page, "#empty button")
    assert tile_ids(page) == drawn
    press(page, "z")
    go_to(page, "audit")
    press(page, *(str(int(served.desk.outcome(each).sample.label == "cars")) for each in drawn), "Enter")
    assert (page.inner_text("#audit-rate"), promise.partition(": ")[2]) == ("0.0%", page.inner_text("#audit-line"))
    assert page.inner_text("#audit-rest-note").startswith("The interval is wide")


def test_a_blind_audit_and_accepting_the_rest(page, project, served):
    press(page, "a")
    page.fill("#audit-size", "6")
    press(page, "Enter")
    assert page.inner_text("#grid").strip() == ""
    labels = [served.desk.ledger.proposals[each].label for each in tile_ids(page)]
    press(page, "x", *(str(int(label == "cars")) for label in labels[1:4]), "Enter")
    assert states(project) == {"unreviewed": 52}
    tile(page, 4).hover()
    click(page, f".tools >> text={labels[4]}")
    press(page, f"Shift+Digit{int(labels[5] == 'cars')}", "Enter", "Enter")
    assert states(project) == {"accepted": 5, "rejected": 1, "unreviewed": 46}
    click(page, "[data-do=audit]")
    assert page.inner_text("#audit-line").startswith("1 wrong of 6 drawn (16.7%); 95% interval")
    click(page, "#audit-rest")
    assert (states(project)["accepted"], sum(each.seen for each in outcomes(project))) == (51, 6)
    click(page, "[data-view=unseen]")
    press(page, "Enter")
    assert sum(each.seen for each in outcomes(project)) == 30


def test_an_audit_can_be_continued_or_abandoned(page, project):
    press(page, "a", "Enter")
    click(page, "#fill >> text=cars")
    press(page, "Enter", "v", "a")
    assert page.inner_text("#audit-progress").startswith("24 of 52")
    click(page, "#audit-continue")
    assert page.inner_text("#title") == "Blind audit"
    press(page, "Shift+Digit0", "a")
    click(page, "#audit-abandon")
    assert review_summary(project).audits[0].line() == "abandoned, 24 of 52 answered"
    assert page.is_hidden("#unsaved")
    press(page, "a", "Enter")
    assert (len(tile_ids(page)), marks(page)) == (24, {})


def test_samples_labelled_meanwhile_turn_up_and_names_stay_text(visit, project):
    markup = "<b>x</b>&amp;"
    page = visit(markup)
    press(page, "Enter", "Enter", "Enter")
    add_drawn_recording(project, markup, seconds=0.5)
    expect(page.locator("#grid .tile")).to_have_count(4)
    assert page.inner_text("#reviewer") == markup
    assert page.inner_text("#facts").startswith(markup)
    assert page.locator("b", has_text="x").count() == 0


def test_an_open_page_follows_a_redo_and_its_carried_verdicts_can_be_confirmed(page, project):
    press(page, "x", "Enter")
    stale = tile_ids(page)
    classes = {"cars": ("car",), "cyclists": ("bicycle",)}
    change_settings(project, replace(project.settings, classes=classes, protocol=Protocol(min_height=41)))
    taller = [
        replace(each, sample_id=f"new{each.sample_id}", xyxy=(*each.xyxy[:3], each.xyxy[3] + 2))
        for each in project.samples(recording="north")
    ]
    carried = replace_proposals(Ledger(project), project.recording("north"), project.scene("north"), taller).carried
    expect(page.locator("[data-view=carried] span")).to_have_text(str(carried))
    assert (tile_ids(page), "cyclists" in page.inner_text("#balance")) == (stale, True)

    go_to(page, "carried")
    assert page.inner_text("#accept") == f"Confirm {carried}"
    before = states(project)
    press(page, "Enter")
    assert carried > 0 == review_summary(project).carried
    assert (states(project), before["rejected"]) == (before, 1)


def test_an_imported_dataset_with_many_classes_and_no_frames(visit, served, tmp_path):
    names = [f"class{number:02}" for number in range(12)]
    for number, name in enumerate(names):
        (folder := tmp_path / "dataset" / "train" / name).mkdir(parents=True)
        (folder / "a_td.dat").write_bytes(encode_dat(make_events([0, 900], [0, 20 + number], [3, 9], [0, 1])))
    import_dataset(tmp_path / "dataset", tmp_path / "imported")
    served.stop()
    served.folder = tmp_path / "imported"
    served.start()
    page = visit()
    assert page.locator("#grid .clip").count() == 12
    expect(page.locator("#grid .gray")).to_have_count(12)
    assert page.locator("#grid .on-picture").all_inner_texts() == ["reconstructed"] * 12
    press(page, "l")
    page.select_option(".tools select", "class11")
    settle(page)
    press(page, "ArrowRight", "d")
    expect(page.locator("#box-tools")).to_be_hidden()
    expect(page.locator("#scene .gray")).to_be_visible()
    press(page, "3", "Escape", "Enter")
    assert [each.sample.label for each in outcomes(Project(served.folder))] == ["class11", "class03", *names[2:]]
