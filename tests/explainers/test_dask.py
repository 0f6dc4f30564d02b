"""Row blocks and partitions on a local cluster give the local results."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import skshapley

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("abcdef"), index=np.arange(120) * 3)
    return X, X.a * X.b + X.c


EXPLAINERS = [
    skshapley.LinearShapley(Ridge()),
    skshapley.InterventionalTreeShapley(RandomForestRegressor(3, random_state=0)),
    skshapley.PathDependentTreeShapley(RandomForestRegressor(3, random_state=0)),
    skshapley.KernelShapley(RandomForestRegressor(3, random_state=0), budget=200),
    skshapley.PermutationShapley(Ridge(), removal="gaussian", budget=200),
    skshapley.ExactShapley(Ridge(), removal="baseline"),
    skshapley.LocalShapley(Ridge(), removal="baseline"),
]


@pytest.mark.parametrize("explainer", EXPLAINERS, ids=lambda e: type(e).__name__)
def test_cluster_results_equal_local_ones(client, table, explainer):
    X, y = table
    local = explainer.fit(X, y).explain(X)
    with client.as_current(), parallel_config(backend="dask", client=client):
        assert_allclose(explainer.explain(X).values, local.values, atol=1e-12)
    lazy = explainer.transform(dd.from_pandas(X, npartitions=3))
    pd.testing.assert_frame_equal(client.compute(lazy).result(), local.to_frame(), atol=1e-12)


def test_blocks_reach_every_worker_and_the_model_is_sent_once(client, table, tmp_path):
    log = tmp_path / "senders"

    class ProcessTimesColumn:
        def __call__(self, rows):
            time.sleep(0.02)  # so that one worker cannot take all blocks
            return rows["a"] * os.getpid()

        def __reduce__(self):
            with log.open("a") as senders:
                senders.write(f"{os.getpid()} ")
            return type(self), ()

    rows = pd.concat([table[0][["a"]]] * 100)
    explainer = skshapley.ExactShapley(ProcessTimesColumn()).fit(rows[:1])
    with client.as_current(), parallel_config(backend="dask", client=client):
        explainer.explain(rows[:2])
        one_sending = log.read_text().split().count(str(os.getpid()))  # Dask may try two picklers
        processes = np.rint(explainer.explain(rows).predictions / rows["a"])  # a dozen blocks
    assert set(processes) == set(client.run(os.getpid).values())
    assert log.read_text().split().count(str(os.getpid())) == 2 * one_sending


def test_a_dask_frame_is_explained_lazily(table):
    X, _ = table
    calls = []

    def model(rows):
        calls.append(len(rows))
        return rows.a * rows.b

    explainer = skshapley.ExactShapley(model, removal="baseline").set_output(transform="pandas")
    local = explainer.fit(X).explain(X[X.a > 1.5])
    calls.clear()
    frame = dd.from_pandas(X, npartitions=20)
    frame = frame[frame.a > 1.5]  # which leaves partitions empty
    values, explanation = explainer.transform(frame), explainer.explain(frame)
    assert not calls
    explainer.fit(X[:3])  # what was set up lazily keeps the explainer as it was
    pd.testing.assert_frame_equal(values.compute(), local.to_frame())
    whole = explanation.compute()
    assert_allclose(whole.values, local.values)
    assert_allclose(whole.predictions, local.predictions)
    assert whole.index.equals(local.index)


def test_a_dask_frame_is_refused_as_background_and_with_wrong_columns(table):
    X, y = table
    explainer = skshapley.LinearShapley(FrozenEstimator(Ridge().fit(X, y)))
    frame = dd.from_pandas(X, npartitions=2)
    with pytest.raises(TypeError, match="compute"):
        explainer.fit(frame)
    with pytest.raises(ValueError, match="missing:\n- f"):
        explainer.fit(X).transform(frame.drop(columns="f"))
    with pytest.raises(ValueError, match="lacks 'f'"):
        explainer.explain(frame.drop(columns="f"))
    with pytest.raises(ValueError, match="unseen at fit time:\n- id"):
        explainer.transform(frame.assign(id=1))


def test_explain_matches_a_dask_frames_columns_by_name_and_takes_no_rows(table):
    X, y = table
    explainer = skshapley.LinearShapley(Ridge()).fit(X, y)
    frame = dd.from_pandas(X.assign(id="k").iloc[:, ::-1], npartitions=2)
    lazy, expected = explainer.explain(frame), explainer.explain(X)
    assert_allclose(lazy.compute().values, expected.values)
    pd.testing.assert_frame_equal(lazy.to_frame().compute(), expected.to_frame())
    assert explainer.explain(frame[frame.a > 100]).compute().values.shape == (0, 6)
