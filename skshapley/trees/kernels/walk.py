"""Long paths: at each leaf, a table over only the patterns that occur.

Interactions come from the same table made once per *focus* slot, for the game's derivative in that
slot: a pair of patterns counts if either holds the focus, which is then taken out of it, and counts
negatively if it is the explained row's.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import beta, roots_sh_legendre

from skshapley.engines.jit import helper, lean_kernel, unrolled_kernel
from skshapley.engines.vectors import (
    aligned_zeros,
    count_bits,
    load,
    multiply_add,
    splat,
    store,
    total,
    zero_lanes,
)
from skshapley.trees.kernels.lanes import LANES, Sums, accumulate, claim_lanes, settle
from skshapley.trees.kernels.layout import WORD_BITS, Channels, Trees, channel_of, trace_path
from skshapley.trees.kernels.patterns import (
    Classes,
    Cursor,
    Tile,
    count_words,
    fails,
    merge_patterns,
    rewind,
)
from skshapley.utils.typing import Array

SCAN = 64  # background patterns tested at once; tiles are padded to a multiple
BITS = np.arange(256)[:, None] >> np.arange(LANES) & 1


class LeafTable(NamedTuple):
    """The values of a leaf worth 1, by class of explained rows and slot."""

    rows: Array  # (2 * n_words, tile, LANES)
    unpacked: Array  # (256, LANES) the bits of each byte
    players: Array  # (k,)
    shares: Array  # (k,)


class Pairing(NamedTuple):
    """What pairing explained patterns with background patterns needs."""

    gates: Array  # (k + 1, k + 1, 2) W(|G|, |F|) and W(|F|, |G|), at [|F|, |G|]
    weights: Array  # (3, tile) by class: in all, then as paired without and with the focus in F
    sizes: Array  # uint32 (tile,) |G| without the focus
    partners: Array  # uint16 (tile + LANES,)
    set_bits: Array  # uint16 (256, LANES) the positions of each byte's set bits, then padding


class Quadrature(NamedTuple):
    """Gauss-Legendre rules of 8, 16, 32, ... nodes, end to end, and room to use one."""

    nodes: Array
    weights: Array
    factors: Array  # (k, 2, n_nodes) each slot's factor, if met and if failed
    slopes: Array  # (n_nodes, padded k) the logarithmic derivative of a met slot's factor
    products: Array  # (2, n_nodes) the weighted product of all factors, and 1 / (1 - t)


def make_leaf_table(tile_rows: int, n_words: int) -> LeafTable:
    unpacked = aligned_zeros((256, LANES))
    unpacked[:] = BITS
    players = np.zeros(n_words * WORD_BITS, dtype=np.int64)
    rows = aligned_zeros((2 * n_words, tile_rows, LANES))
    return LeafTable(rows, unpacked, players, np.zeros(len(players)))


def gate_table(n_slots: int) -> Array:
    """``W(a, b)`` at ``[a, b]``, and 0 for a = 0."""
    n = np.arange(n_slots + 1.0)
    return np.vstack([np.zeros_like(n), beta(n[1:, None], n + 1)])


def make_pairing(tile_rows: int, n_slots: int) -> Pairing:
    gate = gate_table(n_slots)
    gates = np.ascontiguousarray(np.stack([gate.T, gate], axis=2))
    sizes, partners = np.zeros(tile_rows, np.uint32), np.zeros(tile_rows + LANES, np.uint16)
    set_bits = np.argsort(1 - BITS, axis=1, kind="stable").astype(np.uint16)
    return Pairing(gates, np.zeros((3, tile_rows)), sizes, partners, set_bits)


def make_quadrature(n_words: int) -> Quadrature:
    rules = [roots_sh_legendre(LANES << i) for i in range((n_words - 1).bit_length() + 1)]
    k, most = n_words * WORD_BITS, len(rules[-1][0])
    scratch = map(aligned_zeros, ((k, 2, most), (most, k), (2, most)))
    return Quadrature(*map(np.concatenate, zip(*rules, strict=True)), *scratch)


@helper
def _add_leaf(
    trees: Trees,
    channels: Channels,
    leaf: int,
    focus: int,
    table: LeafTable,
    index: Array,
    sums: Sums,
    tile: Tile,
) -> None:
    """Add the table, times the leaf's values, to the rows."""
    node, width = trees.nodes[leaf], trees.values.shape[1]
    for plane in range((node.n_slots + LANES - 1) // LANES):
        for output in range(width):
            # Each pair is met in both orders, and the result adds those and wants half the index.
            scale = trees.values[leaf, output] * (1.0 if focus < 0 else 0.25)
            if scale == 0.0:
                continue
            for lane in range(LANES):
                slot = plane * LANES + lane
                one, other = table.players[slot], table.players[slot if focus < 0 else focus]
                channel = channel_of(channels, one, other, node.output + output)
                unwanted = len(sums.results) - 1
                sums.wanted[lane] = (
                    -1 if slot >= node.n_slots else unwanted if slot == focus else channel
                )
            claim_lanes(sums, plane * width + output, sums.wanted, tile)
            rows, keep = table.rows[plane], load(sums.keep, 0, LANES)
            for r in range(tile.length):
                row = load(rows, index[r] * LANES, LANES) * splat(scale, LANES)
                accumulate(sums, plane * width + output, r, row, keep)


@helper
def _find_partners(
    ours: Classes, c: int, theirs: Classes, count: int, n_words: int, pairing: Pairing
) -> int:
    """List the background classes whose patterns do not overlap that of class ``c``."""
    found = 0
    for first in range(0, count, SCAN):
        overlap = splat(np.uint16(0), SCAN)
        for w in range(n_words):
            words = load(theirs.words, w * theirs.words.shape[1] + first, SCAN)
            overlap = overlap | (words & splat(ours.words[w, c], SCAN))
        free = zero_lanes(overlap) & (-1 if count - first >= SCAN else (1 << count - first) - 1)
        # A loop over the set bits would be mispredicted. So write four, whether or not they exist,
        # or else go a byte at a time from a table.
        if count_bits(free) <= 4:
            for _ in range(4):
                pairing.partners[np.uint64(found)] = first + count_bits(~free & free - 1)
                found, free = found + (free != 0), free & free - 1
            continue
        places = splat(np.uint16(first), LANES)
        for shift in range(0, SCAN, LANES):
            byte = free >> shift & 255
            store(pairing.partners, found, places + load(pairing.set_bits, byte * LANES, LANES))
            found, places = found + count_bits(byte), places + splat(np.uint16(LANES), LANES)
    return found


@helper
def _credit_partners(
    ours: Classes,
    c: int,
    w: int,
    focus: int,
    theirs: Classes,
    found: int,
    pairing: Pairing,
    table: LeafTable,
) -> None:
    """Sum the gains and losses of one class over its partners, for the slots of one word."""
    in_focus, bits = fails(ours, c, focus), table.unpacked
    gates, weights = pairing.gates[ours.sizes[c] - in_focus], pairing.weights[1 + in_focus]
    low, high, loss = splat(0.0, LANES), splat(0.0, LANES), 0.0
    for g in pairing.partners[:found]:
        gain = splat(weights[g] * gates[pairing.sizes[g], 0], LANES)
        loss -= weights[g] * gates[pairing.sizes[g], 1]
        word = np.int64(theirs.words[w, g])
        low = multiply_add(gain, load(bits, (word & 255) * LANES, LANES), low)
        high = multiply_add(gain, load(bits, (word >> 8) * LANES, LANES), high)
    word, losses = np.int64(ours.words[w, c]), splat(loss, LANES)
    low = multiply_add(losses, load(bits, (word & 255) * LANES, LANES), low)
    high = multiply_add(losses, load(bits, (word >> 8) * LANES, LANES), high)
    store(table.rows[2 * w], c * LANES, low)
    store(table.rows[2 * w + 1], c * LANES, high)


@lean_kernel
def walk_against_background(
    trees: Trees,
    channels: Channels,
    leaves: Array,
    rows: tuple[Cursor, Tile, Classes],
    background: tuple[Cursor, Tile, Classes],
    weights: Array,
    pairing: Pairing,
    table: LeafTable,
    sums: Sums,
) -> None:
    """Add the leaves' interventional values. The work follows the pairs of patterns that count."""
    (cursor, tile, ours), (their_cursor, their_tile, theirs) = rows, background
    rewind(cursor)
    rewind(their_cursor)
    for leaf in leaves:
        k = np.int64(trees.nodes[leaf].n_slots)
        trace_path(trees.nodes, leaf, table.players, table.shares)
        n_ours = merge_patterns(trees, leaf, cursor, tile, ours)
        n_theirs = merge_patterns(trees, leaf, their_cursor, their_tile, theirs)
        for g in range(n_theirs):
            pairing.weights[0, g] = 0.0
        for r in range(their_tile.length):
            pairing.weights[0, theirs.of_row[r]] += weights[r]
        for focus in range(-1, k if channels.pairs else 0):
            for g in range(n_theirs):
                in_focus, weight = fails(theirs, g, focus), pairing.weights[0, g]
                pairing.sizes[g] = theirs.sizes[g] - in_focus
                pairing.weights[1, g] = weight if in_focus or focus < 0 else 0.0
                pairing.weights[2, g] = -weight
            for c in range(n_ours):
                found = _find_partners(ours, c, theirs, n_theirs, count_words(k), pairing)
                for w in range(count_words(k)):
                    _credit_partners(ours, c, w, focus, theirs, found, pairing, table)
            _add_leaf(trees, channels, leaf, focus, table, ours.of_row, sums, tile)
    settle(sums, tile)


@helper
def _prepare_rule(rule: Quadrature, shares: Array, k: int) -> int:
    """Tabulate the slots at the smallest rule that is exact for them; returns its node count."""
    n_nodes = LANES
    while 2 * n_nodes < k:
        n_nodes *= 2
    for q in range(n_nodes):
        t = rule.nodes[n_nodes - LANES + q]
        rule.products[1, q] = 1.0 / (1.0 - t)
        for slot in range(count_words(k) * WORD_BITS):
            share = shares[slot] if slot < k else 1.0
            met = share + (1.0 - share) * t
            rule.factors[slot, 0, q], rule.factors[slot, 1, q] = met, share * (1.0 - t)
            rule.slopes[q, slot] = (1.0 - share) / met
    return n_nodes


@helper
def _integrate_class(
    ours: Classes, c: int, k: int, focus: int, rule: Quadrature, n_nodes: int, table: LeafTable
) -> None:
    """One class's values: the integral of the product of the factors, times each one's slope."""
    products, loss = rule.products[0], 0.0
    for q in range(0, n_nodes, LANES):
        product = load(rule.weights, n_nodes - LANES + q, LANES)
        for slot in range(k):
            product = product * load(rule.factors[slot, fails(ours, c, slot)], q, LANES)
        store(products, q, product)
    for q in range(n_nodes if focus >= 0 else 0):
        products[q] *= -rule.products[1, q] if fails(ours, c, focus) else rule.slopes[q, focus]
    for q in range(0, n_nodes, LANES):
        loss -= total(load(products, q, LANES) * load(rule.products[1], q, LANES))
    for plane in range((k + LANES - 1) // LANES):
        gain = splat(0.0, LANES)
        for q in range(n_nodes):
            slopes = load(rule.slopes[q], plane * LANES, LANES)
            gain = multiply_add(splat(products[q], LANES), slopes, gain)
        byte = np.int64(ours.words[plane // 2, c]) >> plane % 2 * LANES & 255
        met = gain * load(table.unpacked, (255 - byte) * LANES, LANES)
        failed = load(table.unpacked, byte * LANES, LANES)
        store(table.rows[plane], c * LANES, multiply_add(splat(loss, LANES), failed, met))


@unrolled_kernel
def walk_by_shares(
    trees: Trees,
    channels: Channels,
    leaves: Array,
    rows: tuple[Cursor, Tile, Classes],
    rule: Quadrature,
    table: LeafTable,
    sums: Sums,
) -> None:
    """Add the leaves' path-dependent values, in O(k**2) per distinct pattern.

    With each player present with chance ``t``, a slot with share ``s`` of the training weight lets
    the row through with chance ``s + (1 - s) t`` if the row meets it, and ``s (1 - t)`` if not. All
    terms of the integral over ``t`` have one sign, so long paths lose no accuracy.
    """
    cursor, tile, ours = rows
    rewind(cursor)
    for leaf in leaves:
        k = np.int64(trees.nodes[leaf].n_slots)
        trace_path(trees.nodes, leaf, table.players, table.shares)
        n_nodes = _prepare_rule(rule, table.shares, k)
        n_ours = merge_patterns(trees, leaf, cursor, tile, ours)
        for focus in range(-1, k if channels.pairs else 0):
            for c in range(n_ours):
                _integrate_class(ours, c, k, focus, rule, n_nodes, table)
            _add_leaf(trees, channels, leaf, focus, table, ours.of_row, sums, tile)
    settle(sums, tile)
