"""How early `ncars check` lists wrong labels: 5% of a training split's files are moved to another class's folder.

python -m benchmarks.suspects N_CARS_FOLDER
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from features import make_method
from ncars_tools import Dataset
from ncars_tools.datasets.groups import group_folds

FLIPPED, LOOKED_AT = 0.05, 0.1


def copy_with_flips(dataset, folder, seed):
    """Returns the paths of the flipped samples. Files are renumbered in their order, so no name gives a flip away."""
    train = np.flatnonzero(np.array(dataset.splits) == "train")
    flipped = np.random.default_rng(seed).choice(train, round(FLIPPED * len(train)), replace=False)
    labels, paths = dataset.labels.copy(), []
    labels[flipped] = 1 - labels[flipped]
    for index, (source, split, label) in enumerate(zip(dataset.paths, dataset.splits, labels, strict=True)):
        paths.append(f"n-cars_{split}/{dataset.classes[label]}/obj_{index:06d}_td.dat")
        (folder / paths[-1]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(dataset.path / source, folder / paths[-1])
    return {paths[index] for index in flipped}


def plain_margin_order(folder):
    """The yardstick: five folds of HATS with a linear SVM, the sample furthest on the wrong side first."""
    train = Dataset(folder)
    samples, folds, margins = train.load(), group_folds(train.labels, train.groups), np.empty(len(train))
    for fold in np.unique(folds):
        taught, judged = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        method = make_method("hats", cross_cells=True, placement="centre", square_root=True, cost=1)
        method.fit([samples[index] for index in taught], train.labels[taught])
        margins[judged] = method.decision_function([samples[index] for index in judged])
    return [train.paths[index] for index in np.argsort(margins * (2 * train.labels - 1))]


def found(order, flipped):
    train = [path for path in order if path.startswith("n-cars_train/")]
    count = len(flipped.intersection(train[: round(LOOKED_AT * len(train))]))
    return f"{count} of {len(flipped)} flipped labels ({count / len(flipped):.1%}) in the first {LOOKED_AT:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-yardstick", action="store_true")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder, result = Path(temporary, "flipped"), Path(temporary, "check.json")
        flipped = copy_with_flips(Dataset(arguments.dataset, split=None), folder, arguments.seed)
        start = perf_counter()
        ncars = Path(sys.executable).with_name("ncars")
        subprocess.run([ncars, "check", folder, "--json", result], check=True, stdout=subprocess.DEVNULL)
        taken, usage = perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"ncars check: {found(json.loads(result.read_text())['suspects'], flipped)}")
        print(f"  {taken:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss / 1e6:.1f} GB")
        if not arguments.no_yardstick:
            print(f"plain HATS margin: {found(plain_margin_order(folder), flipped)}")


if __name__ == "__main__":
    main()
