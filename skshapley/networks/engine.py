"""Runs a method on a network's inputs, and checks it against the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from skshapley.column_map import Preprocessing, read_preprocessing
from skshapley.engines.base import Attribution, Engine
from skshapley.models.agreement import check_agreement
from skshapley.models.problem import Problem
from skshapley.models.response import Response
from skshapley.networks.layers import Network
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_CELLS_PER_BLOCK = 1 << 22
_MAX_DENSE_CELLS = 1 << 28


@dataclass(frozen=True)
class NetworkInputs:
    """The references as the network sees them, and the way there from the user's rows."""

    preprocessing: Preprocessing
    table: Table  # the references in the user's columns
    references: Array  # (m, n_inputs), distinct and sorted
    weights: Array  # (m,)
    members: sparse.csr_array  # (n_inputs, n_players), one 1 per input

    @classmethod
    def of(cls, problem: Problem, removal: Any) -> Self:
        preprocessing = read_preprocessing(problem)
        table, weights = removal.references(problem)
        numbers = np.ascontiguousarray(_numbers(preprocessing, table)) + 0.0  # no -0.0
        keys = numbers.view(np.dtype((np.void, 8 * numbers.shape[1])))[:, 0]
        _, first, place = np.unique(keys, return_index=True, return_inverse=True)
        n_inputs = numbers.shape[1]
        entries = np.ones(n_inputs), preprocessing.player_of, np.arange(n_inputs + 1)
        members = sparse.csr_array(entries, shape=(n_inputs, len(problem.players)))
        merged = np.bincount(place, weights)
        return cls(preprocessing, table.take(first), numbers[first], merged, members)

    def __call__(self, rows: Table) -> Array:
        return _numbers(self.preprocessing, rows)


def _numbers(preprocessing: Preprocessing, rows: Table) -> Array:
    table = preprocessing.transform(rows)
    if len(table) * table.n_columns > _MAX_DENSE_CELLS:
        raise ValueError(
            f"{len(table)} reference rows of {table.n_columns} inputs are more than "
            f"{_MAX_DENSE_CELLS} numbers when dense. Fit on fewer rows, or use removal='baseline'."
        )
    numbers = table.to_float()
    if not np.isfinite(numbers).all():
        raise ValueError(
            "The network's input contains NaN or infinity. Put an imputer in front of it, in a "
            "Pipeline, or fill the values in X."
        )
    return numbers


class NetworkEngine(Engine):
    """Runs a method on the network's inputs, and holds the result against the model's own output.

    Without a ``network`` the method runs the model itself, in the precision ``epsilon``.
    """

    def __init__(
        self,
        response: Response,
        inputs: NetworkInputs,
        method: Callable[[Array], Array],
        network: Network | None,
        *,
        adds_up: bool,
        epsilon: float = 0.0,
    ) -> None:
        self.response, self.inputs, self.method, self.network = response, inputs, method, network
        self.adds_up, self.epsilon = adds_up, epsilon
        width = network.width if network else inputs.references.shape[1]
        most = max(1, _CELLS_PER_BLOCK // (width * response.n_outputs))
        # Enough pairs to pay for a pass of the references, and few enough to show progress.
        self.block_rows = min(most, max(64, (1 << 16) // len(inputs.weights)), 4096)
        outputs = self._outputs(inputs.table, inputs.references)
        self.base_value, self.scale = inputs.weights @ outputs, np.abs(outputs).max()
        self._compare(inputs.table)

    def _outputs(self, rows: Table, numbers: Array) -> Array:
        if self.network is None:
            return self.response.predict(rows)
        blocks = row_blocks(len(numbers), max(1, _CELLS_PER_BLOCK // self.network.width))
        return np.concatenate([self.network(numbers[block]) for block in blocks])

    def explain(self, rows: Table) -> Attribution:
        numbers = self.inputs(rows)
        result = Attribution(self.method(numbers), self._outputs(rows, numbers))
        if self.adds_up:
            self._check_sums(result)
        return result

    def verify(self, rows: Table, result: Attribution) -> None:
        self._compare(rows)

    def _compare(self, rows: Table) -> None:
        if self.network:
            probe = rows.take(rows.probe_rows())
            numbers, own = self.inputs(probe), self.response.predict(probe)
            tolerance = self.network.tolerance(numbers)
            check_agreement(self.response, self.network(numbers), own, tolerance)

    def _check_sums(self, result: Attribution) -> None:
        gaps = np.abs(result.values.sum(axis=1) + self.base_value - result.predictions)
        size = np.abs(result.values).sum(axis=1) + np.abs(result.predictions) + self.scale
        wrong = ~(gaps <= max(1e-6, min(512 * self.epsilon, 0.05)) * (size + 0.03))
        if wrong.any():
            raise ValueError(
                f"The DeepLIFT values of {int(wrong.any(axis=1).sum())} of {len(gaps)} rows do not "
                f"add up to the prediction minus the base value; they miss by up to "
                f"{gaps.max():.3g}. The {type(self.response.model).__name__} does something that "
                "the rules cannot see, such as a comparison, detach(), a custom autograd function "
                "or mixing rows. Use GradientShapley if it is differentiable, or KernelShapley."
            )
