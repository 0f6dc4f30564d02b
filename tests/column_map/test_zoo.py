"""Pipelines as practitioners write them, against enumeration of their own predictions."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skshapley import AutoShapley, InterventionalTreeShapley, LinearShapley, UnsupportedModelError
from tests.column_map.zoo import CASES, brute_force, mixed_groups

pytestmark = pytest.mark.filterwarnings("ignore")


@cache
def load(name):
    try:
        return CASES[name]()
    except ImportError as error:  # also imbalanced-learn beside too new a scikit-learn
        pytest.skip(str(error))


def assert_exact(case, explainer, groups=None):
    found, (values, base) = explainer.explain(case.rows), brute_force(case, groups)
    assert_allclose(found.values, values, atol=2e-6 * max(1, np.abs(values).max()))
    assert_allclose(found.base_values[0], base, atol=2e-6 * max(1, np.abs(base).max()))
    assert not found.std_errors.any()


@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_what_it_is_owed(name):
    case = load(name)
    kind = LinearShapley if case.linear else InterventionalTreeShapley
    if case.expect == "exact":
        auto = AutoShapley(case.model).fit(case.background)
        assert type(auto.explainer_) is kind
        assert_exact(case, auto)
    elif case.expect == "refuse":
        for each in (kind, AutoShapley):
            with pytest.raises(UnsupportedModelError, match="batch"):
                each(case.model).fit(case.background).explain(case.rows)
    else:
        with pytest.raises(UnsupportedModelError, match="mixes the columns") as error:
            kind(case.model, mixed_columns="raise").fit(case.background).explain(case.rows)
        named = str(error.value).partition(" into ")[0]
        assert any(all(repr(column) in named for column in mixed) for mixed in case.mixed)
        groups = mixed_groups(case)
        assert_exact(case, kind(case.model, feature_groups=groups).fit(case.background), groups)
        shared = kind(case.model).fit(case.background)
        assert_exact(case, pickle.loads(pickle.dumps(shared)))
