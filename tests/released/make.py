"""Make the fixture of a release: a reviewed project of simulated drives, its exports, a rig file and a model.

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
from annotate.objects.reviewed import ObjectVerdict, Shown
from annotate.review.desk import Desk, Verdict
from annotate.settings import Settings
from features import make_method, save_model
from ncars_tools import Dataset
from ncars_tools.simulation import Atis, simulate_street
from ncars_tools.simulation.rig import SecondCamera
from tests.released.contents import LAYOUTS, dataset_contents, model_scores, object_states, project_contents, rig_points

MODELS = {"hats": {"radius": 1}}  # version_1.zip has the other methods, whose format is the same
SETTINGS = Settings(
    class_protocols={"cars": {"min_events": 400}},
    recordings={"street_3": {"sampling": {"masks": [[0, 230, 304, 240]]}}},
)


def review(project):
    """Leave one of each kind of decision in the log."""
    desk = Desk(project)
    cars, backgrounds = (project.samples(label=name) for name in ("cars", "background"))
    desk.decide("first", [Verdict(cars[0].sample_id, "cars"), Verdict(backgrounds[0].sample_id, None)])
    desk.decide("first", [Verdict(backgrounds[1].sample_id, "cars")])
    desk.decide("second", [Verdict(cars[0].sample_id, None)])
    desk.decide("second", [Verdict(cars[1].sample_id, None)])
    desk.step("second", "undo")
    first, second, *_ = [each for each in desk.objects.scene("street_3").objects() if not each.doubtful]
    t_us, xyxy = first.shown[["t_us", "xyxy"]][1].tolist()
    desk.objects.correct("first", Shown("street_3", first.number), t_us, xyxy + 1)
    desk.objects.judge("first", [ObjectVerdict(Shown("street_3", second.number), reason="cannot tell")])
    desk.objects.draw("first", "street_3", t_us, (10, 10, 60, 50), "cars")
    desk.objects.mark_complete("first", "street_3", 100_000, 300_000)
    desk.start_audit("first", 3)
    desk.decide("first", [Verdict(each, desk.outcome(each).sample.label, "blind") for each in desk.ledger.withheld()])
    desk.accept_rest("first")


def main():
    out = Path(sys.argv[1]).absolute()
    with TemporaryDirectory(prefix="drives") as drives, TemporaryDirectory() as folder, chdir(folder):
        first, second = (simulate_street(f"{drives}/street_{seed}", 0.5, seed, Atis(threshold=0.6)) for seed in (2, 3))
        given = Drive(second, boxes=f"{drives}/street_3_boxes.csv")
        project = label([first, given], "project", detector="facebook/detr-resnet-50", dense=True, settings=SETTINGS)
        review(project)
        for layout in LAYOUTS:
            export(project, layout, layout)
        export(project, "verdicts.csv", "verdicts")
        SecondCamera().truth().write("rig.toml")
        project.db.close()
        import_dataset("hdf5", "imported")
        dataset = Dataset("hdf5", split=None)
        for name, parameters in MODELS.items():
            method = make_method(name, dataset, **parameters).fit(dataset.load(), dataset.labels)
            save_model(method, f"models/{name}.model", dataset.classes)
        expected = {
            "projects": {name: project_contents(name) for name in ("project", "imported")},
            "objects": object_states("project"),
            "rig": rig_points("rig.toml"),
            "dataset": dataset_contents("hdf5"),
            "scores": {name: model_scores(f"models/{name}.model", "hdf5") for name in MODELS},
        }
        Path("expected.json").write_text(json.dumps(expected), "utf-8")
        shutil.make_archive(str(out.with_suffix("")), "zip")


if __name__ == "__main__":
    main()
