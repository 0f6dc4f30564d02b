"""What a solver is given and what it returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from skshapley.utils.typing import Array

# (games (g,), parts (m,), masks (1 or g, m, n_players)) -> values (g, m, n_outputs)
# With ``Game.takes_sparse``, the masks may also be a CSR matrix (g * m, n_players), sorted.
Worth: TypeAlias = Callable[[Array, Array, Any], Array]

_CELLS_PER_CALL = 1 << 22
_ROWS_PER_CALL = 1 << 16
_MASK_CELLS = 1 << 25


class Estimate(NamedTuple):
    """A solver's answer for a batch of games."""

    values: Array  # (n_games, n_players, n_outputs)
    std_errors: Array | None  # like values; None where the method has no estimate of its error
    converged: Array | None = None  # (n_games,), where a tolerance was given


@dataclass(frozen=True)
class Game:
    """A batch of cooperative games, each the weighted mean of the same number of parts.

    A game is one explained row. A part is one background row or one random draw, and is a game in
    its own right, so a solver may spend different coalitions on each part, or sample the parts.
    Build one with :meth:`of`.
    """

    worth: Worth
    full: Array  # (n_games, n_outputs) value of all players, common to the parts
    empty: Array  # (n_games, n_parts, n_outputs) value of no player; costs nothing
    weights: Array  # (n_parts,), summing to 1
    active: Array  # (n_games, n_players) false where a player is known to change nothing
    cost: int  # model rows per coalition and part
    rows_per_call: int
    ids: Array  # (n_games,) the numbers by which ``worth`` knows these games
    ledger: Array  # model rows spent by id, shared with the views of this batch
    players: Array  # (n_games, n_players) the numbers that the players had in the whole game
    whole_width: int  # how many players the whole game has
    # (n_parts, players of the whole game) uint8: the quantile of what each part puts in an absent
    # player's place. Parts of similar rank tend to give that player similar values.
    ranks: Array | None = None
    rare_levels: Array | None = None  # (n_parts,) as in ``monte_carlo.rare_levels``
    replicates: Array | None = None  # (n_parts,) where the parts are random draws: their blocks
    # Sparse 0/1 matrices, by id and by part, over the players of the whole game. A player that
    # neither the game's row nor the part's row holds changes nothing in that part.
    support: tuple[Any, Any] | None = None
    # (n_parts, any number of outputs) the model's output on each part alone, by which samplers
    # choose parts. Unlike ``empty``, it never depends on the game.
    predictions: Array | None = None
    # Whether ``worth`` accepts sparse masks, which do not grow with the players that sit out.
    takes_sparse: bool = False

    @classmethod
    def of(
        cls,
        worth: Worth,
        *,
        n_players: int,
        full: Array,
        empty: Array,
        weights: Array | None = None,
        active: Array | None = None,
        cost: int = 1,
        width: int | None = None,
    ) -> Self:
        """Make a batch, and charge each game one row for ``full``.

        ``empty`` is ``(n_parts, n_outputs)`` or has a leading axis of games. ``width`` is how many
        numbers ``worth`` holds per coalition, which bounds the size of each call to it.
        """
        n_games = len(full)
        return cls(
            worth=worth,
            full=full,
            empty=np.broadcast_to(empty, (n_games, *empty.shape[-2:])),
            weights=np.ones(1) if weights is None else weights,
            active=np.ones((n_games, n_players), dtype=bool) if active is None else active,
            cost=cost,
            rows_per_call=int(np.clip(_CELLS_PER_CALL // (width or n_players), 1, _ROWS_PER_CALL)),
            ids=np.arange(n_games),
            ledger=np.ones(n_games, dtype=np.int64),
            players=np.broadcast_to(np.arange(n_players), (n_games, n_players)),
            whole_width=n_players,
            predictions=empty if empty.ndim == 2 else None,
        )

    @property
    def n_games(self) -> int:
        return len(self.ids)

    @property
    def n_players(self) -> int:
        return self.active.shape[1]

    @property
    def n_parts(self) -> int:
        return len(self.weights)

    @property
    def n_outputs(self) -> int:
        return self.full.shape[1]

    @property
    def base(self) -> Array:
        """The value of no player, ``(n_games, n_outputs)``."""
        return self.weights @ self.empty

    @property
    def spent(self) -> Array:
        """Model rows spent so far on each game."""
        return self.ledger[self.ids]

    def part_widths(self) -> Array:
        """At most how many players matter in each part: ``(n_games, n_parts)``."""
        widths = np.broadcast_to(self.active.sum(axis=1)[:, None], (self.n_games, self.n_parts))
        if self.support is None:
            return widths
        own, others = self.support[0][self.ids], self.support[1]
        together = np.diff(own.indptr)[:, None] + np.diff(others.indptr)
        return np.minimum(widths, together - (own @ others.T).toarray())

    def evaluate(self, masks: Array, parts: Array) -> Array:
        """The value of coalition ``masks[i]`` in part ``parts[i]``: ``(n_games, m, n_outputs)``.

        ``masks`` is ``(m, n_players)``, or ``(n_games, m, n_players)`` to differ between games.
        """
        masks = masks[None] if masks.ndim == 2 else masks
        values = np.empty((self.n_games, len(parts), self.n_outputs))
        games_per_call = max(1, self.rows_per_call // max(1, len(parts)))
        for games in _slices(self.n_games, games_per_call):
            own = masks if len(masks) == 1 else masks[games]
            for chunk in _slices(len(parts), self.rows_per_call):
                values[games, chunk] = self.worth(self.ids[games], parts[chunk], own[:, chunk])
        self.ledger[self.ids] += len(parts) * self.cost
        return values

    def value(self, masks: Array) -> Array:
        """The value of each coalition over all parts: ``(n_games, m, n_outputs)``."""
        values = np.zeros((self.n_games, len(masks), self.n_outputs))
        per_game = max(1, min(self.rows_per_call // self.n_games, _MASK_CELLS // self.n_players))
        for parts in _slices(self.n_parts, per_game):
            chosen = np.arange(self.n_parts)[parts]
            for chunk in _slices(len(masks), max(1, per_game // len(chosen))):
                pairs = np.repeat(masks[chunk], len(chosen), axis=0)
                each = self.evaluate(pairs, np.resize(chosen, len(pairs)))
                each = each.reshape(self.n_games, -1, len(chosen), self.n_outputs)
                values[:, chunk] += self.weights[parts] @ each
        return values

    def take(self, games: Array) -> Self:
        """A view of some of the games, by position."""
        shared = self.empty.strides[0] == 0
        empty = self.empty[: len(self.ids[games])] if shared else self.empty[games]
        return replace(
            self,
            full=self.full[games],
            empty=empty,
            active=self.active[games],
            ids=self.ids[games],
            players=self.players[games],
        )

    def without_inactive(self) -> Iterator[tuple[Array, Array, Self]]:
        """Split into batches with as many active players each, and drop the other players.

        Yields the positions of the games ``(g,)``, their players ``(g, n_active)`` and the batch.
        """
        counts = self.active.sum(axis=1)
        for count in np.unique(counts):
            games = np.flatnonzero(counts == count)
            batch = self.take(games)
            players = np.nonzero(batch.active)[1].reshape(len(games), count)
            yield games, players, batch if count == self.n_players else batch._among_active()

    def _among_active(self) -> Self:
        members = np.nonzero(self.active)[1].reshape(self.n_games, -1)
        worth = (self._sparse_worth if self.takes_sparse else self._dense_worth)(members)
        players = np.take_along_axis(self.players, members, axis=1)
        return replace(self, worth=worth, active=np.ones(players.shape, bool), players=players)

    def _dense_worth(self, members: Array) -> Worth:
        """``worth`` for masks over each game's ``members`` alone."""
        # Inactive players read an extra, last column of the masks.
        source = np.empty((len(self.ledger), self.n_players), dtype=np.intp)
        places = np.cumsum(self.active, axis=1) - 1
        source[self.ids] = np.where(self.active, places, members.shape[1])
        alike = (members == members[0]).all()

        def worth(ids: Array, parts: Array, masks: Array) -> Array:
            padded = np.pad(masks, ((0, 0), (0, 0), (0, 1)))
            if alike:
                return self.worth(ids, parts, padded.take(source[ids[0]], axis=2))
            own = np.broadcast_to(padded, (len(ids), *padded.shape[1:]))
            wide = [each.take(source[i], axis=1) for each, i in zip(own, ids, strict=True)]
            return self.worth(ids, parts, np.stack(wide))

        return worth

    def _sparse_worth(self, members: Array) -> Worth:
        """The same, at a cost that follows the present players only."""
        by_id = np.empty((len(self.ledger), members.shape[1]), dtype=np.intp)
        by_id[self.ids] = members

        def worth(ids: Array, parts: Array, masks: Any) -> Array:
            if not sparse.issparse(masks):
                masks = np.broadcast_to(masks, (len(ids), *masks.shape[1:]))
                masks = sparse_masks(masks.reshape(len(ids) * len(parts), -1))
            owners = np.repeat(ids, np.diff(masks.indptr[:: len(parts)]))
            cells = masks.data, by_id[owners, masks.indices], masks.indptr
            return self.worth(ids, parts, sparse.csr_array(cells, (masks.shape[0], self.n_players)))

        return worth


def sparse_masks(masks: Array, members: Array | None = None, n_players: int | None = None) -> Any:
    """Masks ``(m, w)`` as a CSR matrix; ``members``, of that shape, numbers their players."""
    starts = np.r_[0, np.cumsum(masks.sum(axis=1))]
    players = np.nonzero(masks)[1] if members is None else members[masks]
    shape = len(masks), n_players or masks.shape[1]
    return sparse.csr_array((np.ones(len(players), dtype=bool), players, starts), shape)


Solver: TypeAlias = Callable[[Game], Estimate]


def _slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))
