"""Reading SVMs, kernel ridges, Gaussian processes and Nystroem features as sums of products."""

from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels
from sklearn.kernel_approximation import Nystroem

from skshapley.linear.reader import is_linear, read_coefficients, scaler_factors
from skshapley.models.composition import Member
from skshapley.models.dual import Dual, kernel_of, latent_dual, read_dual
from skshapley.models.raw_scores import raw_method
from skshapley.models.scales import as_matrix
from skshapley.models.steps import flatten, is_stock
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import PREDICTING, apply_steps
from skshapley.utils.typing import Array

MAX_CELLS = 1 << 27  # of the centres, of the background, and of a coalition table: 1 GiB each
MAX_SPARSE_COLUMNS = 2000
FALLBACK = "KernelShapley, which needs only predictions"

_NAMED = ("rbf", "laplacian", "chi2")
_RADIAL = (kernels.RBF, kernels.Matern, kernels.RationalQuadratic)


class Monomial(NamedTuple):
    """A constant times a product of plain kernels of ``sklearn.gaussian_process``."""

    weight: float
    leaves: tuple[Any, ...]


class Expansion(NamedTuple):
    """``kernel(X, centres) @ alpha + intercept``, with a kernel that is a sum of monomials.

    An RBF leaf stands for ``exp(-distance / (2 length_scale ** 2))`` in any of the metrics.
    """

    centres: Array
    alpha: Array  # (n_centres, n_outputs)
    intercept: Array
    monomials: list[Monomial]
    metric: str
    rounding: Array  # how far the model's own arithmetic may be off, over the machine's epsilon

    @property
    def is_mixture(self) -> bool:
        """Whether :meth:`components` can only come near the kernel."""
        return not all(_is_gaussian(leaf) for _, leaves in self.monomials for leaf in leaves)

    def kernel(self, cells: Array) -> Array:
        """The kernel itself, for the metric "rbf"."""
        terms = (w * prod(k(cells, self.centres) for k in leaves) for w, leaves in self.monomials)
        return np.asarray(sum(terms))

    def components(self, n_rates: int) -> tuple[Array, Array]:
        """Weights, and rates by column, of the kernel as a sum of ``exp(-rates @ distances)``."""
        weights, rates, spans = [], [], np.ptp(self.centres, axis=0)
        for weight, leaves in self.monomials:
            for parts in product(*(_as_gaussians(leaf, spans, n_rates) for leaf in leaves)):
                weights.append(weight * prod(share for share, _ in parts))
                rates.append(sum(own for _, own in parts))
        return np.array(weights), np.array(rates)


class Machine(NamedTuple):
    """A member, read."""

    steps: list[Any]  # up to the kernel
    expansion: Expansion
    slopes: Array | None  # (n_columns, n_outputs), of the dot products among its monomials


def is_machine(member: Member) -> bool:
    """Whether the member has a kernel that is neither linear nor polynomial."""
    kernel = _kernel_of(member)
    return isinstance(kernel, kernels.Kernel) or kernel in _NAMED


def _kernel_of(member: Member) -> Any:
    model, steps = member.model, flatten(member.steps)
    if is_linear(model) and steps:
        step = steps[_before_scalers(steps)]
        return step.kernel if isinstance(step, Nystroem) and is_stock(step) else None
    if isinstance(model, GaussianProcessRegressor) and is_stock(model, PREDICTING):
        return getattr(model, "kernel_", None)
    if isinstance(model, GaussianProcessClassifier):
        return getattr(latent_dual(model), "kernel", None)
    return kernel_of(model)


def _before_scalers(steps: list[Any]) -> int:
    """The place of the last step that does more than scale and shift each column."""
    others = [
        i for i, step in enumerate(steps) if not is_stock(step) or scaler_factors(step) is None
    ]
    return max(others, default=0)


