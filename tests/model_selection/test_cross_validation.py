import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris, make_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skshapley import (
    ExactShapley,
    InterventionalTreeShapley,
    LinearShapley,
    PermutationShapley,
    cross_val_explain,
)

X, y = make_regression(60, 3, noise=20, random_state=0)
SHUFFLED = KFold(3, shuffle=True, random_state=0)


def total(explanation):
    return explanation.values.sum(axis=1) + explanation.base_values


def test_each_row_has_the_closed_form_values_of_its_fold():
    explanation = cross_val_explain(LinearShapley(Ridge()), X, y, cv=SHUFFLED)
    for fold, (train, test) in enumerate(SHUFFLED.split(X)):
        model = Ridge().fit(X[train], y[train])
        assert_allclose(explanation.values[test], model.coef_ * (X[test] - X[train].mean(axis=0)))
        assert_allclose(explanation.base_values[test], model.predict(X[train]).mean())
        assert_array_equal(explanation.folds[test], fold)
    assert_array_equal(explanation.data, X)


def test_a_pipeline_on_strings_and_nans_adds_up_to_cross_val_predict(credit):
    rows, bad = (part.iloc[600:0:-1] for part in credit)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(encode, LogisticRegression())
    explainer = LinearShapley(model, feature_groups={"wealth": ["Assets", "Debt"]})
    explanation = cross_val_explain(explainer, rows, bad, cv=3, n_jobs=2)
    expected = cross_val_predict(model, rows, bad, cv=3, method="decision_function")
    assert_allclose(total(explanation), expected, atol=1e-9)
    pd.testing.assert_frame_equal(explanation.data, rows)
    assert "wealth" in explanation.feature_names
    assert not hasattr(explainer, "estimator_")


@pytest.mark.parametrize("kind", ["sparse", "polars", "list"])
def test_containers_agree(kind):
    if kind == "polars":
        rows = pytest.importorskip("polars").DataFrame(X)
    else:
        rows = sparse.csc_matrix(X) if kind == "sparse" else X.tolist()
    explainer = LinearShapley(Ridge(tol=1e-12))
    expected = cross_val_explain(explainer, X, y, cv=3).values
    assert_allclose(cross_val_explain(explainer, rows, list(y), cv=3).values, expected, atol=1e-6)


def test_sampled_values_keep_their_errors_and_ignore_n_jobs(capsys):
    explainer = PermutationShapley(Ridge(), budget=64, random_state=0)
    one = cross_val_explain(explainer, X, y, cv=3)
    two = cross_val_explain(explainer, X, y, cv=3, n_jobs=2, verbose=1)
    assert_array_equal(one.values, two.values)
    assert one.std_errors.shape == one.values.shape
    assert (one.n_evaluations > 0).all()
    assert "3/3" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:Number of classes")
@pytest.mark.parametrize("explain_with", [ExactShapley, InterventionalTreeShapley])
@pytest.mark.parametrize("counts", [(8, 8, 8), (8, 4, 6, 6), (16, 8)])
def test_folds_that_lack_a_class_match_cross_val_predict(explain_with, counts):
    labels = np.repeat(list("abcd")[: len(counts)], counts)
    model, rows = DecisionTreeClassifier(random_state=0), X[:24]
    with pytest.warns(RuntimeWarning, match="no training rows of class"):
        explanation = cross_val_explain(explain_with(model), rows, labels, cv=KFold(3))
    expected = cross_val_predict(model, rows, labels, cv=KFold(3), method="predict_proba")
    expected = expected[:, 1] if len(counts) == 2 else expected
    assert_allclose(total(explanation), expected, atol=1e-12)
    assert_allclose(explanation.predictions, expected, atol=1e-12)


def test_scores_of_a_fold_that_lacks_a_class_are_refused():
    rows, labels = load_iris(return_X_y=True)
    explainer = LinearShapley(LogisticRegression(max_iter=300))
    with pytest.raises(ValueError, match=r"no training rows of class 0.*stratified"):
        cross_val_explain(explainer, rows, labels, cv=KFold(3))
    assert cross_val_explain(explainer, rows, labels, cv=3).values.shape == (150, 4, 3)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_and_weights_reach_their_consumers(routing, cv):
    groups, weights = np.arange(60) % 7, np.arange(60) % 4
    expected = cross_val_predict(
        Ridge(), X, y, cv=GroupKFold(3), groups=groups, params={"sample_weight": weights}
    )
    explainer, params = LinearShapley(Ridge()), {"sample_weight": weights}
    with config_context(enable_metadata_routing=routing):
        if routing:
            explainer.set_fit_request(sample_weight="exposure")
            params = {"exposure": weights}
        explanation = cross_val_explain(explainer, X, y, cv=cv, groups=groups, params=params)
    assert_allclose(total(explanation), expected)


