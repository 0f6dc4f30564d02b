"""Reading QDA, naive Bayes, polynomial kernels and explainable boosting as a model family."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import naive_bayes
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.preprocessing import Binarizer

from skshapley.additive.powers import CubicForm, Powers
from skshapley.additive.tables import TableForm, Tables
from skshapley.column_map import ColumnMapper, Preprocessing
from skshapley.column_map.batches import dense
from skshapley.engines.families import Family, Request, Term
from skshapley.engines.terms import TermEngine
from skshapley.linear.engine import LinearEngine
from skshapley.linear.family import LINEAR, linear_term
from skshapley.linear.polynomial import QuadraticForm, check_entries
from skshapley.linear.reader import Coefficients, fold_steps, rounding_of
from skshapley.models.composition import Member
from skshapley.models.dual import kernel_of, read_dual
from skshapley.models.members import member_response
from skshapley.models.raw_scores import is_boosted_tables, is_naive_bayes
from skshapley.models.response import Response
from skshapley.models.steps import flatten, transformed
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import PREDICTING, is_stock
from skshapley.tables import Table
from skshapley.utils.typing import Array

Reader = Callable[[Response, ColumnMapper], Term]


def _reader_of(model: Any) -> Reader | None:
    if kernel_of(model) in ("poly", "polynomial") and model.degree in (1, 2, 3):
        return _polynomial_kernel
    if isinstance(model, QuadraticDiscriminantAnalysis):
        return _qda if is_stock(model, (*PREDICTING, "_decision_function")) else None
    if is_boosted_tables(model):
        return _boosted_tables
    if not is_naive_bayes(model):
        return None
    if isinstance(model, naive_bayes.GaussianNB):
        return _gaussian_bayes
    return _categorical_bayes if isinstance(model, naive_bayes.CategoricalNB) else _counting_bayes


def _read(whole: Response, members: list[Member], mapper: ColumnMapper) -> list[Term]:
    terms = []
    for member in members:
        if read := _reader_of(member.model):
            terms.append(read(member_response(whole, [member]), mapper))
        elif LINEAR.accepts(member):
            terms += LINEAR.read(whole, [member], mapper)
        else:
            raise UnsupportedModelError(
                f"{type(member.model).__name__} is not a model that AdditiveShapley can read: it "
                "takes QDA, naive Bayes, polynomial kernels up to degree 3, explainable boosting "
                "machines and linear models. Use AutoShapley, or KernelShapley, which needs only "
                "predictions."
            )
    return terms


def _by_class(response: Response) -> Array:
    """From the classes' joint log-likelihoods to the outputs. Two classes have one raw score."""
    assert response.weights is not None
    is_binary = len(response.model.classes_) == 2
    return np.vstack([-response.weights, response.weights]) if is_binary else response.weights


def _qda(response: Response, mapper: ColumnMapper) -> Term:
    model = response.model
    roots = [r * s**-0.5 for r, s in zip(model.rotations_, model.scalings_, strict=True)]
    roots = [root.astype(np.float64) for root in roots]
    levels = np.concatenate([-mean @ root for mean, root in zip(model.means_, roots, strict=True)])
    alpha = np.repeat(_by_class(response) / -2, [root.shape[1] for root in roots], axis=0)
    rounding = rounding_of(model.means_, *model.scalings_)
    return _powers(Powers(np.hstack(roots), levels, alpha, 2, rounding), response, mapper)


def _gaussian_bayes(response: Response, mapper: ColumnMapper) -> Term:
    model = response.model
    roots = model.var_.astype(np.float64) ** -0.5
    slopes = sparse.hstack([sparse.diags_array(own) for own in roots], format="csc")
    alpha = np.repeat(_by_class(response) / -2, roots.shape[1], axis=0)
    levels, rounding = -(model.theta_ * roots).ravel(), rounding_of(model.var_)
    return _powers(Powers(slopes, levels, alpha, 2, rounding), response, mapper)


def _polynomial_kernel(response: Response, mapper: ColumnMapper) -> Term:
    dual = read_dual(response.model)
    alpha, rounding = dual.alpha @ response.weights, rounding_of(dual.centres)
    slopes = dual.gamma * dual.centres.T.astype(np.float64)
    if dual.degree == 1:
        coefficients = Coefficients(alpha, np.abs(alpha), rounding).behind(slopes)
        return linear_term(response, fold_steps(mapper, response.steps, coefficients))
    check_entries(slopes.shape[0] * max(slopes.shape[1], slopes.shape[0]), response)
    levels = np.full(len(alpha), float(dual.coef0))
    return _powers(
        Powers(dense(slopes), levels, alpha, int(dual.degree), rounding), response, mapper
    )


