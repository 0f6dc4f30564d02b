"""How much explanations change when the training data do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from skshapley.explainers.base.explainer import check_explainer
from skshapley.explanation import Explanation
from skshapley.explanation.arrays import by_output
from skshapley.explanation.importance import mean_with_interval, sizes_and_errors
from skshapley.model_selection import agreement
from skshapley.model_selection.folds import (
    at_positions,
    class_labels,
    comparable,
    explain_split,
    read_sample,
    route,
    warn_if_trained,
    with_groups,
)
from skshapley.model_selection.resampling import resample, training_variance
from skshapley.model_selection.sample import Sample, Split
from skshapley.models.training import is_trained
from skshapley.tables import Table, as_table, check_columns
from skshapley.tables.pandas_frame import detached_index
from skshapley.utils.parallel import run_tasks
from skshapley.utils.persistence import Versioned, public
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import check_count, check_option
from skshapley.utils.wording import Z_95

MAX_BYTES = 4 << 30

_COMMON_ROWS = 32, 256  # the fewest and the most that every split explains without X_eval


@dataclass(kw_only=True, eq=False, repr=False)
class AttributionStability(Versioned):
    """The result of :func:`attribution_stability`.

    Attributes
    ----------
    explanations : list of Explanation
        What each split made of its rows.
    importances : DataFrame of shape (n_splits, n_features)
        The mean absolute value of each feature in each split.
    row_agreement : DataFrame
        For each row, ``n_splits`` that explained it and, over pairs of them, the mean ``overlap``
        of the two sets of top features and the share of pairs whose sets are ``identical``. Both
        are NaN for a row explained fewer than twice.
    value_std, sign_agreement, sampling_error : Series
        Columns of :meth:`summary`.
    low, high : Series or None
        Likewise. None in a study that was stored before there were intervals.
    top_k : int
        The size of the top sets.
    sign : {"positive", "negative"} or None
        The sign of the values in a row's top set.
    retrained : bool
        False if the model came trained, so that only the background varied.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skshapley import LinearShapley, attribution_stability
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = attribution_stability(LinearShapley(Ridge().fit(X, y)), X, X_eval=X)
    >>> result.retrained
    False
    """

    explanations: list[Explanation]
    importances: pd.DataFrame
    row_agreement: pd.DataFrame
    value_std: pd.Series
    sign_agreement: pd.Series
    sampling_error: pd.Series
    top_k: int
    sign: str | None
    retrained: bool
    low: pd.Series | None = None
    high: pd.Series | None = None

    _added: ClassVar[dict[str, Any]] = {"low": None, "high": None}

    @property
    def rank_correlations(self) -> pd.DataFrame:
        """Spearman's correlation between the importances of every two splits."""
        splits = self.importances.index
        matrix = agreement.rank_correlations(self.importances.to_numpy())
        return pd.DataFrame(matrix, index=splits, columns=splits)

    @property
    def rank_correlation(self) -> float:
        """The mean of :attr:`rank_correlations` over pairs of different splits."""
        matrix = self.rank_correlations.to_numpy()
        return float(matrix[np.triu_indices_from(matrix, 1)].mean())

    @property
    def top_k_overlap(self) -> float:
        """The share of a row's top features that two splits have in common, on average."""
        return float(self.row_agreement["overlap"].mean())

    @property
    def top_k_changed(self) -> float:
        """The share of rows to which two splits give different top features, on average."""
        return float(1 - self.row_agreement["identical"].mean())

    def summary(self) -> pd.DataFrame:
        """One row per feature, the most important first.

        Returns
        -------
        DataFrame
            ``importance`` and ``importance_std``: the mean absolute value, and its standard
            deviation over splits. ``low`` and ``high``: its 95 % interval, which counts the
            training data, the explained rows and any sampling.
            ``rank_min`` and ``rank_max``: its best and worst place, from 1.
            ``top_k_frequency``: the share of splits with it among the ``top_k`` most important.
            ``sign_agreement``: the share of splits that give a row's value its most common sign.
            ``value_std``: how far one row's value moves between splits. ``sampling_error``: the
            explainer's own standard error of one value; 0 if exact, NaN if unknown. The last two
            are root mean squares over rows, and compare directly.
        """
        # Tied features share the worse place, so that unused ones are not counted into the top.
        ranks = self.importances.rank(axis=1, ascending=False, method="max").astype(int)
        top = agreement.top_features(self.importances.to_numpy(), self.top_k, None)
        table = pd.DataFrame(
            {
                "importance": self.importances.mean(),
                "importance_std": self.importances.std(),
                "low": np.nan if self.low is None else self.low,
                "high": np.nan if self.high is None else self.high,
                "rank_min": ranks.min(),
                "rank_max": ranks.max(),
                "top_k_frequency": top.mean(axis=0),
                "sign_agreement": self.sign_agreement,
                "value_std": self.value_std,
                "sampling_error": self.sampling_error,
            }
        )
        table.attrs["varied"] = self._varied
        return table.sort_values("importance", ascending=False, kind="stable")

    def consensus(self) -> Explanation:
        """The mean of the splits' explanations of ``X_eval``, which is steadier than any one.

        It explains the mean output of the splits' models, so serve that mean with it.

        Returns
        -------
        Explanation
            With the standard deviation over splits as ``std_errors``. That is how far one model's
            value strays. The splits share rows, so it is not divided by their number.
        """
        parts = self.explanations
        if (self.row_agreement["n_splits"] < len(parts)).any():
            raise ValueError(
                "A consensus needs rows that every split has explained. Pass X_eval to "
                "attribution_stability."
            )
        names = ("values", "base_values", "predictions")
        means: dict[str, Any] = {n: np.mean([getattr(p, n) for p in parts], axis=0) for n in names}
        return replace(
            parts[0],
            std_errors=np.std([part.values for part in parts], axis=0, ddof=1),
            n_evaluations=np.sum([part.n_evaluations for part in parts], axis=0),
            shapley_std_errors=None,
            background=f"the mean over the models and backgrounds of {len(parts)} splits",
            **means,
        )

    def plot(self, *, max_features: int = 20, color: Any = None, ax: Any = None) -> Any:
        """Draw each feature's importance in every split, with its interval and range of ranks.

        Parameters
        ----------
        max_features : int, default=20
            The most features to show.
        color : colour, optional
            Any matplotlib colour.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib Axes
        """
        from skshapley.plot.diagnostics import plot_stability

        shown = self.summary()[: check_count(max_features, "max_features")]
        unit, title = self.explanations[0].unit, self._varied.capitalize()
        return plot_stability(self.importances, shown, unit, title, color, ax)

    def plot_rows(self, *, color: Any = None, ax: Any = None) -> Any:
        """Draw how many rows keep their top features from split to split.

        Parameters
        ----------
        color : colour, optional
            Any matplotlib colour.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib Axes
        """
        from skshapley.plot.diagnostics import plot_row_agreement

        identical = self.row_agreement["identical"].dropna().to_numpy()
        if not len(identical):
            raise ValueError(_NO_ROW_TWICE)
        return plot_row_agreement(
            identical, self.top_k, title=self._varied.capitalize(), color=color, ax=ax
        )

    @property
    def _varied(self) -> str:
        if self.retrained:
            return f"model and background vary over {len(self.importances)} splits"
        return f"trained model: only the background varies over {len(self.importances)} splits"

    def _findings(self) -> list[str]:
        rows = (
            f"Between two splits, the top {self.top_k} features change for "
            f"{self.top_k_changed:.0%} of rows (mean overlap {self.top_k_overlap:.0%})."
        )
        return [
            f"AttributionStability ({self._varied})",
            f"Rank correlation of importances between splits: {self.rank_correlation:.2f}.",
            _NO_ROW_TWICE if np.isnan(self.top_k_changed) else rows,
        ]

    def __repr__(self) -> str:
        return "\n".join(self._findings())

    def _repr_html_(self) -> str:
        table = self.summary().to_html(max_rows=20, float_format="{:.3g}".format)
        return f"<p>{'<br>'.join(map(escape, self._findings()))}</p>{table}"


