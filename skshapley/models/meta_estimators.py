"""Meta-estimators, taken apart into a ``Composition`` with one rule each.

Inside, a binary classifier's ``predict_proba`` has one column, that of its second class.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.special import logit
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier

from skshapley.models.agreement import refusing_on_failure
from skshapley.models.composition import (
    BOTH_CLASSES,
    Composition,
    Member,
    side_by_side,
    weighted_mean,
    without_dust,
)
from skshapley.models.dual import counts_votes, one_against_one, votes
from skshapley.models.heads import Affine, Curve, Head, Logit, Sigmoid, Softmax, normalized
from skshapley.models.libraries import Rule, conformal_members, design_steps, rule_of
from skshapley.models.links import final_heads, link_of, target_heads
from skshapley.models.raw_scores import (
    averaged_rounds,
    meaning_of,
    passes_scores_on,
    probability_method,
)
from skshapley.models.response import Response
from skshapley.models.scales import (
    SCALES,
    as_matrix,
    classes_of,
    count_rows,
    default_scale,
    scale_method,
)
from skshapley.models.steps import width_of
from skshapley.models.survival import SurvivalAt, proportional_hazards
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import (
    TakeColumns,
    apply_steps,
    bags_plain_trees,
    inner_models,
    is_constant,
    is_stock,
    library_of,
    offers,
    unwrap,
)
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class _Place:
    """A model inside the whole, with the steps before it and a few rows that have passed them."""

    steps: list[Any]
    model: Any
    X: Any
    scale: str  # on which the whole is explained

    def enter(self, estimator: Any, steps: Any = ()) -> "_Place":
        later, model = unwrap(estimator)
        later = [*steps, *later]
        X = apply_steps(later, copy.deepcopy(self.X)) if later else self.X
        return _Place(self.steps + later, model, X, self.scale)

    def output(self, scale: str) -> Array:
        method = scale_method(self.model, scale, per_class=False)
        return as_matrix(method(copy.deepcopy(self.X)), count_rows(self.X))


def decompose(response: Response, sample: Any) -> Composition:
    """The explained outputs as a composition. ``sample`` is a few rows after ``response.steps``."""
    with refusing_on_failure(response.model):
        whole = _on_scale(response, sample)
        if not whole.members or whole.n_outputs != response.n_outputs:
            raise _no_head(response.model, "its members do not make up its outputs")
    return whole


def _on_scale(response: Response, sample: Any) -> Composition:
    scale, width = response.scale, response.n_all_outputs
    place = _Place(response.steps, response.model, sample, scale).enter(response.model)
    select = Affine(response.select(np.eye(width)))
    if scale == "raw":
        return _take_apart(place, "raw", width).then(select)
    if isinstance(response.method, SurvivalAt):
        return _survival(place, response.method).then(select)
    if scale == "decision_function" and meaning_of(place.model) != "anomaly":
        return _take_apart(place, scale, width).then(select)
    if scale not in SCALES:
        return _own_method(place, response.method).then(select)
    if scale == "predict":
        is_classifier = classes_of(response.model) is not None
        labels = partial(_labels, np.asarray(classes_of(response.model), dtype=object), width)
        whole = _decision(place).then(Curve(labels)) if is_classifier else _take_apart(place, scale)
        return whole.then(select)
    whole = _take_apart(place, "predict_proba")
    is_halved = width == 2 * whole.n_outputs
    if scale == "probability":
        return whole.then(*[BOTH_CLASSES] * is_halved, select)
    whole = without_dust(whole)
    if whole.n_outputs == 1 or whole.heads[-1:] == (Sigmoid(),):
        return whole.then(Logit(), *[Affine(BOTH_CLASSES.matrix)] * is_halved, select)
    return whole.then(select, Logit())


def _survival(place: _Place, curves: SurvivalAt) -> Composition:
    meaning, width = meaning_of(place.model), len(curves.times)
    if meaning == "risk":  # a forest, whose leaves each hold a curve
        return Composition([Member(place.steps, curves, np.eye(width))], np.zeros(width))
    if meaning != "hazard" or getattr(place.model, "strata", None):
        raise _no_head(place.model, "its hazards are not proportional to one baseline")
    heads = proportional_hazards(place.output("raw"), curves(copy.deepcopy(place.X)))
    return _take_apart(place, "raw").then(*heads)


def _own_method(place: _Place, method: Any) -> Composition:
    """A method that the user has named is read if it is the library's raw or linked score."""
    rule = rule_of(place.model)
    if rule is None or method not in (rule.raw, rule.linked):
        raise _no_head(place.model, f"its {place.scale} is no known function of its raw score")
    return _take_apart(place, "raw" if method == rule.raw else "predict")


