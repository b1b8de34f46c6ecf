"""Each sample's split: that of its stretch of time, unless its object or the cars that it matches are in the other."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from annotate.export.splits import stretches as spans
from annotate.export.splits.identity import Objects, find_objects
from annotate.export.splits.planning import Lot, plan
from annotate.export.splits.stretches import Stretch
from annotate.export.splits.timelines import Member, Timeline, find_timelines, gap_us, trace_imports
from annotate.objects.reviewed import read_scene
from annotate.project import Project, Sample
from annotate.project.decisions import Outcome
from annotate.project.splits import OTHER, Assignment, load_assignments, load_exported_splits
from annotate.scene import Role, Scene

log = logging.getLogger(__name__)

IN_GAP = "in the gap between train and test"
ACROSS_GAP = "of an object that is kept in the other split"
LENT_ACROSS = "lent as backgrounds to a recording in the other split"


class Place(NamedTuple):
    """A sample's split, or the reason why it has none. Its group and its object are named alike throughout a drive."""

    split: str | None
    reason: str = ""
    group: str = ""
    object: str = ""


@dataclass
class _Drive:
    """A timeline, with the samples on it and what is decided about it. Times are on the timeline's clock."""

    timeline: Timeline
    samples: list[Sample]
    scenes: dict[str, Scene]
    objects: Objects
    stretches: dict[str, list[Stretch]] = field(default_factory=dict)
    object_splits: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.members = {member.name: member for member in self.timeline.members}
        # Imported samples were released in their splits, so the recording must make way for them.
        self.pinned = spans.runs_of(Stretch(*self.window(each), _side(each)) for each in self.samples if each.imported)

    def window(self, sample: Sample) -> tuple[int, int]:
        offset_us = self.members[sample.recording].offset_us
        return sample.start_us + offset_us, sample.end_us + offset_us

    def owner(self, sample: Sample) -> tuple[Member, int]:
        """The member whose group a sample is in, and the sample's instant."""
        member = self.members[sample.recording]
        return self.timeline.owner_at(sample.box_us + member.offset_us, member), sample.box_us + member.offset_us

    def divide(self, assignments: Mapping[str, Assignment]) -> None:
        """Give each assigned member its stretches. It yields to the user's choices, and to those added before it."""
        self.stretches, claimed = {}, list(self.pinned)
        assigned = (member for member in self.timeline.members if member.name in assignments)
        for member in sorted(assigned, key=lambda member: not assignments[member.name].by_user):
            own = spans.assigned_stretches(
                assignments[member.name].shifted(member.offset_us), member.start_us, member.end_us
            )
            self.stretches[member.name] = spans.yielding_to(own, claimed, gap_us([member]))
            claimed += self.stretches[member.name]

    def side(self, sample: Sample) -> str | None:
        if sample.imported:
            return _side(sample)
        member, (start_us, end_us) = self.members[sample.recording], self.window(sample)
        start_us, end_us = max(start_us, member.start_us), min(end_us, member.end_us)
        stretches = self.stretches.get(sample.recording, ())
        return next((each.split for each in stretches if each.start_us <= start_us and end_us <= each.end_us), None)

    def inherited(self, member: Member, assignments: Mapping[str, Assignment]) -> Assignment | None:
        """On the timeline's clock, that of a member that repeats a settled one, or that imports were cut from."""
        if any(each.start_us < member.end_us and member.start_us < each.end_us for each in self.pinned):
            first, *rest = self.pinned
            return Assignment(first.split, (first.end_us, max(rest[0].start_us, first.end_us)) if rest else None)
        for other in self.timeline.members:
            shared_us = min(member.end_us, other.end_us) - max(member.start_us, other.start_us)
            if other.name in assignments and 2 * shared_us > member.end_us - member.start_us:
                theirs = assignments[other.name].shifted(other.offset_us)
                return Assignment(theirs.split, theirs.gap_us)
        return None

    def settle_objects(self, exported: Mapping[str, str], assignments: Mapping[str, Assignment]) -> None:
        """An object stays where it was imported or last exported, and otherwise where most of its samples are."""
        votes: dict[int, dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(4, int)))
        for sample in self.samples:
            if (number := self.objects.of(sample)) is not None and (side := self.side(sample)):
                assignment = assignments.get(sample.recording)
                in_version_1 = assignment and sample.track is not None and assignment.track_splits.get(sample.track)
                votes[number][side] += (
                    sample.imported,
                    exported.get(sample.sample_id) == side,
                    in_version_1 == side,
                    1,
                )
        for number, sides in votes.items():
            self.object_splits[number] = max(OTHER, key=lambda side: sides[side].tolist())

    def place(self, sample: Sample) -> Place:
        side, number, (owner, t_us) = self.side(sample), self.objects.of(sample), self.owner(sample)
        if side is None:
            return Place(None, IN_GAP)
        if number is not None and self.object_splits[number] != side and not sample.imported:
            return Place(None, ACROSS_GAP)
        group = owner.recording.group_at(t_us - owner.offset_us)
        name = "" if number is None else self.objects.names[number]
        return Place(sample.split if sample.imported else side, "", group, name)


