"""What ``explain`` takes beyond a table like the background, and what is not a table at all."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from skshapley import ExactShapley, InterventionalTreeShapley, KernelShapley, LinearShapley
from skshapley.tables import Players, as_table, read_request

X = pd.DataFrame(
    {
        "income": [1.5, np.nan, 3.0, 0.5],
        "age": [30, 41, 52, 63],
        "home": pd.Series(["rent", "own", np.nan, "own"], dtype=object),
        "plan": pd.Categorical(["b", "a", "b", "a"], ["b", "a"]),
        "new": [True, False, False, True],
        "since": pd.date_range("2024-01-01", periods=4, tz="Asia/Tokyo"),
    },
    index=[7, 5, 3, 1],
)
REQUEST = json.loads(X.to_json(orient="records", date_format="iso"))[0]


def fitted(kind):
    columns = make_column_transformer(
        (SimpleImputer(), ["income", "age", "new"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["home", "plan"]),
        (FunctionTransformer(lambda part: part["since"].dt.day.to_frame()), ["since"]),
    )
    model = DecisionTreeRegressor(random_state=0) if kind is InterventionalTreeShapley else Ridge()
    return kind(make_pipeline(columns, model).fit(X, [0, 3, 1, 7])).fit(X)


@pytest.fixture(
    scope="module", params=[LinearShapley, InterventionalTreeShapley, ExactShapley, KernelShapley]
)
def explainer(request):
    return fitted(request.param)


def shuffled(X):
    return X.assign(id="k", other=0).iloc[:, ::-1]


FORMS = {
    "dicts": lambda X: shuffled(X).to_dict("records"),
    "json": lambda X: json.loads(shuffled(X).to_json(orient="records", date_format="iso")),
    "frame": shuffled,
    "repeated extra column": lambda X: shuffled(X).rename(columns={"other": "id"}),
    "polars": lambda X: pytest.importorskip("polars").from_pandas(shuffled(X)),
    "arrow": lambda X: pytest.importorskip("pyarrow").Table.from_pandas(shuffled(X)),
}


@pytest.mark.parametrize("form", FORMS)
def test_requests_give_the_values_of_the_frame(explainer, form):
    found = explainer.explain(FORMS[form](X))
    assert_allclose(found.values, explainer.transform(X), atol=1e-9)
    assert_allclose(found.predictions, explainer.estimator_.predict(X), atol=1e-9)
    assert as_table(found.data).labels == list(X)


def test_a_dict_or_series_is_one_row(explainer):
    expected = explainer.transform(X)
    for place, (label, row) in enumerate(shuffled(X).iterrows()):
        assert_allclose(explainer.explain(row.to_dict()).values, expected[[place]], atol=1e-9)
        found = explainer.explain(row)
        assert_allclose(found.values, expected[[place]], atol=1e-9)
        assert found.top(1)["row"].tolist() == [label]


def test_interactions_take_requests():
    explainer = fitted(InterventionalTreeShapley)
    expected = explainer.explain_interactions(X[:1]).values
    assert_allclose(explainer.explain_interactions(REQUEST).values, expected)
    assert explainer.explain_interactions([]).values.shape == (0, 6, 6)


@pytest.mark.parametrize("nothing", [[], X[:0], shuffled(X)[:0], pd.DataFrame(), np.empty((0, 6))])
def test_no_rows_give_an_empty_explanation(explainer, nothing):
    found = explainer.explain(nothing)
    assert found.values.shape == found.std_errors.shape == (0, 6)
    assert found.base_values.shape == found.predictions.shape == (0,)
    assert list(found.to_frame()) == list(X)
    assert found.top(2).empty


@pytest.mark.parametrize("form", [dict, pd.Series, lambda row: [REQUEST, row], pd.json_normalize])
def test_a_missing_column_is_named(explainer, form):
    with pytest.raises(ValueError, match="lacks 'age'"):
        explainer.explain(form({name: REQUEST[name] for name in REQUEST if name != "age"}))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("income", "lots"),
        ("income", "1.5"),
        ("income", [1.0, 2.0]),
        ("age", {"years": 3}),
        ("age", 10**400),
        ("home", 3),
        ("home", ["own"]),
        ("plan", 1.5),
        ("plan", ["a"]),
        ("new", "yes"),
        ("new", 7),
        ("since", "soon"),
        ("since", "2024-01-01"),
        ("since", 1704067200),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_value_that_does_not_fit_is_named(explainer, name, value):
    with pytest.raises(ValueError, match=f"Column '{name}'"):
        explainer.explain(REQUEST | {name: value})


def test_gaps_fractions_and_unseen_labels_reach_the_model(explainer):
    changes = {"income": 2, "age": 30.5, "home": "boat", "plan": "c", "new": None}
    expected = explainer.estimator_.predict(X[:1].assign(**changes | {"new": np.nan}))
    assert_allclose(explainer.explain(REQUEST | changes).predictions, expected)


def test_a_usual_request_arrives_in_the_backgrounds_dtypes():
    frame = X.drop(columns="since").assign(
        text=pd.array(list("abcd"), "string"), small=np.float32(2)
    )
    request = REQUEST | {"income": 2, "age": 30.0, "text": None, "small": 0.5}
    rows = read_request(request, as_table(frame), as_table)
    assert rows.dtypes == frame.dtypes.tolist()


def test_transform_and_score_stay_strict(explainer):
    for method in (explainer.transform, explainer.score):
        with pytest.raises(ValueError, match="feature names should match"):
            method(shuffled(X))
        with pytest.raises(TypeError, match="only explain takes"):
            method(REQUEST)


@pytest.mark.parametrize(
    "form", [np.array, sparse.csr_array, lambda X: sparse.dok_array(np.array(X))]
)
def test_requests_against_a_background_without_names(form):
    explainer = ExactShapley(lambda X: X @ [1, 2]).fit(form([[0.0, 0.0]]))
    for row in (
        {"x1": 4, "x0": 3},
        pd.Series([3, 4]),
        pd.Series({"x1": 4, "x0": 3}),
        form([[3, 4]]),
    ):
        assert_allclose(explainer.explain(row).values, [[3, 8]])
    assert explainer.explain(form([[0, 0]])[:0]).values.shape == (0, 2)
    with pytest.raises(ValueError, match="lacks 'x0', 'x1'"):
        explainer.explain({"a": 3, "b": 4})


def test_requests_against_a_polars_background():
    pl = pytest.importorskip("polars")
    background = pl.from_pandas(X).with_columns(pl.col("plan").cast(pl.Enum(["a", "b"])))

    def model(rows):
        assert rows.schema == background.schema
        return (
            rows["age"].fill_null(0) + rows["since"].dt.day() + rows["income"].is_null()
        ).to_numpy()

    explainer = ExactShapley(model).fit(background)
    assert_allclose(
        explainer.explain([REQUEST, REQUEST | {"age": None, "income": None}]).predictions, [31, 2]
    )
    for name, value in (("plan", "c"), ("age", "old"), ("home", 3)):
        with pytest.raises(ValueError, match=f"Column '{name}'.*{value!r}"):
            explainer.explain(REQUEST | {name: value})


@pytest.mark.parametrize(
    "column",
    [
        pd.array(["a", "b"], "string"),
        pd.Categorical([0.5, 2.0]),
        pd.to_timedelta([1, 2], "D"),
        [[1], [2, 3]],
    ],
    ids=lambda column: type(column).__name__,
)
@pytest.mark.parametrize("backed", ["table", "frame"])
def test_requests_against_arrow_columns(backed, column):
    table = pytest.importorskip("pyarrow").Table.from_pandas(pd.DataFrame({"c": column}))
    background = table if backed == "table" else table.to_pandas(types_mapper=pd.ArrowDtype)
    explainer = ExactShapley(lambda rows: as_table(rows).column(0).notna()).fit(background)
    for request, expected in ((table.to_pylist()[1], 1), ({"c": None}, 0)):
        assert explainer.explain(request).predictions.tolist() == [expected]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([np.zeros((3, 3))], "ImageShapley"),
        (["good film", "bad film"], "TextShapley"),
        (pd.Series(["good film", None]), "TextShapley"),
        ("good film", "TextShapley"),
    ],
)
def test_images_and_texts_are_sent_to_their_explainers(given, message):
    with pytest.raises(ValueError, match=message):
        ExactShapley(len).fit(given)
    with pytest.raises(ValueError, match=message):
        ExactShapley(lambda X: X[:, 0]).fit([[0]]).explain(given)


@pytest.mark.parametrize(
    ("library", "name"), [("xgboost", "DMatrix"), ("lightgbm", "Dataset"), ("catboost", "Pool")]
)
def test_a_boosting_librarys_container_is_refused_by_name(library, name):
    container = getattr(pytest.importorskip(library), name)(np.eye(2), [0, 1])
    explainer = ExactShapley(lambda X: X[:, 0]).fit(np.eye(2))
    for method in (explainer.explain, explainer.fit):
        with pytest.raises(TypeError, match=f"{name}.*data frame or array"):
            method(container)


def test_groups_by_position_look_at_each_label_a_few_times():
    looks = []

    class Label(str):
        @property
        def __class__(self):  # which isinstance reads
            looks.append(self)
            return Label

    table = as_table(pd.DataFrame(np.zeros((1, 200))))
    table.labels = [Label(f"x{j}") for j in range(200)]
    assert Players.from_groups(table, {"all": range(200)}).names == ["all"]
    assert 0 < len(looks) <= 3 * 200
