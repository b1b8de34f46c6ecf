"""What a project holds, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping

from annotate.project import Project, Recording


def proposal_lines(project: Project) -> Iterator[str]:
    """A table of the recordings and their samples, then what was left out and why."""
    recordings, labels = project.recordings(), project.settings.labels
    rows = project.db.execute("SELECT recording, label, count(*) FROM samples GROUP BY 1, 2")
    counts = Counter({(name, label): count for name, label, count in rows})
    if detector := project.fact("detector"):
        yield f"Detector: {detector['name']} (SHA-256 {detector['sha256'][:16]})"
    columns = [label for label in (*labels[1:], labels[0]) if not counts or any(each == label for _, each in counts)]
    table = [("recording", "length", *columns)]
    table += [
        (each.name, _length(each), *(f"{counts[each.name, label]:,}" for label in columns)) for each in recordings
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])

    done = [each for each in recordings if each.kind == "drive" and each.stage == "done"]
    if dropped := sum((Counter(each.details.get("dropped")) for each in done), Counter[str]()):
        yield f"Object boxes that gave no sample: {_by_reason(dropped)}."
    for each in done:
        if damaged := each.details.get("damaged"):
            yield f"{each.name}: left out of the file: {_by_reason(damaged)}."
        if short := each.details.get("backgrounds_short"):
            yield f"{each.name}: {short:,} backgrounds short, for want of places with enough events and no vehicle."
        if not any(counts[each.name, label] for label in labels):
            yield f"{each.name}: no {' or '.join(labels[1:])} fit the protocol. See the frames with `ncars render`."


def _length(recording: Recording) -> str:
    if recording.stage != "done":
        return "unfinished"
    return "imported" if recording.kind == "dataset" else f"{(recording.end_us - recording.start_us) / 1e6:,.1f} s"


def _by_reason(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(counts).most_common())
