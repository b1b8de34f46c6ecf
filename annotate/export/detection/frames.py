"""The gray frames that a detector can learn from, each with every object box in it, as review left them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from annotate.export.selection import Selection
from annotate.project import Project, Recording, Sample
from annotate.project.decisions import Outcome
from annotate.scene import Role
from ncars_tools.boxes import clip_boxes, iou
from ncars_tools.errors import ProjectError
from ncars_tools.protocol import BACKGROUND

NO_TRACK = -1

_SAME_OBJECT_IOU = 0.5
_DOUBTED = "in a frame with a box that review doubts"
_SHARED = "in a frame that shows a track of the other split"
_NO_FRAME = "with no gray frame"


@dataclass(frozen=True, slots=True)
class ObjectBox:
    box_us: int
    track: int
    name: str
    label: str | None
    sure: bool
    score: float
    xyxy: tuple[float, float, float, float]


@dataclass(frozen=True)
class Frame:
    recording: Recording
    t_us: int
    split: str
    boxes: list[ObjectBox]


def select_frames(project: Project, selection: Selection, need_images: bool) -> tuple[list[Frame], Selection]:
    """The frames of the chosen samples, and the selection without the samples whose frame cannot serve.

    Detections that were too uncertain to count as objects are not boxes here: most are walls and shadows.
    """
    splits: dict[str, dict[int, str]] = defaultdict(dict)
    for outcome, split in selection.chosen:
        if outcome.sample.position is None:
            splits[outcome.sample.recording][outcome.sample.box_us] = split
    reviewed = defaultdict(list)
    for outcome in selection.outcomes:
        reviewed[outcome.sample.recording].append(outcome)
    proposals = {sample.sample_id: sample for sample in project.samples()}

    frames, reasons, stretches = [], {}, selection.split.stretches()
    for name, split_at in splits.items():
        recording = selection.recordings[name]
        sure = project.scene(name).objects[project.scene(name).objects["role"] == Role.SURE]
        columns = zip(*(sure[key].tolist() for key in ("t_us", "track", "name", "score", "xyxy")), strict=True)
        label_of = recording.settings.label_of
        objects = [ObjectBox(t, n, word, label_of(word), True, s, tuple(box)) for t, n, word, s, box in columns]
        boxes, doubted = _reviewed_boxes(objects, reviewed[name], proposals)
        for t_us, split in split_at.items():
            if t_us in doubted:
                reasons[name, t_us] = _DOUBTED
            elif not any(each.start_us <= t_us < each.end_us and each.split == split for each in stretches[name]):
                reasons[name, t_us] = _SHARED
            elif not need_images or project.frame_pieces(recording).nearest(t_us):
                frames.append(Frame(recording, t_us, split, list(_on_sensor(boxes[t_us], recording))))

    kept = {(frame.recording.name, frame.t_us) for frame in frames}
    places = [(outcome.sample.recording, outcome.sample.box_us) for outcome, _ in selection.chosen]
    lost = Counter(reasons.get(place, _NO_FRAME) for place in places if place not in kept)
    if not frames:
        raise ProjectError(
            f"{project.folder} has no gray frames to export: its samples are {' or '.join(lost)}. "
            "Use --format ncars, hdf5 or text."
        )
    chosen = [pair for pair, place in zip(selection.chosen, places, strict=True) if place in kept]
    return frames, replace(selection, chosen=chosen, left_out=selection.left_out + lost)


def _reviewed_boxes(
    objects: list[ObjectBox], outcomes: list[Outcome], proposals: dict[str, Sample]
) -> tuple[dict[int, list[ObjectBox]], set[int]]:
    """The boxes by instant, and the instants whose boxes cannot be trusted.

    A track takes the class that most of its accepted samples have. One whose every sample was turned down is no
    object. A box turned down in any other track is an object with a bad box: it can be neither kept nor left out.
    """
    tracks = {box.track for box in objects if box.label}
    votes: dict[int, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        if outcome.sample.track in tracks:
            vote = BACKGROUND if outcome.state == "rejected" else outcome.sample.label
            votes[outcome.sample.track][vote] += outcome.state == "accepted"
    verdicts = {
        track: max(counts, key=lambda label: (label != BACKGROUND, counts[label])) for track, counts in votes.items()
    }
    boxes = defaultdict(list)
    for box in objects:
        if verdicts.get(box.track) != BACKGROUND:
            boxes[box.box_us].append(replace(box, label=verdicts[box.track]) if box.track in verdicts else box)

    doubted = set()
    for outcome in outcomes:
        sample, here = outcome.sample, boxes[outcome.sample.box_us]
        own = [box for box in here if box.track == sample.track and box.label]
        proposal = proposals.get(sample.sample_id)
        if outcome.state == "accepted" and sample.label != BACKGROUND:
            if not own or proposal is None or proposal.xyxy != sample.xyxy:
                here[:] = _with_drawn_box(here, own, sample)
        elif own and outcome.state != "unreviewed":
            doubted.add(sample.box_us)
    return boxes, doubted


def _with_drawn_box(boxes: list[ObjectBox], own: list[ObjectBox], sample: Sample) -> list[ObjectBox]:
    """A box that a person moved, drew or promoted from background replaces the detector's box of that object."""
    same = own or [box for box in boxes if iou(box.xyxy, sample.xyxy).item() >= _SAME_OBJECT_IOU]
    drawn = ObjectBox(sample.box_us, same[0].track if same else NO_TRACK, "", sample.label, True, 1.0, sample.xyxy)
    return [*(box for box in boxes if box not in same), drawn]


def _on_sensor(boxes: list[ObjectBox], recording: Recording) -> Iterator[ObjectBox]:
    clipped = clip_boxes([box.xyxy for box in boxes], recording.sensor_wh).tolist()
    for box, (x0, y0, x1, y1) in zip(boxes, clipped, strict=True):
        if x1 > x0 and y1 > y0:
            yield replace(box, xyxy=(x0, y0, x1, y1))
