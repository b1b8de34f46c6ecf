"""A project's settings, and the TOML file that holds them."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import SettingsError
from ncars_tools.protocol import BACKGROUND, Protocol

SETTINGS_VERSION = 2
FRAME_PERIOD_US = 100_000
SIZE_LIMITS = ("min_width", "max_width", "min_height", "max_height")

Table = dict[str, Any]

_NCARS_SENSOR_WH = (304, 240)
_SCALED_FROM_WIDTH = 640
_WORD_LISTS = ("avoid", "lookalikes", "hard_backgrounds")
_SYNONYMS = {
    "car": ("automobile", "sedan", "suv", "taxi", "sports car", "police car", "minivan"),
    "truck": ("pickup", "pickup truck", "lorry", "trailer", "ambulance", "vehicle"),
    "motorcycle": ("motorbike", "motor", "scooter", "tricycle"),
    "train": ("tram",),
    "airplane": ("aeroplane",),
    "person": ("pedestrian",),
    "bicycle": ("bike",),
}

_PREAMBLE = "# Settings of an ncars-tools project. Every key is explained in docs/settings.md.\n"
_SCALING_NOTE = "# Size limits that are not set grow with a sensor 640 pixels wide or more. For 304 x 240 they are:\n"


@dataclass(frozen=True)
class Detection:
    """How the detector is run and believed. A value left out is the detector's own."""

    stride: int | None = None
    image_size: int | None = None
    sure_score: float | None = None
    doubt_score: float | None = None
    full_precision: bool = False

    def __post_init__(self) -> None:
        for name, low, high in (
            ("stride", 1, 10),
            ("image_size", 64, 4096),
            ("sure_score", 0, 1),
            ("doubt_score", 0, 1),
        ):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise SettingsError(f"{name} must be from {low} to {high}, but it is {value}.")


@dataclass(frozen=True)
class Sampling:
    """Which windows become samples. `masks` are boxes `xyxy` that samples stay out of, such as the bonnet."""

    dense: bool = False
    interval_us: int = 300_000
    max_per_track: int = 12
    masks: tuple[tuple[int, int, int, int], ...] = ()
    seed: int = 0

    def __post_init__(self) -> None:
        if self.interval_us < FRAME_PERIOD_US or self.max_per_track < 1 or self.seed < 0:
            raise SettingsError(f"interval_us must be at least {FRAME_PERIOD_US}, max_per_track 1 and seed 0.")
        object.__setattr__(self, "masks", tuple(tuple(map(int, mask)) for mask in self.masks))
        for x0, y0, x1, y1 in self.masks:
            if x0 >= x1 or y0 >= y1:
                raise SettingsError(f"The mask {x0},{y0},{x1},{y1} is empty. Give it as left, top, right, bottom.")


