"""The numbers that an explainer explains: a scale of the model, and some of its outputs."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.multiclass import OneVsRestClassifier

from skshapley.models.agreement import mixed_rows
from skshapley.models.estimands import estimand_of
from skshapley.models.heads import Affine, Chain, Head, Identity, Sigmoid, Softmax
from skshapley.models.links import hides_link, link_of, target_heads
from skshapley.models.modules import is_module
from skshapley.models.raw_scores import (
    Predict,
    meaning_of,
    predict_method,
    predicts_raw_scores,
    trained_classes,
)
from skshapley.models.scales import (
    SCALES,
    as_matrix,
    classes_of,
    clusters_of,
    count_rows,
    default_scale,
    scale_method,
)
from skshapley.models.survival import SurvivalAt
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import (
    PREDICTING,
    apply_steps,
    inner_models,
    innermost,
    is_stock,
    unwrap,
)
from skshapley.tables import Players, Table, as_table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing
from skshapley.utils.wording import QUANTILE, of_output

_CELLS_PER_CALL = 1 << 22
_LINKED = ("raw", "decision_function")
_BY_CLASS = (*SCALES, "decision_function", "predict_log_proba")
# By ``meaning_of``: the raw score and the prediction, in words.
_UNITS: dict[str | None, tuple[str, str]] = {
    "hazard": ("log hazard ratio", "hazard ratio"),
    "time": ("log survival time", "survival time"),
    "risk": ("risk score", "risk score"),
    "anomaly": ("path length", "prediction"),
}


@dataclass(frozen=True)
class Response:
    """A function from the user's rows to float64 ``(n_rows, n_outputs)``."""

    scale: str
    steps: list[Any]  # the transformers in front of the model
    model: Any  # the final estimator
    method: Predict  # of the final estimator; returns all its outputs
    columns: Array  # the outputs that are explained
    sign: Any  # -1 for the first class of a binary model with a single score
    output_names: list[Any] | None  # None when results have no output axis
    target: Any  # the class or output explained when there is no axis, if it has a name
    # From this scale to the model's probabilities or predictions, if that is known. It takes all
    # outputs, before ``select``, unless it is cellwise.
    link: Head | None = None
    unit: str | None = None  # the scale in words
    batch_size: int | None = None  # the most rows in one call of the model
    n_all_outputs: int = 0  # of ``method``
    weights: Array | None = None  # for one member of a model: from its raw scores to the outputs

    @property
    def n_outputs(self) -> int:
        return len(self.columns)

    def select(self, outputs: Array) -> Array:
        """Keep the explained outputs of anything whose last axis runs over all of them."""
        return self.sign * outputs[..., self.columns]

    def __call__(self, X: Any) -> Array:
        """Evaluate rows in the model's container. The model may overwrite them."""
        stop_if_abandoned()
        n_rows = count_rows(X)
        if self.batch_size is not None and n_rows > self.batch_size:
            table, blocks = as_table(X), row_blocks(n_rows, self.batch_size)
            return np.concatenate([self(table.take(block).copy().native) for block in blocks])
        return self.after_steps(apply_steps(self.steps, X), n_rows)

    def after_steps(self, X: Any, n_rows: int) -> Array:
        """Evaluate rows that have passed the steps."""
        values = self.select(as_matrix(self.method(X), n_rows))
        if not np.isfinite(values).all():
            bad = int((~np.isfinite(values)).any(axis=1).sum())
            raise ValueError(
                f"The model returned NaN or infinity for {bad} of {n_rows} rows. It must be finite "
                "on the data and on rows that mix explained and background values: impute missing "
                "values inside it, or put columns that only make sense together in feature_groups."
            )
        return values

    def predict(self, table: Table) -> Array:
        """Evaluate a table in blocks, on copies, so that the model cannot change it."""
        blocks = row_blocks(len(table), max(256, _CELLS_PER_CALL // table.n_columns))
        if len(blocks) == 1:
            return self(table.copy().native)
        return np.concatenate([self(table.take(block).copy().native) for block in blocks])


def resolve_response(
    estimator: Any,
    background: Table,
    response: str,
    target: Any,
    *,
    additive: bool,
    batch_size: int | None = None,
    numbered: bool = False,
    players: Players | None = None,
) -> Response:
    """Settle ``response`` and ``target`` for a trained model.

    With ``additive``, ``"auto"`` is the raw score. A link is tried on real rows, and on rows that
    mix their ``players``.
    """
    rows = background.probe_rows()
    needs_link = response in (*_LINKED, "log_odds") or (additive and response == "auto")
    rows = rows[:: -(-len(rows) // 16)] if needs_link else rows[:2]
    real = background.take(rows)

    def on(sample: Table) -> Response:
        native = sample.take(slice(batch_size)).copy().native
        found = response_on(
            estimator, native, response, target, additive=additive, numbered=numbered
        )
        return replace(found, batch_size=batch_size)

    if needs_link and players is not None and len(real) > 1:
        with suppress(Exception):  # a model may reject mixed rows, which not every removal makes
            return on(real.stack(mixed_rows(real, real, players, 3 * len(real))))
    return on(real)


def response_on(
    estimator: Any,
    sample: Any,
    response: str,
    target: Any,
    *,
    additive: bool = False,
    numbered: bool = False,
) -> Response:
    """``resolve_response`` on a few rows in the model's container, which it may overwrite.

    With ``numbered``, the column labels of a frame that the model returns are ignored.
    """
    response = "probability" if response == "predict_proba" else response
    steps, model = _open(estimator, sample, response, additive)
    if response == "survival":
        return _survival(steps, SurvivalAt.of(model, target), target)
    if response == "raw" and isinstance(model, TransformedTargetRegressor) and is_stock(model):
        return _inside_transform(steps, model, sample, target)
    if response == "raw" and hides_link(model):
        raise UnsupportedModelError(
            f"This {type(model).__name__} has no single score before its link, or none that can "
            f"be read. Use response={default_scale(model)!r}."
        )
    scale = response if response != "auto" else "raw" if additive else default_scale(model)
    if scale == "predict" and predicts_raw_scores(model):
        scale = "raw"
    probe, n_rows = apply_steps(steps, sample), count_rows(sample)
    method = scale_method(model, scale, per_class=target is not None)
    if scale == "log_odds":
        method = _log_odds_from_scores(model, probe) or method
    outputs = as_matrix(returned := method(probe), n_rows)
    width = outputs.shape[1]
    names, binary = _name_outputs(model, scale, width, probe)
    if classes_of(model) is None and width > 1 and not numbered:
        is_converted = (
            scale in ("probability", "log_odds") and callable(model) and not is_module(model)
        )
        names = _column_labels(predict_method(model)(probe) if is_converted else returned) or names
    link: Head | None = Sigmoid() if scale == "log_odds" else Identity()
    if scale in _LINKED:
        link = link_of(model, probe, outputs)
    elif scale not in SCALES:
        link = None
    if binary and link == Softmax() and np.allclose(outputs.sum(axis=1), 0, atol=1e-5):
        link = Sigmoid(2.0)  # either of two opposite scores tells the other
    unit = _unit(model, scale, link, width)
    levels = estimand_of(model).levels if width > 1 and not numbered else ()
    if len(set(levels)) == width and scale in ("raw", "predict"):
        names, unit = list(levels), QUANTILE
    whole = Response(
        scale,
        steps,
        model,
        method,
        np.arange(width),
        1.0,
        names,
        None,
        link,
        unit,
        n_all_outputs=width,
    )
    if target is None and width > 1 and not binary:
        return whole

    one_score = binary and width == 1
    if np.ndim(target) == 1:
        places = np.array([_find_target(each, names) for each in target], dtype=np.intp)
        if not len(places) or len(set(places)) < len(places):
            raise ValueError(f"target={target!r} must list at least one output, and each once.")
        whole = replace(whole, columns=places, output_names=[names[j] for j in places])
        return replace(whole, columns=0 * places, sign=2.0 * places - 1) if one_score else whole

    place = int(binary) if target is None else _find_target(target, names)
    label = names[place] if binary or width > 1 else None
    return replace(
        whole,
        columns=np.array([0 if one_score else place]),
        sign=-1.0 if one_score and place == 0 else 1.0,
        output_names=None,
        target=label,
        unit=unit if label is None else _of_output(unit, model, label),
    )


def _survival(steps: list[Any], curves: SurvivalAt, target: Any) -> Response:
    n_times, unit = len(curves.times), "survival probability"
    whole = Response("survival", steps, curves.model, curves, np.arange(n_times), 1.0, None, None)
    whole = replace(whole, link=Identity(), unit=unit, n_all_outputs=n_times)
    if np.ndim(target):
        return replace(whole, output_names=np.asarray(target).tolist())
    return replace(whole, target=target, unit=f"{unit} at time {target:g}")


def _inside_transform(steps: list[Any], model: Any, sample: Any, target: Any) -> Response:
    """The raw score of a model with a transformed target: that of the regressor inside it."""
    probe = apply_steps(steps, copy.deepcopy(sample))
    inner = response_on(model.regressor_, probe, "raw", target)
    heads = target_heads(model)
    if inner.link != Identity():
        link = inner.link and Chain((inner.link, *heads))
    elif isinstance(heads[0], Affine):  # a change of units is no link
        return replace(response_on(model, probe, "auto", target, additive=True), steps=steps)
    else:
        link = heads[0] if len(heads) == 1 else Chain(heads)
    unit = _unit(model, "raw", link, inner.n_all_outputs)
    unit = unit if inner.target is None else _of_output(unit, model, inner.target)
    return replace(inner, steps=steps + inner.steps, link=link, unit=unit)


def _open(estimator: Any, sample: Any, response: str, additive: bool) -> tuple[list[Any], Any]:
    """The steps and the final estimator. A subclass's own methods are called, not bypassed.

    Only raw scores, which it has no method for, come from inside it, if it changes no prediction.
    """
    steps, model = unwrap(estimator, (*PREDICTING, str(response)))
    later, inner = unwrap(model)
    if inner is model or not (response == "raw" or (response == "auto" and additive)):
        return steps, model
    for name in PREDICTING:
        if hasattr(model, name):
            own = getattr(model, name)(apply_steps(steps, copy.deepcopy(sample)))
            opened = getattr(inner, name, np.shape)(
                apply_steps(steps + later, copy.deepcopy(sample))
            )
            if not np.array_equal(own, opened):
                return steps, model
    return steps + later, inner


def _log_odds_from_scores(model: Any, probe: Any) -> Predict | None:
    """Behind a sigmoid the scores give log-odds, also where a probability has rounded to 0 or 1."""
    raw = scale_method(model, "raw", per_class=False)
    scores = as_matrix(raw(probe), count_rows(probe))
    link = link_of(model, probe, scores)
    width = as_matrix(
        scale_method(model, "probability", per_class=False)(probe), len(scores)
    ).shape[1]
    if not isinstance(link, Sigmoid) or scores.shape[1] not in (1, width):
        return None
    return partial(_times, link.scale, raw)


def _times(factor: float, predict: Predict, X: Any) -> Array:
    return factor * as_matrix(predict(X), count_rows(X))


def _unit(model: Any, scale: str, link: Head | None, width: int) -> str:
    has_classes = classes_of(model) is not None
    if scale not in SCALES:
        return scale.removeprefix("predict_").replace("_", " ")
    if scale in ("raw", "predict") and (own := _UNITS.get(meaning_of(innermost(model)))):
        return own[scale == "predict"]
    if scale == "predict":
        names_one = width > 1 and (has_classes or clusters_of(model) is not None)
        return "chance of a prediction" if names_one else "prediction"
    if scale != "raw":
        return "probability" if scale == "probability" else "log-odds"
    words = {"identity": "probability" if has_classes else "prediction", "logit": "log-odds"}
    return (words | {"log": "log of the prediction"}).get(getattr(link, "name", ""), "score")


def _of_output(unit: str, model: Any, label: Any) -> str:
    if isinstance(label, str) or unit == QUANTILE:
        return of_output(unit, label)
    if clusters_of(model) is not None:
        return f"{unit} of cluster {label}"
    return f"{unit} of {'output' if classes_of(model) is None else 'class'} {label}"


def _name_outputs(model: Any, scale: str, width: int, probe: Any) -> tuple[list[Any], bool]:
    """Name the outputs, and say whether they are those of a binary classifier."""
    classes, numbered = classes_of(model), list(range(width))
    if scale == "predict" and (clusters := clusters_of(model)) is not None:
        return clusters.tolist(), False
    if classes is None or scale not in _BY_CLASS or (scale == "predict" and width == 1):
        return numbered, False
    if np.ndim(classes[0]):  # several label columns
        names = [f"{j}_{label}" for j, labels in enumerate(classes) for label in labels]
        return (names if len(names) == width else numbered), False
    labels = np.asarray(classes).tolist()
    if (seen := trained_classes(model)) is not None and width == len(seen):
        return [labels[place] for place in seen], False
    if len(labels) == 2 and width <= 2:
        # Two yes-or-no label columns also have two outputs, but predict two labels per row.
        return labels, width == 1 or np.size(model.predict(probe)) == count_rows(probe)
    if scale in _LINKED and _scores_pairs(model):
        return [f"{a}_vs_{b}" for a, b in combinations(labels, 2)], False
    return (labels if len(labels) == width else numbered), False


def _column_labels(returned: Any) -> list[Any] | None:
    """The labels of a data frame's columns, if they tell them apart."""
    given = getattr(returned, "column_names", getattr(returned, "columns", ()))
    labels = ["_".join(map(str, each)) if isinstance(each, tuple) else each for each in given]
    return labels if len(set(labels)) == len(labels) else None


def _scores_pairs(model: Any) -> bool:
    """Whether the scores are an SVM's, one per pair of classes, perhaps passed on by wrappers."""
    if isinstance(model, OneVsRestClassifier):  # whose members see two classes
        return False
    inner = [each for _, each in inner_models(model)]
    if isinstance(model, StackingClassifier | BaggingClassifier):
        inner = [getattr(model, "final_estimator_", model.estimators_[0])]
    is_ovo = getattr(model, "decision_function_shape", None) == "ovo"
    return is_ovo or any(_scores_pairs(unwrap(each)[1]) for each in inner)


def _find_target(target: Any, names: list[Any]) -> int:
    if np.ndim(target) or target not in names:
        raise ValueError(
            f"target={target!r} is not one of the model's outputs. Use one of {listing(names)}."
        )
    return names.index(target)
