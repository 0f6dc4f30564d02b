"""A variational autoencoder that draws any cells of a row given the others."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, ndtr, softmax
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skshapley.neural.encoding import TableEncoder, describe_columns
from skshapley.neural.training import (
    Batch,
    Trainer,
    check_layer_sizes,
    forward,
    initial_weights,
    split_evenly,
)
from skshapley.tables import Players, Table, as_table
from skshapley.tables.dense import DenseTable
from skshapley.tables.narwhals_frame import NarwhalsTable
from skshapley.utils.parallel import row_blocks
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import aligned, check_count, check_weights, draw_seed

_MOST_LEVELS = 1000
_MASKS_PER_ROW, _MASKS_PER_HELD_OUT_ROW = 4, 16
_LOG_DEVIATIONS = (-5.0, 3.0)  # without a floor, a repeated value has infinite likelihood
_ROWS_PER_PASS = 1024


class ConditionalAutoencoder(Versioned, BaseEstimator):
    """Learns to draw the absent cells of a row given the present ones, for ``Generative``.

    This is the variational autoencoder with arbitrary conditioning (Ivanov et al., 2019; Olsen et
    al., 2022). Numbers are Gaussian given the latent vector, kept within their range in ``fit``,
    and rounded in columns of whole numbers. Text, categories, booleans, dates and numeric columns
    with at most two values are drawn from their levels. Cells are drawn missing about as often as
    they were in such rows. Training needs the ``torch`` extra.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(64, 64)
        Widths of the ReLU layers in each of the three networks.
    n_latent : int, default=8
        The length of the latent vector.
    categorical_features : list of columns, optional
        More numeric columns to draw from their levels, by name or position.
    learning_rate : float, default=0.003
        AdamW's first step size, halved on a plateau.
    weight_decay : float, default=0.01
        AdamW's decay of the weights.
    batch_size : int or "auto", default="auto"
        Rows per step. ``"auto"`` is a sixteenth of the rows, from 32 to 256.
    max_epochs : int, default=200
        The most passes over the rows.
    patience : int, default=10
        Training stops after this many epochs without a gain, and keeps the best epoch.
    validation_fraction : float, default=0.1
        The share of the distinct rows held out to judge epochs. If that is fewer than five rows,
        none is held out and the training rows judge.
    device : str or torch.device, default="cpu"
        Where to train. The result is stored as arrays, and used with NumPy alone.
    random_state : int, RandomState or Generator, optional
        Seeds all of training. PyTorch's global generator is neither read nor changed.
    verbose : int, default=0
        Show a progress bar over epochs if positive.

    Attributes
    ----------
    n_noise_ : int
        How many standard normal numbers :meth:`sample` takes per row.
    weights_ : list of ndarray
        The masked encoder, then the decoder.
    validation_losses_ : ndarray of shape (n_epochs,)
        Minus the evidence lower bound on held-out rows, after each epoch.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley import ConditionalAutoencoder, KernelShapley
    >>> from skshapley.removal import Generative
    >>> X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500)
    >>> removal = Generative(ConditionalAutoencoder(max_epochs=10))
    >>> explainer = KernelShapley(lambda X: X[:, 0], removal=removal, random_state=0).fit(X)
    >>> bool(explainer.transform([[1.0, 1.0]])[0, 1] > 0.2)  # unused, but tells of the first
    True
    """

    def __init__(
        self,
        *,
        hidden_layer_sizes: Any = (64, 64),
        n_latent: int = 8,
        categorical_features: Any = None,
        learning_rate: float = 0.003,
        weight_decay: float = 0.01,
        batch_size: int | str = "auto",
        max_epochs: int = 200,
        patience: int = 10,
        validation_fraction: float = 0.1,
        device: Any = "cpu",
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_latent = n_latent
        self.categorical_features = categorical_features
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            Rows with columns of any dtype.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), optional
            Weights of the rows.

        Returns
        -------
        self
        """
        trainer = Trainer.of(self)
        self.__dict__.pop("weights_", None)  # a failed fit must not leave half of the last one
        hidden = check_layer_sizes(self.hidden_layer_sizes)
        n_latent = check_count(self.n_latent, "n_latent")
        table = self._read(X, reset=True)
        weights = check_weights(aligned(sample_weight, X, "sample_weight"), len(table))
        table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
        first, place = table.distinct()
        table, weights = table.take(first), np.bincount(place, weights / weights.max())
        categorical = self._categorical(table)
        self._columns = describe_columns(
            table, weights, most_levels=_MOST_LEVELS, categorical=categorical
        )
        encoder = TableEncoder(self._columns)
        rng = np.random.default_rng(draw_seed(self.random_state))
        objective = _Objective(encoder, table.n_columns, n_latent, trainer)
        network, self.validation_losses_ = objective.train(encoder(table), weights, hidden, rng)
        self.n_noise_ = n_latent + table.n_columns + len(encoder.with_gaps)
        self.weights_ = network[len(network) // 3 :]  # the full encoder serves only in training
        return self

    def sample(self, X: Any, mask: Any, noise: Any) -> Any:
        """Redraw the cells of ``X`` where ``mask`` is false, given those where it is true.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            Rows with the columns seen in ``fit``. The cells to redraw are not read.
        mask : array-like of bool, of shape (n_rows, n_columns)
            The cells to keep.
        noise : array-like of shape (n_rows, n_noise)
            Standard normal numbers, which decide the draws.

        Returns
        -------
        array or data frame like ``X``
        """
        check_is_fitted(self)
        table = self._read(X, reset=False)
        mask, noise = np.asarray(mask, dtype=bool), np.asarray(noise, dtype=np.float64)
        shapes = (len(table), table.n_columns), (len(table), self.n_noise_)
        if (mask.shape, noise.shape) != shapes:
            raise ValueError(
                f"mask and noise have shapes {mask.shape} and {noise.shape}, but {shapes[0]} and "
                f"{shapes[1]} are needed for these rows."
            )
        encoder = TableEncoder(self._columns)
        inputs, passes = encoder(table), row_blocks(len(table), _ROWS_PER_PASS)
        drawn = np.vstack([self._draw(encoder, inputs[r], mask[r], noise[r]) for r in passes])
        return self._fill(table, mask, drawn)

    def _read(self, X: Any, *, reset: bool) -> Table:
        if sparse.issparse(X):
            raise TypeError("X is sparse, but the rows that are drawn are dense. Pass X.toarray().")
        table = as_table(X)
        validate_data(self, table.native, skip_check_array=True, reset=reset)
        return table

    def _categorical(self, table: Table) -> set[int]:
        chosen = self.categorical_features
        named: set[int] = set()
        if chosen is not None and len(chosen):
            players = Players.from_groups(table, {"categorical_features": chosen})
            named = set(players.columns[players.names.index("categorical_features")])
        counts = [len(np.unique(codes[codes >= 0])) for codes in table.codes().T]
        described = describe_columns(table, np.ones(len(table)), most_levels=1)
        named |= {j for j, column in enumerate(described) if "levels" in column or counts[j] <= 2}
        named |= {j for j in range(table.n_columns) if table.column(j).dtype.kind in "mM"}
        for j in named:
            if counts[j] >= _MOST_LEVELS:
                raise ValueError(
                    f"Column {table.names[j]!r} has {counts[j]} levels, and fewer than "
                    f"{_MOST_LEVELS} can be drawn. Merge rare levels, or encode it as numbers."
                )
        return named

    def _draw(self, encoder: TableEncoder, inputs: Array, mask: Array, noise: Array) -> Array:
        """Per cell, a number or the position of a level."""
        masked_encoder, decoder = split_evenly(self.weights_, 2)
        n_latent = self.n_noise_ - mask.shape[1] - len(encoder.with_gaps)
        latent_noise, cell_noise, gap_noise = np.hsplit(noise, [n_latent, n_latent + mask.shape[1]])
        given = np.hstack([inputs * mask[:, encoder.column_of], mask])
        mean, log_deviation = _gaussian(forward(masked_encoder, given))
        outputs = forward(decoder, np.hstack([given, mean + np.exp(log_deviation) * latent_noise]))
        numbers, gaps, *levels = np.hsplit(outputs, np.cumsum(_head_sizes(encoder))[:-1])

        mean, log_deviation = _gaussian(numbers)
        numbers = mean + np.exp(log_deviation) * cell_noise[:, encoder.numeric]
        ranges = np.reshape([self._columns[j]["range"] for j in encoder.numeric], (-1, 2))
        numbers = (numbers * encoder.scales + encoder.centres).clip(*ranges.T)
        numbers[:, encoder.with_gaps] += np.where(ndtr(gap_noise) < expit(gaps), np.nan, 0.0)
        drawn = np.empty(mask.shape)
        drawn[:, encoder.numeric] = numbers
        for j, logits in zip(encoder.categorical, levels, strict=True):
            below = softmax(logits, axis=1).cumsum(axis=1)[:, :-1]
            drawn[:, j] = (below < ndtr(cell_noise[:, [j]])).sum(axis=1)
        whole = [j for j in encoder.numeric if self._columns[j]["whole"]]
        drawn[:, whole] = drawn[:, whole].round()
        return drawn

    def _fill(self, table: Table, mask: Array, drawn: Array) -> Any:
        """Put the drawn cells in the table's container and dtypes."""
        levels = {j: c["levels"] for j, c in enumerate(self._columns) if "levels" in c}
        if isinstance(table, DenseTable) and table.native.dtype.kind == "f":
            for j, values in levels.items():
                drawn[:, j] = values.astype(np.float64)[drawn[:, j].astype(np.intp)]
            return np.where(mask, table.native, drawn.astype(table.native.dtype))
        columns = {}
        for j in range(table.n_columns):
            given, cells = table.column(j), drawn[:, j]
            if j in levels:
                cells = pd.Series(levels[j], dtype=object).to_numpy()[cells.astype(np.intp)]
            columns[j] = _merged(given, cells, mask[:, j])
            if isinstance(table, NarwhalsTable) and columns[j].hasnans:
                columns[j] = columns[j].astype(object)  # so that gaps become nulls, in any dtype
        frame = pd.DataFrame(columns).set_axis(table.labels or table.names, axis=1)
        filled = table.conform(as_table(frame.set_axis(table.index))).native
        if isinstance(table, DenseTable) and filled.dtype.kind == "f" and not (filled % 1).any():
            return filled.astype(table.native.dtype)
        return filled

    def __sklearn_is_fitted__(self) -> bool:
        return "weights_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _merged(given: pd.Series, cells: Array, keep: Array) -> pd.Series:
    """One column's kept and drawn cells, in its own dtype where that is cheap and loses nothing."""
    dtype = given.dtype
    if isinstance(dtype, np.dtype) and dtype.kind == "f":
        return pd.Series(np.where(keep, given, cells.astype(dtype)))
    return pd.Series(np.where(keep, given.astype(object), cells), dtype=object).infer_objects()


def _gaussian(outputs: Any) -> tuple[Any, Any]:
    """Read the two halves of a network's output as means and logarithms of deviations."""
    half = outputs.shape[1] // 2
    return outputs[:, :half], outputs[:, half:].clip(*_LOG_DEVIATIONS)


def _head_sizes(encoder: TableEncoder) -> list[int]:
    """The decoder's outputs: the numbers' Gaussians, logits of gaps, and each column's levels."""
    return [2 * len(encoder.numeric), len(encoder.with_gaps), *map(len, encoder.levels)]


class _Objective:
    """Minus the evidence lower bound of the absent cells, ``KL(q ‖ r) - E_q[log p(x_R | u)]``."""

    def __init__(
        self, encoder: TableEncoder, n_columns: int, n_latent: int, trainer: Trainer
    ) -> None:
        self.n_columns, self.n_latent, self.trainer = n_columns, n_latent, trainer
        self.heads, self.column_of = _head_sizes(encoder), trainer.tensor(encoder.column_of)
        self.with_gaps = trainer.tensor(encoder.with_gaps)

    def train(
        self, inputs: Array, weights: Array, hidden: list[int], rng: np.random.Generator
    ) -> Any:
        n_given, n_latent = inputs.shape[1] + self.n_columns, self.n_latent
        start = [
            *initial_weights([n_given, *hidden, 2 * n_latent], rng, gain=1.0),
            *initial_weights([n_given, *hidden, 2 * n_latent], rng),
            *initial_weights([n_given + n_latent, *hidden, sum(self.heads)], rng),
        ]

        def draw(rows: Array, n_masks: int) -> Batch:
            rows = np.repeat(rows, n_masks)
            # Every number of present cells is as likely, as in a Shapley value.
            masks = rng.random((len(rows), self.n_columns)) < rng.random((len(rows), 1))
            return weights[rows], inputs[rows], masks, rng.normal(size=(len(rows), n_latent))

        training, held_out = self.trainer.split(np.zeros(len(inputs)), rng)
        validation = draw(held_out, _MASKS_PER_HELD_OUT_ROW)
        return self.trainer.train(
            start, self.loss, lambda _: draw(training, _MASKS_PER_ROW), lambda _: validation, rng
        )

    def loss(self, weights: list[Any], inputs: Any, masks: Any, noise: Any) -> Any:
        import torch

        encoder, masked_encoder, decoder = split_evenly(weights, 3)
        present = masks[:, self.column_of]
        given = torch.cat([inputs * present, masks], 1)
        mean, log_deviation = _gaussian(forward(encoder, torch.cat([inputs, masks], 1)))
        prior_mean, prior_log = _gaussian(forward(masked_encoder, given))
        squares = (2 * log_deviation).exp() + (mean - prior_mean).square()
        divergence = prior_log - log_deviation + squares / (2 * (2 * prior_log).exp()) - 0.5
        regulariser = prior_mean.square() / 2e8 - 1e-4 * (prior_log - prior_log.exp())
        outputs = forward(decoder, torch.cat([given, mean + log_deviation.exp() * noise], 1))
        surprise = self._surprise(outputs, inputs) * (1 - present)
        return (divergence + regulariser).sum(1) + surprise.sum(1)

    def _surprise(self, outputs: Any, inputs: Any) -> Any:
        """Minus the log-likelihood, laid out like the encoded inputs."""
        import torch

        gaussians, gap_logits, *level_logits = outputs.split(self.heads, 1)
        numbers, gaps, *levels = inputs.split([self.heads[0] // 2, *self.heads[1:]], 1)
        mean, log_deviation = _gaussian(gaussians)
        observed = 1 - torch.zeros_like(numbers).index_copy(1, self.with_gaps, gaps)
        parts = [
            observed * (log_deviation + 0.5 * ((numbers - mean) / log_deviation.exp()).square()),
            torch.nn.functional.softplus(gap_logits) - gaps * gap_logits,
        ]
        parts += [-hot * z.log_softmax(1) for hot, z in zip(levels, level_logits, strict=True)]
        return torch.cat(parts, 1)
