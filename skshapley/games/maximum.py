"""Shapley values of a maximum, in closed form."""

from typing import Any

import numpy as np
from scipy.special import beta

from skshapley.games.values import GameValues
from skshapley.utils.persistence import public
from skshapley.utils.typing import Array


@public
def max_shapley_values(x: Any, baseline: Any) -> GameValues:
    """Exact Shapley values of ``max(x)``, where an absent input takes its baseline (MaxSHAP).

    With a baseline of 0 and no negative input this is the airport rule: each step between sorted
    inputs is split equally among those at or above it. ``d`` inputs cost ``O(d log d)``.

    Parameters
    ----------
    x : array-like of shape (..., n_players)
        The inputs. Leading axes hold separate games.
    baseline : float or array-like
        The value of each input when it is absent; broadcast to the shape of ``x``.

    Returns
    -------
    GameValues
        With ``values`` shaped like ``x``, summing to ``max(x) - max(baseline)`` in each game.

    References
    ----------
    Lundberg and Lee (2017), "A unified approach to interpreting model predictions".

    Examples
    --------
    >>> from skshapley.games import max_shapley_values
    >>> max_shapley_values([6, 12, 42], 0).values
    array([ 2.,  5., 35.])
    """
    x, baseline = _finite(x, "x"), _finite(baseline, "baseline")
    if x.ndim == 0 or x.shape[-1] == 0:
        raise ValueError(f"x has shape {x.shape}. Pass one number per player, and at least one.")
    try:
        baseline = np.broadcast_to(baseline, x.shape)
    except ValueError:
        raise ValueError(
            f"baseline has shape {baseline.shape}, which does not fit x of shape {x.shape}. "
            "Pass one number, or one per player."
        ) from None
    return GameValues(values=max_rule(x, baseline), std_errors=np.zeros(x.shape))


def max_rule(x: Array, baseline: Array) -> Array:
    """Baseline Shapley values of the maximum over the last axis of two broadcastable arrays.

    The maximum is the integral over ``t`` of "some input exceeds ``t``". If ``p`` inputs exceed
    ``t`` only when present and ``m`` only when absent, each of the first gains ``B(p, m + 1)``
    and each of the second loses ``B(m, p + 1)``, with ``B`` the beta function.
    """
    x, baseline = np.broadcast_arrays(x, baseline)
    d = x.shape[-1]
    # Levels that one input exceeds whether present or absent give nobody anything.
    floor = np.minimum(x, baseline).max(axis=-1, keepdims=True)
    levels = np.maximum(np.concatenate([x, baseline], axis=-1, dtype=np.float64), floor)
    order = np.argsort(levels, axis=-1)
    ascending = np.take_along_axis(levels, order, axis=-1)
    steps = np.diff(ascending, axis=-1, prepend=ascending[..., :1])
    is_input = order < d
    p = np.cumsum(is_input[..., ::-1], axis=-1)[..., ::-1]
    m = np.arange(2 * d, 0, -1) - p
    gains = np.cumsum(steps * beta(np.maximum(p, 1), m + 1), axis=-1)
    losses = np.cumsum(steps * beta(np.maximum(m, 1), p + 1), axis=-1)
    shares = np.empty(levels.shape)
    np.put_along_axis(shares, order, np.where(is_input, gains, losses), axis=-1)
    return shares[..., :d] - shares[..., d:]


def _finite(given: Any, name: str) -> Array:
    numbers = np.asarray(given)
    if numbers.dtype.kind not in "fiub" or not np.isfinite(numbers).all():
        raise ValueError(
            f"{name} holds text, missing or infinite values, and a maximum of those cannot be "
            "divided. Pass finite numbers."
        )
    return numbers.astype(np.float64)
