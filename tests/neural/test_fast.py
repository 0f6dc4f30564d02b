import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley import ExactShapley, FastShapley
from skshapley.removal import Baseline, Gaussian
from tests.networks.modules import import_torch, relative_error
from tests.oracles import marginal_shapley

torch = import_torch()

X = np.random.default_rng(0).normal(size=(400, 4))


def model(X):
    return X[:, 0] * X[:, 1] + np.abs(X[:, 2]) - X[:, 3]


def quick(estimator=model, **settings):
    defaults = {"hidden_layer_sizes": (32, 32), "max_epochs": 2, "random_state": 0}
    return FastShapley(estimator, **defaults | settings)


@pytest.mark.parametrize("removal", ["marginal", "baseline", "gaussian", "cohort"])
@pytest.mark.parametrize("max_epochs", [0, 1])
def test_adds_up_on_any_game_even_untrained(removal, max_epochs):
    def two_outputs(X):
        return np.c_[model(X), 1e6 * X[:, 0]]

    explainer = quick(two_outputs, removal=removal, max_epochs=max_epochs).fit(X[:12])
    explanation = explainer.explain(X[:5])
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, two_outputs(X[:5]))
    assert explanation.std_errors is None
    assert_array_equal(explanation.n_evaluations, 1)


def test_on_one_row_it_reaches_enumeration():
    """With one row the network is a free vector."""

    def game(X):
        return X.max(axis=1) + X[:, :3].prod(axis=1)

    row = np.array([[1.0, 2.0, 3.0, 5.0]])
    settings = {"n_masks": 2000, "max_epochs": 150, "patience": 150, "learning_rate": 0.05}
    explainer = quick(game, removal=Baseline(0), hidden_layer_sizes=(), **settings).fit(row)
    assert_allclose(explainer.transform(row), marginal_shapley(game, row, 0 * row), atol=0.06)


def test_a_linear_network_learns_a_linear_models_values():
    beta, weights = np.array([1.0, -2.0, 3.0, 0.0]), np.exp(X[:, 0])
    explainer = quick(lambda X: X @ beta, hidden_layer_sizes=(), max_epochs=10, learning_rate=0.03)
    values = explainer.fit(X, sample_weight=weights).transform(X)
    assert relative_error(values, beta * (X - np.average(X, axis=0, weights=weights))) < 0.04


def test_learns_interactions_and_scores_its_error():
    explainer = quick(max_epochs=8, learning_rate=0.01).fit(X)
    rows = np.random.default_rng(1).normal(size=(40, 4))
    values, exact = explainer.transform(rows), marginal_shapley(model, rows, X)
    assert relative_error(values, exact) < 0.15
    assert explainer.score(rows) == pytest.approx(-np.mean((values - exact) ** 2), rel=0.2)


def test_learns_a_conditional_game_of_groups():
    covariance = 0.8 + 0.2 * np.eye(4)
    rows = X @ np.linalg.cholesky(covariance).T
    settings = {"max_epochs": 30, "n_masks": 128, "learning_rate": 0.02}
    game = {"removal": Gaussian(covariance=covariance), "feature_groups": {"last": [2, 3]}}
    explainer = quick(lambda X: X[:, 0], **settings, **game).fit(rows)
    exact = ExactShapley(lambda X: X[:, 0], **game).fit(rows).transform(rows[:20])
    assert relative_error(explainer.transform(rows[:20]), exact) < 0.1


def test_text_gaps_and_dates(credit):
    table = credit[0][["Home", "Income", "Age"]].iloc[:400]
    table = table.assign(Day=np.datetime64("2020-01-01") + np.arange(400).astype("m8[D]"))

    def risk(rows):
        return 2.0 * (rows.Home == "rent") + 3 * rows.Income.isna() + (rows.Day.dt.year > 2020)

    explainer = quick(risk, max_epochs=4, learning_rate=0.01).fit(table)
    exact = ExactShapley(risk).fit(table).transform(table[::8])
    assert relative_error(explainer.transform(table[::8]), exact) < 0.2
    unseen = table[:1].assign(Home="boat", Age=np.nan)
    assert explainer.transform(unseen).sum() + explainer.base_value_ == pytest.approx(0)


def test_weights_equal_repeats_and_the_seed_decides_all():
    counts, state = np.arange(60) % 3, torch.get_rng_state()
    weighted = quick().fit(X[:60], sample_weight=counts).transform(X[:4])
    with torch.no_grad():
        repeated = quick().fit(np.repeat(X[:60], counts, axis=0)[::-1]).transform(X[:4])
    assert_allclose(weighted, repeated, atol=1e-9)
    assert not np.allclose(
        weighted, quick(random_state=1).fit(X[:60], None, counts).transform(X[:4])
    )
    assert torch.equal(torch.get_rng_state(), state)


def test_stops_early_and_shows_progress(capsys):
    explainer = quick(max_epochs=500, patience=2, learning_rate=0.05, verbose=1).fit(X[:8])
    losses = explainer.validation_losses_
    assert len(losses) == losses.argmin() + 3 < 500
    assert "Training FastShapley" in capsys.readouterr().err


def test_a_lone_player_and_a_constant_model():
    assert_allclose(quick(np.ravel).fit(X[:, :1]).transform([[2.0]]), 2 - X[:, 0].mean())
    assert_allclose(quick(lambda X: np.ones(len(X))).fit(X[:30]).transform(X[:2]), 0, atol=1e-9)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_masks": 1},
        {"n_bins": -1},
        {"n_masks": 10**9},
        {"hidden_layer_sizes": (0,)},
        {"learning_rate": 0},
        {"learning_rate": 1e30},
        {"batch_size": "all"},
        {"validation_fraction": 1},
        {"device": "abacus"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        quick(**setting).fit(X[:40])


WITHOUT_TORCH = """
import importlib.abc, pickle, sys

class NoTorch(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
import skshapley as s

explainer, X = pickle.load(sys.stdin.buffer)
print(float(explainer.transform(X)[0, 0]))
print(s.DeepShapley(explainer.estimator).fit(X).transform(X).shape)
for each in explainer, s.ShapNetRegressor(), s.ShapNetClassifier(), s.ConditionalAutoencoder():
    try:
        each.fit(X, [0, 1])
    except ImportError as error:
        print(error)
"""


def test_without_pytorch_explaining_works_and_training_names_the_extra():
    from tests.networks.modules import random_perceptron

    explainer = quick(random_perceptron([4, 3, 1])).fit(X[:40])
    stored = pickle.dumps((explainer, X[:2]))
    assert b"skshapley.neural" not in stored
    run = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], input=stored, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    value, shape, *errors = run.stdout.decode().splitlines()
    assert float(value) == pytest.approx(explainer.transform(X[:2])[0, 0])
    assert shape == "(2, 4)"
    assert ["skshapley[torch]" in error for error in errors] == [True] * 4
