"""Why the mean output differs between two groups of rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import clone

from skshapley.engines.base import Attribution
from skshapley.explainers.base.explainer import check_explainer
from skshapley.explainers.base.fit import Fit, fit_of
from skshapley.explanation.arrays import output_position
from skshapley.games.sampling.monte_carlo import TINY, student_factor
from skshapley.models.training import is_trained
from skshapley.plot.diagnostics import plot_difference
from skshapley.removal import Marginal
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.persistence import Versioned, public
from skshapley.utils.typing import Array
from skshapley.utils.validation import aligned, check_weights, listing
from skshapley.utils.wording import of_output

_MOST_SEEDS = 128  # for the rows of a group; each one costs the engine's set-up
# Chosen for coverage on seed 0 of examples/benchmarks/error_bar_coverage.py.
_BORROWED_ROWS = 0.5  # per unit of squared skewness, beyond the first row
_SKEW_WIDENING = 3


@dataclass(kw_only=True, eq=False, repr=False)
class Difference(Versioned):
    """What each feature adds to the mean output, on the way from one group of rows to another.

    Attributes
    ----------
    values : Series by feature
        They sum to ``mean_b - mean_a``. With several outputs, a frame with a column for each.
    std_errors : like ``values``
        From the choice of rows, taken as independent, and from any sampling. They are widened for
        small or skewed groups, so that 1.96 of them make a 95 % interval. NaN for a single row
        under a method that cannot tell its error.
    mean_a, mean_b : float
        The groups' mean outputs. With several outputs, a Series.
    n_a, n_b : int
        Their numbers of rows.
    background : {"X_a", "fitted"}
        ``"X_a"`` if absent features came from the first group. ``"fitted"`` if the values are the
        difference of the groups' mean values under the explainer as it was fitted, which can
        credit a feature that did not change.
    response : {"raw", "probability", "log_odds", "predict"}
        The scale of the values.
    unit : str
        The scale in words.

    Examples
    --------
    >>> from skshapley import ExactShapley, explain_difference
    >>> explainer = ExactShapley(lambda X: X[:, 0] * X[:, 1])
    >>> explain_difference(explainer, [[1, 0], [1, 2]], [[1, 3], [3, 5]]).summary().round(3)
             value  std_error  share
    feature
    x1         5.0      8.066  0.625
    x0         3.0      9.426  0.375
    """

    values: Any
    std_errors: Any
    mean_a: Any
    mean_b: Any
    n_a: int
    n_b: int
    background: str
    response: str
    unit: str

    def __repr__(self) -> str:
        heading = f"Difference({self.unit}, from {self.n_a} to {self.n_b} rows"
        if self.values.ndim == 1:
            heading += f", mean {self.mean_a:.4g} to {self.mean_b:.4g}"
        return f"{heading})\n{self.summary().to_string(max_rows=20, float_format='{:.3g}'.format)}"

    def for_output(self, output: Any) -> "Difference":
        """The difference in one of several outputs."""
        place = output_position(
            self.values.columns.tolist() if self.values.ndim == 2 else [], output
        )
        return replace(
            self,
            values=self.values.iloc[:, place].rename("value"),
            std_errors=self.std_errors.iloc[:, place].rename("std_error"),
            mean_a=float(self.mean_a.iloc[place]),
            mean_b=float(self.mean_b.iloc[place]),
            unit=of_output(self.unit, output),
        )

    def summary(self) -> pd.DataFrame:
        """Each feature's ``value``, ``std_error`` and ``share`` of the change, largest first.

        Several outputs add a level to the index.
        """
        if self.values.ndim == 2:
            each = {output: self.for_output(output).summary() for output in self.values.columns}
            return pd.concat(each, names=["output"])
        change = self.mean_b - self.mean_a
        is_real = abs(change) > 1e-12 * max(abs(self.mean_a), abs(self.mean_b))
        shares = self.values / (change if is_real else np.nan)
        table = pd.DataFrame({"value": self.values, "std_error": self.std_errors, "share": shares})
        return table.sort_values("value", key=abs, ascending=False, kind="stable")

    def plot(
        self,
        *,
        names: tuple[str, str] = ("a", "b"),
        max_features: int | None = 12,
        color: Any = None,
        ax: Any = None,
    ) -> Any:
        """A waterfall from one mean to the other, with 95 % intervals.

        Parameters
        ----------
        names : pair of str, default=("a", "b")
            What to call the groups.
        max_features : int or None, default=12
            The most bars. The features of least effect share the last one.
        color : colour, optional
            Any matplotlib colour, or a pair of them for negative and positive values.
        ax : matplotlib Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib Axes
        """
        if self.values.ndim == 2:
            raise ValueError(
                f"This difference has the outputs {listing(self.values.columns)}. Choose one with "
                "for_output(), and plot that."
            )
        ends = self.mean_a, self.mean_b
        return plot_difference(
            self.values, self.std_errors, ends, names, self.unit, max_features, color, ax
        )


@public
def explain_difference(
    explainer: Any, X_a: Any, X_b: Any, *, sample_weight_a: Any = None, sample_weight_b: Any = None
) -> Difference:
    """Split the change in a model's mean output, from one group of rows to another, by feature.

    The values are the mean Shapley values of ``X_b`` with ``X_a`` as the background, so a feature
    that is the same in all rows gets 0, and swapping the groups negates them. They are exact
    wherever the explainer is. It takes as long as explaining both groups.

    Parameters
    ----------
    explainer : explainer
        It gives the model, scale and method, and is left unchanged. With marginal removal its own
        background plays no part, and it need not be fitted if its model is trained. With another
        removal, the values are the difference of the groups' mean values under it as fitted.
    X_a, X_b : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The groups. A group of one row counts as fixed, and adds nothing to the standard errors.
    sample_weight_a, sample_weight_b : array-like of shape (n_rows,), optional
        Weights of each group's rows, such as exposures or survey weights. Only their ratios count.

    Returns
    -------
    Difference

    Examples
    --------
    >>> from skshapley import ExactShapley, explain_difference
    >>> explainer = ExactShapley(lambda X: X[:, 0] * X[:, 1])
    >>> moved = explain_difference(explainer, [[1, 0], [1, 2]], [[1, 3], [3, 5]])
    >>> moved.mean_a, moved.mean_b, moved.values.tolist()
    (1.0, 9.0, [3.0, 5.0])
    """
    check_explainer(explainer)
    if not explainer.__sklearn_is_fitted__() and is_trained(explainer.estimator):
        fitted = clone(explainer).fit(X_a)
        explainer = fitted if _is_antisymmetric(fit_of(fitted)) else explainer
    fit = fit_of(explainer)  # raises if it is not fitted and its background matters
    rows_a, weights_a = _read_group(fit, X_a, sample_weight_a, "a")
    rows_b, weights_b = _read_group(fit, X_b, sample_weight_b, "b")
    if not _is_antisymmetric(fit):
        a, b = _summarise(fit, rows_a, weights_a, 0), _summarise(fit, rows_b, weights_b, 1)
        return _result(fit, b.values - a.values, a, b, "fitted")

    forward, backward = fit.refit(rows_a.native, weights_a), fit.refit(rows_b.native, weights_b)
    if forward.feature_names != backward.feature_names:
        raise ValueError(
            "The two groups show different columns of the model to be mixed, so their features "
            "differ. Declare them in column_map, or use mixed_columns='share'."
        )
    a, b = _summarise(backward, rows_a, weights_a, 0), _summarise(forward, rows_b, weights_b, 1)
    return _result(forward, (b.values - a.values) / 2, a, b, "X_a")


class _Group(NamedTuple):
    n_rows: int
    n_effective: float  # fewer where the weights differ (Kish)
    output: Array  # (n_outputs,) the mean
    values: Array  # (n_players, n_outputs) the mean
    spread: Array  # their variance between rows
    skewness: Array  # squared, less what chance makes of it
    noise: Array  # the variance of the mean from sampling, as far as the spread misses it


def _read_group(fit: Fit, X: Any, weights: Any, name: str) -> tuple[Table, Array | None]:
    rows = fit.read_request(X)
    if not len(rows):
        raise ValueError(f"X_{name} has no rows, and so no mean. Pass at least one row.")
    if weights is not None:
        weights = check_weights(aligned(weights, X, f"sample_weight_{name}"), len(rows))
        rows, weights = rows.take(np.flatnonzero(weights)), weights[weights > 0]
    return fit.cast_and_check(rows), weights


def _is_antisymmetric(fit: Fit) -> bool:
    """Whether swapping a row and its baseline negates the values, for any pair of rows."""
    is_shapley = fit.engine.quantity == "Shapley" and not fit.is_amortized
    return is_shapley and type(fit.removal) is Marginal


def _summarise(fit: Fit, rows: Table, weights: Array | None, side: int) -> _Group:
    """Explain a group. Blocks of rows get their own random numbers, so that noise averages out."""
    rows, n = fit.cast_and_check(rows), len(rows)
    options: dict[str, Any] = {"n_jobs": fit.n_jobs, "verbose": fit.verbose}
    reseeded, draws = fit.engine.reseeded, fit.engine.reseeded(0) is not fit.engine
    blocks = row_blocks(n, -(-n // _MOST_SEEDS) if draws else n)
    if not draws:
        parts = [fit.engine.run(rows, description="explain_difference", **options)]
    else:
        seeds = np.random.default_rng([fit.problem.seed, side]).integers(
            2**31 - 1, size=len(blocks)
        )

        def explain(block: int) -> Attribution:
            return reseeded(int(seeds[block])).run(rows.take(blocks[block]))

        parts = list(run_tasks(explain, range(len(blocks)), len(blocks), **options))

    values = np.concatenate([part.values for part in parts])
    noise = np.zeros(values.shape[1:])
    if n == 1 and parts[0].std_errors is None and not fit.engine.is_exact:
        noise += np.nan
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    for part, block in zip(parts, blocks, strict=True):
        if part.std_errors is not None:
            # The spread between rows misses noise that they share, and a single row's own.
            errors = part.std_errors * shares[block, None, None]
            noise += np.maximum(errors.sum(axis=0) ** 2 - (errors**2).sum(axis=0) * (n > 1), 0)
    output = shares @ np.concatenate([part.predictions for part in parts])
    mean, size = np.tensordot(shares, values, 1), max(min(n, 2), 1 / (shares @ shares))
    terms = shares[:, None, None] * (values - mean)
    variance = (terms**2).sum(axis=0)
    skewness = size * ((terms / np.sqrt(variance + TINY)) ** 3).sum(axis=0) ** 2
    skewness = np.maximum(skewness * (1 + 6 / size) - 6 / (size + 5), 0)
    return _Group(n, size, output, mean, variance * size**2 / max(1, size - 1), skewness, noise)


def _variance_between_rows(groups: list[_Group]) -> Array | float:
    """Welch's variance of the difference, widened so that 1.96 standard errors cover.

    A small group that looks calmer than the other may only have missed the tail. So it borrows a
    few rows' worth of the other's spread: the more, the more skewed the values are.
    """
    if not groups:
        return 0.0
    n = np.array([group.n_effective for group in groups])[:, None, None]
    spread, skewness = np.array([(group.spread, group.skewness) for group in groups]).swapaxes(0, 1)
    skewness = np.maximum(skewness, np.average(skewness, axis=0, weights=n.ravel()))
    prior = (1 + _BORROWED_ROWS * skewness) * (1 - 1 / n[::-1])
    own, borrowed = spread / n, prior / (prior + n - 1) * np.maximum(spread[::-1] - spread, 0) / n
    total = (own + borrowed).sum(axis=0)
    own, borrowed = own / (total + TINY), borrowed / (total + TINY)
    unsure = (own**2 / (n - 1) + borrowed**2 / np.minimum(n[::-1] - 1, 2)).sum(axis=0)
    # The squared skewness of a mean is what Student's interval leaves out first (Edgeworth).
    widening = 1 + _SKEW_WIDENING * (skewness / n * own**3).max(axis=0)
    return total * widening * student_factor(1 / np.clip(unsure, 1e-9, 1))


def _result(fit: Fit, values: Array, a: _Group, b: _Group, background: str) -> Difference:
    response = fit.problem.response
    index = pd.Index(fit.feature_names, name="feature")
    outputs = pd.Index(response.output_names or [0], name="output")
    variances = a.noise + b.noise + _variance_between_rows([g for g in (a, b) if g.n_rows > 1])
    found = Difference(
        values=pd.DataFrame(values + 0.0, index, outputs),
        std_errors=pd.DataFrame(np.sqrt(variances), index, outputs),
        mean_a=pd.Series(a.output, outputs),
        mean_b=pd.Series(b.output, outputs),
        n_a=a.n_rows,
        n_b=b.n_rows,
        background=background,
        response=response.scale,
        unit=response.unit or response.scale,
    )
    return found if response.output_names else replace(found.for_output(0), unit=found.unit)
