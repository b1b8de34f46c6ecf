"""The dataset card: a README.md and a contact sheet, made from the data alone."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version

import numpy as np
import tomli_w
from PIL import Image

from annotate.export.selection import Selection
from annotate.project import Project
from annotate.review.summary import review_summary
from features.checks import size_only_accuracy
from ncars_tools.datasets.catalog import SPLITS, Catalog, Row
from ncars_tools.datasets.output import CHECKSUMS_FILE, Output
from ncars_tools.drawing import contact_sheet

_SHEET_FILE = "contact_sheet.png"
_SHEET_TILES = 48
_SHEET_COLUMNS = 8


def write_card(output: Output, project: Project, selection: Selection, catalog: Catalog, format: str) -> None:
    rows, classes = catalog.rows, catalog.description.classes
    seen = sum(row["seen"] == "1" for row in rows)
    sections = [
        "# Dataset card",
        f"{len(rows):,} samples of {len(classes)} classes, written by ncars-tools {version('ncars-tools')} in the "
        f"`{format}` format. `samples.csv` lists them, and `sha256sum -c {CHECKSUMS_FILE}` checks the files.",
        f"![Samples drawn at even steps from each class]({_SHEET_FILE})",
        "## Counts",
        _counts(rows, classes),
        "## Sizes",
        "The median, with the least and the most.",
        _sizes(rows, classes),
        _size_only_baseline(rows),
        "## Split",
        _bullets(selection.split_lines()),
        "## Review",
        f"A person saw {seen:,} of these samples ({seen / len(rows):.1%}). The others have their proposed label.",
        "In the whole project:",
        _bullets(review_summary(project).lines()),
        "## Left out",
        _bullets(f"{count:,} {reason}" for reason, count in selection.left_out.most_common()) or "Nothing.",
        "## Origin",
        *_origin(project, selection),
    ]
    output.write("README.md", ("\n\n".join(sections) + "\n").encode("utf-8", "replace"))
    output.write(_SHEET_FILE, _sheet(catalog))


def _counts(rows: list[Row], classes: Sequence[str]) -> str:
    counts = Counter((row["label"], row["split"]) for row in rows)
    splits = [split for split in SPLITS if split != "validation" or any(key[1] == split for key in counts)]
    table = np.array([[counts[label, split] for split in splits] for label in classes])
    lines = zip([*classes, "all"], [*table, table.sum(axis=0)], strict=True)
    return _table(["class", *splits, "all"], ([name, *(f"{n:,}" for n in (*line, line.sum()))] for name, line in lines))


def _sizes(rows: list[Row], classes: Sequence[str]) -> str:
    columns = ("width", "height", "events")
    lines = []
    for label in classes:
        if len(values := _numbers([row for row in rows if row["label"] == label], columns)):
            lines.append([label, *(f"{np.median(v):,.0f} ({v.min():,.0f} to {v.max():,.0f})" for v in values.T)])
    return _table(["class", *columns], lines)


def _size_only_baseline(rows: list[Row]) -> str:
    train, test = ([row for row in rows if (row["split"] == "test") == wanted] for wanted in (False, True))
    train_labels, test_labels = ([row["label"] for row in part] for part in (train, test))
    if len(set(train_labels)) < 2 or not test:
        return "There is no size-only baseline: it needs two classes in train, and a test split."
    sizes = ("width", "height")
    accuracy = size_only_accuracy(_numbers(train, sizes), train_labels, _numbers(test, sizes), test_labels)
    commonest = max(Counter(test_labels).values()) / len(test)
    return (
        f"Size-only baseline: the crop's width and height alone predict {accuracy:.1%} of the {len(test):,} test "
        f"labels. Always naming the commonest class gives {commonest:.1%}."
    )


def _origin(project: Project, selection: Selection) -> list[str]:
    drives = selection.recordings.values()
    sizes = [
        f"{each.name}: {each.width} x {each.height}, {(each.end_us - each.start_us) / 1e6:,.1f} s" for each in drives
    ]
    kinds = {"drive": sizes, "dataset": selection.imports}
    parts = []
    if kinds["dataset"]:
        parts += ["Imported with their own labels, and under their own terms and credit:", _bullets(kinds["dataset"])]
    if kinds["drive"]:
        detector = project.fact("detector")
        proposer = [f"detector: {detector['name']}", f"weights SHA-256: {detector['sha256']}"] if detector else []
        parts += [
            "Recordings:",
            _bullets(kinds["drive"]),
            "Their labels were proposed by:",
            _bullets(proposer or ["boxes that came with the recordings"]),
            "Settings:",
            f"````toml\n{tomli_w.dumps(project.settings.as_table())}````",
        ]
    return parts


def _sheet(catalog: Catalog) -> bytes:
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


def _table(titles: list[str], lines: Iterable[list[str]]) -> str:
    rule = "|---" + "|--:" * (len(titles) - 1) + "|"
    title, *body = (f"| {' | '.join(map(_escaped, cells))} |" for cells in (titles, *lines))
    return "\n".join([title, rule, *body])


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escaped(line.strip())}" for line in lines)


def _escaped(text: str) -> str:
    """Names stay text where the card is shown as Markdown."""
    return re.sub(r"[\\`*\[\]<>|&]", r"\\\g<0>", " ".join(text.split()))
