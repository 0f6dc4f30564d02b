"""What the readers' encoders take, what they reject, and the formats that they parse."""

import json
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.linear_model import Ridge

from skshapley import InterventionalTreeShapley
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import as_table
from skshapley.trees.catboost.city_hash import city_hash
from skshapley.trees.catboost.reader import MISSING_TEXTS
from skshapley.trees.readers import read_trees
from skshapley.trees.readers.ubjson import parse_ubjson
from tests.trees import zoo
from tests.trees.walker import assert_read_exactly, walk
from tests.trees.zoo import require

MAKERS = {
    "forest": ("sklearn", zoo._forest),
    "histogram": ("sklearn", zoo._hgb),
    "xgboost": ("xgboost", zoo._xgb),
    "lightgbm": ("lightgbm", zoo._lgb),
    "catboost": ("catboost", zoo._cb),
}


def make(name, **params):
    library, maker = MAKERS[name]
    require(library)
    return maker(**params)


def mixed_frame():
    """Floats of both widths, integers, flags, and a first column that no tree can use."""
    X, y = zoo._numeric()
    columns = {
        "idle": np.zeros(len(X)),
        "double": X[:, 0] / 3,
        "single": X[:, 1].astype(np.float32),
        "count": (10 * X[:, 2]).astype(np.int16),
        "flag": X[:, 3] > 0,
    }
    return pd.DataFrame(columns), y + 3 * columns["flag"]


def encode(model, sample, X):
    return read_trees(model, as_table(sample)).encode(as_table(X))


@pytest.mark.parametrize("name", MAKERS)
def test_frames_of_mixed_dtypes(name):
    frame, y = mixed_frame()
    model = make(name).fit(frame, y)
    trees = assert_read_exactly(model, frame)
    assert 0 not in trees.source
    large = pd.concat([frame] * 12)  # from which columns are selected before they are cast
    np.testing.assert_array_equal(walk(trees, large)[: len(frame)], walk(trees, frame))


@pytest.mark.parametrize("name", ["forest", "histogram", "xgboost", "lightgbm"])
def test_nullable_dtypes(name):
    frame, y = mixed_frame()
    frame = frame.astype({"double": "Float64", "count": "Int16", "flag": "boolean"})
    frame.loc[::5, ["double", "count"]] = pd.NA
    assert_read_exactly(make(name).fit(frame, y), frame)


@pytest.mark.parametrize("name", MAKERS)
def test_polars_frames_are_read_like_pandas_frames(name):
    pl = pytest.importorskip("polars")
    frame, y = mixed_frame()
    frame.loc[::5, "double"] = np.nan
    model = make(name).fit(frame, y)
    for same in (pl.from_pandas(frame), pl.from_pandas(frame.astype({"flag": int}))):
        np.testing.assert_array_equal(encode(model, same, same), encode(model, frame, frame))


@pytest.mark.parametrize("dtype", ["String", "Categorical", "Enum"])
def test_polars_labels_with_nulls(dtype):
    pl = pytest.importorskip("polars")
    require("sklearn", "1.9")
    frame, y = zoo._labelled(zoo.WORDS)
    frame.loc[::7, "kind"], y[::7] = np.nan, y[::7] + 9
    kind = pl.Enum(zoo.WORDS) if dtype == "Enum" else getattr(pl, dtype)
    table = pl.from_pandas(frame).with_columns(pl.col("kind").cast(pl.String).cast(kind))
    assert_read_exactly(zoo._hgb(categorical_features=["kind"]).fit(table, y), table)


def test_xgboost_matches_polars_enums_by_label():
    pl = pytest.importorskip("polars")
    require("xgboost", "3.1")
    frame, y = zoo._labelled(zoo.WORDS)
    text = pl.from_pandas(frame).with_columns(pl.col("kind").cast(pl.String))
    first, second = (text.cast({"kind": pl.Enum(w)}) for w in (zoo.WORDS, zoo.WORDS[::-1]))
    assert_read_exactly(zoo._xgb(enable_categorical=True).fit(first, y), second)


