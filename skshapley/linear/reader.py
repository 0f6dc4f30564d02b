"""A linear model and the steps in front of it, read as a sum of one function per player."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import cross_decomposition, decomposition, preprocessing, random_projection
from sklearn.cluster import FeatureAgglomeration
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from skshapley.column_map import ColumnMapper, Preprocessing
from skshapley.column_map.stock_steps import CONSTANT, imputer_columns, source_columns
from skshapley.column_map.tracing import name_of, steps_before
from skshapley.models.libraries import Products
from skshapley.models.response import Response
from skshapley.models.steps import branches_of, flatten, is_stock, run_step, transformed, width_of
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import TakeColumns, apply_steps, library_of
from skshapley.tables import as_table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_SCORE_METHODS = ("predict", "decision_function", "_decision_function", "_linear_predictor")
_FLOAT64, _NARROW = 1e-11, {"float32": 2e-5, "float[pyarrow]": 2e-5, "float16": 1e-2}
_FALLBACK = "KernelShapley, which needs only predictions"


class Coefficients(NamedTuple):
    """A linear map from columns to outputs, and what decides how the model rounds it."""

    values: Array  # (n_columns, n_outputs)
    bounds: Array  # the same sums and products over absolute values, before anything cancels
    rounding: float  # the share of a sum of bounds by which the model's own arithmetic may be off

    def behind(self, matrix: Any, *, rounding: float = 0.0) -> "Coefficients":
        """The coefficients of ``X``, if these are those of ``X @ matrix``."""
        return Coefficients(
            matrix @ self.values, abs(matrix) @ self.bounds, max(self.rounding, rounding)
        )

    def share(self, columns: slice, weight: Any) -> "Coefficients":
        """The coefficients of some columns, before they are multiplied by ``weight``."""
        factor = np.reshape(weight, (-1, 1))
        return self._replace(
            values=factor * self.values[columns], bounds=np.abs(factor) * self.bounds[columns]
        )


def is_linear(model: Any) -> bool:
    """Whether a member is one to read by its coefficients, and not as trees."""
    has_coefficients = hasattr(model, "coef_") or getattr(model, "kernel", None) == "linear"
    return has_coefficients and library_of(model) is None


def read_coefficients(model: Any) -> Coefficients:
    """The slopes of a bare model's raw score, for all its outputs."""
    name = type(model).__name__
    if not is_stock(model, _SCORE_METHODS):
        if not hasattr(model, "coef_"):
            raise _not_linear(name)
        raise UnsupportedModelError(
            f"{name} has coef_, but predicts with code from outside scikit-learn, which need not "
            f"be linear in it. Use {_FALLBACK}."
        )
    if isinstance(model, KernelRidge) and model.kernel == "linear":
        dual = _as_columns(model.dual_coef_.T)
        return Coefficients(dual, np.abs(dual), rounding_of(model.X_fit_)).behind(model.X_fit_.T)
    if getattr(model, "coef_", None) is None:
        raise _not_linear(name + (f"(kernel={model.kernel!r})" if hasattr(model, "kernel") else ""))
    return _from_coef(model)


def _from_coef(model: Any) -> Coefficients:
    values = _as_columns(model.coef_)
    bounds = np.abs(values)
    if hasattr(model, "support_vectors_"):  # libsvm sums over them, and much of that cancels
        weights = np.asarray(abs(model.dual_coef_).sum(axis=0)).ravel()
        bounds = bounds + (abs(model.support_vectors_).T @ weights)[:, None]
    return Coefficients(values, bounds, rounding_of(model.coef_))


def _as_columns(coef: Any) -> Array:
    dense = coef.toarray() if sparse.issparse(coef) else coef
    return np.atleast_2d(np.asarray(dense, dtype=np.float64)).T


def _not_linear(name: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{name} is not a linear model that LinearShapley can read: it takes scikit-learn's linear "
        "regressors and classifiers, GLMs and linear SVMs. Use InterventionalTreeShapley for "
        f"trees, or {_FALLBACK}."
    )


def rounding_of(*holders: Any) -> float:
    """The relative error to allow for the narrowest floats in these arrays, matrices or frames."""
    dtypes: set[Any] = set()
    for holder in holders:
        dtypes.update([holder.dtype] if hasattr(holder, "dtype") else getattr(holder, "dtypes", ()))
    return max([_FLOAT64, *(_NARROW.get(str(dtype).lower(), 0.0) for dtype in dtypes)])


# The matrices of scikit-learn's affine transformers.


_FAR, _WIDEST_TESTED = 2.0**40, 5000

_PROJECTIONS = (
    decomposition.TruncatedSVD,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
)
# Affine by construction, with formulas that are easier to measure than to repeat.
_MEASURED = (
    cross_decomposition.CCA,
    cross_decomposition.PLSCanonical,
    cross_decomposition.PLSRegression,
    cross_decomposition.PLSSVD,
    decomposition.FactorAnalysis,
    decomposition.FastICA,
    decomposition.IncrementalPCA,
    decomposition.MiniBatchSparsePCA,
    decomposition.PCA,
    decomposition.SparsePCA,
    LinearDiscriminantAnalysis,
    NeighborhoodComponentsAnalysis,
)


