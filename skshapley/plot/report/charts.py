"""The page's charts. Text is HTML and only the dots are SVG, so both stay legible at any width."""

from html import escape

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.plot.view import View, rank, swarm, thin
from skshapley.tables.cohorts import (
    categories,
    common_categories,
    is_measured,
    numbers,
    ordered,
    quantiles,
)
from skshapley.utils import wording
from skshapley.utils.typing import Array

_MOST_FEATURES = 15
_MOST_EFFECTS = 6
_MOST_CATEGORIES = 10
_GRID = 1000  # the side of each drawing, which is stretched to its box


class _Scale:
    """Positions from 0 to 1, with round ticks."""

    def __init__(self, values: Array) -> None:
        low, high = float(values.min()), float(values.max())
        room = 0.04 * (high - low) or max(1.0, 0.01 * abs(low))
        self.low, self.high = low - room, high + room
        rough = (self.high - self.low) / 6
        power = 10 ** np.floor(np.log10(rough))
        self.step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)

    def __call__(self, values: Array | float) -> Array:
        return (np.asarray(values) - self.low) / (self.high - self.low)

    def ticks(self, kind: str = "f") -> dict[float, str]:
        """The label at each position, for a column whose dtype is of this kind."""
        first, last = np.ceil(self.low / self.step), np.floor(self.high / self.step)
        values = self.step * np.arange(first, last + 1)
        if kind == "M":
            values = values[:: -(-len(values) // 3)]
            moments = pd.to_datetime(np.round(values * 1440).astype("int64").astype("M8[m]"))
            texts = [wording.cell_text(moment) for moment in moments]
        else:
            texts = [f"{value:z,.12g}".replace("-", "−") + " d" * (kind == "m") for value in values]
        return dict(zip(self(values).tolist(), texts, strict=True))


def importance(view: View) -> str:
    """A table of the mean sizes, or of a loss's signed means, with a bar in each line."""
    is_signed = view.explanation.quantity == "loss"
    size = np.asarray if is_signed else np.abs
    means = size(view.values[:, :, 0]).mean(axis=0)
    shown, rest = rank(np.abs(means), _MOST_FEATURES)
    lines = [(view.names[j], means[j]) for j in shown]
    if others := view.rest(rest):
        lines.append((others[0], size(others[1]).mean()))
    low, high = min(0, *(mean for _, mean in lines)), max(0, *(mean for _, mean in lines))
    span, cells = high - low or 1, []
    for place, (name, mean) in enumerate(lines):
        kind = "rest" if place == len(shown) else "up" if is_signed and mean > 0 else "down"
        extent = f"left:{(min(mean, 0) - low) / span:.2%};width:{abs(mean) / span:.2%}"
        cells.append(
            f'<tr><th scope="row">{escape(name)}</th>'
            f'<td class="track"><i class="{kind}" style="{extent}"></i></td>'
            f'<td class="number">{wording.number(mean, max(high, -low), "+" * is_signed)}</td></tr>'
        )
    return f"<table>{''.join(cells)}</table>"


def beeswarm(view: View, most_points: int) -> str:
    shown = rank(np.abs(view.values[:, :, 0]).mean(axis=0), _MOST_FEATURES)[0]
    values = view.values[:, shown, 0].T
    rows = thin(values, most_points)
    sample, scale = view.explanation[rows], _Scale(np.r_[0, values.ravel()])
    strips = "".join(
        _strip(view.names[j], x, _shades(sample.feature_data(j)), scale)
        for j, x in zip(shown, values[:, rows], strict=True)
    )
    ramp = f"background:linear-gradient(90deg,{','.join(style.SEQUENTIAL)})"
    return (
        f'<figure><p class="key"><span>low or no <i class="ramp" style="{ramp}"></i> high or yes'
        f'</span> <span><i style="background:{style.UNORDERED}"></i> no high or low</span> '
        f'<span><i style="background:{style.POSITIVE}"></i> missing</span></p>'
        f"{strips}{_strip_axis(scale, f'Contribution ({wording.scale_of(sample)})')}</figure>"
    )


def _shades(column: pd.Series) -> Array:
    colours, ranked = np.full(len(column), style.UNORDERED), ordered(column)
    if ranked is not None:
        steps = np.nan_to_num(quantiles(ranked)) * (len(style.SEQUENTIAL) - 1)
        colours = np.array(style.SEQUENTIAL)[steps.round().astype(int)]
    return np.where(column.isna(), style.POSITIVE, colours)


def effects(view: View, most_points: int) -> str:
    figures = []
    for j in rank(np.abs(view.values[:, :, 0]).mean(axis=0), _MOST_EFFECTS)[0]:
        rows = thin(view.values[:, j].T, most_points)
        data, values = view.explanation[rows].feature_data(j), view.values[rows, j, 0]
        is_number_line = is_measured(data) and data.nunique() > 5
        chart = _against_numbers(data, values) if is_number_line else _by_category(data, values)
        figures.append(f"<figure><h3>{escape(view.names[j])}</h3>{chart}</figure>")
    return "".join(figures)


def _by_category(data: pd.Series, values: Array) -> str:
    scale = _Scale(np.r_[0, values])
    codes, names = common_categories(data, _MOST_CATEGORIES)
    if isinstance(data.iloc[0], tuple) and len(categories(data)[1]) > _MOST_CATEGORIES:
        codes, names = np.zeros_like(codes), ["all rows"]  # a group has no one axis
    strips = "".join(
        _strip(name, values[codes == code], style.NEGATIVE, scale)
        for code, name in enumerate(names)
    )
    return strips + _strip_axis(scale, "Contribution")


def _against_numbers(data: pd.Series, values: Array) -> str:
    x = numbers(data)
    finite = np.isfinite(x)
    across, up = _Scale(x[finite]), _Scale(np.r_[0, values])
    name, level = escape(str(data.name)), _GRID * (1 - up(0))
    zero = f'<path class="zero" d="M0 {level:.0f}H{_GRID}"/>'
    dots = _dots(across(x[finite]), 1 - up(values[finite]), style.NEGATIVE)
    levels = "".join(
        f'<span style="bottom:{y:.1%}">{text}</span>' for y, text in up.ticks().items()
    )
    note = ""
    if not finite.all():
        mean = wording.number(values[~finite].mean(), np.abs(values).max(), "+")
        kind = "missing" if np.isnan(x[~finite]).all() else "missing or infinite"
        note = f". Where it is {kind}: {mean} on average"
    return (
        f'<div class="scatter"><div class="levels" aria-hidden="true">{levels}</div>'
        f"{_svg(f'Contribution against {name}', zero + dots)}<div></div>"
        f"{_axis(across.ticks(data.dtype.kind))}</div>"
        f"<figcaption>Contribution (upwards) against {name}{note}</figcaption>"
    )


def _strip(name: str, values: Array, colours: Array | str, scale: _Scale) -> str:
    """A labelled line of dots whose thickness shows their density."""
    y = 0.5 + 0.4 * swarm(values, scale.high - scale.low)
    zero = f'<path class="zero" d="M{_GRID * scale(0):.0f} 0V{_GRID}"/>'
    low, high = (wording.number(end, np.abs(values).max()) for end in (values.min(), values.max()))
    drawing = _svg(f"Contributions from {low} to {high}", zero + _dots(scale(values), y, colours))
    return f'<div class="strip"><span>{escape(name)}</span>{drawing}</div>'


def _strip_axis(scale: _Scale, title: str) -> str:
    axis = f'{_axis(scale.ticks())}<p class="caption">{escape(title)}</p>'
    return f'<div class="strip"><span></span><div>{axis}</div></div>'


def _axis(ticks: dict[float, str]) -> str:
    step = 2 if len(ticks) > 3 and max(map(len, ticks.values())) > 6 else 1
    shown = list(ticks.items())[::step]
    labels = "".join(f'<span style="left:{x:.1%}">{text}</span>' for x, text in shown)
    return f'<div class="axis" aria-hidden="true">{labels}</div>'


def _svg(description: str, content: str) -> str:
    return (
        f'<svg viewBox="0 0 {_GRID} {_GRID}" preserveAspectRatio="none" role="img" '
        f'aria-label="{description}">{content}</svg>'
    )


def _dots(x: Array, y: Array, colours: Array | str) -> str:
    """Lines of no length with round ends: a few bytes each, and round when stretched."""
    places = np.nan_to_num(_GRID * np.c_[x, y]).round().astype(int)
    colours, paths = np.broadcast_to(colours, len(x)), []
    # In interleaved layers, or the last colour would cover the others.
    layers = 1 if len(set(colours)) == 1 else 6
    for layer in range(layers):
        own, shades = places[layer::layers], colours[layer::layers]
        for colour in np.random.default_rng(layer).permutation(np.unique(shades)):
            moves = "".join(f"M{a} {b}h0" for a, b in own[shades == colour].tolist())
            paths.append(f'<path stroke="{colour}" d="{moves}"/>')
    return "".join(paths)
