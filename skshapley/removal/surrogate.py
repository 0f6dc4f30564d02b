"""A second model learns what the first outputs on average when features are absent."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.utils import get_tags

from skshapley.games.game import Game
from skshapley.models.problem import Problem
from skshapley.models.training import seeded_clone
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.removal.numeric import (
    MAX_COLUMNS,
    Cells,
    equal,
    merged_background,
    moments,
    row_counts,
    systematic,
)
from skshapley.tables import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count

_ROWS_PER_STEP = 4000
_MAX_TRAINING_CELLS = 1 << 28


class Surrogate(BaseRemoval):
    """Train a regressor to predict the model's output from any subset of the features.

    Squared error makes the regressor approach the model's mean given the present features (Frye et
    al., 2021; Jethani et al., 2022), and its prediction is ``v(S)``. Explaining then calls the
    model once per row, and ``budget`` counts coalitions. The regressor's own error is not part of
    ``std_errors``; it needs thousands of background rows to be small.

    Columns of any dtype are allowed. The regressor sees standardised numbers, indicators of
    categories and missing values, zeros for absent features, and which features are present.

    Parameters
    ----------
    estimator : regressor, optional
        Cloned and trained; a ``random_state`` left at None follows the explainer's. By default, a
        network with two hidden layers of 128 units. One with ``partial_fit`` is given the samples
        in batches, and sees each once.
    n_samples : int, default=400_000
        Pairs of a background row and a random mask to train on. A regressor without
        ``partial_fit`` gets every pair once instead, where that is fewer.

    Attributes
    ----------
    estimator_ : regressor
        The trained surrogate, which predicts standardised outputs.
    fidelity_ : float
        Its R² for the model's outputs on the background with every feature present. Well below 1,
        the surrogate is too weak or has trained too little.

    Examples
    --------
    The model ignores the second feature, which tells the first in this background.

    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Surrogate
    >>> removal = Surrogate(DecisionTreeRegressor())
    >>> explainer = ExactShapley(lambda X: 4 * X[:, 0], removal=removal)
    >>> explainer.fit([[0, 0], [1, 1]]).transform([[1, 1]])
    array([[1., 1.]])
    """

    def __init__(self, estimator: Any = None, n_samples: int = 400_000) -> None:
        self.estimator = estimator
        self.n_samples = n_samples

    def learn(self, problem: Problem) -> Self:
        check_count(self.n_samples, "n_samples")
        regressor = self._regressor(problem)
        inputs = MaskedInputs(problem)
        targets = (inputs.outputs - inputs.output_mean) / inputs.output_scale
        targets = targets[:, 0] if targets.shape[1] == 1 else targets
        encoded = inputs.encode(inputs.cells.background)
        if hasattr(regressor, "partial_fit") and not getattr(regressor, "early_stopping", False):
            for rows, masks in _random_pairs(inputs, self.n_samples, _ROWS_PER_STEP, problem.seed):
                regressor.partial_fit(inputs.mask(encoded[rows], masks), targets[rows])
        else:
            rows, masks = _training_pairs(inputs, problem, self.n_samples)
            regressor.fit(inputs.mask(encoded[rows], masks), targets[rows])
        self.estimator_ = regressor
        everyone = np.ones((len(encoded), inputs.n_players), dtype=bool)
        errors = regressor.predict(inputs.mask(encoded, everyone)).reshape(targets.shape) - targets
        self.fidelity_ = float(1 - np.mean(inputs.row_weights @ errors**2))
        return self

    def games(self, problem: Problem) -> GameFactory:
        return SurrogateGames(problem, self.estimator_)

    def _regressor(self, problem: Problem) -> Any:
        given = (
            MLPRegressor(hidden_layer_sizes=(128, 128))
            if self.estimator is None
            else self.estimator
        )
        if not hasattr(given, "get_params") or isinstance(given, type) or not is_regressor(given):
            raise ValueError(
                f"The surrogate must be a scikit-learn regressor, also for a classifier, whose "
                f"scores it learns; got {given!r}."
            )
        regressor = seeded_clone(given, problem.seed)
        is_multiple = isinstance(given, MLPRegressor) or get_tags(given).target_tags.multi_output
        if problem.response.n_outputs > 1 and not is_multiple:
            return MultiOutputRegressor(regressor)
        return regressor


class MaskedInputs:
    """The surrogate's view of the data. Stored surrogates rely on this layout."""

    def __init__(self, problem: Problem) -> None:
        background, self.row_weights = merged_background(problem)
        self.cells = Cells(background, "Surrogate")
        self.mean, scale = self.cells.location_and_scale(self.row_weights)
        self.scale = np.where(scale > 0, scale, np.inf)
        # An indicator for each category, and for each kind of value that is not a finite number.
        columns = zip(
            self.cells.background.T, self.cells.measured(self.cells.background).T, strict=True
        )
        levels = [np.unique(column[~measured]) for column, measured in columns]
        counts = [len(each) for each in levels]
        if sum(counts) > MAX_COLUMNS:
            raise ValueError(
                f"Surrogate removal takes at most {MAX_COLUMNS} categories in all, and column "
                f"{background.names[np.argmax(counts)]!r} has {max(counts)}. Merge the rare ones, "
                "or use removal='cohort' or 'marginal'."
            )
        self.levels, self.indicated = np.concatenate(levels), np.arange(len(levels)).repeat(counts)
        sources = np.r_[np.flatnonzero(self.cells.ordered), self.indicated]
        self.player_of, self.n_players = problem.players.of_column[sources], len(problem.players)
        self.width = len(sources) + self.n_players

        self.outputs = problem.response.predict(background)
        self.output_mean, covariance = moments(self.outputs, self.row_weights)
        self.output_spread = np.sqrt(np.diag(covariance))
        self.output_scale = np.where(self.output_spread > 0, self.output_spread, 1)

    def encode(self, cells: Array) -> Array:
        numbers = (np.where(self.cells.measured(cells), cells, self.mean) - self.mean) / self.scale
        indicators = equal(cells[:, self.indicated], self.levels)
        return np.hstack([numbers[:, self.cells.ordered], indicators])

    def mask(self, encoded: Array, masks: Array) -> Array:
        return np.hstack([encoded * masks[:, self.player_of], masks])


def _random_pairs(
    inputs: MaskedInputs, n_samples: int, step: int, seed: int
) -> Iterator[tuple[Array, Array]]:
    """Yield rows, drawn by weight, and masks in which every size is equally likely."""
    rng = np.random.default_rng([seed, 0x7367])
    order = rng.permutation(systematic(inputs.row_weights, n_samples))
    for rows in np.array_split(order, -(-n_samples // step)):
        yield rows, rng.random((len(rows), inputs.n_players)) < rng.random((len(rows), 1))


def _training_pairs(inputs: MaskedInputs, problem: Problem, n_samples: int) -> tuple[Array, Array]:
    """Every pair of row and mask or, where those are too many, a sample."""
    n_rows, d = round(row_counts(problem.weights).sum()), inputs.n_players
    size = min(n_samples, n_rows << d)
    if size * inputs.width > _MAX_TRAINING_CELLS:
        raise ValueError(
            f"Training on {size} samples of {inputs.width} inputs takes more than "
            f"{_MAX_TRAINING_CELLS >> 27} GiB. Lower n_samples, or use a regressor that has "
            "partial_fit."
        )
    if size < n_rows << d:
        return next(_random_pairs(inputs, size, size, problem.seed))
    masks = (np.arange(1 << d)[:, None] >> np.arange(d)) & 1 > 0
    return systematic(inputs.row_weights, n_rows).repeat(len(masks)), np.tile(masks, (n_rows, 1))


class SurrogateGames(GameFactory):
    """Games of one part. A coalition is one row of the surrogate, and counts as one in budgets."""

    def __init__(self, problem: Problem, regressor: Any) -> None:
        self.response, self.regressor = problem.response, regressor
        self.inputs = MaskedInputs(problem)
        self.weights, self.empty = np.ones(1), self.inputs.output_mean[None]

    def __call__(self, rows: Table) -> Game:
        inputs, full = self.inputs, self.response.predict(rows)
        encoded = inputs.encode(inputs.cells.read(rows))

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            masks = np.broadcast_to(masks, (len(games), *masks.shape[1:]))
            flat = masks.reshape(-1, inputs.n_players)
            guesses = self.regressor.predict(inputs.mask(encoded[games.repeat(len(parts))], flat))
            guesses = guesses.reshape(len(games), len(parts), -1) * masks.any(2, keepdims=True)
            values = inputs.output_mean + inputs.output_spread * guesses
            return np.where(masks.all(axis=2, keepdims=True), full[games, None], values)

        return Game.of(
            worth,
            n_players=inputs.n_players,
            full=full,
            empty=self.empty,
            width=max(inputs.width, 256),  # a network holds its hidden layers for every row
        )
