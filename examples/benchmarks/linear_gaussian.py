"""Error and fit time of Gaussian-conditional LinearShapley, beside shap's if it is installed.

The model is a logistic regression on the 30 standardised, strongly correlated features of
scikit-learn's breast cancer table. Enumeration is out of reach there, so the reference is a run
with another seed and many more orders.
"""

import argparse
from importlib.util import find_spec
from time import perf_counter

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from skshapley import LinearShapley


def ours(model, X, budget, seed):
    explainer = LinearShapley(model, removal="gaussian", budget=budget, random_state=seed)
    explanation = explainer.fit(X).explain(X)
    return explanation.values, explanation.std_errors


def peer(model, X, budget, seed):
    import shap

    np.random.seed(seed)  # noqa: NPY002, since shap draws its orders from the global state
    masker = shap.maskers.Impute({"mean": X.mean(axis=0), "cov": np.cov(X.T)}, method="linear")
    return shap.LinearExplainer(model, masker, nsamples=budget).shap_values(X), None


def report(method, model, X, budget, truth, n_seeds):
    errors, covered, start = [], [], perf_counter()
    for seed in range(n_seeds):
        values, std_errors = method(model, X, budget, seed)
        errors.append(np.sum((values - truth) ** 2) / np.sum(truth**2))
        if std_errors is not None:
            covered.append(np.mean(np.abs(values - truth) <= 1.96 * std_errors))
    seconds = (perf_counter() - start) / n_seeds
    name, coverage = ("skshapley", f"{np.mean(covered):.1%}") if covered else ("shap", "none")
    print(f"{name:10} {budget:7} {np.mean(errors):10.1e} {coverage:>9} {seconds:8.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--reference", type=int, default=1 << 19, help="orders of the reference")
    arguments = parser.parse_args()
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    model = LogisticRegression().fit(X, y)
    truth = ours(model, X, arguments.reference, seed=1000)[0]

    print("library     orders  rel. sq. error  covered  seconds")
    for budget in (256, 1000, 16_384):
        report(ours, model, X, budget, truth, arguments.seeds)
    if find_spec("shap"):
        report(peer, model, X, 1000, truth, arguments.seeds)

    LinearShapley(LogisticRegression(), removal="gaussian").fit(X[:, :3], y)  # compiles
    for width in (12, 16, 20):
        narrow, start = LogisticRegression().fit(X[:, :width], y), perf_counter()
        LinearShapley(narrow, removal="gaussian").fit(X[:, :width])
        print(f"exact fit of {width} features: {perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main()
