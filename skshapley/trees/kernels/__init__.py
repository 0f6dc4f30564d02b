"""Exact Shapley values of sums of trees.

Merge the conditions on a leaf's path by player, and give each of the ``k`` players a *slot*. A
row's *pattern* is the set of slots whose conditions it fails. For an explained row with pattern F
and a background row with pattern G, the leaf contributes nothing if they overlap. Otherwise each
member of G gains ``leaf * W(|G|, |F|)`` and each member of F loses ``leaf * W(|F|, |G|)``, with
``W(a, b) = (a - 1)! b! / (a + b)!``. Rows therefore matter only through their patterns.

``layout`` and ``planning`` arrange the trees, ``binning`` the rows, and ``patterns`` pushes rows
down paths. Short paths go through ``tables``, and long ones through ``walk``. Both add into
``lanes``. Few rows take ``descent`` or ``quadrature`` instead. ``pairs`` follows mixed columns,
``orders`` scores mixed rows for a head, ``means`` serves losses, and ``shadows`` selection.

unit     A small subtree whose leaves share one table, indexed by a row's pattern and decisions.
channel  One result per row: a player, or a pair of players, and an output.
lane     One of the eight numbers of a vector. It holds one channel at a time.
plane    Eight lanes. A unit with more channels has a table of several planes.
tile     Rows that are pushed down the trees together.
word     Sixteen slots of a pattern. Long paths take several.
section  Units whose counts of the background are made, and kept or dropped, together.
run      Units of a section whose tables are built at once, and fit in the cache.
seat     A player within one tree.
bench    The constants and scratch space with which one thread builds tables.
"""
