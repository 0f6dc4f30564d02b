"""Expected gradients, against closed forms and dense quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neural_network import MLPClassifier

from skshapley import DeepShapley, GradientShapley, UnsupportedModelError
from skshapley.removal import Baseline
from tests.oracles import marginal_shapley

torch = pytest.importorskip("torch")
nn = torch.nn
X = np.random.default_rng(0).normal(size=(36, 4, 3))


class Function(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(x) if self.layer is None else self.function(self.layer(x))


def recurrent():
    torch.manual_seed(0)
    return Function(lambda out: out[0][:, -1, :2], nn.LSTM(3, 5, batch_first=True)).double()


def attention():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(3, 1, 8, batch_first=True)
    return Function(lambda out: out[:, 0, :2], layer).double().eval()


def integrated(predict, rows, background, n_nodes=24):
    """The definition, with central differences for gradients and Gauss's rule for paths."""
    shape, (nodes, weights) = rows.shape[1:], np.polynomial.legendre.leggauss(n_nodes)
    rows, background = rows.reshape(len(rows), 1, -1), background.reshape(len(background), -1)
    ways = rows - background
    z = background + (nodes[:, None, None, None] + 1) / 2 * ways
    values = []
    for j, step in enumerate(1e-6 * np.eye(ways.shape[2])):
        up, down = (predict((z + s).reshape(-1, *shape)) for s in (step, -step))
        slopes = ((up - down) / 2e-6).reshape(*z.shape[:3], -1)
        values.append(np.einsum("t,tnbk,nb->nk", weights / 2, slopes, ways[..., j]))
    return np.stack(values, axis=1) / len(background)


@pytest.mark.parametrize("make", [recurrent, attention])
def test_intervals_cover_the_integral(make):
    module = make()
    expected = integrated(lambda Z: module(torch.tensor(Z)).detach().numpy(), X[30:], X[:30])
    runs = [GradientShapley(module, random_state=s).fit(X[:30]).explain(X[30:]) for s in range(8)]
    assert 0.9 < np.mean([abs(e.values - expected) <= 1.96 * e.std_errors for e in runs]) < 0.995
    first = runs[0]
    assert np.linalg.norm(first.values - expected) < 0.15 * np.linalg.norm(expected)
    assert_allclose(first.values.sum(axis=1) + first.base_values, first.predictions, atol=1e-12)
    assert first.quantity == "Aumann-Shapley"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("response", ["raw", "probability", "log_odds"])
@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu"])
def test_a_perceptron_on_each_scale(activation, response):
    rows = X[:, 0]
    model = MLPClassifier((4,), activation, max_iter=5, random_state=0).fit(rows, np.arange(36) % 3)
    explainer = GradientShapley(model, response=response, removal=Baseline(0), budget=4096)
    found = explainer.fit(rows).explain(rows[:3])
    expected = integrated(explainer._problem.response, rows[:3], 0 * rows[:1], 400)
    assert_allclose(found.values, expected, atol=5e-3 if activation == "relu" else 1e-4)


def test_linear_models_are_exact_and_products_have_their_shapley_values():
    rows, slopes = X[:, 0], torch.tensor([2.0, 0.0, -1.0], dtype=torch.float64)
    found = GradientShapley(Function(lambda x: x @ slopes), budget=8).fit(rows).transform(rows)
    assert_allclose(found, (rows - rows.mean(axis=0)) * slopes.numpy(), atol=1e-12)
    product = GradientShapley(Function(lambda x: x[:, 0] * x[:, 1]), budget=2**14, random_state=0)
    expected = marginal_shapley(lambda Z: Z[:, 0] * Z[:, 1], rows[:4], rows)
    assert_allclose(product.fit(rows).transform(rows[:4]), expected, atol=0.02)


def test_a_rows_values_ignore_its_batch_and_add_up_by_axis():
    cells = GradientShapley(recurrent(), target=0, random_state=0).fit(torch.tensor(X))
    assert_allclose(cells.transform(X[3:4]), cells.transform(X)[3:4], atol=1e-12)
    steps = GradientShapley(recurrent(), target=0, feature_groups=1, random_state=0).fit(X)
    found, summed = steps.explain(X[:3]), cells.transform(X[:3]).reshape(3, 4, 3).sum(axis=2)
    assert (abs(found.values - summed) <= 3 * found.std_errors).all()


def test_what_has_no_gradient_is_refused():
    with pytest.raises(UnsupportedModelError, match="no gradient"):
        GradientShapley(Function(lambda x: (x > 0).sum(dim=(1, 2)) * 1.0)).fit(X)
    jumping = Function(lambda x: x[:, 0, 0].sign() + 0.01 * x[:, 0, 1])
    with pytest.raises(ValueError, match="jumps"):
        GradientShapley(jumping).fit(X).explain(X)
    with pytest.raises(UnsupportedModelError, match="GradientShapley"):
        DeepShapley(recurrent()).fit(X)
