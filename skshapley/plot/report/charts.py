"""The page's charts. Text is HTML and only the dots are SVG, so both stay legible at any width."""

from html import escape

import numpy as np
import pandas as pd

from skshapley.plot import labels
from skshapley.plot.bar import importances
from skshapley.plot.beeswarm import named_levels
from skshapley.plot.colours import MISSING, NEGATIVE, PALETTE, REST, SEQUENTIAL
from skshapley.plot.report.terms import Terms
from skshapley.plot.view import rank, reach, swarm, thin
from skshapley.tables.cohorts import is_measured, numbers, ordered, quantiles, strongest_categories
from skshapley.utils import wording
from skshapley.utils.typing import Array

_MOST_FEATURES = 15
_MOST_EFFECTS = 6
_MOST_CATEGORIES = 10
_GRID = 1000  # the side of each drawing, which is stretched to its box
# In characters of a tick's label: the shortest axis at any width, and the margin at its ends.
_AXIS, _OVERHANG = 24, 1.5


class _Scale:
    """Positions from 0 to 1, with round ticks."""

    def __init__(self, values: Array) -> None:
        low, high = float(values.min()), float(values.max())
        room = 0.04 * (high - low) or max(1.0, 0.01 * abs(low))
        self.low, self.high = low - room, high + room

    def __call__(self, values: Array | float) -> Array:
        return (np.asarray(values) - self.low) / (self.high - self.low)

    def ticks(self, column: pd.Series | None = None, length: float = _AXIS) -> dict[float, str]:
        """The label at each position, as many as fit side by side into this many characters."""
        power = 10 ** np.floor(np.log10((self.high - self.low) / 7))
        for times in (1, 2, 5, 10, 20, 50):
            values, texts = self._labels(power * times, column)
            places, halves = length * self(values), np.array(list(map(len, texts))) / 2
            if len(values) <= 7 and (np.diff(places) >= halves[1:] + halves[:-1] + 0.5).all():
                break
        inside = np.minimum(places, length - places) + _OVERHANG >= halves
        return {float(self(values[i])): texts[i] for i in np.flatnonzero(inside)}

    def _labels(self, step: float, column: pd.Series | None) -> tuple[Array, list[str]]:
        kind, name = ("f", "") if column is None else (column.dtype.kind, column.name)
        if kind == "M" and step > 150:  # days, for which whole years read better
            starts = np.arange(1970 + self.low // 365.25, 1972 + self.high // 365.25, dtype=int)
            starts = starts[starts % max(1, round(step / 365)) == 0]
            days = (starts - 1970).astype("M8[Y]").astype("M8[D]").astype(float)
            inside = (self.low <= days) & (days <= self.high)
            return days[inside], list(map(str, starts[inside]))
        values = step * np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1)
        if kind == "M":
            moments = pd.to_datetime(np.round(values * 1440).astype("int64").astype("M8[m]"))
            return values, list(map(wording.cell_text, moments))
        write = labels.tick_format(np.r_[values, values[-1:] + step], name)
        return values, [write(value) + " d" * (kind == "m") for value in values]


def importance(terms: Terms) -> str:
    """A table of the mean sizes, or of a loss's signed means, with a bar in each line."""
    view, own = terms.view, dict(zip(terms.view.names, terms.names, strict=True))
    bars = importances(view, _MOST_FEATURES, [slice(None)], False)
    sizes, intervals = bars.sizes[:, 0], bars.intervals[..., 0]
    d = intervals.shape[1]
    low, high = reach(np.r_[0, sizes[:d], intervals[np.isfinite(intervals)]], sizes[d:])

    def mark(kind: str, *ends: float) -> str:
        left, right = np.clip((np.sort(ends) - low) / (high - low or 1), 0, 1)
        kind += " cut-left" * bool(min(ends) < low) + " cut-right" * bool(max(ends) > high)
        return f'<i class="{kind}" style="left:{left:.2%};width:{right - left:.2%}"></i>'

    lines = []
    for i, (name, size) in enumerate(zip(bars.names, sizes, strict=True)):
        marks = mark("rest" if i >= d else "up" if view.is_loss and size > 0 else "down", 0, size)
        if i < d and intervals[1, i] > intervals[0, i]:
            marks += mark("margin", *intervals[:, i])
        amount = terms.amount(size, np.abs(sizes[:d]).max(), "+" * view.is_loss)
        lines.append(
            f'<tr><th scope="row">{escape(own[name] if i < d else name)}</th>'
            f'<td class="track">{marks}</td><td class="number">{escape(amount)}</td></tr>'
        )
    return f'<table class="bars">{"".join(lines)}</table>'


def beeswarm(terms: Terms, most_points: int) -> str:
    view = terms.view
    shown = rank(np.abs(view.values[:, :, 0]).mean(axis=0), _MOST_FEATURES)[0]
    values = terms.factor * view.values[:, shown, 0].T
    rows = thin(values, most_points)
    sample, scale = view.explanation[rows], _Scale(np.r_[0, values.ravel()])
    strips, keys = [], {}
    for j, x in zip(shown, values[:, rows], strict=True):
        column, names = sample.feature_data(j), ""
        if (ranked := ordered(column)) is not None:
            steps = np.nan_to_num(quantiles(ranked)) * (len(SEQUENTIAL) - 1)
            colours = np.array(SEQUENTIAL)[steps.round().astype(int)]
            ramp = f"background:linear-gradient(90deg,{','.join(SEQUENTIAL)})"
            keys[0] = f'<span>low or no <i class="ramp" style="{ramp}"></i> high or yes</span>'
        else:
            codes, levels, n = named_levels(view, j, column, x)
            hues = [*PALETTE[:n], REST]
            colours, n_known = np.array(hues)[codes.clip(max=n)], len(levels) - column.isna().any()
            names = "".join(map(_key, levels[:n_known], hues)) if n else ""
        if column.isna().any():
            colours, keys[1] = np.where(column.isna(), MISSING, colours), _key("missing", MISSING)
        strips.append(_strip(escape(terms.names[j]), x, colours, scale, names))
    return (
        f'<figure><p class="key">{"".join(keys[k] for k in sorted(keys))}</p>{"".join(strips)}'
        f"{_strip_axis(scale, f'Contribution ({terms.scale})')}</figure>"
    )


