"""Threads, forks, interrupts and read-only installs."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import skshapley
from skshapley import (
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    PathDependentTreeShapley,
)
from skshapley.games.regression.design import cached

X, y = make_friedman1(600, 14, random_state=0)


@pytest.fixture(
    scope="module", params=[InterventionalTreeShapley, PathDependentTreeShapley, KernelShapley]
)
def explainer(request):
    model = RandomForestRegressor(3, max_features=3, random_state=0).fit(X, y)
    options = {"budget": 300} if request.param is KernelShapley else {}
    return request.param(model, n_jobs=2, **options).fit(X[:50])


def test_concurrent_calls_give_the_serial_results(explainer):
    batches = np.array_split(X[:240], 8)
    with ThreadPoolExecutor(4) as pool:
        together = np.vstack(list(pool.map(explainer.transform, batches)))
    assert_allclose(together, explainer.transform(X[:240]), atol=1e-11)


def test_worker_processes_give_the_same_results(explainer):
    with parallel_config(backend="loky"):
        spread = explainer.transform(X[:40])
    assert_allclose(spread, explainer.transform(X[:40]), atol=1e-11)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_backend_without_generators_or_cloudpickle_takes_a_lambda():
    explainer = ExactShapley(lambda X: X @ [1, 2, 3], n_jobs=2).fit(X[:4, :3])
    with parallel_config(backend="multiprocessing"):
        spread = explainer.transform(X[:4, :3])
    assert_allclose(spread, (X[:4, :3] - X[:4, :3].mean(axis=0)) * [1, 2, 3])


def in_a_forked_child(function):
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    try:
        assert receiver.poll(120)
        return receiver.recv()
    finally:
        child.kill()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gives_the_same_results(explainer):
    expected = explainer.transform(X[:40])
    assert_array_equal(in_a_forked_child(lambda: explainer.transform(X[:40])), expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_a_thread_builds_a_design_does_not_wait_for_it():
    building, forked = threading.Event(), threading.Event()

    def slow_build():
        building.set()
        return forked.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(cached, slow_build)
        try:
            building.wait()
            assert_array_equal(in_a_forked_child(lambda: cached(np.ones, 2)), [1, 1])
        finally:
            forked.set()


INTERRUPTED = """
import os, signal, sys, threading
import numpy as np
from sklearn.ensemble import RandomForestRegressor
from skshapley import InterventionalTreeShapley

X = np.random.default_rng(0).normal(size=(300_000, 30))
model = RandomForestRegressor(10, max_features=2, random_state=0).fit(X[:2000], X[:2000].sum(1))
explainer = InterventionalTreeShapley(model, n_jobs=int(sys.argv[1])).fit(X[:500])
before = explainer.transform(X[:2])
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    explainer.explain(X)
except KeyboardInterrupt:
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()  # no worker may go on computing
    print("stopped", np.array_equal(explainer.transform(X[:2]), before))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("n_jobs", ["1", "2"])
def test_an_interrupt_stops_a_long_call_and_leaves_the_explainer_usable(n_jobs):
    command = [sys.executable, "-c", INTERRUPTED, n_jobs]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, check=True)
    assert result.stdout == "stopped True\n"


def test_threads_stop_calling_the_model_once_their_caller_has_gone():
    working, gone, late, workers = threading.Event(), threading.Event(), [], []

    def model(rows):
        if rows[0, 0] == 2:  # the first row's task ends the call, as Ctrl-C would
            working.wait(60)
            raise KeyboardInterrupt
        if rows[0, 0] == 1:
            workers.append(threading.current_thread())
            late.extend([1] * gone.is_set())
            working.set()
            gone.wait(60)
        return rows[:, 0]

    explainer = ExactShapley(model, n_jobs=2, batch_size=4).fit(np.zeros((1, 8)))
    with pytest.raises(KeyboardInterrupt):
        explainer.explain(np.repeat([[2.0], [1.0]], 8, axis=1))
    gone.set()
    workers[0].join(60)
    assert not late


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "skshapley"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skshapley.__file__).parent, package, ignore=ignored)
    # A file in place of each cache folder, since permissions do not stop root.
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    nowhere = str(package / "__pycache__")
    environment = os.environ | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "NUMBA_CACHE_DIR": ""}
    script = """
import numpy as np
from skshapley.trees.kernels.layout import NODE, weigh_nodes
nodes, reach = np.zeros(2, NODE), np.zeros(2)
nodes["parent"], nodes["share"] = [-1, 0], [0.5, 0.5]
weigh_nodes(nodes, reach)
print(reach.tolist(), weigh_nodes.stats.cache_path)
"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.stdout == "[0.5, 0.25] None\n", result.stderr
