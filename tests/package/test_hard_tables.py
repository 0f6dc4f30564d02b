"""Every explainer on tables as people have them: the clean result, or an error naming the cause."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skshapley import ExactShapley, KernelShapley, PermutationShapley
from tests.package.public import EXPLAINERS, model_for, skip_without_torch, small

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
NUMBERS = RNG.integers(1, 9, size=(24, 4)).astype(float)
NUMBERS[:, 3] %= 2
y = NUMBERS[:, 0] * NUMBERS[:, 1] + NUMBERS[:, 2] - 3 * NUMBERS[:, 3]
CLEAN = pd.DataFrame(NUMBERS, columns=list("abcd"))
MIXED = CLEAN.assign(
    b=CLEAN.b.mask(CLEAN.index % 5 == 0),
    c=pd.Series(np.array(["fig", "açaí", "pear"])[CLEAN.c.astype(int) % 3], dtype=object),
)
ROWS = slice(18, 22)


@pytest.fixture(params=EXPLAINERS, ids=lambda kind: kind.__name__)
def kind(request):
    skip_without_torch(request.param.__name__)
    return request.param


def explain(kind, model, background, rows):
    """Values, and proof that neither table was changed."""
    before = [table.copy() if hasattr(table, "copy") else None for table in (background, rows)]
    explanation = small(kind, estimator=model).fit(background).explain(rows)
    for table, copy in zip((background, rows), before, strict=True):
        if isinstance(table, pd.DataFrame):
            pd.testing.assert_frame_equal(table, copy)
        elif isinstance(table, np.ndarray):
            assert_array_equal(table, copy)
    return explanation


@cache
def numeric(kind):
    model = model_for(kind).fit(NUMBERS, y)
    return model, explain(kind, model, NUMBERS[:12], NUMBERS[ROWS]).values


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def polars(X):
    return pytest.importorskip("polars").from_pandas(X)


def arrow_backed(X):
    pytest.importorskip("pyarrow")
    return X.convert_dtypes(dtype_backend="pyarrow")


FORMS = {
    "list": np.ndarray.tolist,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int8),
    "objects": lambda X: X.astype(object),
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "strided": lambda X: np.asfortranarray(np.repeat(X, 2, axis=1))[:, ::2],
    "integer names": lambda X: pd.DataFrame(X, columns=[7, 3, 0, 1]),
    "odd names": lambda X: pd.DataFrame(X, columns=["größe", "年齢", "a b[<]", ""]),
    "duplicate index": lambda X: pd.DataFrame(X, index=[5] * len(X)),
    "multi-index": lambda X: pd.DataFrame(X, index=[["a"] * len(X), np.arange(len(X))]),
    "nullable": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32", 3: "boolean"}),
    "mixed numbers": lambda X: pd.DataFrame(X).astype({0: "uint8", 1: "float32", 3: bool}),
    "arrow": lambda X: arrow_backed(pd.DataFrame(X)),
    "polars": lambda X: polars(pd.DataFrame(X).add_prefix("x").astype({"x0": int, "x3": bool})),
}


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("form", FORMS)
def test_the_same_numbers_in_another_form_give_the_same_values(kind, form):
    model, expected = numeric(kind)
    table = FORMS[form](NUMBERS)
    explanation = explain(kind, model, table[:12], table[ROWS])
    assert_allclose(explanation.values, expected, atol=1e-4)
    if isinstance(table, pd.DataFrame):
        assert explanation.to_frame().index.equals(table.index[ROWS])
        assert explanation.feature_names == list(map(str, table.columns))
    assert len(explanation.top(2)) == 8


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
def test_sparse_formats_give_the_dense_values(kind, form):
    model, expected = numeric(kind)
    explanation = explain(kind, model, form(NUMBERS[:12]), form(NUMBERS[ROWS]))
    if explanation.quantity == "Shapley" and np.any(explanation.std_errors):
        expected = ExactShapley(model).fit(NUMBERS[:12]).transform(NUMBERS[ROWS])
    if kind.__name__ == "FastShapley":  # trained on rows in another order, and only briefly
        expected, explanation.values = expected.sum(axis=1), explanation.values.sum(axis=1)
    assert_allclose(explanation.values, expected, atol=1e-8)


@cache
def mixed(kind):
    preprocess = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["c"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["a", "b", "d"]),
    )
    model = make_pipeline(preprocess, model_for(kind)).fit(MIXED, y)
    return model, explain(kind, model, MIXED[:12], MIXED[ROWS]).values


TEXT_FORMS = {
    "string": lambda X: X.astype({"c": "string", "b": "Float64"}),
    "category": lambda X: X.astype({"c": "category"}),
    "arrow": arrow_backed,
    "polars": polars,
    "polars category": lambda X: polars(X.astype({"c": "category"})),
}


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_text_and_gaps_in_another_dtype_give_the_same_values(kind, form):
    model, expected = mixed(kind)
    convert = TEXT_FORMS[form]  # each part alone, so that their categories differ
    rows = convert(MIXED[ROWS])
    assert_allclose(explain(kind, model, convert(MIXED[:12]), rows).values, expected, atol=1e-4)
    assert_allclose(explain(kind, model, MIXED[:12], rows).values, expected, atol=1e-4)


def test_unseen_labels_and_all_missing_columns_reach_the_model(kind):
    model, _ = mixed(kind)
    rows = MIXED[ROWS].assign(c="new", b=None)
    explanation = explain(kind, model, MIXED[:12].astype({"c": "category"}), rows)
    assert_allclose(explanation.predictions, model.predict(rows.assign(b=np.nan)), atol=1e-6)
    empty = MIXED[:12].assign(b=np.nan, d=1.0)
    assert np.isfinite(explain(kind, model, empty, MIXED[ROWS]).values).all()


def test_dates_reach_the_model_as_dates(kind):
    dated = CLEAN.assign(a=pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(CLEAN.a - 1, "D"))
    days = FunctionTransformer(lambda X: X.iloc[:, 0].dt.day.to_frame())
    model, expected = numeric(kind)
    preprocess = make_column_transformer((days, ["a"]), remainder="passthrough").fit(dated)
    explanation = explain(kind, make_pipeline(preprocess, model), dated[:12], dated[ROWS])
    if kind.__name__ == "FastShapley":  # whose network sees dates on another scale
        expected, explanation.values = expected.sum(axis=1), explanation.values.sum(axis=1)
    assert_allclose(explanation.values, expected, atol=1e-4)


def test_one_column_and_one_row(kind):
    model = model_for(kind).fit(NUMBERS[:, :1], y)
    explanation = explain(kind, model, NUMBERS[:1, :1], NUMBERS[3:4, :1])
    assert_allclose(
        explanation.values[0], model.predict(NUMBERS[3:4, :1]) - explanation.base_values, atol=1e-8
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X[:0], "0 rows"),
        (lambda X: X.set_axis(list("abca"), axis=1), "duplicate column names: 'a'"),
        (lambda X: X.assign(b=np.inf), "[Ii]nfinit"),
        (lambda X: X.assign(b="text"), "'b'|text"),
    ],
)
def test_bad_tables_are_refused_and_leave_the_explainer_usable(kind, spoil, message):
    explainer = small(kind, estimator=model_for(kind).fit(CLEAN, y)).fit(CLEAN[:12])
    before = explainer.transform(CLEAN[ROWS])
    with pytest.raises(ValueError, match=message):
        clone(explainer).fit(spoil(CLEAN))
    with pytest.raises(ValueError, match=message):
        explainer.transform(spoil(CLEAN))
    assert_array_equal(explainer.transform(CLEAN[ROWS]), before)


def test_a_model_that_raises_midway_leaves_the_explainer_usable(kind, monkeypatch):
    model, expected = numeric(kind)
    explainer = small(kind, estimator=model, n_jobs=2).fit(NUMBERS[:12])

    def fail(self, X):
        raise RuntimeError("the model broke")

    with monkeypatch.context() as patch:
        patch.setattr(type(explainer._problem.response), "__call__", fail)
        with pytest.raises(RuntimeError, match="the model broke"):
            explainer.explain(NUMBERS)
    assert_allclose(explainer.transform(NUMBERS[ROWS]), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [ExactShapley, KernelShapley, PermutationShapley])
@pytest.mark.parametrize("removal", ["marginal", "baseline"])
def test_the_model_gets_the_dtypes_it_was_given(kind, removal):
    table = pd.DataFrame(
        {
            "text": pd.Series(["x", "y", None, "x"], dtype="string"),
            "object": pd.Series(["x", "y", "z", "x"], dtype=object),
            "level": pd.Categorical(["hi", "lo", None, "lo"], ["lo", "hi"], ordered=True),
            "count": pd.array([1, None, 3, 2], "Int16"),
            "flag": [True, False, True, True],
            "when": pd.to_datetime(["2020-01-01", None, "2021-01-01", "2020-01-01"]),
            "small": np.float32([1, 2, 3, 2]),
        }
    )

    def model(rows):
        assert rows.dtypes.tolist() == table.dtypes.tolist()
        return rows["flag"] * rows["small"] + rows["level"].cat.codes

    explanation = kind(model, removal=removal).fit(table).explain(table)
    assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model(table), atol=1e-6
    )
