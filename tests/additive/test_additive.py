"""Each additive model against enumeration of its own output."""

import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes as nb
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from skshapley import (
    SAGE,
    AdditiveShapley,
    AutoShapley,
    ExactShapley,
    ShapleySelector,
    UnsupportedModelError,
    cross_val_explain,
)
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.gamma(2, size=(150, 4)) @ RNG.random((4, 4)) / 2, columns=list("abcd"))
X["kind"] = RNG.choice(list("uvw"), len(X))
SCORE = np.sin(X.a * X.b) + X.c * (X.kind == "u") + X.d
TWO, THREE = (pd.qcut(SCORE, n, labels=False) for n in (2, 3))
ROWS, BACKGROUND, WEIGHTS = X[:3], X[3:15], RNG.random(12)
GROUPS = [[0, 2], [1], [3], [4]]


def encoded(*steps, encoder=None, numbers="passthrough", **options):
    columns = make_column_transformer(
        (encoder or OneHotEncoder(drop="first"), ["kind"]), remainder=numbers, **options
    )
    return make_pipeline(columns, *steps)


def boosted(kind, **options):
    glassbox = pytest.importorskip("interpret.glassbox")
    return getattr(glassbox, f"ExplainableBoosting{kind}")(
        outer_bags=1, max_rounds=30, n_jobs=1, max_bins=32, max_interaction_bins=8, **options
    )


MODELS = {
    "QDA": lambda: encoded(QDA(reg_param=0.1)),
    "Gaussian": lambda: encoded(nb.GaussianNB(var_smoothing=1e-3)),
    "multinomial": lambda: encoded(nb.MultinomialNB(), sparse_threshold=1),
    "complement": lambda: encoded(nb.ComplementNB(norm=True)),
    "Bernoulli": lambda: encoded(nb.BernoulliNB(binarize=0.9)),
    "categorical": lambda: encoded(nb.CategoricalNB(), encoder=OrdinalEncoder()),
    "cubic": lambda: encoded(svm.SVC(kernel="poly", coef0=1, decision_function_shape="ovo")),
    "quadratic": lambda: encoded(svm.NuSVC(kernel="poly", degree=2, decision_function_shape="ovo")),
    "PCA, QDA": lambda: encoded(StandardScaler(), PCA(3, whiten=True), QDA()),
    "PCA, Gaussian": lambda: encoded(nb.GaussianNB(), numbers=PCA(2)),
    "tables": lambda: boosted("Classifier", interactions=[(0, 1), (4, 2), (0, 2), (3, 0, 2)]),
}
OTHERS = {
    "SVR": lambda: encoded(svm.SVR(kernel="poly"), sparse_threshold=1),
    "NuSVR": lambda: encoded(svm.NuSVR(kernel="poly", degree=1)),
    "one class": lambda: encoded(StandardScaler(), svm.OneClassSVM(kernel="poly", coef0=-1)),
    "ridge": lambda: encoded(PCA(4), KernelRidge(kernel="polynomial")),
    "boosted": lambda: boosted("Regressor", interactions=3),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:interpret")


@cache
def trained(name, n_classes=2):
    if name in OTHERS:
        return OTHERS[name]().fit(X, SCORE)
    return MODELS[name]().fit(X, TWO if n_classes == 2 else THREE)


def raw_score(model, rows):
    if not hasattr(model, "predict_joint_log_proba") and hasattr(model, "steps"):
        return raw_score(model[-1], model[:-1].transform(rows))
    if not hasattr(model, "predict_joint_log_proba"):
        return getattr(model, "decision_function", model.predict)(rows)
    joint = model.predict_joint_log_proba(rows)
    return joint @ [-1, 1] if joint.shape[1] == 2 else joint


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["columns", "groups"])
@pytest.mark.parametrize(
    "name, n_classes", [(name, n) for name in MODELS for n in (2, 3)] + [(n, 0) for n in OTHERS]
)
def test_values_and_interactions_match_enumeration(name, n_classes, groups):
    model = trained(name, n_classes)
    explainer = AutoShapley(model, feature_groups=groups and {"ac": ["a", "c"]})
    found = explainer.fit(BACKGROUND, sample_weight=WEIGHTS).explain(ROWS)
    assert isinstance(explainer.explainer_, AdditiveShapley)
    tables = marginal_tables(partial(raw_score, model), ROWS, BACKGROUND, WEIGHTS, groups)
    pairs = np.array([interactions_of_table(table) for table in tables])
    assert_allclose(found.values, pairs.sum(axis=2), atol=1e-10)
    assert_array_equal(found.std_errors, 0)
    assert_allclose(explainer.explain_interactions(ROWS).values, pairs, atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_probabilities_of_few_features_are_exact(name, n_classes):
    model = trained(name, n_classes)
    if not hasattr(model, "predict_proba"):
        model = CalibratedClassifierCV(MODELS[name](), cv=2)
        model.estimator[-1].set_params(decision_function_shape="ovr")
        model.fit(X, TWO if n_classes == 2 else THREE)
    found = AdditiveShapley(model, response="probability").fit(BACKGROUND).explain(ROWS)
    truth = marginal_shapley(model.predict_proba, ROWS, BACKGROUND)
    assert_allclose(found.values, truth[..., 1] if n_classes == 2 else truth, atol=1e-10)


@pytest.mark.parametrize("budget", [128, 4 * len(X)], ids=["sample", "census"])
@pytest.mark.parametrize("name", ["QDA", "Gaussian", "tables"])
def test_sampled_probabilities_are_covered_by_their_intervals(name, budget):
    model, rows = trained(name), X[:30]
    truth = ExactShapley(model).fit(X).explain(rows).values
    sampler = AdditiveShapley(model, response="probability", budget=budget, random_state=0)
    found = sampler.fit(X).explain(rows)
    assert found.std_errors.min() > 0
    assert (np.abs(found.values - truth) <= 1.96 * found.std_errors).mean() > 0.9
    assert np.linalg.norm(found.values - truth) < 19 / budget * np.linalg.norm(truth)


def test_likelihoods_of_a_billion_do_not_swamp_sampled_probabilities():
    data = np.c_[X[list("abcd")], np.eye(len(X))[:, :4]]  # flags that two of three classes lack
    model = nb.GaussianNB().fit(data, THREE)
    truth = ExactShapley(model).fit(data).explain(data[10:13]).values
    for seed in range(4):
        sampler = AdditiveShapley(model, response="probability", budget=128, random_state=seed)
        found = sampler.fit(data).explain(data[10:13])
        assert np.abs(found.values - truth).max() < 0.1
        assert found.std_errors.max() < 0.1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from([2, 3]))
