"""Wrappers in any order, and what is explained inside them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA, SparsePCA
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingClassifier,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    AutoShapley,
    ExactShapley,
    LinearShapley,
    ShapleySelector,
    UnsupportedModelError,
)
from tests.column_map.cases import BACKGROUND, KINDS, ROWS, X, assert_exact, capped, y
from tests.oracles import marginal_shapley

TREE = DecisionTreeRegressor(max_depth=4, random_state=0)
BOOSTED = GradientBoostingClassifier(n_estimators=3, random_state=0)
TWO, GRADES = np.c_[y, X["age"]], pd.qcut(y, 3, labels=False)


def after_cap(*steps):
    return make_pipeline(FunctionTransformer(capped), *steps)


def scaled(model):
    return TransformedTargetRegressor(model, transformer=MinMaxScaler())


def searched(model):
    return GridSearchCV(model, {}, cv=2)


def voting(*models):
    return VotingRegressor([(str(i), m) for i, m in enumerate(models)], weights=[1, 3])


def stacked(*models, **options):
    return StackingRegressor([(str(i), m) for i, m in enumerate(models)], cv=2, **options)


TWO_COLUMNS = make_column_transformer((StandardScaler(), ["limit", "debt"]))
NESTED = {
    "scaled line": (scaled(make_pipeline(StandardScaler(), Ridge())), y),
    "outputs of scaled": (MultiOutputRegressor(scaled(after_cap(TREE))), TWO),
    "scaled outputs": (after_cap(scaled(MultiOutputRegressor(searched(TREE)))), TWO),
    "outputs of votes": (MultiOutputRegressor(voting(after_cap(TREE), Ridge())), TWO),
    "vote of stack": (voting(stacked(TREE, make_pipeline(TWO_COLUMNS, Ridge())), scaled(TREE)), y),
    "stack that passes": (searched(after_cap(stacked(TREE, Ridge(), passthrough=True))), y),
    "stack of folded": (stacked(after_cap(PCA(2), Ridge()), RFE(TREE)), y),
    "frozen": (FrozenEstimator(scaled(after_cap(RFECV(TREE, cv=2))).fit(X, y)), y),
    "bag of pipelines": (BaggingRegressor(make_pipeline(MinMaxScaler(), TREE), 2), y),
    "rest of eliminated": (OneVsRestClassifier(after_cap(RFE(BOOSTED))), GRADES),
    "rest of searched": (after_cap(OneVsRestClassifier(searched(LogisticRegression()))), GRADES),
    "threshold of search": (FixedThresholdClassifier(searched(after_cap(BOOSTED))), y > 4),
}


@pytest.mark.parametrize("name", NESTED)
def test_nested_wrappers_are_exact(name):
    model, target = NESTED[name]
    explainer = AutoShapley(model.fit(X, target)).fit(BACKGROUND)
    assert type(explainer.explainer_) in KINDS, explainer.reason_
    assert_exact(explainer, getattr(model, "decision_function", model.predict))


class LogTargetPipeline(Pipeline):
    def predict(self, X):
        return np.exp(super().predict(X))


def test_a_subclass_keeps_its_own_predict():
    pipe = LogTargetPipeline([("scale", StandardScaler()), ("fit", Ridge())]).fit(X, np.log(y))
    assert_exact(ExactShapley(pipe).fit(BACKGROUND), pipe.predict)
    with pytest.raises(UnsupportedModelError, match="LogTargetPipeline"):
        LinearShapley(pipe).fit(BACKGROUND)


def test_pairs_of_classes_keep_their_names_in_a_wrapper():
    model = RFE(SVC(kernel="linear", decision_function_shape="ovo")).fit(X, GRADES)
    found = LinearShapley(model).fit(X).explain(ROWS)
    assert found.output_names == ["0_vs_1", "0_vs_2", "1_vs_2"]


def test_cluster_numbers_are_names():
    model = KMeans(3, n_init=1, random_state=0).fit(X)
    assert_exact(ExactShapley(model).fit(BACKGROUND), lambda X: np.eye(3)[model.predict(X)])
    assert_exact(ExactShapley(model, target=1).fit(BACKGROUND), lambda X: model.predict(X) == 1)


def test_sparse_pca_of_float32_is_folded():
    data = X.astype(np.float32)
    pipe = make_pipeline(SparsePCA(2, max_iter=5, random_state=0), Ridge()).fit(data, y)
    expected = marginal_shapley(pipe.predict, data[100:103], data[:12])
    assert_allclose(
        LinearShapley(pipe).fit(data[:12]).transform(data[100:103]), expected, atol=1e-4
    )


def test_our_own_selector_is_a_step_like_any_other():
    selector = ShapleySelector(LinearShapley(Ridge()), max_features=2, cv=2)
    pipe = make_pipeline(selector, Ridge()).fit(X, y)
    explainer = LinearShapley(pipe).fit(BACKGROUND)
    assert_exact(explainer, pipe.predict)
    assert set(explainer.column_map_["how"]) == {"proved"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("learner", "task"),
    [("rf", "regression"), ("xgboost", "regression"), ("lgbm", "binary"), ("extra_tree", "binary")],
)
def test_automl_takes_the_frame_that_it_was_trained_on(learner, task):
    for library in ("lightgbm", "xgboost"):
        pytest.importorskip(library)
    model = pytest.importorskip("flaml").AutoML()
    data = X.assign(limit=np.where(X["limit"] > 3, "high", "low"))
    target = y if task == "regression" else (y > y.median()).astype(int)
    model.fit(data, target, task=task, estimator_list=[learner], max_iter=2, n_jobs=1, verbose=0)
    response = "predict" if task == "regression" else "probability"
    predict = model.predict if task == "regression" else lambda X: model.predict_proba(X)[:, 1]
    expected = marginal_shapley(predict, data[100:102], data[:12])
    auto = AutoShapley(model, response=response).fit(data[:12])
    assert type(auto.explainer_) in KINDS, auto.reason_
    for explainer in (auto, ExactShapley(model).fit(data[:12])):
        assert_allclose(explainer.transform(data[100:102]), expected, atol=1e-5)