@pytest.mark.parametrize("dtype", ["string", object])
@pytest.mark.parametrize("name", ["histogram", "catboost"])
def test_text_columns(name, dtype):
    frame, y = zoo._labelled(zoo.WORDS)
    frame = frame.astype({"kind": dtype})
    if name == "histogram":
        model = make(name, categorical_features=[2])
    else:
        model = make(name, cat_features=[2], one_hot_max_size=10)
    assert_read_exactly(model.fit(frame, y), frame)
    assert_read_exactly(model.fit(frame.to_numpy(), y), frame.to_numpy())


@pytest.mark.parametrize("name", MAKERS)
def test_the_input_is_left_alone(name):
    X, y, _ = zoo._gappy(0.0)
    settings = {"xgboost": {"missing": 0.0}, "lightgbm": {"zero_as_missing": True}}
    model = make(name, **settings.get(name, {})).fit(X, y)
    for table in (X, X.astype(np.float32), pd.DataFrame(X), pd.DataFrame(X.astype(np.float32))):
        encoded = encode(model, table, table)
        assert not np.shares_memory(encoded, np.asarray(table))
        np.testing.assert_array_equal(table, X)


def test_xgboost_tells_a_stored_zero_from_an_absent_entry():
    X, y, _ = zoo._gappy(0.0)
    absent = sparse.csr_matrix(X)
    stored = sparse.csr_matrix(np.ones_like(X))
    stored.data[:] = X.ravel()
    model = make("xgboost").fit(absent, y)
    trees = assert_read_exactly(model, stored)
    assert np.abs(walk(trees, stored) - walk(trees, absent)).max() > 1


def test_wide_sparse_input_is_not_densified():
    X, y = zoo._numeric()
    wide = sparse.hstack([sparse.csr_matrix((len(X), 50_000)), X], format="csr")
    model = zoo._forest(n_estimators=1, max_depth=2).fit(wide, y)
    trees = assert_read_exactly(model, wide)
    tracemalloc.start()
    trees.encode(as_table(wide))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6  # of 60 MB


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("column", ["idle", "double"])
@pytest.mark.parametrize(
    "kind, value, problem",
    [
        (ensemble.GradientBoostingRegressor, np.nan, "NaN"),
        (ensemble.GradientBoostingRegressor, -np.inf, "infinity"),
        (ensemble.RandomForestRegressor, np.inf, "infinity"),
        (ensemble.RandomForestRegressor, 1e300, "infinity or a value too large"),
    ],
)
def test_what_the_model_rejects_is_rejected_in_any_column(kind, value, problem, column):
    frame, y = mixed_frame()
    model, bad = zoo._forest(kind, n_estimators=2).fit(frame, y), frame.copy()
    bad.loc[7, column] = value
    with pytest.raises(ValueError, match=problem):
        model.predict(bad)
    with pytest.raises(ValueError, match=f"'{column}' contains {problem}.*{kind.__name__}"):
        encode(model, frame, bad)


def test_sparse_input_that_the_model_rejects():
    X, y, table = zoo._gappy()
    table = sparse.csr_matrix(table)
    with pytest.raises(ValueError, match="'x0' contains NaN"):
        encode(zoo._forest().fit(X, y), table, table)
    with pytest.raises(TypeError, match="HistGradientBoostingRegressor does not accept sparse"):
        encode(zoo._hgb().fit(X, y), table, table)


def test_xgboost_rejects_an_unseen_category_that_nothing_uses():
    require("xgboost", "3.1")
    frame, y = zoo._labelled(zoo.NUMBERS)
    frame["idle"] = pd.Categorical(["same"] * len(frame))
    model = zoo._xgb(enable_categorical=True).fit(frame, y)
    bad = frame.assign(idle=frame["idle"].cat.add_categories("new"))
    with pytest.raises(ValueError, match="'idle' has the categories 'new'"):
        encode(model, frame, bad)


