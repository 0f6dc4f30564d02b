"""Models of other libraries that are linear or sums of trees, with one short rule each.

A rule names the library's own raw score, against which the reading is checked, and its link.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from skshapley.models.heads import Curve, Exp, Head, Identity, Sigmoid, Softmax
from skshapley.utils.typing import Array

Predict: TypeAlias = Callable[[Any], Any]

_LINKS: dict[str, Head] = {"identity": Identity(), "log": Exp(), "logit": Sigmoid()}
# NGBoost's distributions: the weights of their parameters in the raw score, and its link.
_DISTRIBUTIONS: dict[str, tuple[list[int], Head | None]] = {
    **dict.fromkeys(("Normal", "NormalFixedVar", "Laplace", "Logistic"), ([1], Identity())),
    **dict.fromkeys(("T", "TFixedDf", "TFixedDfFixedVar"), ([1], Identity())),
    **dict.fromkeys(("Poisson", "Exponential"), ([1], Exp())),
    "Gamma": ([1, -1], Exp()),
}


class Rule(NamedTuple):
    """What a library's model is. Without ``coefficients`` or ``inner``, it is a sum of trees."""

    raw: Predict | None  # None if it is that of ``inner``
    link: Head | None = Identity()
    # What the linked score is: "mean", "classes", "quantile", "hazard", "time", "risk" or "anomaly"
    meaning: str = "mean"
    coefficients: Any = None  # (n_columns,) or (n_columns, n_scores)
    design: Predict | None = None  # from the model's input to a frame of the coefficients' columns
    inner: Any = None  # a model of scikit-learn that has the raw score
    linked: Predict | None = None  # the library's linked score, if there is no ``predict``


def rule_of(model: Any) -> Rule | None:
    """The rule for a trained model, if there is one. A user's subclass may do anything."""
    make = _RULES.get(package_of(model))
    return make(model) if make else None


def lacks_rule(model: Any) -> bool:
    """Whether the model is from one of these libraries, but of a kind that is not known here."""
    return package_of(model) in _RULES and rule_of(model) is None


def package_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def trained_columns(model: Any) -> Any:
    """The labels of the training frame, of a model that then takes any frame by position."""
    rule = rule_of(model)
    if rule and package_of(model) == "statsmodels" and rule.design is None:
        return getattr(model.model.data.orig_exog, "columns", None)
    if rule and package_of(model) == "glum" and not hasattr(model, "X_model_spec_"):
        return dict.fromkeys(model.term_names_) if hasattr(model, "categorical_levels_") else None
    return None


def is_kind(model: Any, *names: str) -> bool:
    """``isinstance`` by the names of classes, which needs no import."""
    return any(kind.__name__ in names for kind in type(model).__mro__)


def log_of(predict: Predict, X: Any) -> Array:
    return np.log(predict(X))


@dataclass(frozen=True, eq=False)
class Formula:
    """The step from a model's input to some columns of its design matrix."""

    design: Predict
    kept: Any

    def transform(self, X: Any) -> pd.DataFrame:
        return self.design(X).iloc[:, self.kept]


@dataclass(frozen=True, eq=False)
class Products:
    """The step that multiplies columns, which a linear explainer has a closed form for."""

    factors: Array  # (n_products, degree): columns, padded with -1
    names: list[Any]

    def transform(self, X: Any) -> pd.DataFrame:
        cells = np.c_[X, np.ones(len(X))]
        return pd.DataFrame(cells[:, self.factors].prod(axis=2), columns=self.names)


def design_steps(design: Predict, X: Any) -> list[Any]:
    """The steps to a design matrix. Formulas name the product of two columns ``left:right``."""
    names = design(X).columns.tolist()
    parts = [str(name).split(":") for name in names]
    parts = [own if set(own) <= set(names) else [n] for n, own in zip(names, parts, strict=True)]
    kept = [j for j, own in enumerate(parts) if len(own) == 1]
    if len(kept) == len(names):
        return [Formula(design, kept)]
    place, degree = {names[j]: i for i, j in enumerate(kept)}, max(map(len, parts))
    factors = [[*map(place.get, own), *[-1] * (degree - len(own))] for own in parts]
    return [Formula(design, kept), Products(np.array(factors), names)]


