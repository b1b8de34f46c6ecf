"""A project's settings, and the TOML file that holds them."""

import re
import tomllib
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import tomli_w

from ncars_tools.atomic import atomic_file
from ncars_tools.errors import SettingsError
from ncars_tools.protocol import BACKGROUND, Protocol

SETTINGS_VERSION = 1
FRAME_PERIOD_US = 100_000

_PREAMBLE = "# Settings of an ncars-tools project. Every key is explained in docs/labelling.md.\n"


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
        for x0, y0, x1, y1 in self.masks:
            if x0 >= x1 or y0 >= y1:
                raise SettingsError(f"The mask {x0},{y0},{x1},{y1} is empty. Give it as left, top, right, bottom.")


@dataclass(frozen=True)
class Settings:
    """`classes` maps each label to the detector's words for it. Things in `avoid` belong to no class."""

    classes: dict[str, tuple[str, ...]] = field(default_factory=lambda: {"cars": ("car", "van")})
    avoid: tuple[str, ...] = ("truck", "bus", "motorcycle")
    protocol: Protocol = field(default_factory=Protocol)
    sampling: Sampling = field(default_factory=Sampling)
    detection: Detection = field(default_factory=Detection)

    def __post_init__(self) -> None:
        if not self.classes:
            raise SettingsError('classes is empty. Name at least one, as in cars = ["car"].')
        for label in self.classes:
            if label == BACKGROUND or not re.fullmatch(r"\w([\w .-]*\w)?", label):
                raise SettingsError(f"{label!r} cannot name a class. Use a plain word other than {BACKGROUND!r}.")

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
        words = {word.lower(): label for label, names in self.classes.items() for word in (label, *names)}
        return words.get(name.lower())

    def as_table(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda items: {key: value for key, value in items if value is not None})

    def differences(self, other: "Settings") -> list[str]:
        """Each key whose value differs in `other`, with both values."""
        changes = [
            (f"{section}.{key}", value, getattr(getattr(other, section), key))
            for section in ("protocol", "sampling", "detection")
            for key, value in asdict(getattr(self, section)).items()
        ]
        changes += [("classes", self.classes, other.classes), ("avoid", self.avoid, other.avoid)]
        return [f"{key} was {was} and is now {now}" for key, was, now in changes if was != now]


def parse_settings(table: dict[str, Any], source: object) -> Settings:
    """Settings from a TOML table. Keys left out keep their defaults; `source` is named in errors."""
    from pydantic import TypeAdapter, ValidationError

    table = dict(table)
    if table.pop("version", SETTINGS_VERSION) != SETTINGS_VERSION:
        raise SettingsError(f"{source} is not of version {SETTINGS_VERSION}. Upgrade ncars-tools.")
    _refuse_unknown_keys(table, Settings(), "", source)
    try:
        return TypeAdapter(Settings).validate_python(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise SettingsError(f"{source}: {key}{key and ': '}{first['msg'].removeprefix('Value error, ')}") from None


def _refuse_unknown_keys(table: dict[str, Any], defaults: Any, prefix: str, source: object) -> None:
    known = [each.name for each in fields(defaults)]
    for key, value in table.items():
        if key not in known:
            guess = get_close_matches(key, known, 1)
            remedy = f"Did you mean {guess[0]}?" if guess else f"The keys there are {', '.join(known)}."
            raise SettingsError(f"{source}: there is no setting {prefix}{key}. {remedy}")
        if is_dataclass(getattr(defaults, key)) and isinstance(value, dict):
            _refuse_unknown_keys(value, getattr(defaults, key), f"{key}.", source)


def read_settings(path: Path) -> Settings:
    try:
        return parse_settings(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}. Correct it and save it as UTF-8.") from None


def write_settings(path: Path, settings: Settings) -> None:
    with atomic_file(path) as partial:
        partial.write_text(_PREAMBLE + tomli_w.dumps({"version": SETTINGS_VERSION, **settings.as_table()}), "utf-8")
