"""The last stage: a scene's samples are chosen."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from annotate.labelling.sampling.backgrounds import Backgrounds, Match, Request, without_leak
from annotate.labelling.sampling.movers import moving_things, unexplained
from annotate.labelling.sampling.positives import Positives
from annotate.labelling.sampling.windows import Windows
from annotate.labelling.thresholds import Matching
from annotate.project import Project, Recording, Sample
from annotate.project.pieces import PIECE_US
from annotate.scene import Objects, Scene
from ncars_tools.boxes import Boxes
from ncars_tools.parallel import ordered_map
from ncars_tools.progress import progress
from ncars_tools.protocol import BACKGROUND, Rule

Piece = tuple[Windows, dict[int, Boxes]]  # with its moving things


class Proposals(NamedTuple):
    """A run's samples in the order of time, what to add to its recording's `details`, and the unexplained movers."""

    samples: list[Sample]
    details: dict[str, Any]
    movers: Objects


def propose(
    project: Project,
    recording: Recording,
    scene: Scene,
    jobs: int | None = None,
    *,
    tracks: Collection[int] | None = None,
    taken: Sequence[Sample] = (),
) -> Proposals:
    """Cut samples from the pieces that hold a scene's instants, by the settings of the run. Nothing is written.

    With `tracks`, only those objects give samples. New backgrounds are no near-copies of those `taken` already.
    """
    positives, backgrounds = Positives(scene, recording, tracks), Backgrounds(scene, recording, taken)
    numbers, read = _piece_numbers(scene), partial(_read_piece, project, recording, scene)
    matches: list[Match] = []
    things: dict[int, Boxes] = {}
    pieces = ordered_map(read, numbers, jobs=jobs)
    pieces_bar = progress(pieces, "Sampling", total=len(numbers), unit="s", unit_scale=PIECE_US / 1e6, delay=1)
    for windows, moving in pieces_bar:
        cars = positives.take(windows)
        matches += backgrounds.take(windows, moving, (Request.of(car, windows) for car in cars))
        things |= moving
    matches += _serve_waiting(backgrounds, read, numbers, jobs)

    kept = matches if recording.settings.sampling.dense else without_leak(matches)
    for match in set(matches) - set(kept):
        assert match.request.car
        positives.dropped[match.request.car.label][Rule.NO_BACKGROUND] += 1
    waiting = sorted(backgrounds.waiting, key=lambda request: request.car.box_us if request.car else 0)
    details = positives.details() | {
        "poor_backgrounds": sum(match.is_poor for match in kept),
        "backgrounds_short": len(waiting),
        "backgrounds_wanted": [request.to_json() for request in waiting],
    }
    requests = [*(match.request for match in kept), *waiting]
    samples = [*(request.car for request in requests if request.car), *(match.background for match in kept)]
    samples.sort(key=lambda sample: (sample.box_us, sample.xyxy))
    min_side = min(rules.min_height for rules in recording.settings.protocols_of(BACKGROUND))
    return Proposals(samples, details, unexplained(things, scene, min_side))


def cut_for_others(
    project: Project,
    lender: Recording,
    scene: Scene,
    taken: Sequence[Sample],
    requests: list[Request],
    share: float,
    jobs: int | None,
) -> tuple[list[Match], list[Request]]:
    """Backgrounds for another recording's cars, besides those `taken`; and the requests that remain.

    The requests are in the order of time, and are served in that order from the first `share` of `lender`.
    """
    backgrounds, numbers = Backgrounds(scene, lender, taken), _piece_numbers(scene)
    numbers = numbers[: ceil(share * len(numbers))]
    if not numbers or not requests:
        return [], requests
    # Spread over the recording, but without reading all of a long one for a few samples.
    count = min(max(len(requests) // Matching.lent_per_piece, Matching.extra_pieces), len(numbers))
    chosen = [numbers[place * len(numbers) // count] for place in range(count)]
    matches: list[Match] = []
    for place, piece in enumerate(ordered_map(partial(_read_piece, project, lender, scene), chosen, jobs=jobs)):
        first, last = (each * len(requests) // count for each in (place, place + 1))
        # Any place will do in the end, and the best of a piece is nearly as good as the best of all.
        matches += backgrounds.take(*piece, [replace(request, most_cost=np.inf) for request in requests[first:last]])
    return matches, list(backgrounds.waiting)


def _piece_numbers(scene: Scene) -> list[int]:
    return np.unique(scene.instants // PIECE_US).tolist()


def _read_piece(project: Project, recording: Recording, scene: Scene, number: int) -> Piece:
    protocol = recording.settings.protocol
    own = scene.instants[slice(*np.searchsorted(scene.instants, [number * PIECE_US, (number + 1) * PIECE_US]))]
    usable = [t for t in own.tolist() if t in recording.whole_windows(protocol) and not recording.repeats(t, protocol)]
    windows = Windows.read(project, recording, number, np.array(usable, np.int64))
    return windows, moving_things(windows, scene)


def _serve_waiting(
    backgrounds: Backgrounds, read: Callable[[int], Piece], numbers: list[int], jobs: int | None
) -> Iterator[Match]:
    """Go through some pieces once more, the last first, for the cars that still wait."""
    numbers = list(islice(cycle(reversed(numbers)), Matching.extra_pieces))
    pieces, kept = ordered_map(read, dict.fromkeys(numbers), jobs=jobs), dict[int, Piece]()
    for place, number in enumerate(numbers):
        if not backgrounds.waiting:
            return
        piece = kept.get(number) or next(pieces)
        if number in numbers[place + 1 :]:
            kept[number] = piece
        yield from backgrounds.take(*piece, [])
