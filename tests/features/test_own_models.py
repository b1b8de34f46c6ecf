"""Predictions, classifiers and saved models that users bring; seeds, verdicts and tables."""

import csv
import json
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from features import make_method
from features.task import load_task
from ncars_tools import Dataset
from ncars_tools.protocol import Protocol
from tests.features.made import listed, write_dataset, write_sample

OWN = """
import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def columns(samples):
    return np.array([[np.mean(events["x"] % 16 == 6) - 0.5] for events in samples])

def pipeline():
    return make_pipeline(FunctionTransformer(columns), SGDClassifier())

class Guess:
    def __init__(self, share=0.5):
        self.share = share
    def fit(self, samples, labels):
        pass
    def predict(self, samples):
        return (np.random.random(len(samples)) < self.share).astype(int)

class Names(Guess):
    def predict(self, samples):
        return ["car"] * len(samples)

class Needy(Guess):
    def __init__(self, share):
        pass
"""


@pytest.fixture
def run(ncars, dataset, tmp_path, monkeypatch):
    """`ncars evaluate` in a folder with a module of the user's. It gives the JSON or, if it `fails`, the message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "own.py").write_text(OWN)

    def run(*options, on=dataset, fails=False):
        run.printed = ncars("evaluate", on, "--json", "result.json", *options, fails=fails)
        return run.printed if fails else json.loads((tmp_path / "result.json").read_text())

    yield run
    sys.modules.pop("own", None)


@pytest.fixture
def answers(dataset):
    """A right answer for each test sample but the first, a background, which has the third highest score."""
    test = Dataset(dataset, "test")
    rows = [
        [path, test.classes[label], label * (1 + n) + 1e-300]
        for n, (path, label) in enumerate(zip(test.paths, test.labels, strict=True))
    ]
    rows[0][1:] = ["cars", 18.5]
    return rows


def table(path, rows, titles=("path", "label", "score_cars"), delimiter=","):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([titles, *rows])
    return path


def test_predictions_are_scored_beside_a_baseline(run, answers, tmp_path):
    own, baseline = run(
        "--predictions", table(tmp_path / "a_&b.csv", answers[::-1]), "--method", "hats", "--table", "t.tex"
    )
    assert (own["method"], own["accuracy"], own["confusion"]) == ("a_&b.csv", 0.95, [[9, 1], [0, 10]])
    assert own["auc"] == pytest.approx(0.92)
    assert own["size_balanced_accuracy"] == 0.95
    assert own["comparisons"] == [
        {"against": "hats", "difference": pytest.approx(-0.05), "p_value": 1, "p_value_holm": 1}
    ]
    assert baseline["accuracy"] == 1
    assert "hats against a_&b.csv: +5.0 points, which could be luck" in run.printed
    interval = "{:.1f} to {:.1f}".format(*100 * np.array(own["accuracy_interval"]))
    row = rf"a\_\&b.csv & 95.0 & {interval} & 95.0 & {interval} & 0.920 & 1.000 \\"
    assert row in (tmp_path / "t.tex").read_text()


def test_predictions_as_people_save_them(run, answers, dataset, tmp_path):
    rows = [
        [f" {label.title()} ", f"C:\\data\\{dataset.name}\\{path}".replace("/", "\\")] for path, label, _ in answers
    ]
    rows.append(["cars", Dataset(dataset).paths[0]])
    summary = run("--predictions", table(tmp_path / "a.csv", rows, ("Label", "Path"), ";"), "--report", "r.html")
    assert (summary["accuracy"], summary["auc"]) == (0.95, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "No answer: n-cars_test/background/obj_000000_td.dat"),
        (lambda rows: rows + rows[:1], "more than once: n-cars_test/background/obj_000000_td.dat"),
        (lambda rows: [*rows, ["x.dat", "cars", 1]], "stripes: x.dat"),
        (lambda rows: [[rows[0][0], "1", 0], *rows[1:]], "line 2: the label must be one of background, cars"),
        (lambda rows: [[*rows[0][:2], "nan"], *rows[1:]], "line 2: score_cars must be a number"),
        (lambda rows: [], "and 15 more"),
    ],
)
def test_faulty_predictions_are_refused_by_name(run, answers, tmp_path, change, message):
    assert message in run("--predictions", table(tmp_path / "a.csv", change(answers)), fails=True)


def test_a_user_s_pipeline_and_class_over_seeds(run, tmp_path):
    options = ("--method", "own:pipeline", "--method", "own.py:Guess", "--set", "sgdclassifier__alpha=0.01")
    pipeline, guess = run(*options, "--seeds", 3, "--seed", 5, "--table", "t.csv")
    assert (pipeline["accuracy"], pipeline["accuracy_sd"], pipeline["auc"]) == (1, 0, 1)
    expected = [
        np.mean((np.random.RandomState(seed).random(21)[1:] < 0.5) == (np.arange(20) >= 10)) for seed in (5, 6, 7)
    ]
    assert (guess["seeds"], guess["accuracy_by_seed"], guess["auc"]) == ([5, 6, 7], pytest.approx(expected), None)
    assert (guess["accuracy"], guess["accuracy_sd"]) == pytest.approx((np.mean(expected), np.std(expected, ddof=1)))
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row["method"] for row in rows] == ["own:pipeline", "own.py:Guess", "crop size alone"]
    assert float(rows[1]["p_value"]) == pytest.approx(guess["comparisons"][0]["p_value"], rel=1e-5)
    assert run("--method", "own:Guess", "--seed", 7, "--seed", 5)["accuracy_by_seed"] == pytest.approx(expected[::-2])


def test_other_commands_refuse_a_second_seed(ncars, dataset):
    assert "takes one" in ncars("check", dataset, "--seed", 1, "--seed", 2, fails=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["absent:Guess"], "no module absent"),
        (["own:Absent"], "own has no class Absent"),
        (["own:Needy"], "--set share=VALUE"),
        (["own:Names"], "one of the labels [0, 1]"),
        (["own:FunctionTransformer"], "no classifier"),
        (["own:Guess", "--save", "model"], "only those are saved"),
    ],
)
def test_a_class_that_cannot_serve(run, options, message):
    assert message in run("--method", *options, fails=True)


def test_a_saved_model_on_a_test_only_dataset_whose_classes_have_other_numbers(run, tmp_path):
    run("--method", "hats", "--save", "model", on=write_dataset(tmp_path / "three", 30, 3, ("vans", "Trams", "buses")))
    other = write_dataset(tmp_path / "other", 0, 20, ("vans", "trams"))
    summary = run("--model", "model", "--report", "r.html", "--table", "t.md", on=other)
    assert (summary["accuracy"], summary["classes"]) == (1, ["Trams", "buses", "vans"])
    assert (tmp_path / "t.md").read_text().splitlines()[2].startswith("| model | 100.0 | 83.9 to 100.0 |")
    assert "--model or --predictions" in run(on=other, fails=True)

    shutil.move(other / "n-cars_test", other / "n-cars_train")
    assert "--all-splits" in run("--model", "model", on=other, fails=True)
    assert run("--model", "model", "--all-splits", on=other)["scored_samples"] == 20
    write_sample(other / "n-cars_train/vans/wide_td.dat", listed((0, 300, 0, 1)))
    assert "cannot score n-cars_train/vans/wide_td.dat" in run("--model", "model", "--all-splits", on=other, fails=True)


def test_a_table_replaces_only_a_table(run, tmp_path):
    (tmp_path / "README.md").write_text("# Notes")
    assert "would be lost" in run("--table", "README.md", fails=True)
    for name in ("t.md", "t.tex", "t.csv") * 2:
        run("--method", "own:Guess", "--table", name)


def test_verdicts_correct_training_and_give_a_second_score(run, answers, dataset, tmp_path):
    taught = Dataset(dataset).paths
    rows = [[answers[0][0], "accepted", "cars"], [answers[1][0], "rejected", ""]]
    rows += [[taught[0], "accepted", "cars"], [taught[1], "rejected", ""]]
    verdicts = table(tmp_path / "v.csv", rows, ("path", "verdict", "label"))
    summary = run("--predictions", table(tmp_path / "a.csv", answers), "--verdicts", verdicts)
    assert (summary["accuracy"], summary["scored_samples"]) == (0.95, 20)
    assert (summary["corrected"]["accuracy"], summary["corrected"]["scored_samples"]) == (1, 19)
    train = load_task(dataset, verdicts=verdicts).train
    assert (train.paths[:2], train.labels[:2].tolist()) == ([taught[0], taught[2]], [1, 0])


def test_a_draw_of_training_samples_keeps_the_classes_shares(dataset):
    first, second = (load_task(dataset, train_samples=10, seed=seed).train for seed in (0, 1))
    assert np.bincount(first.labels).tolist() == [5, 5]
    assert first.paths != second.paths


def test_the_default_suits_a_small_dataset_and_others_lead_to_it(run):
    assert run()["method"] == "hats-tuned"
    run("--method", "hats")
    assert "--method hats-tuned" in run.printed


def test_defaults_follow_the_dataset_s_window_size_and_classes():
    def made(name, classes=("background", "cars"), preset=None, canvas_wh=(120, 100), window_us=100_000):
        protocol = Protocol(window_us=window_us)
        return make_method(
            name, SimpleNamespace(classes=classes, preset=preset, canvas_wh=canvas_wh, protocol=protocol)
        )

    snn = made("dts-snn", window_us=250_000)
    assert (snn.step_us * snn.steps, snn.tau1_us, snn.centre, snn.flips) == (250_000, 25_000, True, True)
    assert made("hats", window_us=300_000).window_us == made("hats-tuned", window_us=300_000).window_us == 300_000
    assert not made("cnn", classes=("left", "right")).flips
    large = {"preset": "ncars", "canvas_wh": (360, 300)}
    assert [made(name, **large).cell_size for name in ("hats", "hats-tuned", "dts-snn")] == [30] * 3
    assert made("gabor-snn", **large).neurons == made("gabor-snn").neurons


def test_the_manual_s_pytorch_model_runs_as_the_manual_says(run, tmp_path):
    page = (Path(__file__).parents[2] / "docs/evaluating.md").read_text("utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"`mine.py`:\s+```python\n(.*?)```", page, re.DOTALL)[1])
    summary = run("--method", "mine:TinyNet", "--epochs", 5, "--seeds", 2, "--jobs", 1)
    assert (summary["accuracy"], summary["auc"]) == (1, 1)
