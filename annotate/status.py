"""What a project holds, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from annotate.project import Project
from annotate.project.samples import proposal_counts
from annotate.project.store import SETTINGS_NAME
from annotate.settings import read_settings
from ncars_tools.errors import SettingsError

_GRAY_MAY_LACK_US = 500_000
_ALWAYS_VERIFIED_BYTES = 100_000_000  # about 30 ms of hashing


def proposal_lines(project: Project) -> Iterator[str]:
    """A table of the recordings and their samples, then what was left out and why."""
    recordings, labels = project.recordings(), project.settings.labels
    counts = proposal_counts(project)
    if detector := project.fact("detector"):
        yield f"Detector: {detector['name']} (SHA-256 {detector['sha256'][:16]})"
    columns = [label for label in (*labels[1:], labels[0]) if not counts or any(each == label for _, each in counts)]
    table = [("recording", "length", *columns)]
    lengths = {each.name: f"{(each.end_us - each.start_us) / 1e6:,.1f} s" for each in recordings}
    lengths |= dict.fromkeys(project.imports(), "imported") | {each.name: "unfinished" for each in project.unfinished()}
    table += [(name, length, *(f"{counts[name, label]:,}" for label in columns)) for name, length in lengths.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])

    if dropped := sum((Counter(each.details.get("dropped")) for each in recordings), Counter[str]()):
        yield f"Object boxes that gave no sample: {_by_reason(dropped)}."
    for each in recordings:
        if damaged := each.details.get("damaged"):
            yield f"{each.name}: left out of the file: {_by_reason(damaged)}."
        first_us, last_us = each.details.get("gray_us") or (each.start_us, each.end_us)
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
        edited = read_settings(path) if path.exists() else project.settings
        fixed = (*edited.fixed_limits, *project.settings.fixed_limits * bool(project.fact("limits_do_not_scale")))
        changes = project.settings.differences(replace(edited, fixed_limits=fixed))
    except SettingsError as error:
        changes = [str(error).removesuffix(".")]
    if changes:
        yield f"The samples do not follow the edits in {path}: {'; '.join(changes)}. `ncars label --redo` applies them."


def damage_lines(project: Project, verify: bool = False) -> Iterator[str]:
    """A line for each recording or imported dataset of which a stored file is missing or damaged.

    In a large project only the files' sizes are compared, unless `verify`.
    """
    held = [(each.name, each.run.folders, "label", each.source) for each in project.recordings()]
    held += [(each.name, {each.folder}, "import", each.source) for each in project.imports().values()]
    folders = {name: project.data_folder(name) for _, names, _, _ in held for name in names}
    size = sum(checksum.size for folder in folders.values() for checksum in folder.checksums.values())
    thorough = verify or size <= _ALWAYS_VERIFIED_BYTES
    for name, names, command, source in held:
        if damaged := [f"{each}/{file}" for each in sorted(names) for file in folders[each].damaged(thorough)]:
            yield (
                f"{name}: {damaged[0]}{f' and {len(damaged) - 1:,} more' * (len(damaged) > 1)} missing or damaged. "
                f"To rebuild, repeat the `ncars {command}` command that added {source}."
            )


def _span(start_us: int, end_us: int) -> str:
    return f"{start_us / 1e6:,.1f} to {end_us / 1e6:,.1f} s"


def _by_reason(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(counts).most_common())
