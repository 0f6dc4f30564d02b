"""Tracing transformed columns to players, against what changing one input really changes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.linear_model import Ridge
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from skshapley import LinearShapley
from skshapley.column_map import ColumnMapper, MapOptions, read_preprocessing
from skshapley.models.problem import Problem
from skshapley.models.response import resolve_response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Players, as_table

rng = np.random.default_rng(0)
N = 60
NUMBERS = pd.DataFrame(rng.gamma(2, size=(N, 4)), columns=list("abcd"))
GAPS = NUMBERS.assign(a=np.nan, c=NUMBERS["c"].mask(rng.random(N) < 0.3))
WORDS = pd.DataFrame(
    {
        "a": rng.choice(["x", "y"], N),
        "a_x": rng.choice(list("pqrstu"), N, p=[0.4, 0.3, 0.15, 0.05, 0.05, 0.05]),
        "c": rng.choice(list("klm"), N),
    }
)
TEXT = [" ".join(rng.choice(["red", "green", "blue", "dark", "pale"], 3)) for _ in range(N)]
MIXED = NUMBERS.assign(kind=WORDS["a_x"], text=TEXT)
Y = np.arange(N) % 3


def pose(step, X, groups=None, background=None):
    model = make_pipeline(step, DummyRegressor()).fit(X, Y)
    table = as_table(X if background is None else background)
    response = resolve_response(model, table, "auto", None, additive=True)
    weights = np.full(len(table), 1 / len(table))
    return Problem(response, table, weights, Players.from_groups(table, groups), 0)


def trace(*args, **options):
    problem = pose(*args, **options)
    return ColumnMapper(problem, MapOptions()).read(problem.response.steps)


def assert_traced(step, X):
    """Shuffling one input must change only the outputs that are traced to it."""
    preprocessing = trace(clone(step), X)
    assert preprocessing.tested is None
    before = preprocessing.transform(as_table(X)).to_float()
    assert before.shape[1] == len(preprocessing.player_of)
    for j, label in enumerate(X.columns):
        shuffled = X.assign(**{label: X[label].to_numpy()[::-1]}).astype(X.dtypes)
        after = preprocessing.transform(as_table(shuffled)).to_float()
        changed = ~np.isclose(before, after, equal_nan=True).all(axis=0)
        assert (preprocessing.player_of[changed] == j).all()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "step, X",
    [
        (pre.StandardScaler(copy=False), NUMBERS.copy()),
        (pre.MinMaxScaler(clip=True), NUMBERS),
        (pre.MaxAbsScaler(), NUMBERS),
        (pre.RobustScaler(), GAPS.iloc[:, 1:]),
        (pre.PowerTransformer(), NUMBERS),
        (pre.QuantileTransformer(n_quantiles=10), NUMBERS),
        (pre.Binarizer(threshold=2), NUMBERS),
        (pre.KBinsDiscretizer([2, 5, 3, 4], strategy="uniform"), NUMBERS),
        (pre.KBinsDiscretizer(3, strategy="uniform", encode="ordinal"), NUMBERS),
        (pre.SplineTransformer(include_bias=False), NUMBERS),
        (pre.PolynomialFeatures(1), NUMBERS),
        (AdditiveChi2Sampler(), NUMBERS),
        (TfidfTransformer(norm=None), NUMBERS),
        (SimpleImputer(), GAPS),
        (SimpleImputer(add_indicator=True), GAPS),
        (SimpleImputer(add_indicator=True, keep_empty_features=True), GAPS),
        (SimpleImputer(strategy="constant", add_indicator=True), GAPS),
        (MissingIndicator(), GAPS),
        (MissingIndicator(features="all"), GAPS),
        (pre.OneHotEncoder(), WORDS),
        (pre.OneHotEncoder(drop="if_binary"), WORDS),
        (pre.OneHotEncoder(drop="first", min_frequency=8), WORDS),
        (pre.OneHotEncoder(max_categories=3, sparse_output=False), WORDS),
        (pre.OrdinalEncoder(), WORDS),
        (pre.TargetEncoder(target_type="multiclass"), WORDS),
        (make_pipeline(pre.OneHotEncoder(), SelectKBest(k=5)), WORDS),
        (make_pipeline(VarianceThreshold(), "passthrough"), NUMBERS.assign(b=1.0)),
        (make_union(SimpleImputer(), MissingIndicator()), GAPS),
        (FeatureUnion([("x", "drop"), ("y", "passthrough"), ("z", pre.Binarizer())]), NUMBERS),
        (FrozenEstimator(pre.OneHotEncoder().fit(WORDS)), WORDS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_stock_steps(step, X):
    assert_traced(step, X)


@pytest.mark.parametrize(
    "selector",
    [
        ["c", "a"],
        [2, 0],
        [-4, 1],
        slice(1, 3),
        slice("b", "d"),
        np.array([True, False, False, True, False, False]),
        make_column_selector("[bd]$", dtype_include="number"),
        [],
    ],
    ids=lambda columns: repr(columns).partition(" object at")[0],
)
def test_column_selectors_and_remainder(selector):
    step = ColumnTransformer(
        [
            ("kind", pre.OneHotEncoder(), ["kind"]),
            ("chosen", pre.SplineTransformer(n_knots=2), selector),
            ("gone", "drop", ["text"]),
        ],
        remainder="passthrough",
    )
    assert_traced(step, MIXED)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_nesting_text_and_weights(sparse_threshold):
    inner = make_column_transformer((pre.Binarizer(), [1]), remainder=pre.StandardScaler())
    step = ColumnTransformer(
        [
            ("text", TfidfVectorizer(), "text"),
            ("hashed", HashingVectorizer(n_features=8), "text"),
            ("inner", make_pipeline(SimpleImputer(), inner), ["d", "b", "a"]),
            ("again", "passthrough", ["a"]),
        ],
        transformer_weights={"inner": 3.0},
        sparse_threshold=sparse_threshold,
    )
    assert_traced(step, MIXED)
    assert_array_equal(trace(step, MIXED).player_of, [5] * 13 + [1, 3, 0, 0])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_between_steps_are_read_by_name(library):
    X = pytest.importorskip(library).DataFrame(NUMBERS.to_dict("list"))
    if not hasattr(pre.StandardScaler().fit(X), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the names of this polars")
    first = make_column_transformer(
        (pre.StandardScaler(), ["d", "b"]), remainder="passthrough", verbose_feature_names_out=False
    )
    second = make_column_transformer((pre.MinMaxScaler(), ["a", "d"]), ("passthrough", ["b"]))
    step = make_pipeline(first, second).set_output(transform=library)
    assert_array_equal(trace(step, X).player_of, [0, 3, 1])


def test_frozen_step_fitted_on_another_column_order():
    step = make_column_transformer((pre.StandardScaler(), [0, 1])).fit(NUMBERS[list("dcba")])
    assert_array_equal(trace(FrozenEstimator(step), NUMBERS).player_of, [3, 2])


def test_sparse_input():
    X = sparse.csr_matrix(NUMBERS.where(NUMBERS > 2, 0).to_numpy())
    step = make_column_transformer((pre.MaxAbsScaler(), [3, 1]), (FunctionTransformer(abs), [0]))
    assert_array_equal(trace(step, X).player_of, [3, 1, 0])


@pytest.mark.parametrize(
    "step", [PCA(2), pre.PolynomialFeatures(), pre.Normalizer(), KNNImputer(), TfidfTransformer()]
)
def test_steps_that_mix_are_refused_unless_inside_one_player(step):
    nested = make_column_transformer((step, ["a", "c"]), ("passthrough", ["d"]))
    message = rf"{type(step).__name__} mixes the columns 'a', 'c'.*KernelShapley.*feature_groups"
    with pytest.raises(UnsupportedModelError, match=message):
        trace(nested, NUMBERS.assign(c=GAPS["c"]) if isinstance(step, KNNImputer) else NUMBERS)
    *grouped, last = trace(nested, NUMBERS, {"both": ["a", "c"]}).player_of
    assert set(grouped) == {0} and last == 2


def add_log_column(X):
    X = X.copy()
    X["log_c"] = np.log(X["c"])
    X["a"] += 1
    return X.drop(columns=["b"])


def by_type(X):
    return X.clip(upper=3) if isinstance(X, pd.DataFrame) else X - X[:, [0]]


class Winsorizer(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.upper_ = np.quantile(X, 0.9, axis=0)
        return self

    def transform(self, X):
        return np.minimum(X.to_numpy(), self.upper_)


@pytest.mark.parametrize(
    "step, players",
    [
        (FunctionTransformer(), [0, 1, 2, 3]),
        (FunctionTransformer(np.log1p), [0, 1, 2, 3]),
        (FunctionTransformer(np.log1p, validate=True), [0, 1, 2, 3]),
        (FunctionTransformer(np.log1p, feature_names_out="one-to-one"), [0, 1, 2, 3]),
        (FunctionTransformer(np.clip, kw_args={"a_min": 1, "a_max": 3}), [0, 1, 2, 3]),
        (FunctionTransformer(lambda X: np.sin(X / 12 * 2 * np.pi)), [0, 1, 2, 3]),
        (FunctionTransformer(lambda X: np.where(X > 2, X, 1 - X**2)), [0, 1, 2, 3]),
        (FunctionTransformer(lambda X: X.fillna(0).astype("float32")), [0, 1, 2, 3]),
        (FunctionTransformer(lambda X: X[["d", "a"]]), [3, 0]),
        (FunctionTransformer(lambda X: X.values[:, ::-1]), [3, 2, 1, 0]),
        (FunctionTransformer(lambda X: X.assign(e=X.b * X.b)), [0, 1, 2, 3, 1]),
        (FunctionTransformer(lambda X: np.column_stack([X["c"], X["a"] > 1])), [2, 0]),
        (FunctionTransformer(add_log_column), [0, 2, 3, 2]),
        (FunctionTransformer(by_type), [0, 1, 2, 3]),
        (FunctionTransformer(lambda X: X.apply(np.sqrt).map(int).iloc[:, 1:]), [1, 2, 3]),
        (FunctionTransformer(lambda X: X.loc[:, "c":].mul(2).replace(0, 1)), [2, 3]),
        (Winsorizer(), [0, 1, 2, 3]),
    ],
)
def test_custom_code_that_works_cell_by_cell(step, players):
    assert_array_equal(read_preprocessing(pose(step, NUMBERS)).player_of, players)


def mix_if_huge(X):
    return X * X["a"].to_numpy()[:, None] if (X.to_numpy() > 1e6).any() else X


def mix_through_view(X):
    X = X.to_numpy().copy()
    first = X[:, 0]
    first += np.where(X[:, 1] > 1e6, 1.0, 0.0)
    return X


def mix_through_alias(X):
    X = alias = X.to_numpy().copy()
    alias += X[:, ::-1] > 1e6
    return X


def mix_behind_except(X):
    try:
        return mix_if_huge(X)
    except Exception:
        return X


class SecretlyMixing(pre.StandardScaler):
    def transform(self, X):
        X = super().transform(X)
        return np.where(X[:, [0]] > 1e6, 0, X)


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(lambda X: X.assign(ratio=X["a"] / X["b"])),
        FunctionTransformer(lambda X: X.div(X.sum(axis=1), axis=0)),
        FunctionTransformer(lambda X: X.assign(a=np.where(X["b"] > 1e6, 0, X["a"]))),
        FunctionTransformer(lambda X: np.sort(X, axis=1)),
        FunctionTransformer(lambda X: X @ np.tri(4)),
        FunctionTransformer(mix_if_huge),
        FunctionTransformer(mix_through_view),
        FunctionTransformer(mix_through_alias),
        FunctionTransformer(mix_behind_except),
        SecretlyMixing(),
    ],
)
def test_custom_code_that_could_ever_mix_is_refused(step):
    with pytest.raises(UnsupportedModelError, match=r"may mix.*KernelShapley.*feature_groups"):
        read_preprocessing(pose(step, NUMBERS))
    pipe = make_pipeline(step, Ridge()).fit(NUMBERS, Y)
    huge = pd.DataFrame(1e7 * (1 + 2 * np.eye(4)), columns=NUMBERS.columns)
    with pytest.raises(UnsupportedModelError, match=r"mixes the columns|rest of its batch"):
        LinearShapley(pipe, mixed_columns="raise").fit(NUMBERS).explain(huge)
    assert not trace(step, NUMBERS, {"all": list("abcd")}).player_of.any()


def test_dates_and_text_taken_apart_by_custom_code():
    def parts(X):
        return X.assign(month=X["day"].dt.month, n=X["text"].str.count("red"))[["n", "a", "month"]]

    X = MIXED.assign(day=pd.date_range("2020-01-01", periods=N, freq="W"))
    assert_array_equal(trace(FunctionTransformer(parts), X).player_of, [5, 0, 6])


@pytest.mark.parametrize("container", ["polars", "sparse"])
def test_a_ufunc_on_other_containers(container):
    if container == "sparse":
        X = sparse.csr_matrix(NUMBERS.to_numpy())
    else:
        X = pytest.importorskip("polars").DataFrame(NUMBERS.to_dict("list"))
    assert_array_equal(trace(FunctionTransformer(np.log1p), X).player_of, [0, 1, 2, 3])


def test_checking_the_batch_is_not_depending_on_it():
    def checked_log(X):
        if X.min().min() <= 0 or X.shape[0] == 0:
            raise ValueError
        return np.log(X)

    step = make_column_transformer((FunctionTransformer(checked_log), ["c"]))
    assert_array_equal(trace(step, NUMBERS).player_of, [2])


def test_any_function_of_one_column_is_accepted():
    length = FunctionTransformer(lambda text: np.array([[len(t), t.count("red")] for t in text]))
    step = make_column_transformer((length, "text"), ("passthrough", ["b"]))
    assert_array_equal(trace(step, MIXED).player_of, [5, 5, 1])


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
@pytest.mark.parametrize(
    "function",
    [
        lambda X: X - X.mean(),
        lambda X: X.fillna(X.median()),  # with no gap in the background to show it
        lambda X: X / np.max(X, axis=0),
        lambda X: X.rank(),
        lambda X: X.apply(lambda column: column.fillna(column.mode()[0])),
        lambda X: 2 * X.max() - X,
        lambda X: X / len(X),
        lambda X: np.asarray(X) - np.asarray(X).mean(),
        lambda X: np.asarray(X) + np.random.default_rng().random(np.shape(X)),
    ],
)
def test_steps_that_depend_on_the_batch_are_refused(function, columns):
    step = make_column_transformer((FunctionTransformer(function), columns), ("passthrough", ["c"]))
    with pytest.raises(UnsupportedModelError, match="KernelShapley"):
        trace(step, NUMBERS)


def test_columns_that_stay_text_or_categories():
    X = MIXED.astype({"kind": "category"})
    step = make_column_transformer((pre.StandardScaler(), ["b"]), ("passthrough", ["kind", "text"]))
    assert_array_equal(trace(step.set_output(transform="pandas"), X).player_of, [1, 4, 5])


def test_one_background_row_is_enough_and_is_left_untouched():
    row = NUMBERS.to_numpy()[:1].copy()
    step = Pipeline([("scale", pre.StandardScaler(copy=False)), ("bins", pre.Binarizer())])
    preprocessing = trace(step, NUMBERS.to_numpy().copy(), background=row)
    preprocessing.transform(as_table(row))
    assert_array_equal(preprocessing.player_of, [0, 1, 2, 3])
    assert_array_equal(row, NUMBERS.to_numpy()[:1])
