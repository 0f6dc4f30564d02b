"""The two games of a loss from their definition, and small problems to play them on."""

import numpy as np
from scipy.special import expit

from tests.oracles import all_coalitions, shapley_of_table


def squared(y, p):
    return (y - p) ** 2


def log_loss(y, p):
    return -np.log(np.maximum(p[..., y] if p.ndim > 1 else p if y else 1 - p, 1e-12))


def loss_values(predict, loss, X, y, background, average="prediction", link=None, weights=None):
    """Values (n, d) and base values (n,), by enumeration."""
    link, masks, tables = link or np.positive, all_coalitions(X.shape[1]), []
    for row, label in zip(X, y, strict=True):
        outputs = np.asarray(
            predict(np.where(masks[:, None], row, background).reshape(-1, len(row)))
        )
        if average == "loss":
            each = loss(label, link(outputs)).reshape(len(masks), -1)
            tables.append(np.average(each, axis=1, weights=weights))
        else:
            each = outputs.reshape(len(masks), -1, *outputs.shape[1:])
            tables.append(loss(label, link(np.average(each, axis=1, weights=weights))))
    tables = np.array(tables)
    return shapley_of_table(tables.T).T, tables[:, 0]


def number(X):
    """A model with interactions, which ignores every column after the fifth."""
    return X[:, 0] * X[:, 1] + np.sin(X[:, 2]) * (1 + X[:, 3] * X[:, 0]) + 0.8 * X[:, 4]


def chance(X):
    return expit(number(X))


def sample(n, d=6, seed=0):
    """Rows, a noisy number and a noisy class."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, number(X) + rng.normal(size=n) / 2, (rng.random(n) < chance(X)).astype(int)
