"""Splitting rows, routing metadata to the splits, and explaining each fold alike."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import clone, get_config
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.multiclass import type_of_target

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import Fit, fit_of
from skshapley.explanation import Explanation
from skshapley.model_selection.sample import Sample, Split, forward_splits, members_of
from skshapley.model_selection.training import (
    has_query_column,
    ranks,
    splits_by_groups,
    train_on,
    uses_groups,
)
from skshapley.models.heads import Identity
from skshapley.models.offsets import OFFSET_NAMES, check_offset
from skshapley.models.response import Response
from skshapley.models.scales import classes_of
from skshapley.models.training import is_frozen, is_trained
from skshapley.models.wrappers import unwrap
from skshapley.tables import Players, Table, as_table
from skshapley.utils.typing import Array
from skshapley.utils.validation import aligned, check_count, check_weights, listing
from skshapley.utils.wording import of_output, without_output

_QUERY_NAMES = ("qid", "group_id")
_OFFSET_NAMES = ("offset", *OFFSET_NAMES.values())


def warn_if_trained(explainer: BaseExplainer, consequence: str) -> None:
    """Say what a trained model changes, unless the user has frozen it on purpose."""
    model = explainer.estimator
    if is_trained(model) and not is_frozen(model):
        warnings.warn(
            f"The {type(model).__name__} is already trained and is not retrained, so "
            f"{consequence}. Pass sklearn.clone(model) to retrain it in each fold, or wrap it in "
            "sklearn.frozen.FrozenEstimator to keep it as it is.",
            UserWarning,
            stacklevel=3,
        )


def metadata_router(owner: str, explainer: Any, cv: Any, scorer: Any = None) -> MetadataRouter:
    """Where the metadata given to a cross-validated ``fit`` may go."""

    def to(method: str) -> MethodMapping:
        # A pipeline calls fit_transform on a selector.
        return (
            MethodMapping()
            .add(caller="fit", callee=method)
            .add(caller="fit_transform", callee=method)
        )

    # A number of folds takes groups if there are any, as GroupKFold does.
    splitter = cv if hasattr(cv, "get_n_splits") else GroupKFold()
    router = MetadataRouter(owner=owner).add(explainer=explainer, method_mapping=to("fit"))
    router.add(splitter=splitter, method_mapping=to("split"))
    if _is_to_train(explainer) and uses_groups(explainer.estimator):
        request = MetadataRequest(owner=owner)
        request.fit.add_request(param="groups", alias=True)
        router.add(model=request, method_mapping=to("fit"))
    return router if scorer is None else router.add(scorer=scorer, method_mapping=to("score"))


def _is_to_train(explainer: Any) -> bool:
    return hasattr(explainer, "estimator") and not is_trained(explainer.estimator)


class Metadata(NamedTuple):
    """The user's keyword arguments, sorted by who takes them."""

    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, Any]
    groups: Any  # whether for the splitter or for the model
    queries: Any
    offset: Any = None


def route(owner: str, explainer: Any, cv: Any, params: Any, scorer: Any = None) -> Metadata:
    """Follow the requests if metadata routing is on; else ``groups`` split and the rest fit."""
    params = {name: value for name, value in (params or {}).items() if value is not None}
    offsets = [name for name in params if name.rpartition("__")[2] in _OFFSET_NAMES]
    offset = params.pop(offsets[0]) if offsets else None
    named = [name for name in _QUERY_NAMES if name in params and ranks(explainer.estimator)]
    queries = params.pop(named[0]) if named else None
    if named and (cv is None or isinstance(cv, Integral | str) or splits_by_groups(cv)):
        params.setdefault("groups", queries)
    if get_config()["enable_metadata_routing"] and params:
        routed = process_routing(metadata_router(owner, explainer, cv, scorer), "fit", **params)
        score = {} if scorer is None else dict(routed.scorer.score)
        split = dict(routed.splitter.split)
        groups = split.get("groups", routed.model.fit.get("groups") if "model" in routed else None)
        return Metadata(dict(routed.explainer.fit), split, score, groups, queries, offset)
    split = {"groups": params.pop("groups")} if "groups" in params else {}
    if unknown := params.keys() - {"sample_weight"}:
        raise TypeError(
            f"{owner} got {listing(sorted(unknown))}, but an explainer's fit takes only "
            "'sample_weight', and a splitter only 'groups'. Pass the query of each row of a "
            "ranker as 'groups' or 'qid', an offset as 'offset', and set other "
            "options on the model."
        )
    return Metadata(params, split, {}, split.get("groups"), queries, offset)


