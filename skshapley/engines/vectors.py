"""Fixed-length vectors for kernels, which LLVM lowers to whatever the processor has.

Vectors support ``+``, ``-``, ``*`` and ``/`` (floats) or ``+``, ``&`` and ``|`` (integers). Offsets
count elements from the start of a contiguous array of any shape, and are not checked.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from skshapley.utils.typing import Array

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    dtype = np.dtype(dtype)
    size = dtype.itemsize
    for length in shape:
        size *= int(length)
    raw = np.zeros(size + 64, dtype=np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


class Vector(types.Type):
    """``length`` float64 numbers, or integers of one width whose sign does not matter."""

    def __init__(self, scalar: Any, length: int) -> None:
        self.is_float, self.bits, self.length = scalar == types.float64, scalar.bitwidth, length
        super().__init__(f"Vector({'f' if self.is_float else 'i'}{self.bits} x {length})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(
            ir.DoubleType() if self.is_float else ir.IntType(self.bits), self.length
        )


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _define(symbol: Any, for_floats: str, for_integers: str) -> None:
    @type_callable(symbol)
    def _type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(symbol, Vector, Vector)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, for_floats if signature.args[0].is_float else for_integers)(*args)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "")
_define(operator.and_, "", "and_")
_define(operator.or_, "", "or_")


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.llvm.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: Any, following: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector if following is None else following, order)


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, kind, name), args)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, length: Any) -> Any:
    """``length`` elements from ``offset`` on."""
    vector = Vector(array.dtype, length.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, types.int64, length), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector from ``offset`` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return types.none(array, types.int64, vector), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, scalar: Any, length: Any) -> Any:
    """A scalar in every lane."""
    scalar = types.unliteral(scalar)
    vector = Vector(scalar, length.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(vector.llvm, None), args[0], _I32(0))
        return _shuffle(builder, first, [0] * vector.length)

    return vector(scalar, length), emit


@intrinsic
def gather(typing: Any, array: Any, offset: Any, places: Any, bits: Any) -> Any:
    """``array[offset + (places[i] | bits)]`` in lane ``i``."""
    vector = Vector(array.dtype, places.length)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        result = ir.Constant(vector.llvm, None)
        for lane in map(_I32, range(vector.length)):
            place = builder.or_(builder.zext(builder.extract_element(args[2], lane), _I64), args[3])
            result = builder.insert_element(result, builder.load(builder.gep(data, [place])), lane)
        return result

    return vector(array, types.int64, places, types.int64), emit


@intrinsic
def look_up_bit(typing: Any, table: Any, offset: Any, masks: Any, is_long: Any) -> Any:
    """``table[offset + leading zeros]`` for eight masks, none of them 0.

    The table has 64 floats from ``offset`` on, which never change. Unless it ``is_long``, only 32
    of them are looked up.
    """
    vector = Vector(table.dtype, 8)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _address(context, builder, signature, args, vector)
        places = _call(builder, "llvm.ctlz.v8i64", args[2], ir.IntType(1)(1))
        # LLVM does not find the permutes itself, and a gather is several times as slow.
        if "+avx512f" in context.codegen().magic_tuple()[2]:
            return _permute(builder, start, places, args[3])
        data, result = builder.bitcast(start, ir.DoubleType().as_pointer()), vector.llvm(None)
        for lane in map(_I32, range(8)):
            found = builder.load(builder.gep(data, [builder.extract_element(places, lane)]))
            result = builder.insert_element(result, found, lane)
        return result

    return vector(table, types.int64, masks, types.boolean), emit


def _permute(builder: Any, start: Any, places: Any, is_long: Any) -> Any:
    """Look up in a table that stays in eight registers."""
    eights = [builder.load(builder.gep(start, [_I64(i)]), align=1) for i in range(8)]
    for each in eights:
        each.set_metadata("invariant.load", builder.module.add_metadata([]))

    def choose(first: int, count: int) -> Any:
        if count == 2:
            name = "llvm.x86.avx512.vpermi2var.pd.512"
            return _call(builder, name, eights[first], places, eights[first + 1])
        return either(4 * count, choose(first, count // 2), choose(first + count // 2, count // 2))

    def either(bit: int, low: Any, high: Any) -> Any:
        is_high = builder.and_(places, places.type([bit] * 8))
        return builder.select(builder.icmp_signed("!=", is_high, places.type(None)), high, low)

    low, short = choose(0, 4), builder.block
    with builder.if_then(is_long):
        whole, long = either(32, low, choose(4, 4)), builder.block
    found = builder.phi(low.type)
    found.add_incoming(low, short)
    found.add_incoming(whole, long)
    return found


@intrinsic
def item(typing: Any, array: Any, offset: Any) -> Any:
    """One element, without a test for a negative offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [args[1]]))

    return array.dtype(array, types.int64), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, fused where that is faster."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{a.length}f64", *args)

    return a(a, b, c), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, always added in the same order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, length = args[0], vector.length
        while length > 1:
            length //= 2
            low, high = range(length), range(length, 2 * length)
            sums = builder.fadd(_shuffle(builder, sums, low), _shuffle(builder, sums, high))
        return builder.extract_element(sums, _I32(0))

    return types.float64(vector), emit


@intrinsic
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four vectors of four lanes, as one vector; cheaper than four sums apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def fold(one: Any, other: Any, *picks: list[int]) -> Any:
            return builder.fadd(*(_shuffle(builder, one, lanes, other) for lanes in picks))

        halves = (fold(*two, [0, 4, 2, 6], [1, 5, 3, 7]) for two in (args[:2], args[2:]))
        return fold(*halves, [0, 1, 4, 5], [2, 3, 6, 7])

    return a(a, b, c, d), emit


@intrinsic
def where_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Choose by comparing floats or signed integers, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if a.is_float else builder.icmp_signed
        return builder.select(compare(">", args[0], args[1]), args[2], args[3])

    return then(a, b, then, otherwise), emit


@intrinsic
def zero_lanes(typing: Any, vector: Any) -> Any:
    """One bit for each of 64 integer lanes, set where the lane is zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_zero = builder.icmp_signed("==", args[0], ir.Constant(vector.llvm, None))
        return builder.bitcast(is_zero, _I64)

    return types.int64(vector), emit


@intrinsic
def count_bits(typing: Any, number: Any) -> Any:
    """The number of set bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit
