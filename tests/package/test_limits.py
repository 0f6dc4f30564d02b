"""Work past a limit is refused before it allocates, and memory follows the size of the job."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from skshapley import InterventionalTreeShapley, KernelShapley, LinearShapley, PermutationShapley

UNDER_A_CAP = """
import resource
import numpy as np
from sklearn.tree import DecisionTreeRegressor
from skshapley import *
from skshapley import games

X = np.random.default_rng(0).normal(size=(200, 2500))
total = lambda rows: rows.sum(axis=1)
trees = InterventionalTreeShapley(DecisionTreeRegressor(max_depth=2)).fit(X, X[:, 0])
grid = (50, 50)

with open("/proc/self/statm") as statm:
    cap = int(statm.read().split()[0]) * resource.getpagesize() + (400 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for work in (
    lambda: ExactShapley(total).fit(X[:, :40]),
    lambda: games.shapley_values(total, 40),
    lambda: trees.explain_interactions(X),
    lambda: LocalShapley(total, graph=grid, order=4).fit(X),
    lambda: ConnectedShapley(total, graph=grid, order=6).fit(X),
):
    try:
        work()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_refusals_name_an_alternative_under_a_memory_cap():
    result = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    messages = result.stdout.splitlines()
    assert len(messages) == 5, result.stderr
    for message, way_out in zip(
        messages, ("KernelShapley", "kernel", "fewer rows", "order", "order"), strict=True
    ):
        assert way_out in message


def peak_bytes(explainer, n_rows, n_columns, n_background):
    rng = np.random.default_rng(0)
    rows, background = (rng.normal(size=(n, n_columns)) for n in (n_rows, n_background))
    explainer.estimator.fit(background[:200], background[:200].sum(axis=1))
    tracemalloc.start()
    explainer.fit(background).explain(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, rows.nbytes + background.nbytes


@pytest.mark.parametrize("axis", range(3), ids=["rows", "features", "background"])
@pytest.mark.parametrize(
    "explainer",
    [
        LinearShapley(Ridge()),
        InterventionalTreeShapley(DecisionTreeRegressor(max_depth=6, random_state=0)),
        KernelShapley(Ridge(), budget=1000, random_state=0),
        PermutationShapley(Ridge(), budget=1000, random_state=0),
    ],
    ids=lambda explainer: type(explainer).__name__,
)
def test_ten_times_the_size_takes_memory_only_in_proportion(explainer, axis):
    sizes = [100, 12, 2000]
    peak_bytes(explainer, *sizes)  # compiles and imports
    usual, _ = peak_bytes(explainer, *sizes)
    sizes[axis] *= 10
    larger, data = peak_bytes(explainer, *sizes)
    assert larger < 10 * data + min(10 * usual, 256 << 20)
