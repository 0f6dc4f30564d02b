"""Sums over centres of products over players.

Centres run along the lanes, so that one row costs no more than its share of a batch. *Factors* are
``(n_blocks, n_rows, n_players, LANES)``: each player's part of the kernel between a row and a block
of centres. They lie in [0, 1] and are never divided by, which makes underflow harmless. ``alpha``
is ``(n_blocks, n_outputs, LANES)``, and ``feeds`` says for each block which outputs it has a share
in, up to the first -1.
"""

from math import factorial, log
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from skshapley.engines.jit import helper, lean_kernel
from skshapley.engines.vectors import (
    item,
    load,
    multiply_add,
    splat,
    store,
    total,
    where_greater,
)
from skshapley.utils.typing import Array

LANES = 32
NODES = 4  # of the quadrature that go abreast, on a quarter of the lanes
SQUARED, ABSOLUTE, CHI_SQUARED = range(3)

_PART = LANES // NODES
_ROUNDER = 1.5 * 2**52 + 1023  # a sum with it ends in the exponent bits of a power of two
_SERIES = tuple(log(2) ** n / factorial(n) for n in range(13))


@intrinsic
def _two_to_the(typing: Any, exponent: Any) -> Any:
    """For exponents from -1023, which gives 0, to 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def constant(number: float, kind: Any = args[0].type) -> Any:
            return ir.Constant(kind, [number] * LANES)

        shifted = builder.fadd(args[0], constant(_ROUNDER))
        fraction = builder.fsub(args[0], builder.fsub(shifted, constant(_ROUNDER)))
        terms, power = list(map(constant, _SERIES)), fraction
        while len(terms) > 1:  # Estrin's scheme, whose steps need not wait for each other
            for i, odd in enumerate(terms[1::2]):
                product = builder.fmul(odd, power, flags=["contract"])
                terms[2 * i] = builder.fadd(terms[2 * i], product, flags=["contract"])
            terms, power = terms[::2], builder.fmul(power, power)
        integers = ir.VectorType(ir.IntType(64), LANES)
        bits = builder.shl(builder.bitcast(shifted, integers), constant(52, integers))
        return builder.fmul(terms[0], builder.bitcast(bits, args[0].type))

    return exponent(exponent), emit


@helper
def _add_total(out: Array, at: int, vector: Any) -> None:
    store(out, at, load(out, at, 1) + splat(total(vector), 1))


@lean_kernel
def write_factors(
    cells: Array, centres: Array, rates: Array, starts: Array, metric: int, first: int, out: Array
) -> None:
    """The factors of the blocks from ``first`` on. Player j has the columns from ``starts[j]``.

    ``centres`` ``(n, n_columns, LANES)`` repeat for each row of ``rates``, which are to base 2.
    """
    width, at = cells.shape[1], 0
    zero, least, tiny = splat(0.0, LANES), splat(-1023.0, LANES), splat(1e-300, LANES)
    for block in range(first, first + len(out)):
        component, own = block // len(centres) * width, block % len(centres) * width
        for row in range(len(cells)):
            for player in range(len(starts) - 1):
                exponent = zero
                for j in range(item(starts, player), item(starts, player + 1)):
                    x = splat(item(cells, row * width + j), LANES)
                    z = load(centres, (own + j) * LANES, LANES)
                    gap = other = x - z
                    if metric == ABSOLUTE:
                        other = where_greater(gap, zero, splat(1.0, LANES), splat(-1.0, LANES))
                    elif metric == CHI_SQUARED:
                        other = gap / (x + z + tiny)
                    rate = splat(item(rates, component + j), LANES)
                    exponent = multiply_add(gap * rate, other, exponent)
                store(out, at, _two_to_the(where_greater(exponent, least, exponent, least)))
                at += LANES


@lean_kernel
def add_integrals(
    ours: Array,
    theirs: Array,
    weights: Array,
    rule: Array,
    alpha: Array,
    feeds: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Add to ``out`` ``(n_rows, n_outputs, d)`` the values against references with ``weights``.

    With factors a of the row and b of a reference, player i gains ``a[i] - b[i]`` times the
    integral over t of the others' product of ``b + t (a - b)``. ``rule`` is ``(n, 2, NODES)``:
    nodes, and their weights. ``scratch`` holds ``2 d LANES`` numbers.
    """
    n_rows, n_outputs, d = out.shape
    sums, gaps = d * LANES, d * (LANES + _PART)
    for task in range(len(ours) * n_rows * NODES):
        block, row, part = task // (NODES * n_rows), task % n_rows, task // n_rows % NODES * _PART
        own = (block * n_rows + row) * d * LANES + part
        for j in range(d):
            store(scratch, sums + j * _PART, splat(0.0, _PART))
            store(scratch, gaps + j * _PART, load(ours, own + j * LANES, _PART))
        for at in range(0, rule.size, 2 * NODES):
            t0, t1 = splat(item(rule, at), _PART), splat(item(rule, at + 1), _PART)
            t2, t3 = splat(item(rule, at + 2), _PART), splat(item(rule, at + 3), _PART)
            for reference in range(len(weights)):
                other = (block * len(weights) + reference) * d * LANES + part
                p0 = p1 = p2 = p3 = splat(item(weights, reference), _PART)
                for j in range(d):  # the products before each player
                    b = load(theirs, other + j * LANES, _PART)
                    gap = load(scratch, gaps + j * _PART, _PART) - b
                    store(scratch, j * LANES, p0)
                    store(scratch, j * LANES + _PART, p1)
                    store(scratch, j * LANES + 2 * _PART, p2)
                    store(scratch, j * LANES + 3 * _PART, p3)
                    p0, p1 = p0 * multiply_add(t0, gap, b), p1 * multiply_add(t1, gap, b)
                    p2, p3 = p2 * multiply_add(t2, gap, b), p3 * multiply_add(t3, gap, b)
                p0, p1 = splat(item(rule, at + 4), _PART), splat(item(rule, at + 5), _PART)
                p2, p3 = splat(item(rule, at + 6), _PART), splat(item(rule, at + 7), _PART)
                for back in range(d):  # and those after it
                    j = d - 1 - back
                    b = load(theirs, other + j * LANES, _PART)
                    gap = load(scratch, gaps + j * _PART, _PART) - b
                    rest = p0 * load(scratch, j * LANES, _PART)
                    rest = multiply_add(p1, load(scratch, j * LANES + _PART, _PART), rest)
                    rest = multiply_add(p2, load(scratch, j * LANES + 2 * _PART, _PART), rest)
                    rest = multiply_add(p3, load(scratch, j * LANES + 3 * _PART, _PART), rest)
                    place = sums + j * _PART
                    store(scratch, place, multiply_add(gap, rest, load(scratch, place, _PART)))
                    p0, p1 = p0 * multiply_add(t0, gap, b), p1 * multiply_add(t1, gap, b)
                    p2, p3 = p2 * multiply_add(t2, gap, b), p3 * multiply_add(t3, gap, b)
        for place in range(block * n_outputs, (block + 1) * n_outputs):
            output = item(feeds, place)
            if output < 0:
                break
            shares = load(alpha, (block * n_outputs + output) * LANES + part, _PART)
            for j in range(d):
                out[row, output, j] += total(shares * load(scratch, sums + j * _PART, _PART))


