import json
import re
import shutil

import numpy as np
import pytest

from features import load_model
from features.evaluation import area_under_curve, evaluate
from features.task import load_task
from ncars_tools import Dataset
from ncars_tools.errors import DatasetError
from tests.features.made import EMPTY, listed, stripes, write_dataset, write_sample


def summary_of(ncars, dataset, *options):
    ncars("evaluate", dataset, "--json", dataset.parent / "result.json", *options)
    return json.loads((dataset.parent / "result.json").read_text())


def mislabel(dataset, name="obj_000001_td.dat"):
    (dataset / "n-cars_test/cars/obj_000001_td.dat").rename(dataset / "n-cars_test/background" / name)


def test_area_under_curve():
    assert area_under_curve(np.array([0, 0, 1, 1]), np.array([0, 2, 1, 3])) == 0.75
    assert area_under_curve(np.array([0, 2]), np.array([[1, 9, 1], [0, 9, 0]])) == 0.5  # 1 for class 0, 0 for class 2
    assert area_under_curve(np.array([1, 1]), np.array([0, 1])) is None


def test_the_summary_counts_a_mistake(ncars, dataset):
    mislabel(dataset)
    summary = summary_of(ncars, dataset, "--set", "radius=2", "--set", "canvas-wh=40,30", "--set", "count_self=True")
    assert summary["accuracy"] == 19 / 20
    assert summary["confusion"] == [[10, 1], [0, 9]]
    assert summary["auc"] >= 10 / 11
    assert (summary["train_samples"], summary["scored_on"]) == (60, "test")
    assert summary["details"]["features"] == 4 * 3 * 2 * 25
    assert summary["parameters"]["count_self"] is True


def test_validation_leaves_the_test_split_and_whole_groups_alone(dataset):
    task = load_task(dataset, validation=True)
    assert sorted(task.train.paths + task.scored.paths) == sorted(Dataset(dataset).paths)
    assert not set(task.train.groups) & set(task.scored.groups)
    assert len(task.scored.paths) == 12


def test_save_then_predict(ncars, dataset, tmp_path):
    assert "Next: ncars predict" in ncars("evaluate", dataset, "--save", tmp_path / "new/model")
    files = sorted(dataset.glob("n-cars_test/*/*.dat"))
    printed = ncars("predict", tmp_path / "new/model", *files, "--json", tmp_path / "answers.json")
    expected = [[str(file), file.parent.name] for file in files]
    assert [line.split("\t")[:2] for line in printed.splitlines()] == expected
    answers = json.loads((tmp_path / "answers.json").read_text())
    assert [[answer["path"], answer["label"]] for answer in answers] == expected
    assert all(answer["margin"] > 0 for answer in answers)
    assert ncars("predict", tmp_path / "new/model", dataset / "n-cars_test") == printed
    assert "holds no event files" in ncars("predict", tmp_path / "new/model", tmp_path / "new", fails=True)

    loaded = load_model(tmp_path / "new/model")
    assert evaluate(loaded, load_task(dataset)).summary["accuracy"] == 1
    with pytest.raises(DatasetError, match="not trained on vans"):
        evaluate(loaded, load_task(write_dataset(tmp_path / "other", 6, 6, ("background", "cars", "vans"))))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (EMPTY, "no events"),
        (listed((0, 200, 3, 1)), "201 x 4 pixels"),
        (listed((0, 1, 1, 1), (7_000_000, 1, 1, 1)), "lasts 7 s"),
    ],
)
def test_predict_names_the_file_at_fault(ncars, dataset, tmp_path, events, message):
    ncars("evaluate", dataset, "--save", tmp_path / "model")
    good, bad = next(dataset.rglob("*.dat")), write_sample(tmp_path / "bad_td.dat", events)
    assert re.search(f"bad_td.dat.*{message}", ncars("predict", tmp_path / "model", good, bad, fails=True))
    assert "not a saved model" in ncars("predict", good, good, fails=True)


def test_empty_and_oversize_samples_are_scored_with_a_notice(ncars, dataset, caplog):
    write_sample(dataset / "n-cars_train/cars/obj_000900_td.dat", EMPTY)
    write_sample(dataset / "n-cars_test/cars/obj_000901_td.dat", EMPTY)
    write_sample(dataset / "n-cars_test/cars/obj_000902_td.dat", listed((0, 149, 3, 1)))
    summary = summary_of(ncars, dataset, "--report", dataset.parent / "report.html")
    assert (summary["scored_samples"], summary["parameters"]["canvas_wh"]) == (22, [150, 100])
    assert "2 of the samples" in caplog.text
    assert re.search("obj_000902_td.dat spans 150 x 4 .* The canvas is 150 x 100", caplog.text)