@dataclass(frozen=True)
class Split:
    """How a project is divided.

    Attributes:
        assignments: by name. An imported dataset that has none keeps its own splits.
        places: that of each sample that is not rejected, by id.
        twins: the imported sample that is the very crop of a recording's sample, both by id.
    """

    assignments: dict[str, Assignment]
    places: dict[str, Place]
    twins: dict[str, str]
    _drives: list[_Drive]

    def stretches(self, validation: bool = False) -> dict[str, list[Stretch]]:
        """For each assigned recording, the stretches on its own clock in which no object of another split is in view.

        Args:
            validation: take about a fifth of each drive's train time for a third split, "validation". A drive
                that the user has placed stays whole.
        """
        found = {}
        for drive in self._drives:
            # Only these have boxes in an export. Doubtful specks at the horizon would chain a street's cars together.
            sure = {
                name: Scene(e.instants, e.objects[e.objects["role"] == Role.SURE]) for name, e in drive.scenes.items()
            }
            spans_us = find_objects(drive.timeline, sure, drive.samples).spans_us
            whole = spans.without_shared_objects([each for own in drive.stretches.values() for each in own], spans_us)
            if validation and not any(self.assignments[name].by_user for name in drive.stretches):
                whole = spans.with_validation(whole, spans_us, gap_us(drive.timeline.members))
            for name, own in drive.stretches.items():
                found[name] = [each.shifted(-drive.members[name].offset_us) for each in spans.within(whole, own)]
        return found

    def lines(self, names: Collection[str]) -> list[str]:
        """How the recordings and imported datasets with these names were split, in words."""
        whole, lines = defaultdict(list), []
        for name in names:
            assignment = self.assignments.get(name)
            if assignment is None:
                lines.append(f"{name}: keeps the splits it was imported with")
            elif assignment.gap_us is None:
                whole[assignment.split].append(name + " (by request)" * assignment.by_user)
            else:
                start_s, end_s = (f"{t_us / 1e6:.2f} s" for t_us in assignment.gap_us)
                lines.append(f"{name}: {assignment.split} up to {start_s}, {OTHER[assignment.split]} from {end_s}")
        for drive in (drive for drive in self._drives if drive.members.keys() & set(names)):
            if len(drive.members) > 1:
                in_order = sorted(drive.timeline.members, key=lambda member: member.start_us)
                lines.append(f"parts or copies of one drive: {', '.join(member.name for member in in_order)}")
            if drive.pinned:
                lines.append(f"following the imported samples that were cut from it: {', '.join(drive.members)}")
        return [f"whole in {split}: {', '.join(whole[split])}" for split in OTHER if whole[split]] + lines


def make_split(
    project: Project, outcomes: Sequence[Outcome], planned: Collection[str], requested: Mapping[str, Assignment]
) -> Split:
    """Divide a project. Nothing is saved.

    Args:
        project: the project.
        outcomes: all of its samples, as review left them.
        planned: the recordings and imported datasets to plan for. Others have a split only if they had one before.
        requested: the user's choices, which replace what the project remembers.
    """
    earlier = {name: each for name, each in load_assignments(project).items() if name in project.names()}
    for name, now in requested.items():
        if name in earlier and (earlier[name].split, earlier[name].gap_us) != (now.split, None):
            log.warning("%s moves into %s. Scores on earlier exports are no longer comparable.", name, now.split)
    assignments = earlier | dict(requested)

    samples = [
        replace(each, split=assignments[each.recording].split)
        if each.imported and each.recording in assignments
        else each
        for each in (outcome.sample for outcome in outcomes)
    ]
    traced = trace_imports(project, samples)
    standing = defaultdict(list)
    for outcome, sample in zip(outcomes, samples, strict=True):
        if outcome.state != "rejected":
            standing[traced.get(sample.sample_id, sample).recording].append(traced.get(sample.sample_id, sample))
    drives = [_drive(project, timeline, standing) for timeline in find_timelines(project)]
    imported = {name: standing[name] for name in project.imports()}
    _assign(drives, [samples for name, samples in imported.items() if name in planned], planned, assignments)

    places = {sample.sample_id: Place(sample.split) for samples in imported.values() for sample in samples}
    exported = load_exported_splits(project)
    for drive in drives:
        drive.divide(assignments)
        drive.settle_objects(exported, assignments)
        places |= {sample.sample_id: drive.place(sample) for sample in drive.samples}
    _keep_lent_with_their_cars([sample for drive in drives for sample in drive.samples], places)

    crops = {(each.recording, each.start_us, each.xyxy): each.sample_id for each in traced.values()}
    own = (each for each in samples if crops and not each.imported)
    twins = {each.sample_id: twin for each in own if (twin := crops.get((each.recording, each.start_us, each.xyxy)))}
    return Split(assignments, places, twins, drives)


