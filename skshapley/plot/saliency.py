"""Values drawn on the input itself: highlighted text, and an overlay on an image."""

import re
import unicodedata
from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

import numpy as np

from skshapley.plot.colours import NEGATIVE, POSITIVE, Colours, matplotlib
from skshapley.plot.panel import Panel, points, wrapped
from skshapley.utils.typing import Array

_OPACITY = 0.7  # of the largest value; text and image stay visible through it

# Sizes of highlighted text, in points or as multiples of the font's size.
_WIDTH, _FONT_SIZE, _FOOTER = 500, 11.0, 34
_ADVANCE, _LINE = 0.602, 1.7  # the first is that of DejaVu Sans Mono
_HANGING = 2  # columns that punctuation may take past the end of a line


def _runs(text: str, spans: Array) -> Iterator[tuple[str, int | None]]:
    """The whole text in order: each word with its number, and what lies between with None."""
    end = 0
    for word, (start, stop) in enumerate(spans):
        yield text[end:start], None
        yield text[start:stop], word
        end = stop
    yield text[end:], None


def _limit(values: Array) -> float:
    return float(np.abs(values).max(initial=0)) or 1.0


def highlighted_html(text: str, spans: Array, values: Array, std_errors: Array | None) -> str:
    """The text with coloured words, which show their values when pointed at."""
    parts, limit = [], _limit(values)
    for run, word in _runs(text, spans):
        if word is None:
            parts.append(escape(run))
            continue
        value, error = values[word], 0 if std_errors is None else std_errors[word]
        colour = POSITIVE if value > 0 else NEGATIVE
        opacity = round(255 * _OPACITY * abs(value) / limit)
        title = f"{value:+.3g}" + (f" ± {error:.2g}" if error else "")
        look = f"background: {colour}{opacity:02X}; border-radius: 3px; padding: 1px 0"
        parts.append(f'<span title="{title}" style="{look}">{escape(run)}</span>')
    key = " ".join(
        f'<span style="color: {colour}">■</span> {verb}'
        for colour, verb in ((POSITIVE, "raises"), (NEGATIVE, "lowers"))
    )
    return (
        f'<div dir="auto" style="white-space: pre-wrap; line-height: 1.8">{"".join(parts)}</div>'
        f"<small>{key}, by up to {np.abs(values).max(initial=0):.3g}</small>"
    )


