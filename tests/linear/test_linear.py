"""LinearShapley with marginal and baseline removal, against enumeration of the model."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition, svm
from sklearn import linear_model as lm
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.random_projection import SparseRandomProjection
from sklearn.tree import DecisionTreeRegressor

from skshapley import LinearShapley
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.removal import Baseline
from tests.oracles import marginal_shapley

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4)) + [1, -2, 0, 3]
SCORE = X @ [0.3, -0.2, 0.1, 0.4] + rng.normal(size=60)
COUNTS = np.exp(SCORE / 3)
TWO = np.where(np.median(SCORE) < SCORE, "yes", "no")
THREE = np.digitize(SCORE, np.quantile(SCORE, [1 / 3, 2 / 3]))
BOTH = np.column_stack([SCORE, X[:, 0] ** 2])
ROWS, BACKGROUND = X[:3], X[3:10]


def linear_model(coef, intercept=0.0):
    model = lm.LinearRegression()
    model.coef_, model.intercept_ = np.asarray(coef, dtype=float), intercept
    model.n_features_in_ = model.coef_.shape[-1]
    return model


def raw_score(model):
    return getattr(model, "decision_function", None) or model.predict


def assert_exact(model, rows=ROWS, background=BACKGROUND, predict=None, atol=1e-9):
    predict = predict or raw_score(model)
    explanation = LinearShapley(model).fit(background).explain(rows)
    assert_allclose(explanation.values, marginal_shapley(predict, rows, background), 0, atol)
    assert_allclose(explanation.predictions, predict(rows), 0, atol)
    assert_allclose(explanation.base_values[0], predict(background).mean(axis=0), 0, atol)


def name(value):
    return type(value).__name__


@pytest.mark.parametrize(
    "model, y",
    [
        (lm.LinearRegression(fit_intercept=False), SCORE),
        (lm.LinearRegression(), BOTH),
        (lm.RidgeCV(), SCORE),
        (lm.Lasso(0.3), SCORE),
        (lm.MultiTaskElasticNet(0.1), BOTH),
        (lm.Lars(), BOTH),
        (lm.BayesianRidge(), SCORE),
        (lm.ARDRegression(), SCORE),
        (lm.HuberRegressor(), SCORE),
        (lm.QuantileRegressor(alpha=0), SCORE),
        (lm.SGDRegressor(random_state=0), SCORE),
        (lm.RANSACRegressor(random_state=0), SCORE),
        (lm.TweedieRegressor(power=0), SCORE),
        (lm.LogisticRegression(), TWO),
        (lm.LogisticRegression(), THREE),
        (lm.RidgeClassifier(), TWO),
        (lm.RidgeClassifier(), BOTH > 1),
        (lm.SGDClassifier(random_state=0), THREE),
        (lm.SGDOneClassSVM(random_state=0), None),
        (svm.LinearSVC(), THREE),
        (svm.LinearSVR(random_state=0), SCORE),
        (svm.SVC(kernel="linear"), TWO),
        (svm.NuSVC(kernel="linear", decision_function_shape="ovo"), THREE),
        (svm.SVR(kernel="linear"), SCORE),
        (svm.OneClassSVM(kernel="linear"), None),
        (LinearDiscriminantAnalysis(), TWO),
        (LinearDiscriminantAnalysis(solver="lsqr"), THREE),
        (PLSRegression(), SCORE),
        (PLSRegression(), BOTH),
        (KernelRidge(), SCORE),
        (KernelRidge(), BOTH),
        (RFE(lm.LogisticRegression(), n_features_to_select=2), THREE),
        (OneVsRestClassifier(lm.LogisticRegression()), TWO),
        (OneVsRestClassifier(svm.SVC(kernel="linear")), THREE),
        (MultiOutputRegressor(lm.HuberRegressor()), BOTH),
        (TransformedTargetRegressor(transformer=pre.StandardScaler()), BOTH),
        (TransformedTargetRegressor(), SCORE),
        (TunedThresholdClassifierCV(lm.LogisticRegression(), cv=2, thresholds=3), TWO),
        (GridSearchCV(lm.Ridge(), {"alpha": [1, 10]}, cv=2), SCORE),
    ],
    ids=name,
)
def test_models_equal_enumeration(model, y):
    assert_exact(clone(model).fit(X, y))


@pytest.mark.parametrize(
    "model", [lm.PoissonRegressor(), lm.GammaRegressor(), lm.TweedieRegressor(power=1.5)], ids=name
)
def test_glms_are_explained_before_the_link(model):
    model.fit(X, COUNTS)
    assert_exact(model, predict=lambda rows: rows @ model.coef_ + model.intercept_)
    values = LinearShapley(model, response="predict").fit(X[:9]).transform(ROWS)
    assert_allclose(values, marginal_shapley(model.predict, ROWS, X[:9]), atol=1e-9)


def test_published_five_row_example():
    background = [[1, 4, 4, 1], [3, 2, 1, 4], [4, 2, 3, 2], [1, 4, 1, 3], [2, 3, 4, 3]]
    explainer = LinearShapley(linear_model([1, 2, 3, 4])).fit(background)
    assert_allclose(explainer.transform([[1, 4, 3, 4]]), [[-1.2, 2, 1.2, 5.6]])
    assert explainer.base_value_ == pytest.approx(26.4)
    assert explainer.score(background) == 0


@given(st.integers(0, 10**6), st.booleans())
def test_weights_groups_and_outputs_equal_enumeration(seed, as_sparse):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(8, 5)) * (rng.random((8, 5)) < 0.7)
    model, weights = linear_model(rng.normal(size=(2, 5)), rng.normal(size=2)), rng.random(5)
    wrap = sparse.csr_array if as_sparse else np.asarray
    explainer = LinearShapley(model, feature_groups={"g": [1, 4]})
    values = explainer.fit(wrap(data[3:]), sample_weight=weights).explain(wrap(data[:3])).values
    truth = marginal_shapley(model.predict, data[:3], data[3:], weights, [[0], [1, 4], [2], [3]])
    assert_allclose(values, truth, atol=1e-12)


@pytest.mark.parametrize("reference, row", [("mean", X.mean(axis=0)), (0, 0), (X[5], X[5])])
def test_baseline(reference, row):
    model = lm.Ridge().fit(X, SCORE)
    explainer = LinearShapley(model, removal=Baseline(reference)).fit(X)
    assert_allclose(explainer.transform(ROWS), model.coef_ * (ROWS - row), atol=1e-12)
    assert explainer.base_value_ == pytest.approx(model.predict(np.zeros((1, 4)) + row)[0])


def test_targets_and_scales():
    binary, multi = lm.LogisticRegression().fit(X, TWO), lm.LogisticRegression().fit(X, THREE)
    values = LinearShapley(binary).fit(X).transform(ROWS)
    assert_allclose(LinearShapley(binary, target="no").fit(X).transform(ROWS), -values)
    assert_allclose(LinearShapley(binary, response="log_odds").fit(X).transform(ROWS), values)
    every = LinearShapley(multi).fit(X).explain(ROWS).values
    assert_allclose(LinearShapley(multi, target=2).fit(X).transform(ROWS), every[..., 2])
    values = LinearShapley(binary, response="probability").fit(X[:9]).transform(ROWS)
    assert_allclose(values, marginal_shapley(binary.predict_proba, ROWS, X[:9])[..., 1], atol=1e-9)
    with pytest.raises(ValueError, match=r"not additive.*KernelShapley"):
        LinearShapley(binary, response="probability", removal="gaussian").fit(X)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
@pytest.mark.parametrize("model", [svm.SVC(kernel="linear"), lm.LogisticRegression()], ids=name)
def test_sparse_input_and_sparse_coefficients(model, container):
    dense = np.where(X > 0, X, 0)
    model = clone(model).fit(sparse.csr_matrix(dense), TWO)
    model = model.sparsify() if hasattr(model, "sparsify") else model
    values = LinearShapley(model).fit(container(dense[3:10])).transform(container(dense[:3]))
    truth = marginal_shapley(model.decision_function, dense[:3], dense[3:10])
    assert_allclose(values, truth, atol=1e-9)


def test_a_sparse_background_is_never_made_dense():
    n, d = 5000, 50_000  # 2 GB if dense
    wide = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) * 7)), shape=(n, d))
    model = linear_model(np.arange(d))
    tracemalloc.start()
    values = LinearShapley(model).fit(wide).transform(wide[[1]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert_allclose(values[0, [7, 14, 15]], [7 - 7 / n, -14 / n, 0])


@pytest.mark.parametrize("groups", [None, {"g": [0, 1]}])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_constant_columns_get_zero_and_timestamps_keep_their_digits(container, groups):
    rng = np.random.default_rng(1)
    stamps, weights = 1.7e15 + rng.integers(100, size=1500), rng.random(1500)
    data = np.column_stack([np.zeros(1500), stamps, np.full(1500, 0.1), rng.random(1500)])
    explainer = LinearShapley(linear_model([1, 0.3, -7, 1]), feature_groups=groups)
    values = explainer.fit(container(data), sample_weight=weights).transform(container(data[:5]))
    shares = list(map(Fraction, weights))
    mean = sum(w * int(t) for w, t in zip(shares, stamps, strict=True)) / sum(shares)
    assert_allclose(values[:, -3], [0.3 * float(int(t) - mean) for t in stamps[:5]], atol=1e-12)
    assert_array_equal(values[:, -2], 0)


@pytest.mark.parametrize("steps", [[], [pre.StandardScaler()], [decomposition.PCA(3, whiten=True)]])
@pytest.mark.parametrize("trained_on", [np.float32, np.float64])
def test_float32(steps, trained_on):
    model = make_pipeline(*steps, lm.Ridge()).fit(X.astype(trained_on), SCORE.astype(trained_on))
    assert_exact(model, ROWS.astype(np.float32), BACKGROUND.astype(np.float32), atol=1e-5)
    assert_exact(model, atol=1e-5)


def test_float16():
    rows = X.astype(np.float16)
    model = lm.LinearRegression()
    assert_exact(model.fit(rows, SCORE), rows[:3], rows[3:10], atol=1e-2)


@pytest.mark.parametrize(
    "steps",
    [
        [decomposition.PCA(2)],
        [pre.PowerTransformer(), decomposition.PCA(3, whiten=True), pre.MinMaxScaler()],
        [pre.SplineTransformer(sparse_output=True), decomposition.TruncatedSVD(5)],
        [decomposition.PCA(), SelectKBest(f_regression, k=2), pre.RobustScaler()],
        [decomposition.IncrementalPCA(3), decomposition.FactorAnalysis(2)],
        [decomposition.FastICA(3, random_state=0), pre.MaxAbsScaler()],
        [decomposition.SparsePCA(2, max_iter=3, random_state=0)],
        [SparseRandomProjection(3, random_state=0), pre.StandardScaler(with_std=False)],
        [LinearDiscriminantAnalysis()],
        [FeatureAgglomeration(2)],
        [NeighborhoodComponentsAnalysis(2, max_iter=2)],
        [
            ColumnTransformer(
                [
                    ("pca", make_pipeline(pre.StandardScaler(), decomposition.PCA(2)), [3, 0, 1]),
                    ("bins", pre.KBinsDiscretizer(3, strategy="uniform"), [2, 0]),
                ],
                transformer_weights={"pca": -2},
            ),
            pre.StandardScaler(with_mean=False),
        ],
        [
            pre.QuantileTransformer(n_quantiles=9),
            FeatureUnion([("pca", decomposition.PCA(2)), ("same", "passthrough")]),
            make_column_transformer((decomposition.PCA(1), [0, 3]), remainder="passthrough"),
        ],
    ],
    ids=lambda steps: "-".join(map(name, steps)),
)
def test_affine_steps_are_folded_in(steps):
    assert_exact(make_pipeline(*steps, lm.LogisticRegression()).fit(X, THREE))


def test_affine_steps_between_frames():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(pre.StandardScaler(), decomposition.PCA(3, whiten=True), lm.Ridge())
    assert_exact(model.set_output(transform="pandas").fit(frame, SCORE), frame[:3], frame[3:10])


class Clipped(lm.Ridge):
    def predict(self, X):
        return np.minimum(super().predict(X), 1e6)


@pytest.mark.parametrize(
    "model, y, cause",
    [
        (DecisionTreeRegressor(), SCORE, "DecisionTreeRegressor is not a linear model"),
        (GaussianNB(), TWO, "GaussianNB is not a linear model"),
        (svm.SVC(), TWO, "kernel='rbf'"),
        (Clipped(), SCORE, "Clipped has coef_"),
        (TransformedTargetRegressor(func=np.log, inverse_func=np.exp), COUNTS, "not additive"),
        (MultiOutputRegressor(svm.SVR()), BOTH, "In this MultiOutputRegressor: SVR"),
        (make_pipeline(pre.Normalizer(), lm.Ridge()), SCORE, "Normalizer mixes"),
        (make_pipeline(pre.Normalizer(), decomposition.PCA(), lm.Ridge()), SCORE, "Normalizer"),
        (
            make_pipeline(decomposition.PCA(), pre.Binarizer(), lm.Ridge()),
            SCORE,
            "(?s)PCA.*Binarizer",
        ),
        (make_pipeline(decomposition.PCA(), pre.MinMaxScaler(clip=True), lm.Ridge()), SCORE, "PCA"),
    ],
    ids=name,
)
def test_unsupported_models_name_the_cause_and_the_fix(model, y, cause):
    with pytest.raises(UnsupportedModelError, match=cause) as error:
        LinearShapley(model, mixed_columns="raise").fit(X, y)
    assert "KernelShapley" in str(error.value)


def test_a_function_is_refused():
    with pytest.raises(UnsupportedModelError, match="KernelShapley"):
        LinearShapley(lambda rows: rows.sum(axis=1)).fit(X)


def test_a_model_that_departs_from_its_coefficients_is_caught(monkeypatch):
    model, predict = lm.Ridge().fit(X, SCORE), lm.Ridge.predict
    monkeypatch.setattr(lm.Ridge, "predict", lambda self, X: np.minimum(predict(self, X), 20))
    explainer = LinearShapley(model).fit(X)
    with pytest.raises(ValueError, match="does not match the model's own output"):
        explainer.explain(100 * X)
    with pytest.raises(ValueError, match="does not match the model's own output"):
        LinearShapley(model).fit(100 * X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("bad, word", [(np.nan, "NaN"), (np.inf, "infinity")])
def test_one_bad_cell_among_many_rows_raises_as_the_model_does(bad, word, container):
    model, many = linear_model([1, 0, 2, 3]), np.tile(X, (50, 1))
    many[1501, 1] = bad
    with pytest.raises(ValueError, match=f"Input X contains {word}"):
        LinearShapley(model).fit(container(X)).explain(container(many))
    with pytest.raises(ValueError, match=f"Input X contains {word}"):
        LinearShapley(model).fit(container(many))


def test_batches_threads_and_pickles_agree():
    gaps = np.where(X > 3, np.nan, X)
    model = make_pipeline(SimpleImputer(add_indicator=True), decomposition.PCA(3), lm.Ridge())
    explainer = LinearShapley(model).fit(gaps, BOTH)
    values = explainer.transform(gaps)
    assert_allclose(explainer.transform(gaps[7:8]), values[7:8], atol=1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).transform(gaps), values)
    assert_allclose(explainer.set_params(n_jobs=2).transform(gaps), values, atol=1e-12)