def _take_apart(place: _Place, method: str, width: int | None = None) -> Composition:
    """``method`` is "raw", or the name of one of the model's methods."""
    model = place.model
    if is_constant(model):
        return Composition([], np.ravel(model.y_).astype(np.float64))
    if inner_models(model) and (method != "raw" or passes_scores_on(model)):
        return _passed_on(place, method)
    if conformal := conformal_members(model):
        parts = [_take_apart(place.enter(member), "predict") for member in conformal[0]]
        return weighted_mean(parts, conformal[1])
    rule = next((rule for kind, rule in _RULES.items() if isinstance(model, kind)), None)
    if rule is None or bags_plain_trees(model):
        return _bare(place, method, width)
    if method != "raw":
        return rule(place, method)
    method = _first_method(model, "decision_function", "predict_proba", "predict")
    whole = rule(place, method)
    is_halved = method == "predict_proba" and whole.n_outputs == 1
    return whole.then(BOTH_CLASSES) if is_halved else whole


def _first_method(model: Any, *names: str) -> str:
    return next(name for name in names if offers(model, name))


def _bare(place: _Place, method: str, width: int | None = None) -> Composition:
    model = place.model
    if counts_votes(model):
        pairs = _bare(replace(place, model=one_against_one(model)), method)
        ranks = Curve(partial(votes, len(model.classes_)))
        return pairs if method == "predict_proba" else pairs.then(ranks)
    raw = None
    if width is None:
        raw = place.output("raw")
        width = raw.shape[1]
    whole = Composition([_member(place, rule_of(model), width)], np.zeros(width))
    if method == "raw":
        return whole
    if method == "decision_function":
        return whole.then(Affine(averaged_rounds(model) * np.eye(width)))
    classes = classes_of(model)
    link = link_of(model, place.X, raw)
    has_classes = classes is not None or (probability_method(model) and not rule_of(model))
    gives_labels = method == "predict" and has_classes
    if link is None or gives_labels:
        raise _no_head(model, f"its {method} is no known function of its raw score")
    is_binary = classes is not None and not np.ndim(classes[0]) and len(classes) == 2
    # Two yes-or-no label columns also have two outputs, but do not share them out.
    has_both = is_binary and width == 2 and link != Sigmoid()
    return whole.then(link).columns([1]) if has_both else whole.then(link)


def _member(place: _Place, rule: Rule | None, width: int) -> Member:
    """The model itself, or the model of scikit-learn that has its raw score."""
    if rule is None or rule.coefficients is None:
        own = place.model if rule is None or rule.inner is None else rule.inner
        return Member(place.steps, own, np.eye(width))
    inside = place.enter(None, design_steps(rule.design, place.X) if rule.design else [])
    model = _linear_model(np.asarray(rule.coefficients).T, inside.X)
    left = place.output("raw") - inside.enter(model).output("raw")
    model.intercept_ = np.median(left, axis=0)
    return Member(inside.steps, model, np.eye(width))


def _passed_on(place: _Place, method: str) -> Composition:
    model = place.model
    parts = [_take_apart(place.enter(inner, steps), method) for steps, inner in inner_models(model)]
    if method == "predict_proba" and isinstance(model, MultiOutputClassifier):
        parts = [part.then(BOTH_CLASSES) if part.n_outputs == 1 else part for part in parts]
    whole = side_by_side(parts)
    competes = isinstance(model, OneVsRestClassifier) and len(parts) > 1 and not model.multilabel_
    if competes and method == "predict_proba":
        return without_dust(whole).then(Curve(normalized))
    return whole


def _voting(place: _Place, method: str) -> Composition:
    model = place.model
    if getattr(model, "voting", "soft") == "hard":
        raise _no_head(model, "voting='hard' takes the majority of its members' classes")
    kept = [member != "drop" for _, member in model.estimators]
    weights = None if model.weights is None else np.asarray(model.weights)[kept]
    return weighted_mean([_take_apart(place.enter(m), method) for m in model.estimators_], weights)


