"""Explanations of rows that the model was not trained on."""

from dataclasses import replace
from typing import Any

import numpy as np

from skshapley.explainers.base.explainer import check_explainer
from skshapley.explanation import Explanation
from skshapley.explanation.arrays import PER_OUTPUT, arrays
from skshapley.model_selection.folds import (
    at_positions,
    class_labels,
    comparable,
    explain_split,
    make_splits,
    read_sample,
    route,
    warn_if_trained,
    with_groups,
)
from skshapley.model_selection.sample import Split
from skshapley.models.training import is_trained, target_name
from skshapley.utils.parallel import run_tasks
from skshapley.utils.persistence import public
from skshapley.utils.typing import Array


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
        A row that is held out several times gets the mean of its explanations, and one never held
        out is omitted. A number of folds is stratified for classifiers, and keeps ``groups`` whole.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that belong together: for the splitter, for a model's own grouped folds or
        validation part, and as a ranker's queries.
    params : dict, optional
        ``sample_weight`` for the explainer's ``fit``, and a ranker's ``qid``; or any metadata that
        the explainer and the splitter request when metadata routing is enabled. An ``offset``
        trains each model and enters the explained rows; as ``init_score``, ``base_margin`` or
        ``baseline`` it only trains.
    n_jobs : int, optional
        Workers over folds; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar over folds if positive.

    Returns
    -------
    Explanation
        The tested rows in the order of ``X``, with each row's fold in ``folds`` and that fold's
        base value in ``base_values``. On the probability scale, a class that a fold was not
        trained on gets zeros there, with a warning; on other scales it is an error. With repeated
        splits, ``folds`` is None.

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
    sample = sample.ordered_as(splits)
    warn_if_trained(explainer, "only the background is out of fold")
    classes = class_labels(explainer, sample)
    # Under a library's own name it only trains, as in cross_val_predict.
    explained = (
        sample.offset if "offset" in (params or {}) or is_trained(explainer.estimator) else None
    )

    def explain(split: Split) -> Explanation:
        rows = sample.table.take(split.test)
        offset = None if explained is None else explained[split.test]
        return explain_split(explainer, sample.take(split.train), rows, classes, offset)

    parts = list(
        run_tasks(explain, splits, len(splits), n_jobs=n_jobs, verbose=verbose, description="Folds")
    )
    parts = comparable(parts)
    for number, part in enumerate(parts):
        part.folds = np.full(len(part), number)
    joined = _mean_by_row(at_positions(Explanation.concat(parts), sample.table, tested), tested)
    background = "the mean over the training rows of each row's fold"
    return replace(joined, background=background, target_name=target_name(explainer.estimator, y))


def _mean_by_row(joined: Explanation, rows: Array) -> Explanation:
    """Each row once, in order. Standard errors are averaged too, since folds may share a seed."""
    order = np.argsort(rows, kind="stable")
    _, starts, counts = np.unique(rows[order], return_index=True, return_counts=True)
    if counts.max() == 1:
        return joined[order]
    means: dict[str, Any] = {
        name: (np.add.reduceat(array[order], starts).T / counts).T
        for name, array in arrays(joined, PER_OUTPUT).items()
    }
    spent = np.add.reduceat(joined.n_evaluations[order], starts)
    return replace(joined[order[starts]], folds=None, n_evaluations=spent, **means)
