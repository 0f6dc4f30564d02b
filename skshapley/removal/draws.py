"""Games whose parts are fixed random draws of the absent features."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from skshapley.games.game import Game
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.tables import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count

# (games (g,), parts (m,), masks (1 or g, m, n_columns)) -> g * m rows in the model's container
Filler: TypeAlias = Callable[[Array, Array, Array], Any]

_MAX_DRAWS = 1 << 20
_SOBOL_BITS = 30
_REPLICATES = 4  # a quarter of a Sobol sequence is evenly spread too


def check_draws(n_draws: Any) -> int:
    """Return ``n_draws``, or raise unless the draws can come in pairs."""
    if check_count(n_draws, "n_draws", minimum=2) % 2 or n_draws > _MAX_DRAWS:
        raise ValueError(
            f"n_draws must be even, since draws come in opposite pairs, and at most {_MAX_DRAWS}; "
            f"got {n_draws}. A power of 2 is the most accurate."
        )
    return int(n_draws)


def normal_draws(n_draws: int, width: int, seed: int) -> Array:
    """Standard normals ``(n_draws, width)``: scrambled Sobol points, each beside its opposite."""
    half = n_draws // 2
    sobol = qmc.Sobol(width, bits=_SOBOL_BITS, seed=np.random.default_rng([seed, 0x6472]))
    uniform = sobol.random_base2((half - 1).bit_length())[:half] + 0.5 ** (_SOBOL_BITS + 1)
    normal = ndtri(uniform)
    return np.stack([normal, -normal], axis=1).reshape(n_draws, width)


class DrawnGames(GameFactory):
    """Games with one part per draw, so that a coalition in a part costs one model row.

    A subclass prepares what ``filler`` needs, and then calls this constructor.
    """

    def __init__(self, problem: Problem, n_draws: int, *, anchored: bool = True) -> None:
        self.response, self.players = problem.response, problem.players
        self.background = problem.background
        self.weights = np.full(n_draws, 1 / n_draws)
        nobody = np.zeros((1, n_draws, self.background.n_columns), dtype=bool)
        fill = self.filler(self.background.take(slice(1)))
        self.empty = self.response(fill(np.zeros(1, dtype=np.intp), np.arange(n_draws), nobody))
        step = 2 if n_draws > 2 else 1  # opposite draws stay together
        self.replicates = np.arange(n_draws) // step * _REPLICATES // (n_draws // step)
        self.shift = np.zeros_like(self.empty)
        if anchored:
            # Each part keeps its own draw's deviation, which cancels against its other coalitions.
            base_value = problem.weights @ self.response.predict(self.background)
            for block in self.replicates == np.unique(self.replicates)[:, None]:
                self.shift[block] = base_value - self.empty[block].mean(axis=0)
            self.empty += self.shift

    @abstractmethod
    def filler(self, rows: Table) -> Filler:
        """Prepare to complete these rows: present cells are kept, and the others drawn."""

    def active_columns(self, rows: Table) -> Array:
        """False where it is known to make no difference whether a cell is present."""
        return np.ones((len(rows), rows.n_columns), dtype=bool)

    def __call__(self, rows: Table) -> Game:
        fill = self.filler(rows)
        active = self.players.sum_columns(self.active_columns(rows)) > 0

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            filled = fill(games, parts, self.players.column_masks(masks))
            values = self.response(filled).reshape(len(games), len(parts), -1)
            present = masks if active.all() else masks & active[games, None]
            return values + ~present.any(axis=2, keepdims=True) * self.shift[parts]

        game = Game.of(
            worth,
            n_players=len(self.players),
            full=self.response.predict(rows),
            empty=self.empty,
            weights=self.weights,
            active=active,
            width=2 * rows.n_columns,
        )
        return replace(game, replicates=self.replicates)


def each_design(function: Callable[[Array, Array], Array], games: Array, masks: Array) -> Array:
    """Call ``function(games, masks (m, d))`` once if the games share masks, else once per game."""
    if len(masks) == 1:
        return function(games, masks[0])
    return np.concatenate([function(games[[i]], own) for i, own in enumerate(masks)])