@dataclass(frozen=True)
class Settings:
    """All that decides which samples a project gets.

    Attributes:
        classes: Each label, with the detector's words for it.
        avoid: The words for things that belong to no class, and that backgrounds stay clear of.
        lookalikes: What a detector calls a vehicle that it fails to recognise. Backgrounds stay clear of these too.
        hard_backgrounds: The things that some backgrounds are laid on.
        synonyms: For a word of those lists, what other detectors and datasets say for it.
        protocol, sampling, detection: The rules for a sample, which windows are taken, and how the detector is run.
        class_protocols: By label, the values of `protocol` that differ for that class.
        class_scores: By label, the sure score of that class.
        recordings: By a recording's name, the values that differ for it, laid out as in settings.toml. Its masks are
            added to the project's.
        fixed_limits: The size limits that do not grow with the sensor although they have their default value. One
            with any other value never does.
    """

    classes: dict[str, tuple[str, ...]] = field(default_factory=lambda: {"cars": ("car", "van")})
    avoid: tuple[str, ...] = ("truck", "bus", "motorcycle")
    protocol: Protocol = field(default_factory=Protocol)
    sampling: Sampling = field(default_factory=Sampling)
    detection: Detection = field(default_factory=Detection)
    class_protocols: dict[str, Table] = field(default_factory=dict)
    class_scores: dict[str, float] = field(default_factory=dict)
    recordings: dict[str, Table] = field(default_factory=dict)
    fixed_limits: tuple[str, ...] = ()
    lookalikes: tuple[str, ...] = ("train", "boat", "airplane", "dontcare", "misc")
    hard_backgrounds: tuple[str, ...] = ("person", "bicycle", "sign", "light", "hydrant", "meter", "dog", "car")
    synonyms: dict[str, tuple[str, ...]] = field(default_factory=lambda: _SYNONYMS)

    def __post_init__(self) -> None:
        for key in ("classes", "synonyms"):
            object.__setattr__(self, key, {name: tuple(words) for name, words in getattr(self, key).items()})
        for key in _WORD_LISTS:
            object.__setattr__(self, key, tuple(getattr(self, key)))
        chosen = [key for key in SIZE_LIMITS if getattr(self.protocol, key) != getattr(Protocol, key)]
        object.__setattr__(self, "fixed_limits", tuple(k for k in SIZE_LIMITS if k in (*self.fixed_limits, *chosen)))
        if not self.classes:
            raise SettingsError('classes is empty. Name at least one, as in cars = ["car"].')
        for label in self.classes:
            if label == BACKGROUND or not re.fullmatch(r"\w([\w .-]*\w)?", label):
                raise SettingsError(f"{label!r} cannot name a class. Use a plain word other than {BACKGROUND!r}.")
        for label in (*self.class_protocols, *self.class_scores):
            if label not in self.classes:
                raise SettingsError(f"{label} has settings of its own, but the classes are {', '.join(self.classes)}.")
            if "window_us" in self.class_protocols.get(label, ()):
                raise SettingsError(f"window_us is the same for all classes. Move it from {label} to [protocol].")
            self.protocol_of(label)
            Detection(sure_score=self.class_scores.get(label))

    def protocol_of(self, label: str | None) -> Protocol:
        """The rules for the samples of one class."""
        own = self.class_protocols.get(label or "")
        return replace(self.protocol, **own) if own else self.protocol

    def protocols_of(self, label: str) -> list[Protocol]:
        """The rules that a sample may meet. A background has the size of a sample of some class, so any of theirs."""
        return [*map(self.protocol_of, self.classes if label == BACKGROUND else [label])]

    def sure_score_of(self, label: str | None, default: float) -> float:
        """The score from which an object of this class gives samples. `default` is the detector's own."""
        general = self.detection.sure_score
        return self.class_scores.get(label or "", default if general is None else general)

    def for_recording(self, name: str, sensor_wh: tuple[int, int], growing: Sequence[str] = SIZE_LIMITS) -> "Settings":
        """The settings as they apply to one recording: with its own values, and size limits that suit its sensor."""
        table = self.as_table()
        own = table.pop("recordings", {}).get(name, {})
        factors = [side / usual for side, usual in zip(sensor_wh, _NCARS_SENSOR_WH, strict=True)]
        for key in SIZE_LIMITS:
            factor = factors[key.endswith("height")] if sensor_wh[0] >= _SCALED_FROM_WIDTH and key in growing else 1
            table["protocol"].setdefault(key, round(getattr(Protocol, key) * factor))
        table = _merged(table, own)
        table["sampling"]["masks"] = [*self.sampling.masks, *own.get("sampling", {}).get("masks", ())]
        return parse_settings(table, f"The settings for {name} ({sensor_wh[0]} x {sensor_wh[1]} pixels)")

    @property
    def labels(self) -> tuple[str, ...]:
        """Every label, by its number."""
        return (BACKGROUND, *self.classes)

    @property
    def step_us(self) -> int:
        """The least time between two samples of one thing."""
        return max(FRAME_PERIOD_US if self.sampling.dense else self.sampling.interval_us, self.protocol.window_us)

    def label_of(self, name: str) -> str | None:
        """The class that a detector's word belongs to. A detector fine-tuned on an export uses the label itself."""
        words = {_plain(word): label for label, names in self.classes.items() for word in (label, *names)}
        # A word that the settings list stands for itself, so that "suv" can be avoided or be a class of its own.
        if _plain(name) in (*words, *map(_plain, self.avoid)):
            return words.get(_plain(name))
        return words.get(self.usual_word(name))

    def usual_word(self, name: str) -> str:
        """The word that `name` is a synonym of, or else itself, in lower case and with spaces between its parts."""
        name = _plain(name)
        return next((_plain(word) for word, others in self.synonyms.items() if name in map(_plain, others)), name)

    def as_table(self) -> Table:
        """The settings as settings.toml lays them out."""
        table = asdict(self, dict_factory=lambda items: {key: value for key, value in items if value is not None})
        for key in set(SIZE_LIMITS) - set(table.pop("fixed_limits")):
            del table["protocol"][key]
        table["protocol"] |= table.pop("class_protocols")
        table["detection"] |= {label: {"sure_score": score} for label, score in table.pop("class_scores").items()}
        if not self.recordings:
            del table["recordings"]
        return table

    def differences(self, other: "Settings") -> list[str]:
        """Each key whose value differs in `other`, with both values."""
        was, now = (dict(_flattened(each.as_table())) for each in (self, other))
        changes = [(key, was.get(key, "not set"), now.get(key, "not set")) for key in was | now]
        return [f"{key} was {before} and is now {after}" for key, before, after in changes if before != after]


