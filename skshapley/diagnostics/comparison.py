"""What one model does differently from another."""

from dataclasses import dataclass, replace
from pickle import PicklingError
from typing import Any

import joblib
import numpy as np
from sklearn import clone

from skshapley.explainers.base.explainer import BaseExplainer, check_explainer
from skshapley.explainers.base.fit import Fit, fit_of
from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.explainers.base.tensors import flat_table, row_shape
from skshapley.explainers.kernel import KernelShapley
from skshapley.explanation import Explanation
from skshapley.models.problem import Problem
from skshapley.models.scales import classes_of
from skshapley.removal import resolve_removal
from skshapley.utils.persistence import public
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

# Parameters that define the values, where an explainer has them.
_DEFINING = ("hierarchy", "precedence", "graph", "order", "outside", "weights", "tree")


@public
def compare_models(explainer_a: Any, explainer_b: Any, X: Any) -> Explanation:
    """Explain the output of model b less that of model a.

    Exact values are subtracted, and one sampler's standard errors are kept. If both explainers
    sample, the difference is sampled as one function, by the method and budget of ``explainer_b``.
    For similar models that is far more precise than two estimates.

    Parameters
    ----------
    explainer_a, explainer_b : fitted explainers
        With the same features, background, removal, scale and outputs. Their methods may differ.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        Rows with the columns of the background.

    Returns
    -------
    Explanation
        Its values, base values and predictions are those of b minus those of a. Scores before a
        softmax are first centred over the classes, since a common shift changes no probability.

    Examples
    --------
    >>> from skshapley import ExactShapley, compare_models
    >>> background = [[0, 0], [2, 2]]
    >>> old = ExactShapley(lambda X: X[:, 0] + 2 * X[:, 1]).fit(background)
    >>> new = ExactShapley(lambda X: X[:, 0] * X[:, 1]).fit(background)
    >>> change = compare_models(old, new, [[3, 1]])
    >>> change.base_values, change.values
    (array([-1.]), array([[-0.5, -0.5]]))
    """
    check_explainer(explainer_a, "explainer_a")
    check_explainer(explainer_b, "explainer_b")
    a, b = fit_of(explainer_a), fit_of(explainer_b)
    if mismatch := _other_players(a, b) or _other_output(a, b) or _other_game(a, b):
        raise ValueError(f"Cannot compare explainers with different {mismatch}")
    response, sampler = b.problem.response, _joint_sampler(a, b)
    is_centred = _has_softmax(a.problem, b.problem)
    if is_centred and response.n_outputs == 1:
        raise ValueError(
            "One class's score before a softmax is only defined up to a shift, so it does not "
            "compare between models. Explain response='probability', or leave target at None and "
            "call for_output() on the result."
        )
    if sampler is not None and _is_same_model(a, b):  # which no sample could prove
        once = b.explain(X)
        found = replace(_subtract(once, once), std_errors=np.zeros_like(once.values))
    elif sampler is None:
        found = _subtract(b.explain(X), a.explain(X))
        found = _centred(found) if is_centred else found
    else:
        sampler.fit(b.as_given(b.problem.background.native), sample_weight=b.problem.weights)
        found = sampler.explain(X)
        found = replace(found, n_evaluations=2 * found.n_evaluations)
    return replace(
        found,
        output_names=response.output_names and list(response.output_names),
        target=response.target,
        response=response.scale,
        link=None,
        background=b.describe_background(),
        unit=f"change in {'centred ' * is_centred}{response.unit}",
    )


def _other_players(a: Fit, b: Fit) -> str | None:
    ours, theirs = a.problem.players, b.problem.players
    if lone := sorted(set(a.feature_names) ^ set(b.feature_names)):
        return (
            f"features: only one has {listing(lone)}. Fit both on the same columns with the same "
            "feature_groups; a model that needs fewer can select them in a pipeline."
        )
    same_columns = a.problem.background.names == b.problem.background.names
    if not same_columns or a.feature_names != b.feature_names or ours.columns != theirs.columns:
        return (
            "features: their columns are in another order, or in other groups. Fit both on the "
            "same columns with the same feature_groups."
        )
    return None


def _scale(problem: Problem) -> str:
    """The scale, under one name whichever ``response`` asked for it."""
    response = problem.response
    if response.scale != "raw":
        return response.scale
    link, has_classes = getattr(response.link, "name", None), classes_of(response.model) is not None
    if link == "identity":
        return "probability" if has_classes else "predict"
    return "log_odds" if link == "logit" else f"raw {link}"


def _other_output(a: Fit, b: Fit) -> str | None:
    ours, theirs = a.problem.response, b.problem.response
    # A function says nothing of its scale, so there the user's word counts.
    on_trust = ours.scale == theirs.scale and any(callable(r.model) for r in (ours, theirs))
    if _scale(a.problem) != _scale(b.problem) and not on_trust:
        return (
            f"scales: {ours.unit} (response={ours.scale!r}) against {theirs.unit} "
            f"(response={theirs.scale!r}). Give both the same response, such as 'probability' or "
            "'predict'."
        )
    outputs = [r.output_names or [r.target] for r in (ours, theirs)]
    unnamed = ours.n_outputs == theirs.n_outputs and [None] in outputs and on_trust
    if outputs[0] != outputs[1] and not unnamed:
        return (
            f"outputs: {listing(outputs[0])} against {listing(outputs[1])}. Give both the same "
            "target, and train both models on the same labels."
        )
    return None