def test_unrequested_weights_raise_under_routing():
    with config_context(enable_metadata_routing=True), pytest.raises(ValueError, match="request"):
        cross_val_explain(LinearShapley(Ridge()), X, y, params={"sample_weight": np.ones(60)})


def test_a_trained_model_is_kept_with_one_warning():
    model = Ridge().fit(X, y)
    with pytest.warns(UserWarning, match="only the background") as caught:
        explanation = cross_val_explain(LinearShapley(model), X, y)
    assert len(caught) == 1
    assert_allclose(total(explanation), model.predict(X))
    frozen = cross_val_explain(LinearShapley(FrozenEstimator(model)), X)
    assert_allclose(frozen.values, explanation.values)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"cv": [(np.arange(60), np.arange(60))]}, "both its training and its test"),
        ({"cv": iter([])}, "no splits"),
        ({"y": None}, "requires y"),
        ({"y": y[:5]}, "one entry per row"),
        ({"groups": np.full(60, np.nan)}, "missing values"),
        ({"params": {"eval_set": 1}}, "'eval_set'"),
        ({"explainer": Ridge()}, "not an explainer"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cross_val_explain(**{"explainer": LinearShapley(Ridge()), "X": X, "y": y} | options)


def test_attributions_as_features_stay_at_chance_on_random_labels():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(400, 6)), rng.integers(2, size=400)

    def accuracy(model):
        stack = make_pipeline(InterventionalTreeShapley(model), LogisticRegression())
        return cross_val_score(stack, rows, labels, cv=4).mean()

    tree = DecisionTreeClassifier(random_state=0)
    assert abs(accuracy(tree) - 0.5) < 0.075  # three standard errors
    assert accuracy(FrozenEstimator(tree.fit(rows, labels))) > 0.9  # a leak would be seen


def test_time_ordered_folds_return_the_rows_that_were_tested():
    rows = pd.DataFrame(X, index=pd.date_range("2020-01-01", periods=60))
    explanation = cross_val_explain(LinearShapley(Ridge()), rows, y, cv=TimeSeriesSplit(3))
    assert explanation.index.equals(rows.index[15:])
    assert_array_equal(explanation.folds, np.repeat([0, 1, 2], 15))
    last = Ridge().fit(X[:45], y[:45])
    assert_allclose(explanation.values[30:], (X[45:] - X[:45].mean(axis=0)) * last.coef_)


@pytest.mark.parametrize("explain_with", [ExactShapley, InterventionalTreeShapley])
@pytest.mark.parametrize("labels", [list("ccababab"), list("ababbacc"), list("aaaaacac")])
def test_a_fold_that_lacks_the_explained_class_gets_zeros(explain_with, labels):
    model, options = (
        DecisionTreeClassifier(random_state=0),
        {"X": X[:8], "y": labels, "cv": KFold(2)},
    )
    with pytest.warns(RuntimeWarning, match="no training rows of class 'c'"):
        one = cross_val_explain(explain_with(model, target="c"), **options)
    with pytest.warns(RuntimeWarning):
        every = cross_val_explain(explain_with(model), **options)
    every = every.for_output("c") if every.output_names else every
    assert_allclose(one.values, every.values, atol=1e-12)
    assert_allclose(one.predictions, every.predictions, atol=1e-12)
    assert (one.target, one.unit) == ("c", "probability of c")


def test_repeated_splits_give_each_row_the_mean_of_its_explanations():
    splits = list(ShuffleSplit(4, test_size=0.4, random_state=0).split(X))
    found = cross_val_explain(LinearShapley(Ridge()), X, y, cv=splits)
    each = [cross_val_explain(LinearShapley(Ridge()), X, y, cv=[split]) for split in splits]
    expected = pd.concat([part.to_frame() for part in each]).groupby(level=0).mean()
    assert_allclose(found.values, expected.loc[found.index])
    assert len(found) == len(expected) < sum(map(len, each))
    assert_allclose(total(found), found.predictions)
    assert found.folds is None