def _plain(word: str) -> str:
    return " ".join(word.lower().replace("_", " ").split())


def _flattened(table: Table, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.loads(json.dumps(value))  # lists and tuples are the same to TOML


def _merged(table: Table, changes: Table) -> Table:
    nested = {key: _merged(table[key], value) for key, value in changes.items() if _are_tables(table.get(key), value)}
    return table | changes | nested


def _are_tables(*values: object) -> bool:
    return all(isinstance(value, dict) for value in values)


def parse_settings(table: Table, source: object) -> Settings:
    """Settings from a TOML table. Keys left out keep their defaults; `source` is named in errors."""
    table = dict(table)
    if table.pop("version", SETTINGS_VERSION) not in range(1, SETTINGS_VERSION + 1):
        raise SettingsError(f"{source} is of a version later than {SETTINGS_VERSION}. Upgrade ncars-tools.")
    try:
        recordings = table.pop("recordings", {})
        if not _are_tables(recordings) or not _are_tables(*recordings.values()):
            raise SettingsError("recordings must hold a table for each recording, as in [recordings.NAME.sampling].")
        for name, own in recordings.items():
            _check_recording(name, own, table)
        return replace(_parsed(table), recordings=recordings)
    except SettingsError as error:
        raise SettingsError(f"{source}: {error}") from None


def _check_recording(name: str, own: Table, table: Table) -> None:
    try:
        if "classes" in own or (_are_tables(own.get("protocol")) and "window_us" in own["protocol"]):
            raise SettingsError("classes and protocol.window_us are the same for all recordings.")
        _parsed(_merged(table, own))
    except SettingsError as error:
        _parsed(table)  # a fault of the project's own settings is not the recording's
        raise SettingsError(f"in [recordings.{name}], {error}") from None


def _parsed(table: Table) -> Settings:
    table, by_class = dict(table), {}
    _refuse_unknown_keys(table, ("classes", *_WORD_LISTS, "synonyms", *_SECTIONS, "recordings"), "")
    for section, kind in _SECTIONS.items():
        if isinstance(values := table.get(section), dict):
            by_class[section] = {key: value for key, value in values.items() if _are_tables(value) and kind != Sampling}
            table[section] = {key: value for key, value in values.items() if key not in by_class[section]}
            _refuse_unknown_keys(table[section], [each.name for each in fields(kind)], f"{section}.")
    for label, own in by_class.get("protocol", {}).items():
        _refuse_unknown_keys(own, [each.name for each in fields(Protocol)], f"protocol.{label}.")
        checked = _validated(Protocol, table["protocol"] | own, "protocol", label)
        table.setdefault("class_protocols", {})[label] = {key: getattr(checked, key) for key in own}
    for label, own in by_class.get("detection", {}).items():
        _refuse_unknown_keys(own, ["sure_score"], f"detection.{label}.")
        if (score := _validated(Detection, own, "detection", label).sure_score) is not None:
            table.setdefault("class_scores", {})[label] = score
    fixed = [key for key in SIZE_LIMITS if "protocol" in by_class and key in table["protocol"]]
    return _validated(Settings, table | {"fixed_limits": fixed})


_SECTIONS = {"protocol": Protocol, "sampling": Sampling, "detection": Detection}


def _validated(kind: Any, values: Table, *place: str) -> Any:
    from pydantic import ValidationError

    try:
        return _validator(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, (*place, *first["loc"])))
        raise SettingsError(f"{key}{key and ': '}{first['msg'].removeprefix('Value error, ')}") from None


@cache
def _validator(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _refuse_unknown_keys(table: Table, known: Sequence[str], prefix: str) -> None:
    for key in table:
        if key not in known:
            guess = get_close_matches(key, known, 1)
            remedy = f"Did you mean {guess[0]}?" if guess else f"The keys there are {', '.join(known)}."
            raise SettingsError(f"there is no setting {prefix}{key}. {remedy}")


def read_settings(path: Path) -> Settings:
    try:
        return parse_settings(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}. Correct it and save it as UTF-8.") from None


def write_settings(path: Path, settings: Settings) -> None:
    text = tomli_w.dumps({"version": SETTINGS_VERSION, **settings.as_table()})
    if unset := [f"# {key} = {getattr(Protocol, key)}\n" for key in SIZE_LIMITS if key not in settings.fixed_limits]:
        text = text.replace("[protocol]\n", "".join(["[protocol]\n", _SCALING_NOTE, *unset]), 1)
    with atomic_file(path) as partial:
        partial.write_text(_PREAMBLE + text, "utf-8")
