"""A scene from boxes that came with the recording. They are believed as they are, at their own times."""

import logging
from itertools import count

import numpy as np

from annotate.labelling.tracking.linking import link
from annotate.project import Recording
from annotate.scene import Objects, Role, Scene, by_instant, make_objects, role_of
from annotate.settings import Settings
from ncars_tools.boxes import areas, clip_boxes
from ncars_tools.errors import FormatError
from ncars_tools.formats.boxes import BoxTable

logger = logging.getLogger(__name__)

_LONGEST_LINK_US = 1_100_000  # Prophesee's Gen1 has as few as one label a second
_PACE_MEMORY_US = 100_000
_SURE_SCORE = 0.5
_WORDS_SHOWN = 20


def given_scene(boxes: BoxTable, recording: Recording, settings: Settings) -> Scene:
    """Only instants that have a box count as labelled, so backgrounds come from no others."""
    boxes = boxes[(boxes["t_us"] >= recording.start_us) & (boxes["t_us"] < recording.end_us)]
    names, places = np.unique(boxes["name"], return_inverse=True)
    for label in sorted(set(settings.classes) - set(map(settings.label_of, names.tolist()))):
        words = ", ".join(names[:_WORDS_SHOWN].tolist()) or "none"
        logger.warning("%s: no box is of the class %s. The boxes' words are: %s.", recording.name, label, words)
    # An object that someone boxed and we cannot name may be a vehicle.
    roles = np.array([Role.HINT if (role := role_of(name, settings)) is None else role for name in names.tolist()], int)
    objects = make_objects(
        len(boxes),
        t_us=boxes["t_us"],
        xyxy=clip_boxes(boxes["xyxy"], recording.sensor_wh),
        name=names.astype(object)[places],
        role=roles[places],
        track=boxes["track"],
        score=boxes["score"],
    )
    objects = objects[areas(objects["xyxy"]) > 0]
    sure_scores = {name: settings.sure_score_of(settings.label_of(name), _SURE_SCORE) for name in names.tolist()}
    unsure = objects["score"] < np.array([sure_scores[name] for name in objects["name"]], np.float32)
    objects["role"][unsure & (objects["role"] == Role.SURE)] = Role.DOUBTFUL
    _number_tracks(objects)
    return Scene(np.unique(boxes["t_us"]), objects)


def check_boxes(boxes: BoxTable, recording: Recording) -> None:
    """Refuse boxes on another clock, which would otherwise give an empty project and no reason."""
    if len(boxes) and not ((boxes["t_us"] >= recording.start_us) & (boxes["t_us"] < recording.end_us)).any():
        raise FormatError(
            f"The boxes given lie from {boxes['t_us'][0]} to {boxes['t_us'][-1]} us, but the events of "
            f"{recording.source} from {recording.start_us} to {recording.end_us} us. Put both on one clock."
        )


def _number_tracks(objects: Objects) -> None:
    """Link the boxes that have no track, or share theirs with another box of the instant, by overlap.

    A track waits for a missed box, and meanwhile moves on at its last pace.
    """
    fresh = count(objects["track"].max(initial=-1) + 1)
    last, paces = make_objects(0), np.zeros((0, 4))  # each recent track's last box, and its pixels a microsecond
    for instant in by_instant(objects):
        tracks, tracked, t_us = instant["track"], instant["role"] <= Role.DOUBTFUL, instant["t_us"][0]
        tracks[np.setdiff1d(np.arange(len(tracks)), np.unique(tracks, return_index=True)[1])] = -1
        recent = last["t_us"] >= t_us - _LONGEST_LINK_US
        last, paces = last[recent], paces[recent]
        ages_us = (t_us - last["t_us"])[:, None]
        if len(unknown := np.flatnonzero((tracks < 0) & tracked)):
            free = np.flatnonzero(~np.isin(last["track"], tracks))
            expected = (last["xyxy"] + paces * ages_us)[free]
            old, new = link(expected, instant["xyxy"][unknown], 1 / (1 + ages_us[free] / _LONGEST_LINK_US))
            tracks[unknown[new]] = last["track"][free[old]]
            for place in np.delete(unknown, new):
                tracks[place] = next(fresh)
        now = instant[tracked]
        _, old, new = np.intersect1d(last["track"], now["track"], assume_unique=True, return_indices=True)
        # The pace of the centre, and a slowly changing one: boxes jitter, most of all when they come often.
        moves = np.tile((now["xyxy"][new] - last["xyxy"][old]).reshape(-1, 2, 2).mean(axis=1), 2)
        now_paces = np.zeros((len(now), 4))
        now_paces[new] = (moves + paces[old] * _PACE_MEMORY_US) / (ages_us[old] + _PACE_MEMORY_US)
        last, paces = np.concatenate([np.delete(last, old), now]), np.vstack([np.delete(paces, old, 0), now_paces])
