"""DTS-SNN against its dense definition, and the time the extractor and the CNN take.

python -m benchmarks.dts N_CARS_FOLDER
"""

import argparse
from time import perf_counter

import numpy as np
import torch

from features import DTS
from features.cnn.method import Cnn
from features.dts.method import DtsSnn
from ncars_tools import Dataset
from tests.networks.dense import dense_rates


def seconds(work, repeats):
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return np.median(times)


def compare_steps(samples, labels):
    """One step of the authors' recipe: forwards, backwards to all three sets of weights, and Adam."""
    method = DtsSnn(recipe="authors")
    targets = torch.nn.functional.one_hot(torch.tensor(labels), 2).float()

    def stepper(rates_of):
        network = method.new_network(2)
        optimiser = torch.optim.Adam(network.parameters(), fused=True)

        def step():
            optimiser.zero_grad()
            rates = rates_of(network)
            torch.nn.functional.mse_loss(rates, targets).backward()
            optimiser.step()
            return rates.detach(), [weights.grad for weights in network.parameters()]

        return step

    ours = stepper(lambda network: network(samples))
    dense = stepper(lambda network: dense_rates(samples, method, *network.parameters()))
    (rates, gradients), (dense_result, dense_gradients) = ours(), dense()
    error = max((a - b).norm() / b.norm() for a, b in zip(gradients, dense_gradients, strict=True))
    print(f"largest difference in a rate {(rates - dense_result).abs().max():.1g}, in a gradient's norm {error:.1g}")
    fast, slow = seconds(ours, 21), seconds(dense, 1)
    print(
        f"step of {len(samples)}: dense {1e3 * slow:.0f} ms, event-driven {1e3 * fast:.1f} ms, {slow / fast:.0f} times"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--batch-size", type=int, default=32, help="the dense definition needs 250 MB a sample")
    arguments = parser.parse_args()
    dataset = Dataset(arguments.dataset)
    chosen = np.random.default_rng(0).permutation(len(dataset))[:1024]
    samples, labels = [dataset[index][0] for index in chosen], dataset.labels[chosen]
    batch = samples[: arguments.batch_size]
    print(f"{torch.get_num_threads()} threads, {np.mean([len(events) for events in batch]):.0f} events a sample")
    compare_steps(batch, labels[: len(batch)])

    calls = {"DTS.transform": DTS().transform}
    for method in (DtsSnn(epochs=1), Cnn(epochs=1)):
        calls[f"{type(method).__name__}.predict"] = method.fit(samples[:128], labels[:128]).predict
    for name, call in calls.items():
        many = seconds(lambda call=call: call(samples), 3) / len(samples)
        alone = np.median([seconds(lambda call=call, events=events: call([events]), 1) for events in samples[:100]])
        print(f"{name}: {1e3 * many:.2f} ms a sample in bulk, {1e3 * alone:.2f} ms for one alone")


if __name__ == "__main__":
    main()
