"""FastSHAP: an explainer that is itself a trained network."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skshapley.engines.base import Attribution, Engine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.models.modules import is_mlp, is_module
from skshapley.models.problem import Problem
from skshapley.neural.amortized import Amortization, check_epoch_size, explain_rows, with_mixtures
from skshapley.neural.encoding import TableEncoder, describe_columns
from skshapley.neural.training import Trainer, check_layer_sizes
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import Marginal
from skshapley.removal.numeric import merged_background
from skshapley.tables import Table
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import check_count, count_or_auto

_SMOOTH = ("sklearn.gaussian_process", "sklearn.linear_model", "sklearn.svm")
_MOST_LEVELS = 64
_MOST_BINS, _MOST_RAMPS = 24, 512


@dataclass
class _Inputs:
    """What the network reads: a row's cells, and its prediction, which is computed anyway."""

    encoder: TableEncoder
    spreads: Array  # (n_outputs,)
    squash: bool

    def __call__(self, rows: Table, gains: Array) -> Array:
        inputs = np.hstack([self.encoder(rows), gains / self.spreads])
        if self.squash:  # ReLU layers run away beyond their training range, and models saturate
            for part in inputs[:, : len(self.encoder.numeric)], inputs[:, -len(self.spreads) :]:
                part[:] = 2 * np.arcsinh(part / 2)
        return inputs


@dataclass
class _FastEngine(Engine):
    games: GameFactory
    inputs: _Inputs
    weights: list[Array]

    def __post_init__(self) -> None:
        self.base_value = self.games.base_value
        self.block_rows = max(1, (1 << 21) // max(self.weights[-1].shape))

    def explain(self, rows: Table) -> Attribution:
        full, base = self.games.ends(rows)
        gains = full - (self.base_value if base is None else base)
        values = explain_rows(self.weights, self.inputs(rows, gains), gains)
        return Attribution(values, full, None, base, np.ones(len(rows), dtype=np.int64))


class FastShapley(BaseExplainer):
    """Approximate Shapley values of any model, from a network that ``fit`` trains to give them.

    FastSHAP (Jethani et al., 2022) moves the cost to ``fit``, which spends ``n_masks`` model rows
    per training row and epoch. An explanation is then one forward pass and one model row. The
    values add up exactly, but their error is whatever training left, and is larger for rows
    unlike the background: ``score`` measures it. Training needs the ``torch`` extra.

    The training rows are the background. With marginal or baseline removal, crosses of its rows
    are added if it is small, up to 6,000 rows in all; the game stays that of the background.

    Parameters
    ----------
    estimator : estimator, booster, torch.nn.Module or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    hidden_layer_sizes : sequence of int, default=(128, 128)
        Widths of the explaining network's ReLU layers.
    n_masks : int, default=32
        Coalitions per row and epoch, in complementary pairs.
    n_bins : int or "auto", default="auto"
        The network also reads each number's place within this many quantile bins, which lets it
        follow steps such as those of trees. ``"auto"`` is 0 for networks, linear models, support
        vector machines and Gaussian processes, and otherwise 24, or fewer on wide tables.
    learning_rate : float, default=0.005
        AdamW's first step size, halved on a plateau.
    weight_decay : float, default=0.01
        AdamW's decay of the weights.
    batch_size : int or "auto", default="auto"
        Rows per step. ``"auto"`` is a sixteenth of the rows, from 32 to 256.
    max_epochs : int, default=100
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
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. ``"auto"`` is the probability, else the decision function, else
        ``predict``.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    n_jobs : int, optional
        Workers over blocks of explained rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show progress bars if positive.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    weights_ : list of ndarray
        The explaining network.
    validation_losses_ : ndarray of shape (n_epochs,)
        The loss on fixed coalitions of held-out rows, after each epoch.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley import FastShapley
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> model = lambda X: X[:, 0] * X[:, 1] + X[:, 2]
    >>> explainer = FastShapley(model, max_epochs=2, random_state=0).fit(X)
    >>> values = explainer.transform(X[:5])
    >>> np.allclose(values.sum(axis=1) + explainer.base_value_, model(X[:5]))
    True
    """

    _is_amortized = True

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        hidden_layer_sizes: Any = (128, 128),
        n_masks: int = 32,
        n_bins: int | str = "auto",
        learning_rate: float = 0.005,
        weight_decay: float = 0.01,
        batch_size: int | str = "auto",
        max_epochs: int = 100,
        patience: int = 10,
        validation_fraction: float = 0.1,
        device: Any = "cpu",
        random_state: Seed = None,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_masks = n_masks
        self.n_bins = n_bins
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.device = device
        self.random_state = random_state
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        Trainer.of(self)  # fail before the model is trained
        return super().fit(X, y, sample_weight)

    fit.__doc__ = BaseExplainer.fit.__doc__

    def _learn(self, problem: Problem) -> None:
        hidden = check_layer_sizes(self.hidden_layer_sizes)
        n_masks = check_count(self.n_masks, "n_masks", minimum=2)
        n_bins = self._choose_bins(problem, hidden)
        rows, weights = merged_background(problem)
        check_epoch_size(len(rows), rows.n_columns, n_masks)
        self.removal_ = self._fresh_removal().learn(problem)
        self._columns = describe_columns(rows, weights, most_levels=_MOST_LEVELS, n_bins=n_bins)
        rng = np.random.default_rng(problem.seed)
        if self.removal_.has_references:  # whose games consist of mixed rows anyway
            rows, weights = with_mixtures(rows, weights, problem.players, rng)
        game = self.removal_.games(problem)(rows)
        gains = game.full - game.base
        spreads = np.sqrt(np.average(gains**2, axis=0, weights=weights))
        self._spreads = np.where(spreads > 1e-9 * np.abs(game.full).max(axis=0), spreads, np.inf)
        inputs = self._inputs()
        players = np.r_[problem.players.of_column[inputs.encoder.column_of], [-1] * len(spreads)]
        mirrored = type(self.removal_) is Marginal
        task = Amortization(game, inputs(rows, gains), players, weights, mirrored)
        self.weights_, self.validation_losses_ = task.train(Trainer.of(self), hidden, n_masks, rng)

    def _choose_bins(self, problem: Problem, hidden: list[int]) -> int:
        if (n_bins := count_or_auto(self.n_bins, "n_bins", minimum=0)) is not None:
            return n_bins
        model = problem.response.model
        is_smooth = is_mlp(model) or is_module(model) or type(model).__module__.startswith(_SMOOTH)
        return (
            0
            if is_smooth or not hidden
            else min(_MOST_BINS, _MOST_RAMPS // problem.background.n_columns)
        )

    def _inputs(self) -> _Inputs:
        squash = bool(check_layer_sizes(self.hidden_layer_sizes))
        return _Inputs(TableEncoder(self._columns), self._spreads, squash)

    def _build(self, problem: Problem) -> Engine:
        games = self.removal_.games(problem)
        return _FastEngine(games, self._inputs(), self.weights_)
