"""Two reviewers in browsers of their own, one with a spare tab, act at random while the server comes and goes.

A model, which knows only what the pages showed and which keys were pressed, says what must be on disk.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass
from random import Random

import pytest
from playwright.sync_api import expect

from annotate.project.decisions import Ledger
from tests.review.driving import go_to, marks, press, settle, tile_ids

STEPS = int(os.environ.get("NCARS_TEST_STEPS", 40))
VIEWS = ["queue", "queue", "second", "second", "disputed", "accepted", "rejected"]
ON_SCREEN = """() => [...document.querySelectorAll("#grid .tile")].map(tile => ({
    ...tile.dataset,
    label: tile.querySelector(".label")?.textContent,
    marked: tile.querySelector(".mark").textContent.slice(2),
}))"""


@dataclass
class Step:
    reviewer: str
    verdicts: dict  # by sample: the label, and whether it settles a dispute
    undone: bool = False
    steps_at_undo: int = 0


class Model:
    def __init__(self):
        self.steps, self.redoable = [], {"ann": [], "bob": []}

    def verdicts(self, sample_id):
        standing = {}
        for step in self.steps:
            if not step.undone and sample_id in step.verdicts:
                label, settles = step.verdicts[sample_id]
                standing = ({} if settles else standing) | {step.reviewer: label}
        return standing

    def state(self, sample_id):
        labels = set(self.verdicts(sample_id).values())
        return (
            "disputed" if len(labels) > 1 else "rejected" if None in labels else "accepted" if labels else "unreviewed"
        )


class Run:
    def __init__(self, visit, served, project, seed):
        self.served, self.ledger, self.model, self.rng = served, Ledger(project), Model(), Random(seed)
        ann = visit("ann")
        self.tabs = [("ann", ann), ("ann", visit(beside=ann)), ("bob", visit("bob"))]
        self.dealt, self.met = {}, Counter()
        for _, page in self.tabs:
            page.select_option("#size", "12")
            settle(page)
        self.ledger.refresh()

    def act(self, action=None):
        reviewer, page = self.rng.choice(self.tabs)
        weights = {self.mark: 5, self.enter: 6, self.view: 4, self.undo: 3}
        weights |= {self.redo: 2, self.race: 1, self.reload: 1, self.crash: 1}
        action = action or self.rng.choices(list(weights), list(weights.values()))[0]
        if action != self.mark:
            self.dealt.pop(page, None)
        action(reviewer, page)
        self.ledger.refresh()
        for sample_id, outcome in self.ledger.outcomes.items():
            assert dict(outcome.verdicts) == self.model.verdicts(sample_id)

    def mark(self, reviewer, page):
        for _ in range(3):
            press(page, self.rng.choice(["x", "x", "0", "1"]), "ArrowRight")

    def enter(self, reviewer, page):
        tiles, view = page.evaluate(ON_SCREEN), page.get_attribute("nav [aria-current=true]", "data-view")
        given = {
            tile["id"]: (tile, None if tile.get("mark") == "reject" else tile["marked"] or tile["label"])
            for tile in tiles
            if tile.get("mark") or tile["needs"] == "look"
        }
        page.evaluate("document.querySelector('#toast').textContent = ''")
        before = len(self.ledger.actions)
        press(page, "Enter")
        self.ledger.refresh()
        actions = list(self.ledger.actions.values())[before:]
        assert len(actions) <= 1
        saved = {decision.sample_id for action in actions for decision in action.decisions}
        assert saved <= given.keys()

        for sample_id, (tile, _) in given.items():
            standing = self.model.verdicts(sample_id)
            is_blind = view == "second" and tile["state"] == "unreviewed"
            if sample_id in saved:  # only over what the tile showed, or beside a verdict that it hid
                assert reviewer not in standing if is_blind else self.model.state(sample_id) == tile["state"]
            elif view == "queue" and tile["state"] == "unreviewed":
                assert standing
        if saved:
            verdicts = {each: (given[each][1], given[each][0]["state"] == "disputed") for each in saved}
            self.model.steps.append(Step(reviewer, verdicts))
            self.model.redoable[reviewer] = []
            said = {word: int(count) for count, word in re.findall(r"(\d+) (\w+ed)\b", page.inner_text("#saved"))}
            said = Counter(said) + Counter(accepted=said.get("relabelled", 0))
            del said["relabelled"]
            assert said == Counter(map(self.model.state, saved))
            self.met.update(said.keys())
        if saved != given.keys():
            assert re.search("not saved|Nothing was saved", page.text_content("#toast"))
            self.met["stale"] += 1

    def race(self, reviewer, page):
        """Both tabs of one reviewer show the same page, and each accepts it."""
        own = [each for name, each in self.tabs if name == "ann"]
        for each in own:
            self.dealt.pop(each, None)
            go_to(each, "queue")
        self.mark("ann", own[0])
        for each in own:
            self.enter("ann", each)

    def undo(self, reviewer, page):
        press(page, "z")
        if done := [step for step in self.model.steps if step.reviewer == reviewer and not step.undone]:
            done[-1].undone, done[-1].steps_at_undo = True, len(self.model.steps)
            self.model.redoable[reviewer].append(done[-1])
            assert done[-1].verdicts.keys() <= set(tile_ids(page))
            self.met["undo"] += 1

    def redo(self, reviewer, page):
        press(page, "y")
        if self.model.redoable[reviewer]:
            step = self.model.redoable[reviewer][-1]
            since = [each for each in self.model.steps[step.steps_at_undo :] if not each.undone]
            if not any(each.verdicts.keys() & step.verdicts.keys() for each in since):
                self.model.redoable[reviewer].pop().undone = False

    def view(self, reviewer, page):
        go_to(page, view := self.rng.choice(VIEWS))
        if view not in ("accepted", "rejected"):
            self.dealt[page] = reviewer, set(tile_ids(page))
            assert not any(ids & self.dealt[page][1] for name, ids in self.dealt.values() if name != reviewer)

    def reload(self, reviewer, page):
        go_to(page, "queue")
        self.mark(reviewer, page)
        shown = tile_ids(page), marks(page)
        page.reload()
        settle(page)
        assert (tile_ids(page), marks(page)) == shown

    def crash(self, reviewer, page):
        """The server saves a page, and goes before its answer arrives."""

        def lose_answer(route):
            route.fetch()
            self.served.stop()
            self.served.start()
            route.abort()
            self.met["crash"] += 1

        go_to(page, "queue")
        others = {other: tile_ids(other) for _, other in self.tabs if other is not page}
        page.route("**/save/verdicts", lose_answer, times=1)
        self.enter(reviewer, page)
        page.unroute("**/save/verdicts")
        for _, each in self.tabs:
            each.wait_for_event("response", lambda response: response.url.endswith("/status"))
            expect(each.locator("#stopped")).to_be_hidden()
        assert all(tile_ids(other) == ids for other, ids in others.items() if ids)


@pytest.mark.parametrize("seed", os.environ.get("NCARS_TEST_SEEDS", "0").split())
def test_what_is_on_disk_is_what_the_pages_showed_and_said(visit, served, project, seed):
    run = Run(visit, served, project, int(seed))
    for action in (run.race, run.crash, *[None] * STEPS):
        run.act(action)
    assert {"accepted", "stale", "crash"} <= run.met.keys(), run.met
