from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from features.checks.shortcuts import size_only_answers
from features.statistics import accuracy_interval, holm, paired_p_value, size_balancing_weights


@pytest.mark.parametrize("right", [0, 37, 100])
def test_independent_samples_get_wilson_s_interval(right):
    expected = binomtest(right, 100).proportion_ci(method="wilson")
    assert accuracy_interval(np.arange(100) < right, np.arange(100)) == pytest.approx(expected, abs=1e-3)


def test_copies_of_a_sample_do_not_narrow_the_interval():
    correct, groups = np.arange(100) < 80, np.arange(100)
    assert accuracy_interval(correct.repeat(20), groups.repeat(20)) == pytest.approx(accuracy_interval(correct, groups))


def test_samples_of_no_weight_do_not_count_in_the_interval():
    correct, groups = np.arange(100) % 5 > 0, np.arange(100)
    assert accuracy_interval(correct, groups, 3.0 * (groups < 30)) == pytest.approx(
        accuracy_interval(correct[:30], groups[:30])
    )


def test_with_independent_samples_the_paired_test_is_mcnemar_s_and_copies_add_nothing():
    first, second = np.array([[1, 0]] * 14 + [[0, 1]] * 4 + [[1, 1]] * 50 + [[0, 0]] * 9, bool).T
    groups, expected = np.arange(len(first)), binomtest(4, 18).pvalue
    assert paired_p_value(first, second, groups) == pytest.approx(expected)
    assert paired_p_value(first.repeat(30), second.repeat(30), groups.repeat(30)) == pytest.approx(expected)
    assert paired_p_value(first, first, groups) == 1


@given(st.integers(0, 999))
def test_the_paired_test_counts_every_way_to_swap_the_methods_within_groups(seed):
    rng = np.random.default_rng(seed)
    first, second, groups = rng.random((3, 40)) < 0.8, rng.random((2, 40)) < 0.6, rng.integers(0, 7, 40)
    leads = np.bincount(groups, first.mean(axis=0) - second.mean(axis=0), 7)
    swapped = np.abs(np.array(list(product((1, -1), repeat=7))) @ leads)
    assert paired_p_value(first, second, groups) == pytest.approx(np.mean(swapped > abs(leads.sum()) - 1e-9))


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_size_alone_scores_chance_on_the_balanced_weighting():
    rng = np.random.default_rng(0)
    labels = (rng.random(8000) < 0.3).astype(int)
    heights = np.exp(rng.normal(4 - 0.4 * labels, 0.25))
    sizes = np.column_stack([heights * np.exp(rng.normal(0.3 * labels, 0.2)), heights]).round()
    correct = size_only_answers(sizes[:4000], labels[:4000], sizes[4000:]) == labels[4000:]
    weights = size_balancing_weights(sizes[4000:], labels[4000:])
    assert correct.mean() > 0.85
    assert np.average(correct, weights=weights) == pytest.approx(0.5, abs=0.04)
    assert weights @ labels[4000:] == pytest.approx(weights.sum() / 2)


def test_with_one_size_it_balances_the_classes_and_with_none_in_common_there_is_no_weighting():
    labels = np.repeat([0, 1], [40, 10])
    assert size_balancing_weights(np.full((50, 2), 34), labels).tolist() == [0.25] * 40 + [1] * 10
    assert size_balancing_weights(np.column_stack([labels, labels]) * 50 + 30, labels) is None
    assert size_balancing_weights(np.full((50, 2), 34), np.zeros(50)) is None
