"""The dataset card: a README.md and a contact sheet, made from the data alone."""

import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version

import numpy as np
import tomli_w
from PIL import Image

from annotate.export.selection import Selection
from annotate.project import Project, Recording
from annotate.review.summary import review_summary
from features.checks.shortcuts import Shortcuts, revealing_columns
from ncars_tools.datasets.catalog import SPLITS, Catalog, Row
from ncars_tools.datasets.output import CARD_FILE, CHECKSUMS_FILE, SHEET_FILE, Output
from ncars_tools.drawing import contact_sheet

_SHEET_TILES = 48
_SHEET_COLUMNS = 8
_FRAME_KINDS = {
    "exposures": "the sensor's own exposure measurements",
    "recorded": "recorded with the events",
    "gray levels": "gray levels that came with the recording",
    "camera": "a second camera",
    "reconstruction": "reconstructed from the events",
}


def write_card(
    output: Output, project: Project, selection: Selection, catalog: Catalog, format: str, shortcuts: Shortcuts | None
) -> None:
    """Add README.md and the contact sheet for the rows of `catalog`, which were written in `format`."""
    rows, classes = catalog.rows, catalog.description.classes
    sections = [
        "# Dataset card",
        f"{len(rows):,} samples of {len(classes)} classes, written by ncars-tools {version('ncars-tools')} in the "
        f"`{format}` format. `samples.csv` lists them, and `sha256sum -c {CHECKSUMS_FILE}` checks the files.",
        f"![Samples drawn at even steps from each class]({SHEET_FILE})",
        "## Counts",
        _counts(rows, classes),
        *_counts_by_recording(selection, classes),
        "## Sizes",
        "The median, with the least and the most.",
        _sizes(rows, classes),
        *_shortcuts(rows, shortcuts),
        "## Split",
        bullets(selection.split.lines(selection.names)),
        "## Review",
        _review(rows),
        "In the whole project:",
        bullets(review_summary(project).lines()),
        "## Left out",
        bullets(f"{count:,} {reason}" for reason, count in selection.left_out.most_common()) or "Nothing.",
        "## Origin",
        *origin(selection),
    ]
    output.write(CARD_FILE, ("\n\n".join(sections) + "\n").encode("utf-8", "replace"))
    output.write(SHEET_FILE, sheet_of(catalog))


def _counts(rows: list[Row], classes: Sequence[str]) -> str:
    counts = Counter((row["label"], row["split"]) for row in rows)
    splits = [split for split in SPLITS if split != "validation" or any(key[1] == split for key in counts)]
    cells = np.array([[counts[label, split] for split in splits] for label in classes])
    lines = zip([*classes, "all"], [*cells, cells.sum(axis=0)], strict=True)
    return table(["class", *splits, "all"], ([name, *(f"{n:,}" for n in (*line, line.sum()))] for name, line in lines))


def _sizes(rows: list[Row], classes: Sequence[str]) -> str:
    columns = ("width", "height", "events")
    lines = []
    for label in classes:
        if len(values := _numbers([row for row in rows if row["label"] == label], columns)):
            lines.append([label, *(f"{np.median(v):,.0f} ({v.min():,.0f} to {v.max():,.0f})" for v in values.T)])
    return table(["class", *columns], lines)


def _counts_by_recording(selection: Selection, classes: Sequence[str]) -> list[str]:
    if not selection.recordings:
        return []
    samples = [outcome.sample for outcome, _ in selection.chosen]
    counts = Counter((sample.recording, sample.label) for sample in samples)
    counted = table(
        ["recording", *classes],
        ([name, *(f"{counts[name, label]:,}" for label in classes)] for name in selection.names),
    )
    loans = Counter((sample.recording, sample.matched_to) for sample in samples if sample.matched_to)
    notes = [
        f"{count:,} backgrounds of {lender} match the samples of {name}, which has too few of its own."
        for (lender, name), count in loans.items()
    ]
    return [counted, *filter(None, [bullets([*notes, *selection.imbalances()])])]


