"""Exact explainers through real pipelines, against enumeration on the original columns."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skshapley
from skshapley.models.unsupported import UnsupportedModelError
from tests.oracles import marginal_shapley


def explainer_for(model, **params):
    is_linear = isinstance(model[-1], LogisticRegression | Ridge)
    kind = skshapley.LinearShapley if is_linear else skshapley.InterventionalTreeShapley
    return kind(model, **params)


def make_model(name):
    if name == "xgboost":
        return pytest.importorskip("xgboost").XGBClassifier(n_estimators=15, max_depth=4, n_jobs=1)
    return {
        "logistic": LogisticRegression(solver="newton-cg"),
        "tree": DecisionTreeClassifier(max_depth=8, random_state=0),
        "forest": RandomForestClassifier(5, max_depth=8, random_state=0),
        "boosting": GradientBoostingClassifier(n_estimators=10, random_state=0),
        "histogram": HistGradientBoostingClassifier(max_iter=10, max_depth=5),
    }[name]


def raw_score(model):
    if type(model[-1]).__name__ == "XGBClassifier":
        return partial(model.predict, output_margin=True)
    if hasattr(model, "decision_function"):
        return model.decision_function
    return lambda X: model.predict_proba(X)[:, 1]


def credit_preprocessing(output):
    money = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True),
        make_column_transformer(
            (pre.FunctionTransformer(np.log1p), [1, 0, 2]), remainder="passthrough"
        ),
        pre.StandardScaler(),
    )
    dummies = pre.OneHotEncoder(min_frequency=10, sparse_output=output == "sparse")
    step = ColumnTransformer(
        [
            ("dummies", dummies, ["Job", "Home"]),
            ("money", money, ["Income", "Assets", "Debt"]),
            ("ordinal", pre.OrdinalEncoder(), ["Records"]),
            ("target", pre.TargetEncoder(), ["Marital"]),
            ("kept", "passthrough", ["Seniority", "Time"]),
            ("dropped", "drop", ["Age"]),
        ],
        remainder=pre.MinMaxScaler(),
        sparse_threshold=float(output == "sparse"),
    )
    return step.set_output(transform="pandas") if output == "pandas" else step


@pytest.mark.parametrize(
    "name, output",
    [
        ("logistic", "dense"),
        ("logistic", "sparse"),
        ("logistic", "pandas"),
        ("tree", "sparse"),
        ("forest", "dense"),
        ("boosting", "sparse"),
        ("histogram", "pandas"),
        ("xgboost", "dense"),
        ("xgboost", "sparse"),
    ],
)
def test_credit_data_with_strings_and_gaps(credit, name, output):
    X, y = credit
    model = make_pipeline(credit_preprocessing(output), make_model(name)).fit(X, y)
    gaps = X.isna()
    rows = pd.concat([X[gaps["Home"]][:1], X[gaps["Income"] & ~gaps["Home"]][:1]])
    background = pd.concat([X[1:3], X[gaps["Assets"]][-1:]])
    explanation = explainer_for(model).fit(background).explain(rows)
    truth = marginal_shapley(raw_score(model), rows, background)
    atol = 1e-5 if name == "xgboost" else 1e-9
    assert explanation.feature_names == list(X.columns)
    assert_allclose(explanation.values, truth, rtol=0, atol=atol)
    assert not explanation.to_frame()["Age"].any()
    whole = explainer_for(model).fit(X).explain(X[:300])
    assert_allclose(
        whole.base_values + whole.values.sum(axis=1), raw_score(model)(X[:300]), 0, atol
    )


def test_a_one_hot_column_is_one_player():
    # Trained on every combination of the dummies, so that the tree is (1 - a) b t.
    cube = np.array([[a, b, t] for a in (0, 1) for b in (0, 1) for t in (0, 1)], dtype=float)
    tree = DecisionTreeRegressor(random_state=0).fit(
        cube, (1 - cube[:, 0]) * cube[:, 1] * cube[:, 2]
    )
    X = pd.DataFrame({"kind": ["a", "b"], "t": [0.0, 1.0]})
    encode = make_column_transformer((pre.OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encode.fit(X), tree)
    assert_allclose(explainer_for(model).fit(X[:1]).transform(X[1:]), [[1 / 2, 1 / 2]])
    apart = skshapley.InterventionalTreeShapley(tree).fit([[1, 0, 0]]).transform([[0, 1, 1]])
    assert_allclose([apart[0, :2].sum(), apart[0, 2]], [2 / 3, 1 / 3])


@pytest.fixture(scope="module")
def notes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 3)), columns=["u", "v", "w"])
    X["note"] = [" ".join(rng.choice(["late", "paid", "new", "big"], 3)) for _ in range(80)]
    return X, X["u"] * X["w"] + X["v"] + X["note"].str.count("late")


@pytest.mark.parametrize("final", [Ridge(), DecisionTreeRegressor(max_depth=6, random_state=0)])
def test_text_and_products_inside_a_group(notes, final):
    X, y = notes
    step = make_column_transformer(
        (TfidfVectorizer(), "note"), (pre.PolynomialFeatures(), ["w", "u"]), ("passthrough", ["v"])
    )
    model = make_pipeline(step, final).fit(X, y)
    explainer = explainer_for(model, feature_groups={"uw": ["u", "w"]}).fit(X[5:15])
    truth = marginal_shapley(model.predict, X[:5], X[5:15], groups=[[0, 2], [1], [3]])
    assert_allclose(explainer.transform(X[:5]), truth, atol=1e-9)
    if not isinstance(final, Ridge):
        with pytest.raises(UnsupportedModelError, match=r"PolynomialFeatures.*KernelShapley"):
            explainer_for(model, mixed_columns="raise").fit(X)


def test_pca_is_folded_into_a_linear_model_but_mixes_before_a_tree(notes):
    X, y = notes
    step = make_column_transformer((PCA(2), ["u", "v", "w"]), (TfidfVectorizer(), "note"))
    model = make_pipeline(step, Ridge()).fit(X, y)
    values = explainer_for(model).fit(X[5:15]).transform(X[:5])
    assert_allclose(values, marginal_shapley(model.predict, X[:5], X[5:15]), atol=1e-9)
    with pytest.raises(UnsupportedModelError, match=r"PCA.*KernelShapley"):
        explainer_for(make_pipeline(step, DecisionTreeRegressor()), mixed_columns="raise").fit(X, y)


def test_polars_through_a_frozen_search(notes):
    pl = pytest.importorskip("polars")
    X, y = notes
    step = make_column_transformer(
        (pre.SplineTransformer(), ["w"]), (pre.OneHotEncoder(), ["note"])
    )
    frame = pl.DataFrame(X.to_dict("list"))
    if not hasattr(pre.OneHotEncoder().fit(frame[["note"]]), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the names of this polars")
    model = make_pipeline(step.set_params(onehotencoder__handle_unknown="ignore"), Ridge())
    search = GridSearchCV(model, {"ridge__alpha": [1, 2]}, cv=2).fit(frame, y)
    values = skshapley.LinearShapley(FrozenEstimator(search)).fit(frame[5:15]).transform(frame[:5])
    truth = marginal_shapley(
        lambda Z: search.predict(pl.DataFrame(Z.to_dict("list"))), X[:5], X[5:15]
    )
    assert_allclose(values, truth, atol=1e-9)
