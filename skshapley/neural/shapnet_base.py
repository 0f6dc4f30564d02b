"""What both ShapNets do: wire the modules, train them, and explain."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_is_fitted, validate_data

from skshapley.explanation import Explanation
from skshapley.neural import pairs as modules
from skshapley.neural.training import Trainer, check_layer_sizes
from skshapley.removal.baseline import reference_row
from skshapley.tables import Table, as_table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import (
    aligned,
    check_count,
    check_weights,
    count_or_auto,
    draw_seed,
    listing,
)
from skshapley.utils.wording import of_output

_MAX_WIRING_CELLS = 1 << 25
_CELLS_PER_PASS = 1 << 18


class BaseShapNet(Versioned, BaseEstimator, ABC):
    """Trains modules on pairs of features, and reads predictions and values from them."""

    def __init__(
        self,
        *,
        depth: int | str = 1,
        hidden_layer_sizes: Any = (16,),
        n_channels: int = 8,
        pairs: Any = None,
        baseline: Any = "mean",
        learning_rate: float = 0.005,
        weight_decay: float = 0.01,
        batch_size: int | str = "auto",
        max_epochs: int = 200,
        patience: int = 10,
        validation_fraction: float = 0.1,
        device: Any = "cpu",
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.depth = depth
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_channels = n_channels
        self.pairs = pairs
        self.baseline = baseline
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _learn_targets(self, y: Array, weights: Array) -> Array:
        """Set ``n_outputs_``, and return the targets as the loss reads them, ``(n, columns)``."""

    @abstractmethod
    def _output_scale(self, targets: Array, weights: Array) -> tuple[Array, Array]:
        """The shift and the unit of each output, which training need not find."""

    @abstractmethod
    def _loss(self, scores: Any, targets: Any) -> Any:
        """The loss of each row, as a tensor."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Finite numbers. They are standardised inside.
        y : array-like of shape (n_rows,), or (n_rows, n_outputs) for a regressor
            Targets.
        sample_weight : array-like of shape (n_rows,), optional
            Weights of the rows, in the loss and in the baseline.

        Returns
        -------
        self
        """
        trainer = Trainer.of(self)
        self.__dict__.pop("weights_", None)  # a failed fit must not leave half of the last one
        options = {"multi_output": True, "y_numeric": True} if is_regressor(self) else {}
        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        numbers, y = validate_data(self, X, y, dtype=np.float64, **options)
        table, weights = as_table(X), check_weights(sample_weight, len(numbers))
        self._pairs = self._choose_pairs(table)
        kept = weights > 0
        targets = self._learn_targets(y[kept], weights[kept])
        # Merged and sorted, so that neither row order nor repeats in place of weights matter.
        rows, place = np.unique(np.hstack([numbers[kept], targets]), axis=0, return_inverse=True)
        weights = np.bincount(place.ravel(), weights[kept] / weights.max())
        numbers, targets = np.hsplit(rows, [table.n_columns])
        weights = weights / weights.sum()
        self.baseline_ = self._choose_baseline(table, numbers, weights)
        self._scales = column_deviations(numbers, weights)
        self._train(trainer, numbers, targets, weights)
        base_value = self.weights_[-1].copy()
        self.base_value_ = base_value if self.n_outputs_ > 1 else float(base_value[0])
        self.feature_importances_ = self._in_passes(_magnitudes, numbers).T @ weights
        return self

    def _train(self, trainer: Trainer, numbers: Array, targets: Array, weights: Array) -> None:
        hidden, layers = check_layer_sizes(self.hidden_layer_sizes), self._wiring()
        inner = [check_count(self.n_channels, "n_channels")] * (len(layers) - 1)
        rng = np.random.default_rng(draw_seed(self.random_state))
        start = modules.initial_network(layers, [1, *inner, self.n_outputs_], hidden, rng)
        shift, unit = self._output_scale(targets, weights)
        strata = np.zeros(len(targets)) if is_regressor(self) else targets[:, 0]
        targets = (targets - shift) / unit if is_regressor(self) else targets
        on_device = [wiring.converted(trainer.tensor) for wiring in layers]

        def loss(network: list[Any], padded: Any, wanted: Any) -> Any:
            return self._loss(modules.scores(network, on_device, padded), wanted)

        training, held_out = (
            (weights[rows], self._centred(numbers[rows]), targets[rows])
            for rows in trainer.split(strata, rng)
        )
        network, self.validation_losses_ = trainer.train(
            start, loss, lambda _: training, lambda _: held_out, rng
        )
        last_layer = [array * unit for array in network[-4:-1]]
        self.weights_ = [*network[:-4], *last_layer, network[-1] * unit + shift]

    def _choose_pairs(self, table: Table) -> list[list[tuple[int, int]]]:
        d = table.n_columns
        depth = count_or_auto(self.depth, "depth") or max(2, modules.butterfly_depth(d))
        if depth > 1 and self.pairs is not None:
            raise ValueError("pairs chooses the modules of a shallow network. Set depth=1 with it.")
        given = None if self.pairs is None else [_read_pair(pair, table) for pair in self.pairs]
        n_modules = depth * d // 2 if depth > 1 else d * d // 2 if given is None else len(given) + d
        if 2 * n_modules * d > _MAX_WIRING_CELLS:
            raise ValueError(
                f"About {n_modules} modules on {d} features are too many for a ShapNet. Use "
                "depth='auto' in place of all pairs, choose pairs, or select features first."
            )
        if depth > 1:
            return [modules.butterfly_pairs(d, layer) for layer in range(depth)]
        return [modules.all_pairs(d) if given is None else given]

    def _choose_baseline(self, table: Table, numbers: Array, weights: Array) -> Array:
        labelled = table.with_numbers(numbers) if table.labels else as_table(numbers)
        baseline = reference_row(self.baseline, labelled, weights).to_float()[0]
        if not np.isfinite(baseline).all():
            raise ValueError("baseline contains NaN or infinity. Give every feature a number.")
        # The mean of a constant column must be that constant, not a rounding away from it.
        constant = (numbers == numbers[0]).all(axis=0) & np.isclose(baseline, numbers[0], 1e-12, 0)
        return np.where(constant, numbers[0], baseline)

    def _wiring(self) -> list[modules.Wiring]:
        return [modules.Wiring.of(pairs, self.n_features_in_) for pairs in self._pairs]

    def _centred(self, numbers: Array) -> Array:
        return np.pad((numbers - self.baseline_) / self._scales, ((0, 0), (0, 1)))

    def _in_passes(self, function: Callable[..., Array], numbers: Array) -> Array:
        layers = self._wiring()
        width = max(array.shape[0] * array.shape[-1] for array in self.weights_[:-1])
        passes = row_blocks(len(numbers), max(16, _CELLS_PER_PASS // width))
        parts = [function(self.weights_, layers, self._centred(numbers[rows])) for rows in passes]
        return np.concatenate(parts)

    def _read(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _scores(self, X: Any) -> Array:
        numbers = self._read(X)
        scores = self._in_passes(modules.scores, numbers)
        return scores if self.n_outputs_ > 1 else scores[:, 0]

    def explain(self, X: Any) -> Explanation:
        """Split the prediction, or a classifier's ``decision_function``, among the features.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Rows with the columns seen in ``fit``.

        Returns
        -------
        Explanation
            With ``std_errors`` of zero for a shallow network, whose values are exact, and None
            for a deep one.
        """
        numbers, table = self._read(X), as_table(X)
        several = self.n_outputs_ > 1
        values = self._in_passes(_values, numbers)[..., slice(None) if several else 0]
        base_values = np.zeros_like(values[:, 0]) + self.base_value_
        outputs = getattr(self, "classes_", np.arange(self.n_outputs_)).tolist()
        target = None if several or is_regressor(self) else outputs[1]
        link, unit = ("softmax", "score") if several else ("logit", "log-odds")
        if is_regressor(self):
            link, unit = "identity", "prediction"
        return Explanation(
            values=values,
            base_values=base_values,
            predictions=base_values + values.sum(axis=1),
            std_errors=np.zeros(values.shape) if len(self._pairs) == 1 else None,
            data=table.copy().native,
            feature_names=list(getattr(self, "feature_names_in_", table.names)),
            output_names=outputs if several else None,
            response="raw",
            n_evaluations=np.zeros(len(values), dtype=np.int64),
            target=target,
            link=link,
            unit=unit if target is None else of_output(unit, target),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "weights_" in vars(self)


def _values(*network_and_rows: Any) -> Array:
    return modules.attributions(*network_and_rows)[:-1].swapaxes(0, 1)


def _magnitudes(*network_and_rows: Any) -> Array:
    return np.abs(_values(*network_and_rows)).mean(axis=2)


def column_deviations(numbers: Array, weights: Array) -> Array:
    """The standard deviation of each column, or 1 where it is constant."""
    deviations = np.sqrt(weights @ (numbers - weights @ numbers) ** 2)
    return np.where((numbers == numbers[0]).all(axis=0), 1.0, deviations)


def _read_pair(pair: Any, table: Table) -> tuple[int, int]:
    places = dict(enumerate(range(table.n_columns))) | {
        label: j for j, label in enumerate(table.labels or table.names)
    }
    members = list(pair) if np.iterable(pair) and not isinstance(pair, str) else []
    found = [places.get(member) for member in members]
    if len(found) != 2 or found[0] is None or found[1] is None or found[0] == found[1]:
        raise ValueError(
            f"pairs holds {pair!r}, which is not two different columns. Use positions or these "
            f"labels: {listing(table.labels or table.names)}."
        )
    return found[0], found[1]
