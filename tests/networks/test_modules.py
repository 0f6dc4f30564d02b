"""PyTorch modules as models, and DeepLIFT through them."""

import copy
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley import DeepShapley, ExactShapley
from skshapley.removal import Baseline
from tests.networks.modules import import_torch
from tests.oracles import marginal_shapley

torch = import_torch()
nn, F = torch.nn, torch.nn.functional
prune = pytest.importorskip("torch.nn.utils.prune")

RULES = ["rescale", "reveal_cancel"]
X = np.random.default_rng(0).normal(size=(7, 6))
IMAGES = np.random.default_rng(1).normal(size=(5, 2, 6, 6))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Function(nn.Module):
    """A module that is no Sequential, so that it is traced."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def call(x, layer):
    return layer(x)


def outputs_of(module, rows):
    with torch.no_grad():
        return copy.deepcopy(module).eval().double()(torch.tensor(rows)).numpy()


def with_statistics(module, rows):
    """Give batch normalisation something to do, with scales of both signs."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight)
    module(torch.tensor(rows, dtype=torch.float32) + 1)
    return module


def convolutional(pool):
    layers = nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), pool, nn.Conv2d(4, 3, 2)
    head = nn.Tanh(), nn.Flatten(), nn.Dropout(), nn.Linear(12, 5), nn.Sigmoid(), nn.Linear(5, 2)
    return with_statistics(nn.Sequential(*layers, *head), IMAGES)


@pytest.mark.filterwarnings("ignore:Setting forward")
def test_agrees_with_captum_on_a_convolutional_network():
    captum = pytest.importorskip("captum.attr")
    module = convolutional(nn.AvgPool2d(2)).eval().double()
    images = torch.tensor(IMAGES, requires_grad=True)
    deeplift = DeepShapley(module, removal=Baseline(images[0])).fit(images).explain(images).values
    deepshap = DeepShapley(module).fit(images).explain(images).values
    for k in range(2):
        one = captum.DeepLift(module).attribute(images, images[:1], target=k)
        mean = captum.DeepLiftShap(module).attribute(images, images, target=k)
        assert_allclose(deeplift[..., k], one.detach().flatten(1), atol=1e-10)
        assert_allclose(deepshap[..., k], mean.detach().flatten(1), atol=1e-10)
    assert np.abs(deeplift).max() > 1e-4


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "last, response",
    [
        (nn.Identity(), "raw"),
        (nn.Softmax(1), "probability"),
        (nn.Softmax(1), "log_odds"),
        (nn.LogSoftmax(1), "raw"),
    ],
)
def test_tracing_equals_reading_the_layers(rule, last, response):
    twice = nn.ReLU(inplace=True)
    first = nn.BatchNorm1d(6), nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), twice
    second = nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8), twice, nn.Linear(8, 3), last
    module = with_statistics(nn.Sequential(*first, *second), X).double()
    read, traced = (
        DeepShapley(model, rule=rule, response=response).fit(X[:4])
        for model in (module, Function(call, module))
    )
    assert read._engine.network is not None
    assert traced._engine.network is None
    assert_allclose(traced.transform(X), read.transform(X), atol=1e-8)


