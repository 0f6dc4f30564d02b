"""Fit the constants that widen the samplers' error bars (``VarianceInflation`` in the package).

    python examples/benchmarks/error_bar_constants.py [--cache DIR]

The samplers below explain the cells of convergence.py up to 12,800 model rows, with the rows,
backgrounds and samples of its seed 0. The constants minimise the mean over these cells of the
squared gap between their coverage and 94.5 %, counted fivefold under 94 %, plus three times the
squared log of the claimed error over the true one. convergence.py reports on seed 1, and so on
other rows of the same models, and on samplers, budgets and tolerances that are not fitted here.
"""

import argparse
from functools import partial
from unittest.mock import patch

import numpy as np
from convergence import exact_values, run_ours
from convergence_problems import cells, rows_and_background
from scipy.optimize import minimize
from scipy.special import expit

from skshapley.games.sampling import parts
from skshapley.games.sampling.error_bars import Spread, VarianceInflation, variances

SAMPLERS = [
    *(
        f"{name}{form}"
        for name in ("Permutation", "Semivalue", "Multilinear")
        for form in ("", " plain")
    ),
    "Semivalue stratified",
]
SEED = 0


def record(name, cell, options):
    """What the draws of a cell show, and the exact values; None if the budget is too small."""
    rows, background = rows_and_background(cell, options.rows, SEED)
    truth = exact_values(cell, options.rows, SEED, options.cache)
    with patch.object(parts, "variances", wraps=variances) as spy:
        found = run_ours(name, truth, cell, rows, background, SEED)[0]
    spreads = [call.args[0] for call in spy.call_args_list]
    if len(spreads) != found[..., 0].size:
        return None
    # Features that equal the whole background are no players, and only rows of one width stack.
    is_player = np.tile((rows[:, None] != background).any(axis=1), (len(found), 1))
    truths, widths = np.tile(truth, (len(found), 1)), is_player.sum(axis=1)
    usual = np.flatnonzero(widths == np.bincount(widths).argmax())
    fields = zip(*(spreads[i] for i in usual), strict=True)
    stacked = (np.concatenate(f) if np.ndim(f[0]) else np.reshape(f, (-1, 1, 1)) for f in fields)
    return Spread(*stacked), np.array([truths[i][is_player[i]] for i in usual])[..., None]


def coverage_and_ratio(spread, truth, inflation):
    """Coverage in percent, with a soft edge for the optimiser, and claimed over true error."""
    claimed, errors = variances(spread, inflation), np.abs(spread.values - truth)
    widths = 1.96 * np.sqrt(claimed) + 1e-6 * np.abs(truth).max()
    margins = np.log(widths / (errors + 1e-300))[(spread.values != 0) | (truth != 0)]
    return 100 * expit(20 * margins).mean(), claimed.mean() / np.mean(errors**2)


def loss(records, logs):
    inflation = VarianceInflation(*np.exp(logs))
    covered, ratios = np.array([coverage_and_ratio(*each, inflation) for each in records]).T
    gaps = np.where(covered < 94, 5, 1) * (covered - 94.5) ** 2
    return gaps.mean() + 3 * np.mean(np.log(ratios) ** 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=12, help="explained rows per cell")
    parser.add_argument("--most-rows", type=int, default=12_800, help="skip larger budgets")
    parser.add_argument("--cache", help="a folder that keeps the exact values between runs")
    options = parser.parse_args()
    chosen = [cell for cell in cells(options.most_rows) if cell.background != "tol"]
    records = [record(name, cell, options) for cell in chosen for name in SAMPLERS]
    records = [each for each in records if each is not None]
    start = np.log(VarianceInflation())
    bounds, settings = [(-5, 4)] * len(start), {"eps": 1e-4, "maxfun": 150}
    best = minimize(partial(loss, records), start, bounds=bounds, options=settings)
    print(f"{len(records)} cells; in use: {VarianceInflation()}, loss {loss(records, start):.2f}")
    print(f"fitted: {VarianceInflation(*np.exp(best.x).round(2).tolist())}, loss {best.fun:.2f}")


if __name__ == "__main__":
    main()