def test_a_sample_too_large_for_any_canvas_is_named(ncars, dataset):
    write_sample(dataset / "n-cars_train/cars/obj_000900_td.dat", listed((0, 9000, 3, 1)))
    assert "obj_000900_td.dat spans 9001 x 4 pixels" in ncars("evaluate", dataset, fails=True)


@pytest.mark.parametrize(
    ("gone", "message"),
    [
        ("n-cars_train/cars", "no training samples of cars"),
        ("n-cars_train", "no training samples"),
        ("n-cars_*/cars", "no training samples of"),
    ],
)
def test_nothing_to_train_on(ncars, dataset, gone, message):
    for folder in list(dataset.glob(gone)):
        shutil.rmtree(folder)
    assert message in ncars("evaluate", dataset, fails=True)


def test_a_test_split_of_one_class_has_no_auc(ncars, dataset, caplog):
    shutil.rmtree(dataset / "n-cars_test/cars")
    summary = summary_of(ncars, dataset, "--report", dataset.parent / "report.html")
    assert (summary["accuracy"], summary["auc"]) == (1, None)
    assert "test split has no cars" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "radius"], "NAME=VALUE"),
        (["--set", "radius=wide"], "radius must be a whole number"),
        (["--set", "rho=3"], "hats-tuned has no parameter rho"),
        (["--epochs", 3], "hats-tuned has no parameter epochs"),
        (["--method", "hats", "--method", "hots", "--save", "model"], "one model each"),
        (["--seeds", 2, "--save", "model"], "one model each"),
        (["--seeds", 2, "--seed", 1, "--seed", 2], "either --seeds"),
        (["--report", "t.tex"], "Use --table t.tex"),
        (["--json", "t.csv"], "Use --table t.csv"),
        (["--report", "t.pdf"], "Name the file t.html"),
        (["--table", "t.xlsx"], "must end in .tex"),
        (["--method", "hats_tuned"], "Did you mean hats-tuned"),
        (["--all-splits"], "nothing to train on"),
        (["--model", "any", "--seeds", 3], "Nothing is trained"),
        (["--save", "same", "--json", "same"], "would both write"),
    ],
)
def test_bad_options(ncars, dataset, options, message, monkeypatch):
    monkeypatch.chdir(dataset.parent)
    assert message in ncars("evaluate", dataset, *options, fails=True)


def test_the_report_is_whole_in_one_file_and_keeps_names_as_text(ncars, tmp_path):
    dataset = write_dataset(tmp_path / "<i>stripes")
    mislabel(dataset, "<b>_000001_td.dat")
    report = tmp_path / "report.html"
    summaries = summary_of(ncars, dataset, "--method", "hats", "--method", "hfirst", "--report", report)
    assert [summary["method"] for summary in summaries] == ["hats", "hfirst"]
    by_latency = summaries[0]["accuracy_by_latency_ms"]
    assert list(by_latency) == [str(ms) for ms in range(10, 101, 10)]
    assert by_latency["100"] == summaries[0]["accuracy"]

    html = report.read_text()
    for text in ["95.0%", "ROC curves", "against latency", "Confusion matrix", "crop size alone", "&lt;i&gt;stripes"]:
        assert text in html
    assert "Trivial statistics alone predict" in html
    assert "<b>background</b> taken for cars" in html
    assert "&lt;b&gt;_000001_td.dat" in html
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#"][^"]*)', html)} == {"data:"}


def test_a_report_of_many_classes_on_one_row_of_channels(ncars, tmp_path):
    for number, events in enumerate(stripes(13 * 5, events=50)[0]):
        events["y"] = 0
        write_sample(tmp_path / "many" / f"class{number % 13}" / f"{number}_td.dat", events)
    summary = summary_of(ncars, tmp_path / "many", "--report", tmp_path / "report.html")
    assert np.shape(summary["confusion"]) == (13, 13)
    assert 'alt="Confusion matrix"' in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("folder", "floor"), [("ncars_subset", 0.8), ("nmnist_small", 0.85)])
def test_hats_learns_real_data(ncars, real_data, tmp_path, folder, floor):
    ncars("evaluate", real_data / folder, "--validation", "--json", tmp_path / "result.json")
    assert json.loads((tmp_path / "result.json").read_text())["accuracy"] > floor


@pytest.mark.parametrize("option", ["--json", "--save", "--report"])
def test_a_result_replaces_an_earlier_one_but_no_other_file(ncars, dataset, tmp_path, option):
    sample = next(dataset.rglob("*.dat"))
    before = sample.read_bytes()
    assert "would be lost" in ncars("evaluate", dataset, option, sample, fails=True)
    assert sample.read_bytes() == before
    for _ in range(2):
        ncars("evaluate", dataset, option, tmp_path / "result")
