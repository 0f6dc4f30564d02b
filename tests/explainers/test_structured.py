import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley import ConnectedShapley, ExactShapley, LocalShapley, LSTree
from skshapley.removal import Baseline
from tests.oracles import marginal_shapley

EXPLAINERS = [LocalShapley, ConnectedShapley, LSTree]
RNG = np.random.default_rng(0)
W, X, BACKGROUND = RNG.normal(size=(6, 2)), RNG.normal(size=(3, 6)), RNG.normal(size=(5, 6))


def model(rows):
    return np.tanh(rows @ W)


def fare(rows):
    return rows.max(axis=1)


@pytest.mark.parametrize("make", EXPLAINERS)
def test_defaults_are_exact_on_a_wide_additive_model(make):
    rows, slopes = RNG.normal(size=(4, 300)), RNG.normal(size=300)
    rows[:, 7] = 1.0
    found = make(lambda Z: Z @ slopes).fit(rows[:2], sample_weight=[1, 3]).explain(rows[2:])
    assert_allclose(found.values, slopes * (rows[2:] - [0.25, 0.75] @ rows[:2]), atol=1e-10)
    assert found.std_errors is None


@pytest.mark.parametrize("removal", ["marginal", "baseline", "gaussian"])
def test_local_values_with_a_full_neighbourhood_are_exact_under_any_removal(removal):
    background = np.random.default_rng(1).normal(size=(30, 6))
    found = LocalShapley(model, removal=removal, order=5).fit(background).transform(X)
    expected = ExactShapley(model, removal=removal).fit(background).transform(X)
    assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("make", EXPLAINERS)
def test_score_is_the_distance_from_the_shapley_values(make):
    explainer = make(model).fit(BACKGROUND)
    gaps = explainer.explain(X).values - marginal_shapley(model, X, BACKGROUND)
    assert_allclose(explainer.score(X), -np.mean(gaps**2))


@pytest.mark.parametrize("make", [LocalShapley, ConnectedShapley])
def test_words_and_padding(make):
    def sentiment(words):
        return (words == "good").sum(1) - 3.0 * (
            (words[:, :-1] == "not") & (words[:, 1:] == "good")
        ).sum(1)

    words = np.array([["it", "is", "not", "good", "", ""]], dtype=object)
    found = make(sentiment, removal=Baseline("")).fit(words).transform(words)[0]
    assert_allclose(found, [0, 0, -1.5, -0.5, 0, 0])


def test_groups_are_the_nodes():
    frame = pd.DataFrame([[6, 12, 1, 42]], columns=list("abcd"))
    common = {"removal": Baseline(0), "feature_groups": {"bc": ["b", "c"]}}
    assert_allclose(LocalShapley(fare, order=1, **common).fit_transform(frame), [[3, 5, 36]])
    found = LSTree(fare, tree=["d", ["a", "bc"]], **common).fit_transform(frame)
    assert_allclose(found, [[2.25, 8.25, 36.75]])


def test_a_labelled_graph_in_another_order_is_refused():
    frame = pd.DataFrame(BACKGROUND, columns=list("abcdef"))
    with pytest.raises(ValueError, match="order of the features"):
        LocalShapley(fare, graph=frame.corr().iloc[::-1, ::-1]).fit(frame)


def test_changing_the_structure_after_fit_changes_nothing():
    graph, tree = np.eye(6, k=2) + np.eye(6, k=-2), [[0, 3], 1, [2, [4, 5]]]
    fits = [LocalShapley(model, graph=graph).fit(X), LSTree(model, tree=tree).fit(X)]
    before = [each.transform(X) for each in fits]
    graph[:], tree[:] = 1, range(6)
    assert_array_equal([pickle.loads(pickle.dumps(each)).transform(X) for each in fits], before)


def test_taxi_interaction_scores():
    explainer = LSTree(fare, tree=((0, 1), 2)).fit([[0, 0, 0]])
    scores = explainer.interaction_scores([[6, 12, 42]])
    assert list(scores.node) == [("x0", "x1", "x2"), ("x0", "x1"), ("x0",), ("x1",), ("x2",)]
    assert_allclose(scores.signed, [-8.75, -4, 6, 12, 42])
    assert_allclose(scores.absolute, [5.804093, 2.828427, 6, 12, 42], atol=1e-6)


def test_an_additive_model_has_no_interactions():
    scores = LSTree(lambda rows: rows @ W).fit(BACKGROUND).interaction_scores(X)
    assert_allclose(scores.query("size > 1")[["signed", "absolute"]], 0, atol=1e-12)


def test_fit_and_scores_match_least_squares():
    explainer = LSTree(model, tree=[[5, [0, 3, 1]], [4, 2]]).fit(BACKGROUND[:1])
    scores = explainer.interaction_scores(X).query("row == 2 and output == 1")
    Z = np.array([[f"x{j}" in node for j in range(6)] for node in scores.node])
    gains = (model(np.where(Z, X[2], BACKGROUND[0])) - model(BACKGROUND[:1]))[:, 1]

    def fit(kept):
        return np.linalg.lstsq(Z[kept] * 1.0, gains[kept], rcond=None)[0]

    assert_allclose(explainer.explain(X).values[2, :, 1], fit(slice(None)))
    for z, signed, absolute in zip(Z, scores.signed, scores.absolute, strict=True):
        above, same = Z[:, z].all(axis=1), (z == Z).all(axis=1)
        change = fit(~above | same) - fit(~above)
        assert_allclose([signed, absolute], [change.sum(), np.linalg.norm(change)], atol=1e-12)


@pytest.mark.parametrize(
    ("make", "name"),
    [(LocalShapley, "L-Shapley"), (ConnectedShapley, "C-Shapley"), (LSTree, "LS-Tree")],
)
def test_the_result_names_its_quantity(make, name):
    assert make(model).fit(BACKGROUND).explain(X).quantity == name


def test_interaction_scores_take_a_record_or_no_rows():
    frame = pd.DataFrame([[0, 0, 0], [6, 12, 42]], columns=list("abc"))
    explainer = LSTree(fare).fit(frame[:1])
    found = explainer.interaction_scores({"c": 42, "b": 12, "a": 6})
    assert_allclose(found.signed, explainer.interaction_scores(frame[1:]).signed)
    assert explainer.interaction_scores(frame[:0]).shape == (0, found.shape[1])