def test_axioms(seed, degree):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(30, 6))
    data[:, 1], data[:, 5] = data[:, 0], 0  # two columns alike, and one that is never read
    ridge = partial(KernelRidge, kernel="poly", degree=degree, coef0=rng.normal() ** 2)
    rows, targets = np.c_[data[:4, :5], rng.normal(size=4)], rng.normal(size=(30, 2))
    model = ridge().fit(data, np.c_[targets, targets.sum(axis=1)])
    found = AdditiveShapley(model).fit(data).explain(rows)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(rows), atol=1e-9)
    assert_allclose(found.values[:, 0], found.values[:, 1], atol=1e-9)
    assert_array_equal(found.values[:, 5], 0)
    assert_allclose(found.values[..., :2].sum(axis=2), found.values[..., 2], atol=1e-9)


@pytest.mark.parametrize("final", [QDA(), nb.GaussianNB()], ids=repr)
def test_a_large_offset_costs_no_digits(final):
    near = X[list("abcd")].round(1).to_numpy() * 10
    values = [
        AdditiveShapley(final).fit(near + offset, TWO).transform(near[:5] + offset)
        for offset in (0, 1e7)
    ]
    assert_allclose(*values, atol=1e-7)


def test_single_precision_is_read():
    single = X[list("abcd")].astype(np.float32)
    for final in QDA(), nb.GaussianNB(), KernelRidge(kernel="poly"), svm.SVC(kernel="poly"):
        model = final.fit(single, TWO)
        values = AdditiveShapley(model).fit(single[3:15]).transform(single[:3])
        truth = marginal_shapley(partial(raw_score, model), single[:3], single[3:15])
        assert_allclose(values, truth, atol=1e-4 * np.abs(truth).max())


def test_a_column_that_was_constant_in_training_cancels_between_classes():
    data = X[list("abcd")].assign(d=0.0)
    values = AdditiveShapley(nb.GaussianNB()).fit(data, TWO).transform(data[:5].assign(d=40.0))
    assert_array_equal(values[:, 3], 0)


def test_one_against_the_rest_has_each_members_log_odds():
    model = encoded(OneVsRestClassifier(nb.MultinomialNB())).fit(X, THREE)
    found, cells = AutoShapley(model).fit(BACKGROUND).explain(ROWS), model[0].transform(ROWS)
    assert_allclose(found.predictions.T, [raw_score(own, cells) for own in model[1].estimators_])


