"""Error and interval coverage of sampled pairwise interactions, beside shapiq's estimators.

Usage: python examples/benchmarks/interactions.py [number of seeds] [number of rows]

Every method gets the same number of model rows, and the truth is enumeration. The error is the mean
squared error of the pairs' entries over their mean square. Ours, being quick, gets five times the
seeds. ProxySPEX is left out, because it takes seconds per row.
"""

import sys
import warnings
from itertools import combinations, product

import numpy as np
from enumerable_problems import problems, rows_and_background
from shapiq import approximator

import skshapley

CELLS = [(50, 128), (50, 320), (50, 1024), (1, 320), (1, 1024)]  # background rows, coalitions each
PEERS = {
    "KernelSHAP-IQ": (approximator.KernelSHAPIQ, {}),
    "KernelSHAP-IQ, paired": (approximator.KernelSHAPIQ, {"pairing_trick": True}),
    "ProxySHAP": (approximator.ProxySHAP, {}),
    "ProxySHAP, adjusted": (approximator.ProxySHAP, {"adjustment": True}),
    "SVARM-IQ": (approximator.SVARMIQ, {}),
}


def worth_of_all_coalitions(predict, row, background):
    masks = (np.arange(2 ** len(row))[:, None] >> np.arange(len(row))) & 1 > 0
    return np.mean([predict(np.where(masks, row, each)) for each in background], 0, np.float64)


def exact_matrix(table):
    d = len(table).bit_length() - 1
    explainer = skshapley.ExactShapley(lambda S: table[(S > 0) @ (1 << np.arange(d))])
    return explainer.fit(np.zeros((1, d))).explain_interactions(np.ones((1, d))).values[0]


def peer_entries(name, table, coalitions, seed):
    """The peers average each coalition over the background, so they can look it up."""
    (kind, settings), d = PEERS[name], len(table).bit_length() - 1
    method = kind(n=d, max_order=2, index="SII", random_state=seed, **settings)
    found = method.approximate(coalitions, lambda S: table[S @ (1 << np.arange(d))])
    return [found[pair] / 2 for pair in combinations(range(d), 2)]


def measure(problem, rows, background, tables, coalitions, n_seeds):
    truth = np.array([exact_matrix(table) for table in tables])
    pairs = (..., *np.triu_indices(rows.shape[1], 1))

    def error(entries):
        return np.mean((entries - truth[pairs]) ** 2) / np.mean(truth[pairs] ** 2)

    peers = {}
    for name in PEERS:
        runs = enumerate(list(tables) * n_seeds)
        entries = [peer_entries(name, table, coalitions, seed) for seed, table in runs]
        peers[name] = error(np.reshape(entries, (n_seeds, len(rows), -1)))
    best = min(peers, key=peers.get)
    for solver in ("auto", "adaptive") if len(background) == 1 else ("auto",):
        options = {"budget": coalitions * len(background), "solver": solver}
        found = [
            skshapley.KernelShapley(problem.predict, random_state=seed, **options)
            .fit(background)
            .explain_interactions(rows)
            for seed in range(5 * n_seeds)
        ]
        values, std_errors = np.moveaxis([(each.values, each.std_errors) for each in found], 1, 0)
        ours, covered = error(values[pairs]), np.abs(values - truth) <= 1.96 * std_errors
        diagonal = covered.diagonal(axis1=2, axis2=3)
        ratios = " | ".join(f"{peers[name] / ours:.3g}" for name in (best, *PEERS))
        print(
            f"| {problem.title} | {len(background)} | {coalitions} | {solver} | {ours:.2g} | "
            f"{covered[pairs].mean():.1%} | {diagonal.mean():.1%} | {ratios} |",
            flush=True,
        )


def main(n_seeds=1, n_rows=6):
    warnings.simplefilter("ignore")
    ours = ["Background", "Coalitions", "Solver", "Error", "Pairs covered", "Diagonal covered"]
    columns = ["Model", *ours, "Best peer's error ÷ ours", *PEERS]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for problem, n_background in product(problems(), (50, 1)):
        rows, background = rows_and_background(problem, int(n_rows), n_background)
        tables = [worth_of_all_coalitions(problem.predict, row, background) for row in rows]
        for coalitions in (each for n, each in CELLS if n == n_background):
            measure(problem, rows, background, tables, coalitions, int(n_seeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
