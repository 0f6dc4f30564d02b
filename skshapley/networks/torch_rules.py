"""DeepLIFT's rules for PyTorch's operations. Importing this module loads PyTorch.

DeepLIFT's rules for PyTorch operations. Importing this module loads PyTorch.

A module runs twice under :class:`Rules`. The first run, on the references, records what enters each
nonlinear operation. The second, on rows of the same shape, replaces the operation's derivative by
the slope between the two runs, so that autograd returns multipliers. Operations are intercepted as
functions: no hook is set, and ``torch.relu`` or a layer used twice is treated like any other.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from skshapley.networks.deeplift import SMALLEST_CHANGE
from skshapley.networks.layers import pooling_windows
from skshapley.utils.typing import Array


def _names(names: str, *, per_dimension: bool = False) -> tuple[str, ...]:
    endings = ("1d", "2d", "3d") if per_dimension else ("",)
    return tuple(name + ending for name in names.split() for ending in endings)


ACTIVATIONS = _names(
    "abs asinh atan celu clamp clamp_max clamp_min clip cos cosh elu erf exp expit expm1 gelu "
    "hardshrink hardsigmoid hardswish hardtanh leaky_relu log1p log_sigmoid logsigmoid mish prelu "
    "relu relu6 rrelu selu sigmoid silu sin sinh softplus softshrink softsign square tanh "
    "tanhshrink threshold"
)
# Elementwise too, but steep near zero, so that "close" is relative for them.
POWERS = _names("log log10 log2 logit pow rdiv reciprocal rsqrt rtruediv sqrt")
PRODUCTS = _names("bmm matmul mm mul multiply")
QUOTIENTS = _names("div divide true_divide truediv")
EXPORTS = _names("array numpy")
MAX_POOLS = _names("max_pool adaptive_max_pool", per_dimension=True)
_AVERAGES = _names("avg_pool adaptive_avg_pool", per_dimension=True)
_LAYERS = ("linear", *_names("conv conv_transpose", per_dimension=True))
WEIGHTED = _LAYERS + _AVERAGES
_DROPOUTS = _names("alpha_dropout dropout feature_alpha_dropout") + _names(
    "dropout", per_dimension=True
)
RESHAPES = _DROPOUTS + _names(
    "clone contiguous flatten movedim permute reshape squeeze transpose unflatten unsqueeze view"
)
_ALWAYS_LINEAR = (
    RESHAPES
    + _AVERAGES
    + _names(
        "T add as_tensor broadcast_tensors broadcast_to cat channel_shuffle chunk column_stack "
        "concat concatenate copy cpu cuda cumsum diagonal diff double expand expand_as flip float "
        "fold gather getitem hstack index_select interpolate mT masked_fill mean moveaxis narrow "
        "neg negative pad pixel_shuffle pixel_unshuffle radd repeat repeat_interleave reshape_as "
        "roll rsub select split stack sub subtract sum swapaxes t tile to tril triu type type_as "
        "unbind unfold view_as vstack where"
    )
)
_LINEAR_IN_ONE = (*_LAYERS, *PRODUCTS, *QUOTIENTS, *_names("addmm batch_norm einsum rmatmul rmul"))
_IN_PLACE_OPERATORS = ("__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__", "__ipow__")


def name_of(func: Any) -> str:
    """One name for a function, its method, its operator and its in-place form."""
    name = getattr(func, "__name__", type(func).__name__)
    if name == "__get__":  # a property, such as Tensor.T
        name = getattr(func.__self__, "__name__", name)
    return name[3:-2] if name in _IN_PLACE_OPERATORS else name.strip("_").removeprefix("special_")


def works_in_place(func: Any) -> bool:
    """Whether the function overwrites its first argument."""
    name = getattr(func, "__name__", "")
    return name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))


def is_linear(name: str, args: Any, kwargs: Any, n_live: int) -> bool:
    """Whether the operation is affine in its ``n_live`` arguments that depend on the input."""
    if name in (*_DROPOUTS, "batch_norm") and kwargs.get("training"):
        return False
    return name in _ALWAYS_LINEAR or (name in _LINEAR_IN_ONE and n_live == 1)


def with_absolute_weights(name: str, func: Any, a: Tensor, args: Any, kwargs: Any) -> Tensor:
    """Apply a weighted sum to ``a``, with absolute weights and no bias."""
    if name in _AVERAGES:
        return func(a, *args[1:], **kwargs)
    weight = args[1] if len(args) > 1 else kwargs["weight"]
    others = {key: value for key, value in kwargs.items() if key not in ("weight", "bias")}
    return func(a, weight.abs(), None, *args[3:], **others)


def batch_norm_factors(
    a: Tensor, mean: Tensor, variance: Tensor, weight: Any = None, *_: Any, **kwargs: Any
) -> Tensor:
    """What batch normalisation multiplies each channel by, shaped to broadcast."""
    factors = (variance + kwargs.get("eps", 1e-5)).rsqrt() * (1 if weight is None else weight)
    return _per_channel(factors, a)


def _per_channel(values: Any, a: Tensor) -> Any:
    return None if values is None else values.reshape(-1, *[1] * (a.ndim - 2))


def _scaled(a: Tensor, weight: Any, bias: Any) -> Tensor:
    a = a if weight is None else a * weight
    return a if bias is None else a + bias


def _layer_norm(
    standardise: Callable,
    a: Tensor,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Tensor:
    return _scaled(standardise(a.flatten(-len(normalized_shape)), eps).view_as(a), weight, bias)


def _rms_norm(
    standardise: Callable, a: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None
) -> Tensor:
    eps = torch.finfo(a.dtype).eps if eps is None else eps
    groups = standardise(a.flatten(-len(normalized_shape)), eps, centre=False)
    return _scaled(groups.view_as(a), weight, None)


def _group_norm(
    standardise: Callable,
    a: Tensor,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Tensor:
    groups = standardise(a.reshape(len(a), num_groups, -1), eps).reshape(a.shape)
    return _scaled(groups, _per_channel(weight, a), _per_channel(bias, a))


def _instance_norm(
    standardise: Callable,
    a: Tensor,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if use_input_stats:
        return _group_norm(standardise, a, a.shape[1], weight, bias, eps)
    return torch.nn.functional.batch_norm(a, running_mean, running_var, weight, bias, eps=eps)


# Each takes a function that standardises the last axis, then the operation's own arguments.
NORMALISATIONS: dict[str, Callable[..., Tensor]] = {
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
}


class UnknownOperation(Exception):
    """An operation for which there is no rule; the argument names it."""


class _WithMultipliers(torch.autograd.Function):
    """Gives an output computed elsewhere, and a backward pass of one's own choice."""

    @staticmethod
    def forward(ctx: Any, output: list[Tensor], backward: Callable, *inputs: Tensor) -> Tensor:
        ctx.rule = backward
        return output[0]

    @staticmethod
    def backward(ctx: Any, multipliers: Tensor) -> tuple[Any, ...]:
        return None, None, *ctx.rule(multipliers)