def test_counts_stay_sparse():
    words = sparse.random_array((2000, 100_000), density=1e-4, format="csr", random_state=0)
    model = nb.BernoulliNB().fit(words, np.arange(2000) % 2)
    found = AdditiveShapley(model).fit(words).explain(words[:2])
    assert_allclose(found.predictions, raw_score(model, words[:2]))


def test_tables_follow_gaps_unseen_labels_moved_columns_and_a_log_link():
    data = X.assign(a=X.a.where(X.b < 2), kind=X.kind.where(X.d < 2))
    model = boosted("Regressor", objective="poisson_deviance", interactions=[(0, 4), (1, 2)])
    model.fit(data, np.abs(SCORE))
    background, rows = data[3:30], data[:3].assign(kind=["new", "u", np.nan], a=[1, np.nan, 99])
    for response, link in ("raw", np.log), ("predict", np.asarray):
        truth = marginal_shapley(lambda X, link=link: link(model.predict(X)), rows, background)
        found = AdditiveShapley(model, response=response).fit(background).explain(rows)
        assert_allclose(found.values, truth, atol=1e-10)
    moved = make_pipeline(FunctionTransformer(lambda X: X.iloc[:, ::-1]), model)
    found = AdditiveShapley(moved, response="predict").fit(background).explain(rows)
    assert_allclose(found.values, truth, atol=1e-10)


def test_a_vote_with_trees_and_a_linear_model():
    members = [nb.GaussianNB(), QDA(reg_param=0.1), LogisticRegression(), RandomForestClassifier(3)]
    vote = VotingClassifier(list(zip("nqlf", members, strict=True)), voting="soft")
    model = encoded(vote).fit(X, THREE)
    explainer = AutoShapley(model).fit(BACKGROUND)
    assert isinstance(explainer.explainer_, AdditiveShapley)
    truth = marginal_shapley(model.predict_proba, ROWS, BACKGROUND)
    assert_allclose(explainer.explain(ROWS).values, truth, atol=1e-7)
    with pytest.raises(UnsupportedModelError, match="no single score"):
        AdditiveShapley(model, response="raw").fit(BACKGROUND)


@pytest.mark.parametrize("name", ["QDA", "multinomial", "tables"])
def test_losses_pickles_studies_and_selectors_work(name):
    model = trained(name)
    explainer = pickle.loads(pickle.dumps(AdditiveShapley(model).fit(BACKGROUND)))
    called = ExactShapley(model, response="raw").fit(BACKGROUND)
    for average in ("prediction", "loss"):
        ours, truth = (e.explain_loss(ROWS, TWO[:3], average=average) for e in (explainer, called))
        assert_allclose(ours.values, truth.values, atol=1e-9)
    untrained = AdditiveShapley(MODELS[name](), random_state=0)
    held_out = cross_val_explain(untrained, X, TWO, cv=2)
    assert np.corrcoef(held_out.predictions, SCORE)[0, 1] > 0.2
    assert SAGE(model, random_state=0).fit(X, TWO).importances_.sum() > 0
    assert len(ShapleySelector(untrained, max_features=2, cv=2).fit(X, TWO).get_support(True)) <= 2


class Doubled(nb.GaussianNB):
    def _joint_log_likelihood(self, X):
        return super()._joint_log_likelihood(X) * (1 + (np.asarray(X)[:, :1] > 9))


@pytest.mark.parametrize(
    "model", [svm.SVC(kernel="poly", degree=4), Doubled(), nb.GaussianNB(priors=[0, 1])], ids=repr
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_what_is_not_covered_is_refused_and_then_called(model):
    data = X[list("abcd")]
    model.fit(data, TWO)
    with pytest.raises(UnsupportedModelError, match="KernelShapley"):
        AdditiveShapley(model).fit(data)
    assert isinstance(AutoShapley(model).fit(data[:9]).explainer_, ExactShapley)


def test_an_unseen_code_is_named():
    codes = pd.DataFrame({"size": [0, 1, 2, 1], "colour": [1, 0, 1, 0]})
    explainer = AdditiveShapley(nb.CategoricalNB()).fit(codes, [0, 1, 1, 0])
    with pytest.raises(ValueError, match="codes 0 to 1 in its column 'colour'"):
        explainer.explain(codes.assign(colour=2))


def test_a_form_too_wide_to_hold_is_refused():
    words = sparse.random_array((20, 20_000), density=1e-3, format="csr", random_state=0)
    with pytest.raises(UnsupportedModelError, match="the limit is"):
        AdditiveShapley(KernelRidge(kernel="poly")).fit(words, np.arange(20))