def affine_matrix(step: Any, n_in: int, n_out: int, *, finite: bool) -> Any:
    """The dense or sparse ``A`` with ``step.transform(X) == X @ A + constant``, or None.

    With ``finite``, that need only hold for rows without missing values.
    """
    if isinstance(step, TakeColumns):
        return _selection(step.positions, n_in)
    if not is_stock(step):
        return None
    if isinstance(step, _PROJECTIONS) or (isinstance(step, decomposition.PCA) and not step.whiten):
        return step.components_.T
    averages = isinstance(step, FeatureAgglomeration) and step.pooling_func is np.mean
    if averages or isinstance(step, _MEASURED):
        return _measure(step, n_in)
    if finite and isinstance(step, SimpleImputer) and pd.isna(step.missing_values):
        filled, flagged = imputer_columns(step, n_out)
        return _selection(np.r_[filled, np.full(len(flagged), CONSTANT)], n_in)
    if _only_selects(step):
        sources = source_columns(step, n_in, n_out)
        return None if sources is None else _selection(sources, n_in)
    factors = scaler_factors(step)
    return None if factors is None else sparse.diags(factors * np.ones(n_in))


def projects(step: Any) -> bool:
    """Whether a step mixes its columns, but is affine."""
    return is_stock(step) and isinstance(step, (*_PROJECTIONS, *_MEASURED, FeatureAgglomeration))


def _only_selects(step: Any) -> bool:
    if isinstance(step, preprocessing.PolynomialFeatures):
        return bool(np.max(step.degree) <= 1)
    return isinstance(step, SelectorMixin | preprocessing.FunctionTransformer)


def scaler_factors(step: Any) -> Any:
    """What a scaler multiplies each column by, or None for any other step."""
    if getattr(step, "clip", False):
        return None
    if isinstance(step, preprocessing.MinMaxScaler):
        return step.scale_
    dividers = preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler
    if isinstance(step, dividers):
        return 1.0 if step.scale_ is None else 1 / step.scale_.astype(np.float64)
    return None


def _selection(sources: Array, n_in: int) -> Any:
    outputs = np.flatnonzero(sources != CONSTANT)
    entries = np.ones(len(outputs)), (sources[outputs], outputs)
    return sparse.csr_array(entries, shape=(n_in, len(sources)))


