"""What a released version stored keeps loading."""

import inspect
import pickle
import typing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone

from skshapley import ExactShapley, Explanation, KernelShapley
from skshapley.utils import persistence
from tests.package import storing
from tests.package.public import PUBLIC, names_in, skip_without_torch
from tests.package.storing import FOLDER, LOANS, WIDE, Loader, Products, X, y


def files(*cases):
    paths = [p for p in sorted(FOLDER.glob("*.pkl")) if name_of(p).partition("-")[2] in cases]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def name_of(path):
    return path.name.partition(".")[0]


def load(path):
    skip_without_torch(name_of(path))
    with path.open("rb") as file:
        return Loader(file, name_of(path)).load()


def assert_whole(estimator):
    assert repr(estimator).startswith(type(estimator).__name__)
    names = inspect.signature(type(estimator)).parameters.keys()
    assert clone(estimator).get_params(deep=False).keys() == names


def assert_same(new, old):
    assert vars(old).keys() == vars(new).keys()
    assert_allclose(new.to_frame(), old.to_frame(), atol=1e-5)
    assert_allclose(new.base_values, old.base_values, atol=1e-5)
    assert (new.response, new.target) == (old.response, old.target)
    assert repr(old)


def test_everything_has_a_pickle_of_the_current_version():
    names = {f"{name}.v{persistence.STATE_VERSION}.pkl" for name, _ in storing.contents()}
    assert names <= {path.name for path in FOLDER.iterdir()}


@files("", "text")
def test_a_stored_estimator_gives_its_stored_results(path):
    stored, rows = load(path), (LOANS if "-text" in path.name else X)[:3]
    estimator = stored.pop("estimator")
    assert_whole(estimator)
    if "explain" in stored:
        assert_same(estimator.explain(rows), stored.pop("explain"))
    for method, result in stored.items():
        assert_allclose(getattr(estimator, method)(rows), result, atol=1e-5)


@files("marginal", "baseline")
def test_a_stored_sampler_keeps_its_seed_and_budget(path):
    """A later release may sample better, so the draws are compared with those of a new fit."""
    stored = load(path)
    assert_whole(stored["estimator"])
    old, found = stored["explain"], stored["estimator"].explain(WIDE[:3])
    fresh = storing.sampling(*name_of(path).split("-"))
    assert_array_equal(found.values, fresh.transform(WIDE[:3]))
    assert not np.allclose(found.values, fresh.set_params(random_state=1).fit_transform(WIDE)[:3])
    assert_allclose(found.base_values, old.base_values)
    if old.std_errors is not None:
        errors = np.hypot(old.std_errors, found.std_errors)
        assert (np.abs(found.values - old.values) <= 4 * errors).all()


@files("groups")
def test_a_stored_explanation_is_whole(path):
    old, new = load(path)["explain"], storing.grouped_explanation()["explain"]
    assert_same(new, old)
    assert old.data.equals(LOANS[:3])
    assert old[1:].for_output(1).top(1).equals(new[1:].for_output(1).top(1))


@files("ragged")
def test_a_stored_explainer_of_texts_or_images_gives_its_stored_results(path):
    stored = load(path)
    assert_whole(stored["estimator"])
    found = stored["estimator"].explain(storing.INPUTS[name_of(path).partition("-")[0]])
    assert len(found) == 2
    for new, old in zip(found, stored["explain"], strict=True):
        assert vars(old).keys() == vars(new).keys()
        assert_allclose(new.values, old.values)


@files("head")
def test_a_stored_tree_explainer_samples_with_its_seed(path):
    found = load(path)["estimator"].explain(WIDE[:3])
    assert found.std_errors.any()
    assert_same(found, storing.beyond_a_link().explain(WIDE[:3]))


@files("diagnoses")
def test_stored_losses_and_differences_are_whole(path):
    old, new = load(path), storing.diagnoses()
    assert_same(new["loss"], old["loss"])
    assert vars(old["difference"]).keys() == vars(new["difference"]).keys()
    ours, theirs = old["difference"].summary(), new["difference"].summary()
    assert_allclose(ours[["value", "share"]], theirs[["value", "share"]])
    assert_allclose(ours.std_error, theirs.std_error, rtol=0.5)  # small groups' have since widened


class Later(KernelShapley):
    """What a later release may make of a class."""

    _added: typing.ClassVar = {"tiers": "old behaviour"}

    def __init__(self, estimator, *, tiers="new default"):
        super().__init__(estimator)
        self.tiers = tiers


def test_a_parameter_added_after_a_release_gets_its_old_behaviour():
    state = KernelShapley(Products()).fit(X, y).__getstate__()
    loaded = object.__new__(Later)
    loaded.__setstate__(state)
    assert clone(loaded).tiers == "old behaviour"
    assert loaded.set_params(tiers="changed")._as_fitted().tiers == "old behaviour"
    assert pickle.loads(pickle.dumps(Later(None))).tiers == "new default"


def test_pickles_name_public_paths_only():
    explainer = ExactShapley(Products(), removal="baseline").fit(X, y)
    stored = pickle.dumps([explainer, explainer.explain(X)])
    ours = names_in(stored)
    assert len(ours) == 3
    assert ours <= PUBLIC.keys()


def test_classes_keep_their_source_and_type_hints():
    assert inspect.getsource(KernelShapley).startswith("class KernelShapley")
    assert typing.get_type_hints(Explanation)["response"] is str


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    explainer = ExactShapley(Products()).fit(X, y)
    with monkeypatch.context() as later:
        later.setattr(persistence, "STATE_VERSION", persistence.STATE_VERSION + 1)
        stored = pickle.dumps(explainer)
    with pytest.raises(ValueError, match="Upgrade skshapley"):
        pickle.loads(stored)
