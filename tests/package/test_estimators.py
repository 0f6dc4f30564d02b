"""What every public estimator must do."""

import doctest
import pickle
import pickletools
from inspect import getdoc, signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.utils import estimator_checks

from skshapley import SAGE, ExactShapley, ShapNetClassifier, ShapNetRegressor
from tests.package.public import (
    ESTIMATORS,
    EXPLAINERS,
    PUBLIC,
    RAGGED,
    names_in,
    skip_without_torch,
    small,
)

pytestmark = pytest.mark.filterwarnings("ignore")

FITTABLE = [kind for kind in ESTIMATORS if hasattr(kind, "fit")]
TRANSFORMERS = [kind for kind in ESTIMATORS if hasattr(kind, "transform")]

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 3)), columns=list("abc"), index=np.arange(60) * 2)
y = (X.a + X.b > 0).astype(int)


def name_of(kind):
    return kind.__name__


def instance(kind, **options):
    skip_without_torch(kind.__name__)
    return small(kind, **options)


def expected_failures(kind):
    if kind in EXPLAINERS:
        checks = ["check_transformer_general", "check_transformer_data_not_an_array"]
        return dict.fromkeys(checks, "fit_transform is out of fold, and so differs from transform")
    if kind is SAGE:
        checks = [f"check_sample_weight_equivalence_on_{data}_data" for data in ("dense", "sparse")]
        return dict.fromkeys(checks, "repeated rows fall on both sides of the validation split")
    return {}


@pytest.mark.parametrize("kind", FITTABLE, ids=name_of)
def test_scikit_learns_checks(kind):
    # These two must reach a score in the checks, so they get time to learn.
    learns = {"max_epochs": 10, "learning_rate": 0.03, "hidden_layer_sizes": (16,)}
    estimator = instance(kind, **learns if kind in (ShapNetClassifier, ShapNetRegressor) else {})
    failures = []
    for checked, check in estimator_checks.estimator_checks_generator(estimator):
        if kind is ExactShapley and "weight_equivalence" in check.func.__name__:
            # These use 30 columns, which can be enumerated only in groups.
            checked = small(kind, feature_groups={g: range(g, 30, 5) for g in range(5)})
        if check.func.__name__ in expected_failures(kind):
            continue
        try:
            check(checked)
        except estimator_checks.SkipTest:
            continue
        except Exception as error:
            failures.append(f"{check.func.__name__}: {error!r}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("kind", TRANSFORMERS, ids=name_of)
def test_scikit_learns_checks_of_names_and_containers(kind):
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ):
        check(kind.__name__, instance(kind))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("kind", TRANSFORMERS, ids=name_of)
def test_set_output(kind, library):
    module = pytest.importorskip(library)
    rows = X if library == "pandas" else module.DataFrame(X.to_dict("list"))
    estimator = clone(instance(kind).set_output(transform=library)).fit(rows, y)
    frame = estimator.transform(rows)
    assert isinstance(frame, module.DataFrame)
    assert list(frame.columns) == list(estimator.get_feature_names_out())
    assert_allclose(frame.to_numpy(), np.asarray(instance(kind).fit(X, y).transform(X)), atol=1e-6)
    assert library == "polars" or frame.index.equals(X.index)


@pytest.mark.parametrize("kind", ESTIMATORS, ids=name_of)
def test_cloning_and_pickling_use_public_paths_only(kind):
    estimator = instance(kind)
    assert repr(clone(estimator)) == repr(estimator)
    if not hasattr(kind, "fit"):  # a removal, which is fitted by its explainer
        estimator = small(ExactShapley, removal=estimator)
    stored = pickle.dumps(estimator.fit(X[:40], y[:40]))
    assert "_skshapley_state_version" in [value for _, value, _ in pickletools.genops(stored)]
    assert names_in(stored) <= PUBLIC.keys()
    loaded = pickle.loads(stored)
    assert vars(loaded).keys() >= {name for name in vars(estimator) if name.endswith("_")}
    if hasattr(estimator, "explain"):
        stored = pickle.dumps(estimator.explain(X[:3]))
        assert names_in(stored) <= PUBLIC.keys()
        explanation = pickle.loads(stored)
        assert_allclose(loaded.explain(X[:3]).values, explanation.values, atol=1e-12)


@pytest.mark.parametrize("path", PUBLIC)
def test_the_docstring_names_every_parameter_and_its_example_runs(path):
    definition, name = PUBLIC[path], path.rpartition(".")[2]
    text = getdoc(definition)
    if definition in ESTIMATORS + RAGGED or not isinstance(definition, type):
        assert [p for p in signature(definition).parameters if p not in text] == []
    skip_without_torch(name)
    if "import torch" in text:
        pytest.importorskip("torch")
    example = doctest.DocTestParser().get_doctest(text, {}, path, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    failed, attempted = runner.run(example)
    assert attempted > 0
    assert failed == 0