def _named_link(link: Any) -> Head:
    name = type(link).__name__.lower().removesuffix("link")
    return _LINKS.get(name) or Curve(link.inverse)


def _statsmodels(results: Any) -> Rule | None:
    model: Any = getattr(results, "model", None)
    if not hasattr(results, "params") or not hasattr(results, "predict"):
        return None
    raw = partial(results.predict, which="linear")
    if is_kind(model, "RegressionModel", "RLM", "MixedLM"):
        rule = Rule(results.predict, meaning="quantile" if is_kind(model, "QuantReg") else "mean")
    elif is_kind(model, "GLM") and not is_kind(model, "GLMGam"):
        meaning = "classes" if is_kind(model.family, "Binomial") else "mean"
        rule = Rule(raw, _named_link(model.family.link), meaning)
    elif is_kind(model, "Logit", "Probit"):
        rule = Rule(raw, _named_link(model.link), "classes")
    elif is_kind(model, "MNLogit"):
        rule = Rule(raw, Softmax(), "classes")
    elif is_kind(model, "Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson"):
        rule = Rule(raw, Exp())
    else:
        return None
    slopes = np.asarray(results.params)[: len(_exog_names(model))]
    return rule._replace(
        coefficients=np.pad(slopes, ((0, 0), (1, 0))) if slopes.ndim == 2 else slopes,
        design=partial(_formula_columns, results) if hasattr(model, "formula") else None,
    )


def _exog_names(model: Any) -> list[str]:
    """Without those of a dispersion or a variance, which come last."""
    return list(model.exog_names)[: model.exog.shape[1] if model.exog is not None else None]


def _formula_columns(results: Any, X: Any) -> pd.DataFrame:
    return _complete(results._transform_predict_exog(X)[0], _exog_names(results.model), X)


def _complete(cells: Any, names: Any, X: Any) -> pd.DataFrame:
    """A design matrix as a frame. Formulas drop a row with a gap, or blank all of it."""
    cells = np.asarray(cells, dtype=np.float64)
    if len(cells) < len(X) or np.isnan(cells).any():
        raise ValueError(
            "Some rows have a gap, or a value outside a transform's range, in a column that the "
            "model reads, so it has no prediction for them. Drop those rows, or impute the cells."
        )
    return pd.DataFrame(cells, columns=list(names))


def _glum(model: Any) -> Rule | None:
    if not hasattr(model, "coef_"):
        return None
    encodes = hasattr(model, "X_model_spec_") or getattr(model, "categorical_levels_", None)
    return Rule(
        model.linear_predictor,
        _named_link(model.link_instance),
        "classes" if is_kind(model.family_instance, "BinomialDistribution") else "mean",
        model.coef_,
        partial(_glum_columns, model) if encodes else None,
    )


def _glum_columns(model: Any, X: Any) -> pd.DataFrame:
    return _complete(model._convert_from_df(X).toarray(), model.feature_names_, X)


def _scikit_survival(model: Any) -> Rule | None:
    if not hasattr(model, "predict"):  # a step
        return None
    hazard = Rule(model.predict, Exp(), "hazard")
    time = Rule(partial(log_of, model.predict), Exp(), "time")
    risk = Rule(model.predict, Identity(), "risk")
    if is_kind(model, "SurvivalTree", "RandomSurvivalForest", "ExtraSurvivalTrees"):
        return risk
    if is_kind(model, "GradientBoostingSurvivalAnalysis"):
        return hazard if model.loss == "coxph" else time
    if is_kind(model, "ComponentwiseGradientBoostingSurvivalAnalysis"):
        return (hazard if model.loss == "coxph" else time)._replace(coefficients=model.coef_[1:])
    if is_kind(model, "CoxPHSurvivalAnalysis"):
        return hazard._replace(coefficients=model.coef_)
    if is_kind(model, "CoxnetSurvivalAnalysis"):  # which predicts at the end of its path
        return hazard._replace(coefficients=model.coef_[:, -1])
    if is_kind(model, "FastSurvivalSVM") and model.rank_ratio == 1:
        return risk._replace(coefficients=-model.coef_)
    if is_kind(model, "FastSurvivalSVM", "IPCRidge"):
        return time._replace(coefficients=model.coef_)
    return None


