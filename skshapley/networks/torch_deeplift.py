"""DeepLIFT through any PyTorch module. Importing this module loads PyTorch."""

from traceback import walk_tb
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from skshapley.models.modules import deep_copy, is_quantized, layer_label, placement
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.networks.torch_rules import Rules, UnknownOperation
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_CELLS_PER_PASS = 1 << 20  # recorded numbers; a pass holds a few times as many
_OPAQUE = (
    nn.Embedding,
    nn.EmbeddingBag,
    nn.MultiheadAttention,
    nn.RNNBase,
    nn.RNNCellBase,
    torch.jit.ScriptModule,
)


def check_layers(module: Any) -> None:
    """Refuse the layers that are known to have no rule, without running the module."""
    for path, layer in module.named_modules():
        if isinstance(layer, _OPAQUE) or is_quantized(layer):
            raise _refusal(f"{layer_label(path, layer)} is one")


def _refusal(subject: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{subject} for which DeepLIFT has no rule. Use GradientShapley, which needs only "
        "gradients, or KernelShapley, which needs only predictions."
    )


class ModuleLift:
    """The weighted mean of DeepLIFT over reference rows, by player."""

    def __init__(
        self,
        response: Response,
        references: Array,
        weights: Array,
        members: sparse.csr_array,
        reveal_cancel: bool,
    ) -> None:
        with torch.inference_mode(False):
            self.module = deep_copy(response.model).eval().requires_grad_(False)
        self.columns, self.sign = response.columns.tolist(), response.sign
        self.log_odds = response.scale == "log_odds"
        self.references, self.weights, self.members = references, weights, members
        self.reveal_cancel, self.where = reveal_cancel, placement(self.module)
        self.epsilon = torch.finfo(self.where["dtype"]).eps
        with torch.inference_mode(False), torch.enable_grad():
            tape = self._record(self._tensor(references[[0, 0]]))
        cells_per_pair = references.shape[1] + sum(entry.numel() for entry in tape) // 2
        self.pairs_per_pass = int(np.clip(_CELLS_PER_PASS // cells_per_pair, 1, 4096))

    def __call__(self, rows: Array) -> Array:
        """Values ``(n, n_players, n_outputs)``."""
        values = np.zeros((len(rows), self.members.shape[1], len(self.columns)))
        with torch.inference_mode(False), torch.enable_grad():
            for chosen in row_blocks(len(self.references), self.pairs_per_pass):
                self._add_references(values, rows, chosen)
        return self.sign * values

    def _add_references(self, values: Array, rows: Array, chosen: slice) -> None:
        """Add the share of some references. They run forward once, for all tiles of rows."""
        weights = self._tensor(self.weights[chosen])
        # Few rows per tile where there are few rows, so that recording stays a small share.
        size = max(1, min(self.pairs_per_pass // len(weights), len(rows) // 4))
        references = self._tensor(self.references[chosen]).repeat(size, 1)
        tape = self._record(references)
        for start in range(0, len(rows), size):
            tile = np.arange(start, start + size).clip(max=len(rows) - 1)  # the last is padded
            x = self._tensor(rows[tile]).repeat_interleave(len(weights), 0).requires_grad_()
            outputs = self._run(x, Rules(tape, reveal_cancel=self.reveal_cancel))
            change = x.detach() - references
            for place, column in enumerate(self.columns if outputs.requires_grad else ()):
                (slopes,) = torch.autograd.grad(outputs[:, column].sum(), x, retain_graph=True)
                shares = weights @ (slopes * change).reshape(size, len(weights), -1)
                shares = shares[: len(rows) - start].cpu().double().numpy()
                values[start : start + size, :, place] += shares @ self.members

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), **self.where)

    def _record(self, references: Tensor) -> list[Tensor]:
        rules = Rules(reveal_cancel=self.reveal_cancel)
        self._run(references.detach().requires_grad_(), rules)
        return rules.tape

    def _run(self, x: Tensor, rules: Rules) -> Tensor:
        own = x.clone()  # the module may work in place
        try:
            with rules:
                outputs = self.module(own).reshape(len(x), -1)
                return outputs.logit() if self.log_odds else outputs
        except UnknownOperation as error:
            raise _refusal(f"{self._culprit(error)} uses {error.args[0]},") from None

    def _culprit(self, error: Exception) -> str:
        """The innermost layer that was running."""
        labels = {
            id(layer): layer_label(path, layer) for path, layer in self.module.named_modules()
        }
        owners = [id(frame.f_locals.get("self")) for frame, _ in walk_tb(error.__traceback__)]
        return next(labels[key] for key in (*owners[::-1], id(self.module)) if key in labels)
