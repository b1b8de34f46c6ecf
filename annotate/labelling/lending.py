"""Backgrounds for the cars of a recording that has none to give, such as a fixed camera's, cut from the others.

Such a sample belongs to the recording that it is cut from, and is `matched_to` the one whose cars it resembles.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from annotate.labelling.sampling.backgrounds import Request
from annotate.labelling.sampling.proposing import cut_for_others
from annotate.objects.recutting import staying_test
from annotate.objects.reviewed import read_scene
from annotate.project import Recording, Sample
from annotate.project.carrying import Carried, replace_proposals
from annotate.project.decisions import Ledger
from ncars_tools.protocol import BACKGROUND


def is_own(sample: Sample) -> bool:
    """Whether a sample was cut for its own recording's sake."""
    return sample.matched_to is None


def _is_lent(sample: Sample) -> bool:
    return not is_own(sample)


def lend_backgrounds(ledger: Ledger, jobs: int | None = None) -> Carried:
    """Bring the lent backgrounds up to date with the project's recordings. Verdicts on them carry over."""
    project, carried = ledger.project, Carried()
    recordings, before = project.recordings(), project.fact("lending") or {}
    runs = [each.run.id for each in recordings]
    if before.get("runs") == runs:
        return carried
    lent: defaultdict[str, list[Sample]] = defaultdict(list)
    poor: Counter[str] = Counter()
    for borrower in recordings:
        requests = [Request.from_json(values) for values in borrower.details.get("backgrounds_wanted", ())]
        for lender in _lenders(recordings, borrower) if requests else ():
            own = project.samples(recording=lender.name, label=BACKGROUND, matched_to=None)
            allowed = [request for request in requests if _allows(lender, request)]
            # An export keeps the ends of recordings for testing, so early cars get early backgrounds.
            share = min(max((borrower.end_us - borrower.start_us) / (lender.end_us - lender.start_us), 0.5), 1)
            matches, left = cut_for_others(
                project, lender, read_scene(project, lender).scene, own + lent[lender.name], allowed, share, jobs
            )
            lent[lender.name] += [replace(match.background, matched_to=borrower.name) for match in matches]
            poor[borrower.name] += sum(match.is_poor for match in matches)
            if not (requests := left + [request for request in requests if not _allows(lender, request)]):
                break
    with project.transaction():
        for lender in recordings:
            if lent[lender.name] or any(map(_is_lent, project.samples(recording=lender.name, label=BACKGROUND))):
                reviewed, samples = read_scene(project, lender), lent[lender.name]
                allows = staying_test(ledger, lender, reviewed, samples)
                carried += replace_proposals(ledger, lender, reviewed.scene, samples, allows=allows, among=_is_lent)
        by_lender = {name: Counter(each.matched_to for each in samples) for name, samples in lent.items() if samples}
        project.record("lending", {"runs": runs, "lenders": by_lender, "poor": poor})
    return carried


def _lenders(recordings: list[Recording], borrower: Recording) -> list[Recording]:
    """The other recordings: first those that served their own cars, and of those the ones from the same sensor."""
    others = [each for each in recordings if each is not borrower]
    return sorted(
        others, key=lambda each: (bool(each.details.get("backgrounds_short")), each.sensor_wh != borrower.sensor_wh)
    )


def _allows(lender: Recording, request: Request) -> bool:
    return any(not rules.violation(*request.size_wh) for rules in lender.settings.protocols_of(BACKGROUND))
