"""Games with known values."""

import numpy as np


def taxi(S):
    return (S * np.array([6.0, 12.0, 42.0])).max(axis=1)


def two_players(S):
    return np.array([0.0, 10.0, 12.0, 23.0])[S @ [1, 2]]


def random_table(d, seed=0, outputs=()):
    table = np.random.default_rng(seed).normal(size=(2**d, *outputs))
    return lambda S: table[S @ (1 << np.arange(d))]


def term_game(d, terms):
    """The game that pays ``terms[T]`` once all of T are present, and its Shapley values."""
    values = np.zeros(d)
    for members, worth in terms.items():
        values[list(members)] += worth / len(members)
    return lambda S: sum(c * S[:, list(T)].all(axis=1) for T, c in terms.items()), values


def order_two(d, seed=0):
    rng = np.random.default_rng(seed)
    return term_game(d, {tuple({i, j}): rng.normal() for i in range(d) for j in range(i + 1)})