def html_figure(body: str, caption: str) -> str:
    """A view under its caption. The classes keep MathJax from reading dollar signs."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="margin-bottom: 1.2em">'
        f"<div><small>{escape(caption)}</small></div>{body}</div>"
    )


def html_page(figures: list[str]) -> str:
    """A page that needs no other file."""
    return (
        '<!DOCTYPE html>\n<html><head><meta charset="utf-8"><title>Explanation</title></head>\n'
        '<body style="font-family: sans-serif; max-width: 50em; margin: 2em auto">\n'
        + "\n".join(figures)
        + "\n</body></html>\n"
    )


def _colours(values: Array, cmap: Any) -> Any:
    """Maps values to the colour of their sign, the more opaque the larger they are."""
    colors, limit = matplotlib("colors"), _limit(values)
    ends = [(NEGATIVE, _OPACITY), (NEGATIVE, 0), (POSITIVE, 0)]
    stops = [colors.to_rgba(*end) for end in (*ends, (POSITIVE, _OPACITY))]
    places = list(zip((0, 0.5, 0.5, 1), stops, strict=True))
    if cmap is not None:
        places = np.c_[
            Colours(cmap=cmap).diverging()(np.linspace(0, 1, 255))[:, :3], [_OPACITY] * 255
        ].tolist()
    cmap = colors.LinearSegmentedColormap.from_list("tints", places, N=255)
    return matplotlib("cm").ScalarMappable(colors.Normalize(-limit, limit), cmap)


def _title(ax: Any, caption: tuple[str, str]) -> None:
    size = Panel(ax).font
    text = wrapped("\n".join(caption), size, points(ax)[0])
    ax.set_title(text, loc="left", fontsize=size, parse_math=False)


class _Placed(NamedTuple):
    text: str
    word: int | None
    line: int
    column: int
    width: int


def _columns(text: str) -> int:
    """The width in a font of fixed pitch."""
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _typeset(text: str, spans: Array, n_columns: int) -> list[_Placed]:
    placed, line, column = [], 0, 0
    for run, word in _runs(text, spans):
        for chunk in re.findall(rf"\s|\S{{1,{max(1, n_columns // 2)}}}", run):
            width = _columns(chunk)
            room = n_columns + (_HANGING if word is None else 0)
            if chunk == "\n" or (column + width > room and not chunk.isspace()):
                line, column = line + 1, 0
            if not chunk.isspace() or (word is not None and chunk != "\n"):
                placed.append(_Placed(chunk, word, line, column, width))
            column += 0 if chunk == "\n" else width
    return placed


def _fitted(text: str, spans: Array, width: float, height: float) -> tuple[list[_Placed], float]:
    """The text set in the largest font, up to the usual one, with which it fits the box."""
    size = _FONT_SIZE
    while True:
        placed = _typeset(text, spans, int(width / (_ADVANCE * size)) - _HANGING)
        if not placed or (placed[-1].line + 1) * _LINE * size <= height or size < 2:
            return placed, size
        size *= 0.9


def highlight(
    text: str, spans: Array, values: Array, caption: tuple[str, str], ax: Any, cmap: Any = None
) -> Any:
    """Draw the text with coloured words. Coordinates are points from the top left."""
    colours = _colours(values, cmap)
    if ax is None:
        placed, size = _fitted(text, spans, _WIDTH, 4000)
        needed = (placed[-1].line + 1 if placed else 1) * _LINE * size + _FOOTER + 1
        full = np.array([_WIDTH + 20, needed + 48])
        figure = matplotlib("pyplot").figure(figsize=full / 72, layout="none")
        ax = figure.add_axes((10 / full[0], 6 / full[1], _WIDTH / full[0], needed / full[1]))
    width, height = points(ax)
    placed, size = _fitted(text, spans, width, height - _FOOTER)
    step = _ADVANCE * size
    fonts = ["DejaVu Sans Mono", *matplotlib("pyplot").rcParams["font.family"]]
    for chunk in placed:
        x, y = chunk.column * step, (chunk.line + 0.5) * _LINE * size
        if chunk.word is not None:
            box = (x, y - 0.7 * size), chunk.width * step, 1.4 * size
            colour = colours.to_rgba(values[chunk.word])
            ax.add_patch(matplotlib("patches").Rectangle(*box, facecolor=colour, lw=0))
        if not chunk.text.isspace():
            # Centred, since a layout engine may still widen the Axes and with it the boxes.
            middle = x + chunk.width * step / 2, y + 0.3 * size
            ax.text(*middle, chunk.text, ha="center", family=fonts, size=size, parse_math=False)
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    _title(ax, caption)
    key = ax.inset_axes((0.03, 16 / height, 0.45, 7 / height))
    ax.figure.colorbar(colours, cax=key, orientation="horizontal").ax.locator_params(nbins=5)
    key.tick_params(labelsize="small")
    return ax


def overlay(
    pixels: Array,
    segments: Array,
    values: Array,
    caption: tuple[str, str],
    ax: Any,
    cmap: Any = None,
) -> Any:
    """Draw the segments' values over an image ``(height, width, channels)``."""
    colours = _colours(values, cmap)
    ax = Panel(ax, (6.4, float(np.clip(5.2 * len(pixels) / pixels.shape[1], 2, 7)) + 0.6)).ax
    grey = np.ma.masked_invalid(pixels[..., : 3 if pixels.shape[2] == 4 else None].mean(axis=2))
    # Faded, so that the colours read alike over dark and light parts.
    ax.imshow(grey, cmap="gray", alpha=0.55)
    ax.imshow(values[segments], cmap=colours.cmap, norm=colours.norm, interpolation="nearest")
    borders = matplotlib("collections").LineCollection(
        _borders(segments), colors="white", linewidths=0.5, alpha=0.7
    )
    ax.add_collection(borders, autolim=False)
    ax.set_axis_off()
    _title(ax, caption)
    ax.figure.colorbar(colours, cax=ax.inset_axes((1.03, 0.1, 0.035, 0.8)))
    return ax


def _borders(segments: Array) -> Array:
    """The pixel edges that separate two segments, as lines ``(n, 2, 2)`` in x and y."""
    beside = np.argwhere(segments[:, :-1] != segments[:, 1:])[:, None, ::-1]
    above = np.argwhere(segments[:-1] != segments[1:])[:, None, ::-1]
    right_edge = np.array([[0.5, -0.5], [0.5, 0.5]])
    return np.concatenate([beside + right_edge, above + right_edge[:, ::-1]])
