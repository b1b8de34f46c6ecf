"""One picture of a project: an instant as events and as gray levels with its crop boxes, beside some samples."""

from collections import Counter
from math import prod

import numpy as np

from annotate.project import Project, Sample
from ncars_tools.drawing import BACKDROP, Picture, contact_sheet, draw_boxes, draw_events
from ncars_tools.protocol import BACKGROUND

_SHEET_COLUMNS = 4
_MOST_BACKGROUNDS = 2
_LEGIBLE_HEIGHT = 45
_BACKGROUND_BOX = (230, 90, 170)


def overview(project: Project) -> Picture:
    """The picture, in RGB. It is of the recordings whose frames were reconstructed, if those gave any samples."""
    samples = project.samples()
    kinds = {each.name: (each.run.frame_source or {}).get("kind") for each in project.recordings()}
    samples = [sample for sample in samples if kinds[sample.recording] == "reconstruction"] or samples
    widths = {each.name: each.width for each in project.recordings()}
    whole = [sample for sample in samples if sample.xyxy[0] > 0 and sample.xyxy[2] < widths[sample.recording]]
    panels = [*_instant(project, samples, whole), _sheet(project, whole or samples)]
    picture = np.full((max(map(len, panels)), sum(panel.shape[1] for panel in panels), 3), BACKDROP, np.uint8)
    left = 0
    for panel in panels:
        top = (len(picture) - len(panel)) // 2
        picture[top : top + len(panel), left : left + panel.shape[1]] = panel
        left += panel.shape[1]
    return picture


def _instant(project: Project, samples: list[Sample], whole: list[Sample]) -> list[Picture]:
    """The instant with the most to see of the classes, among those whose backgrounds do not crowd the picture."""
    backgrounds_at = Counter((each.recording, each.box_us) for each in samples if each.label == BACKGROUND)
    area_at: Counter[tuple[str, int]] = Counter()
    for sample in whole:
        if sample.label != BACKGROUND:
            area_at[sample.recording, sample.box_us] += prod(sample.size_wh)
    name, box_us = max(
        ((sample.recording, sample.box_us) for sample in samples),
        key=lambda at: (0 < backgrounds_at[at] <= _MOST_BACKGROUNDS, area_at[at]),
    )
    recording = project.recording(name)
    shown = project.samples(recording=name, box_us=box_us)
    objects = [sample.xyxy for sample in shown if sample.label != BACKGROUND]
    backgrounds = [sample.xyxy for sample in shown if sample.label == BACKGROUND]
    events = project.events(recording, shown[0].start_us, shown[0].end_us)
    pictures = draw_events(events, recording.sensor_wh), project.frame(recording, box_us)
    return [draw_boxes(draw_boxes(p, objects), backgrounds, colour=_BACKGROUND_BOX) for p in pictures if p is not None]


def _sheet(project: Project, samples: list[Sample]) -> Picture:
    chosen = []
    for name in reversed(project.settings.labels):
        own = [each for each in samples if each.label == name] or samples
        legible = [each for each in own if each.size_wh[1] >= _LEGIBLE_HEIGHT]
        legible = legible if len(legible) >= _SHEET_COLUMNS else own
        chosen += [legible[place] for place in np.linspace(0, len(legible) - 1, _SHEET_COLUMNS, dtype=int)]
    return contact_sheet([*map(project.sample_events, chosen)], [sample.label for sample in chosen], _SHEET_COLUMNS)
