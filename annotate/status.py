"""What a project holds, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping

from annotate.project import Project, Recording
from annotate.project.store import SETTINGS_NAME
from annotate.settings import read_settings
from ncars_tools.errors import SettingsError

_GRAY_MAY_LACK_US = 500_000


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
        first_us, last_us = each.details.get("gray_us", (each.start_us, each.end_us))
        if max(first_us - each.start_us, each.end_us - last_us) > _GRAY_MAY_LACK_US:
            yield (
                f"{each.name}: its gray frames cover only {_span(first_us, last_us)}, and its events "
                f"{_span(each.start_us, each.end_us)}. Check that the file of gray levels is whole."
            )
        for other, stretch in (repeats := each.details.get("repeats_us", {})).items():
            yield f"{each.name}: {_span(*stretch)} gives no samples, since {other} has the same events."
        if short := each.details.get("backgrounds_short"):
            yield f"{each.name}: {short:,} backgrounds short, for want of places with enough events and no vehicle."
        if not repeats and not any(counts[each.name, label] for label in labels):
            yield f"{each.name}: no {' or '.join(labels[1:])} fit the protocol. See the frames with `ncars render`."


def unapplied_settings(project: Project) -> Iterator[str]:
    """A line if settings.toml was edited after the samples were made."""
    path = project.folder / SETTINGS_NAME
    try:
        changes = project.settings.differences(read_settings(path)) if path.exists() else []
    except SettingsError as error:
        changes = [str(error).removesuffix(".")]
    if changes:
        yield f"The samples do not follow the edits in {path}: {'; '.join(changes)}. `ncars label --redo` applies them."


def _span(start_us: int, end_us: int) -> str:
    return f"{start_us / 1e6:,.1f} to {end_us / 1e6:,.1f} s"


def _length(recording: Recording) -> str:
    if recording.stage != "done":
        return "unfinished"
    return "imported" if recording.kind == "dataset" else f"{(recording.end_us - recording.start_us) / 1e6:,.1f} s"


def _by_reason(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(counts).most_common())