def read_sample(explainer: BaseExplainer, X: Any, y: Any, metadata: Metadata) -> Sample:
    """Check the data once, before any model is trained."""
    table = as_table(X)
    Players.from_groups(table, explainer.feature_groups)
    if y is None and not is_trained(explainer.estimator):
        raise ValueError(
            f"The {type(explainer.estimator).__name__} is not trained, so this requires y to be "
            "passed, but the target y is None. Pass y, or a trained model."
        )
    weights = aligned(metadata.fit.get("sample_weight"), X, "sample_weight")
    weights = None if weights is None else check_weights(weights, len(table))
    groups = _labels(aligned(metadata.groups, X, "groups"), "groups", len(table))
    queries = _labels(aligned(metadata.queries, X, "qid"), "the queries", len(table))
    final = unwrap(explainer.estimator)[1]
    if queries is None and has_query_column(final, table.labels):
        queries = table.column(table.names.index("qid")).to_numpy()
    if queries is None and ranks(final):
        queries = groups
        if queries is None and _is_to_train(explainer):
            raise ValueError(
                "A ranker is trained on queries. Pass each row's query as groups, or as qid if "
                "groups holds something else."
            )
    y, offset = _per_row(aligned(y, X, "y"), "y", len(table)), aligned(metadata.offset, X, "offset")
    offset = None if offset is None else check_offset(offset, len(table))
    return Sample(table, y, weights, groups, queries, offset=offset)


def _labels(values: Any, name: str, n_rows: int) -> Array | None:
    labels = _per_row(values, name, n_rows)
    if labels is not None and pd.isna(labels).any():
        raise ValueError(f"There are missing values in {name}. Give every row a label.")
    return labels


def _per_row(values: Any, name: str, n_rows: int) -> Array | None:
    if values is None:
        return None
    array = np.asarray(values)
    if array.shape[:1] != (n_rows,):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {n_rows} rows. Pass one entry per row."
        )
    return array


def class_labels(explainer: BaseExplainer, sample: Sample) -> Array | None:
    """The classes in ``y``, if the model is a classifier of one label per row."""
    model, y = unwrap(explainer.estimator)[1], sample.y
    if y is None or not hasattr(model, "__sklearn_tags__") or not is_classifier(model):
        return None
    return np.unique(y) if type_of_target(y, input_name="y") in ("binary", "multiclass") else None


def make_splits(
    explainer: BaseExplainer,
    sample: Sample,
    cv: Any,
    split_params: dict[str, Any] | None = None,
    seed: int | None = None,
) -> list[Split]:
    """List the splits. A number of folds is stratified and grouped as the data allow.

    Such folds are shuffled if there is a ``seed``, and go forward if the rows are in time order.
    """
    if cv is None or isinstance(cv, Integral):
        n_splits = 5 if cv is None else check_count(cv, "cv", minimum=2)
        if sample.in_time_order:
            return forward_splits(sample, n_splits)
        stratified = class_labels(explainer, sample) is not None
        kinds = (
            (KFold, StratifiedKFold)
            if sample.groups is None
            else (GroupKFold, StratifiedGroupKFold)
        )
        cv = kinds[stratified](n_splits, shuffle=seed is not None, random_state=seed)
    params = split_params or {}
    if sample.groups is not None and (split_params is None or "groups" in params):
        params = params | {"groups": sample.groups}
    positions = np.arange(len(sample))
    pairs = list(check_cv(cv).split(sample.table.native, sample.y, **params))
    if not all(len(train) and len(test) for train, test in pairs):
        raise ValueError("A split of cv has no training rows or no test rows. Use fewer folds.")
    splits = [Split(positions[train], positions[test]) for train, test in pairs]
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator, it may be used up: pass a list.")
    for number, (train, test) in enumerate(splits):
        if len(shared := np.intersect1d(train, test)):
            raise ValueError(
                f"Split {number} of cv has the rows {listing(shared)} in both its training and "
                "its test set. Use splits that hold their test rows out."
            )
    return splits


def fit_clone(explainer: BaseExplainer, sample: Sample) -> BaseExplainer:
    """A clone with these rows as its background, and as training data if its model needs any."""
    twin = clone(explainer)
    if _is_to_train(explainer):
        twin.estimator = FrozenEstimator(train_on(explainer.estimator, sample))
    return twin.fit(sample.table.native, sample_weight=sample.weights)


def lacks_target(explainer: BaseExplainer, train: Sample, classes: Array | None) -> bool:
    """Whether the explained class is among ``classes``, but a model of these rows never sees it."""
    if classes is None or train.y is None or not _is_to_train(explainer):
        return False
    target, seen = explainer.target, np.unique(train.y).tolist()
    return not np.ndim(target) and target in classes.tolist() and target not in seen


def explain_split(
    explainer: BaseExplainer, train: Sample, rows: Table, classes: Array | None, offset: Any = None
) -> Explanation:
    """Explain ``rows`` after learning from ``train`` alone, with an output for every class."""
    target, is_unseen = explainer.target, lacks_target(explainer, train, classes)
    if is_unseen:  # any other class shows the scale and the features
        explainer = clone(explainer).set_params(target=np.unique(np.asarray(train.y)).tolist()[0])
    fitted = fit_clone(explainer, train)
    explanation = fitted.explain(rows.native, offset=offset)
    if _is_to_train(explainer):
        explanation = with_all_classes(explanation, fitted, classes)
    return of_unseen_target(explanation, target) if is_unseen else explanation


