"""ProductKernelShapley against enumeration of the model's own output."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, ensemble, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import (
    RBF,
    DotProduct,
    ExpSineSquared,
    Matern,
    RationalQuadratic,
    WhiteKernel,
)
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    SAGE,
    AutoShapley,
    ExactShapley,
    ProductKernelShapley,
    ShapleySelector,
    UnsupportedModelError,
    attribution_stability,
)
from skshapley.kernel_machines import reader
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables

pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter")

RNG = np.random.default_rng(0)
X = RNG.gamma(2, size=(90, 5)) / 2
Y = np.sin(X[:, 0] * X[:, 1]) + X[:, 2] * X[:, 3] / 2
TWO, FOUR = np.median(Y) < Y, np.digitize(Y, np.quantile(Y, [0.25, 0.5, 0.75]))
BOTH = np.column_stack([Y, X[:, 4] ** 2])
ROWS, BACKGROUND = np.vstack([X[:2], X[2] + 0.3]), X[3:23]
SCALES = [1.0, 2.0, 0.7, 3.0, 50.0]


def process(kernel, **options):
    return GaussianProcessRegressor(kernel, alpha=0.01, optimizer=None, **options)


def raw(model):
    return getattr(model, "decision_function", model.predict)


def wide(d, model=None, n_rows=200):
    """A model of correlated columns that all interact, and its table."""
    rng = np.random.default_rng(d)
    table = (
        rng.normal(size=(n_rows, d)) + rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, d)) / 2
    )
    target = np.sin(table[:, :4].sum(axis=1)) + table[:, 4] * table[:, 5]
    model = svm.SVR(C=10) if model is None else model
    return model.fit(table, target > 0 if isinstance(model, svm.SVC) else target), table


EXACT = [
    (svm.SVC(C=10), TWO),
    (svm.NuSVC(gamma="auto"), TWO),
    (svm.SVC(decision_function_shape="ovo"), FOUR),
    (svm.SVR(gamma=300.0), Y),  # most factors underflow
    (svm.NuSVR(), Y),
    (svm.OneClassSVM(), None),
    (KernelRidge(kernel="rbf"), BOTH),
    (KernelRidge(kernel="laplacian", gamma=0.4), Y),
    (KernelRidge(kernel="chi2", gamma=0.5), Y),
    (KernelRidge(kernel=2 * RBF(SCALES)), Y),
    (process(RBF(SCALES) + WhiteKernel(0.1), normalize_y=True), BOTH),
    (process(3 * RBF(2.0) * RBF(SCALES) + 0.5 * Matern(0.6, nu=np.inf) + 2), Y),
    (process((RBF(3.0) + 1) ** 2), Y),
    (process(2 * (RBF() + DotProduct(0.5)), normalize_y=True), BOTH),
    (process(DotProduct() + WhiteKernel()), Y),
    (make_pipeline(StandardScaler(), Nystroem(n_components=20), LogisticRegression()), FOUR),
    (make_pipeline(Nystroem("laplacian", n_components=20, gamma=0.3), Ridge()), Y),
    (make_pipeline(Nystroem("chi2", n_components=20), svm.LinearSVC()), TWO),
    (make_pipeline(Nystroem(kernel_params={"gamma": 0.7}, n_components=9), Ridge()), Y),
    (
        make_pipeline(Nystroem(n_components=9), StandardScaler(), Ridge()).set_output(
            transform="pandas"
        ),
        Y,
    ),
    (OneVsRestClassifier(svm.SVC()), FOUR),
    (MultiOutputRegressor(svm.SVR()), BOTH),
    (ensemble.BaggingRegressor(svm.SVR(), n_estimators=3, max_features=3), Y),
    (TransformedTargetRegressor(svm.SVR(), transformer=StandardScaler()), Y),
    (
        ensemble.VotingRegressor(
            [("a", svm.SVR()), ("b", Ridge()), ("c", DecisionTreeRegressor())]
        ),
        Y,
    ),
    (ensemble.StackingRegressor([("a", svm.SVR()), ("b", KernelRidge(kernel="poly"))]), Y),
]


@pytest.mark.parametrize("n_references", [1, 20], ids=["quadrature", "table"])
@pytest.mark.parametrize("model, y", EXACT, ids=lambda m: type(m).__name__)
def test_few_players_are_exact_and_chosen_unasked(model, y, n_references):
    model, background = clone(model).fit(X, y), BACKGROUND[:n_references]
    weights = np.arange(1.0, n_references + 1)
    explainer = AutoShapley(model).fit(background, sample_weight=weights)
    found = explainer.explain(ROWS)
    assert type(explainer.explainer_) is ProductKernelShapley
    assert_allclose(
        found.values, marginal_shapley(raw(model), ROWS, background, weights), atol=1e-9
    )
    assert_allclose(found.predictions, raw(model)(ROWS), atol=1e-9)
    assert not found.std_errors.any()


def test_the_latent_mean_of_a_classifying_process_is_its_raw_score():
    model = GaussianProcessClassifier(4 * RBF(SCALES), optimizer=None).fit(X, TWO)
    inner = model.base_estimator_

    def latent(rows):
        return model.kernel_(rows, X) @ (inner.y_train_ - inner.pi_)

    found = ProductKernelShapley(model).fit(BACKGROUND).explain(ROWS)
    assert_allclose(found.values, marginal_shapley(latent, ROWS, BACKGROUND), atol=1e-12)
    assert_array_equal(found.predictions > 0, model.predict(ROWS))
    assert AutoShapley(model).fit(BACKGROUND).explain(ROWS).response == "probability"


@pytest.mark.parametrize(
    "kernel",
    [
        Matern(2.0, nu=0.5),
        Matern(SCALES, nu=1.5) + WhiteKernel(),
        5 * Matern(30.0, nu=2.5),
        RationalQuadratic(1.0, 0.3) * RBF(SCALES),
        Matern(2.0) * RationalQuadratic() + RBF(),
    ],
    ids=str,
)
def test_a_mixture_is_close_and_does_not_claim_to_be_exact(kernel):
    model, rows = process(kernel).fit(X, Y), np.vstack([ROWS, 30 * X[:1]])
    truth = marginal_shapley(model.predict, rows, BACKGROUND)
    found = ProductKernelShapley(model).fit(BACKGROUND).explain(rows)
    errors = np.abs(found.values - truth)
    assert errors[:3].max() < 1e-4 * np.abs(truth).max()
    assert (found.std_errors > 0).all()
    assert (errors < 1.96 * found.std_errors).mean() >= 0.92
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(rows), atol=1e-10)


def test_a_mixture_follows_tol_as_far_as_it_can():
    model = process(Matern(2.0, nu=2.5)).fit(X, Y)
    found = ProductKernelShapley(model, tol=1e-9).fit(BACKGROUND).explain(ROWS)
    assert_allclose(found.values, marginal_shapley(model.predict, ROWS, BACKGROUND), atol=1e-9)
    with pytest.warns(ConvergenceWarning):
        ProductKernelShapley(model, tol=1e-20).fit(BACKGROUND).explain(ROWS)


def test_quadrature_and_sampled_tables_agree_with_enumeration():
    model, table = wide(14, KernelRidge(kernel="rbf"), n_rows=40)
    rows, background = table[:2], table[2:22]
    truth = marginal_shapley(model.predict, rows, background)
    exact = ProductKernelShapley(model).fit(background).explain(rows)
    assert_allclose(exact.values, truth, atol=1e-12)
    assert not exact.std_errors.any()
    listed = ProductKernelShapley(model, budget=2**14).fit(background).explain(rows)
    assert_allclose(listed.values, truth, atol=1e-12)
    sampled = ProductKernelShapley(model, budget=128, random_state=0).fit(background).explain(rows)
    assert 0 < np.abs(sampled.values - truth).max() < 4 * sampled.std_errors.max() < 0.01


@pytest.mark.parametrize("d, gamma", [(24, "scale"), (24, 0.2), (60, "scale")])
def test_many_players_have_small_errors_and_intervals_that_cover(d, gamma):
    model, table = wide(d, svm.SVR(C=10, gamma=gamma), n_rows=300)
    rows = table[:20]
    truth = ProductKernelShapley(model, tol=1e-13).fit(table).explain(rows).values
    for options, most in [({}, 1e-2), ({"budget": 8 * d}, 0.1), ({"tol": 1e-6}, 1e-5)]:
        found = ProductKernelShapley(model, random_state=0, **options).fit(table).explain(rows)
        errors = np.abs(found.values - truth)
        assert np.linalg.norm(errors) < most * np.linalg.norm(truth)
        assert (errors <= 1.96 * found.std_errors + 1e-13).mean() >= 0.92
        assert found.std_errors.max() <= options.get("tol", np.inf)
        assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(rows))


def test_rows_that_a_table_leaves_above_tol_go_on_to_quadrature():
    model, table = wide(24)
    loose = ProductKernelShapley(model, budget=200, random_state=0).fit(table)
    worst = loose.explain(table[:10]).std_errors.max(axis=1)
    found = loose.set_params(tol=np.median(worst)).fit(table).explain(table[:10])
    kept = worst <= np.median(worst)
    assert_allclose(found.std_errors.max(axis=1)[kept], worst[kept])
    assert (found.std_errors.max(axis=1)[~kept] < worst[~kept] / 10).all()


@pytest.mark.parametrize("options", [{"budget": 200}, {"tol": 1e-5}, {"response": "probability"}])
def test_a_row_depends_on_neither_its_batch_nor_the_workers_nor_a_pickle(options):
    model, table = wide(24, svm.SVC(probability=True, random_state=0), n_rows=100)
    explainer = ProductKernelShapley(model, random_state=0, **options).fit(table)
    together = explainer.explain(table[:5]).values
    assert_allclose(explainer.explain(table[3:4]).values[0], together[3], atol=1e-12)
    loaded = pickle.loads(pickle.dumps(explainer.set_params(n_jobs=2)))
    assert_allclose(loaded.explain(table[:5]).values, together, atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"budget": 100}])
def test_axioms_on_random_machines(seed, options):
    """A column like the whole background gets 0, and twins get the same within their errors."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(50, rng.integers(3, 25)))
    table[:, 1] = table[:, 0]
    model = KernelRidge(kernel="rbf").fit(table, rng.normal(size=50))
    table[:, 2] = 0.5
    found = ProductKernelShapley(model, random_state=seed, **options).fit(table).explain(table[:6])
    assert not found.values[:, 2].any()
    assert not found.std_errors[:, 2].any()
    slack = 5 * found.std_errors[:, :2].sum(axis=1) + 1e-12
    assert (np.abs(found.values[:, 0] - found.values[:, 1]) <= slack).all()
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(table[:6]))


