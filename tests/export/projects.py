"""Reviewing a project by script, and reading back what was exported."""

import csv

from annotate.project.log import Decision, append_action


def decide(project, samples, label="as proposed", role="opinion", reviewer="first"):
    decisions = [Decision.about(s, role, s.label if label == "as proposed" else label) for s in samples]
    project.add_samples(samples if role == "draw" else [], drawn=True)
    append_action(project, reviewer, "decide", "", decisions)


def manifest(folder):
    with (folder / "samples.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def splits_by(column, rows):
    found = {}
    for row in rows:
        found.setdefault(row[column], set()).add(row["split"])
    return found
