"""Data and games shared by the tests of both valuers."""

import numpy as np


def flipped_labels(n, n_val=200):
    """Two separate classes, with every tenth training label wrong."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n + n_val)
    X, flipped = rng.normal(size=(n + n_val, 4)) + 2 * y[:, None], np.arange(n) % 10 == 0
    return X[:n], y[:n] ^ flipped, {"X_val": X[n:], "y_val": y[n:]}, flipped


def neighbour_game(X, y, X_val, y_val, k):
    def matches(members, x, label):
        nearest = sorted(np.flatnonzero(members), key=lambda i: ((X[i] - x) ** 2).sum())
        return sum(y[i] == label for i in nearest[:k]) / k

    points = list(zip(X_val, y_val, strict=True))
    return lambda S: np.array([np.mean([matches(row, *point) for point in points]) for row in S])