@pytest.mark.parametrize("threshold", [0, 1], ids=["dense", "sparse"])
def test_encoded_columns_and_groups_play_as_one(threshold):
    frame = pd.DataFrame(X[:, :4], columns=list("abcd")).assign(kind=np.array(list("wxyz"))[FOUR])
    steps = make_column_transformer(
        (OneHotEncoder(), ["kind"]), (StandardScaler(), list("dab")), sparse_threshold=threshold
    )
    model = make_pipeline(steps, svm.SVC()).fit(frame, TWO)
    explainer = ProductKernelShapley(model, feature_groups={"ad": ["a", "d"]}).fit(frame[:20])
    groups = [[0, 3], [1], [2], [4]]
    truth = marginal_shapley(model.decision_function, frame[20:22], frame[:20], groups=groups)
    assert_allclose(explainer.explain(frame[20:22]).values, truth, atol=1e-12)


def test_columns_that_a_selector_drops_are_no_players():
    table = RNG.normal(size=(30, 3000))
    model = make_pipeline(StandardScaler(), SelectKBest(k=10), svm.SVC())
    kept = model.fit(table, table[:, 0] > 0)[1].get_support()
    found, ready = AutoShapley(model).fit(table).explain(table[:1]), model[:-1].transform(table)
    truth = marginal_shapley(model[-1].decision_function, ready[:1], ready)
    assert_allclose(found.values[:, kept], truth, atol=1e-12)
    assert not found.values[:, ~kept].any()
    assert not found.std_errors.any()


