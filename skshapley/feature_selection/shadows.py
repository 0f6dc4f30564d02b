"""Selection of the features that beat shuffled copies of themselves."""

import warnings
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.special import ndtr, ndtri

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.feature_selection.base import BaseSelector
from skshapley.feature_selection.outcome import Calibration
from skshapley.feature_selection.shadow_test import (
    CORRECTIONS,
    FoldTest,
    adjust,
    block_z_score,
    forward_only,
    make_blocks,
)
from skshapley.model_selection.folds import class_labels, fit_clone, make_splits
from skshapley.model_selection.sample import Sample, Split
from skshapley.models.training import is_frozen, is_trained
from skshapley.tables import Players
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import check_count, check_number, check_option, draw_seed

# Features this significant in earlier folds, after Bonferroni's correction, are taken out of the
# outcome. Taking out all features would let correlated noise columns vouch for each other.
_ESTABLISHED = 0.005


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
    rows, must be independent of each other. An exact linear or tree explainer finds all shadows'
    values in one pass. Any other explains each row up to ``1 + n_shadows * n_features`` times.

    Parameters
    ----------
    explainer : estimator or explainer
        A model, whose clones are trained and explained by :class:`AutoShapley`, or an explainer. A
        frozen model must have been trained on other rows, and gives no ``estimator_``. A group in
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
    >>> from skshapley import ShapleyShadowSelector
    >>> X, y = make_regression(400, 8, n_informative=3, noise=10, shuffle=False, random_state=0)
    >>> selector = ShapleyShadowSelector(Ridge(), random_state=0).fit(X, y)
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
        splits = make_splits(self._explainer, sample, self.cv, metadata.split, draw_seed(rng))
        sample = sample.ordered_as(splits)
        splits, classes = forward_only(splits), class_labels(self._explainer, sample)
        if classes is not None and sample.y is not None:
            # The first training sets are small, and many models cannot do without a class.
            complete = [s for s in splits if len(np.unique(sample.y[s.train])) == len(classes)]
            splits = complete or splits[-1:]
        pvalues = self._pvalues(sample, players, splits, rng)
        adjusted = adjust(pvalues, self.correction)
        self.pvalues_ = pvalues[players.of_column]
        self.adjusted_pvalues_ = adjusted[players.of_column]
        self._keep(adjusted <= self.alpha, sample, players)
        return self

    def _check_parameters(self) -> None:
        check_number(self.alpha, "alpha", below=1)
        check_option(self.correction, "correction", CORRECTIONS)
        check_count(self.n_shadows, "n_shadows")
        model = self._explainer.estimator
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
            return fit_clone(self._explainer, sample.take(split.train))

        groups = np.arange(len(sample)) if sample.groups is None else sample.groups
        designs = [make_blocks(groups[split.test], self.n_shadows + 1, rng) for split in splits]
        self._warn_if_powerless(sum(len(np.unique(blocks)) for _, blocks in designs), len(players))
        pvalues, used = np.ones(len(players)), np.zeros(len(players), dtype=bool)
        total, variance, calibration = np.zeros(len(players)), 0.0, Calibration()
        models = self._run(fit, splits, "Training")
        for split, fitted, (positions, blocks) in zip(splits, models, designs, strict=True):
            if not len(positions):
                continue
            established = pvalues <= _ESTABLISHED / len(players)
            test = FoldTest(
                fitted, sample.take(split.test), positions, blocks, established, calibration
            )
            z_scores, credited = self._z_scores(test, players, rng)
            calibration = test.calibrate()
            weight = np.sqrt(len(split.train) * len(split.test))
            total, variance, used = total + weight * z_scores, variance + weight**2, used | credited
            pvalues = np.where(used, ndtr(-total / np.sqrt(variance)), 1.0)
        return pvalues

    def _z_scores(
        self, test: FoldTest, players: Players, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        tie_breakers = rng.random(len(players))

        def run(features: Array) -> list[float]:
            return list(map(block_z_score, test.scores(features), tie_breakers[features]))

        z_scores = -ndtri(np.clip(tie_breakers, 1e-300, 1 - 1e-15))  # where all shifts tie
        credited, batches = (
            np.zeros(len(players), bool),
            test.batches(effective_n_jobs(self.n_jobs)),
        )
        for features, found in zip(batches, self._run(run, batches, "Shadows"), strict=True):
            z_scores[features], credited[features] = found, True
        return z_scores, credited

    def _run(self, function: Any, tasks: Any, description: str) -> list[Any]:
        options: Any = {"n_jobs": self.n_jobs, "verbose": self.verbose, "description": description}
        return list(run_tasks(function, tasks, len(tasks), **options))

    def _warn_if_powerless(self, n_blocks: int, n_features: int) -> None:
        if n_blocks * np.log(self.n_shadows + 1) < np.log(n_features / self.alpha):
            warnings.warn(
                "The test folds have too few rows or groups for a feature to reach "
                f"alpha={self.alpha}: each needs several times n_shadows + 1 = "
                f"{self.n_shadows + 1}. Use more data, fewer folds or fewer shadows.",
                UserWarning,
                stacklevel=4,
            )
