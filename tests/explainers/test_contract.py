"""The contract that all explainers share, shown on the cheapest that can show it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logit
from sklearn import clone, config_context
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    PathDependentTreeShapley,
)
from tests.oracles import marginal_shapley

X, y = make_classification(60, 4, n_redundant=0, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(60) * 2)
WEIGHTS = np.arange(60) % 3


def test_an_untrained_model_without_y_names_both_fixes():
    with pytest.raises(NotFittedError, match=r"Train the model first, or call fit\(X, y\)"):
        LinearShapley(Ridge()).fit(X)


def test_an_untrained_model_is_cloned_and_gets_the_weights():
    model = make_pipeline(StandardScaler(), Ridge())
    explainer = LinearShapley(model).fit(X, y, sample_weight=WEIGHTS)
    assert not hasattr(model[-1], "coef_")
    model.fit(X, y, ridge__sample_weight=WEIGHTS)
    assert_allclose(explainer.estimator_[-1].coef_, model[-1].coef_)
    assert_allclose(explainer.base_value_, np.average(model.predict(X), weights=WEIGHTS))


def test_weights_that_the_model_cannot_take_are_refused():
    with pytest.raises(ValueError, match="train the model first"):
        ExactShapley(KNeighborsClassifier()).fit(X, y, sample_weight=WEIGHTS)


def test_weights_arrive_by_metadata_routing():
    direct = LinearShapley(Ridge()).fit(X, y, sample_weight=WEIGHTS).transform(X)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(LinearShapley(Ridge()).set_fit_request(sample_weight=True))
        assert_allclose(pipeline.fit(X, y, sample_weight=WEIGHTS).transform(X), direct)
        inner = make_pipeline(Ridge().set_fit_request(sample_weight=True))
        assert_allclose(LinearShapley(inner).fit(X, y, sample_weight=WEIGHTS).transform(X), direct)


def test_a_trained_model_is_kept_and_y_is_ignored_with_a_warning():
    model = Ridge().fit(X, y)
    with pytest.warns(UserWarning, match="ignores y.*FrozenEstimator.*clone"):
        explainer = clone(LinearShapley(model)).fit(X, -y)
    assert explainer.estimator is model
    assert_array_equal(explainer.estimator_.coef_, model.coef_)
    with pytest.raises(ValueError, match="already trained"):
        explainer.set_params(estimator__alpha=5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda model: model.predict])
def test_frozen_and_callable_models_take_y_in_silence(wrap):
    model = Ridge().fit(X, y)
    values = clone(ExactShapley(wrap(model))).fit(X[:5], -y[:5]).transform(X[:2])
    assert_allclose(values, model.coef_ * (X[:2] - X[:5].mean(axis=0)))


@pytest.mark.parametrize("wrap", [lambda m: m, FrozenEstimator, lambda m: m.predict])
def test_later_changes_to_the_model_or_background_change_nothing(wrap):
    model, background = Ridge().fit(X, y), X[:5].copy()
    explainer = ExactShapley(wrap(model)).fit(background)
    before = explainer.transform(X[:3])
    model.fit(X, -y)
    background[:] = 0
    assert_array_equal(explainer.transform(X[:3]), before)
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).transform(X[:3]), before)


def test_a_pickle_explains_as_fitted_even_after_set_params():
    explainer = LinearShapley(LogisticRegression()).fit(X, y).set_params(target=0)
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).transform(X), explainer.transform(X))


def test_tuning_an_untrained_model_leaves_the_users_object_alone():
    model = Ridge()
    assert LinearShapley(model).set_params(estimator__alpha=9).estimator.alpha == 9
    assert model.alpha == 1


def test_a_fitted_search_is_looked_through():
    search = GridSearchCV(Ridge(), {"alpha": [1, 100]}, cv=2).fit(X, y)
    expected = search.best_estimator_.coef_ * (X - X.mean(axis=0))
    assert_allclose(LinearShapley(search).fit(X).transform(X), expected)


def test_a_model_that_overwrites_its_input_changes_no_data():
    model = make_pipeline(StandardScaler(copy=False), Ridge())
    for kind in (ExactShapley, LinearShapley):
        rows = X.copy()
        explanation = kind(model).fit(rows[:9], y[:9]).explain(rows)
        assert_array_equal(rows, X)
        assert_array_equal(explanation.data, X)


BINARY = GradientBoostingClassifier(n_estimators=4, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("options", "function", "scale"),
    [
        ({}, lambda Z: BINARY.predict_proba(Z)[:, 1], "probability"),
        ({"target": 0}, lambda Z: BINARY.predict_proba(Z)[:, 0], "probability"),
        ({"response": "raw"}, BINARY.decision_function, "raw"),
        ({"response": "raw", "target": 0}, lambda Z: -BINARY.decision_function(Z), "raw"),
        ({"response": "log_odds"}, lambda Z: logit(BINARY.predict_proba(Z)[:, 1]), "log_odds"),
        ({"response": "predict"}, BINARY.predict, "predict"),
    ],
)
def test_scales_and_targets_of_a_binary_model(options, function, scale):
    explanation = ExactShapley(BINARY, **options).fit(X[:8]).explain(X[8:11])
    assert (explanation.response, explanation.output_names) == (scale, None)
    assert_allclose(explanation.values, marginal_shapley(function, X[8:11], X[:8]), atol=1e-12)
    if scale in ("raw", "log_odds"):
        trees = InterventionalTreeShapley(BINARY, **options).fit(X[:8])
        assert_allclose(trees.transform(X[8:11]), explanation.values, atol=1e-12)


@pytest.mark.parametrize("response", ["probability", "predict"])
def test_an_exact_explainer_refuses_a_scale_that_is_not_additive(response):
    with pytest.raises(ValueError, match="KernelShapley"):
        PathDependentTreeShapley(BINARY, response=response).fit(X)


def test_without_probabilities_the_decision_function_is_explained():
    model = LinearSVC().fit(X, y)
    assert_allclose(
        ExactShapley(model).fit(X[:2]).explain(X).predictions, model.decision_function(X)
    )
    with pytest.raises(ValueError, match="needs predict_proba"):
        ExactShapley(model, response="probability").fit(X)


def test_every_class_is_kept_and_named_feature_major():
    iris = load_iris(as_frame=True)
    rows, labels = iris.data.set_axis(list("abcd"), axis=1), iris.target_names[iris.target]
    model = RandomForestClassifier(3, random_state=0).fit(rows, labels)
    explainer = InterventionalTreeShapley(model).set_output(transform="pandas").fit(rows)
    explanation, frame = explainer.explain(rows[::30]), explainer.transform(rows[::30])
    assert explanation.output_names == ["setosa", "versicolor", "virginica"]
    assert list(frame.columns[2:4]) == ["a_virginica", "b_setosa"]
    assert frame.index.equals(rows.index[::30])
    one = InterventionalTreeShapley(model, target="virginica").fit(rows).explain(rows[::30])
    assert_allclose(one.values, explanation.values[:, :, 2], atol=1e-12)
    with pytest.raises(ValueError, match="'setosa', 'versicolor', 'virginica'"):
        InterventionalTreeShapley(model, target=2).fit(rows)
    pairs = SVC(decision_function_shape="ovo").fit(rows, labels)
    assert (
        ExactShapley(pairs).fit(rows[:1]).explain(rows[:1]).output_names[0]
        == "setosa_vs_versicolor"
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_two_yes_or_no_label_columns_are_not_taken_for_a_binary_model():
    model = MLPClassifier((3,), max_iter=3, random_state=0).fit(X, X[:, :2] > 0)
    assert ExactShapley(model).fit(X[:2]).explain(X[:1]).values.shape == (1, 4, 2)


def test_a_group_is_one_player_and_not_a_sum():
    def product(Z):
        return Z.a * Z.b * Z.c

    rows = pd.DataFrame(1.0, index=[0], columns=list("abcd"))
    explainer = ExactShapley(product, feature_groups={"ac": ["a", "c"]}).fit(0 * rows)
    assert list(explainer.get_feature_names_out()) == ["ac", "b", "d"]
    assert_allclose(explainer.transform(rows), [[0.5, 0.5, 0]])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"g": ["a", "z"]}, "names the column 'z'"),
        ({"g": ["a"], "h": ["a"]}, "at most one group"),
        ({"g": []}, "non-empty list"),
        ({"a": ["b", "c"]}, "collide"),
        (["a"], "must be a dict"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        LinearShapley(Ridge(), feature_groups=groups).fit(FRAME, y)


def test_feature_importances_are_weighted_and_given_per_column():
    explainer = LinearShapley(Ridge(), feature_groups={"g": [0, 3]}).fit(X, y, WEIGHTS)
    expected = np.average(np.abs(explainer.transform(X)), axis=0, weights=WEIGHTS)
    assert_allclose(explainer.feature_importances_, expected[[0, 1, 2, 0]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda F: F.drop(columns="c"), "missing:\n- c"),
        (lambda F: F.assign(e=1), "unseen at fit time:\n- e"),
        (lambda F: F[list("abdc")], "Out of place: 'd', 'c'"),
    ],
)
def test_wrong_columns_are_named(change, message):
    model = Ridge().fit(FRAME, y)
    with pytest.raises(ValueError, match=message):
        LinearShapley(model).fit(FRAME).transform(change(FRAME))
    with pytest.raises(ValueError, match=message):
        LinearShapley(model).fit(change(FRAME))


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_a_frame_is_checked_against_the_model_when_the_background_is_an_array():
    explainer = LinearShapley(Ridge().fit(FRAME, y)).fit(X)
    assert_array_equal(explainer.transform(FRAME), explainer.transform(X))
    with pytest.raises(ValueError, match="Out of place: 'b', 'a'"):
        explainer.explain(FRAME[list("bacd")])


def test_the_global_output_setting_is_honoured():
    with config_context(transform_output="pandas"):
        model = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=3))
        frame = InterventionalTreeShapley(model, n_jobs=2).fit(FRAME, y).transform(FRAME)
    assert list(frame.columns) == list("abcd")
    assert frame.index.equals(FRAME.index)


def test_reordered_integer_labels_are_refused_too():
    frame = pd.DataFrame(X)
    with pytest.raises(ValueError, match="Out of place: 1, 0"):
        LinearShapley(Ridge()).fit(frame, y).transform(frame[[1, 0, 2, 3]])


def test_lightgbm_which_reads_by_position_has_its_columns_checked():
    lightgbm = pytest.importorskip("lightgbm")
    frame = FRAME.rename(columns={"a": "a a"})
    model = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(frame, y)
    assert InterventionalTreeShapley(model).fit(frame).explain(frame).feature_names[0] == "a a"
    with pytest.raises(ValueError, match="Out of place"):
        InterventionalTreeShapley(model).fit(frame.iloc[:, ::-1])


def test_sparse_and_dense_rows_mix_unless_that_changes_the_model():
    explainer = InterventionalTreeShapley(DecisionTreeRegressor(random_state=0)).fit(X, y)
    assert_array_equal(explainer.transform(sparse.csc_array(X)), explainer.transform(X))
    xgboost = pytest.importorskip("xgboost")
    explainer = InterventionalTreeShapley(xgboost.XGBRegressor(n_estimators=2)).fit(X, y)
    with pytest.raises(ValueError, match="absent entry as missing"):
        explainer.explain(sparse.csr_array(X))


def test_models_that_cannot_be_explained_are_named():
    with pytest.raises(TypeError, match=r"SVC.*KernelShapley"):
        InterventionalTreeShapley(SVC()).fit(X, y)
    with pytest.raises(TypeError, match="Pass an instance"):
        ExactShapley(Ridge).fit(X, y)
    with pytest.raises(TypeError, match="cannot predict"):
        ExactShapley("model.pkl").fit(X)
    with pytest.raises(ValueError, match="one row of numbers, per input row"):
        ExactShapley(lambda Z: Z.sum(axis=0)).fit(X)


def test_a_model_that_returns_nan_on_mixed_rows_is_refused():
    def fragile(Z):
        return np.where(Z[:, 0] == Z[:, 1], 1.0, np.nan)

    with pytest.raises(ValueError, match=r"returned NaN.*feature_groups"):
        KernelShapley(fragile).fit([[0, 0]]).explain([[1, 1]])


def test_a_failed_fit_leaves_the_explainer_unfitted_and_not_half_replaced():
    explainer = LinearShapley(Ridge()).fit(X, y)
    with pytest.raises(ValueError, match="target=7"):
        explainer.set_params(target=7).fit(X, y)
    with pytest.raises(NotFittedError):
        explainer.explain(X)


def test_progress_is_shown_only_when_asked(capsys):
    explainer = ExactShapley(Ridge()).fit(X[:3], y[:3])
    explainer.explain(X)
    assert capsys.readouterr() == ("", "")
    explainer.set_params(verbose=1).explain(X)
    assert "ExactShapley: 100%" in capsys.readouterr().err


def test_the_worked_marginal_example():
    background = [[1, 4, 4, 1], [3, 2, 1, 4], [4, 2, 3, 2], [1, 4, 1, 3], [2, 3, 4, 3]]
    explainer = ExactShapley(lambda Z: Z @ [1, 2, 3, 4]).fit(background)
    assert_allclose(explainer.base_value_, 26.4)
    assert_allclose(explainer.transform([[1, 4, 3, 4]]), [[-1.2, 2, 1.2, 5.6]])
