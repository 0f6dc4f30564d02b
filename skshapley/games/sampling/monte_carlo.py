"""What every Monte Carlo estimate of values shares: strata, stages, the remainder and widening.

A sampled engine draws references in :class:`Strata`, two from each. With ``y`` the two draws of a
stratum, each times half its weight, it adds up ``y[0] + y[1]`` for the values and
``(y[0] - y[1]) ** 2`` for their variances. :func:`finish` makes those add up and cover, and
:func:`in_stages` repeats all that over :func:`stage_sizes` until ``tol`` is met.
Values and variances are ``(n_rows, n_players, n_outputs)``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from skshapley.utils.typing import Array

MIN_DRAWS = 8
TINY = 1e-300

_RARE = 8  # times lighter than a column's usual level
_MOST_LEVELS = 12  # rare ones in a column, beyond which they are pooled into its two tails
_LEVEL_DRAWS = 2, 8  # the fewest and the most that a rare level is raised to
_LEVEL_SHARE = 1 / 8  # of all draws, at most, for that


def check_draws(budget: int) -> None:
    """Raise unless this many references can tell their own error."""
    if budget < MIN_DRAWS:
        raise ValueError(
            f"budget={budget} is too small: standard errors take {MIN_DRAWS} background rows. "
            f"Set budget to at least {MIN_DRAWS}, or to 'auto'."
        )


def rounded(numbers: Array) -> Array:
    """To single precision, so that weights and repeated rows, a last bit apart, draw alike."""
    return numbers.astype(np.float32).astype(np.float64)


def rare_levels(codes: Array, weights: Array) -> Array:
    """Number the rare levels of ``Table.codes``, and give each row its first, or 0 for none.

    A row with such a level may predict like any other, and still decide a value once it is mixed
    with the explained row. Levels go by their weight times their column's number of rare ones, so
    that flags precede long tails.
    """
    levels, least = np.zeros(len(codes), dtype=np.intp), np.full(len(codes), np.inf)
    weights = rounded(weights)
    for j, column in enumerate(codes.T + 1):  # missing values are level 0
        shares = np.bincount(column, weights)
        ratios = (shares * shares.sum() / (shares @ shares)).round(4)
        is_rare = (ratios < 1 / _RARE) | (ratios > _RARE)
        # Among numbers that hardly repeat, a code such as -999 stands out by its ties.
        is_rare[[1 % len(shares), -1]] |= ratios[[1 % len(shares), -1]] > 2
        is_rare[0] = True
        is_rare &= shares > 0
        if not (count := int(is_rare.sum())):
            continue
        names = is_rare.cumsum() * is_rare
        if count > _MOST_LEVELS:
            names[1:] = is_rare[1:] * (2 + (shares.cumsum()[1:] > shares.sum() / 2))
        keys = np.where(names > 0, count * rounded(np.bincount(names, shares))[names], np.inf)
        earlier = np.flatnonzero(keys[column] < least)
        least[earlier] = keys[column[earlier]]
        levels[earlier] = j * (_MOST_LEVELS + 1) + names[column[earlier]]
    _, first, place = np.unique(levels, return_index=True, return_inverse=True)
    return (1 + np.argsort(np.argsort(least[first], kind="stable")))[place] * (levels > 0)


def raise_rare_levels(
    claims: Array, levels: Array, n_draws: int, share: float = _LEVEL_SHARE
) -> tuple[Array, Array]:
    """Factors on the rows' ``claims`` to draws, such that a sample sees each of ``rare_levels``.

    Also returns the levels that need a stratum of their own, and 0 for the other rows.
    """
    sizes, spare = np.bincount(levels), share * n_draws
    expected = rounded(np.bincount(levels, claims) * n_draws / claims.sum()) + TINY
    each = np.clip(0.7 * spare / max(1, int(np.sum(expected[1:] < _LEVEL_DRAWS[1]))), *_LEVEL_DRAWS)
    extra = np.maximum(np.minimum(each, sizes) - expected, 0)
    extra[0] = 0
    spare *= np.sqrt(spare / max(spare, extra.sum()))  # less where most levels stay unseen anyway
    is_stratum = expected < 3 * _LEVEL_DRAWS[1]
    # A stratum's rows leave their places along the outputs, which costs a little too.
    is_stratum &= np.cumsum(extra + is_stratum * expected / 8) <= spare
    extra *= is_stratum
    return (1 + extra / expected)[levels], np.where(is_stratum[levels], levels, 0)


def from_median(outputs: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The outputs less their median, each row's distance, and a root of that with a mean of 1.

    Draws go by the root, since a mixed row takes only some of what makes a reference extreme.
    """
    orders, each = np.argsort(outputs, axis=0), np.arange(outputs.shape[1])
    middles = (weights[orders].cumsum(axis=0) > 0.49999 * weights.sum()).argmax(axis=0)
    gaps = outputs - outputs[orders[middles, each], each]
    distances = rounded(np.abs(gaps).sum(axis=1))
    return gaps, distances, distances**0.4 / (weights @ distances**0.4 + TINY)


