"""Time and memory of KNNShapley, and how well both valuers find flipped labels.

Usage: python examples/benchmarks/data_valuation.py [scaling] [flipped] [--tiny]
"""

import argparse
import resource
import sys
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from skshapley import DataShapley, KNNShapley


def noisy_classes(n, n_val, n_features):
    """Two Gaussian classes four deviations apart, with a tenth of the training labels flipped."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n + n_val)
    X = rng.normal(size=(n + n_val, n_features)) + 4 / np.sqrt(n_features) * y[:, None]
    flipped = np.arange(n) % 10 == 0
    return {"X": X[:n], "y": y[:n] ^ flipped, "X_val": X[n:], "y_val": y[n:]}, flipped


def scaling(tiny):
    print("KNNShapley, 1,000 validation rows, 20 features")
    print("| Rows | Seconds | ns per n log2 n and validation row | Peak MiB of the process | AUC |")
    print("|---|---|---|---|---|")
    for n in (200, 400) if tiny else (6_250, 12_500, 25_000, 50_000):
        data, flipped = noisy_classes(n, 1000, 20)
        start = time.perf_counter()
        values = KNNShapley().fit(**data).values_
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak /= 2**20 if sys.platform == "darwin" else 2**10
        rate, auc = 1e6 * seconds / (n * np.log2(n)), roc_auc_score(flipped, -values)
        print(f"| {n:,} | {seconds:.2f} | {rate:.1f} | {peak:.0f} | {auc:.3f} |")


def flipped_labels(tiny):
    data, flipped = noisy_classes(20 if tiny else 100, 200, 4)
    retraining = DataShapley(LogisticRegression(), max_iter=3 if tiny else "auto", random_state=0)
    for valuer in KNNShapley(), retraining.set_params(n_jobs=1 if tiny else 2):
        start = time.perf_counter()
        auc = roc_auc_score(flipped, -valuer.fit(**data).values_)
        seconds = time.perf_counter() - start
        print(f"{type(valuer).__name__}, {len(flipped)} rows: AUC {auc:.3f} in {seconds:.2f} s")


def main():
    parts = {"scaling": scaling, "flipped": flipped_labels}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tiny", action="store_true", help="only check that the script runs")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.tiny)


if __name__ == "__main__":
    main()
