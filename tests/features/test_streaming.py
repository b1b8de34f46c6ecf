"""Samples read on demand, and features kept on disk."""

import os

import numpy as np
import pytest

from features import make_method
from features.checks import describe, suspicion_from
from features.learning import streaming
from features.learning.streaming import LazySamples, StoredRows, dataset_samples, feature_rows
from ncars_tools import Dataset
from tests.features.made import CANVAS_WH, scattered, stripes

SAMPLES = [scattered(seed, 10 + seed) for seed in range(70)]


class Counting:
    """Describes a sample by its number of events, and remembers those that it has described."""

    def __init__(self, factor=1):
        self.factor, self.seen = factor, []

    def __call__(self, batch, out):
        self.seen += np.diff(batch.offsets).tolist()
        out[:] = self.factor * np.diff(batch.offsets)[:, None]


def described(folder, samples=SAMPLES, factor=1, name="count", **options):
    """The event counts of the samples that had to be described. The rows are checked on the way."""
    counting = Counting(factor)
    rows = feature_rows(counting, samples, 3, name=name, folder=folder, **options)
    assert isinstance(rows, StoredRows)
    assert rows[::-1].tolist() == [[factor * len(events)] * 3 for events in samples[::-1]]
    return sorted(counting.seen)


def test_only_new_samples_are_described_and_the_first_as_a_check(tmp_path):
    assert described(tmp_path, SAMPLES[:67] * 2) == list(range(10, 77))
    assert described(tmp_path) == [10, 77, 78, 79]
    assert len(described(tmp_path, name="other settings")) == 70


def test_rows_of_older_code_are_not_used(tmp_path):
    described(tmp_path)
    assert len(described(tmp_path, factor=2)) == 71


def test_with_keys_a_stored_sample_is_not_read(tmp_path):
    keys, read = [str(index) for index in range(70)], []
    described(tmp_path, keys=keys)
    lazy = LazySamples(lambda index: read.append(index) or SAMPLES[index], range(70))
    feature_rows(Counting(), lazy, 3, name="count", folder=tmp_path, keys=[*keys[:69], "moved"])
    assert read == [0, 69]


def test_a_damaged_or_unfinished_row_is_computed_again(tmp_path):
    described(tmp_path)
    (file,) = tmp_path.glob("*.rows")
    content = bytearray(file.read_bytes())
    content[len(content) // 70 * 5 + 17] ^= 1
    file.write_bytes(content[:-3])
    assert described(tmp_path) == [10, 15, 79]
    assert described(tmp_path) == [10]


def test_the_files_used_longest_ago_make_room(tmp_path, monkeypatch):
    described(tmp_path, name="old")
    (old,) = tmp_path.glob("*.rows")
    os.utime(old, (0, 0))
    monkeypatch.setattr(streaming, "FOLDER_BYTES", old.stat().st_size)
    described(tmp_path, name="new")
    assert described(tmp_path, name="new") == [10]
    assert not old.exists()


def test_a_folder_that_cannot_be_made_only_costs_time(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert len(described(tmp_path / "file/features")) == 70
    assert "features are not kept" in caplog.text


def test_results_do_not_depend_on_where_the_rows_are(tmp_path, monkeypatch):
    samples, labels = stripes(120, events=100)

    def results():
        tuned = make_method("hats-tuned", canvas_wh=CANVAS_WH).fit(samples, labels)
        return tuned.weights(), suspicion_from(describe(samples), labels)

    in_memory = results()
    monkeypatch.setenv("NCARS_CACHE", str(tmp_path))
    monkeypatch.setattr(streaming, "ROW_BYTES_IN_MEMORY", 0)
    np.testing.assert_equal(results(), in_memory)
    assert len(list(tmp_path.glob("features/*.rows"))) == 2


@pytest.mark.parametrize("threaded", [False, True])
def test_a_dataset_s_samples_behave_like_a_list_that_cannot_be_spoilt(dataset, monkeypatch, threaded):
    monkeypatch.setattr(streaming, "EVENT_BYTES_IN_MEMORY", 50_000)
    opened = Dataset(dataset)
    opened.slow_to_read = threaded
    whole, lazy = opened.load(), dataset_samples(opened)
    for events in lazy:
        events["x"] = 0
    np.testing.assert_equal(list(lazy), whole)
    np.testing.assert_equal(list(lazy[10:][np.array([3, 1])]), [whole[13], whole[11]])
    np.testing.assert_equal(lazy[-1], whole[-1])
