"""Networks with chosen weights, and DeepLIFT and DASP written out one unit at a time."""

import warnings
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.neural_network import MLPRegressor

ACTIVATIONS = {
    "relu": lambda y: np.maximum(y, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "identity": lambda y: y,
}


def import_torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    return torch


def fit_quietly(model, X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(X, y)


def perceptron(coefs, intercepts=None, activation="relu"):
    """An MLPRegressor with these weights."""
    coefs = [np.array(W, dtype=float) for W in coefs]
    model = MLPRegressor(
        hidden_layer_sizes=[len(W) for W in coefs[1:]], activation=activation, max_iter=1
    )
    fit_quietly(model, np.zeros((2, len(coefs[0]))), np.zeros((2, coefs[-1].shape[1])).squeeze())
    model.coefs_ = coefs
    model.intercepts_ = intercepts or [np.zeros(W.shape[1]) for W in coefs]
    return model


def random_perceptron(sizes, seed=0, activation="relu"):
    rng = np.random.default_rng(seed)
    coefs = [rng.normal(size=shape) / np.sqrt(shape[0]) for shape in pairwise(sizes)]
    return perceptron(coefs, [rng.normal(size=n) / 2 for n in sizes[1:]], activation)


def relative_error(values, exact):
    return np.linalg.norm(values - exact) / np.linalg.norm(exact)


def deeplift_by_edges(model, x, b, rule):
    """The product of each layer's matrix of edge multipliers."""
    g = ACTIVATIONS[model.activation]

    def slope(y, delta):
        if abs(delta) < 1e-7:
            return (g(y + 1e-6) - g(y - 1e-6)) / 2e-6
        return (g(y + delta) - g(y)) / delta

    chain = np.diag(x - b)
    for W, c in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        edges = np.empty_like(W)
        for unit, y in enumerate(b @ W + c):
            t = W[:, unit] * (x - b)
            plus, minus = t[t > 0].sum(), t[t < 0].sum()
            up = (slope(y, plus) + slope(y + minus, plus)) / 2
            down = (slope(y, minus) + slope(y + plus, minus)) / 2
            signed = np.select([t > 0, t < 0], [up, down], (up + down) / 2)
            edges[:, unit] = W[:, unit] * (slope(y, t.sum()) if rule == "rescale" else signed)
        chain, x, b = chain @ edges, g(x @ W + c), g(b @ W + c)
    return chain @ model.coefs_[-1]


def dasp_by_loops(model, x, b):
    """DASP of a ReLU perceptron, over every size."""

    def output(mean, variance):
        for W, c in zip(model.coefs_[1:], model.intercepts_[1:], strict=True):
            sd = np.sqrt(variance) + 1e-100
            z = np.clip(mean / sd, -30, 30)
            first = mean * norm.cdf(z) + sd * norm.pdf(z)
            second = (mean**2 + variance) * norm.cdf(z) + mean * sd * norm.pdf(z)
            mean, variance = first @ W + c, np.maximum(second - first**2, 0) @ W**2
        return mean

    d, terms = len(x), model.coefs_[0] * (x - b)[:, None]
    values = np.zeros((d, model.n_outputs_))
    for i, k in np.ndindex(d, d):
        others = np.delete(terms, i, axis=0)
        mean = b @ model.coefs_[0] + model.intercepts_[0] + k * others.mean(axis=0)
        variance = others.var(axis=0) * k * (d - 1 - k) / (d - 2)
        values[i] += (output(mean + terms[i], variance) - output(mean, variance)) / d
    return values
