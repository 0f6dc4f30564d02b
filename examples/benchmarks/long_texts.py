"""TextShapley's own work per model call as a text grows, at the default budget.

    python examples/benchmarks/long_texts.py [--words 200 1000 2000]

The model sums the words' weights over the root of their number, as TF-IDF does, so its values have
a closed form. Its own processor time is taken off. The error is the squared error over the mean
square of the true values.
"""

import argparse
from time import process_time

import numpy as np
from tree_workloads import print_row

from skshapley import TextShapley


def measure(d):
    weights, inside = np.random.default_rng(0).integers(-3, 4, d), []
    text = " ".join("w" + "p" * weight + "n" * -weight for weight in weights)

    def model(texts):
        start = process_time()
        scores = [(t.count("p") - t.count("n")) / max(1, t.count("w")) ** 0.5 for t in texts]
        inside.append(process_time() - start)
        return scores

    start = process_time()
    (found,) = TextShapley(model, random_state=0).fit().explain([text])
    own = process_time() - start - sum(inside)
    sizes, others = np.arange(d), (weights.sum() - weights[:, None]) / (d - 1)
    gains = (weights[:, None] + sizes * others) / np.sqrt(sizes + 1) - np.sqrt(sizes) * others
    truth = gains.mean(axis=1)
    return found.n_evaluations, own, np.mean((found.values - truth) ** 2) / np.mean(truth**2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--words", type=int, nargs="+", default=[200, 1000, 2000])
    print_row("Words", "Model calls", "Own seconds", "Microseconds per call", "Error")
    print_row(*["---"] * 5)
    measure(100)  # warms up
    for d in parser.parse_args().words:
        calls, own, error = measure(d)
        print_row(f"{d:,}", f"{calls:,}", f"{own:.2f}", f"{1e6 * own / calls:.0f}", f"{error:.2g}")


if __name__ == "__main__":
    main()