def _bagging(place: _Place, method: str) -> Composition:
    model, parts = place.model, []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        if len(getattr(member, "classes_", ())) != len(getattr(model, "classes_", ())):
            raise _no_head(model, f"its member {type(member).__name__} did not see every class")
        own = TakeColumns(columns, as_vector=False, as_array=True)
        parts.append(_take_apart(place.enter(member, [own]), method))
    return weighted_mean(parts)


def _stacking(place: _Place, method: str) -> Composition:
    model = place.model
    methods = [name for name in model.stack_method_ if name != "drop"]
    pairs = zip(model.estimators_, methods, strict=True)
    parts = [_take_apart(place.enter(member), name) for member, name in pairs]
    if model.passthrough:
        passed = _linear_model(np.eye(width_of(place.X)), place.X)
        parts.append(_bare(place.enter(passed), "raw"))
    scores = model.transform(copy.deepcopy(place.X))
    return side_by_side(parts).then(*final_heads(model.final_estimator_, scores, method))


def _linear_model(coefficients: Array, X: Any) -> LinearRegression:
    """A member with these coefficients, ``(n_scores, n_columns)``, that takes rows like ``X``."""
    model = LinearRegression()
    model.coef_, model.intercept_ = np.atleast_2d(coefficients), 0.0
    if hasattr(X, "columns") and all(isinstance(label, str) for label in X.columns):
        model.feature_names_in_ = np.array(X.columns, dtype=object)
    return model


def _transformed_target(place: _Place, method: str) -> Composition:
    whole = _take_apart(place.enter(place.model.regressor_), "predict")
    return whole.then(*target_heads(place.model))


def _calibrated(place: _Place, method: str) -> Composition:
    return weighted_mean([_calibrated_fold(place, f) for f in place.model.calibrated_classifiers_])


def _calibrated_fold(place: _Place, fold: Any) -> Composition:
    method = _first_method(fold.estimator, *CALIBRATED_METHODS)
    scores = _take_apart(place.enter(fold.estimator), method)
    return calibrated(
        scores,
        fold,
        copy.deepcopy(place.X),
        has_margins=method == "decision_function",
        for_log_odds=place.scale == "log_odds",
    )


def _decision(place: _Place) -> Composition:
    """Scores whose largest names the predicted class; or one, positive for the second class.

    That holds for a library's bare classifiers. Wrappers and subclasses each have their own rule.
    """
    model, classes = place.model, classes_of(place.model)
    is_wrapper = inner_models(model) or isinstance(model, tuple(_RULES)) or not is_stock(model)
    has_pairs = hasattr(model, "decision_function_shape") and len(classes) > 2
    is_moved = library_of(model) == "catboost" and model.get_probability_threshold() != 0.5
    lacks_link = hasattr(model, "predict_proba") and default_scale(model) == "raw"
    if is_wrapper or has_pairs or is_moved or lacks_link or np.ndim(classes[0]):
        raise _no_head(model, "it has its own way from scores to labels")
    method = _first_method(model, "decision_function", "predict_proba", "predict")
    scores = _bare(place, method)
    is_share = method == "predict_proba" and scores.n_outputs == 1
    return scores.then(Affine(np.eye(1), -0.5)) if is_share else scores


def _labels(classes: Array, width: int, scores: Array) -> Array:
    scores = scores.round(12)  # a forest's votes tie exactly
    chosen = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)
    return np.eye(width)[chosen] if width > 1 else classes.astype(np.float64)[chosen, None]


def _no_head(model: Any, cause: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"This {type(model).__name__} cannot be explained from the scores of linear or tree "
        f"models: {cause}. Use response='raw' if it has a raw score, or KernelShapley, which "
        "needs only predictions."
    )


_RULES: dict[Any, Callable[[_Place, str], Composition]] = {
    (ensemble.VotingRegressor, ensemble.VotingClassifier): _voting,
    (ensemble.BaggingRegressor, ensemble.BaggingClassifier): _bagging,
    (ensemble.StackingRegressor, ensemble.StackingClassifier): _stacking,
    (OneVsRestClassifier, MultiOutputClassifier): _passed_on,
    TransformedTargetRegressor: _transformed_target,
    CalibratedClassifierCV: _calibrated,
}


