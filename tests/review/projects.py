"""Small steps that the review's tests share."""

from collections import Counter
from dataclasses import replace

from annotate.project.decisions import outcomes
from annotate.review.desk import Verdict
from annotate.review.queue.learning import Ranker

TOKEN = "0123456789abcdef"


def states(project):
    return Counter(outcome.state for outcome in outcomes(project))


def outcome_of(project, sample_id):
    return next((outcome for outcome in outcomes(project) if outcome.sample.sample_id == sample_id), None)


def sample_at(project, box_us, label, recording="north"):
    [sample] = project.samples(recording=recording, box_us=box_us, label=label)
    return sample


def add_copy(project, sample, sample_id, track=None, **changes):
    """Add a proposal, as labelling would."""
    project.add_samples([copy := replace(sample, sample_id=sample_id, track=track, **changes)])
    return copy


def as_proposed(desk, sample_ids, shown="unreviewed"):
    return [Verdict(each, desk.ledger.proposals[each].label, shown) for each in sample_ids]


def log_length(project):
    return project.db.execute("SELECT count(*) FROM actions").fetchone()[0]


def learn(desk):
    with desk.current():
        desk.ordering.adopt(Ranker(desk.table).fit())