@pytest.mark.parametrize("convert", [sparse.csr_matrix, np.float32, lambda a: a + 1e4])
@pytest.mark.parametrize("model", [svm.SVR(), KernelRidge(kernel="rbf")], ids=str)
def test_sparse_single_precision_and_offset_input(model, convert):
    model = clone(model).fit(convert(X), Y)
    dense = [np.asarray(sparse.csr_matrix(convert(a)).toarray()) for a in (ROWS, BACKGROUND)]
    found = ProductKernelShapley(model).fit(convert(BACKGROUND)).explain(convert(ROWS))
    assert_allclose(found.values, marginal_shapley(model.predict, *dense), atol=1e-5)


HEADS = [
    (svm.SVC(probability=True), TWO, "probability"),
    (svm.NuSVC(probability=True), FOUR, "probability"),
    (svm.SVC(probability=True, decision_function_shape="ovo"), FOUR % 3, "probability"),
    (svm.SVC(kernel="linear", probability=True), FOUR, "probability"),
    (svm.SVC(kernel="poly", probability=True), TWO, "probability"),
    (svm.SVC(), FOUR, "auto"),
    (svm.SVC(), FOUR % 3, "auto"),
    (CalibratedClassifierCV(svm.SVC(), cv=2), TWO, "probability"),
    (CalibratedClassifierCV(svm.SVC(), method="isotonic", ensemble=False), FOUR, "probability"),
    (make_pipeline(Nystroem(n_components=20), LogisticRegression()), FOUR, "probability"),
    (
        TransformedTargetRegressor(process(Matern()), func=np.log, inverse_func=np.exp),
        Y + 2,
        "auto",
    ),
]