@helper
def _fill(factors: Array, first: int, bits: int, products: Array) -> None:
    """The products over all subsets of each ``bits`` players, whose factors start at ``first``."""
    for player in range(factors.shape[2]):
        start, size = (player // bits << bits) * LANES, LANES << player % bits
        factor = load(factors, first + player * LANES, LANES)
        for at in range(start, start + size, LANES):
            store(products, at + size, load(products, at, LANES) * factor)


@helper
def _times_members(product: Any, products: Array, places: Array, start: int, stop: int) -> Any:
    for at in range(start, stop):
        product = product * load(products, item(places, at), LANES)
    return product


@lean_kernel
def add_embeddings(
    theirs: Array,
    weights: Array,
    bits: int,
    places: Array,
    ends: Array,
    products: Array,
    out: Array,
) -> None:
    """Add to ``out`` ``(n_blocks, n_coalitions, LANES)`` the weighted products over the members.

    ``products`` starts as ones. Coalition s multiplies those at ``places[ends[s]:ends[s + 1]]``.
    """
    n_blocks, n_references, d, _ = theirs.shape
    for block in range(n_blocks):
        for reference in range(n_references):
            _fill(theirs, (block * n_references + reference) * d * LANES, bits, products)
            weight = splat(item(weights, reference), LANES)
            for s in range(len(ends) - 1):
                product = _times_members(weight, products, places, item(ends, s), item(ends, s + 1))
                at = (block * out.shape[1] + s) * LANES
                store(out, at, load(out, at, LANES) + product)


@lean_kernel
def add_worths(
    ours: Array,
    embeddings: Array,
    bits: int,
    places: Array,
    ends: Array,
    products: Array,
    alpha: Array,
    feeds: Array,
    out: Array,
) -> None:
    """Add to ``out`` ``(n_rows, n_outputs, n_coalitions)`` products times ``embeddings``."""
    (n_rows, n_outputs, count), d = out.shape, ours.shape[2]
    for block in range(len(ours)):
        for row in range(n_rows):
            _fill(ours, (block * n_rows + row) * d * LANES, bits, products)
            for s in range(count):
                rest = load(embeddings, (block * count + s) * LANES, LANES)
                product = _times_members(rest, products, places, item(ends, s), item(ends, s + 1))
                for place in range(block * n_outputs, (block + 1) * n_outputs):
                    output = item(feeds, place)
                    if output < 0:
                        break
                    shares = load(alpha, (block * n_outputs + output) * LANES, LANES)
                    _add_total(out, (row * n_outputs + output) * count + s, shares * product)


@lean_kernel
def add_walks(
    ours: Array,
    theirs: Array,
    references: Array,
    orders: Array,
    alpha: Array,
    feeds: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Add to ``out`` ``(n_walks, n_outputs, n_rows, d + 1)`` the scores before and after each step.

    The product of the players that have yet to move is the same for all rows, and is kept in
    ``scratch``, which holds ``(d + 1) LANES`` numbers.
    """
    (n_walks, n_outputs, n_rows, _), d = out.shape, ours.shape[2]
    for task in range(len(ours) * n_walks):
        block, walk = task // n_walks, task % n_walks
        other = (block * theirs.shape[1] + item(references, walk)) * d
        for place in range(block * n_outputs, (block + 1) * n_outputs):
            output = item(feeds, place)
            if output < 0:
                break
            rest = load(alpha, (block * n_outputs + output) * LANES, LANES)
            for step in range(d - 1, -1, -1):
                store(scratch, step * LANES, rest)
                rest = rest * load(theirs, (other + item(orders, walk * d + step)) * LANES, LANES)
            for row in range(n_rows):
                own, moved = (block * n_rows + row) * d, splat(1.0, LANES)
                at = ((walk * n_outputs + output) * n_rows + row) * (d + 1)
                _add_total(out, at, rest)
                for step in range(d):
                    moved = moved * load(ours, (own + item(orders, walk * d + step)) * LANES, LANES)
                    _add_total(out, at + step + 1, moved * load(scratch, step * LANES, LANES))
