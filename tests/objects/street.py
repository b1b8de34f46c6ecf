"""Four seconds of events in which three speckled blocks move over stripes, labelled from boxes that get them wrong."""

import numpy as np

from annotate import Drive, label
from ncars_tools.events import make_events
from ncars_tools.formats.dat import encode_dat

INSTANTS = range(100_000, 4_000_000, 100_000)
CAR, GHOST, FAINT, TRUCK = 1, 2, 3, 4


def true_box(block, t_us):
    """Block 0 is given, block 1 is given with a low score, and block 2 is missed."""
    left, top = [(10 + t_us // 25_000, 10), (220 - t_us // 25_000, 90), (20 + t_us // 20_000, 170)][block]
    return np.array([left, top, left + 60, top + 40])


def street_events():
    rng = np.random.default_rng(0)
    t = np.sort(rng.integers(0, 4_000_000, 900_000))
    x, y, block = rng.integers(0, 304, len(t)), rng.integers(0, 240, len(t)), rng.integers(0, 40, len(t))
    for number in range(3):
        own, speckles = np.flatnonzero(block == number), rng.integers(0, (60, 40), (60, 2))
        corners = np.array([true_box(number, each)[:2] for each in range(0, 4_000_000, 5_000)])[t[own] // 5_000]
        x[own], y[own] = (corners + speckles[rng.integers(0, 60, len(own))]).T
    return make_events(t, x, y, y // 4 % 2)  # in stripes, or it would be noise and give no sample


def given_rows():
    """Instant, track, word, score and box."""
    rows = [(t, CAR, "car", 0.9, true_box(0, t)) for t in INSTANTS]
    rows += [(t, GHOST, "car", 0.8, np.array([230, 10, 290, 50])) for t in INSTANTS[:10]]
    rows += [(t, FAINT, "car", 0.3, true_box(1, t)) for t in INSTANTS[10:]]
    return rows + [(t, TRUCK, "truck", 0.9, np.array([5, 55, 45, 85])) for t in INSTANTS[:5]]


def label_street(folder, rows=None, project=None, **options):
    if not (events := folder / "street_td.dat").exists():
        events.write_bytes(encode_dat(street_events(), (304, 240)))
    lines = [
        f"{t},{track},{word},{score},{','.join(map(str, box))}\n" for t, track, word, score, box in rows or given_rows()
    ]
    boxes = (project or folder / "project").with_name("boxes.csv")
    boxes.write_text("".join(["t_us,track,class,score,x0,y0,x1,y1\n", *lines]))
    return label(Drive(events, boxes=boxes), project or folder / "project", jobs=1, **options)
