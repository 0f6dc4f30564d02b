"""An Axes with the room around it, so that its text fits. No setting of matplotlib is changed."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from skshapley.plot import labels
from skshapley.plot.colours import GRID, matplotlib
from skshapley.utils import wording
from skshapley.utils.typing import Array

_AXES_SHARE = 0.775  # of its place in the figure, before any layout
_LABELS_SHARE = 0.44  # of a panel's width, at most
_REST = re.compile(r"^sum of (\S+) other features$")
_SMALLEST_FONT = 6.5  # to which a narrow panel shrinks; only crowded lines go below it


def escape(text: Any) -> str:
    """Keep matplotlib from reading text between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def measure(text: str, size: float) -> float:
    """The width of plain text in points, with some to spare for a screen's pixels."""
    font = matplotlib("font_manager").FontProperties(size=size)
    extent = matplotlib("textpath").text_to_path.get_text_width_height_descent
    return 1.08 * max(extent(line, font, ismath=False)[0] for line in text.split("\n"))


def n_characters(texts: Sequence[str], size: float, width: float) -> int:
    """How many characters like those of the texts that are too wide fit into this many points."""
    widths = [(measure(text, size), len(text)) for text in texts]
    fitting = [int(n * width / needed) for needed, n in widths if needed > width]
    return max(4, min(fitting, default=max(n for _, n in widths)))


def wrapped(text: str, size: float, width: float) -> str:
    """The text with line breaks where it is too wide."""
    lines = (labels.wrap(line, n_characters([line], size, width)) for line in text.split("\n"))
    return "\n".join("\n".join(parts) for parts in lines)


def points(ax: Any) -> Array:
    """The present width and height of an Axes."""
    return ax.bbox.size * 72 / ax.figure.dpi


def on_every_draw(ax: Any, arrange: Callable[..., None], *arguments: Any) -> None:
    """Arrange now, and again before each drawing, when the layout has settled the Axes' size."""
    hook = matplotlib("artist").Artist()
    hook.set(zorder=-np.inf, in_layout=False)
    hook.draw = partial(_arrange, arrange, arguments)
    ax.add_artist(hook)
    arrange(*arguments)


def _arrange(arrange: Callable[..., None], arguments: tuple, renderer: Any) -> None:
    arrange(*arguments)


