"""What a project holds, in words."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from annotate.project import Project, Recording
from annotate.project.samples import proposal_counts
from annotate.project.store import SETTINGS_NAME
from annotate.settings import read_settings
from ncars_tools.errors import SettingsError
from ncars_tools.protocol import Rule

_FEW_SAMPLES = 20
_FEW_SHARE = 0.02  # of the boxes that a setting turned away; most of a street's cars are always too far off
_POOR_SHARE = 0.25
_REMEDIES = {
    Rule.TOO_SMALL: "too small ({size} pixels on average). "
    "Lower min_width ({rules.min_width}) and min_height ({rules.min_height}) under [protocol{own}]",
    Rule.TOO_LARGE: "too large ({size} pixels on average). "
    "Raise max_width ({rules.max_width}) and max_height ({rules.max_height}) under [protocol{own}]",
    Rule.WRONG_SHAPE: "the wrong shape ({size} pixels on average). "
    "Widen the range from min_ratio ({rules.min_ratio:g}) to max_ratio ({rules.max_ratio:g}) under [protocol{own}]",
    Rule.TOO_FEW_EVENTS: "short of real events, which leaves out hot pixels and noise. "
    "If they do move, lower min_events ({rules.min_events}) under [protocol{own}]",
    Rule.TOO_UNCERTAIN: "too uncertain. Lower sure_score under [detection{own}]",
    Rule.MASKED: "masked. Check masks under [sampling]",
    Rule.NEAR_COPY: "near-copies of those taken. Lower interval_us or set dense under [sampling]",
}
_GRAY_MAY_LACK_US = 500_000
_ALWAYS_VERIFIED_BYTES = 100_000_000  # about 30 ms of hashing


def proposal_lines(project: Project) -> Iterator[str]:
    """A table of the recordings and their samples, then what was left out, why, and which setting would help."""
    recordings, labels = project.recordings(), project.settings.labels
    counts = proposal_counts(project)
    if detector := project.fact("detector"):
        yield f"Detector: {detector['name']} (SHA-256 {detector['sha256'][:16]})"
    columns = [*labels[1:], labels[0]]
    if not recordings:  # the classes of the settings mean nothing to imported datasets alone
        columns = [label for label in columns if not counts or any(each == label for _, each in counts)]
    table = [("recording", "length", *columns)]
    lengths = {each.name: f"{(each.end_us - each.start_us) / 1e6:,.1f} s" for each in recordings}
    lengths |= dict.fromkeys(project.imports(), "imported") | {each.name: "unfinished" for each in project.unfinished()}
    table += [(name, length, *(f"{counts[name, label]:,}" for label in columns)) for name, length in lengths.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])

    if dropped := _summed(each.details.get("dropped") for each in recordings):  # version 1 did not count by class
        yield f"Object boxes that gave no sample: {_by_reason(dropped)}."
    for label in labels[1:] if recordings else ():
        yield from _class_lines(recordings, label, sum(counts[each.name, label] for each in recordings))
    yield from _van_lines(project, sum(each.details.get("maybe_vans", 0) for each in recordings))
    lending = project.fact("lending") or {}
    for each in recordings:
        yield from _recording_lines(each)
        yield from _background_lines(each, sum(counts[each.name, label] for label in labels[1:]), lending)
        if not each.details.get("repeats_us") and not any(counts[each.name, label] for label in labels[1:]):
            yield f"{each.name}: no {' or '.join(labels[1:])} fit the protocol. See the frames with `ncars render`."


def _class_lines(recordings: list[Recording], label: str, samples: int) -> Iterator[str]:
    dropped = _summed(each.details.get("dropped_by_class", {}).get(label) for each in recordings)
    if dropped:
        yield f"Boxes of {label} that gave no sample: {_by_reason(dropped)}."
    blamed = Counter({rule: count for rule, count in dropped.items() if rule in _REMEDIES})
    unclassed = _summed(each.details.get("unclassed") for each in recordings)
    if samples >= max(_FEW_SAMPLES, _FEW_SHARE * blamed.total()):
        return
    few = f"The class {label} has {'few' if samples else 'no'} samples"
    if blamed and blamed.most_common(1)[0][1] > samples:
        rule = Rule(blamed.most_common(1)[0][0])
        worst = max(recordings, key=lambda each: each.details.get("dropped_by_class", {}).get(label, {}).get(rule, 0))
        width, height = worst.details.get("dropped_sizes", {}).get(label, {}).get(rule, (0, 0))
        own = f".{label}" * (len(worst.settings.classes) > 1)
        remedy = _REMEDIES[rule].format(own=own, rules=worst.settings.protocol_of(label), size=f"{width} x {height}")
        yield f"{few}, mostly because its boxes are {remedy} in {SETTINGS_NAME}, then run `ncars label --redo`."
    elif not samples and not dropped:
        words = " or ".join(recordings[0].settings.classes[label]) or label
        yield f"{few}: nothing was found that is called {words}. Check the words under [classes] in {SETTINGS_NAME}."
    if unclassed.total() > samples:
        yield f"Boxes of a fitting size in no class: {_by_reason(unclassed)}. Add a word to [classes] to take them."


def _van_lines(project: Project, count: int) -> Iterator[str]:
    if count and (label := project.settings.label_of("van")):
        words = json.dumps(list(dict.fromkeys([*project.settings.classes[label], "truck", "bus"])))
        yield (
            f"{count:,} object{'s' * (count != 1)} of a fitting size gave no samples, since the detector said truck or "
            f"bus. It may say that of vans too. To include them, set {label} = {words} under [classes] in "
            f"{SETTINGS_NAME} and run `ncars label --redo`, or change their class one by one in the review."
        )


def _recording_lines(recording: Recording) -> Iterator[str]:
    name, details = recording.name, recording.details
    if damaged := details.get("damaged"):
        yield f"{name}: left out of the file: {_by_reason(damaged)}."
    first_us, last_us = details.get("gray_us") or (recording.start_us, recording.end_us)
    if max(first_us - recording.start_us, recording.end_us - last_us) > _GRAY_MAY_LACK_US:
        yield (
            f"{name}: its gray frames cover only {_span(first_us, last_us)}, and its events "
            f"{_span(recording.start_us, recording.end_us)}. Check that the file of gray levels is whole."
        )
    for other, stretch in details.get("repeats_us", {}).items():
        yield f"{name}: {_span(*stretch)} gives no samples, since {other} has the same events."


def _background_lines(recording: Recording, samples: int, lending: Mapping[str, Any]) -> Iterator[str]:
    name, short = recording.name, recording.details.get("backgrounds_short", 0)
    lent = {lender: counts[name] for lender, counts in lending.get("lenders", {}).items() if name in counts}
    if short:
        lacking = f"{name}: {short:,} backgrounds short, for want of places with real activity and no vehicle."
        cut = " and ".join(f"{count:,} are cut from {lender}" for lender, count in lent.items())
        if missing := short - sum(lent.values()):
            advice = f"{missing:,} samples have no background. Add a recording from a moving camera, which has many."
            yield " ".join([lacking, *[f"{cut} instead."] * bool(cut), advice])
        else:
            yield f"{lacking} {cut} instead."
    poor = recording.details.get("poor_backgrounds", 0) + lending.get("poor", {}).get(name, 0)
    if poor > max(_FEW_SAMPLES, _POOR_SHARE * samples):
        yield (
            f"{name}: {poor:,} of its backgrounds differ plainly from their samples in events or active pixels. "
            "`ncars check` on the export says how much that gives away."
        )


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


def _summed(counts: Iterable[Mapping[str, int] | None]) -> Counter[str]:
    return sum((Counter(each or {}) for each in counts), Counter[str]())
