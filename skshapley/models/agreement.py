"""The comparison of an imported model with the model's own output."""

import numpy as np

from skshapley.models.response import Response
from skshapley.utils.typing import Array


def check_agreement(
    response: Response, imported: Array, own: Array, tolerance: float | Array
) -> None:
    """Raise unless our reading of a model predicts what the model does.

    This is what turns a change in a library's format into an error instead of a wrong answer.
    """
    gaps = np.abs(imported - own)
    if (gaps <= tolerance).all():
        return
    wrong = ~(gaps <= tolerance)
    raise ValueError(
        f"The imported {type(response.model).__name__} does not match the model's own output: "
        f"{int(wrong.any(axis=1).sum())} of {len(own)} rows checked differ, by up to "
        f"{gaps.max():.3g}. The model or its library's version does something that this explainer "
        "cannot read. Use KernelShapley, which needs only predictions."
    )
