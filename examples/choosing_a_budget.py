"""Find the smallest budget that explains a neural network to a given accuracy.

The data are the Wisconsin breast cancer measurements that come with scikit-learn (Wolberg, Street
and Mangasarian). Pass a folder to save the picture there.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley import KernelShapley, cheapest_within

BUDGETS = [1_000, 4_000, 16_000, 64_000]
TOLERANCE = 0.005  # in probability


def main(folder=None):
    X, y = load_breast_cancer(return_X_y=True)
    network = MLPClassifier([16], alpha=1, learning_rate_init=0.01, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(X, y)

    # The model is trained, so the search needs no y. Twenty rows are enough to judge the error.
    search = GridSearchCV(
        KernelShapley(model, random_state=0),
        {"budget": BUDGETS},
        cv=ShuffleSplit(1, test_size=20, random_state=0),
        refit=cheapest_within(TOLERANCE),
    ).fit(X)

    errors = np.sqrt(-search.cv_results_["mean_test_score"])
    for budget, error in zip(BUDGETS, errors, strict=True):
        print(f"budget {budget:6}: root mean squared error {error:.4f}")
    print(f"Cheapest within {TOLERANCE}: {search.best_params_}")

    if folder:
        import matplotlib.pyplot as plt

        figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
        ax.loglog(BUDGETS, errors, "o-", color="#0072B2", label="estimated error")
        ax.axhline(TOLERANCE, color="#999999", label="tolerance")
        ax.axvline(search.best_params_["budget"], color="#D55E00", linestyle="--", label="chosen")
        ax.set(xlabel="Budget (model rows per explained row)", ylabel="RMS error (probability)")
        ax.legend(frameon=False)
        figure.savefig(Path(folder, "choosing-a-budget.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
