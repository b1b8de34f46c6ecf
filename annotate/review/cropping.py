"""Cropping a sample again, or anew, with a box that a person drew."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annotate.project import Recording, Sample, sample_id
from annotate.project.decisions import Ledger, Outcome
from annotate.project.log import Refusal
from annotate.review.queue.table import GONE, Table
from annotate.settings import FRAME_PERIOD_US
from ncars_tools.boxes import intersections, iou
from ncars_tools.protocol import BACKGROUND, Protocol, RuleError

# A car that was missed in one frame was there just before and after it too.
_TOUCH_US = 500_000
_SAME_BOX_IOU = 0.7


def instants_us(recording: Recording, protocol: Protocol, through_us: int) -> range:
    """The frames, in step with one at `through_us`, whose window was recorded (but for the wait for a first event)."""
    margin_us = protocol.window_us * 9 // 20
    first = recording.start_us + margin_us + (through_us - recording.start_us - margin_us) % FRAME_PERIOD_US
    return range(first, recording.end_us - margin_us + 1, FRAME_PERIOD_US)


def samples_near(table: Table, recording: str, box_us: int, reach_us: int = FRAME_PERIOD_US // 2 - 1) -> list[Outcome]:
    rows = table.rows
    near = (rows["recording"] == table.number(recording)) & (np.abs(rows["box_us"] - box_us) <= reach_us)
    return [table.outcome(row) for row in np.flatnonzero(near & (rows["state"] != GONE)).tolist()]


def blank_sample(ledger: Ledger, beside: Sample, box_us: int) -> Sample:
    """A sample with no box yet, in the recording of `beside`."""
    recording = ledger.project.recording(beside.recording)
    protocol = recording.settings.protocol
    if box_us not in instants_us(recording, protocol, beside.box_us):
        raise Refusal("A box can be drawn only on a frame whose whole window lies within the recording.")
    name, start_us = sample_id(beside.recording, box_us, "drawn", len(ledger.actions)), protocol.start_us(box_us)
    window_us = start_us, start_us + protocol.window_us
    return Sample(name, recording.name, "", recording.group_at(box_us), None, box_us, *window_us, 0, (0, 0, 0, 0))


def recrop(table: Table, sample: Sample, xyxy: Sequence[float], label: str) -> Sample:
    """The sample with `xyxy` fitted to the protocol's rules, and its events counted afresh."""
    project = table.ledger.project
    if sample.imported:
        raise Refusal("An imported sample has no recording to be cropped from again.")
    recording = project.recording(sample.recording)
    protocol = recording.settings.protocol_of(label)
    try:
        box = protocol.fit(xyxy, recording.sensor_wh)
    except RuleError as error:
        raise Refusal(
            f"This box is {error.rule.replace('wrong', 'the wrong')}. "
            f"A crop is {protocol.min_width} to {protocol.max_width} wide "
            f"and {protocol.min_height} to {protocol.max_height} high, "
            f"in a ratio of {protocol.min_ratio:g} to {protocol.max_ratio:g}."
        ) from None
    if intersections(box, recording.settings.sampling.masks).any():
        raise Refusal("This box reaches into a masked region.")

    others = [
        other.sample
        for other in samples_near(table, sample.recording, sample.box_us)
        if other.sample.sample_id != sample.sample_id and other.state != "rejected"
    ]
    if (iou(box, [other.xyxy for other in others if other.label == label]) > _SAME_BOX_IOU).any():
        raise Refusal("This frame already has a sample in that place. Move that one instead.")
    vehicles = [other.xyxy for other in others if other.label != BACKGROUND]
    detected = project.scene(recording.name).tracked_at(sample.box_us)["xyxy"]
    if label == BACKGROUND and intersections(box, [*vehicles, *detected]).any():
        raise Refusal("A background must stay clear of every vehicle, doubtful ones too.")

    sample = replace(sample, xyxy=box, label=label)
    events = len(project.sample_events(sample))
    if events < protocol.min_events:
        raise Refusal(f"This box holds {events:,} events, and a sample needs {protocol.min_events:,}.")
    return replace(sample, events=events)


def touched_backgrounds(table: Table, sample: Sample) -> list[Sample]:
    """The backgrounds that may show the vehicle in `sample`."""
    reach_us = max(_TOUCH_US, table.ledger.project.settings.protocol.window_us)
    return [
        other.sample
        for other in samples_near(table, sample.recording, sample.box_us, reach_us)
        if sample.label != BACKGROUND == other.sample.label
        and other.state != "rejected"
        and other.sample.sample_id != sample.sample_id
        and intersections(sample.xyxy, other.sample.xyxy).any()
    ]