def _measure(step: Any, n_in: int) -> Array:
    """Transform unit vectors, so long that the step's offset is lost in their rounding."""
    length, names = (
        2.0 ** (60 if rounding_of(*vars(step).values()) > 1e-9 else 200),
        getattr(step, "feature_names_in_", None),
    )
    parts = []
    for block in row_blocks(n_in, max(1, (1 << 22) // n_in)):
        units = length * np.eye(block.stop - block.start, n_in, block.start)
        moved = step.transform(units if names is None else pd.DataFrame(units, columns=names))
        parts.append(np.asarray(moved, dtype=np.float64) / length)
    return np.vstack(parts)


class Term(NamedTuple):
    """Columns that each come from one player, and their coefficients in the raw score."""

    preprocessing: Preprocessing
    coefficients: Coefficients
    # If the coefficients are those of products: ``(n_products, degree)`` columns, padded with -1.
    factors: Array | None = None


def read_terms(mapper: ColumnMapper, response: Response) -> list[Term]:
    """Terms whose sum is a member's response, up to a constant.

    Affine steps that mix players are folded into the coefficients, and polynomial ones are read as
    products. There is more than one term only where such a step sits in a branch.
    """
    return fold_steps(mapper, response.steps, _final(response))


def fold_steps(
    mapper: ColumnMapper, steps: list[Any], coefficients: Coefficients, *, products: bool = True
) -> list[Term]:
    """``read_terms`` for any coefficients of the steps' output, which may be sparse."""
    products &= mapper.options is None or mapper.options.mixed != "keep"
    steps = flatten(steps)
    tested = {id(step): _tested_matrix(mapper, step, steps) for step in mapper.doubts(steps)}
    own = {key: found for key, found in tested.items() if found is not None}
    return list(_fold(mapper, steps, coefficients, own, to_input=False, products=products))


def read_affine(mapper: ColumnMapper, responses: list[Response]) -> Coefficients:
    """The coefficients of the input columns, for members that are affine on finite rows."""
    folded = (
        _fold(mapper, flatten(own.steps), _final(own), {}, to_input=True) for own in responses
    )
    parts = [term.coefficients for terms in folded for term in terms]
    return Coefficients(
        np.sum([part.values for part in parts], axis=0),
        np.sum([part.bounds for part in parts], axis=0),
        max(part.rounding for part in parts),
    )


def _final(response: Response) -> Coefficients:
    values, bounds, rounding = read_coefficients(response.model)
    assert response.weights is not None
    return Coefficients(values @ response.weights, bounds @ np.abs(response.weights), rounding)


def _fold(
    mapper: ColumnMapper,
    steps: list[Any],
    coefficients: Coefficients,
    own: dict[int, Array],
    *,
    to_input: bool,
    products: bool = False,
) -> Iterator[Term]:
    """Move the coefficients back through the last steps until the rest keeps players apart.

    ``own`` has the matrices of the user's affine steps, by their ids.
    """
    foldable = (
        projects(step) or id(step) in own or (products and _multiplies(step))
        for step in mapper.doubts(steps)
    )
    if not steps or not (to_input or any(foldable)):
        yield Term(mapper.read(steps), coefficients)
        return

    *earlier, last = steps
    if products and _multiplies(last) and not (columns := mapper.read(earlier)).shared:
        yield Term(columns, coefficients, _factors(last))
        return
    X = _sample_after(mapper, earlier)
    branches = branches_of(last, X)
    if branches is None:
        matrix = affine_matrix(last, width_of(X), coefficients.values.shape[0], finite=to_input)
        if id(last) in own:
            matrix, mapper.folds_by_trial = own[id(last)], True
        if matrix is None and to_input:
            raise UnsupportedModelError(
                "Gaussian removal has a closed form only for a model that is affine in its input "
                f"columns, and the step {name_of(last)} is not. Use KernelShapley with this "
                "removal, or removal='marginal'."
            )
        if matrix is None:
            yield Term(_unfolded(mapper, steps), coefficients)
            return
        folded = coefficients.behind(matrix, rounding=rounding_of(*vars(last).values()))
        yield from _fold(mapper, earlier, folded, own, to_input=to_input, products=products)
        return
    start = 0
    for branch in branches:
        chain = earlier + branch.steps
        stop = start + width_of(_sample_after(mapper, chain))
        if stop > start:
            share = coefficients.share(slice(start, stop), branch.weight)
            yield from _fold(mapper, chain, share, own, to_input=to_input, products=products)
        start = stop


def _tested_matrix(mapper: ColumnMapper, step: Any, steps: list[Any]) -> Array | None:
    """The matrix of a step of the user's own, if it mixes columns and trials show it to be affine.

    It is measured far from the data, and must hold on the background and on its negative.
    """
    is_own = isinstance(step, preprocessing.FunctionTransformer) or not is_stock(step)
    if not is_own or mapper.options is None or mapper.options.mixed != "share":
        return None
    before = steps_before(step, steps, mapper.sample.native) or []
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # it need not take these
        sample = transformed(before, mapper.sample)
        if isinstance(sample, SparseTable) or (n := sample.to_float().shape[1]) > _WIDEST_TESTED:
            return None

        def run(cells: Array) -> Array:
            return as_table(run_step(step, sample.with_numbers(cells).native)).to_float()

        offset = run(np.zeros((2, n)))[0]
        matrix = (run(_FAR * np.eye(n)) - offset) / _FAR
        if (np.count_nonzero(matrix, axis=0) < 2).all():
            return None
        with suppress(Exception):
            if np.isfinite(run(np.full((2, n), np.nan))).all():  # it fills gaps
                return None
        for table in (sample, transformed(before, mapper.problem.background)):
            cells = table.to_float()
            real = as_table(run_step(step, table.native)).to_float()
            allowed = rounding_of(table.native) * (np.abs(cells) @ np.abs(matrix) + np.abs(offset))
            for sign, found in (1, real), (-1, run(-cells)):
                if not (np.abs(found - offset - sign * cells @ matrix) <= allowed).all():
                    return None
        return matrix
    return None


def _multiplies(step: Any) -> bool:
    is_polynomial = isinstance(step, preprocessing.PolynomialFeatures) and is_stock(step)
    return isinstance(step, Products) or (is_polynomial and np.max(step.degree) > 1)


def _factors(step: Products | preprocessing.PolynomialFeatures) -> Array:
    """The columns behind each output. ``powers_`` would take outputs times inputs to say that."""
    if isinstance(step, Products):
        return step.factors
    low, high = step.degree if np.ndim(step.degree) else (1, step.degree)
    choose = combinations if step.interaction_only else combinations_with_replacement
    parts = [np.full((int(step.include_bias), high), -1)]
    for degree in range(max(1, low), high + 1):
        own = np.fromiter(choose(range(step.n_features_in_), degree), (np.intp, (degree,)))
        parts.append(np.pad(own, ((0, 0), (0, high - degree)), constant_values=-1))
    return np.vstack(parts)


def _unfolded(mapper: ColumnMapper, steps: list[Any]) -> Preprocessing:
    try:
        return mapper.read(steps)
    except UnsupportedModelError as error:
        raise type(error)(
            f"{error}\n(Affine steps are folded into a linear model, but {name_of(steps[-1])} is "
            "not known to be affine.)"
        ) from None


def _sample_after(mapper: ColumnMapper, steps: list[Any]) -> Any:
    return apply_steps(steps, mapper.sample.copy().native)
