"""`HATS().transform` against Algorithm 1 as written, compiled with numba, and against tonic's if that is installed.

python -m benchmarks.hats N_CARS_FOLDER
"""

import argparse
from importlib.util import find_spec
from time import perf_counter

import numpy as np

from features import HATS
from ncars_tools import Dataset
from ncars_tools.events import make_events
from ncars_tools.parallel import core_count
from tests.features.literal_hats import literal_hats

TONIC_SAMPLES = 20


def seconds(work, repeats):
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return np.median(times)


def stream(samples, chunk):
    for events in samples:
        running = HATS().stream()
        for start in range(0, len(events), chunk):
            running.update(events[start : start + chunk])
        running.descriptor()


def show_cost_per_event():
    """Every event of these samples stays in memory to the end, which makes Algorithm 1 quadratic."""
    rng, costs = np.random.default_rng(0), []
    for count in (10_000, 100_000, 1_000_000):
        events = make_events(np.sort(rng.integers(0, 100_000, count)), *rng.integers(0, [120, 100, 2], (count, 3)).T)
        costs.append(
            f"{1e9 * seconds(lambda events=events: HATS().transform([events]), 7) / count:.0f} ns at {count:,}"
        )
    print(f"cost per event, by random events in 100 ms: {', '.join(costs)}")


def compare_with_tonic(samples):
    from tonic.transforms import ToAveragedTimesurface

    theirs = ToAveragedTimesurface((120, 100, 2), cell_size=10, surface_size=7, time_window=1e5, tau=1e9, decay="exp")
    ours = HATS(count_ties=True, count_self=True, divisor="polarity")
    start = perf_counter()
    expected = np.stack([theirs(events).ravel() for events in samples])
    slow = perf_counter() - start
    fast = seconds(lambda: ours.transform(samples), 21)
    error = np.abs(ours.transform(samples) - expected).max() / expected.max()
    print(
        f"tonic, {len(samples)} samples: {1e3 * slow / len(samples):.0f} ms a sample; with its readings HATS is "
        f"{slow / fast:,.0f} times as fast and differs by {error:.0e} of the largest value"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--samples", type=int, default=2000)
    arguments = parser.parse_args()
    dataset = Dataset(arguments.dataset)
    samples = [dataset[index][0] for index in np.random.default_rng(0).permutation(len(dataset))[: arguments.samples]]
    events = sum(map(len, samples))
    print(f"{len(samples):,} samples of {events / len(samples):,.0f} events on average")

    literal_hats(samples[0])
    start = perf_counter()
    expected = [literal_hats(sample) for sample in samples]
    literal = perf_counter() - start
    error = max(np.abs(row - wanted).max() for row, wanted in zip(HATS().transform(samples), expected, strict=True))
    del expected
    print(f"Algorithm 1 in numba: {1e3 * literal / len(samples):.2f} ms a sample; largest difference {error:.0e}")
    for name, work in {
        f"transform, {core_count()} cores": lambda: HATS().transform(samples),
        "transform, 1 core": lambda: HATS(jobs=1).transform(samples),
        "transform, one sample a call": lambda: [HATS().transform([sample]).sum() for sample in samples],
        "stream, 1,000 events a chunk": lambda: stream(samples, 1000),
    }.items():
        taken = seconds(work, 7)
        print(
            f"{name}: {1e3 * taken / len(samples):.3f} ms a sample, {events / taken / 1e6:.0f} million events a second,"
            f" {literal / taken:.0f} times as fast"
        )
    show_cost_per_event()
    if find_spec("tonic"):
        compare_with_tonic(samples[:TONIC_SAMPLES])


if __name__ == "__main__":
    main()