class Rules(TorchFunctionMode):
    """Records references if given no ``tape``, and otherwise explains against those on it."""

    def __init__(self, tape: list[Tensor] | None = None, *, reveal_cancel: bool = False) -> None:
        super().__init__()
        self.recording, self.tape = tape is None, [] if tape is None else tape
        self.reveal_cancel = reveal_cancel
        self._unread: Iterator[Tensor] = iter(self.tape)
        # By id: a tensor, its version, and the sum of the absolute terms that make up its change.
        self._spreads: dict[int, tuple[Tensor, int, Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if not args and "input" in kwargs:
            args = (kwargs.pop("input"),)
        name = name_of(func)
        live = [a for a in (*args, *kwargs.values()) if _is_live(a)]
        if live and name in EXPORTS:
            raise UnknownOperation("NumPy")
        if live and args and torch.is_grad_enabled():
            output = self._nonlinear(name, func, args, kwargs, len(live))
            if output is not None:
                return output
        spread = self._spread(name, func, args, kwargs) if self.reveal_cancel and live else None
        output = func(*args, **kwargs)
        results = output if isinstance(output, tuple | list) else (output,)
        if any(map(_is_live, results)) and not is_linear(name, args, kwargs, len(live)):
            raise UnknownOperation(name)
        if spread is not None:
            self._spreads[id(output)] = output, output._version, spread
        return output

    def _nonlinear(self, name: str, func: Any, args: Any, kwargs: Any, n_live: int) -> Any:
        """The output of an operation that has a rule, or None."""
        in_place = kwargs.get("inplace", False) or works_in_place(func)
        first = args[0]
        if name in ACTIVATIONS + POWERS and n_live == 1 and _is_live(first):
            call = partial(_call, func, in_place, args[1:], kwargs)
            output = self._elementwise(call, first, name)
        elif name in PRODUCTS and n_live == 2 and len(args) == 2:
            output = self._product(partial(_call_pair, func, in_place), *args)
        elif name in QUOTIENTS and len(args) == 2 and _is_live(args[1]) and not kwargs:
            inverse = self._elementwise(torch.reciprocal, args[1], "reciprocal")
            output = self._product(torch.mul, first, inverse) if n_live == 2 else first * inverse
        elif name in MAX_POOLS and not kwargs.get("return_indices"):
            return self._max_pool(name, func, args, kwargs)
        elif name in ("amax", "max", "maximum"):
            return self._maximum(name, func, args, kwargs)
        elif name in ("softmax", "log_softmax"):
            return self._softmax(func, args, kwargs, log=name == "log_softmax")
        elif name in NORMALISATIONS and n_live == 1 and _is_live(first):
            return NORMALISATIONS[name](self._standardise, *args, **kwargs)
        else:
            return None
        return first.copy_(output) if in_place else output

    def _reference(self, tensor: Tensor) -> Tensor:
        """What the references had in this tensor's place."""
        if self.recording:
            self.tape.append(tensor.detach().clone())
            return self.tape[-1]
        recorded = next(self._unread, None)
        if recorded is None or recorded.shape != tensor.shape:
            raise UnknownOperation("a branch that depends on the data")
        return recorded

    def _elementwise(self, g: Callable, y: Tensor, name: str) -> Tensor:
        start, end = self._reference(y), y.detach()
        if self.recording:
            return g(y)
        output = g(end)
        spread = self._known_spread(y) if name in ACTIVATIONS else None
        if spread is None:
            slope = _slope(g, name, start, end)
            return _WithMultipliers.apply([output], lambda m: (m * slope,), y)
        high, low = (end + start + spread.detach()) / 2, (end + start - spread.detach()) / 2
        up = _slope(g, name, start, high) + _slope(g, name, low, end)
        down = _slope(g, name, start, low) + _slope(g, name, high, end)
        common, signed = (up + down) / 4, (up - down) / 4
        return _WithMultipliers.apply([output], lambda m: (m * common, m * signed), y, spread)

    def _known_spread(self, tensor: Tensor) -> Tensor | None:
        _, version, spread = self._spreads.get(id(tensor), (None, None, None))
        return spread if version == tensor._version else None

    def _spread(self, name: str, func: Any, args: Any, kwargs: Any) -> Tensor | None:
        """For RevealCancel, the absolute terms of a linear operation's change, summed per unit."""
        if not args or not _is_live(args[0]):
            return None
        if name in WEIGHTED:
            return with_absolute_weights(name, func, self._distance(args[0]), args, kwargs)
        if name == "add" and not kwargs:
            known = [(a, self._known_spread(a)) for a in args if _is_live(a)]
            return sum(self._distance(a) if spread is None else spread for a, spread in known)
        spread = self._known_spread(args[0])
        if spread is None or name not in ("batch_norm", *RESHAPES):
            return None
        if name == "batch_norm":
            return spread * batch_norm_factors(*args, **kwargs).abs()
        return func(spread.clone(), *args[1:], **kwargs)

    def _distance(self, tensor: Tensor) -> Tensor:
        return (tensor - self._reference(tensor)).abs()

    def _product(self, multiply: Callable, u: Tensor, w: Tensor) -> Tensor:
        """Each factor's multiplier is the other's mean over the two runs."""
        mean_u, mean_w = ((self._reference(a) + a.detach()) / 2 for a in (u, w))
        linear = multiply(u, mean_w) + multiply(mean_u, w)
        return _WithMultipliers.apply([multiply(u.detach(), w.detach())], lambda m: (m,), linear)

    def _standardise(self, groups: Tensor, eps: float, centre: bool = True) -> Tensor:
        """Normalise the last axis, as a chain of operations that have rules."""
        groups = groups - groups.mean(-1, keepdim=True) if centre else groups
        variance = self._product(torch.mul, groups, groups).mean(-1, keepdim=True)
        factor = self._elementwise(torch.rsqrt, variance + eps, "rsqrt")
        return self._product(torch.mul, groups, factor)

    def _softmax(self, func: Any, args: Any, kwargs: Any, *, log: bool) -> Tensor | None:
        """Rescale along ``p_c = 1 / sum_j exp(y_j - y_c)``, in logarithms against overflow."""
        y, dim = args[0], args[1] if len(args) > 1 else kwargs.get("dim")
        dim = -1 if dim is None and y.ndim == 2 else dim
        if dim is None:
            return None
        runs = [a.movedim(dim, -1).double() for a in (y.detach(), self._reference(y))]
        gaps = [run[..., None, :] - run[..., None] for run in runs]
        sums = [gap.logsumexp(-1, keepdim=True) for gap in gaps]
        divisor = _log_exp_slope(*sums) if log else sums[0] + sums[1]
        slopes = -(_log_exp_slope(*gaps) - divisor).exp()
        slopes.diagonal(dim1=-2, dim2=-1).zero_()
        slopes = (slopes - slopes.sum(-1).diag_embed()).to(y.dtype)
        linear = (slopes @ y.movedim(dim, -1)[..., None])[..., 0].movedim(-1, dim)
        output = func(y.detach(), *args[1:], **kwargs)
        return _WithMultipliers.apply([output], lambda m: (m,), linear)

    def _max_pool(self, name: str, func: Any, args: Any, kwargs: Any) -> Tensor:
        y, n_axes = args[0], int(name[-2])
        output = func(y.detach(), *args[1:], **kwargs)
        names = () if "adaptive" in name else ("kernel_size", "stride", "padding", "dilation")
        given = dict(zip(names, args[1:], strict=False)) | kwargs
        settings = {key: given[key] for key in names if key in given}
        windows = pooling_windows(y.shape[-n_axes:], output.shape[-n_axes:], **settings)
        return self._largest(output, y.reshape(-1, prod(y.shape[-n_axes:])), windows)

    def _maximum(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        """``max`` along axes, or of two tensors."""
        y, dim = args[0], args[1] if len(args) > 1 else kwargs.get("dim")
        if dim is None:
            return None
        result = func(*(a.detach() if _is_live(a) else a for a in args), **kwargs)
        if isinstance(dim, Tensor):
            y, dim = torch.stack(torch.broadcast_tensors(y, dim), -1), -1
        axes = sorted(axis % y.ndim for axis in np.atleast_1d(dim).tolist())
        size = prod(y.shape[axis] for axis in axes)
        planes = y.movedim(axes, list(range(-len(axes), 0))).reshape(-1, size)
        if isinstance(result, Tensor):
            return self._largest(result, planes, np.arange(size)[None])
        values = self._largest(result.values, planes, np.arange(size)[None])
        return type(result)((values, result.indices))

    def _largest(self, output: Tensor, planes: Tensor, windows: Array) -> Tensor:
        from skshapley.networks.kernels import max_slopes, spread_back

        b, x = _to_numpy(self._reference(planes)), _to_numpy(planes)
        slopes = np.zeros((len(x), *windows.shape), x.dtype)
        if not self.recording:
            max_slopes(x, b, windows, slopes)
        shape = x.shape

        def backward(multipliers: Tensor) -> tuple[Tensor]:
            totals = np.zeros(shape, slopes.dtype)
            spread_back(_to_numpy(multipliers).reshape(len(slopes), -1), slopes, windows, totals)
            return (torch.from_numpy(totals).to(multipliers),)

        return _WithMultipliers.apply([output], backward, planes)


def _is_live(value: Any) -> bool:
    """Whether a value depends on the input. The module's parameters are frozen."""
    return isinstance(value, Tensor) and value.requires_grad


def _to_numpy(tensor: Tensor) -> Array:
    dtype = torch.promote_types(tensor.dtype, torch.float32)
    return tensor.detach().to("cpu", dtype).contiguous().numpy()


def _call(func: Any, in_place: bool, rest: Any, kwargs: Any, y: Tensor) -> Tensor:
    rest = [a.to(y.dtype) if isinstance(a, Tensor) else a for a in rest]
    return func(y.clone() if in_place else y, *rest, **kwargs)


def _call_pair(func: Any, in_place: bool, u: Tensor, w: Tensor) -> Tensor:
    return func(u.clone() if in_place else u, w)


def _slope(g: Callable, name: str, start: Tensor, end: Tensor) -> Tensor:
    """The slope of ``g`` between two points, or its derivative where they are too close."""
    if name == "relu":
        # The share of the way that is above zero. Adding a tiny amount to both sides of the
        # quotient makes it the derivative for equal points, at a fraction of a branch's cost.
        above = start.relu().add_(end.relu())
        return above.div_(start.abs().add_(end.abs()).add_(torch.finfo(end.dtype).tiny))
    dtype, start, end = end.dtype, start.double(), end.double()  # quotients lose half the digits
    run = end - start
    close = run.abs() <= SMALLEST_CHANGE * (start.abs() if name in POWERS else 1.0)
    slope = (g(end) - g(start)) / run
    if close.any():
        point = start.detach().requires_grad_()
        (derivative,) = torch.autograd.grad(g(point).sum(), point)
        slope = torch.where(close, derivative.nan_to_num(0.0, 0.0, 0.0), slope)
    return slope.to(dtype)


def _log_exp_slope(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the slope of ``exp`` between ``a`` and ``b``."""
    run = (a - b).abs().clamp(min=1e-300)
    return torch.maximum(a, b) + (-torch.expm1(-run) / run).log()
