"""What holds for every conditional removal."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skshapley
from skshapley import ExactShapley, KernelShapley, removal
from skshapley.removal import (
    Cohort,
    Copula,
    Empirical,
    Gaussian,
    Generative,
    KernelWeighted,
    Surrogate,
)

NUMERIC = [Gaussian(n_draws=16), Copula(16), Generative(GaussianMixture(2), n_draws=16)]
GENERAL = [KernelWeighted(0.5), Empirical(0.7), Cohort(0.3), Surrogate(Ridge(), n_samples=500)]
# Relative error, just above each one's worst case here. The smallest budget is under 400 rows.
SAMPLERS = {"Kernel": 0.05, "Permutation": 0.35, "Semivalue": 0.5, "Multilinear": 0.25, "SGD": 0.55}

rng = np.random.default_rng(0)
X = (rng.normal(size=(24, 6)) + rng.normal(size=(24, 1))).round(2)


@pytest.fixture(params=NUMERIC + GENERAL, ids=lambda each: type(each).__name__)
def each(request):
    return request.param


def model(X):
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return np.c_[X[:, 0] * X[:, 1] + np.sin(X[:, 2]), X[:, 3] - X[:, 4] * X[:, 0]]


def test_shorthands():
    for name in removal.__all__:
        snake = "".join(f"_{c.lower()}" if c.isupper() else c for c in name)[1:]
        assert type(removal.resolve_removal(snake)) is getattr(removal, name)


def test_values_add_up_from_the_mean_of_the_background(each):
    explanation = ExactShapley(model, removal=each).fit(X).explain(X[:4])
    assert_allclose(explanation.base_values[0], model(X).mean(axis=0))
    assert_allclose(explanation.values.sum(1), explanation.predictions - explanation.base_values)
    if not isinstance(each, Cohort | Empirical):
        assert_allclose(explanation.predictions, model(X[:4]))


def test_games_agree_with_their_ends_and_between_layouts_of_masks(each):
    explainer = ExactShapley(model, removal=each).fit(X[3:])
    game = explainer._engine.games(explainer._ready().read(X[:3]))
    parts = np.arange(game.n_parts)
    assert_allclose(game.evaluate(np.zeros((len(parts), 6), dtype=bool), parts), game.empty)
    assert_allclose(game.value(np.ones((1, 6), dtype=bool))[:, 0], game.full)
    masks, parts = np.random.default_rng(0).random((3, 9, 6)) < 0.5, np.resize(parts, 9)
    alone = [game.evaluate(masks[i], parts)[i] for i in range(3)]
    assert_allclose(game.evaluate(masks, parts), alone)


@pytest.mark.parametrize("name", SAMPLERS)
def test_every_sampler_approaches_enumeration_within_its_budget(each, name):
    wide = np.c_[X, X[::-1, :3]]
    exact = ExactShapley(model, removal=each, target=0).fit(wide)
    budget = int(exact.explain(wide[:1]).n_evaluations[0]) * 3 // 4
    sampler = getattr(skshapley, f"{name}Shapley")(
        model, removal=each, target=0, budget=budget, random_state=0
    )
    got, expected = sampler.fit(wide).explain(wide[:2]), exact.transform(wide[:2])
    assert got.n_evaluations.max() <= budget
    bound = SAMPLERS[name] * np.linalg.norm(expected)
    # In these games, whose ends jump, its error is a quarter to all of the values, by the seed.
    if name == "Multilinear" and type(each).__name__ in ("Empirical", "Surrogate"):
        bound = 2.5 * np.linalg.norm(got.std_errors)
    assert np.linalg.norm(got.values - expected) < bound


@pytest.mark.parametrize("name", ["LocalShapley", "ConnectedShapley"])
def test_local_methods_on_a_complete_graph_are_exact(each, name):
    local = getattr(skshapley, name)(model, removal=each, graph=1 - np.eye(6), order=6).fit(X)
    assert_allclose(
        local.transform(X[:2]), ExactShapley(model, removal=each).fit(X).transform(X[:2])
    )


@pytest.mark.parametrize("each", [*NUMERIC, GENERAL[0]], ids=repr)
def test_the_ledger_counts_model_rows(each):
    seen = []
    explainer = KernelShapley(
        lambda X: seen.append(len(X)) or X[:, 0] * X[:, 1], removal=each, budget=400
    ).fit(rng.normal(size=(300, 7)))
    seen.clear()
    assert explainer.explain(np.ones((2, 7))).n_evaluations.sum() == sum(seen)


def test_weights_order_batches_workers_and_pickles_change_nothing(each):
    counts = np.resize([1, 0, 3, 2], len(X))
    explainer = KernelShapley(model, removal=each, budget=50, random_state=0)
    expected = explainer.fit(X.repeat(counts, axis=0)[::-1]).transform(X[:4])
    explainer.set_params(n_jobs=2).fit(X, sample_weight=counts)
    assert_allclose(explainer.transform(X[:4]), expected, atol=1e-8)
    assert_allclose(explainer.transform(X[[3, 1]]), expected[[3, 1]], atol=1e-8)
    stored = pickle.dumps(explainer.set_params(estimator=None).removal_)
    assert b"skshapley.removal." not in stored
    explainer.removal_ = pickle.loads(stored)
    del explainer._built
    assert_allclose(explainer.transform(X[:4]), expected, atol=1e-8)


@pytest.mark.parametrize("container", ["pandas", "polars", "sparse"])
def test_containers_reach_the_model_and_give_the_same_values(each, container):
    names = list("abcdef")
    if container == "polars":
        table = pytest.importorskip("polars").DataFrame(X, schema=names, orient="row")
    else:
        table = pd.DataFrame(X, columns=names) if container == "pandas" else sparse.csr_array(X)

    def checking(rows):
        assert type(rows) is type(table)
        return model(rows)

    got = ExactShapley(checking, removal=each).fit(table).transform(table[:2])
    assert_allclose(got, ExactShapley(model, removal=each).fit(X).transform(X[:2]), atol=1e-9)


@pytest.mark.parametrize("each", [*NUMERIC, *GENERAL[:3]], ids=repr)
def test_a_group_is_one_player_of_the_same_game(each):
    groups = {"even": [0, 2, 4], "odd": [1, 3, 5]}
    single = ExactShapley(model, removal=each).fit(X)
    game = single._engine.games(single._ready().read(X[:2]))
    even, odd = game.value(np.array([[1, 0] * 3, [0, 1] * 3], dtype=bool)).swapaxes(0, 1)
    grouped = ExactShapley(model, removal=each, feature_groups=groups).fit(X).explain(X[:2])
    assert_allclose(grouped.values[:, 0], (even - game.base + game.full - odd) / 2)


@pytest.mark.parametrize("n_rows", [1, 5])
def test_a_constant_background(each, n_rows):
    each = Generative() if isinstance(each, Generative) else each
    got = ExactShapley(model, removal=each).fit(np.ones((n_rows, 6))).explain(X[:2])
    assert_allclose(got.values.sum(axis=1), got.predictions - got.base_values)


@pytest.mark.parametrize("each", GENERAL, ids=repr)
def test_a_real_table_in_pandas_and_polars(each, credit):
    table, bad = credit[0][:200], credit[1][:200]
    text = [name for name in table if table[name].dtype.kind not in "fi"]
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), text), remainder=numbers
    )
    pipe = make_pipeline(steps, LogisticRegression()).fit(table, bad)
    rows = pd.concat([table[table.Income.isna()][:1], table[:1].assign(Home="boat")])
    groups = {"text": text}
    explainer = KernelShapley(pipe, removal=each, feature_groups=groups, budget=200, random_state=0)
    got = explainer.fit(table).explain(rows)
    assert_allclose(got.values.sum(axis=1), got.predictions - got.base_values)
    assert np.abs(got.values).max() > 0.01

    polars = pytest.importorskip("polars")
    both = pd.concat([table, rows]).astype(object)
    both = polars.DataFrame(both.where(both.notna(), None).to_dict("list"))

    def through_pandas(X):
        X = pd.DataFrame(X.to_dict(as_series=False))
        return pipe.predict_proba(X.where(X.notna(), np.nan))[:, 1]

    explainer.set_params(estimator=through_pandas).fit(both[:-2])
    assert_allclose(explainer.transform(both[-2:]), got.values, atol=1e-8)
