"""A model made of models, as heads on a weighted sum of the raw scores of bare members."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.models.heads import Affine, Chain, Curve, Head, Identity, Logit, Sigmoid
from skshapley.utils.typing import Array

BOTH_CLASSES = Affine(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))  # from the second one


class Member(NamedTuple):
    """A bare model, with all steps between the user's rows and it."""

    steps: list[Any]
    model: Any
    weights: Array  # (its raw scores, the scores of the whole)


class Composition(NamedTuple):
    """``heads``, in turn, applied to ``offset`` plus the members' weighted raw scores."""

    members: list[Member]
    offset: Array  # (n_scores,)
    heads: tuple[Head, ...] = ()  # none if the output is additive

    @property
    def head(self) -> Head:
        return Chain(self.heads)

    @property
    def n_outputs(self) -> int:
        with np.errstate(all="ignore"):
            return int(self.head(np.full((1, len(self.offset)), 0.5)).shape[1])

    def then(self, *heads: Head) -> Self:
        """This, followed by more heads. Those that cancel or are affine leave no trace."""
        whole = self
        for head in heads:
            whole = whole._then(head)
        return whole

    def _then(self, head: Head) -> Self:
        last = self.heads[-1] if self.heads else None
        shorter = self._replace(heads=self.heads[:-1])
        if isinstance(head, Identity) or (isinstance(head, Affine) and _changes_nothing(head)):
            return self
        if isinstance(head, Chain):
            return self.then(*head.heads)
        if isinstance(head, Sigmoid) and head.scale != 1:
            return self.then(Affine(head.scale * np.eye(self.n_outputs)), Sigmoid())
        if isinstance(head, Logit) and isinstance(last, Sigmoid):
            return shorter
        if isinstance(head, Affine) and isinstance(last, Affine):
            offset = head(np.zeros(last.matrix.shape[1]) + last.offset)
            return shorter.then(Affine(last.matrix @ head.matrix, offset))
        if isinstance(head, Affine) and last is None:
            members = [m._replace(weights=m.weights @ head.matrix) for m in self.members]
            return self._replace(members=members, offset=head(self.offset))
        return self._replace(heads=(*self.heads, head))

    def columns(self, chosen: Any) -> Self:
        return self.then(Affine(np.eye(self.n_outputs)[:, chosen]))


def side_by_side(parts: list[Composition]) -> Composition:
    """The composition whose outputs are those of the parts, one after the other."""
    ends = np.cumsum([0, *(len(part.offset) for part in parts)]).tolist()
    members = [
        member._replace(weights=np.pad(member.weights, ((0, 0), (start, ends[-1] - stop))))
        for part, (start, stop) in zip(parts, pairwise(ends), strict=True)
        for member in part.members
    ]
    whole = Composition(members, np.concatenate([part.offset for part in parts]))
    heads = parts[0].heads
    if len(parts) > 1 and not all(
        p.heads == heads and all(h.cellwise for h in heads) for p in parts
    ):
        heads = (Curve(partial(_blockwise, [part.head for part in parts], ends)),)
    return whole._replace(heads=heads)


def weighted_mean(parts: list[Composition], weights: Any = None) -> Composition:
    shares = np.ones(len(parts)) if weights is None else np.asarray(weights, dtype=np.float64)
    matrix = np.kron(shares[:, None] / shares.sum(), np.eye(parts[0].n_outputs))
    return side_by_side(parts).then(Affine(matrix))


def without_dust(shares: Composition) -> Composition:
    """A forest's votes may be exactly 0 or 1, which sums in another order miss by rounding."""
    return shares if shares.heads else shares.then(Curve(_rounded))


def _rounded(shares: Array) -> Array:
    return shares.round(12)


def _changes_nothing(head: Affine) -> bool:
    return np.array_equal(head.matrix, np.eye(len(head.matrix))) and not np.any(head.offset)


def _blockwise(heads: list[Head], ends: list[int], scores: Array) -> Array:
    return np.hstack(
        [head(scores[:, a:b]) for head, (a, b) in zip(heads, pairwise(ends), strict=True)]
    )
