"""The colours of plots and of the report, and the user's ``color`` and ``cmap`` in their place."""

from typing import Any

import numpy as np

from skshapley.utils.validation import require

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
NEGATIVE, POSITIVE = "#0072B2", "#D55E00"
NEUTRAL, INK, GRID = "#999999", "#333333", "#E6E6E6"
REST, MISSING = "#B5B5B5", "#555555"
CLEARING = {"color": "white", "alpha": 0.85, "pad": 0.5, "linewidth": 0}  # behind a text
# Even steps along viridis, without the palest yellows, which vanish on white.
SEQUENTIAL = (
    *("#440154", "#472D7B", "#3B528B", "#2C728E"),
    *("#21918C", "#28AE80", "#5EC962", "#ADDC30"),
)
_DIVERGING = ((0, "#003A5D"), (0.2, NEGATIVE), (0.5, "#FFFFFF"), (0.8, POSITIVE), (1, "#7A3300"))
_MOST_QUALITATIVE = 20  # colours in a map that is a palette, as "tab20" is


def matplotlib(submodule: str) -> Any:
    """Import part of matplotlib, or name the extra that brings it."""
    return require(f"matplotlib.{submodule}", extra="plot", needed_by="Plotting")


class Colours:
    """One colour or several, and a colour map. Whatever is not given has its default."""

    def __init__(self, color: Any = None, cmap: Any = None) -> None:
        self._colors = matplotlib("colors")
        try:
            rgba = [] if color is None else self._colors.to_rgba_array(color)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"color must be a matplotlib colour, or a list of them; got {color!r}."
            ) from error
        self.given = [self._colors.to_hex(each, keep_alpha=True) for each in rgba]
        self.cmap = None if cmap is None else matplotlib("pyplot").get_cmap(cmap)

    def signs(self, values: Any) -> list[str]:
        """The first colour for negative values, and the last for positive ones."""
        pair = self.given or (NEGATIVE, POSITIVE)
        return np.where(np.asarray(values) > 0, pair[-1], pair[0]).tolist()

    def series(self, n: int) -> list[str]:
        """A colour for each of ``n`` outputs, cohorts or categories."""
        if self.given or self.cmap is None:
            return np.resize(self.given or PALETTE, n).tolist()
        is_palette = self.cmap.N <= _MOST_QUALITATIVE
        places = np.arange(n) % self.cmap.N if is_palette else np.linspace(0, 1, n)
        return [self._colors.to_hex(each) for each in self.cmap(places)]

    def sequential(self) -> Any:
        return self._map(self.given * 2 if len(self.given) == 1 else self.given or SEQUENTIAL)

    def diverging(self) -> Any:
        return self._map(_DIVERGING)

    def _map(self, stops: Any) -> Any:
        return self.cmap or self._colors.LinearSegmentedColormap.from_list("", stops, N=255)
