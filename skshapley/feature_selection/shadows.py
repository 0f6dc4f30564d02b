"""Selection of the features that beat shuffled copies of themselves."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explanation import Explanation
from skshapley.feature_selection.base import BaseSelector
from skshapley.feature_selection.columns import replace_columns, take_columns
from skshapley.feature_selection.outcome import per_output, read_outcome
from skshapley.feature_selection.randomization import (
    CORRECTIONS,
    adjust,
    forward_only,
    make_rings,
    ring_z_score,
)
from skshapley.model_selection.folds import Sample, Split, class_labels, fit_clone, make_splits
from skshapley.models.training import is_frozen, is_trained
from skshapley.tables import Players
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import check_count, check_number, check_option, draw_seed

# Features this significant in earlier folds, after Bonferroni's correction, are taken out of the
# outcome. Taking out all features would let correlated noise columns vouch for each other.
_ESTABLISHED = 0.005


class _FoldTest:
    """Compares each feature with its shadows on rows that the explainer has not seen."""

    def __init__(
        self, fitted: BaseExplainer, test: Sample, seats: Array, rings: Array, established: Array
    ) -> None:
        self.fitted, self.established = fitted, established
        self.rows = test.take(seats.ravel())
        self.seats: Array = np.arange(seats.size).reshape(seats.shape)
        self.ring_of_row = np.repeat(rings, seats.shape[1])
        self.real = fitted.explain(self.rows.table.native)
        self.outcome = read_outcome(fitted, self.real, self.rows.y)

    def scores(self, feature: int, columns: Array) -> Array | None:
        """A row per ring: the feature's score, then each shadow's. None if it got no credit."""
        if not self.real.values[:, feature].any():
            return None
        table, own = self.rows.table, take_columns(self.rows.table, columns)
        turns = [self._score(self.real, feature)]
        for turn in range(1, self.seats.shape[1]):
            shadow = own.take(np.roll(self.seats, turn, axis=1).ravel())
            explanation = self.fitted.explain(replace_columns(table, columns, shadow).native)
            turns.append(self._score(explanation, feature))
        return np.column_stack(turns)

    def _score(self, explanation: Explanation, feature: int) -> Array:
        """How well the feature's values line up with what established features leave of y."""
        values, base_values, _ = per_output(explanation)
        others = self.established & (np.arange(values.shape[1]) != feature)
        residuals = self.outcome.residuals(base_values + values[:, others].sum(axis=1))
        by_row = (values[:, feature] * residuals).sum(axis=1)
        weights = 1 if self.rows.weights is None else self.rows.weights
        return np.bincount(self.ring_of_row, by_row * weights)