def _lifelines(model: Any) -> Rule | None:
    if is_kind(model, "CoxPHFitter") and model.baseline_estimation_method == "breslow":
        raw, design = model.predict_log_partial_hazard, partial(_covariates, model, "beta_")
        return Rule(raw, Exp(), "hazard", model.params_, design, None, model.predict_partial_hazard)
    if is_kind(model, "WeibullAFTFitter", "LogNormalAFTFitter", "LogLogisticAFTFitter"):
        name, median = model._primary_parameter_name, model.predict_median
        raw, design = partial(log_of, median), partial(_covariates, model, name)
        return Rule(raw, Exp(), "time", model.params_[name], design, None, median)
    return None


def _covariates(model: Any, parameter: str, X: Any) -> Any:
    if not isinstance(X, pd.DataFrame):
        return pd.DataFrame(X)
    cells = model.regressors.transform_df(X)[parameter]
    return _complete(cells, cells.columns, X)


def _ngboost(model: Any) -> Rule | None:
    if (found := ngboost_score(model)) is None:
        return None
    weights, link = found
    meaning = "classes" if is_kind(model, "NGBClassifier") else "mean"
    meaning = "time" if is_kind(model, "NGBSurvival") else meaning
    return Rule(partial(_weighted_parameters, model, weights), link, meaning)


def ngboost_score(model: Any) -> tuple[Array, Head | None] | None:
    """The matrix from a distribution's parameters to the raw scores, and their link."""
    distribution = getattr(model.Dist, "_basedist", model.Dist)  # inside one for censored times
    n = distribution.n_params
    if distribution.__name__ == "Categorical":  # the logits of all classes but the first
        return (np.eye(1), Sigmoid()) if n == 1 else (np.eye(n, n + 1, 1), Softmax())
    if distribution.__name__ not in _DISTRIBUTIONS:
        return None
    weights, link = _DISTRIBUTIONS[distribution.__name__]
    return np.pad(weights, (0, n - len(weights)))[:, None], link


def _weighted_parameters(model: Any, weights: Array, X: Any) -> Array:
    X = check_array(X, accept_sparse=True, ensure_all_finite="allow-nan")
    return model.pred_param(X) @ weights


def _pyod(model: Any) -> Rule | None:
    return Rule(None, None, "anomaly", inner=model.detector_) if is_kind(model, "IForest") else None


def conformal_members(model: Any) -> tuple[list[Any], Any] | None:
    """The regressors whose weighted mean is MAPIE's point prediction, and their weights."""
    if package_of(model) != "mapie":
        return None
    if is_kind(model, "ConformalizedQuantileRegressor"):  # the median comes after the two bounds
        return [model._mapie_quantile_regressor.estimators_[2]], None
    if not hasattr(model, "_mapie_regressor"):
        return None
    held = model._mapie_regressor.estimator_
    if held.use_split_method_ or held.method in held.no_agg_methods_:
        return [held.single_estimator_], None
    # The mean over training rows of the mean of the members that did not see the row.
    unseen = np.nan_to_num(held.k_)
    unseen = unseen[unseen.any(axis=1)]
    return held.estimators_, (unseen / unseen.sum(axis=1, keepdims=True)).sum(axis=0)


_RULES: dict[str, Callable[[Any], Rule | None]] = {
    "statsmodels": _statsmodels,
    "glum": _glum,
    "sksurv": _scikit_survival,
    "lifelines": _lifelines,
    "ngboost": _ngboost,
    "pyod": _pyod,
}
