"""Explanations of rows that the model was not trained on."""

from typing import Any

import numpy as np

from skshapley.explanation.result import Explanation, join_explanations
from skshapley.model_selection.folds import (
    Split,
    check_explainer,
    class_labels,
    explain_split,
    make_splits,
    read_sample,
    route,
    warn_if_trained,
    with_groups,
)
from skshapley.model_selection.outputs import check_comparable
from skshapley.utils.parallel import run_tasks
from skshapley.utils.persistence import public


@public
def cross_val_explain(
    explainer: Any,
    X: Any,
    y: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Explanation:
    """Explain each row with a model, and against a background, that never saw it.

    In each fold a clone of the explainer is fitted on the training rows and explains the test
    rows. Values plus base value equal :func:`~sklearn.model_selection.cross_val_predict`.

    Parameters
    ----------
    explainer : explainer
        Usually of an untrained model. A trained model is not retrained, so only the background
        is out of fold; that gives a warning unless the model is frozen.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The rows.
    y : array-like, optional
        Targets, needed to train an untrained model.
    cv : int, splitter or iterable of splits, default=5
        Must hold out every row exactly once. A number of folds is stratified for classifiers,
        and keeps ``groups`` whole.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that belong together, for the splitter.
    params : dict, optional
        ``sample_weight`` for the explainer's ``fit``, or any metadata that the explainer and the
        splitter request when metadata routing is enabled.
    n_jobs : int, optional
        Workers over folds; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar over folds if positive.

    Returns
    -------
    Explanation
        In the order of ``X``, with each row's fold in ``folds`` and that fold's base value in
        ``base_values``. On the probability scale, a class that a fold was not trained on gets
        zeros there, with a warning; on other scales it is an error.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skshapley import LinearShapley, cross_val_explain
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> explanation = cross_val_explain(LinearShapley(Ridge()), X, y, cv=3)
    >>> explanation.values.shape, explanation.folds[[0, 200, 400]]
    ((442, 10), array([0, 1, 2]))
    """
    check_explainer(explainer)
    metadata = route("cross_val_explain", explainer, cv, with_groups(params, groups))
    sample = read_sample(explainer, X, y, metadata)
    splits = make_splits(explainer, sample, cv, metadata.split)
    tested = np.concatenate([split.test for split in splits])
    if not np.array_equal(np.sort(tested), np.arange(len(sample))):
        raise ValueError(
            "cross_val_explain needs a partition: cv must hold out every row exactly once, as "
            "KFold does. For repeated, shuffled or time-ordered splits use attribution_stability."
        )
    warn_if_trained(explainer, "only the background is out of fold")
    classes = class_labels(explainer, sample)

    def explain(split: Split) -> Explanation:
        rows = sample.table.take(split.test)
        return explain_split(explainer, sample.take(split.train), rows, classes)

    parts = list(
        run_tasks(explain, splits, len(splits), n_jobs=n_jobs, verbose=verbose, description="Folds")
    )
    check_comparable(parts)
    for number, part in enumerate(parts):
        part.folds = np.full(len(part), number)
    return join_explanations(parts, sample.table.take(tested).native)[np.argsort(tested)]