def read_machine(member: Member) -> Machine:
    """Raises ``UnsupportedModelError`` for other models, and for those that are too large."""
    model, steps = member.model, flatten(member.steps)
    if not is_machine(member):
        kernel = f"(kernel={model.kernel!r})" if hasattr(model, "kernel") else ""
        raise UnsupportedModelError(
            f"{type(model).__name__}{kernel} is not a model that ProductKernelShapley can read: it "
            "takes scikit-learn's SVMs, KernelRidge, Gaussian processes and Nystroem before a "
            "linear model, with RBF, Laplacian, chi2, Matern or rational quadratic kernels. Use "
            "AutoShapley, which finds the explainer for a model."
        )
    if is_linear(model):
        place = _before_scalers(steps)
        dual, sizes = _nystroem_dual(steps[place], steps[place + 1 :], model)
        steps = steps[:place]
    else:
        dual = _process_dual(model) if hasattr(model, "optimizer") else read_dual(model)
        sizes = np.abs(dual.alpha)
    centres, alpha = as_dense(dual.centres, "centres"), dual.alpha @ member.weights
    intercept, monomials, slopes = dual.intercept @ member.weights, [], None
    is_named, peak = isinstance(dual.kernel, str), 1.0
    if is_named:
        with np.errstate(divide="ignore"):
            monomials = [Monomial(1.0, (kernels.RBF(np.float64(2 * dual.gamma) ** -0.5),))]
        # scikit-learn takes distances from dot products, which round by the rows' lengths.
        peak += dual.gamma * np.einsum("ij,ij->i", centres, centres).max(initial=0)
    for weight, leaves in [] if is_named else _expanded(dual.kernel):
        if not leaves:
            intercept = intercept + weight * alpha.sum(axis=0)
        elif [type(leaf) for leaf in leaves] == [kernels.DotProduct]:
            intercept = intercept + weight * leaves[0].sigma_0 ** 2 * alpha.sum(axis=0)
            slopes = weight * centres.T @ alpha + (0 if slopes is None else slopes)
        elif others := [leaf for leaf in leaves if type(leaf) not in _RADIAL]:
            raise UnsupportedModelError(
                f"The kernel of this {type(model).__name__} is no sum of products over the "
                f"columns, because of its {type(others[0]).__name__}. Use {FALLBACK}."
            )
        else:
            monomials.append(Monomial(weight, leaves))
    peak = peak if is_named else dual.kernel.diag(centres).max()
    rounding = (peak * sizes.sum(axis=0) + np.abs(dual.intercept)) @ np.abs(member.weights)
    if dual.centres.dtype == np.float32:
        rounding = rounding * 2.0**29
    metric = dual.kernel if is_named else "rbf"
    return Machine(steps, Expansion(centres, alpha, intercept, monomials, metric, rounding), slopes)


def as_dense(matrix: Any, name: str) -> Array:
    """In float64, if that fits."""
    n_rows, width = matrix.shape
    if sparse.issparse(matrix) and width > MAX_SPARSE_COLUMNS:
        raise UnsupportedModelError(
            f"The kernel takes {width:,} sparse columns, and the limit for reading it is "
            f"{MAX_SPARSE_COLUMNS:,}. Use KernelShapley, which pays only for stored cells."
        )
    check_cells(n_rows, width, name)
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def check_cells(n_rows: int, width: int, name: str) -> None:
    if n_rows * width > MAX_CELLS:
        raise UnsupportedModelError(
            f"{n_rows:,} {name} of {width:,} columns take {n_rows * width / 2**27:.1f} GiB, and "
            f"the limit for reading a kernel is {MAX_CELLS >> 27} GiB. Use fewer, or {FALLBACK}."
        )


def _nystroem_dual(step: Nystroem, scalers: list[Any], model: Any) -> tuple[Dual, Array]:
    """Also returns what ``alpha`` would be if nothing in it cancelled."""
    matrix = step.normalization_.T.astype(np.float64) * prod(map(scaler_factors, scalers))
    coefficients = read_coefficients(model).behind(matrix)
    gamma = (step.kernel_params or {}).get("gamma") if step.gamma is None else step.gamma
    if gamma is None:
        gamma = 1.0 if step.kernel == "chi2" else 1 / step.components_.shape[1]
    zeros = np.zeros((1, len(step.components_)))
    if hasattr(first := [*scalers, model][0], "feature_names_in_"):
        zeros = pd.DataFrame(zeros, columns=first.feature_names_in_)
    intercept = as_matrix(raw_method(model)(apply_steps(scalers, zeros)), 1)[0]
    dual = Dual(step.kernel, step.components_, coefficients.values, intercept, gamma)
    return dual, coefficients.bounds


