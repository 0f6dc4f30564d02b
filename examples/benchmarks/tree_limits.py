"""The tree benchmark's further measures: latency, threads, memory, start-up and interrupts."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from tree_workloads import DEPTH_6, WORKLOADS, explain, median_seconds, model, seconds, table

from skshapley import InterventionalTreeShapley

FIRST_CALL = """
from time import perf_counter
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from skshapley import InterventionalTreeShapley

X, y = make_friedman1(2000, 30, random_state=0)
model = RandomForestRegressor(2, max_features=3, max_depth={depth}, random_state=0).fit(X, y)
times = []
for _ in range(2):
    start = perf_counter()
    InterventionalTreeShapley(model).fit(X[:100]).explain(X[:100])
    times.append(perf_counter() - start)
print(times[0] - times[1])
"""


def paired_ratio(repeats, first, second):
    """The median ratio of two calls made in turn, which cancels slow drifts of the machine."""
    return median(seconds(first) / seconds(second) for _ in range(repeats))


def against_predict(repeats):
    for workload in WORKLOADS[:2]:
        estimator, rows, background = workload.load()
        explainer = InterventionalTreeShapley(estimator).fit(background)
        for what, X, n in (
            (f"{len(rows):,} rows", rows, repeats),
            ("one row of a frame", rows[:1], 300),
            ("one row of an array", rows[:1].to_numpy(), 300),
        ):
            if isinstance(X, np.ndarray):
                explainer = InterventionalTreeShapley(estimator).fit(background.to_numpy())
            ratio = paired_ratio(n, partial(explainer.explain, X), partial(estimator.predict, X))
            yield f"`explain` ÷ `predict`, {workload.data}, {what}", f"{ratio:.1f}"


def threads(repeats):
    for workload in (WORKLOADS[0], WORKLOADS[1], WORKLOADS[4]):
        estimator, rows, background = workload.load()
        fitted = [InterventionalTreeShapley(estimator, n_jobs=n).fit(background) for n in (1, 2)]
        for what, calls in (
            ("`explain`", [partial(explainer.explain, rows) for explainer in fitted]),
            ("with `fit`", [partial(explain, *workload.load(), n_jobs=n) for n in (1, 2)]),
        ):
            name = f"One thread ÷ two, {workload.kind}, {workload.data}, {what}"
            yield name, f"{paired_ratio(repeats, *calls):.2f}"


def peak_gib(function, *args):
    """How far resident memory rises during a call, on Linux, and the call's result."""

    def status(field):
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 2**20

    before, peak, done = status("VmRSS"), [0.0], threading.Event()

    def watch():
        while not done.wait(0.005):
            peak[0] = max(peak[0], status("VmRSS"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    result = function(*args)
    done.set()
    watcher.join()
    return peak[0] - before, result


def scale(repeats):
    X, estimator = table("flights")[0], model(DEPTH_6, "flights")
    million = [X.sample(10**6, replace=True, random_state=seed) for seed in (0, 1)]
    peak, result = peak_gib(explain, estimator, *million)
    yield (
        "1,000,000 × 1,000,000: GiB beyond input and values",
        f"{peak - result.values.nbytes / 2**30:.2f}",
    )
    del result
    tenth = [rows[:100_000] for rows in million]
    ratio = median_seconds(min(3, repeats), explain, estimator, *million)
    ratio /= median_seconds(repeats, explain, estimator, *tenth)
    yield "1,000,000 × 1,000,000: time ÷ that of 100,000 × 100,000", f"{ratio:.1f}"
    deep = model("XGBoost, 1,000 trees of depth 10", "flights")
    peak, _ = peak_gib(explain, deep, X[:10_000], X[-10_000:])
    yield "1,000 trees of depth 10, 10,000 × 10,000: GiB", f"{peak:.2f}"


def start_up(repeats):
    for what, depth in (("short paths", 6), ("short and long paths", None)):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL.format(depth=depth)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
            cold, *warm = (
                float(subprocess.check_output(command, env=environment)) for _ in range(4)
            )
        yield f"First call in a new environment, {what}: extra seconds", f"{cold:.1f}"
        yield f"First call in a later process, {what}: extra seconds", f"{median(warm):.2f}"


def interrupts(repeats):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    delays = []
    for workload in (WORKLOADS[4], WORKLOADS[9]):
        estimator, rows, background = workload.load()
        explainer = InterventionalTreeShapley(estimator).fit(background)
        many = rows.sample(500_000, replace=True, random_state=0)
        for explainer.n_jobs in (1, 2):
            start = perf_counter()
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with suppress(KeyboardInterrupt):
                explainer.explain(many)
            delays.append(perf_counter() - start - 1)
    yield "Seconds from Ctrl-C to the prompt, worst of four", f"{max(delays):.2f}"


LIMITS = {
    measure.__name__: measure for measure in (against_predict, threads, scale, start_up, interrupts)
}
