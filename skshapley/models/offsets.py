"""Offsets: a known term of each row's raw score, such as the log of an exposure."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skshapley.models.estimands import estimand_of
from skshapley.models.heads import Exp, Identity, Sigmoid
from skshapley.models.problem import Problem
from skshapley.models.raw_scores import objective_of
from skshapley.models.response import Response, resolve_response
from skshapley.models.scales import classes_of
from skshapley.models.wrappers import inner_models, innermost, is_booster, library_of
from skshapley.utils.typing import Array

# What each library's ``fit`` calls it.
OFFSET_NAMES = {"xgboost": "base_margin", "lightgbm": "init_score", "catboost": "baseline"}


@dataclass(frozen=True)
class Offset:
    """What an offset makes of the explained outputs: ``factor * output + shift``, row by row."""

    factor: Array  # (n_rows, n_outputs)
    shift: Array

    def __call__(self, outputs: Array, rows: Array | slice = slice(None)) -> Array:
        """For outputs ``(g, ..., k)``, which belong to these ``g`` rows."""
        return self.scale(outputs, rows) + _along(self.shift[rows], outputs)

    def scale(self, changes: Array, rows: Array | slice = slice(None)) -> Array:
        """For differences between outputs."""
        return _along(self.factor[rows], changes) * changes

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.factor[rows], self.shift[rows])


def _along(per_row: Array, array: Array) -> Array:
    return np.expand_dims(per_row, tuple(range(1, array.ndim - 1)))


def check_offset(offset: Any, n_rows: int) -> Array:
    """A finite number, or a row of them, for each row. A single number holds for all rows."""
    numbers = np.array(offset, dtype=np.float64)
    if numbers.ndim > 2 or numbers.shape[:1] not in ((), (n_rows,)):
        raise ValueError(
            f"offset has shape {numbers.shape}, but X has {n_rows} rows. Pass one number per row."
        )
    if not np.isfinite(numbers).all():
        raise ValueError(
            "offset holds missing or infinite values, as the log of an exposure of 0 is. Drop "
            "those rows."
        )
    return numbers if numbers.ndim else np.full(n_rows, numbers)


def read_offset(estimator: Any, problem: Problem, offset: Any, n_rows: int) -> Offset | None:
    """Carry an offset of the raw score over to the explained scale."""
    if offset is None:
        return None
    numbers, response = check_offset(offset, n_rows), problem.response
    raw = response
    if response.scale != "raw":
        raw = resolve_response(estimator, problem.background, "raw", None, additive=True)
    numbers = numbers[:, None] if numbers.ndim == 1 else numbers
    if numbers.shape[1] not in (1, raw.n_all_outputs):
        raise ValueError(
            f"offset has {numbers.shape[1]} columns, but the model has {raw.n_all_outputs} raw "
            "score(s). Pass one number per row, or one per row and score."
        )
    slope = _slope(response, raw)
    moves = response.select(numbers - _replaced_intercepts(raw.model) + np.zeros(raw.n_all_outputs))
    if slope is None:
        return Offset(np.exp(moves), np.zeros_like(moves))
    return Offset(np.ones_like(moves), slope * moves)


def _slope(response: Response, raw: Response) -> float | None:
    """How far the explained output moves with the raw score; None if it is its exponential."""
    has_classes = classes_of(raw.model) is not None
    if has_classes and raw.link == Identity():
        raise ValueError(
            f"This {type(raw.model).__name__} gives probabilities with no score behind them, so "
            "it takes no offset."
        )
    if response.scale in ("raw", "decision_function"):
        return 1.0
    if response.n_all_outputs == raw.n_all_outputs:
        if response.scale == "log_odds" and isinstance(raw.link, Sigmoid):
            return raw.link.scale
        # A function does not say whether a link lies behind it.
        is_known = not has_classes and estimand_of(raw.model).kind != "undeclared"
        if response.scale == "predict" and is_known and raw.link in (Identity(), Exp()):
            return 1.0 if raw.link == Identity() else None
    raise ValueError(
        f"An offset is on the raw scale, and is not known to shift or multiply the {response.unit} "
        "of this model. Explain response='raw'."
    )


def _replaced_intercepts(model: Any) -> Array:
    """XGBoost takes an offset in place of its intercept, where other libraries add it."""
    if inner := inner_models(model):
        return np.concatenate([_replaced_intercepts(each) for _, each in inner])
    if library_of(model) != "xgboost":
        return np.zeros(1)
    margins = _on_blank_row(model, None, output_margin=True)
    return margins - _on_blank_row(model, 0 * margins, output_margin=True)


def sorts_quantiles(estimator: Any) -> bool:
    """Whether ``predict`` puts crossing quantiles in order, as newer versions of XGBoost do."""
    model, levels = innermost(estimator), np.array(estimand_of(estimator).levels)
    if library_of(model) != "xgboost" or len(levels) < 2:
        return False
    return bool((np.diff(_on_blank_row(model, -1e30 * np.arange(len(levels)))) > 0).all())


def _on_blank_row(model: Any, offsets: Array | None, **options: Any) -> Array:
    """The outputs for a row in which every cell is missing."""
    import xgboost

    booster = model if is_booster(model) else model.get_booster()
    row = np.full((1, booster.num_features()), np.nan)
    matrix = xgboost.DMatrix(row, base_margin=None if offsets is None else offsets[None])
    return booster.predict(matrix, validate_features=False, **options).ravel().astype(np.float64)


def had_offset(estimator: Any) -> bool:
    """Whether training is known to have had an offset. XGBoost and CatBoost keep no trace."""
    model = innermost(estimator)
    if library_of(model) == "lightgbm":
        return _lacks_its_average(getattr(model, "booster_", model))
    specification = getattr(model, "model", None)  # as in the results of statsmodels
    terms = (getattr(specification, name, 0) for name in ("offset", "exposure"))
    return any(np.ndim(term) > 0 and np.any(term) for term in terms)


def _lacks_its_average(booster: Any) -> bool:
    """Without an offset LightGBM adds the link of the mean label to its first tree, if not 0."""
    text = booster.model_to_string(num_iteration=1)
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
    tree = dict(re.findall(r"^(shrinkage|internal_value)=(\S+)", text, re.MULTILINE))
    is_averaged = (settings.get("boost_from_average"), settings.get("boosting")) == ("1", "gbdt")
    if not is_averaged or tree.get("shrinkage", "1") == "1":  # which adding it sets to 1
        return False
    objective = (objective_of(booster) or "").partition(" ")[0]
    # Balanced classes and centred labels do give 0, but then so does a root that saw every row.
    weighs_all_alike = all(
        settings.get(name) == "1" for name in ("bagging_fraction", "scale_pos_weight")
    )
    has_moved = weighs_all_alike and abs(float(tree.get("internal_value", 0))) > 1e-5
    return objective in ("poisson", "gamma", "tweedie") or (objective == "binary" and has_moved)
