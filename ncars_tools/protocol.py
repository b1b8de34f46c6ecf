"""The rules that a sample must meet. The defaults are those of N-CARS."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import ceil, floor

from ncars_tools.errors import NcarsError, SettingsError

BACKGROUND = "background"

CropBox = tuple[int, int, int, int]


class Rule(StrEnum):
    """Why an object box gives no sample, in the summary's words. The first four are the protocol's own."""

    TOO_SMALL = "too small"
    TOO_LARGE = "too large"
    WRONG_SHAPE = "wrong shape"
    TOO_FEW_EVENTS = "too few events"
    TOO_UNCERTAIN = "too uncertain"
    HIDDEN = "mostly hidden"
    OUT_OF_FRAME = "mostly out of the frame"
    UNSEEN = "outside the second camera's view"
    MASKED = "masked"
    WINDOW_CUT_SHORT = "window cut short"
    REPEATED = "in another recording too"
    NEAR_COPY = "near-copy"
    TRACK_HAS_ENOUGH = "track has enough"
    NO_BACKGROUND = "no background as busy"


class RuleError(NcarsError, ValueError):
    """An object box breaks a `rule`, and so has no crop box."""

    def __init__(self, rule: Rule) -> None:
        super().__init__(rule)
        self.rule = rule


@dataclass(frozen=True)
class Protocol:
    """Limits on a sample's window, crop box and event count, and on how far `fit` may change a box."""

    window_us: int = 100_000
    min_width: int = 30
    max_width: int = 120
    min_height: int = 25
    max_height: int = 100
    min_ratio: float = 0.5
    max_ratio: float = 2.0
    min_events: int = 500
    near_miss: float = 0.12
    max_growth: float = 1.6

    def __post_init__(self) -> None:
        for name in ("width", "height", "ratio"):
            low, high = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if not 0 < low <= high:
                raise SettingsError(f"min_{name} ({low}) must be above 0 and at most max_{name} ({high}).")
        if not 1_000 <= self.window_us <= 2_000_000:
            raise SettingsError(f"window_us is in microseconds, from 1000 to 2000000, but it is {self.window_us}.")
        if self.min_events < 1 or not 0 <= self.near_miss < 1 or not self.max_growth >= 1:
            raise SettingsError("min_events and max_growth must be at least 1, and near_miss from 0 to below 1.")

    def start_us(self, box_us: int) -> int:
        """Start of the window that is centred on the instant a box describes."""
        return box_us - self.window_us // 2

    def violation(self, width: float, height: float, events: int | None = None) -> Rule | None:
        """The first rule that a crop breaks, or None."""
        if width < self.min_width or height < self.min_height:
            return Rule.TOO_SMALL
        if width > self.max_width or height > self.max_height:
            return Rule.TOO_LARGE
        if not self.min_ratio <= width / height <= self.max_ratio:
            return Rule.WRONG_SHAPE
        if events is not None and events < self.min_events:
            return Rule.TOO_FEW_EVENTS
        return None

    def fit(self, xyxy: Sequence[float], sensor_wh: tuple[int, int]) -> CropBox:
        """The crop box for an object box. If it has none, a `RuleError` says why.

        A side that misses its limit by at most the share `near_miss` is grown or trimmed about the centre. Then the
        short side grows, by at most the factor `max_growth`, until the ratio holds. The result lies on the sensor.
        """
        x0, x1 = (min(max(x, 0), sensor_wh[0]) for x in xyxy[0::2])
        y0, y1 = (min(max(y, 0), sensor_wh[1]) for y in xyxy[1::2])
        width, height = round(x1) - round(x0), round(y1) - round(y0)
        if width < self.min_width * (1 - self.near_miss) or height < self.min_height * (1 - self.near_miss):
            raise RuleError(Rule.TOO_SMALL)
        if width > self.max_width * (1 + self.near_miss) or height > self.max_height * (1 + self.near_miss):
            raise RuleError(Rule.TOO_LARGE)

        width = min(max(width, self.min_width), self.max_width)
        height = min(max(height, self.min_height), self.max_height)
        wide, tall = max(width, ceil(height * self.min_ratio)), max(height, ceil(width / self.max_ratio))
        if wide * tall > self.max_growth * width * height:
            raise RuleError(Rule.WRONG_SHAPE)
        if wide > sensor_wh[0] or tall > sensor_wh[1]:
            raise RuleError(Rule.TOO_LARGE)
        left = min(max(floor((round(x0) + round(x1) - wide) / 2), 0), sensor_wh[0] - wide)
        top = min(max(floor((round(y0) + round(y1) - tall) / 2), 0), sensor_wh[1] - tall)
        if rule := self.violation(wide, tall):
            raise RuleError(rule)
        return left, top, left + wide, top + tall
