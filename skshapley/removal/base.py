"""What a removal is: the step from a model to a game."""

from abc import ABC, abstractmethod
from typing import Self

from sklearn.base import BaseEstimator

from skshapley.games.game import Game
from skshapley.models.problem import Problem
from skshapley.tables import Table
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array


class GameFactory(ABC):
    """Makes the games of explained rows. It is derived state, shared by threads, never stored."""

    weights: Array  # (n_parts,), summing to 1
    empty: Array  # (n_parts, n_outputs) each part's value with every feature removed
    cost: int = 1  # model rows per coalition and part
    n_dropped: int = 0  # players that never reach the model, and so sit out every game
    replicates: Array | None = None  # as in ``Game``
    cells_per_row: int = 0  # that a sampler holds for each game, however small its budget

    @property
    def base_value(self) -> Array:
        return self.weights @ self.empty

    @abstractmethod
    def __call__(self, rows: Table) -> Game:
        """One game per row; the background has conformed the rows."""

    def ends(self, rows: Table) -> tuple[Array, Array | None]:
        """Each row's value with all features, and with none unless that is ``base_value``."""
        game = self(rows)
        return game.full, game.base

    def for_sampling(self) -> "GameFactory":
        """These games, with whatever else a sampler can use to choose among their parts."""
        return self

    def part_width(self, rows: Table) -> int | None:
        """The most players that matter in one part for rows like these; None if all may."""
        return None


class BaseRemoval(Versioned, BaseEstimator, ABC):
    """A rule for what the model outputs when some features are absent.

    An explainer clones its removal, calls ``learn`` once in ``fit`` and keeps the result as
    ``removal_``. It calls ``games`` then, and again after unpickling.
    """

    @property
    def has_references(self) -> bool:
        """Whether the games only mix rows with ``references``, as the shortcuts assume."""
        return False

    def references(self, problem: Problem) -> tuple[Table, Array]:
        """The rows that stand in for absent features, and their weights."""
        raise NotImplementedError

    def learn(self, problem: Problem) -> Self:
        """Estimate what should be stored, as arrays and public estimators only."""
        return self

    @abstractmethod
    def games(self, problem: Problem) -> GameFactory:
        """Build everything that follows from the problem and from what was learned."""
