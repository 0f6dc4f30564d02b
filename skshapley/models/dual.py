"""scikit-learn's kernel machines in their dual form, and what an SVM makes of its pairs' scores."""

import copy
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from skshapley.models.heads import Sigmoid
from skshapley.models.wrappers import PREDICTING, is_stock
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_CELLS_IN_CACHE = 12_000
_METHODS = (*PREDICTING, "_decision_function", "_get_kernel")


class Dual(NamedTuple):
    """Raw scores ``kernel(X, centres) @ alpha + intercept``."""

    kernel: Any  # a name in ``sklearn.metrics.pairwise``, or a callable
    centres: Any  # (n_centres, n_columns), as stored: perhaps sparse, or in single precision
    alpha: Array  # (n_centres, n_scores)
    intercept: Array  # (n_scores,)
    gamma: Any = None
    degree: Any = None
    coef0: Any = None


def kernel_of(model: Any) -> Any:
    """The ``Dual.kernel`` of a model that ``read_dual`` takes, else None."""
    is_known = isinstance(model, SVC | NuSVC | SVR | NuSVR | OneClassSVM | KernelRidge)
    return model.kernel if is_known and is_stock(model, _METHODS) else None


def read_dual(model: Any) -> Dual:
    """An SVM or a kernel ridge. Several classes have one score for each pair of them."""
    if isinstance(model, KernelRidge):
        centres, alpha = model.X_fit_, np.asarray(model.dual_coef_, dtype=np.float64)
        alpha = alpha.reshape(len(alpha), -1)
        gamma = 1 / centres.shape[1] if model.gamma is None else model.gamma
        intercept = np.zeros(alpha.shape[1])
    else:
        centres, gamma, intercept = model.support_vectors_, model._gamma, model.intercept_
        alpha = model.dual_coef_
        alpha = (alpha.toarray() if sparse.issparse(alpha) else alpha).T
        if alpha.shape[1] > 1:
            alpha = _by_pair(alpha, model.n_support_)
    return Dual(model.kernel, centres, alpha, intercept, gamma, model.degree, model.coef0)


def latent_dual(model: Any) -> Dual | None:
    """The latent mean of a Gaussian process of two classes, whose sign is its prediction."""
    is_known = isinstance(model, GaussianProcessClassifier) and is_stock(model)
    if not is_known or len(model.classes_) != 2 or not model.kernel_.requires_vector_input:
        return None
    inner = model.base_estimator_
    alpha = (inner.y_train_ - inner.pi_)[:, None]
    return Dual(inner.kernel_, np.asarray(inner.X_train_), alpha, np.zeros(1))


def _by_pair(packed: Array, n_support: Array) -> Array:
    """libsvm gives each vector one coefficient for each class other than its own."""
    classes = np.repeat(np.arange(len(n_support)), n_support)
    return np.column_stack(
        [
            packed[:, j - 1] * (classes == i) + packed[:, i] * (classes == j)
            for i, j in combinations(range(len(n_support)), 2)
        ]
    )


def counts_votes(model: Any) -> bool:
    """Whether this is an SVM whose decision function ranks several classes by their votes."""
    is_ranked = isinstance(model, SVC | NuSVC) and model.decision_function_shape == "ovr"
    return is_ranked and len(model.classes_) > 2 and is_stock(model, _METHODS)


def one_against_one(model: Any) -> Any:
    """The same SVM, with the scores of the pairs as its decision function."""
    twin = copy.copy(model)
    twin.decision_function_shape = "ovo"
    return twin


def votes(n_classes: int, scores: Array) -> Array:
    """The pairs that each class wins, plus under a third for its margins, which breaks ties."""
    pairs = np.array(list(combinations(range(n_classes), 2)))
    first, second = np.eye(n_classes)[pairs.T]
    margins = scores @ (first - second)
    won = (scores >= 0) @ (first - second) + second.sum(axis=0)
    return won + margins / (3 * (np.abs(margins) + 1))


def coupled(slopes: Array, shifts: Array, scores: Array) -> Array:
    """libsvm's probabilities: Platt's curve for each pair, then Wu, Lin and Weng's coupling (2004).

    Its iteration stops up to 0.005 short of the solution, even for two classes, and so is followed
    step by step. Two classes have one score, and get the probability of the second.
    """
    if len(scores) > (most := max(256, _CELLS_IN_CACHE // scores.shape[1])):
        return np.vstack(
            [coupled(slopes, shifts, scores[b]) for b in row_blocks(len(scores), most)]
        )
    is_binary = scores.shape[1] == 1  # for which scikit-learn turns libsvm's sign
    odds = np.ascontiguousarray(scores.T) * (slopes if is_binary else -slopes)[:, None]
    odds -= shifts[:, None]
    wins = np.clip(Sigmoid()(odds), 1e-7, 1 - 1e-7)
    return (1 - _couple_two(wins[0]))[:, None] if is_binary else _couple(wins).T


def _couple(wins: Array) -> Array:
    """Minimise ``p Q p`` by coordinates, from the first class's chance in each pair."""
    k = round((1 + np.sqrt(1 + 8 * len(wins))) / 2)
    Q = np.zeros((k, k, wins.shape[1]))
    for (i, j), win in zip(combinations(range(k), 2), wins, strict=True):
        Q[i, j] = Q[j, i] = win * (win - 1)
        Q[i, i] += (1 - win) ** 2
        Q[j, j] += win**2
    result, running = np.empty(Q.shape[1:]), np.arange(wins.shape[1])
    p = np.full(result.shape, 1 / k)
    for _ in range(max(100, k)):
        slopes = np.einsum("ijn,jn->in", Q, p)
        level = np.einsum("in,in->n", p, slopes)
        goes_on = np.abs(slopes - level).max(axis=0) >= 0.005 / k
        if not goes_on.all():
            result[:, running] = p
            running, Q, p, slopes, level = (
                a.compress(goes_on, axis=-1) for a in (running, Q, p, slopes, level)
            )
        if not len(running):
            break
        size = np.ones(len(running))  # of p, which is scaled back once per sweep
        for t in range(k):
            step = (level / size - slopes[t]) / Q[t, t]
            level += step * (step * Q[t, t] + 2 * slopes[t])
            slopes += step * Q[t]
            p[t] += step
            size += step
        p /= size
    result[:, running] = p
    return result


def _couple_two(win: Array) -> Array:
    """``_couple`` for the first of two classes, where a sweep is a formula in its error."""
    result, running, gap = np.empty(len(win)), np.arange(len(win)), 0.5 - win
    while len(running):  # each half sweep about squares the error
        result[running] = p = win + gap
        left = np.flatnonzero(np.abs(gap) * (0.5 + np.abs(p - 0.5)) >= 0.0025)
        running, win, gap = running[left], win[left], gap[left]
        loss = 1 - win
        gap = gap * gap * loss / (loss * loss - gap * (loss - gap))
        gap = -gap * gap * win / (win * win + gap * (win + gap))
    return result
