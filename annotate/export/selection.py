"""Which samples an export holds, and in which split."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annotate.export.planning import Drive, plan
from annotate.project import Project, Recording, Sample
from annotate.project.decisions import Outcome, outcomes
from annotate.project.flags import TOUCHED
from annotate.project.splits import OTHER, Assignment, load_assignments
from ncars_tools.errors import ProjectError

log = logging.getLogger(__name__)

IN_GAP = "in the gap between train and test"
ACROSS_GAP = "of a track that is kept in the other split"
_DRAWN_OVER = "touched by a newly drawn box and not reviewed since"


@dataclass(frozen=True)
class Selection:
    """`chosen` pairs each exported sample with its split. `left_out` counts the others by reason.

    An imported dataset that has no assignment keeps its own splits.
    """

    outcomes: list[Outcome]
    chosen: list[tuple[Outcome, str]]
    left_out: Counter[str]
    recordings: dict[str, Recording]
    imports: list[str]
    assignments: dict[str, Assignment]

    def split_lines(self) -> list[str]:
        """How the split was made, a line for each way."""
        whole = defaultdict(list)
        lines = []
        for name in (*self.recordings, *self.imports):
            assignment = self.assignments.get(name)
            if assignment is None:
                lines.append(f"{name}: keeps the splits it was imported with")
            elif assignment.gap_us is None:
                whole[assignment.split].append(name + " (by request)" * assignment.by_user)
            else:
                start_s, end_s = (f"{t_us / 1e6:.2f} s" for t_us in assignment.gap_us)
                lines.append(f"{name}: {assignment.split} up to {start_s}, {OTHER[assignment.split]} from {end_s}")
        return [f"whole in {split}: {', '.join(whole[split])}" for split in OTHER if whole[split]] + lines


def select(project: Project, include_unreviewed: bool, train: Sequence[str], test: Sequence[str]) -> Selection:
    requested = _requested(project, train, test)
    everything = outcomes(project)
    states = ("accepted", "unreviewed") if include_unreviewed else ("accepted",)
    wanted = [outcome for outcome in everything if _state(outcome) in states]
    left_out = Counter(state for state in map(_state, everything) if state not in states)
    if not wanted:
        raise ProjectError(_why_nothing(project, left_out))

    names = {outcome.sample.recording for outcome in wanted} | requested.keys()
    recordings = {each.name: each for each in project.recordings() if each.name in names}
    for unfinished in project.unfinished():
        log.warning("%s is not finished, and is left out. Run the command that added it again.", unfinished.name)
    # A split is for good, so it is planned on all that review may yet accept. Early in a review that includes the
    # recordings that nobody has reached; later those would leave a finished recording without a test split.
    standing = [outcome.sample for outcome in everything if outcome.state != "rejected"]
    is_early = 2 * len(wanted) < sum(sample.recording in names for sample in standing)
    planned = names | {sample.recording for sample in standing} if is_early else names
    assignments = _assign(project, sorted(planned), standing, requested)
    assignments = {name: each for name, each in assignments.items() if name in names}

    window_us = project.settings.protocol.window_us
    chosen = []
    for outcome in wanted:
        place = _place(outcome.sample, assignments.get(outcome.sample.recording), window_us)
        if place in (IN_GAP, ACROSS_GAP):
            left_out[place] += 1
        else:
            chosen.append((outcome, place))
    if not chosen:
        raise ProjectError(_why_nothing(project, left_out))
    # Samples of one window are cut from one read.
    order = {name: number for number, name in enumerate(project.names())}
    chosen.sort(key=lambda pair: (order[pair[0].sample.recording], pair[0].sample.position, pair[0].sample.start_us))
    return Selection(
        everything, chosen, left_out, recordings, [n for n in project.imports() if n in names], assignments
    )


def _state(outcome: Outcome) -> str:
    return _DRAWN_OVER if outcome.state == "unreviewed" and TOUCHED in outcome.flags else outcome.state


def _requested(project: Project, train: Sequence[str], test: Sequence[str]) -> dict[str, Assignment]:
    if both := set(train) & set(test):
        raise ProjectError(f"{min(both)} is named for both train and test. Choose one.")
    return {
        name if name in project.imports() else project.recording(name).name: Assignment(split, by_user=True)
        for split, names in (("train", train), ("test", test))
        for name in names
    }


def _assign(
    project: Project, recordings: list[str], standing: list[Sample], requested: dict[str, Assignment]
) -> dict[str, Assignment]:
    classes, window_us = project.settings.labels, project.settings.protocol.window_us
    samples = defaultdict(list)
    for sample in standing:
        samples[sample.recording].append(sample)
    earlier = {name: each for name, each in load_assignments(project).items() if name in recordings}
    for name, now in requested.items():
        if name in earlier and (earlier[name].split, earlier[name].gap_us) != (now.split, None):
            log.warning("%s moves into %s. Scores on earlier exports are no longer comparable.", name, now.split)
    assignments = earlier | requested

    free = [project.recording(name) for name in recordings if name not in (*assignments, *project.imports())]
    settled = np.zeros((2, len(classes)), np.int64)
    for name in set(recordings) - {each.name for each in free}:
        for sample in samples[name]:
            if (place := _place(sample, assignments.get(name), window_us)) not in (IN_GAP, ACROSS_GAP):
                settled[int(place == "test"), classes.index(sample.label)] += 1
    assignments |= plan([Drive.of(each, samples[each.name], classes) for each in free], settled, window_us)
    return {
        name: each.settle_tracks((s.track, each.side(s.start_us, s.start_us + window_us)) for s in samples[name])
        for name, each in assignments.items()
    }


def _place(sample: Sample, assignment: Assignment | None, window_us: int) -> str:
    """The sample's split, or why it has none."""
    if assignment is None:
        return sample.split or "train"
    split = assignment.side(sample.start_us, sample.start_us + window_us)
    if split is None:
        return IN_GAP
    return split if assignment.keeps(sample.track, split) else ACROSS_GAP


def _why_nothing(project: Project, left_out: Counter[str]) -> str:
    if not left_out:
        return f"{project.folder} has no samples to export. Add some with `ncars label`; `ncars status` says more."
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    remedy = "Accept some with `ncars review`" + ", or add --include-unreviewed" * ("unreviewed" in left_out)
    return f"{project.folder} has no samples to export ({reasons}). {remedy}."
