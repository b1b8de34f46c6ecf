import threading

import numpy as np
import pytest

import features.checks
from annotate.project.flags import DISAGREES
from annotate.review.desk import Desk, Verdict
from annotate.review.pages import Selection
from tests.review.projects import add_copy, as_proposed, outcome_of, sample_at, states


@pytest.mark.parametrize(
    ("label", "hints", "reason"),
    [
        ("cars", {"score": 0.55}, "low score"),
        ("cars", {"score_spread": 0.3}, "unsteady score"),
        ("cars", {"stale": 0.8}, "stale gray"),
        ("cars", {"events": 520}, "few events"),
        ("background", {"hot_share": 0.5}, "hot pixels"),
        ("background", {"vehicle_gap": 2}, "vehicle nearby"),
    ],
)
def test_a_hint_puts_a_sample_first_with_its_reason(project, desk, label, hints, reason):
    add_copy(project, sample_at(project, 400_000, label), "odd", **hints)
    assert desk.page("a", size=1).sample_ids == desk.page("a", Selection(reason=reason)).sample_ids == ["odd"]
    assert desk.reasons(["odd"]) == [(reason,)]


def test_the_classifier_puts_flipped_labels_first_and_drops_nothing(project):
    flipped = {sample_at(project, t_us, "background").sample_id for t_us in (400_000, 2_500_000)}
    project.db.executemany("UPDATE samples SET label = 'cars' WHERE sample_id = ?", [(each,) for each in flipped])
    desk = Desk(project)
    desk.ordering.learn()
    assert set(desk.page("a", size=2).sample_ids) == flipped
    assert states(project) == {"unreviewed": 52}
    desk.decide("a", [Verdict(each, None) for each in flipped])
    assert {outcome_of(project, each).flags for each in flipped} == {(DISAGREES,)}


@pytest.mark.parametrize(("telling", "idle"), [("stale", "hot_share"), ("hot_share", "stale")])
def test_the_order_learns_which_reason_finds_errors(project, desk, telling, idle):
    cars = project.samples("label = 'cars'")[:12]
    ids = {
        hint: [add_copy(project, car, f"{hint}{n}", **{hint: 0.9}).sample_id for n, car in enumerate(cars)]
        for hint in (idle, telling)
    }
    desk.page("a")
    desk.decide("a", [*as_proposed(desk, ids[idle][:9]), *(Verdict(each, None) for each in ids[telling][:9])])
    desk.ordering.learn()
    assert set(desk.page("a", size=3).sample_ids) == set(ids[telling][9:])


def test_pages_and_decisions_go_on_while_the_classifier_is_fitted(project, desk, monkeypatch):
    fitting, release = threading.Event(), threading.Event()

    def slow_fit(rows, *_):
        fitting.set()
        release.wait(60)
        return np.zeros(len(rows))

    monkeypatch.setattr(features.checks, "suspicion_from", slow_fit)
    desk.ordering.start()
    assert fitting.wait(120)
    desk.decide("a", as_proposed(desk, desk.page("a", size=5).sample_ids))
    assert (states(project)["accepted"], desk.ordering.fits) == (5, 0)
    release.set()
    desk.ordering.stop()
    assert desk.ordering.fits == 1
