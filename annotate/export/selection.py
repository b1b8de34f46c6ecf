"""Which samples an export holds, and in which split."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from annotate.export.splits import Split, make_split
from annotate.export.splits.stretches import assigned_stretches
from annotate.project import Project, Recording
from annotate.project.decisions import Outcome, outcomes
from annotate.project.flags import TOUCHED
from annotate.project.splits import Assignment, load_assignments
from ncars_tools.errors import ProjectError
from ncars_tools.protocol import BACKGROUND

log = logging.getLogger(__name__)

_DRAWN_OVER = "touched by a newly drawn box and not reviewed since"
_TWICE = "that the project has twice, imported and from their recording"
_FEW_BACKGROUNDS = 2 / 3  # for each sample of the other classes


@dataclass(frozen=True)
class Selection:
    """What goes out.

    Attributes:
        outcomes: every sample of the project, as review left it.
        chosen: each exported sample, with its split.
        left_out: how many of the others there are, by reason.
        recordings, imports: the recordings and the imported datasets that the export draws on.
        split: how the project is divided.
    """

    outcomes: list[Outcome]
    chosen: list[tuple[Outcome, str]]
    left_out: Counter[str]
    recordings: dict[str, Recording]
    imports: list[str]
    split: Split

    @property
    def names(self) -> list[str]:
        return [*self.recordings, *self.imports]

    def imbalances(self) -> Iterator[str]:
        """A sentence for each recording that is short of backgrounds in a split, counting those lent to it."""
        counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for outcome, split in self.chosen:
            sample = outcome.sample
            if not sample.imported:
                counts[sample.matched_to or sample.recording, split][sample.label] += 1
        for (name, split), held in counts.items():
            backgrounds = held.pop(BACKGROUND, 0)
            if backgrounds < _FEW_BACKGROUNDS * held.total():
                things = " and ".join(f"{count:,} {label}" for label, count in held.items())
                few = f"only {backgrounds:,}" if backgrounds else "no"
                yield f"In {split}, {name} has {things} but {few} backgrounds to match them."


def select(project: Project, include_unreviewed: bool, train: Sequence[str], test: Sequence[str]) -> Selection:
    """The samples to export. `train` and `test` name recordings that the user puts whole in that split."""
    requested = requested_assignments(project, train, test)
    everything = outcomes(project)
    states = _wanted_states(include_unreviewed)
    wanted = [outcome for outcome in everything if _state(outcome) in states]
    left_out = Counter(state for state in map(_state, everything) if state not in states)
    if not wanted:
        raise ProjectError(_why_nothing(project, left_out))
    for unfinished in project.unfinished():
        log.warning("%s is not finished, and is left out. Run the command that added it again.", unfinished.name)

    # A split is for good, so it is planned on all that review may yet accept. Early in a review that includes the
    # recordings that nobody has reached; later those would leave a finished recording without a test split.
    names = {outcome.sample.recording for outcome in wanted} | requested.keys()
    standing = [outcome.sample.recording for outcome in everything if outcome.state != "rejected"]
    is_early = 2 * len(wanted) < sum(name in names for name in standing)
    split = make_split(project, everything, names.union(standing) if is_early else names, requested)

    chosen, doubles = [], _doubles(split, everything)
    for outcome in wanted:
        place = split.places[outcome.sample.sample_id]
        if place.split is None or outcome.sample.sample_id in doubles:
            left_out[place.reason or _TWICE] += 1
        else:
            chosen.append((outcome, place.split))
    if not chosen:
        raise ProjectError(_why_nothing(project, left_out))
    chosen = _in_order(project, chosen)
    recordings = {each.name: each for each in project.recordings() if each.name in names}
    return Selection(everything, chosen, left_out, recordings, [n for n in project.imports() if n in names], split)


def chosen_by_version_1(project: Project, include_unreviewed: bool) -> list[tuple[Outcome, str]]:
    """What version 1 would have exported of its recordings when the project was upgraded, in its order."""
    with project.before_upgrade(1) as earlier:
        everything, assignments, chosen = outcomes(earlier), load_assignments(earlier), []
        states = _wanted_states(include_unreviewed or all(outcome.state != "accepted" for outcome in everything))
        for outcome in everything:
            sample = outcome.sample
            if _state(outcome) in states and (assignment := assignments.get(sample.recording)):
                for start_us, end_us, split in assigned_stretches(assignment, sample.start_us, sample.end_us):
                    kept_in = split if sample.track is None else assignment.track_splits.get(sample.track, split)
                    if (start_us, end_us, split) == (sample.start_us, sample.end_us, kept_in):
                        chosen.append((outcome, split))
        return _in_order(earlier, chosen)


def _wanted_states(include_unreviewed: bool) -> tuple[str, ...]:
    return ("accepted", "unreviewed") if include_unreviewed else ("accepted",)


def _in_order(project: Project, chosen: list[tuple[Outcome, str]]) -> list[tuple[Outcome, str]]:
    """Samples of one window are cut from one read."""
    order = {name: number for number, name in enumerate(project.names())}
    return sorted(chosen, key=lambda p: (order[p[0].sample.recording], p[0].sample.position, p[0].sample.start_us))


def requested_assignments(project: Project, train: Sequence[str], test: Sequence[str]) -> dict[str, Assignment]:
    if both := set(train) & set(test):
        raise ProjectError(f"{min(both)} is named for both train and test. Choose one.")
    return {
        name if name in project.imports() else project.recording(name).name: Assignment(split, by_user=True)
        for split, names in (("train", train), ("test", test))
        for name in names
    }


def _state(outcome: Outcome) -> str:
    return _DRAWN_OVER if outcome.state == "unreviewed" and TOUCHED in outcome.flags else outcome.state


def _doubles(split: Split, everything: list[Outcome]) -> set[str]:
    """Of two twins, the imported one goes out, unless only the other was judged."""
    judged = {outcome.sample.sample_id for outcome in everything if outcome.state != "unreviewed"}
    return {imported if own in judged and imported not in judged else own for own, imported in split.twins.items()}


def _why_nothing(project: Project, left_out: Counter[str]) -> str:
    if not left_out:
        return f"{project.folder} has no samples to export. Add some with `ncars label`; `ncars status` says more."
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    remedy = "Accept some with `ncars review`" + ", or add --include-unreviewed" * ("unreviewed" in left_out)
    return f"{project.folder} has no samples to export ({reasons}). {remedy}."
