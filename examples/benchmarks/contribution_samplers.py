"""Error and interval coverage of the semivalue, multilinear and SGD samplers, by variant.

Usage: python examples/benchmarks/contribution_samplers.py [number of seeds]

The model is XGBoost on the diabetes table, and the truth is exact for the whole background.
"""

import sys

import numpy as np
from sklearn.datasets import load_diabetes
from xgboost import XGBRegressor

import skshapley

VARIANTS = [
    ("SemivalueShapley", {}),
    ("SemivalueShapley", {"antithetic": False}),
    ("SemivalueShapley", {"joint": True}),
    ("SemivalueShapley", {"stratified": True}),
    ("SemivalueShapley", {"adaptive": True}),
    ("MultilinearShapley", {}),
    ("MultilinearShapley", {"antithetic": False}),
    ("MultilinearShapley", {"sampling": "grid"}),
    ("SGDShapley", {}),
]
CELLS = [(1, 800), (10, 4000), (400, 4000)]  # background rows, budget


def main(n_seeds=20):
    X, y = load_diabetes(return_X_y=True)
    model = XGBRegressor(n_estimators=30, max_depth=4, n_jobs=1).fit(X, y)
    rows = X[-5:]
    truths = [
        skshapley.InterventionalTreeShapley(model).fit(X[:n]).transform(rows) for n, _ in CELLS
    ]
    print("Mean squared error (share of values within 1.96 standard errors)")
    print("| Method | " + " | ".join(f"{n} rows, budget {b}" for n, b in CELLS) + " |")
    print("|---" * (1 + len(CELLS)) + "|")
    coverages = []
    for name, options in VARIANTS:
        cells = []
        for (n, budget), truth in zip(CELLS, truths, strict=True):
            explainer = getattr(skshapley, name)(model, budget=budget, **options)
            found = [
                explainer.set_params(random_state=seed).fit(X[:n]).explain(rows)
                for seed in range(int(n_seeds))
            ]
            errors = np.array([each.values - truth for each in found])
            cells.append(f"{np.mean(errors**2):.2g}")
            if found[0].std_errors is not None and found[0].std_errors.any():
                widths = 1.96 * np.array([each.std_errors for each in found])
                # Values known exactly would inflate the share.
                covered = np.mean(
                    (np.abs(errors) <= widths)[(widths > 1e-3) | (abs(errors) > 1e-3)]
                )
                cells[-1] += f" ({covered:.1%})"
                coverages.append(covered)
        settings = ", ".join(f"{key}={value!r}" for key, value in options.items())
        print(f"| `{name}({settings})` | {' | '.join(cells)} |", flush=True)
    print(f"Mean coverage {np.mean(coverages):.1%}, lowest {min(coverages):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
