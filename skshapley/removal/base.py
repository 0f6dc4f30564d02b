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

    @property
    def base_value(self) -> Array:
        return self.weights @ self.empty

    @abstractmethod
    def __call__(self, rows: Table) -> Game:
        """One game per row; the background has conformed the rows."""


class BaseRemoval(Versioned, BaseEstimator, ABC):
    """A rule for what the model outputs when some features are absent.

    An explainer clones its removal, calls ``learn`` once in ``fit`` and keeps the result as
    ``removal_``. It calls ``games`` then, and again after unpickling.
    """

    def learn(self, problem: Problem) -> Self:
        """Estimate what should be stored, as arrays and public estimators only."""
        return self

    @abstractmethod
    def games(self, problem: Problem) -> GameFactory:
        """Build everything that follows from the problem and from what was learned."""
