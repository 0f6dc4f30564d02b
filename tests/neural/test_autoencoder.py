import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley import ConditionalAutoencoder, ExactShapley
from skshapley.removal import Generative
from tests.networks.modules import import_torch

import_torch()


def draw(sampler, X, mask):
    noise = np.random.default_rng(0).normal(size=(len(X), sampler.n_noise_))
    return sampler.sample(X, np.broadcast_to(mask, X.shape), noise)


def test_approaches_the_conditional_values_of_a_gaussian():
    covariance = [[1, 0, 0], [0, 1, 0.99], [0, 0.99, 1]]
    X = np.random.default_rng(0).multivariate_normal([0, 0, 0], covariance, 1000)
    sampler = ConditionalAutoencoder(hidden_layer_sizes=(32,), max_epochs=25, learning_rate=0.01)
    removal = Generative(sampler.set_params(random_state=0))
    explainer = ExactShapley(lambda X: X @ [1, 2, 0], removal=removal).fit(X - X.mean(axis=0))
    assert_allclose(explainer.transform([[1, 1, 1]]), [[1, 1.01, 0.99]], atol=0.12)


def test_learns_how_categories_numbers_and_gaps_go_together():
    rng = np.random.default_rng(0)
    kind = rng.choice(["cat", "dog"], 800, p=[0.25, 0.75])
    mass = np.where(kind == "cat", 4, 20) + rng.normal(size=800)
    gone = (kind == "cat") & (rng.random(800) < 0.5)
    X = pd.DataFrame({"kind": kind, "mass": np.where(gone, np.nan, mass)})
    settings = {"hidden_layer_sizes": (32, 32), "max_epochs": 25, "learning_rate": 0.01}
    sampler = ConditionalAutoencoder(n_latent=2, random_state=0, **settings).fit(X)
    masses = draw(sampler, X, [True, False]).mass
    assert_allclose(masses.groupby(kind).mean(), [4, 20], atol=0.7)
    assert_allclose(masses.isna().groupby(kind).mean(), [0.5, 0], atol=0.12)
    assert (draw(sampler, X, [False, True]).kind == kind).mean() > 0.95
    assert (draw(sampler, X, [False, False]).kind == "cat").mean() == pytest.approx(0.25, abs=0.07)


def mixed_frame():
    n = np.arange(40)
    columns = {
        "text": np.array(["a", "b", None], dtype=object)[n % 3],
        "level": pd.Categorical(np.array(["x", "y"])[n % 2], ["y", "unused", "x"]),
        "count": n,
        "nullable": pd.array([None, *n[1:]], dtype="Int64"),
        "flag": n % 5 == 0,
        "single": (n / 7).astype(np.float32),
        "day": pd.to_datetime("2020-01-01") + pd.to_timedelta(n % 4, "D"),
        "code": 2.5 * (n % 4),
    }
    return pd.DataFrame(columns, index=100 + n)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_keeps_the_container_the_dtypes_and_the_present_cells(library):
    frame = X = mixed_frame()
    if library == "polars":
        pytest.importorskip("pyarrow")
        X = pytest.importorskip("polars").from_pandas(frame)
    sampler = ConditionalAutoencoder(categorical_features=["code"], max_epochs=1).fit(X)
    mask = np.random.default_rng(0).random(X.shape) < 0.5
    drawn = draw(sampler, X, mask)
    assert type(drawn) is type(X)
    assert list(drawn.dtypes) == list(X.dtypes)
    assert not drawn.equals(X)
    assert draw(pickle.loads(pickle.dumps(sampler)), X, mask).equals(drawn)
    assert draw(sampler, X, True).equals(X)
    assert set(drawn["code"]) <= set(frame["code"])
    assert set(drawn["count"]) <= set(frame["count"])


@pytest.mark.parametrize("dtype", [np.float32, np.int32, object])
def test_absent_cells_are_not_read(dtype):
    X = np.random.default_rng(0).integers(0, [2, 9, 50], (30, 3)).astype(dtype)
    sampler = ConditionalAutoencoder(max_epochs=1).fit(X)
    drawn = draw(sampler, X, [True, False, False])
    assert drawn.dtype == dtype
    assert_array_equal(drawn[:, 0], X[:, 0])
    assert_array_equal(draw(sampler, X * np.array([1, 0, 7], dtype), [True, False, False]), drawn)
    assert set(draw(sampler, X, False)[:, 0]) == {0, 1}


def test_refusals():
    with pytest.raises(ValueError, match="'name' has 2000 levels"):
        ConditionalAutoencoder().fit(pd.DataFrame({"name": np.arange(2000).astype(str)}))
    sampler = ConditionalAutoencoder(max_epochs=0).fit(np.eye(3))
    with pytest.raises(ValueError, match="mask and noise"):
        sampler.sample(np.eye(3), np.eye(3), np.eye(3))
