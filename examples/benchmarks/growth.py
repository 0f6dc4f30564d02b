"""How time and memory grow at ten times the rows, features or background."""

import tracemalloc
from time import perf_counter

import numpy as np
from sklearn.linear_model import Ridge
from xgboost import XGBRegressor

from skshapley import InterventionalTreeShapley, KernelShapley, LinearShapley, PermutationShapley

BOOSTED = XGBRegressor(n_estimators=30, n_jobs=1)
# An explainer, and its usual rows, features and background rows.
CASES = [
    (LinearShapley(Ridge()), (50_000, 20, 50_000)),
    (InterventionalTreeShapley(BOOSTED), (20_000, 20, 20_000)),
    (KernelShapley(BOOSTED, budget=8000, random_state=0), (20, 20, 2000)),
    (PermutationShapley(BOOSTED, budget=8000, random_state=0), (20, 20, 2000)),
]


def measure(explainer, n_rows, n_columns, n_background):
    """Seconds and peak bytes of ``fit`` plus ``explain``."""
    rng = np.random.default_rng(0)
    rows, background = (rng.normal(size=(n, n_columns)) for n in (n_rows, n_background))
    explainer.estimator.fit(background[:2000], np.sin(background[:2000]).sum(axis=1))
    tracemalloc.start()
    explainer.fit(background).explain(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = perf_counter()
    explainer.fit(background).explain(rows)
    return np.array([perf_counter() - start, peak])


def main():
    print(
        "| Explainer | Rows, features, background | 10 × rows | 10 × features | 10 × background |"
    )
    print("| --- | --- | --- | --- | --- |")
    for explainer, sizes in CASES:
        measure(explainer, *sizes)  # compiles and imports
        usual = measure(explainer, *sizes)
        growth = (
            measure(explainer, *(sizes * (1 + 9 * axis))) / usual for axis in np.eye(3, dtype=int)
        )
        cells = " | ".join(f"{time:.1f}, {memory:.1f}" for time, memory in growth)
        print(f"| `{type(explainer).__name__}` | {', '.join(f'{n:,}' for n in sizes)} | {cells} |")


if __name__ == "__main__":
    main()
