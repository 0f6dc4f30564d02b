"""The results of explaining texts and images, whose players differ from one input to the next."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from skshapley.explanation.arrays import output_position
from skshapley.explanation.frames import label_column
from skshapley.explanation.result import Explanation
from skshapley.explanation.selection import row_position
from skshapley.plot import saliency
from skshapley.removal.segments.pixels import channels_last
from skshapley.tables.pandas_frame import detached_index
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option
from skshapley.utils.wording import of_output, shorten

_SHOWN = 5  # pieces of an item, and items of a sequence, in their text form
_SHOWN_IN_NOTEBOOKS = 20
_SHARED = ("output_names", "target", "response", "link", "unit", "quantity")


@dataclass(kw_only=True, eq=False, repr=False)
class PieceValues(Versioned, ABC):
    """The values of the pieces of one input."""

    values: Array
    std_errors: Array | None
    base_value: Any
    prediction: Any
    n_evaluations: int
    output_names: list[Any] | None
    target: Any
    response: str
    link: str | None
    unit: str
    quantity: str
    solver: str

    _piece: ClassVar[str]

    @abstractmethod
    def _pieces(self) -> dict[str, Any]:
        """The columns that describe each piece, its name first."""

    @abstractmethod
    def _html(self) -> str:
        """The body of the view in a notebook, for a single output."""

    @property
    def is_exact(self) -> bool:
        """Whether the values are known to have no error."""
        return self.std_errors is not None and not self.std_errors.any()

    def for_output(self, output: Any) -> Self:
        """The explanation of one of ``output_names``, without the output axis."""
        k = output_position(self.output_names, output)
        return replace(
            self,
            values=self.values[:, k].copy(),
            std_errors=None if self.std_errors is None else self.std_errors[:, k].copy(),
            base_value=float(self.base_value[k]),
            prediction=float(self.prediction[k]),
            output_names=None,
            target=output,
            unit=of_output(self.unit, output, self.link),
        )

    def to_frame(self) -> pd.DataFrame:
        """One line per piece and output, with its ``value`` and ``std_error``."""
        k = len(self.output_names or [None])
        table = pd.DataFrame(self._pieces())
        table = table.loc[table.index.repeat(k)].reset_index(drop=True)
        if self.output_names is not None:
            table["output"] = label_column(self.output_names, np.arange(len(table)) % k)
        errors = np.nan if self.std_errors is None else self.std_errors.flatten()
        return table.assign(value=self.values.flatten(), std_error=errors)

    def top(self, k: int = 5, sign: str | None = None) -> pd.DataFrame:
        """The lines of :meth:`to_frame` for the ``k`` largest absolute values, with a ``rank``.

        With ``sign="positive"`` or ``"negative"``, only those of that sign. Several outputs are
        each ranked alone.
        """
        check_count(k, "k")
        check_option(sign, "sign", (None, "positive", "negative"))
        table, n_outputs = self.to_frame(), len(self.output_names or [None])
        values = self.values.reshape(len(self.values), n_outputs).T
        strength = np.abs(values) if sign is None else values if sign == "positive" else -values
        order = np.argsort(-strength, axis=1, kind="stable")[:, :k]
        listed = np.take_along_axis(strength, order, axis=1) > (-np.inf if sign is None else 0)
        output, rank = np.nonzero(listed)
        table = table.iloc[order[listed] * n_outputs + output].reset_index(drop=True)
        table.insert(0, "rank", rank + 1)
        return table

    def _one_output(self, output: Any = None) -> Self:
        """For display: the output asked for, or else the one with the largest prediction."""
        if output is None and self.output_names is not None:
            output = self.output_names[int(np.argmax(self.prediction))]
        is_own = self.output_names is None and output in (None, self.target)
        return self if is_own else self.for_output(output)

    def _caption(self) -> tuple[str, str]:
        """What the values of a single output are, and how good."""
        if self.std_errors is None:
            error = "error unknown"
        else:
            error = "exact" if self.is_exact else f"standard errors ≤ {self.std_errors.max():.2g}"
        ends = f"{self.base_value:.3g} without the {self._piece}s, {self.prediction:.3g} with them"
        return f"{shorten(self.unit, 48)}: {ends}", f"{self.quantity} values, {error}"

    def __repr__(self) -> str:
        shown = self._one_output()
        sizes = f"{len(self.values)} {self._piece}{'' if len(self.values) == 1 else 's'}"
        if self.output_names is not None:
            sizes += f" × {len(self.output_names)} outputs"
        top = shown.top(_SHOWN)
        names = [shorten(name) for name in top[self._piece]]
        width = max(map(len, names), default=0)
        lines = [f"  {n:<{width}}  {v:+.3g}" for n, v in zip(names, top["value"], strict=True)]
        return "\n".join([f"{type(self).__name__}({sizes}; {'; '.join(shown._caption())})", *lines])

    def _repr_html_(self) -> str:
        shown = self._one_output()
        return saliency.html_figure(shown._html(), "; ".join(shown._caption()))


@dataclass(kw_only=True, eq=False, repr=False)
class TextExplanation(PieceValues):
    """The values of the words of one text. A notebook shows the text highlighted.

    Attributes
    ----------
    text : str
        The explained string.
    spans : ndarray of shape (d, 2)
        Where each of ``words`` starts and stops in it.
    mask : str or None
        What replaced an absent word; None if it was deleted.
    values : ndarray of shape (d,) or (d, k)
        One float64 value per word and output.
    std_errors : ndarray like ``values``, or None
        Zeros for exact values, and None where the solver cannot tell its error.
    base_value, prediction : float or ndarray of shape (k,)
        The model's output with no word present, and with all of them.
    n_evaluations : int
        The strings that the model evaluated.
    output_names, target, response, link, unit, quantity
        What is explained, as in :class:`Explanation`.
    solver : str
        The solver, with ``"auto"`` resolved. A sampler enumerates if the budget allows.

    Examples
    --------
    >>> from skshapley import TextShapley
    >>> explainer = TextShapley(lambda texts: [t.count("o") for t in texts]).fit()
    >>> explainer.explain(["so good"])[0].to_frame()
       word  start  stop  value  std_error
    0    so      0     2    1.0        0.0
    1  good      3     7    2.0        0.0
    """

    text: str
    spans: Array
    mask: str | None

    _piece: ClassVar[str] = "word"

    @property
    def words(self) -> list[str]:
        """The text of each span."""
        return [self.text[start:stop] for start, stop in self.spans]

    def plot(self, output: Any = None, *, ax: Any = None, cmap: Any = None) -> Any:
        """Draw the text with each word coloured by its value, and return the matplotlib Axes.

        Of several outputs, the default ``output`` is the one with the largest prediction. The
        middle of ``cmap`` stands for zero.
        """
        shown = self._one_output(output)
        return saliency.highlight(self.text, self.spans, shown.values, shown._caption(), ax, cmap)

    def _pieces(self) -> dict[str, Any]:
        starts, stops = self.spans.T
        return {"word": pd.array(self.words, dtype="string"), "start": starts, "stop": stops}

    def _html(self) -> str:
        return saliency.highlighted_html(self.text, self.spans, self.values, self.std_errors)


@dataclass(kw_only=True, eq=False, repr=False)
class ImageExplanation(PieceValues):
    """The values of the segments of one image.

    Attributes
    ----------
    image : ndarray
        The explained image, in its own layout.
    channel_axis : {0, 2, None}
        Where ``image`` has its channels.
    segments : ndarray of shape (height, width)
        The segment of each pixel, numbered from 0.
    values : ndarray of shape (d,) or (d, k)
        One float64 value per segment and output.
    std_errors : ndarray like ``values``, or None
        Zeros for exact values, and None where the solver cannot tell its error.
    base_value, prediction : float or ndarray of shape (k,)
        The model's output for the fill, and for the image.
    n_evaluations : int
        The images that the model evaluated.
    output_names, target, response, link, unit, quantity
        What is explained, as in :class:`Explanation`.
    solver : str
        The solver, with ``"auto"`` resolved. A sampler enumerates if the budget allows.

    Examples
    --------
    >>> from skshapley import ImageShapley
    >>> explainer = ImageShapley(lambda images: images.sum(axis=(1, 2)), segments=2, fill=0)
    >>> explainer.fit().explain([[[1, 2], [3, 4]]])[0].pixel_values
    array([[2., 3.],
           [2., 3.]])
    """

    image: Array
    channel_axis: int | None
    segments: Array

    _piece: ClassVar[str] = "segment"

    @property
    def pixel_values(self) -> Array:
        """Each segment's value shared among its pixels: ``(height, width[, k])``."""
        return (self.values.T / np.bincount(self.segments.ravel())).T[self.segments]

    def plot(self, output: Any = None, *, ax: Any = None, cmap: Any = None) -> Any:
        """Draw each segment's value over the image in grey, and return the matplotlib Axes.

        Of several outputs, the default ``output`` is the one with the largest prediction. The
        middle of ``cmap`` stands for zero.
        """
        shown, pixels = self._one_output(output), channels_last(self.image, self.channel_axis)
        return saliency.overlay(pixels, self.segments, shown.values, shown._caption(), ax, cmap)

    def _pieces(self) -> dict[str, Any]:
        areas = np.bincount(self.segments.ravel())
        return {"segment": np.arange(len(areas)), "n_pixels": areas}

    def _html(self) -> str:
        return self.top(_SHOWN).to_html(index=False, border=0, float_format="{:.3g}".format)


