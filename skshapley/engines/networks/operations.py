"""PyTorch's operations, sorted by the DeepLIFT rule that applies. Importing this loads PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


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
