"""What the functions of ``skshapley.games`` return."""

from dataclasses import dataclass

from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array


@dataclass(kw_only=True, eq=False)
class GameValues(Versioned):
    """The value of each player of a cooperative game.

    Attributes
    ----------
    values : ndarray of shape (n_players,) or (n_players, n_outputs)
        One float64 value per player, and per output of a vector-valued game.
    std_errors : ndarray like ``values``, or None
        Zeros for exact methods, and None where the method cannot tell its error.
    n_evaluations : int
        Coalitions evaluated, the empty and the full one included; 0 for a closed form.

    Examples
    --------
    >>> from skshapley.games import max_shapley_values
    >>> result = max_shapley_values([6, 12, 42], 0)
    >>> result.values, result.std_errors
    (array([ 2.,  5., 35.]), array([0., 0., 0.]))
    """

    values: Array
    std_errors: Array | None
    n_evaluations: int = 0
