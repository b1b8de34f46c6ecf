"""What a detection dataset holds, in numbers: for the command's answer, the card and the list of objects."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from annotate.export.card import bullets, origin, table
from annotate.export.detection.contents import Contents, Part, within
from annotate.objects.reviewed import SceneObject
from annotate.scene import Role
from ncars_tools.datasets.catalog import OBJECTS_FILE, SPLITS, Row
from ncars_tools.datasets.output import CHECKSUMS_FILE
from ncars_tools.datasets.writing import Written

_REVIEW_WORDS = {
    "drawn": "drawn by a person on one frame or more, and followed from there",
    "corrected": "proposed, and corrected by a person",
    "accepted": "accepted as proposed",
    "implied": "judged through their samples",
    "unjudged": "judged by nobody",
}


@dataclass(frozen=True)
class DetectionSummary:
    """What was written.

    Attributes:
        written: The dataset's folder, and the samples that it lists.
        objects: The lines of its list of objects.
        instants: How many labelled instants each split has.
        complete: How many of them all lie in stretches where a person found no object missing.
        doubtful: How many doubtful objects at those instants have no verdict, and so no boxes.
        split_lines, notes: How the recordings were split, and what else a user of this format must know.
        left_out: How many other instants there are, by reason.
    """

    written: Written
    objects: list[Row]
    instants: Counter[str]
    complete: int
    doubtful: int
    split_lines: list[str]
    notes: list[str]
    left_out: Counter[str]

    @classmethod
    def of(
        cls, written: Written, contents: Contents, parts: list[Part], left_out: Counter[str], notes: list[str]
    ) -> "DetectionSummary":
        instants, complete, doubtful = Counter[str](), 0, set()
        for part in parts:
            name, scene = part.recording.name, contents.scenes[part.recording.name]
            instants[part.stretch.split] += len(part.instants)
            complete += int(within(part.instants, scene.complete_us).sum())
            near = scene.between(*part.stretch[:2]).objects
            near = near[np.isin(near["role"], (Role.DOUBTFUL, Role.MOVER)) & np.isin(near["t_us"], part.instants)]
            doubtful |= {(name, number) for number in set(near["track"].tolist()) - contents.objects[name].keys()}
        split_lines = contents.selection.split.lines(contents.selection.names)
        return cls(
            written,
            list(_object_rows(contents, parts)),
            instants,
            complete,
            len(doubtful),
            split_lines,
            notes,
            left_out,
        )

    @property
    def frames(self) -> int:
        return self.instants.total()

    @property
    def boxes(self) -> int:
        return sum(int(row["boxes"]) for row in self.objects)

    def lines(self) -> list[str]:
        path = self.written.path
        lines = [f"Wrote {len(self.objects):,} objects ({self.boxes:,} boxes at {self.frames:,} instants) to {path}"]
        for split in filter(self.instants.get, SPLITS):
            counts = Counter(row["class"] for row in self.objects if row["split"] == split)
            each = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
            lines.append(f"  {split:<10} {self.instants[split]:>7,} instants   {each}")
        lines += ["Split:", *(f"  {line}" for line in self.split_lines)]
        if self.left_out:
            lines += ["Instants left out:", *(f"  {count:,} {reason}" for reason, count in self.left_out.most_common())]
        return [*lines, *self.review_sentences(), *self.notes]

    def review_sentences(self) -> list[str]:
        judged = sum(row["review"] != "unjudged" for row in self.objects)
        return [
            f"A person judged {judged:,} of the {len(self.objects):,} objects.",
            f"{self.complete:,} of the {self.frames:,} instants were checked for missed objects. "
            f"{self.doubtful:,} doubtful objects have no verdict, and so no boxes.",
        ]

    def card(self, contents: Contents, format: str) -> bytes:
        splits = list(filter(self.instants.get, SPLITS))
        classes = [name for name in contents.classes if any(row["class"] == name for row in self.objects)]

        def cell(name: str, split: str) -> str:
            boxes = [int(row["boxes"]) for row in self.objects if (row["class"], row["split"]) == (name, split)]
            return f"{len(boxes):,} ({sum(boxes):,})"

        counts = [[name, *(cell(name, split) for split in splits)] for name in classes]
        reviews, keys = (
            Counter(row["review"] for row in self.objects),
            sum(int(row["key_frames"]) for row in self.objects),
        )
        sections = [
            "# Dataset card",
            f"{len(self.objects):,} objects with {self.boxes:,} boxes, written by ncars-tools {version('ncars-tools')} "
            f"in the `{format}` format. `{OBJECTS_FILE}` lists them, and `sha256sum -c {CHECKSUMS_FILE}` checks "
            "the files.",
            *self.notes,
            "## Counts",
            "Objects, with their boxes in brackets.",
            table(
                ["class", *splits], [*counts, ["labelled instants", *(f"{self.instants[each]:,}" for each in splits)]]
            ),
            "## Split",
            "No object is in two splits.",
            bullets(self.split_lines),
            "## Review",
            " ".join(self.review_sentences()),
            bullets(f"{reviews[key]:,} {words}" for key, words in _REVIEW_WORDS.items() if reviews[key]),
            f"A verdict covers all of an object's boxes, and may rest on a few views of it. People placed {keys:,} "
            "boxes of these objects themselves.",
            "## Instants left out",
            bullets(f"{count:,} {reason}" for reason, count in self.left_out.most_common()) or "None.",
            "## Origin",
            *origin(contents.selection),
        ]
        return ("\n\n".join(sections) + "\n").encode("utf-8", "replace")


def _object_rows(contents: Contents, parts: list[Part]) -> Iterator[Row]:
    """Times are on the recording's clock."""
    times: dict[tuple[str, str, int, int], list[int]] = {}
    for part in parts:
        for t_us, track, kind in part.rows[["t_us", "track", "kind"]].tolist():
            times.setdefault((part.stretch.split, part.recording.name, track, kind), []).append(t_us)
    for (split, name, track, kind), own in times.items():
        found = contents.objects[name][track]
        row = {"split": split, "recording": name, "track": track, "class": contents.classes[kind]}
        row |= {"first_us": own[0], "last_us": own[-1], "boxes": len(own)}
        row |= {"key_frames": found.boxes["key"].sum(), "review": _review(found)}
        yield {column: str(value) for column, value in row.items()}


def _review(found: SceneObject) -> str:
    if found.state == "unjudged":
        return "unjudged"
    if found.drawn or found.boxes["key"].any():
        return "drawn" if found.drawn else "corrected"
    return "implied" if found.implied else "accepted"
