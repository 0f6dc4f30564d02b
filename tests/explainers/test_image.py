"""ImageShapley against closed forms, and against the tabular explainers on flattened pixels."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skshapley import ConnectedShapley, ImageShapley, LocalShapley
from tests.oracles import marginal_shapley
from tests.package.public import PUBLIC, names_in

RNG = np.random.default_rng(0)
IMAGES = RNG.random((2, 6, 9, 3))
WEIGHTS = RNG.normal(size=(6, 9, 3))


def flat(images):
    return images.reshape(len(images), -1)


def linear(images):
    return flat(images) @ WEIGHTS.ravel()


def curved(images):
    return np.sin(linear(images))


def explain(model, image, **options):
    return ImageShapley(model, random_state=0, **options).fit().explain(image[None])[0]


def groups_of(found):
    labels = np.repeat(found.segments.ravel(), 3)
    return [np.flatnonzero(labels == j).tolist() for j in range(len(found.values))]


@pytest.mark.parametrize(("fill", "values"), [(0, [1.5, 2.5]), ("mean", [0.25, 1.25])])
def test_the_largest_pixel(fill, values):
    image = np.array([[1.0, 2], [3, 4]])
    found = explain(lambda X: X.max(axis=(1, 2)), image, segments=[[5, 9], [5, 9]], fill=fill)
    assert_allclose(found.values, values)
    assert found.segments.tolist() == [[0, 1], [0, 1]]
    assert (found.is_exact, found.quantity, found.prediction) == (True, "Shapley", 4)


@pytest.mark.parametrize(
    ("fill", "filled"),
    [
        ("mean", IMAGES[0].mean(axis=(0, 1))),
        ("blur", ndimage.gaussian_filter(IMAGES[0], (1.5, 1.5, 0))),
        (0.5, 0.5),
        ((1, 0, 0.2), (1, 0, 0.2)),
        (IMAGES[1], IMAGES[1]),
    ],
)
def test_both_layouts_give_the_values_of_grouped_pixels(fill, filled):
    last = explain(curved, IMAGES[0], segments=6, fill=fill)
    baseline = np.broadcast_to(filled, IMAGES[0].shape).reshape(1, -1)
    expected = marginal_shapley(curved, flat(IMAGES[:1]), baseline, groups=groups_of(last))[0]
    assert_allclose(last.values, expected, atol=1e-12)

    fill = np.moveaxis(fill, 2, 0) if np.ndim(fill) == 3 else fill
    moved = np.moveaxis(IMAGES[0], 2, 0)
    first = explain(lambda X: curved(np.moveaxis(X, 1, 3)), moved, segments=6, fill=fill)
    assert_allclose(first.values, expected, atol=1e-12)
    assert_array_equal(first.image, moved)


@pytest.mark.parametrize("solver", ["auto", "adaptive", "sized", "permutation", "connected"])
def test_a_linear_model_gives_weight_times_difference(solver):
    found = explain(linear, IMAGES[0], segments=24, fill=0.3, budget=400, solver=solver)
    per_pixel = (WEIGHTS * (IMAGES[0] - 0.3)).sum(axis=2)
    assert_allclose(found.values, np.bincount(found.segments.ravel(), per_pixel.ravel()), atol=1e-7)
    assert_allclose(found.pixel_values.sum(), found.prediction - found.base_value)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 100))
def test_a_grid_covers_the_image_with_about_that_many_cells(height, width, k):
    image = np.zeros((height, width))
    found = explain(lambda X: X.sum(axis=(1, 2)), image, segments=k)
    areas = np.bincount(found.segments.ravel())
    assert found.segments.shape == image.shape
    assert areas.min() > 0
    assert 2 / 3 <= len(areas) / min(k, image.size) <= 3 / 2
    assert found.n_evaluations == 1  # a plain image equals its fill


def test_the_model_gets_the_dtype_and_may_overwrite_its_batch():
    image, batches = (255 * IMAGES[0]).astype(np.uint8), []

    def careless(X):
        batches.append(X.copy())
        outputs = np.sin(linear(X) / 255)
        X[:] = 0
        return outputs

    found = explain(careless, image, budget=200, batch_size=50)
    assert all(batch.dtype == np.uint8 and len(batch) <= 50 for batch in batches)
    assert_array_equal(batches[0], [image])
    assert_array_equal(batches[1][0, 0, 0], image.mean(axis=(0, 1)).round())
    assert sum(map(len, batches)) == found.n_evaluations <= 200
    assert_array_equal(found.image, (255 * IMAGES[0]).astype(np.uint8))
    assert_allclose(found.base_value + found.values.sum(), found.prediction)


def test_segments_that_equal_their_fill_cost_nothing():
    image = IMAGES[0].copy()
    image[2:] = 0
    found = explain(curved, image, segments=(3, 4), fill=0, budget=16)
    assert (found.n_evaluations, found.is_exact) == (16, True)
    assert found.values[:4].all()
    assert not found.values[4:].any()


@pytest.mark.parametrize(
    ("solver", "kind"), [("local", LocalShapley), ("connected", ConnectedShapley)]
)
def test_graph_solvers_are_the_explainers_of_that_name(solver, kind):
    options = {"order": 2, "outside": "present"}
    found = explain(curved, IMAGES[0], segments=(2, 4), fill=0, solver=solver, **options)
    groups = {f"cell {j}": columns for j, columns in enumerate(groups_of(found))}
    tabular = kind(curved, graph=(2, 4), feature_groups=groups, **options)
    assert_allclose(found.values, tabular.fit(0 * flat(IMAGES)).transform(flat(IMAGES))[0])
    assert found.std_errors is None


def test_images_may_have_their_own_sizes_and_segments():
    images = [np.ones((2, 2)), np.ones((1, 3))]
    labels = [np.eye(2, dtype=bool), np.array([[4, 2, 4]])]
    explainer = ImageShapley(lambda X: X.sum(axis=(1, 2)), segments=labels, fill=0).fit()
    assert explainer.explain(images).to_long()["value"].tolist() == [2, 2, 1, 2]
    by_colour = explain(linear, IMAGES[0], segments=lambda image: image.argmax(axis=2))
    assert_array_equal(by_colour.segments, IMAGES[0].argmax(axis=2))


def test_superpixels_follow_an_edge_in_either_layout():
    pytest.importorskip("skimage")
    image = np.repeat(np.tri(40)[..., None], 3, axis=2)
    last, first = (
        explain(lambda X: flat(X).sum(axis=1), each, segments="slic", fill=0, budget=300)
        for each in (image, np.moveaxis(image, 2, 0))
    )
    assert_array_equal(last.segments, first.segments)
    assert_allclose(last.pixel_values, image.sum(axis=2), atol=1e-6)


def test_estimators_of_digits_and_their_pickles():
    digits = load_digits()
    images, y = digits.images[:200] / 16, digits.target[:200]
    model = LogisticRegression().fit(flat(images), y)
    explainer = clone(ImageShapley(model, segments=4)).fit()
    found = explainer.explain(images[:2])
    assert found[1].values.shape == (4, 10)
    assert_allclose(found[1].prediction, model.predict_proba(flat(images))[1])
    untrained = make_pipeline(FunctionTransformer(flat), LogisticRegression())
    trained_here = ImageShapley(untrained, segments=4, target=3).fit(images, y)
    assert_allclose(trained_here.explain(images[:2])[1].values, found[1].values[:, 3])
    pickled = pickle.dumps((explainer, found))
    assert names_in(pickled) <= PUBLIC.keys()
    loaded, stored = pickle.loads(pickled)
    assert_array_equal(loaded.explain(images[1:2])[0].values, stored[1].values)


def test_sampled_values_are_near_the_exact_ones_and_covered():
    digits = load_digits()
    model = LogisticRegression(max_iter=300).fit(digits.data[10:400] / 16, digits.target[10:400])
    errors, covered = [], []
    for image, label in zip(digits.images[:6] / 16, digits.target, strict=False):
        exact, sampled = (explain(model, image, target=label, budget=b) for b in (2**16, 512))
        missed = np.abs(sampled.values - exact.values)
        errors.append(np.mean(missed**2) / np.mean(exact.values**2))
        covered.append(missed <= 1.96 * sampled.std_errors)
    assert 0 < np.mean(errors) < 0.005
    assert np.mean(covered) >= 0.9


def test_a_torch_module_takes_arrays_and_a_function_gets_the_tensors_it_was_given():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 2, (6, 9)), nn.Dropout(), nn.Tanh(), nn.Flatten())
    tensor = torch.tensor(np.moveaxis(IMAGES[0], 2, 0), dtype=torch.float32)
    from_array = explain(module, tensor.double().numpy(), segments=6)
    assert module.training
    module.eval()
    from_tensor = explain(lambda X: module(X), tensor, segments=6)
    assert_allclose(from_array.prediction, module(tensor[None]).detach()[0], atol=1e-6)
    assert_allclose(from_array.values, from_tensor.values, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 3, 32, 3), {}, "Set channel_axis=1"),
        ((2, 5, 5, 5), {}, "Set channel_axis=1"),
        ((32, 32, 3), {}, "pass X[None]"),
        ((8, 8), {}, "image[None]"),
        ((1, 8, 8, 3), {"channel_axis": 2}, "counted on the batch"),
        ((1, 8, 8), {"segments": 0}, "at least 1"),
        ((1, 8, 8), {"segments": "quick"}, "'slic'"),
        ((1, 8, 8), {"segments": np.zeros((4, 4), int)}, "shape (4, 4)"),
        ((1, 8, 8), {"segments": np.full((8, 8), 0.5)}, "whole number"),
        ((1, 8, 8), {"segments": np.zeros((2, 8, 8), int)}, "labels of 2 images"),
        ((1, 8, 8), {"fill": None}, "fill=None"),
        ((1, 8, 8), {"fill": -1}, "hold 0 to 255"),
        ((1, 8, 8, 3), {"fill": (1, 2)}, "a colour of shape (3,)"),
        ((1, 8, 8), {"fill": 0, "budget": 9}, "image 0, with 16 segments"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_called(shape, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        explainer = ImageShapley(lambda X: pytest.fail("called"), **options).fit()
        explainer.explain(np.ones(shape, np.uint8))


def test_very_many_outputs_need_a_target():
    largest = IMAGES[0].argmax()
    with pytest.raises(ValueError, match=f"162 outputs.*target={largest}"):
        explain(flat, IMAGES[0])
    assert_allclose(explain(flat, IMAGES[0], target=largest, fill=0).values.max(), IMAGES[0].max())


def test_the_overlay_shows_each_segments_value():
    plt = pytest.importorskip("matplotlib.pyplot")
    found = explain(lambda X: np.c_[curved(X), 2 + curved(X) ** 2], IMAGES[0], segments=6)
    for ax, output in ((found.plot(), 1), (found.plot(0), 0)):
        ax.figure.canvas.draw()
        assert_allclose(ax.images[1].get_array(), found.values[found.segments, output])
        assert f"output {output}" in ax.get_title("left")
    plt.close("all")
    assert "n_pixels" in found._repr_html_()
