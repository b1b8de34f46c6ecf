"""A box that a person drew beside a sample: where it may go, and the crop that it gives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annotate.objects.reviewed import ReviewedScene
from annotate.project import Project, Recording, Sample, sample_id
from annotate.project.decisions import Outcome
from annotate.project.log import Refusal
from annotate.review.queue.table import GONE, SampleTable
from annotate.review.verdicts import check_answer
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import intersections, iou
from ncars_tools.protocol import BACKGROUND, RuleError

_SAME_BOX_IOU = 0.7


def instants_us(recording: Recording, through_us: int) -> range:
    """The frames, in step with one at `through_us`, whose window was recorded (but for the wait for a first event)."""
    margin_us = recording.settings.protocol.window_us * 9 // 20
    first = recording.start_us + margin_us + (through_us - recording.start_us - margin_us) % FRAME_PERIOD_US
    return range(first, recording.end_us - margin_us + 1, FRAME_PERIOD_US)


def samples_at(table: SampleTable, recording: str, box_us: int) -> list[Outcome]:
    rows = table.rows
    near = (rows["recording"] == table.number(recording)) & (np.abs(rows["box_us"] - box_us) < FRAME_PERIOD_US // 2)
    return [table.outcome(row) for row in np.flatnonzero(near & (rows["state"] != GONE)).tolist()]


def place(table: SampleTable, sample: Sample, label: str, new_at_us: int | None) -> Sample:
    """The sample that a box with this label is for: `sample` itself, or a new one without a box at `new_at_us`."""
    ledger = table.ledger
    check_answer(label, None, table.labels)
    if sample.imported:
        raise Refusal("An imported sample has no recording to be cropped from again.")
    if ledger.open_audit and sample.sample_id in ledger.open_audit.drawn:
        raise Refusal("A sample in the audit is judged as it is.")
    if new_at_us is None:
        if label != sample.label and sample.track is not None:
            raise Refusal(f"This box belongs to an object, so it stays {sample.label!r}. Change the class on its own.")
        return replace(sample, label=label)
    recording = ledger.project.recording(sample.recording)
    if new_at_us not in instants_us(recording, sample.box_us):
        raise Refusal("A box can be drawn only on a frame whose whole window lies within the recording.")
    name, protocol = sample_id(recording.name, new_at_us, "drawn", len(ledger.actions)), recording.settings.protocol
    window_us = protocol.start_us(new_at_us), protocol.start_us(new_at_us) + protocol.window_us
    return Sample(
        name, recording.name, label, recording.group_at(new_at_us), None, new_at_us, *window_us, 0, (0, 0, 0, 0)
    )


def crop(project: Project, sample: Sample, xyxy: Sequence[float]) -> Sample:
    """The sample with `xyxy` fitted to the rules and its events counted afresh. A `Refusal` names a rule it breaks."""
    recording = project.recording(sample.recording)
    rules = recording.settings.protocol_of(sample.label)
    try:
        box = rules.fit(xyxy, recording.sensor_wh)
    except RuleError as error:
        raise Refusal(
            f"At {size_text(xyxy)} this box is {error.rule.replace('wrong', 'the wrong')} for a crop, which is "
            f"{rules.min_width} to {rules.max_width} wide and {rules.min_height} to {rules.max_height} high, "
            f"in a ratio of {rules.min_ratio:g} to {rules.max_ratio:g}."
        ) from None
    if intersections(box, recording.settings.sampling.masks).any():
        raise Refusal("This box reaches into a masked region.")
    sample = replace(sample, xyxy=box)
    events = len(project.sample_events(sample))
    if events < rules.min_events:
        raise Refusal(f"At {size_text(box)} this box holds {events:,} events, and a sample needs {rules.min_events:,}.")
    return replace(sample, events=events)


def background(table: SampleTable, scene: ReviewedScene, sample: Sample, xyxy: Sequence[float]) -> Sample:
    """As `crop`, for a background, which must keep clear of the objects and of the other samples."""
    sample = crop(table.ledger.project, sample, xyxy)
    others = [
        other.sample
        for other in samples_at(table, sample.recording, sample.box_us)
        if other.sample.sample_id != sample.sample_id and other.state != "rejected"
    ]
    if (iou(sample.xyxy, [other.xyxy for other in others if other.label == BACKGROUND]) > _SAME_BOX_IOU).any():
        raise Refusal("This frame already has a sample in that place. Move that one instead.")
    objects = scene.between(sample.box_us, sample.box_us).tracked_at(sample.box_us)["xyxy"]
    if intersections(sample.xyxy, [*(other.xyxy for other in others if other.label != BACKGROUND), *objects]).any():
        raise Refusal("A background must stay clear of every object, doubtful ones too.")
    return sample


def size_text(xyxy: Sequence[float]) -> str:
    return f"{xyxy[2] - xyxy[0]:.0f} \N{MULTIPLICATION SIGN} {xyxy[3] - xyxy[1]:.0f} px"