@pytest.mark.parametrize("model, y, response", HEADS, ids=lambda m: type(m).__name__)
def test_heads_are_read(model, y, response):
    model = clone(model).fit(X, y)
    explainer = AutoShapley(model, response=response).fit(BACKGROUND)
    assert hasattr(explainer, "column_map_")
    truth = marginal_shapley(
        model.predict_proba if response != "auto" else raw(model), ROWS, BACKGROUND
    )
    truth = truth[..., 1] if y is TWO else truth
    assert_allclose(explainer.explain(ROWS).values, truth, atol=1e-9)


def test_sampled_probabilities_cover():
    table, labels = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), svm.SVC(probability=True, random_state=0))
    model.fit(table := table[::4, :11], labels[::4])
    explainer = ProductKernelShapley(model, response="probability", random_state=0)
    found = explainer.fit(table).explain(table[:30])
    truth = explainer.set_params(budget=10**6).fit(table).explain(table[:30])
    assert not truth.std_errors.any()
    assert np.linalg.norm(found.values - truth.values) < 0.03 * np.linalg.norm(truth.values)
    assert (np.abs(found.values - truth.values) < 1.96 * found.std_errors).mean() >= 0.92


@pytest.mark.parametrize("n_references", [1, 20])
def test_interactions_and_losses_of_few_players(n_references):
    model, background = svm.SVC(probability=True).fit(X, TWO), BACKGROUND[:n_references]
    ours, called = (
        kind(model, response="raw").fit(background) for kind in (AutoShapley, ExactShapley)
    )
    tables = marginal_tables(model.decision_function, ROWS, background)
    truth = [interactions_of_table(table) for table in tables]
    assert_allclose(ours.explain_interactions(ROWS).values, truth, atol=1e-12)
    losses, expected = (each.explain_loss(ROWS, TWO[:3]) for each in (ours, called))
    assert_allclose(losses.values, expected.values, atol=1e-10)
    chances = model.predict_proba(ROWS)[range(3), TWO[:3].astype(int)]
    assert_allclose(losses.predictions, -np.log(chances))


def test_interactions_and_losses_of_many_players_are_sampled():
    model, table = wide(14, KernelRidge(kernel="rbf"), n_rows=40)
    explainer = AutoShapley(model, random_state=0).fit(table[2:10])
    truth = interactions_of_table(next(marginal_tables(model.predict, table[:1], table[2:10])))
    found = explainer.explain_interactions(table[:1])
    assert (np.abs(found.values[0] - truth) <= 5 * found.std_errors[0] + 1e-9).all()
    losses = explainer.explain_loss(table[:2], [0.0, 0.0])
    assert_allclose(losses.base_values + losses.values.sum(axis=1), model.predict(table[:2]) ** 2)