def test_reveal_cancel_of_a_convolution_equals_that_of_its_matrix():
    conv, head = nn.Conv1d(1, 2, 3).double(), nn.Linear(8, 1).double()
    dense = nn.Linear(6, 8).double()
    with torch.no_grad():
        dense.bias[:] = conv(torch.zeros(1, 6).double()).flatten()
        dense.weight[:] = (conv(torch.eye(6).double()[:, None]).flatten(1) - dense.bias).T
    spatial = nn.Sequential(nn.Unflatten(1, (1, 6)), conv, nn.Flatten(), nn.Tanh(), head)
    values = [
        DeepShapley(module, rule="reveal_cancel").fit(X).transform(X)
        for module in (spatial, nn.Sequential(dense, nn.Tanh(), head))
    ]
    assert_allclose(*values, atol=1e-10)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool1d(x[:, None], 3, 2, 1, ceil_mode=True)[:, 0],
        lambda x: F.max_pool1d(x[:, None], 2, stride=1, dilation=2)[:, 0],
        lambda x: F.max_pool2d(x.view(-1, 1, 2, 3), (2, 2), (1, 1), 1).flatten(1),
        lambda x: F.adaptive_max_pool1d(x[:, None], 4)[:, 0],
        lambda x: x.view(-1, 3, 2).max(dim=1).values,
        lambda x: torch.maximum(x[:, :3], x[:, 3:]),
        lambda x: x.view(-1, 3, 2).amax((1, 2)),
        lambda x: x[:, :3] * x[:, 3:],
        lambda x: x[:, :3] / (1 + x[:, 3:] ** 2),
        lambda x: (x[:, None, :3] @ x[:, 3:, None])[:, 0, 0],
        lambda x: (1 / x.exp() + 2 * torch.relu(x) - x.abs().sqrt()).sum(1),
    ],
)
def test_maxima_products_and_additive_functions_are_exact(function):
    rows = X.round()  # with ties
    module = Function(function)
    values = DeepShapley(module).fit(rows[:3]).explain(rows).values
    exact = marginal_shapley(lambda rows: outputs_of(module, rows), rows, rows[:3])
    assert_allclose(values, exact, atol=1e-10)


def residual(x, first, norm, second, head):
    out = norm(first(x))
    out.relu_()
    out = second(out)
    out += x
    out = F.leaky_relu(out, inplace=True)
    return head(F.max_pool2d(out * out.mean((2, 3), keepdim=True).sigmoid(), 2).flatten(1))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "norm",
    [
        nn.BatchNorm2d(4),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2d(4, affine=True),
        nn.LayerNorm([6, 6]),
    ],
)
def test_residual_network_adds_up(rule, norm):
    convolutions = nn.Conv2d(2, 4, 3, padding=1), nn.Conv2d(4, 2, 1)
    module = Function(residual, convolutions[0], norm, convolutions[1], nn.Linear(18, 2))
    explanation = (
        DeepShapley(with_statistics(module, IMAGES), rule=rule).fit(IMAGES).explain(IMAGES)
    )
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(totals, outputs_of(module, IMAGES), atol=1e-5)


def test_images_equal_flat_rows_whatever_the_batch():
    module = convolutional(nn.MaxPool2d(2)).double()
    explainer = DeepShapley(module, target=1).fit(IMAGES)
    many = np.random.default_rng(0).normal(size=(11, 2, 6, 6))
    values, flat = explainer.transform(many), many.reshape(11, -1)
    unflattening = nn.Sequential(nn.Unflatten(1, (2, 6, 6)), module)
    other = DeepShapley(unflattening, target=1, n_jobs=2).fit(IMAGES.reshape(5, -1))
    assert_allclose(other.transform(flat), values, atol=1e-12)
    assert_allclose(pickle.loads(pickle.dumps(explainer)).transform(flat), values, atol=1e-12)
    explainer._engine.method.pairs_per_pass = 2
    with torch.inference_mode():
        assert_allclose(explainer.transform(torch.tensor(many[10:])), values[10:], atol=1e-12)
    with pytest.raises(ValueError, match=r"shape \(2, 6, 6\) in fit"):
        explainer.explain(many.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("explainer", [DeepShapley, ExactShapley])
def test_the_users_module_is_left_as_it_was(explainer):
    layers = (
        nn.ReLU(inplace=True),
        nn.Linear(6, 4),
        nn.BatchNorm1d(4),
        nn.Dropout(),
        nn.Linear(4, 1),
    )
    module, rows = Function(call, nn.Sequential(*layers)), X.copy()
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    fitted = explainer(module).fit(rows)
    explanation = fitted.explain(rows)
    assert_allclose(explanation.predictions, outputs_of(module, X)[:, 0], atol=1e-6)
    assert_array_equal(rows, X)
    assert torch.equal(torch.get_rng_state(), state)
    assert all(torch.equal(before[key], value) for key, value in module.state_dict().items())
    assert all(p.requires_grad and p.grad is None for p in module.parameters())
    for layer in module.modules():
        assert layer.training
        assert not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks)
    nn.init.zeros_(layers[1].weight)
    assert_array_equal(fitted.transform(rows), explanation.values)