class Panel:
    """The Axes given, or that of a new figure of ``inches``. It takes plain text; sizes are points.

    What takes room comes first: the colour bar, the legend, then the labels of the lines.
    """

    def __init__(self, ax: Any = None, inches: tuple[float, float] = (7, 4.2)) -> None:
        pyplot = matplotlib("pyplot")
        self.ax = ax = (
            pyplot.subplots(figsize=inches, layout="constrained")[1] if ax is None else ax
        )
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_axisbelow(True)
        spec = ax.get_subplotspec()
        place = ax.get_position() if spec is None else spec.get_position(ax.figure)
        share = np.minimum(1, place.size / _AXES_SHARE)
        self.width, self.height = share * ax.figure.bbox.size * 72 / ax.figure.dpi
        usual = pyplot.rcParams["font.size"]
        self.font = min(usual, max(_SMALLEST_FONT, self.width / 36))
        self.small = min(self.font, max(6, 0.833 * self.font))
        if self.font < usual:
            ax.tick_params(which="both", labelsize=self.font)
            for axis in (ax.xaxis, ax.yaxis):
                axis.label.set_size(self.font)
                axis.get_offset_text().set_size(self.font)
        self.left, self.right, self.above, self.below = self.font * np.array([5.5, 1, 0.5, 5])
        self.line = self.height  # the height of one labelled line

    @classmethod
    def beside(cls, ax: Any, texts: Sequence[str], n_lines: float) -> "Panel":
        """With a new figure large enough for these labels on its left."""
        longest = min(50, max(map(len, texts)))
        return cls(ax, (max(7, 5.4 + 0.085 * longest), max(2.2, 1.1 + 0.3 * n_lines)))

    @property
    def inner(self) -> tuple[float, float]:
        """What is left for the Axes itself."""
        width, height = self.width - self.left - self.right, self.height - self.above - self.below
        return max(width, 30), max(height, 30)

    def colour_bar(self, drawn: Any, title: str, extend: str = "neither") -> Any:
        bar = self.ax.figure.colorbar(drawn, ax=self.ax, aspect=32, pad=0.02, extend=extend)
        title = wrapped(title, self.small, 0.8 * self.inner[1])
        bar.set_label(escape(title), size=self.small)
        bar.ax.tick_params(labelsize=self.small)
        bar.ax.yaxis.get_offset_text().set_size(self.small)
        _shorten_ticks(bar.ax.yaxis)
        bar.outline.set_visible(False)
        bar.solids.set_alpha(1)
        self.right += 14 + self.small * (3.5 + 1.2 * len(title.splitlines()))
        return bar

    def legend(self, entries: Sequence[tuple[str, Any]], title: str | None = None) -> None:
        """Name artists above the Axes, where nothing is covered."""
        if not entries:
            return
        room, handle = self.width - self.right - 12, 3 * self.small
        # matplotlib drops labels that start with an underscore.
        texts = [
            " " * text.startswith("_") + wrapped(text, self.small, room - handle)
            for text, _ in entries
        ]
        widths = [handle + measure(text, self.small) for text in texts]
        n_columns = len(texts) if sum(widths) <= room else int(np.clip(room // max(widths), 1, 5))
        drawn = self.ax.legend(
            [artist for _, artist in entries],
            list(map(escape, texts)),
            title=title and escape(wrapped(title, self.small, room)),
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=n_columns,
            frameon=False,
            fontsize=self.small,
            title_fontsize=self.small,
            borderaxespad=0.1,
            columnspacing=1,
            handlelength=1.4,
            handletextpad=0.4,
            labelspacing=0.3,
        )
        self.above += 1.4 * self.small * (0.6 + bool(title) + np.ceil(len(texts) / n_columns))
        for each in drawn.legend_handles:
            if not isinstance(each, matplotlib("patches").Patch):  # a pale dot or line is lost
                each.set_alpha(1)

    def label_lines(
        self,
        names: Sequence[str],
        suffixes: Sequence[str] = (),
        places: Array | None = None,
        spare: float = 0.1,
    ) -> None:
        """Put labels at y = 0, 1, ..., with the first on top. A name shortens before its suffix."""
        places = np.arange(len(names)) if places is None else places
        suffixes = [*suffixes, *[""] * (len(names) - len(suffixes))]
        self.ax.set_ylim(places[-1] + 0.5 + spare, -0.5 - spare)
        self.line = self.inner[1] / (places[-1] + 1 + 2 * spare)
        room, size = _LABELS_SHARE * (self.width - self.right), min(self.font, self.line / 1.1)
        whole = [" ".join(f"{a}{b}".split()) for a, b in zip(names, suffixes, strict=True)]
        halved = min(size, self.line / 2.25)
        n_lines = 1
        if max(measure(text, size) for text in whole) > room:
            n_lines, size = (2, halved) if halved >= 6 else (1, min(size, self.small))
        texts = _fitted(names, suffixes, n_characters(whole, size, room), n_lines)
        options = {"size": size, "linespacing": 0.95} if size < self.font else {"linespacing": 0.95}
        self.ax.set_yticks(places, list(map(escape, texts)), **options)
        self.ax.tick_params(axis="y", length=0)
        self.ax.spines["left"].set_visible(False)
        self.ax.grid(axis="x", color=GRID)
        self.left = 8 + max(measure(text, size) for text in texts)

    def label_columns(self, names: Sequence[str]) -> None:
        """Put labels at x = 0, 1, ...: level if they fit in three lines, and otherwise upright."""
        slot = self.inner[0] / (len(names) + 0.2)
        widest = max(measure(word.strip(), 10) for name in names for word in labels.words(name))
        size, turn = min(self.small, 9.5 * (slot - 2) / (widest or 1)), 0
        texts = [wrapped(name, size, slot - 2) for name in names]
        n_lines = max(text.count("\n") for text in texts) + 1
        if n_lines > 3 or size < 5.5:
            size, turn = min(self.small, slot / 1.25), 90
            texts = labels.distinct(names, n_characters(names, size, 0.28 * self.height))
        self.ax.set_xticks(np.arange(len(names)), map(escape, texts), size=size, rotation=turn)
        self.below += max(measure(text, size) for text in texts) if turn else size * n_lines

    def write(self, text: str, x: float, y: float, side: int = 1, **options: Any) -> Any:
        """Small text to the right or left of a point."""
        options = {"fontsize": min(self.small, self.line / 1.1)} | options
        return self.ax.annotate(
            escape(text),
            (x, y),
            xytext=(3 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            **options,
        )

    def mark(self, text: str, x: float, y: float, side: int = 1, **options: Any) -> None:
        """Name a place along x, on the side with room for it, and point to it if it is outside."""
        low, high = self.ax.get_xlim()
        text = f"← {text}" if x < low else f"{text} →" if x > high else text
        before, needed = (
            np.clip((x - low) / (high - low), 0, 1) * self.inner[0],
            1.15 * measure(text, self.small),
        )
        room = {-1: before - 4, 1: self.inner[0] - before - 4}
        if max(room.values()) < needed:  # beside the labels of the lines, where none is
            room[-1] += self.left
        side = side if room[side] >= needed else max(room, key=room.__getitem__)
        text = wording.shorten(text, n_characters([text], self.small, room[side] / 1.15))
        self.write(text, float(np.clip(x, low, high)), y, side, annotation_clip=False, **options)

    def make_room(self, low: float, high: float, left: float = 0, right: float = 0) -> None:
        """Show x from ``low`` to ``high``, with this many points beside them."""
        per_point = (high - low or 1) / max(self.inner[0] - left - right, 0.3 * self.inner[0])
        self.ax.set_xlim(low - left * per_point, high + right * per_point + (high == low))

    def finish(self, xlabel: str, ylabel: str = "", title: str = "") -> Any:
        """Name the axes, and leave no more ticks than fit."""
        ax, (width, height) = self.ax, self.inner
        if ylabel:
            ylabel = wrapped(ylabel, self.font, height + 2 * self.font)
            ax.set_ylabel(escape(ylabel))
            width -= 1.2 * self.font * ylabel.count("\n")
        ax.set_xlabel(escape(wrapped(xlabel, self.font, width + self.right)))
        if title:
            text = escape(wrapped(title, self.font, width))
            ax.set_title(text, loc="left", fontsize=self.font, pad=self.above)
        if isinstance(locator := ax.xaxis.get_major_locator(), matplotlib("ticker").MaxNLocator):
            for n_bins in range(8, 0, -1):
                locator.set_params(nbins=n_bins, steps=[1, 2, 5, 10])
                ticks = locator()
                texts = map(labels.tick_format(ticks, xlabel), ticks)
                needed = max(measure(text, self.font) for text in texts) + 2 * self.font
                if needed <= width * (ticks[1] - ticks[0]) / np.ptp(ax.get_xlim()):
                    break
        _shorten_ticks(ax.xaxis, xlabel)
        _shorten_ticks(ax.yaxis, ylabel)
        return ax


def _shorten_ticks(axis: Any, column: str = "") -> None:
    """In place of matplotlib's offsets and powers of ten, which readers overlook."""
    ticker = matplotlib("ticker")
    if isinstance(axis.get_major_formatter(), ticker.ScalarFormatter):
        axis.set_major_formatter(ticker.FuncFormatter(partial(_tick, axis, column)))


def _tick(axis: Any, column: str, value: float, position: int | None) -> str:
    """In the form of the present ticks, since the user may still change the limits."""
    return labels.tick_format(axis.get_majorticklocs(), column)(value)


def _fitted(names: Sequence[str], suffixes: Sequence[str], width: int, n_lines: int) -> list[str]:
    """Each name with its suffix, in so many lines of so many characters."""
    texts: dict[int, str] = {}
    names = [_REST.sub(r"\1 others", name) if len(name) > width else name for name in names]
    for length in range(n_lines * width, 3, -1):
        tails = [
            wording.shorten(f".{tail}", max(length // 2 + 2, length + 1 - len(name)))[1:]
            for name, tail in zip(names, suffixes, strict=True)
        ]
        heads = {n: labels.distinct(names, max(3, length - n)) for n in set(map(len, tails))}
        for i, tail in enumerate(tails):
            lines = labels.wrap(heads[len(tail)][i] + tail, width)
            if len(lines) <= n_lines or length == 4:
                texts.setdefault(i, "\n".join(lines))
        if len(texts) == len(names):
            break
    return [texts[i] for i in range(len(names))]