class ShapleyShadowSelector(BaseSelector):
    """Keep the features that beat shuffled copies of themselves, at a chosen error rate.

    On held-out rows, a feature's Shapley values should line up with the outcome. Its *shadows*
    are the same column, shuffled among those rows and put in its place, and for a useless feature
    they do equally well. That gives an exact randomization test in each fold. The model sees no
    extra columns, so any pipeline works unchanged.

    Each fold is tested with a model trained only on the folds before it. The tests are then
    independent, and a correlation that is in the data by chance counts once. (Repeating the
    shuffle on the same rows, as Boruta does, confirms such a correlation again and again.)

    The null hypothesis is that a feature is independent of the outcome and the other features.
    A proxy of a relevant feature is therefore kept if the model uses it. Rows, or ``groups`` of
    rows, must be independent of each other. Every row is explained up to
    ``1 + n_shadows * n_features`` times, so prefer a linear or tree explainer.

    Parameters
    ----------
    explainer : explainer
        Of an untrained model, or of a frozen one that was trained on other rows. A group in
        ``feature_groups`` is one feature, shuffled and kept as a whole.
    alpha : float, default=0.05
        The error rate to allow.
    correction : {"holm", "bonferroni", "fdr"}, default="holm"
        With the first two, ``alpha`` bounds the chance of any false selection. With ``"fdr"``
        (Benjamini and Hochberg), it bounds the expected share of false ones among the selected.
    n_shadows : int, default=3
        Shuffled copies per feature. With ``m`` of them, the test has about the power that endless
        copies would have on a share ``m / (m + 1)`` of the rows.
    cv : int, splitter or iterable of splits, default=5
        Test sets must not overlap. A number of folds is shuffled, is stratified for classifiers,
        and keeps ``groups`` whole.
    random_state : int, RandomState or Generator, optional
        Seeds the folds and the shuffles.
    n_jobs : int, optional
        Workers over folds and features; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show progress bars if positive.

    Attributes
    ----------
    pvalues_ : ndarray of shape (n_columns,)
        The p-value of each column, or of its group; 1 if no model used it.
    adjusted_pvalues_ : ndarray of shape (n_columns,)
        The same, after ``correction``.
    support_ : ndarray of bool of shape (n_columns,)
        The columns whose adjusted p-value is at most ``alpha``.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.linear_model import Ridge
    >>> from skshapley import LinearShapley, ShapleyShadowSelector
    >>> X, y = make_regression(400, 8, n_informative=3, noise=10, shuffle=False, random_state=0)
    >>> selector = ShapleyShadowSelector(LinearShapley(Ridge()), random_state=0).fit(X, y)
    >>> selector.get_support(indices=True)
    array([0, 1, 2])
    """

    def __init__(
        self,
        explainer: Any,
        *,
        alpha: float = 0.05,
        correction: str = "holm",
        n_shadows: int = 3,
        cv: Any = 5,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.explainer = explainer
        self.alpha = alpha
        self.correction = correction
        self.n_shadows = n_shadows
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Test every feature against its shadows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows.
        y : array-like
            Targets.
        **params : dict
            ``groups`` for the splitter and the shuffles, and ``sample_weight`` for the explainer
            and the test statistic; or what they request when metadata routing is enabled.

        Returns
        -------
        self
        """
        sample, players, metadata = self._begin_fit(X, y, params)
        self._check_parameters()
        rng = np.random.default_rng(draw_seed(self.random_state))
        splits = make_splits(self.explainer, sample, self.cv, metadata.split, draw_seed(rng))
        splits, classes = forward_only(splits), class_labels(self.explainer, sample)
        if classes is not None and sample.y is not None:
            # The first training sets are small, and many models cannot do without a class.
            complete = [s for s in splits if len(np.unique(sample.y[s.train])) == len(classes)]
            splits = complete or splits[-1:]
        pvalues = self._pvalues(sample, players, splits, rng)
        adjusted = adjust(pvalues, self.correction)
        self.pvalues_ = pvalues[players.of_column]
        self.adjusted_pvalues_ = adjusted[players.of_column]
        self.support_ = self.adjusted_pvalues_ <= self.alpha
        return self

    def _check_parameters(self) -> None:
        check_number(self.alpha, "alpha", below=1)
        check_option(self.correction, "correction", CORRECTIONS)
        check_count(self.n_shadows, "n_shadows")
        model = self.explainer.estimator
        if is_trained(model) and not is_frozen(model):
            raise ValueError(
                f"The {type(model).__name__} is already trained, and on rows that it has seen, "
                "noise beats its shadows. Pass sklearn.clone(model), or wrap it in "
                "sklearn.frozen.FrozenEstimator if it was trained on other rows."
            )

    def _pvalues(
        self, sample: Sample, players: Players, splits: list[Split], rng: np.random.Generator
    ) -> Array:
        """Add up the folds' independent z-scores (Stouffer), with more weight for more rows."""

        def fit(split: Split) -> BaseExplainer:
            return fit_clone(self.explainer, sample.take(split.train))

        groups = np.arange(len(sample)) if sample.groups is None else sample.groups
        seatings = [make_rings(groups[split.test], self.n_shadows + 1, rng) for split in splits]
        self._warn_if_powerless(sum(len(np.unique(rings)) for _, rings in seatings), len(players))
        pvalues, used = np.ones(len(players)), np.zeros(len(players), dtype=bool)
        total, variance = np.zeros(len(players)), 0.0
        models = self._run(fit, splits, "Training")
        for split, fitted, (seats, rings) in zip(splits, models, seatings, strict=True):
            if not len(seats):
                continue
            established = pvalues <= _ESTABLISHED / len(players)
            test = _FoldTest(fitted, sample.take(split.test), seats, rings, established)
            z_scores, credited = self._z_scores(test, players, rng)
            weight = np.sqrt(len(split.train) * len(split.test))
            total, variance, used = total + weight * z_scores, variance + weight**2, used | credited
            pvalues = np.where(used, ndtr(-total / np.sqrt(variance)), 1.0)
        return pvalues

    def _z_scores(
        self, test: _FoldTest, players: Players, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        tie_breakers = rng.random(len(players))

        def run(feature: int) -> tuple[float, bool]:
            scores = test.scores(feature, np.array(players.columns[feature]))
            all_tied = np.zeros((1, 1))
            z_score = ring_z_score(all_tied if scores is None else scores, tie_breakers[feature])
            return z_score, scores is not None

        z_scores, credited = zip(*self._run(run, range(len(players)), "Shadows"), strict=True)
        return np.array(z_scores), np.array(credited)

    def _run(self, function: Any, tasks: Any, description: str) -> list[Any]:
        options: Any = {"n_jobs": self.n_jobs, "verbose": self.verbose, "description": description}
        return list(run_tasks(function, tasks, len(tasks), **options))

    def _warn_if_powerless(self, n_rings: int, n_features: int) -> None:
        if n_rings * np.log(self.n_shadows + 1) < np.log(n_features / self.alpha):
            warnings.warn(
                "The test folds have too few rows or groups for a feature to reach "
                f"alpha={self.alpha}: each needs several times n_shadows + 1 = "
                f"{self.n_shadows + 1}. Use more data, fewer folds or fewer shadows.",
                UserWarning,
                stacklevel=4,
            )