def _of_every_item(name: str) -> Any:
    def read(self: RaggedExplanation) -> Any:
        return getattr(self.items[0], name) if self.items else None

    return property(read, doc=f"The ``{name}`` that the items share; None if there are none.")


@dataclass(kw_only=True, eq=False, repr=False)
class RaggedExplanation(Versioned, Sequence[Any]):
    """A sequence with the explanation of each text or image.

    A position gives a :class:`TextExplanation` or an :class:`ImageExplanation`. A slice, list or
    boolean mask gives a shorter sequence.

    Attributes
    ----------
    items : list
        The explanation of each input.
    index : pandas Index
        The index of an explained Series, or the positions.

    Examples
    --------
    >>> from skshapley import TextShapley
    >>> explainer = TextShapley(lambda texts: [t.count("o") for t in texts]).fit()
    >>> explainer.explain(["so good", "too bad"]).top(1)
       row  rank  word  start  stop  value  std_error
    0    0     1  good      3     7    2.0        0.0
    1    1     1   too      0     3    2.0        0.0
    """

    items: list[Any]
    # As in Explanation. It hides Sequence.index, which must not become its default.
    index: pd.Index = field()  # type: ignore[assignment]

    output_names = _of_every_item("output_names")
    target = _of_every_item("target")
    response = _of_every_item("response")
    link = _of_every_item("link")
    unit = _of_every_item("unit")
    quantity = _of_every_item("quantity")
    mask = _of_every_item("mask")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"index": detached_index(self.index)}

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self.items[rows]
        if isinstance(rows, str | tuple):
            raise TypeError(
                "A RaggedExplanation is indexed by positions only. Use for_output() for one "
                "output, and to_long() for a table."
            )
        if isinstance(rows, pd.Series) and rows.dtype == bool:
            rows = rows if rows.index.equals(self.index) else rows.loc[self.index]
        positions = np.arange(len(self))[rows]
        return replace(self, items=[self.items[i] for i in positions], index=self.index[positions])

    @property
    def is_exact(self) -> bool:
        """Whether the values of every item are known to have no error."""
        return all(item.is_exact for item in self)

    def for_output(self, output: Any) -> Self:
        """The explanations of one of ``output_names``, without the output axis."""
        return replace(self, items=[item.for_output(output) for item in self])

    def to_long(self) -> pd.DataFrame:
        """One line per input, piece and output; ``row`` is the input's index label."""
        return self._joined([item.to_frame() for item in self])

    def top(self, k: int = 5, sign: str | None = None) -> pd.DataFrame:
        """The ``k`` pieces of largest absolute value in each input, or those of one ``sign``."""
        return self._joined([item.top(k, sign) for item in self])

    def importance(self) -> pd.Series:
        """Each word's mean absolute value over all texts and outputs, largest first.

        Case is ignored, and the values of a word that a text repeats are added up first.
        """
        if not self.items or not isinstance(self.items[0], TextExplanation):
            raise ValueError("Only explained texts have words to compare, and there are none here.")
        sizes = self._word_sums("values").abs().mean(axis=1).groupby("word").sum() / len(self)
        return sizes.sort_values(ascending=False, kind="stable").rename("importance")

    def by_word(self, max_words: int = 100) -> Explanation:
        """The texts as a table whose features are words, for its plots, tables and report.

        Parameters
        ----------
        max_words : int, default=100
            How many of the first words of :meth:`importance` to keep. The others are summed.

        Returns
        -------
        Explanation
            Its ``data`` count each word. A repeated word has the sum of its standard errors.
        """
        words, first = self.importance().index, self.items[0]
        kept, k = words[: check_count(max_words, "max_words")], np.shape(first.prediction)

        def table(sums: pd.DataFrame) -> Array:
            every = pd.MultiIndex.from_product([range(len(self)), kept])
            return sums.reindex(every, fill_value=0).to_numpy().reshape(len(self), len(kept), *k)

        values = table(self._word_sums("values"))
        totals = np.array([item.values.sum(axis=0) for item in self])
        counts = [Counter(map(str.lower, item.words)) for item in self]
        has_errors = all(item.std_errors is not None for item in self)
        return Explanation(
            values=values,
            base_values=np.array([item.base_value for item in self]),
            predictions=np.array([item.prediction for item in self]),
            std_errors=table(self._word_sums("std_errors")) if has_errors else None,
            data=pd.DataFrame([[own[w] for w in kept] for own in counts], self.index, list(kept)),
            feature_names=list(kept),
            n_evaluations=np.array([item.n_evaluations for item in self]),
            omitted_features=list(words[len(kept) :]) or None,
            omitted_values=totals - values.sum(axis=1) if len(words) > len(kept) else None,
            background="each text without its words",
            **{name: getattr(first, name) for name in _SHARED},
        )

    def _word_sums(self, name: str) -> pd.DataFrame:
        """One of the items' arrays, with a line per text and word, and a column per output."""
        rows = np.arange(len(self)).repeat([len(item.values) for item in self])
        words = pd.Index(
            [word.lower() for item in self for word in item.words], object, name="word"
        )
        values = pd.DataFrame(np.concatenate([getattr(item, name) for item in self]))
        return values.groupby([rows, words]).sum()

    def plot(self, row: Any = 0, output: Any = None, *, ax: Any = None, cmap: Any = None) -> Any:
        """The plot of the item at position ``row``, or with a label that is not an integer."""
        return self.items[row_position(self, row)].plot(output, ax=ax, cmap=cmap)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """One self-contained page with the notebook view of every item, written to ``path``."""
        page = saliency.html_page([item._repr_html_() for item in self])
        if path is not None:
            Path(path).write_text(page, encoding="utf-8", errors="replace")
        return page

    def _joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        filled = [table for table in tables if len(table)] or tables[:1]
        table = pd.concat(filled or [pd.DataFrame(columns=["value", "std_error"], dtype=float)])
        rows = np.arange(len(self)).repeat([len(each) for each in tables])
        table.insert(0, "row", label_column(self.index, rows))
        return table.reset_index(drop=True)

    def _more(self, shown: int) -> list[str]:
        return [f"and {len(self) - shown} more"] if len(self) > shown else []

    def __repr__(self) -> str:
        heading = f"RaggedExplanation({len(self)} item{'' if len(self) == 1 else 's'})"
        return "\n".join([heading, *map(repr, self.items[:_SHOWN]), *self._more(_SHOWN)])

    def _repr_html_(self) -> str:
        views = [item._repr_html_() for item in self.items[:_SHOWN_IN_NOTEBOOKS]]
        return "".join([*views, *self._more(_SHOWN_IN_NOTEBOOKS)]) or repr(self)
