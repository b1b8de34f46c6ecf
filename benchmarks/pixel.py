"""The simulated pixel beside real ones: `python -m benchmarks.pixel [RECORDING...]`.

The statistics are those that depend more on the pixel than on the scene.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from ncars_tools.simulation import Pixel, simulate_street
from ncars_tools.streams.activity import find_hot_pixels, noise_floor
from ncars_tools.streams.opening import open_events

COLUMNS = ("brighter", "shortest gap, us", "gaps under 1 ms", "noise, Hz", "hot pixels", "imbalance")


def statistics(path: Path) -> list[str]:
    """The shortest gap is the first percentile of the times between two events of one pixel. Imbalance is the median
    of |brighter - darker| / all, over pixels with at least 10 events: how far plain integration drifts."""
    recording = open_events(path)
    events, (width, height) = recording.read(), recording.sensor_wh
    hot = find_hot_pixels([events], (width, height)).mask
    events = events[~hot[events["y"], events["x"]]]
    pixels = events["y"].astype(int) * width + events["x"]
    order = np.argsort(pixels, kind="stable")
    gaps = np.diff(events["t"][order])[np.diff(pixels[order]) == 0]
    counts, brighter = (np.bincount(pixels, weights, width * height) for weights in (None, events["p"]))
    seconds, busy = np.ptp(events["t"]) / 1e6, counts >= 10
    return [
        f"{events['p'].mean():.0%}",
        f"{np.percentile(gaps, 1):,.0f}",
        f"{(gaps < 1000).mean():.1%}",
        f"{noise_floor(counts.reshape(height, width)) / seconds:.2f}",
        f"{hot.mean():.3%}",
        f"{np.median(np.abs(2 * brighter - counts)[busy] / counts[busy]):.2f}",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        pixels = {"ideal": Pixel(), "realistic": Pixel.realistic()}
        paths = [simulate_street(Path(folder, name), 3, 1, pixel) for name, pixel in pixels.items()]
        print("| |", " | ".join(COLUMNS), "|")
        for path in [*paths, *map(Path, sys.argv[1:])]:
            print("|", path.name, "|", " | ".join(statistics(path)), "|")


if __name__ == "__main__":
    main()
