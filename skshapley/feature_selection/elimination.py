"""Recursive feature elimination."""

from collections.abc import Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import check_scoring, ndcg_score
from sklearn.utils.validation import check_is_fitted

from skshapley.feature_selection.base import BaseSelector
from skshapley.feature_selection.importance import (
    IMPORTANCES,
    held_out_importances,
    training_importances,
)
from skshapley.feature_selection.subsets import Subsets
from skshapley.model_selection.folds import make_splits
from skshapley.model_selection.sample import Sample, Split, members_of
from skshapley.model_selection.training import ranks
from skshapley.models.training import is_trained
from skshapley.tables import Players
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array
from skshapley.utils.validation import aligned, check_count, check_option


class ShapleyRFECV(BaseSelector):
    """Drop the least important features step by step, and keep the number that scores best.

    Each fold eliminates on its own training rows, so its test rows never affect which features
    it scores. The chosen number of features is then found again on all rows.

    Parameters
    ----------
    explainer : estimator or explainer
        A model, whose clones are trained and explained by :class:`AutoShapley`, or an explainer. A
        group in ``feature_groups`` is one feature.
    step : int or float, default=1
        Features to drop at a time; a fraction below 1 is of the features that remain.
    min_features_to_select : int, default=1
        The fewest features to try.
    cv : int, splitter or iterable of splits, default=5
        A number of folds is stratified for classifiers, and keeps ``groups`` whole.
    scoring : str or callable, optional
        The score of the model on held-out rows; by default its ``score`` method, or for a ranker
        the mean NDCG of the queries.
    rule : {"best", "one_se"}, default="best"
        Keep the number of features that scores best, or the fewest whose mean score is within one
        standard error (over folds) of the best.
    importance : {"loss", "mean_abs"}, default="loss"
        As in :class:`ShapleySelector`. ``"mean_abs"`` is taken on the training rows, and needs
        no inner folds.
    inner_cv : int or splitter, default=3
        Splits each training set again, to measure ``importance="loss"``. A number of folds goes
        forward in time if the splits of ``cv`` do.
    n_jobs : int, optional
        Workers over folds; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show progress bars if positive.

    Attributes
    ----------
    support_ : ndarray of bool of shape (n_columns,)
        The selected columns.
    ranking_ : ndarray of int of shape (n_columns,)
        1 for selected columns, and higher the earlier a column was eliminated.
    n_features_ : int
        The number of selected features: the smallest one that meets ``rule``.
    cv_results_ : dict of ndarray
        ``n_features`` in rising order, with ``mean_test_score``, ``std_test_score`` and
        ``split{i}_test_score``.
    estimator_ : estimator
        The model, retrained on all rows with the selected features. ``predict`` and ``score`` of
        this selector take all columns and pass them on as it expects them.
    elimination_ : {"drop", "constant"}
        Whether ``estimator_`` takes only the selected columns, or all with the others constant.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.linear_model import Ridge
    >>> from skshapley import ShapleyRFECV
    >>> X, y = make_regression(n_features=6, n_informative=2, shuffle=False, random_state=0)
    >>> ShapleyRFECV(Ridge(), cv=3).fit(X, y).get_support(indices=True)
    array([0, 1])
    """

    _added: ClassVar[dict[str, Any]] = {"rule": "best"}

    def __init__(
        self,
        explainer: Any,
        *,
        step: float = 1,
        min_features_to_select: int = 1,
        cv: Any = 5,
        scoring: Any = None,
        rule: str = "best",
        importance: str = "loss",
        inner_cv: Any = 3,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.explainer = explainer
        self.step = step
        self.min_features_to_select = min_features_to_select
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.importance = importance
        self.inner_cv = inner_cv
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _scorer(self) -> Any:
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring holds several metrics, but one must choose. Pass just one.")
        model = self._explainer.estimator
        if is_trained(model) or (self.scoring is None and ranks(model)):
            return None
        return check_scoring(model, self.scoring)

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Score each number of features, and eliminate down to the best.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows.
        y : array-like
            Targets.
        **params : dict
            ``groups`` for the splitters, and ``sample_weight`` for the explainer and the
            importances; or what they and the scorer request when metadata routing is enabled.

        Returns
        -------
        self
        """
        check_option(self.importance, "importance", IMPORTANCES)
        check_option(self.rule, "rule", ("best", "one_se"))
        sample, players, metadata = self._begin_fit(X, y, params)
        if is_trained(self._explainer.estimator):
            raise ValueError(
                "ShapleyRFECV retrains the model on fewer and fewer features, and this one is "
                "already trained. Pass sklearn.clone(model), or use ShapleySelector."
            )
        sizes = self._sizes(len(players))
        splits = make_splits(self._explainer, sample, self.cv, metadata.split)
        sample = sample.ordered_as(splits)
        for_scorer = {name: aligned(given, X, name) for name, given in metadata.score.items()}

        def score_split(split: Split) -> list[float]:
            return self._score_path(sample, split, players, sizes, for_scorer)

        tasks: Any = {"n_jobs": self.n_jobs, "verbose": self.verbose, "description": "Folds"}
        scores = np.array(list(run_tasks(score_split, splits, len(splits), **tasks)))[:, ::-1]
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError(
                "Every score is NaN. Use larger or stratified folds, or other scoring."
            )
        self.cv_results_ = {
            "n_features": np.array(sizes[::-1]),
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
        } | {f"split{i}_test_score": row for i, row in enumerate(scores)}
        self.n_features_ = sizes[::-1][_first_good_enough(scores, self.rule)]
        self._refit(
            Subsets(self._explainer, sample, players), [s for s in sizes if s >= self.n_features_]
        )
        return self

    def _sizes(self, n_features: int) -> list[int]:
        """The numbers of features to try, falling."""
        step: Any = self.step
        fewest = check_count(self.min_features_to_select, "min_features_to_select")
        is_share = isinstance(step, Real) and 0 < float(step) < 1
        if not is_share and (not isinstance(step, Integral) or int(step) < 1):
            raise ValueError(f"step must be a positive integer or lie in (0, 1); got {step!r}.")
        sizes = [n_features]
        while sizes[-1] > fewest:
            dropped = max(1, int(round(step * sizes[-1], 9))) if is_share else int(step)
            sizes.append(max(fewest, sizes[-1] - dropped))
        return sizes

    def _path(self, subsets: Subsets, sizes: list[int]) -> Iterator[Array]:
        """Yield which features are left at each size; the first size is all of them."""
        kept = np.ones(len(subsets.players), dtype=bool)
        yield kept
        for size in sizes[1:]:
            explainer, sample = subsets.restrict(kept)
            if self.importance == "mean_abs":
                values, used, _ = training_importances(explainer, sample)
            else:
                splits = make_splits(explainer, sample, self.inner_cv)
                values, used, _ = held_out_importances(explainer, sample, splits, self.importance)
            if subsets.filler is not None:
                values, used = values[kept], used[kept]
            # Unused features go before harmful ones, or a model could be left with no input at all.
            weakest_first = np.flatnonzero(kept)[np.lexsort((values, used))]
            kept = np.isin(np.arange(len(kept)), weakest_first[-size:])
            yield kept

    def _score_path(
        self, sample: Sample, split: Split, players: Players, sizes: list[int], params: Any
    ) -> list[float]:
        subsets = Subsets(self._explainer, sample.take(split.train), players)
        test = sample.take(split.test)
        scorer = self._scorer() or partial(_mean_ndcg, queries=test.queries)
        params = {
            name: np.asarray(value)[split.test] if np.shape(value)[:1] == (len(sample),) else value
            for name, value in params.items()
        }
        return [
            scorer(
                subsets.train(kept),
                subsets.reduce(test.table, kept).copy().native,
                test.y,
                **params,
            )
            for kept in self._path(subsets, sizes)
        ]

    def _refit(self, subsets: Subsets, sizes: list[int]) -> None:
        steps = self._path(subsets, sizes)
        path = list(
            run_tasks(np.copy, steps, len(sizes), verbose=self.verbose, description="Refit")
        )
        self.ranking_ = (1 + len(path) - np.sum(path, axis=0))[subsets.players.of_column]
        self._keep(path[-1], subsets.sample, subsets.players)

    def plot(self, *, color: Any = None, ax: Any = None) -> Any:
        """Draw the held-out score against the number of features.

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
        from skshapley.plot.diagnostics import plot_elimination

        check_is_fitted(self)
        results = self.cv_results_
        scores = np.array([row for name, row in results.items() if name.startswith("split")])
        name = self.scoring if isinstance(self.scoring, str) else "score"
        return plot_elimination(
            results["n_features"], scores, self.n_features_, name, color=color, ax=ax
        )


def _first_good_enough(scores: Array, rule: str) -> int:
    """The first column of ``(n_folds, n_sizes)`` scores that meets the rule."""
    means, n_folds = scores.mean(axis=0), len(scores)
    best = int(np.nanargmax(means))
    if rule == "best" or n_folds == 1 or not np.isfinite(means[best]):
        return best
    return int(np.argmax(means >= means[best] - scores[:, best].std(ddof=1) / np.sqrt(n_folds)))


def _mean_ndcg(ranker: Any, X: Any, y: Any, queries: Any) -> float:
    scores = ranker.predict(X)
    ranked = [rows for rows in members_of(queries) if len(rows) > 1]
    return float(np.mean([ndcg_score([y[rows]], [scores[rows]]) for rows in ranked] or np.nan))