def test_any_explainer_calls_a_module_on_frames_and_token_ids():
    module = nn.Sequential(nn.Linear(6, 4), nn.Tanh(), nn.Linear(4, 2))
    frame = pd.DataFrame(X, columns=list("abcdef"))
    exact = marginal_shapley(lambda rows: outputs_of(module, rows), X[:2], X)
    assert_allclose(ExactShapley(module).fit(frame).explain(frame[:2]).values, exact, atol=1e-6)
    bag = nn.EmbeddingBag(5, 1, mode="sum", padding_idx=0)
    values = ExactShapley(bag).fit(np.zeros((1, 2), dtype=int)).transform(np.array([[3, 1]]))
    assert_allclose(values[0], bag.weight.detach()[[3, 1], 0], atol=1e-6)


@pytest.mark.parametrize(
    "layer, message",
    [
        (nn.GRU(6, 2), r"'1' \(GRU\)"),
        (nn.GLU(), r"'1' \(GLU\) uses glu"),
        (Function(lambda x: x.sort(1).values), r"'1' \(Function\) uses sort"),
        (Function(lambda x: F.dropout(x, training=True)), "uses dropout"),
        (nn.BatchNorm1d(6, track_running_stats=False), "running statistics"),
    ],
)
def test_layers_without_a_rule_are_refused_by_name(layer, message):
    with pytest.raises(ValueError, match=message):
        DeepShapley(nn.Sequential(nn.Linear(6, 6), layer)).fit(X)


@pytest.mark.parametrize(
    "function", [lambda x: x * (x > 0), lambda x: x + x.detach(), lambda x: x.detach()]
)
def test_values_that_do_not_add_up_raise(function):
    with pytest.raises(ValueError, match="do not add up"):
        DeepShapley(Function(function)).fit(X).explain(X)


def test_a_users_hook_is_part_of_the_model():
    module = nn.Sequential(nn.Linear(6, 1)).double()
    module[0].register_forward_hook(lambda layer, inputs, output: 3 * output)
    expected = 3 * module[0].weight.detach().numpy() * (X - X.mean(axis=0))
    assert_allclose(DeepShapley(module).fit(X).transform(X), expected, atol=1e-12)


@pytest.mark.parametrize("export", [lambda x: x.numpy(), np.asarray, lambda x: x.cpu().numpy()])
def test_a_detour_through_numpy_is_refused_by_name(export):
    module = nn.Sequential(Function(lambda x: torch.from_numpy(np.tanh(export(x)))))
    with pytest.raises(ValueError, match=r"'0' \(Function\) uses NumPy.*KernelShapley"):
        DeepShapley(module).fit(X)


def keep_activations(x, layer):
    layer.kept = {"output": layer(x)}
    return layer.kept["output"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("explainer", [DeepShapley, ExactShapley])
@pytest.mark.parametrize(
    "alter",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", amount=0.5),
        nn.utils.weight_norm,
        lambda layer: Function(keep_activations, layer),
    ],
    ids=["pruned", "weight_norm", "keeps_activations"],
)
def test_module_that_holds_a_computed_tensor(explainer, alter):
    layer = nn.Linear(6, 1).double()
    module = alter(layer)
    module(torch.tensor(X))
    expected = layer.weight.detach().numpy() * (X - X.mean(axis=0))
    assert_allclose(explainer(module).fit(X).transform(X), expected, atol=1e-12)
    assert module.training


def test_module_that_cannot_be_copied_is_refused_by_name():
    module = nn.Linear(6, 1)
    module.lock = threading.Lock()
    with pytest.raises(TypeError, match=r"Linear cannot be copied.*function"):
        ExactShapley(module).fit(X)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_frozen_script_gets_float32():
    layer = nn.Linear(6, 1).eval()
    found = ExactShapley(torch.jit.freeze(torch.jit.script(layer))).fit(X).transform(X)
    assert_allclose(found, layer.weight.detach().numpy() * (X - X.mean(axis=0)), atol=1e-6)