# The heads that one fold of a ``CalibratedClassifierCV`` puts on its model's scores.


# From 1.10 on, scikit-learn prefers probabilities to margins, and calibrates their logits.
_TAKES_LOGITS = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
CALIBRATED_METHODS = ("decision_function", "predict_proba")[:: -1 if _TAKES_LOGITS else 1]


def calibrated(
    scores: Composition, fold: Any, X: Any, *, has_margins: bool, for_log_odds: bool
) -> Composition:
    """The fold's probabilities, from margins or from probabilities. ``X`` is a few of its rows.

    A curve magnifies how a confident model's probabilities round towards 0 and 1, so they are
    rounded here too. ``for_log_odds``, a logit may undo a sigmoid, to keep that scale additive.
    """
    curves = fold.calibrators
    if not has_margins:
        dtype = fold.estimator.predict_proba(X).dtype
        if scores.heads and not for_log_odds:
            scores = scores._replace(heads=(Curve(partial(_in_precision, dtype, scores.head)),))
        if _TAKES_LOGITS and fold.method != "isotonic":
            eps, has_margins = float(np.finfo(dtype).eps), True
            scores = _logits(scores, eps, jointly=fold.method == "temperature")
    if fold.method == "temperature":
        return _tempered(scores, curves[0], has_margins=has_margins)
    scores = scores.columns(slice(len(curves)))
    if fold.method == "sigmoid":
        slopes, shifts = np.array([(curve.a_, curve.b_) for curve in curves], dtype=np.float64).T
        shares = scores.then(Affine(np.diag(-slopes), -shifts), Sigmoid())
    else:
        shares = scores.then(Curve(partial(_interpolated, curves)))
    if len(fold.classes) == 2:
        return shares
    even = partial(normalized, if_none=1 / len(fold.classes))
    places = np.searchsorted(fold.classes, fold.estimator.classes_)[: len(curves)]
    return shares.then(Affine(np.eye(len(fold.classes))[places]), Curve(even))


def _in_precision(dtype: Any, head: Head, scores: Array) -> Array:
    return head(scores.astype(dtype, copy=False)).astype(np.float64, copy=False)


def _logits(shares: Composition, eps: float, *, jointly: bool) -> Composition:
    """Of probabilities clipped to ``eps``: each against the rest, or ``jointly`` for a softmax."""
    if jointly and shares.n_outputs > 1:
        return without_dust(shares).then(Curve(partial(_clipped, np.log, eps)))
    # In float64 the clip is at a margin of 36, and otherwise the scale stays additive.
    is_undone = shares.heads[-1:] == (Sigmoid(),) and eps < 1e-15
    logits = (
        shares.then(Logit())
        if is_undone
        else without_dust(shares).then(Curve(partial(_clipped, logit, eps)))
    )
    return logits.then(Affine(np.eye(1) / 2)) if jointly else logits


def _clipped(function: Any, eps: float, shares: Array) -> Array:
    return function(np.clip(shares, eps, 1 - eps))


def _interpolated(curves: list[Any], scores: Array) -> Array:
    pairs = zip(curves, scores.T, strict=True)
    return np.column_stack(
        [np.interp(s, c.X_thresholds_, c.y_thresholds_) for c, s in pairs]
    ).round(12)


def _tempered(scores: Composition, scaling: Any, *, has_margins: bool) -> Composition:
    beta, width = float(scaling.beta_), scores.n_outputs
    if has_margins:  # one margin m stands for the logits -m and m
        return scores.then(
            *([Sigmoid(2 * beta)] if width == 1 else [Affine(beta * np.eye(width)), Softmax()])
        )
    scores = without_dust(scores)
    if width > 1:
        return scores.then(Curve(scaling.predict))
    if scores.heads[-1:] == (Sigmoid(),):
        return scores.then(Logit(), Sigmoid(beta))
    return scores.then(Curve(partial(_both_tempered, scaling)))


def _both_tempered(scaling: Any, shares: Array) -> Array:
    return scaling.predict(np.clip(BOTH_CLASSES(shares), 0, 1))[:, 1:]