@pytest.mark.parametrize("label", [None, 2.5])
def test_catboost_rejects_what_is_no_label(label):
    frame, y = zoo._labelled(zoo.WORDS)
    frame = frame.astype({"kind": object})
    model = make("catboost", cat_features=["kind"], one_hot_max_size=10).fit(frame, y)
    bad = frame.copy()
    bad.loc[3, "kind"] = label
    with pytest.raises(ValueError, match="'kind' holds missing values or real numbers"):
        encode(model, frame, bad)


def test_catboost_finds_columns_by_name_only_if_it_was_given_names():
    frame, y = mixed_frame()
    named = make("catboost").fit(frame, y)
    assert_read_exactly(named, frame.assign(extra=1.0).iloc[:, :0:-1])
    with pytest.raises(ValueError, match="no column 'double'"):
        read_trees(named, as_table(frame.drop(columns="double")))
    unnamed = make("catboost").fit(frame.to_numpy(dtype=float), y)
    assert_read_exactly(unnamed, frame.astype(float).iloc[:, ::-1])


@pytest.mark.parametrize("name", ["cb_edges", "cb_depthwise"])
def test_catboosts_leaf_weights_are_the_cover(name):
    case = zoo.load(name)
    trees = read_trees(case.model, as_table(case.rows))
    ours, theirs = trees.cover[trees.left < 0], case.model.get_leaf_weights()
    np.testing.assert_array_equal(np.sort(ours[ours >= 1]), np.sort(theirs[theirs > 0]))


def test_lightgbm_rounds_objects_only_in_a_bare_booster():
    case = zoo.load("lgb_large_integers")
    objects = np.vstack([case.rows, case.background]).astype(object)
    wrapper, bare = (assert_read_exactly(m, objects) for m in (case.model, case.model.booster_))
    assert not np.allclose(walk(wrapper, objects), walk(bare, objects))


def test_lightgbm_needs_its_category_columns():
    frame, y = zoo._labelled(zoo.NUMBERS)
    model = make("lightgbm").fit(frame, y)
    with pytest.raises(ValueError, match=r"0 columns of dtype category.*trained on 1"):
        read_trees(model, as_table(frame.astype(float)))


@pytest.mark.parametrize("name", MAKERS)
def test_too_few_columns(name):
    X, y = zoo._numeric()
    with pytest.raises(ValueError, match=r"X has 3 features.*expecting 4"):
        read_trees(make(name).fit(X, y), as_table(X[:, :3]))


def test_a_model_without_trees_is_refused():
    X, y = zoo._numeric()
    with pytest.raises(UnsupportedModelError, match=r"Ridge.*not a tree model.*KernelShapley"):
        read_trees(Ridge().fit(X, y), as_table(X))


def test_hashes_are_catboosts_for_every_length(tmp_path):
    catboost = require("catboost")
    rng = np.random.default_rng(0)
    labels = [["".join(rng.choice(list("abcdefgh 12"), n))] for n in range(200)] + [["açaí"]]
    pool = catboost.Pool(labels, np.arange(len(labels)), cat_features=[0])
    model = zoo._cb(iterations=1, one_hot_max_size=255).fit(pool)
    model.save_model(str(tmp_path / "model.json"), format="json", pool=pool)
    listed = json.loads((tmp_path / "model.json").read_bytes())["features_info"]
    theirs = {entry["value"]: entry["hash"] for entry in listed["cat_features_hash"]}
    assert theirs == {label: city_hash(label.encode()) % 2**32 for (label,) in labels}


def test_binary_json_holds_what_the_text_does():
    require("xgboost")
    booster = zoo.load("xgb_dart").model.get_booster()

    def rounded(value):
        if isinstance(value, dict):
            return {key: rounded(item) for key, item in value.items()}
        if isinstance(value, list | np.ndarray):
            return [rounded(item) for item in value]
        return np.float32(value) if isinstance(value, float) else value

    parsed = parse_ubjson(bytes(booster.save_raw("ubj")))
    assert rounded(parsed) == rounded(json.loads(booster.save_raw("json")))


