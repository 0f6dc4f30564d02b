"""Time the tree explainers beside their peers, and print Markdown tables.

Run ``python examples/benchmarks/trees.py`` with the ``benchmark`` extra, on Linux and an idle
machine. Times are seconds for ``fit`` plus ``explain`` on one thread, with the kernels compiled.
"""

import argparse
import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[variable] = "1"

import numpy as np  # noqa: E402
from tree_limits import LIMITS  # noqa: E402
from tree_peers import PEERS, time_peers  # noqa: E402
from tree_requests import SMALL  # noqa: E402
from tree_workloads import WORKLOADS, explain, median_seconds, print_row, raw_output  # noqa: E402


def largest_gap(workload):
    """How far the values of any row are from adding up to the model's own output."""
    model, rows, background = workload.load()
    explanation = explain(model, rows, background, workload.interactions).without_interactions()
    output = raw_output(model, rows)
    gap = np.abs(explanation.values.sum(axis=1) + explanation.base_values - output).max()
    if gap > 100 * np.finfo(output.dtype).eps * np.abs(output).max() + 1e-9:
        raise SystemExit(f"{workload.title}: the values miss the model's output by {gap:.3g}.")
    return gap


def compare(workloads, repeats, peer_repeats):
    heads = [
        "Model",
        "Data",
        "Rows × background",
        "`predict`",
        "Ours",
        *PEERS,
        "Ratio",
        "Gap",
    ]
    print_row(*heads)
    print_row(*["---"] * len(heads))
    for workload in workloads:
        model, rows, background = workload.load()
        gap = largest_gap(workload)
        ours = median_seconds(repeats, explain, model, rows, background, workload.interactions)
        times, notes = time_peers(workload, peer_repeats) if peer_repeats else ({}, {})
        print_row(
            workload.title,
            f"{median_seconds(repeats, raw_output, model, rows):.3f}",
            f"{ours:.3f}",
            *(notes.get(name, "–") for name in PEERS),
            f"**{min(times.values()) / ours:.1f}×**" if times else "–",
            f"{gap:.0e}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--peer-repeats", type=int, default=3, help="0 leaves the peers out")
    parser.add_argument("--workloads", type=int, nargs="*", default=range(len(WORKLOADS)))
    parser.add_argument("--limits", nargs="*", choices=LIMITS, default=LIMITS)
    parser.add_argument("--small", nargs="*", choices=SMALL, default=SMALL)
    arguments = parser.parse_args()
    if arguments.workloads:
        chosen = [WORKLOADS[i] for i in arguments.workloads]
        compare(chosen, arguments.repeats, arguments.peer_repeats)
    for name in arguments.small:
        SMALL[name](arguments.repeats)
    print("\n| Measure | Measured |\n| --- | --- |")
    for name in arguments.limits:
        for row in LIMITS[name](arguments.repeats):
            print_row(*row)


if __name__ == "__main__":
    main()