def _drive(project: Project, timeline: Timeline, standing: Mapping[str, list[Sample]]) -> _Drive:
    samples = [sample for member in timeline.members for sample in standing[member.name]]
    scenes = {member.name: read_scene(project, member.recording).scene for member in timeline.members}
    return _Drive(timeline, samples, scenes, find_objects(timeline, scenes, samples))


def _side(imported: Sample) -> str:
    return "test" if imported.split == "test" else "train"


def _assign(
    drives: list[_Drive], imported: list[list[Sample]], planned: Collection[str], assignments: dict[str, Assignment]
) -> None:
    """Add an assignment for each planned recording that has none."""

    def assign(member: Member, assignment: Assignment) -> None:
        stretches = spans.assigned_stretches(assignment, member.start_us, member.end_us)
        is_whole = len(stretches) == 1  # a gap at its end is kept all the same, when it yields to its neighbour
        assignments[member.name] = Assignment(stretches[0].split) if is_whole else assignment.shifted(-member.offset_us)

    parts: list[tuple[_Drive, list[Member]]] = []
    for drive in drives:
        members = [member for member in drive.timeline.members if member.name in planned]
        for member in members:
            if member.name not in assignments and (assignment := drive.inherited(member, assignments)):
                assign(member, assignment)
        drive.divide(assignments)
        for is_settled in (True, False):
            if part := [member for member in members if (member.name in assignments) == is_settled]:
                parts.append((drive, part))
    parts.sort(key=lambda part: part[1][0].name)  # so that the order of labelling does not decide between equals

    everything = chain(*imported, *(drive.samples for drive in drives))
    labels = {label: number for number, label in enumerate(sorted({sample.label for sample in everything}))}
    place_of = {member.name: place for place, (_, members) in enumerate(parts) for member in members}
    lots = [_lot(drive, members, labels, place_of) for drive, members in parts]
    for samples in imported:
        none, is_test = np.full(len(samples), -1), np.array([each.split == "test" for each in samples], bool)
        numbers = np.array([labels[each.label] for each in samples], np.int64)
        lots.append(Lot(numbers, none, none, none, none, in_splits=np.array([~is_test, is_test])))
    for place, assignment in plan(lots, len(labels)).items():
        for member in parts[place][1]:
            assign(member, assignment)


def _lot(drive: _Drive, members: list[Member], labels: Mapping[str, int], place_of: Mapping[str, int]) -> Lot:
    names = {member.name for member in members}
    samples = [sample for sample in drive.samples if sample.recording in names]
    rows = []
    for sample in samples:
        number, borrower = drive.objects.of(sample), None if sample.matched_to in names else sample.matched_to
        lent_to = place_of.get(borrower or "", -1)
        rows.append((labels[sample.label], *drive.window(sample), -1 if number is None else number, lent_to))
    lot = Lot(*np.array(rows, np.int64).reshape(-1, 5).T)
    if members[0].name in drive.stretches:
        sides = np.array([drive.side(sample) or "" for sample in samples], str)
        return replace(lot, in_splits=np.array([sides == split for split in OTHER]))
    # Only the edges of groups that hold samples: a clock that jumps leaves millions of empty ones.
    edges_us = {edge_us for owner, t_us in map(drive.owner, samples) for edge_us in owner.group_span_us(t_us)}
    return replace(
        lot, edges_us=sorted(edges_us), gap_us=gap_us(members), seams_us=sorted(each.start_us for each in members)[1:]
    )


def _keep_lent_with_their_cars(samples: list[Sample], places: dict[str, Place]) -> None:
    """A lent background matches another recording's cars. In a split without them it would be a shortcut."""
    held = Counter((each.recording, places[each.sample_id].split) for each in samples if not each.matched_to)
    for sample in samples:
        split, borrower = places[sample.sample_id].split, sample.matched_to
        if borrower and split and not held[borrower, split] and held[borrower, OTHER.get(split)]:
            places[sample.sample_id] = Place(None, LENT_ACROSS)
