import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import LinearSVC

from features.learning.svm import DEFAULT_COST, SvmTrainer


def problem(classes, count=400):
    rows, targets = make_classification(count, 30, n_informative=8, n_classes=classes, random_state=0)
    return rows.astype(np.float32) + 5, targets


@pytest.mark.parametrize("classes", [2, 4])
def test_it_finds_liblinear_s_solution(classes, monkeypatch):
    monkeypatch.setattr("features.learning.svm._TOLERANCE", 1e-3)
    monkeypatch.setattr("features.learning.svm._MAX_PASSES", 2000)
    rows, targets = problem(classes)
    centred, scale = rows - rows.mean(axis=0), rows.var(axis=0).sum()
    trainer = SvmTrainer(rows.copy(), targets)
    for cost in (3.0, 0.3, 10.0):  # each fit starts from the one before
        theirs = LinearSVC(C=cost / scale, intercept_scaling=scale**0.5, tol=1e-8).fit(centred, targets)
        np.testing.assert_allclose(trainer.fit(cost).scores(rows), theirs.decision_function(centred), atol=2e-3)


def test_one_cost_suits_rows_of_any_scale():
    rows, targets = problem(2)
    small, large = (SvmTrainer(rows * by, targets).fit(3.0).scores(rows * by) for by in (2**-10, 2**10))
    np.testing.assert_allclose(small, large, atol=1e-3)


def test_held_out_labels_do_not_reach_the_fit():
    rows, targets = problem(2)
    train, changed = np.arange(300), np.concatenate([targets[:300], 1 - targets[300:]])
    first, second = (SvmTrainer(rows.copy(), each).fit(3.0, train) for each in (targets, changed))
    np.testing.assert_array_equal(first.weights, second.weights)


def test_tuning_leaves_the_default_only_for_a_real_gain():
    rng, targets = np.random.default_rng(0), np.arange(600) % 2
    train, held_out = np.arange(400), np.arange(400, 600)
    easy = rng.normal(size=(600, 5)) + 10 * targets[:, None]
    faint = np.column_stack([0.1 * targets + rng.normal(0, 0.03, 600), rng.normal(size=(600, 20))])
    easy_cost, faint_cost = (
        SvmTrainer(rows.astype(np.float32), targets).tune(train, held_out).cost for rows in (easy, faint)
    )
    assert easy_cost == DEFAULT_COST < faint_cost


def test_identical_rows_give_the_commoner_class():
    rows = np.ones((10, 3), np.float32)
    assert (SvmTrainer(rows.copy(), (np.arange(10) < 7).astype(int)).fit(3.0).scores(rows) > 0).all()
