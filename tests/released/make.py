"""Make the fixture of a release: a reviewed project of simulated drives, its exports, and a model of each method.

    python -m tests.released.make tests/released/VERSION.zip

Run it once for each new version of a stored format. An earlier fixture is never made again.
"""

import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from annotate.export import export
from annotate.importing import import_dataset
from annotate.labelling import Drive, label
from annotate.review.desk import Desk, Verdict
from features import make_method, save_model
from features.registry import METHODS
from ncars_tools import Dataset
from ncars_tools.simulation import Atis, simulate_street
from tests.released.contents import LAYOUTS, dataset_contents, model_scores, project_contents

SMALL = {
    "dts-snn": {"epochs": 2, "hidden": 8, "cell_size": 20},
    "cnn": {"epochs": 2},
    "hats": {"radius": 1},
    "hats-tuned": {"cell_size": 20},
}


def review(project):
    """Leave one of each kind of decision in the log."""
    desk = Desk(project)
    cars, backgrounds = (project.samples(label=name) for name in ("cars", "background"))
    desk.decide("first", [Verdict(cars[0].sample_id, "cars"), Verdict(backgrounds[0].sample_id, None)])
    desk.decide("first", [Verdict(backgrounds[1].sample_id, "cars")])
    desk.decide("second", [Verdict(cars[0].sample_id, None)])
    x0, y0, x1, y1 = cars[1].xyxy
    desk.save_box("first", cars[1].sample_id, (x0, y0 + 1, x1, y1 + 1), "cars")
    desk.save_box("first", cars[2].sample_id, backgrounds[2].xyxy, "cars", new_at_us=backgrounds[2].box_us)
    desk.decide("second", [Verdict(cars[3].sample_id, None)])
    desk.step("second", "undo")
    desk.start_audit("first", 3)
    desk.decide("first", [Verdict(each, desk.outcome(each).sample.label, "blind") for each in desk.ledger.withheld()])
    desk.accept_rest("first")


def main():
    out = Path(sys.argv[1]).absolute()
    with TemporaryDirectory(prefix="drives") as drives, TemporaryDirectory() as folder, chdir(folder):
        first, second = (simulate_street(f"{drives}/street_{seed}", 0.5, seed, Atis(threshold=0.6)) for seed in (2, 3))
        given = Drive(second, boxes=f"{drives}/street_3_boxes.csv")
        project = label([first, given], "project", detector="facebook/detr-resnet-50", dense=True)
        review(project)
        for layout in LAYOUTS:
            export(project, layout, layout)
        project.db.close()
        import_dataset("hdf5", "imported")
        dataset = Dataset("hdf5", split=None)
        for name in METHODS:
            method = make_method(name, dataset, **SMALL.get(name, {})).fit(dataset.load(), dataset.labels)
            save_model(method, f"models/{name}.model", dataset.classes)
        expected = {
            "projects": {name: project_contents(name) for name in ("project", "imported")},
            "dataset": dataset_contents("hdf5"),
            "scores": {name: model_scores(f"models/{name}.model", "hdf5") for name in METHODS},
        }
        Path("expected.json").write_text(json.dumps(expected), "utf-8")
        shutil.make_archive(str(out.with_suffix("")), "zip")


if __name__ == "__main__":
    main()