@given(
    name=st.sampled_from(["forest", "histogram", "xgboost", "lightgbm"]),
    seed=st.integers(0, 2**16),
    depth=st.integers(1, 8),
    scale=st.sampled_from([1e-3, 0.1, 1.0, 1e9]),
    gaps=st.sampled_from([0, 0.1, 0.6]),
)
def test_random_models_on_their_own_thresholds(name, seed, depth, scale, gaps):
    rng = np.random.default_rng(seed)
    X = rng.integers(-4, 5, (120, 3)) * scale
    X[rng.random(X.shape) < gaps] = np.nan
    model = make(name, max_depth=depth).fit(X, rng.normal(size=len(X)))
    thresholds = read_trees(model, as_table(X)).threshold
    thresholds = thresholds[np.abs(thresholds) < 1e30]
    near = [
        np.nextafter(thresholds.astype(dtype), dtype(side))
        for dtype in (np.float32, np.float64)
        for side in (-np.inf, np.inf)
    ]
    assert_read_exactly(model, rng.choice(np.concatenate([thresholds, *near, [np.nan]]), (300, 3)))


@pytest.mark.parametrize("scale", [0, 1], ids=["alone", "after other trees"])
def test_lightgbm_4_5_writes_no_count_for_a_tree_of_one_leaf(monkeypatch, scale):
    lightgbm = require("lightgbm")
    X, y = zoo._numeric()
    settings = {"verbose": -1, "num_threads": 1}
    first = lightgbm.train(settings, lightgbm.Dataset(X, scale * y), 2)
    stump = lightgbm.train(settings | {"min_gain_to_split": 1e9}, lightgbm.Dataset(X, y), 1)
    tree = stump.model_to_string().partition("\nTree=")[2].partition("end of trees")[0]
    text = first.model_to_string().replace("end of trees", f"Tree={tree}end of trees")
    text = re.sub(r"\ntree_sizes=.*", "", re.sub(r"\nleaf_count=\d+\n", "\nleaf_count=\n", text))
    booster = lightgbm.Booster(model_str=text)
    monkeypatch.setattr(booster, "model_to_string", lambda **_: text)
    assert_read_exactly(booster, X)


def test_xgboost_ranker_that_corrects_position_bias():
    require("xgboost")
    X, y = zoo._numeric()
    model = zoo._xgb("XGBRanker", lambdarank_unbiased=True)
    assert_read_exactly(model.fit(X, y > 3, qid=np.arange(len(X)) // 10), X)


def test_xgboost_ranker_with_its_queries_in_a_column():
    require("xgboost")
    frame, y = zoo._labelled(zoo.NUMBERS)
    frame.insert(1, "qid", np.arange(len(frame)) // 10)
    model = zoo._xgb("XGBRanker", enable_categorical=True).fit(frame, y > 3)
    assert 1 not in assert_read_exactly(model, frame).source


def test_catboost_takes_its_words_for_a_gap_among_numbers():
    X, y = zoo._numeric()
    text = np.where(X[:, 0] > 0, np.resize(MISSING_TEXTS, len(X)), X[:, 0].round(2).astype(str))
    frame = pd.DataFrame({"a": pd.Series(text, dtype=object), "b": X[:, 1]})
    model = make("catboost").fit(frame, y)
    found = InterventionalTreeShapley(model).fit(frame[:9]).explain(frame)
    np.testing.assert_allclose(found.predictions, model.predict(frame))


@pytest.mark.parametrize("order", [["a", "x"], ["x", "a"]])
def test_as_many_encoded_columns_as_inputs_in_another_order(order):
    rng = np.random.default_rng(0)
    labels, x = rng.integers(0, 8, 300), rng.normal(size=300)
    y = rng.normal(size=8)[labels] * np.sign(x) + 0.1 * rng.normal(size=300)
    frame = pd.DataFrame({"x": x, "a": labels.astype(str)})[order]
    model = make("catboost", iterations=200, depth=2, cat_features=["a"]).fit(frame, y)
    found = InterventionalTreeShapley(model).fit(frame[:6]).explain(frame[20:40])
    np.testing.assert_allclose(found.predictions, model.predict(frame[20:40]))