_NO_ROW_TWICE = "No row was explained twice. Pass X_eval or n_repeats to compare single rows."


@public
def attribution_stability(
    explainer: Any,
    X: Any,
    y: Any = None,
    *,
    cv: Any = None,
    X_eval: Any = None,
    top_k: int = 5,
    sign: str | None = None,
    n_repeats: int | None = None,
    groups: Any = None,
    params: dict[str, Any] | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> AttributionStability:
    """Refit an explainer on several parts of the data, and compare its explanations.

    Global importances are often stable while the reasons given for single rows are not, so both
    are measured. Training sets of folds overlap, and therefore differ less than fresh samples
    would; bootstrap samples come closer to that.

    Parameters
    ----------
    explainer : explainer
        With an untrained model, the model and the background vary. With a trained one only the
        background does, and the result says so.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The rows to split.
    y : array-like, optional
        Targets, needed to train an untrained model.
    cv : int, "bootstrap", splitter or iterable of splits, default=5
        Folds and bootstrap samples are stratified for classifiers, and keep ``groups`` whole.
    X_eval : array-like, sparse matrix or data frame, optional
        Rows, not in ``X``, that every split explains. By default each split explains the rows
        that it held out, and single rows are compared only if they are held out more than once.
    top_k : int, default=5
        How many features count as the top, globally and in each row.
    sign : {"positive", "negative"}, optional
        Put only values of this sign in a row's top, as :meth:`Explanation.top` does.
    n_repeats : int, optional
        How often to reshuffle a number of folds, or how many bootstrap samples (20) to draw.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that belong together, as in :func:`cross_val_explain`.
    params : dict, optional
        ``sample_weight`` for the explainer's ``fit``, or any metadata that the explainer and the
        splitter request when metadata routing is enabled. Weights also apply to the importances
        of held-out rows.
    random_state : int, RandomState or Generator, optional
        Seeds the repeats and bootstrap samples.
    n_jobs : int, optional
        Workers over splits; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar over splits if positive.

    Returns
    -------
    AttributionStability

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skshapley import LinearShapley, attribution_stability
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = attribution_stability(
    ...     LinearShapley(Ridge()), X[:350], y[:350], X_eval=X[350:], top_k=3
    ... )
    >>> sorted(result.summary().index[:2])
    ['bmi', 's5']
    """
    check_explainer(explainer)
    check_count(top_k, "top_k")
    check_option(sign, "sign", (None, "positive", "negative"))
    metadata = route("attribution_stability", explainer, cv, with_groups(params, groups))
    sample = read_sample(explainer, X, y, metadata)
    fixed = None if X_eval is None else _read_eval(X_eval, sample.table)
    splits = resample(explainer, sample, cv, metadata.split, n_repeats, random_state)
    sample, classes = sample.ordered_as(splits), class_labels(explainer, sample)
    _check_splits(
        splits, sample, fixed, 1 if classes is None or len(classes) == 2 else len(classes)
    )
    if y is not None:
        warn_if_trained(explainer, "only the background varies")

    common = _common_rows(sample, splits) if fixed is None else np.arange(len(fixed))

    def explain(split: Split) -> tuple[Explanation, Array]:
        """The split's own explanation, and its values of the common rows."""
        train = sample.take(split.train)
        if fixed is not None:
            part = explain_split(explainer, train, fixed, classes)
            return part, by_output(part, part.values)
        both = np.r_[split.test, np.setdiff1d(common, split.test)]
        part = explain_split(explainer, train, sample.table.take(both), classes)
        shared = by_output(part, part.values)[pd.Index(both).get_indexer(common)]
        return at_positions(part, sample.table, both)[: len(split.test)], shared

    tasks: Any = {"n_jobs": n_jobs, "verbose": verbose, "description": "Splits"}
    own, shared = zip(*run_tasks(explain, splits, len(splits), **tasks), strict=True)
    parts = comparable(own)
    table, weights = (sample.table, sample.weights) if fixed is None else (fixed, None)
    rows = [split.test if fixed is None else np.arange(len(fixed)) for split in splits]
    fields = _compare(parts, rows, detached_index(table.index), weights, top_k, sign)
    weights = np.ones(len(table)) if weights is None else weights
    by_training = _margins_of_training(shared, weights[common], splits, len(sample))
    below, above = np.hypot(_margins_of_rows(parts, rows, weights), by_training)
    importance = fields["importances"].mean()
    return AttributionStability(
        explanations=parts,
        top_k=top_k,
        sign=sign,
        retrained=not is_trained(explainer.estimator),
        low=(importance - below).clip(lower=0),
        high=importance + above,
        **fields,
    )


def _common_rows(sample: Sample, splits: list[Split]) -> Array:
    """Rows on which to compare the splits' models, since their own test rows differ by chance."""
    tested = np.unique(np.concatenate([split.test for split in splits]))
    tested = tested if sample.weights is None else tested[sample.weights[tested] > 0]
    size = np.clip(len(splits[0].test), *_COMMON_ROWS)
    return np.sort(np.random.default_rng(0).permutation(tested)[:size])


def _margins_of_rows(parts: list[Explanation], rows: list[Array], weights: Array) -> Array:
    """How far below and above the importance it could be with other explained rows and draws."""
    sums = np.zeros((2, len(weights), len(parts[0].feature_names)))
    for part, positions in zip(parts, rows, strict=True):
        sums[:, positions] += sizes_and_errors(part)
    counts = np.bincount(np.concatenate(rows), minlength=len(weights))
    sizes, errors = sums / np.maximum(counts, 1)[:, None]
    found = mean_with_interval(sizes, errors, weights * (counts > 0))
    # A single row counts as fixed.
    return np.nan_to_num([found["importance"] - found["low"], found["high"] - found["importance"]])


def _margins_of_training(
    values: Sequence[Array], weights: Array, splits: list[Split], n_rows: int
) -> Array:
    """The same with other training rows, from each split's ``values`` of the same rows.

    Absolute values hide how far a weak feature's values move across 0, and grow by that. So each
    value counts with the sign of the splits' mean, and the lower margin takes in the difference.
    """
    signs, shares = np.sign(sum(values)), weights / weights.sum()
    signed = np.array([shares @ (signs * own).mean(axis=2) for own in values])
    absolute = np.array([shares @ np.abs(own).mean(axis=2) for own in values])
    margin = Z_95 * np.sqrt(training_variance(signed, splits, n_rows))
    return np.array([margin + (absolute - signed).mean(axis=0), margin])


def _read_eval(X_eval: Any, table: Table) -> Table:
    rows = as_table(X_eval)
    if rows.labels is not None and table.labels is not None:
        check_columns(rows.labels, table.labels, source="the splits of X")
    if rows.n_columns != table.n_columns:
        raise ValueError(
            f"X_eval has {rows.n_columns} columns and X has {table.n_columns}. Pass the same ones."
        )
    return rows


def _check_splits(splits: list[Split], sample: Sample, fixed: Table | None, n_outputs: int) -> None:
    if len(splits) < 2:
        raise ValueError("cv gave one split, and stability compares splits. Use at least two.")
    if fixed is None and not all(len(split.test) for split in splits):
        raise ValueError("A bootstrap sample left no row out to explain. Pass X_eval.")
    n_rows = len(sample if fixed is None else fixed)
    size = 8 * len(splits) * n_rows * sample.table.n_columns * n_outputs
    if size > MAX_BYTES:
        raise ValueError(
            f"The values of {n_rows} rows in {len(splits)} splits take {size / 2**30:.1f} GiB, and "
            f"the limit is {MAX_BYTES >> 30} GiB. Pass a smaller X_eval, or use fewer splits."
        )


def _compare(
    parts: list[Explanation],
    rows: list[Array],
    index: pd.Index,
    weights: Array | None,
    top_k: int,
    sign: str | None,
) -> dict[str, Any]:
    """The measured fields of the result; ``rows`` are the positions that each part explains."""
    features = pd.Index(parts[0].feature_names, name="feature")
    shape = (len(features), len(parts[0].output_names or [None]))
    values = np.zeros((len(parts), len(index), *shape[::-1]))
    present = np.zeros(values.shape[:2], dtype=bool)
    importances, variances = np.full((2, len(parts), len(features)), np.nan)
    for number, (part, positions) in enumerate(zip(parts, rows, strict=True)):
        own = part.values.reshape(-1, *shape)
        values[number, positions], present[number, positions] = own.transpose(0, 2, 1), True
        share = None if weights is None else weights[positions]
        if share is not None and not share.any():
            raise ValueError(f"All rows held out by split {number} have weight zero. Pass X_eval.")
        importances[number] = np.average(np.abs(own).mean(axis=2), axis=0, weights=share)
        if part.std_errors is not None:
            variances[number] = (part.std_errors.reshape(own.shape) ** 2).mean(axis=(0, 2))
    overlap, identical = agreement.row_agreement(values, present, top_k, sign)
    value_std, sign_agreement = agreement.value_agreement(values, present)
    by_row = {"n_splits": present.sum(axis=0), "overlap": overlap, "identical": identical}
    return {
        "importances": pd.DataFrame(importances, pd.RangeIndex(len(parts), name="split"), features),
        "row_agreement": pd.DataFrame(by_row, index),
        "value_std": pd.Series(value_std, features),
        "sign_agreement": pd.Series(sign_agreement, features),
        "sampling_error": pd.Series(np.sqrt(variances.mean(axis=0)), features),
    }