def _other_game(a: Fit, b: Fit) -> str | None:
    for fit in (a, b):
        if fit.removal is None:
            return (
                f"games: {type(fit.explainer).__name__} takes its removal from its own model, as "
                "path-dependent values do, so a difference of its values is not the value of the "
                "models' difference. Use InterventionalTreeShapley, or AutoShapley."
            )
    removals = [resolve_removal(fit.explainer.removal) for fit in (a, b)]
    if joblib.hash(removals[0]) != joblib.hash(removals[1]):
        return f"removals: {removals[0]!r} against {removals[1]!r}. Give both the same removal."
    definitions = [
        joblib.hash([e.engine.quantity, *(getattr(e.chosen, name, None) for name in _DEFINING)])
        for e in (a, b)
    ]
    if definitions[0] != definitions[1]:
        return (
            f"quantities: {a.engine.quantity} against {b.engine.quantity} values, or other "
            "settings for them. Use one kind of explainer with the same parameters."
        )
    return _other_background(a.problem, b.problem)


def _other_background(a: Problem, b: Problem) -> str | None:
    """Neither the order of the rows nor repeats in place of weights matter."""
    fix = "Fit both on the same rows, with the same sample_weight."
    place = a.background.stack(a.background.conform(b.background)).distinct()[1]
    halves = np.split(place, [len(a.background)])
    ours, theirs = (
        np.bincount(rows, problem.weights, place.max() + 1)
        for rows, problem in zip(halves, (a, b), strict=True)
    )
    if ((ours > 0) != (theirs > 0)).any():
        return f"backgrounds: {((ours > 0) != (theirs > 0)).sum()} rows are in only one. {fix}"
    if not np.allclose(ours, theirs, rtol=1e-9, atol=0):
        return f"weights of the background rows. {fix}"
    return None


def _is_same_model(a: Fit, b: Fit) -> bool:
    ours, theirs = a.explainer.estimator_, b.explainer.estimator_
    try:
        return ours is theirs or joblib.hash(ours) == joblib.hash(theirs)
    except (PicklingError, TypeError, AttributeError):
        return False


@dataclass(frozen=True)
class _Gap:
    """The model whose output is that of b less that of a."""

    a: Problem
    b: Problem
    # Their rounding, which differs between batches, can be all of a small gap.
    _has_checked_parts = True

    def __call__(self, X: Any) -> Array:
        rows = flat_table(X, row_shape(X))
        a, b = (p.response.predict(p.background.conform(rows)) for p in (self.a, self.b))
        return _less_mean(b - a) if _has_softmax(self.a, self.b) else b - a


def _has_softmax(*problems: Problem) -> bool:
    return any(getattr(each.response.link, "name", None) == "softmax" for each in problems)


def _less_mean(scores: Array) -> Array:
    return scores - scores.mean(axis=-1, keepdims=True)


def _centred(change: Explanation) -> Explanation:
    names, errors = ("values", "base_values", "predictions"), change.std_errors
    if errors is not None:  # a bound, whatever the dependence between classes
        errors = (1 - 2 / errors.shape[-1]) * errors + errors.mean(axis=-1, keepdims=True)
    centred: dict[str, Any] = {name: _less_mean(getattr(change, name)) for name in names}
    return replace(change, std_errors=errors, **centred)


def _joint_sampler(a: Fit, b: Fit) -> BaseExplainer | None:
    """An unfitted explainer of the difference, if both explainers sample it row by row."""
    if a.engine.is_exact or b.engine.is_exact or b.engine.kept:
        return None
    settings: dict[str, Any] = {
        "estimator": _Gap(a.problem, b.problem),
        "response": "predict",
        "target": None,
        "random_state": b.problem.seed,
        "n_jobs": b.n_jobs,
        "verbose": b.verbose,
    }
    for explainer in (b.chosen, a.chosen):
        if isinstance(explainer, BaseSamplingExplainer):
            return clone(explainer).set_params(**settings)
    if not (a.engine.maps and b.engine.maps and b.removal and b.removal.has_references):
        return None
    shared = {name: getattr(b.chosen, name) for name in ("removal", "feature_groups", "tol")}
    return KernelShapley(**shared, **settings)


def _subtract(b: Explanation, a: Explanation) -> Explanation:
    # The sum bounds the error, whatever random numbers the two share.
    unknown = a.std_errors is None or b.std_errors is None
    return replace(
        b,
        values=b.values - a.values,
        base_values=b.base_values - a.base_values,
        predictions=b.predictions - a.predictions,
        std_errors=None if unknown else np.add(a.std_errors, b.std_errors),  # type: ignore[arg-type]
        n_evaluations=a.n_evaluations + b.n_evaluations,
    )
