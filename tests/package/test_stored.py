"""What a released version stored keeps loading."""

import pickle

import pytest
from numpy.testing import assert_allclose

from skshapley import ExactShapley
from skshapley.utils import persistence
from tests.package.public import ESTIMATORS, skip_without_torch
from tests.package.storing import FOLDER, Loader, Products, X, y


def test_every_estimator_has_a_pickle_of_the_current_version():
    names = {f"{kind.__name__}.v{persistence.STATE_VERSION}.pkl" for kind in ESTIMATORS}
    assert names <= {path.name for path in FOLDER.iterdir()}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pkl")), ids=lambda path: path.stem)
def test_a_stored_estimator_gives_its_stored_results(path):
    name = path.name.partition(".")[0]
    skip_without_torch(name)
    with path.open("rb") as file:
        stored = Loader(file, name).load()
    estimator = stored.pop("estimator")
    assert estimator.n_features_in_ == 3
    assert repr(estimator)
    if "explain" in stored:
        old, new = stored.pop("explain"), estimator.explain(X[:3])
        assert vars(old).keys() == vars(new).keys()
        assert_allclose(new.to_frame(), old.to_frame(), atol=1e-5)
        assert_allclose(new.base_values, old.base_values, atol=1e-5)
    for method, result in stored.items():
        assert_allclose(getattr(estimator, method)(X[:3]), result, atol=1e-5)


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    explainer = ExactShapley(Products()).fit(X, y)
    with monkeypatch.context() as later:
        later.setattr(persistence, "STATE_VERSION", persistence.STATE_VERSION + 1)
        stored = pickle.dumps(explainer)
    with pytest.raises(ValueError, match="Upgrade skshapley"):
        pickle.loads(stored)