def _key(name: str, colour: str) -> str:
    return f'<span><i style="background:{colour}"></i> {escape(wording.shorten(name, 60))}</span>'


def effects(terms: Terms, most_points: int) -> str:
    view, figures = terms.view, []
    for j in rank(np.abs(view.values[:, :, 0]).mean(axis=0), _MOST_EFFECTS)[0]:
        data = view.explanation.feature_data(j)
        draw = _against_numbers if is_measured(data) and data.nunique() > 5 else _by_category
        chart = draw(terms, j, data, most_points)
        figures.append(f"<figure><h3>{escape(terms.names[j])}</h3>{chart}</figure>")
    return "".join(figures)


def _by_category(terms: Terms, j: int, data: pd.Series, most_points: int) -> str:
    values = terms.factor * terms.view.values[:, j, 0]
    codes, names, n = strongest_categories(data, values, _MOST_CATEGORIES, terms.view.writer(j))
    scale, strips = _Scale(np.r_[0, values]), []
    for code in [*range(n)[:: -1 if ordered(data) is None else 1], *range(n, len(names))]:
        own = values[codes == code]
        name = escape(wording.shorten(names[code], 60))
        label = f"{name} <small>({wording.count(len(own), 'row')})</small>"
        drawn = own[thin(own[None], max(100, most_points * len(own) // len(values)))]
        strips.append(_strip(label, drawn, NEGATIVE, scale))
    return "".join(strips) + _strip_axis(scale, "Contribution")


def _against_numbers(terms: Terms, j: int, data: pd.Series, most_points: int) -> str:
    x, values = numbers(data), terms.view.values[:, j, 0]
    finite, note = np.isfinite(x), ""
    if not finite.all():
        mean = terms.amount(values[~finite].mean(), np.abs(values).max(), "+")
        kind = "missing" if np.isnan(x[~finite]).all() else "missing or infinite"
        note = escape(f". Where it is {kind}: {mean} on average")
    points = np.array([x[finite], terms.factor * values[finite]])
    x, y = points[:, thin(points, most_points)]
    across, up = _Scale(x), _Scale(np.r_[0, y])
    zero = f'<path class="zero" d="M0 {_GRID * (1 - up(0)):.0f}H{_GRID}"/>'
    ticks = up.ticks(length=1000).items()
    levels = "".join(f'<span style="bottom:{at:.1%}">{text}</span>' for at, text in ticks)
    name, dots = escape(str(data.name)), _dots(across(x), 1 - up(y), NEGATIVE)
    widest = max((len(text) for _, text in ticks), default=0)
    return (
        f'<div class="scatter"><div class="levels" aria-hidden="true" style="width:{widest + 2}ch">'
        f"{levels}</div>{_svg(f'Contribution against {name}', zero + dots)}<div></div>"
        f"{_axis(across.ticks(data))}</div>"
        f"<figcaption>Contribution (upwards) against the feature's value{note}</figcaption>"
    )


def _strip(label: str, values: Array, colours: Array | str, scale: _Scale, key: str = "") -> str:
    """A line of dots whose thickness shows their density, with a ready label."""
    y = 0.5 + 0.4 * swarm(values, scale.high - scale.low)
    zero = f'<path class="zero" d="M{_GRID * scale(0):.0f} 0V{_GRID}"/>'
    low, high = (labels.number(end, np.abs(values).max()) for end in (values.min(), values.max()))
    drawing = _svg(f"Contributions from {low} to {high}", zero + _dots(scale(values), y, colours))
    key = key and f'<p class="key">{key}</p>'
    return f'<div class="strip"><span>{label}</span>{drawing}{key}</div>'


def _strip_axis(scale: _Scale, title: str) -> str:
    axis = f'{_axis(scale.ticks())}<p class="caption">{escape(title)}</p>'
    return f'<div class="strip"><span></span><div>{axis}</div></div>'


def _axis(ticks: dict[float, str]) -> str:
    spans = "".join(f'<span style="left:{x:.1%}">{text}</span>' for x, text in ticks.items())
    return f'<div class="axis" aria-hidden="true">{spans}</div>'


def _svg(description: str, content: str) -> str:
    return (
        f'<svg viewBox="0 0 {_GRID} {_GRID}" preserveAspectRatio="none" role="img" '
        f'aria-label="{description}">{content}</svg>'
    )


def _dots(x: Array, y: Array, colours: Array | str) -> str:
    """Lines of no length with round ends: a few bytes each, and round when stretched."""
    places = np.nan_to_num(_GRID * np.c_[x, y]).round().astype(int)
    colours, paths = np.broadcast_to(colours, len(x)), []
    # In interleaved layers, or the last colour would cover the others. Greys lie below them all.
    layers = np.arange(len(x)) % (1 if len(set(colours)) == 1 else 6) + 1
    layers[np.isin(colours, (REST, MISSING))] = 0
    for layer in np.unique(layers):
        own, shades = places[layers == layer], colours[layers == layer]
        for colour in np.random.default_rng(layer).permutation(np.unique(shades)):
            moves = "".join(f"M{a} {b}h0" for a, b in own[shades == colour].tolist())
            paths.append(f'<path stroke="{colour}" d="{moves}"/>')
    return "".join(paths)