def _process_dual(model: Any) -> Dual:
    if latent := latent_dual(model):
        return latent
    alpha = model.alpha_.reshape(len(model.alpha_), -1) * model._y_train_std
    intercept = np.zeros(alpha.shape[1]) + model._y_train_mean
    return Dual(model.kernel_, np.asarray(model.X_train_), alpha, intercept)


def _expanded(kernel: Any) -> list[Monomial]:
    """Multiply sums out. White noise is 0 between a row and a centre, even one that equals it."""
    kind = type(kernel)
    if kind is kernels.Sum:
        return _expanded(kernel.k1) + _expanded(kernel.k2)
    if kind is kernels.Product:
        sides = [_expanded(kernel.k1), _expanded(kernel.k2)]
    elif kind is kernels.Exponentiation and kernel.exponent in (1, 2, 3, 4):
        sides = [_expanded(kernel.kernel)] * int(kernel.exponent)
    elif kind is kernels.ConstantKernel:
        return [Monomial(kernel.constant_value, ())]
    else:
        return [] if kind is kernels.WhiteKernel else [Monomial(1.0, (kernel,))]
    return [
        Monomial(prod(m.weight for m in chosen), tuple(leaf for m in chosen for leaf in m.leaves))
        for chosen in product(*sides)
    ]


def _is_gaussian(leaf: Any) -> bool:
    return type(leaf) is kernels.RBF or getattr(leaf, "nu", None) == np.inf


def _as_gaussians(leaf: Any, spans: Array, n_rates: int) -> list[tuple[float, Array]]:
    """Weights, and rates by column. ``spans`` are the ranges of the centres."""
    halves = np.ones(len(spans)) / (2 * np.ravel(leaf.length_scale).astype(np.float64) ** 2)
    if _is_gaussian(leaf):
        return [(1.0, halves)]
    # Both kernels are the mean of exp(-rate r^2 / 2), where the rate or its inverse is Gamma.
    shape, power = (leaf.nu, -1) if type(leaf) is kernels.Matern else (leaf.alpha, 1)
    ends = special.gammaincinv(shape, 1e-16), special.gammainccinv(shape, 1e-16)
    low, high = np.log(np.maximum(ends, 1e-18))
    logs, step = np.linspace(low, high, 256, retstep=True)
    shares = step * np.exp(shape * logs - np.exp(logs) - special.gammaln(shape))
    shares[0] += max(0, 1 - shares.sum())
    reach = 4 * (halves @ spans**2) or 1.0
    weights, rates = _reduced(
        shares / shares.sum(), (np.exp(logs) / shape) ** power, reach, n_rates
    )
    return [(weight, rate * halves) for weight, rate in zip(weights, rates, strict=True)]


def _reduced(weights: Array, rates: Array, reach: float, count: int) -> tuple[Array, Array]:
    """Fewer weights and rates whose ``sum(weights * exp(-rates * s))`` is nearly the same.

    The sum is a quadratic form in ``exp(-diag(rates) s)``, which is projected on the directions
    that matter most for ``s`` up to ``reach`` (balanced truncation). The weights stay positive.
    """
    s, roots = reach * np.linspace(0, 1, 200) ** 6, np.sqrt(weights)
    states = roots[:, None] * np.exp(-np.outer(rates, s) / 2)
    basis = np.linalg.svd(states, full_matrices=False)[0][:, :count]
    _, sizes, turn = np.linalg.svd(np.sqrt(rates)[:, None] * basis, full_matrices=False)
    return (turn @ (roots @ basis)) ** 2, sizes**2