def _powers(powers: Powers, response: Response, mapper: ColumnMapper) -> Term:
    """The linear forms go back through affine steps as a linear model's scores do."""
    steps = flatten(response.steps)
    forms = Coefficients(powers.slopes, abs(powers.slopes), powers.rounding)
    terms = fold_steps(mapper, steps, forms, products=False)
    if terms[0].coefficients is not forms:
        before = np.hstack(
            [term.preprocessing.transform(mapper.sample).to_float() for term in terms]
        )
        slopes = np.vstack([dense(term.coefficients.values) for term in terms])
        shifts = transformed(steps, mapper.sample).to_float() @ powers.slopes - before @ slopes
        rounding = max(term.coefficients.rounding for term in terms)
        levels = powers.levels + shifts.mean(axis=0)
        powers = powers._replace(slopes=slopes, levels=levels, rounding=rounding)
    if not sparse.issparse(powers.slopes):
        check_entries(len(powers.slopes) ** 2 * response.n_outputs, response)
    build = partial(_build, CubicForm if powers.degree == 3 else QuadraticForm, powers, response)
    return Term(response, [term.preprocessing for term in terms], build)


def _counting_bayes(response: Response, mapper: ColumnMapper) -> Term:
    """Multinomial, complement and Bernoulli models are linear in their counts or flags."""
    model, steps, weights = response.model, response.steps, _by_class(response)
    logs = model.feature_log_prob_.T
    bounds = np.abs(logs)
    if isinstance(model, naive_bayes.BernoulliNB):
        absent = np.log(1 - np.exp(logs))
        logs, bounds = logs - absent, bounds + np.abs(absent)
        if model.binarize is not None:
            flags = Binarizer(threshold=model.binarize).set_output(transform="default")
            steps = [*steps, flags.fit(transformed(steps, mapper.sample).native)]
    coefficients = Coefficients(logs @ weights, bounds @ np.abs(weights), rounding_of(logs))
    return linear_term(response, fold_steps(mapper, steps, coefficients))


def _categorical_bayes(response: Response, mapper: ColumnMapper) -> Term:
    model = response.model
    scores = [logs.T @ _by_class(response) for logs in model.feature_log_prob_]
    tables = Tables([(j,) for j in range(len(scores))], scores, partial(_codes, model))
    return _tables(tables, response, mapper)


def _codes(model: naive_bayes.CategoricalNB, table: Table) -> Array:
    codes = np.trunc(table.to_float())
    if (unknown := ~((codes >= 0) & (codes < model.n_categories_)).all(axis=0)).any():
        j = unknown.argmax()
        raise ValueError(
            f"CategoricalNB knows the codes 0 to {model.n_categories_[j] - 1} in its column "
            f"{table.names[j]!r}, which holds others or gaps. Encode it as in training, or train "
            "with min_categories."
        )
    return codes


def _boosted_tables(response: Response, mapper: ColumnMapper) -> Term:
    """The model bins its own input: a copy whose scores are their positions evaluates its terms."""
    model, numbered = response.model, copy.copy(response.model)
    pairs = list(zip(model.term_features_, model.term_scores_, strict=True))
    shapes = [scores.shape[: len(features)] for features, scores in pairs]
    numbered.term_scores_ = [np.arange(np.prod(shape)).reshape(shape) for shape in shapes]
    numbered.intercept_ = 0.0
    scores = [
        own.reshape(*shape, -1) @ response.weights
        for own, shape in zip(model.term_scores_, shapes, strict=True)
    ]
    # It finds the columns of a frame by name, wherever they are.
    given, names = transformed(response.steps, mapper.sample).labels, model.feature_names_in_
    places = {str(label): j for j, label in enumerate(given or ())}
    source = [places[n] for n in names] if places.keys() >= set(names) else range(len(names))
    columns = [tuple(source[j] for j in features) for features in model.term_features_]
    return _tables(Tables(columns, scores, partial(_positions, numbered)), response, mapper)


def _positions(numbered: Any, table: Table) -> Array:
    return numbered.eval_terms(table.native)


def _tables(tables: Tables, response: Response, mapper: ColumnMapper) -> Term:
    return Term(
        response, [mapper.read(response.steps)], partial(_build, TableForm, tables, response)
    )


def _build(
    kind: Any, reading: Any, response: Response, request: Request, maps: list[Preprocessing]
) -> list[TermEngine]:
    return [LinearEngine(response, request.problem, [kind(reading, maps, response, request)])]


ADDITIVE = Family("a sum of small terms", lambda member: bool(_reader_of(member.model)), _read)