class Strata:
    """Stratified sampling of references along their sorted outputs, with two draws per stratum.

    ``levels`` are the references' :func:`rare_levels`, which get at most this ``share`` of
    samples of about ``n_draws``.
    """

    def __init__(
        self,
        outputs: Array,
        weights: Array,
        levels: Array,
        n_draws: int,
        share: float = _LEVEL_SHARE,
    ) -> None:
        weights = rounded(weights)
        gaps, distances, roots = from_median(outputs, weights)
        emphasis = 0.7 + roots  # and a little by the whole distance, for outliers
        emphasis += 0.3 * distances / (weights @ distances + TINY)
        factors, raised = raise_rare_levels(weights * emphasis, levels, n_draws, share)
        signed = distances * np.sign(gaps[:, 0]) ** (gaps.shape[1] == 1)
        self.ranked = np.lexsort((signed, gaps.argmax(axis=1), raised))
        both = weights[self.ranked], (weights * emphasis * factors)[self.ranked]
        self.ends, self.size_ends = (np.r_[0, np.cumsum(a)] / a.sum() for a in both)
        self.borders = self.size_ends[1:-1][np.diff(raised[self.ranked]) > 0]

    def draw(self, n_strata: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The weights of the strata, which sum to 1, and their references in pairs."""
        cuts, nearest = (
            np.linspace(0, 1, n_strata + 1),
            np.rint(self.borders * n_strata).astype(int),
        )
        inside = nearest % n_strata > 0
        cuts[nearest[inside]] = self.borders[inside]  # or a level's edge hides among common rows
        cuts = np.interp(cuts, self.size_ends, self.ends)
        points = cuts[:-1, None] + np.diff(cuts)[:, None] * rng.random((n_strata, 2))
        return np.diff(cuts), self.ranked[np.searchsorted(self.ends[1:-1], points.ravel())]


def student_factor(degrees_of_freedom: float | Array) -> Array:
    """Widens a variance so that 1.96 standard errors make Student's 95 % interval."""
    return (stdtrit(degrees_of_freedom, 0.975) / 1.96) ** 2


def player_shares(claims: Array, *fallbacks: Array) -> Array:
    """Shares of a remainder, along axis 1: by the first claims that are not all 0, else even."""
    for fallback in (*fallbacks, np.ones(1)):
        claims = np.where(claims.sum(axis=1, keepdims=True) > 0, claims, fallback)
    return claims / claims.sum(axis=1, keepdims=True)


def finish(
    values: Array,
    variances: Array,
    totals: Array,
    *,
    freedom: Array,
    n_strata: float,
    reach: Array | None = None,
    tails: float = 1,
) -> tuple[Array, Array]:
    """Values that add up to ``totals`` ``(n_rows, n_outputs)``, and variances that cover.

    ``freedom`` is Satterthwaite's for each variance: twice its square, over the sum of its terms'
    squares. ``reach`` says how the players' noise would compare without heavy tails, and
    ``tails`` how far a low ``freedom`` is a sign of those.
    """
    shares = player_shares(variances, values**2)
    corrections = shares * (totals - values.sum(axis=1))[:, None]
    freedom = np.maximum(freedom, 2)
    widened = (variances + corrections**2) * student_factor(freedom)
    # Where a few draws make most of the noise, other players have such draws that were not made.
    lumpiness = tails * (shares * 2 / freedom).sum(axis=1, keepdims=True)
    even = 1 / max(1, values.shape[1])
    exposure = even if reach is None else (player_shares(reach) + even) / 2
    widened = np.maximum(widened, lumpiness * widened.sum(axis=1, keepdims=True) * exposure)
    # A player may have done nothing in these draws, and still not be worth exactly 0.
    unseen = widened.mean(axis=1, keepdims=True) / (8 * n_strata) + (1e-12 * totals[:, None]) ** 2
    return values + corrections, widened + unseen + TINY


def stage_sizes(first: int, total: int, *, most: float = np.inf, growth: float = 2) -> list[int]:
    """Sizes that grow from ``first`` to ``most`` and sum to ``total``; the last takes the rest."""
    sizes, size = [], int(min(first, most))
    while total >= size + (following := int(min(growth * size, most))):
        sizes.append(size)
        total, size = total - size, following
    return [*sizes, total]


class Staged(NamedTuple):
    """The mean of the stages that each row took."""

    values: Array
    std_errors: Array
    spent: Array  # (n_rows,) the sum of their sizes
    converged: Array | None  # (n_rows,); None without a tolerance


def in_stages(
    estimate: Callable[[int, Array], tuple[Array, Array]],
    sizes: list[int],
    n_rows: int,
    tol: float | None,
    *,
    power: float = 1,
    floor: Callable[[Array, Array, Array, int], Array] | None = None,
) -> Staged:
    """Average independent stages, each for the rows that still have an error above ``tol``.

    ``estimate(stage, positions of rows)`` returns values and variances. A stage counts by its size,
    or by its precision up to that ``power`` of its size. ``floor(std_errors, values, positions,
    spent)`` may raise the errors that are reported.
    """
    running, spent = np.arange(n_rows), np.zeros(n_rows, dtype=np.int64)
    for stage, size in enumerate(sizes):
        found, new = estimate(stage, running)
        if not stage:
            values, variances, errors = np.zeros((3, *found.shape))
        old, players = variances[running], tuple(range(1, found.ndim - 1))
        # One weight for all players keeps their sum. An early stage that merely looks precise
        # gets no more than its share of the rows, and a later one cannot silence it altogether.
        before, now = (each.mean(players, keepdims=True) + TINY for each in (old, new))
        so_far = np.array(sizes[: stage + 1]) / size
        share = np.clip(before / (before + now), 1 / so_far.sum(), 1 / (so_far**power).sum())
        values[running] += share * (found - values[running])
        variances[running] = (1 - share) ** 2 * old + share**2 * new
        errors[running] = np.sqrt(variances[running])
        spent[running] += size
        if floor is not None:
            errors[running] = floor(errors[running], values[running], running, spent[running[0]])
        if tol is not None:
            running = running[(errors[running] > tol).any(axis=tuple(range(1, found.ndim)))]
            if not len(running):
                break
    converged = None if tol is None else ~np.isin(np.arange(n_rows), running)
    return Staged(values, errors, spent, converged)