def test_selectors_and_studies_take_it():
    table = RNG.normal(size=(200, 6))
    target = np.sin(table[:, 0]) + table[:, 1]
    explainer = ProductKernelShapley(svm.SVR(), random_state=0)
    assert ShapleySelector(explainer).fit(table, target).get_support()[:2].all()
    sage = SAGE(svm.SVR(), random_state=0).fit(table, target)
    assert set(np.argsort(sage.importances_)[-2:]) == {0, 1}
    study = attribution_stability(explainer, table, target, cv=3)
    assert set(study.summary().index[:2]) == {"x0", "x1"}


@pytest.mark.parametrize(
    "model, cause",
    [
        (svm.SVR(kernel="sigmoid"), "sigmoid"),
        (process(RBF() * DotProduct()), "DotProduct"),
        (process(ExpSineSquared(9.0, 90.0) + WhiteKernel()), "ExpSineSquared"),
        (make_pipeline(Nystroem("cosine", n_components=5), Ridge()), "Ridge"),
    ],
)
def test_what_is_not_covered_is_refused_or_called(model, cause):
    model = clone(model).fit(X, Y)
    with pytest.raises(UnsupportedModelError, match=cause):
        ProductKernelShapley(model).fit(BACKGROUND)
    found = AutoShapley(model).fit(BACKGROUND).explain(ROWS)
    assert_allclose(found.values, marginal_shapley(model.predict, ROWS, BACKGROUND), atol=1e-8)


def test_a_model_that_differs_from_its_reading_is_refused():
    model = svm.SVR().fit(X, Y)
    model.dual_coef_ = 1.001 * model.dual_coef_  # libsvm uses its private copy
    with pytest.raises(UnsupportedModelError, match="does not match"):
        ProductKernelShapley(model).fit(BACKGROUND)


def test_bad_input_is_named():
    model, table = wide(24)
    with pytest.raises(ValueError, match="budget=20 is too small"):
        ProductKernelShapley(model, budget=20).fit(table)
    rows = np.tile(table, (4, 1))
    rows[401, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ProductKernelShapley(model).fit(table).explain(rows)


def test_what_cannot_fit_is_refused_before_it_is_allocated(monkeypatch):
    model = svm.SVR().fit(X, Y)
    monkeypatch.setattr(reader, "MAX_CELLS", 1000)
    with pytest.raises(UnsupportedModelError, match="900 background rows of 5 columns"):
        ProductKernelShapley(model).fit(np.tile(X, (10, 1)))
    text = sparse.random(20, 5000, density=0.01, format="csr", random_state=0)
    with pytest.raises(UnsupportedModelError, match="5,000 sparse columns"):
        ProductKernelShapley(svm.SVR().fit(text, Y[:20])).fit(text)


@pytest.mark.parametrize("options", [{}, {"tol": 1e-9}])
def test_memory_does_not_grow_with_centres_times_background(options):
    model, table = wide(16, KernelRidge(kernel="rbf"), n_rows=500)
    explainer = ProductKernelShapley(model, **options)
    explainer.fit(table).explain(table[:1])  # compiles
    background = RNG.normal(size=(10_000, 16))
    tracemalloc.start()
    explainer.fit(background).explain(table[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 500 * 10_000 / 2


def test_a_budget_that_reaches_every_reference_leaves_only_the_orders_to_chance():
    """One order and its reverse are exact if players interact in twos, so a census is too."""
    rng = np.random.default_rng(0)
    table, weights = rng.normal(size=(40, 24)), rng.uniform(1, 3, 40)
    square = {"func": np.sqrt, "inverse_func": np.square, "check_inverse": False}
    model = TransformedTargetRegressor(Ridge(), **square).fit(table, (table[:, 0] + 9) ** 2)
    found = AutoShapley(model).fit(table, sample_weight=weights).explain(table[:1])
    scores = model.regressor_.predict(table)
    gains = model.regressor_.coef_ * (table[0] - table) * (scores[0] + scores)[:, None]
    assert_allclose(found.values[0], np.average(gains, axis=0, weights=weights), atol=1e-9)
