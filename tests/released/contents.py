"""What stored things hold, as plain JSON values."""

from contextlib import closing
from zlib import crc32

import numpy as np

from annotate.objects.reviewed import read_scene
from annotate.project import Project
from annotate.project.decisions import outcomes
from annotate.review.summary import review_summary
from annotate.scene import Role
from features import load_model
from ncars_tools import Dataset, read_rig

LAYOUTS = ("ncars", "hdf5", "text")


def checksum(events):
    return crc32(np.array([events[field] for field in "txyp"], "<i8").tobytes())


def project_contents(folder):
    project = Project(folder)
    with closing(project.db):
        drives = project.recordings()
        summary = review_summary(project)
        return {
            "detector": project.fact("detector"),
            "dense": project.settings.sampling.dense,
            "objects": {
                each.name: int((project.scene(each.name).objects["role"] <= Role.DOUBTFUL).sum()) for each in drives
            },
            "gray": {each.name: round(project.frame(each, 200_000).mean()) for each in drives},
            "audits": len(summary.audits),
            "samples": {
                each.sample.sample_id: [
                    *(each.sample.label, each.state, each.seen, each.box, *each.sample.xyxy),
                    checksum(project.sample_events(each.sample)),
                ]
                for each in outcomes(project)
            },
        }


def object_states(folder):
    project = Project(folder)
    with closing(project.db):
        scenes = {each.name: read_scene(project, each) for each in project.recordings()}
        return {
            name: [[each.state, each.name, each.reason, each.drawn, len(each.shown)] for each in scene.objects()]
            + [list(stretch) for stretch in scene.complete_us]
            for name, scene in scenes.items()
        }


def rig_points(path):
    rig = read_rig(path)
    return [rig.first_frame_us, rig.to_sensor([[10, 20], [200, 100]]).round(2).tolist()]


def dataset_contents(path):
    """The text layout holds some training samples out for validation, so only the test split is told apart."""
    dataset = Dataset(path, split=None)
    return {
        row["sample_id"]: [dataset.classes[label], split == "test", checksum(events)]
        for row, label, split, events in zip(dataset.rows, dataset.labels, dataset.splits, dataset.load(), strict=True)
    }


def model_scores(path, dataset_path):
    return load_model(path).decision_function(Dataset(dataset_path, split=None).load()).tolist()