def _shortcuts(rows: list[Row], shortcuts: Shortcuts | None) -> list[str]:
    if shortcuts is None:
        return ["## Shortcuts", "`shortcut_accuracy` was not measured: it needs two classes, in more than one group."]
    parts = [
        "## Shortcuts",
        f"{shortcuts.sentence()} `ncars check` gives this figure as `shortcut_accuracy`.",
        table(
            ["statistic", "accuracy alone"], ([name, f"{share:.1%}"] for name, share in shortcuts.by_statistic.items())
        ),
    ]
    if not (columns := revealing_columns(rows)):
        return [*parts, "No column of `samples.csv` gives the label away, other than those that name it or the sample."]
    warning = "These columns of `samples.csv` give the label away, so a model must not be given them:"
    return [
        *parts,
        warning,
        table(["column", "accuracy"], ([name, f"{share:.1%}"] for name, share in columns.items())),
    ]


def _review(rows: list[Row]) -> str:
    unseen = [row for row in rows if row["seen"] != "1"]
    accepted = [row for row in unseen if row["review"] == "accepted"]
    seen, relabelled = len(rows) - len(unseen), sum(row["relabelled"] == "1" for row in accepted)
    sentences = [f"A person saw {seen:,} of these samples ({seen / len(rows):.1%})."]
    if accepted:
        sentences.append(
            f"{len(accepted):,} were accepted unseen: with their object, after an audit, or as a near copy of a judged "
            f"crop. {relabelled:,} of those got another label than was proposed."
        )
    if len(unseen) > len(accepted):
        sentences.append(f"{len(unseen) - len(accepted):,} are unreviewed, and have their proposed label.")
    return " ".join(sentences)


def origin(selection: Selection) -> list[str]:
    parts = []
    if selection.imports:
        parts += ["Imported with their own labels, and under their own terms and credit:", bullets(selection.imports)]
    users = defaultdict(list)
    for name, recording in selection.recordings.items():
        parts += [f"### {_escaped(name)}", bullets(_facts(recording))]
        users[tomli_w.dumps(recording.settings.as_table())].append(name)
    for settings, names in users.items():
        parts += [f"### Settings of {_escaped(', '.join(names))}", f"````toml\n{settings}````"]
    return parts


def _facts(recording: Recording) -> list[str]:
    """How a recording was labelled, by its current run."""
    run, seconds = recording.run, (recording.start_us / 1e6, recording.end_us / 1e6)
    source = dict(run.frame_source or {"kind": "none"})
    kind = source.pop("kind")
    if rig := source.pop("rig", None):  # its matrices are no use to a reader
        source |= {key: rig[key] for key in ("first_frame_us", "drift_ppm", "match") if key in rig}
    details = "".join(f"; {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in source.items())
    facts = [
        f"events: {recording.width} x {recording.height}, from {seconds[0]:,.1f} to {seconds[1]:,.1f} s",
        f"frames: {_FRAME_KINDS.get(kind, kind)}{details}",
    ]
    if run.boxes:
        return [*facts, f"labels: from the boxes that came with it ({run.boxes['name']})"]
    detector = run.detector or {}
    facts.append(f"labels: proposed by the detector {detector.get('name')}")
    titles = {"sha256": "weights SHA-256", "revision": "revision", "sure_score": "sure from a score of"}
    return facts + [f"{title}: {detector[key]}" for key, title in titles.items() if detector.get(key) is not None]


def sheet_of(catalog: Catalog) -> bytes:
    members = defaultdict(list)
    for index, row in enumerate(catalog.rows):
        members[row["label"]].append(index)
    each = max(_SHEET_TILES // len(members), 1)
    shown = [
        indices[step * len(indices) // min(each, len(indices))]
        for _, indices in sorted(members.items())[:_SHEET_TILES]
        for step in range(min(each, len(indices)))
    ]
    captions = [catalog.rows[index]["label"] for index in shown]
    picture = contact_sheet([catalog.read(index) for index in shown], captions, _SHEET_COLUMNS)
    content = io.BytesIO()
    Image.fromarray(picture).save(content, "PNG", compress_level=3)
    return content.getvalue()


def _numbers(rows: list[Row], columns: Sequence[str]) -> np.ndarray:
    return np.array([[float(row[column]) for column in columns] for row in rows])


def table(titles: list[str], lines: Iterable[list[str]]) -> str:
    rule = "|---" + "|--:" * (len(titles) - 1) + "|"
    title, *body = (f"| {' | '.join(map(_escaped, cells))} |" for cells in (titles, *lines))
    return "\n".join([title, rule, *body])


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escaped(line.strip())}" for line in lines)


def _escaped(text: str) -> str:
    """Names stay text where the card is shown as Markdown."""
    return re.sub(r"[\\`*\[\]<>|&]", r"\\\g<0>", " ".join(text.split()))