def cross_fit(whole: Fit, model: Any, X: Any, y: Any, sample_weight: Any) -> Array:
    """The matrix of ``whole``'s ``transform``, with each row explained out of fold."""
    explainer = clone(whole.explainer)
    explainer.estimator, explainer.response = model, whole.problem.response.scale
    metadata = Metadata({"sample_weight": sample_weight}, {}, {}, None, None)
    sample = read_sample(explainer, X, y, metadata)
    classes = class_labels(explainer, sample)
    most = len(sample) if classes is None else max(map(len, members_of(np.asarray(sample.y))))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # it is in every model
        splits = make_splits(explainer, sample, min(5, max(2, most)), seed=whole.problem.seed)
    parts = [
        explain_split(explainer, sample.take(train), sample.table.take(test), classes)
        for train, test in splits
    ]
    comparable([whole.explain_rows(sample.table.take(slice(0)), whole.engine), *parts])
    values = np.concatenate([part.values.reshape(len(part), -1) for part in parts])
    return values[np.argsort(np.concatenate([split.test for split in splits]))]


def with_groups(params: dict[str, Any] | None, groups: Any) -> dict[str, Any]:
    """Merge a function's ``groups`` argument into its ``params``."""
    if groups is not None and "groups" in (params or {}):
        raise ValueError("groups was given both directly and in params. Pass it once.")
    return {"groups": groups} | (params or {})


# Giving the explanations of different folds the same outputs.


def with_all_classes(
    explanation: Explanation, fitted: BaseExplainer, classes: Array | None
) -> Explanation:
    """Add the classes that a fold's model never saw, whose probability is 0 whatever the row."""
    response = fit_of(fitted).problem.response
    seen = classes_of(response.model)
    if classes is None or seen is None or len(seen) == len(classes):
        return explanation
    seen, wanted = np.asarray(seen).tolist(), classes.tolist()
    if explanation.response == "predict" and classes.dtype.kind in "fiub" and fitted.target is None:
        return explanation  # the label itself is explained, as a number
    lacking = f"A fold has no training rows of class {listing(c for c in wanted if c not in seen)}"
    advice = "Use stratified folds, or merge rare classes"
    if not _is_share(response):
        raise ValueError(
            f"{lacking}, so its scores on the scale {explanation.response!r} do not compare with "
            f"those of other folds. {advice}, or explain response='probability'."
        )
    warnings.warn(
        f"{lacking}, which gets values of 0 there. {advice}.", RuntimeWarning, stacklevel=2
    )
    if fitted.target is not None:
        return explanation

    def widen(array: Array | None, of_other_class: Any) -> Array | None:
        if array is None:
            return None
        if explanation.output_names is None:
            array = np.stack([of_other_class(array), array][-len(seen) :], axis=-1)
        wide = np.zeros((*array.shape[:-1], len(wanted)))
        wide[..., [wanted.index(label) for label in seen]] = array
        return wide

    arrays: dict[str, Any] = {
        "values": widen(explanation.values, np.negative),
        "std_errors": widen(explanation.std_errors, np.positive),
        "base_values": widen(explanation.base_values, lambda share: 1 - share),
        "predictions": widen(explanation.predictions, lambda share: 1 - share),
    }
    unit = without_output(explanation.unit, explanation.target)
    widened = replace(explanation, output_names=wanted, target=None, unit=unit, **arrays)
    return widened.for_output(wanted[1]) if len(wanted) == 2 else widened


def of_unseen_target(explanation: Explanation, target: Any) -> Explanation:
    """Turn the explanation of another class into that of one whose probability is always 0."""
    zeros: dict[str, Any] = {
        name: np.zeros_like(
            explanation.values if name == "std_errors" else getattr(explanation, name)
        )
        for name in ("values", "std_errors", "base_values", "predictions")
    }
    unit = of_output(without_output(explanation.unit, explanation.target), target)
    return replace(explanation, target=target, unit=unit, **zeros)


def _is_share(response: Response) -> bool:
    """Whether the outputs of all classes sum to 1, as probabilities and indicators do."""
    return isinstance(response.link, Identity)


def comparable(parts: Sequence[Explanation]) -> list[Explanation]:
    """The folds' explanations under one unit. Raises unless they explain the same things."""
    first = parts[0]
    for number, part in enumerate(parts):
        if odd := set(part.feature_names) ^ set(first.feature_names):
            raise ValueError(
                f"Only one of the folds 0 and {number} has the features {listing(sorted(odd))}, so "
                "their values do not compare. Explain the input columns, with "
                "mixed_columns='share' or feature_groups."
            )
        for name in ("feature_names", "response", "output_names", "target"):
            if getattr(part, name) != getattr(first, name):
                raise ValueError(
                    f"Fold 0 has {name}={getattr(first, name)!r} and fold {number} has "
                    f"{getattr(part, name)!r}, so their values do not compare. Set response and "
                    "target on the explainer, and use folds that each hold every class."
                )
    return [replace(part, unit=first.unit, link=first.link) for part in parts]


def at_positions(explanation: Explanation, table: Table, rows: Array) -> Explanation:
    """Say which rows of the table these are, unless its pandas index does."""
    has_labels = isinstance(table.native, pd.DataFrame)
    return explanation if has_labels else replace(explanation, positions=rows)
