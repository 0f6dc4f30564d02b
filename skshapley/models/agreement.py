"""The comparison of an imported model with the model's own output."""

import numpy as np

from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.utils.typing import Array


def check_agreement(
    response: Response,
    imported: Array,
    own: Array,
    tolerance: float | Array,
    precision: float = 0.0,
) -> None:
    """Raise unless our reading of a model predicts what the model does.

    This is what turns a change in a library's format into an error instead of a wrong answer.
    """
    gaps = np.abs(imported - own)
    if (gaps <= tolerance).all():
        return
    wrong = ~(gaps <= tolerance)
    name = type(response.model).__name__
    if precision > 1e-10 and (gaps <= 1e3 * precision * np.abs(own)).all():
        raise UnsupportedModelError(
            f"This {name} adds up its trees in float32, which at outputs near "
            f"{np.abs(own).max():.3g} rounds away up to {gaps.max():.3g} of what they hold, so it "
            "is not their sum. Train it on a centred target, or use KernelShapley."
        )
    raise UnsupportedModelError(
        f"The imported {name} does not match the model's own output: "
        f"{int(wrong.any(axis=1).sum())} of {len(own)} rows checked differ, by up to "
        f"{gaps.max():.3g}. The model or its library's version does something that this explainer "
        "cannot read. Use KernelShapley, which needs only predictions."
    )
