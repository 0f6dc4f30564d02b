"""The words and layout of the page. Whatever comes from the user passes through ``escape``."""

from html import escape
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from skshapley.plot.report import charts
from skshapley.plot.report.rows import rows_as_json
from skshapley.plot.view import Explained, View
from skshapley.utils import wording
from skshapley.utils.validation import check_count
from skshapley.utils.wording import Z_95

_MOST_OUTPUTS = 30
_MOST_POINTS = 1500  # per chart; fewer with many outputs
_LINKS = {
    "logit": "Log-odds of 0 mean a chance of one in two, and every +0.69 doubles the odds.",
    "log": "On this scale every +0.69 doubles the prediction, and +0.1 adds about 10 %.",
    "softmax": "A class whose score gains on the others becomes more likely.",
}


def write_report(
    explanation: Explained,
    path: str | PathLike[str] | None,
    title: str | None,
    text: Any,
    max_rows: int | None,
) -> str | None:
    e = explanation.without_interactions()
    n_embedded = len(e) if max_rows is None else min(len(e), check_count(max_rows, "max_rows"))
    if len(e.output_names or ()) > _MOST_OUTPUTS:
        raise ValueError(
            f"A report holds up to {_MOST_OUTPUTS} outputs, and this explanation has "
            f"{len(e.output_names or ())}. Write one per output, with for_output(output).to_html()."
        )
    heading = escape(f"What drives the model's {wording.total_name(e)}" if title is None else title)
    parts = [e] if e.output_names is None else [e.for_output(name) for name in e.output_names]
    body, script = _introduction(e), ""
    if len(e):
        body += _output_choice(e) + _overview(parts) + _finder(e, n_embedded)
        script = (
            f'<script type="application/json" id="rows">{rows_as_json(parts, n_embedded, text)}'
            f"</script>\n<script>{_asset('report.js')}</script>"
        )
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{heading}</title>
<style>{_asset("report.css")}</style>
</head>
<body>
<main>
<h1>{heading}</h1>
{body}
</main>
{script}
</body>
</html>
"""
    if path is None:
        return page
    Path(path).write_text(page, encoding="utf-8", errors="replace")
    return None


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _introduction(e: Explained) -> str:
    total = wording.total_name(e)
    subject = f"The model's {total} for {wording.count(len(e), 'row')}, "
    subject += f"shared among {wording.count(len(e.feature_names), 'feature')}"
    if e.output_names is not None:
        subject += f", for each of {wording.count(len(e.output_names), 'output')}"
    if e.omitted_features:
        subject += f" and {len(e.omitted_features):,} more that are shown as one"
    facts = {
        "Explained": f"{subject}.",
        "Scale": f"{wording.sentence(wording.scale_of(e))}. {_LINKS.get(e.link or '', '')}",
        "Compared with": _background(e),
        "How exact": _exactness(e),
        "Method": f"Each contribution is {_method(e)}.",
    }
    listed = "".join(f"<dt>{name}</dt><dd>{escape(fact)}</dd>" for name, fact in facts.items())
    closing = (
        "Together they lead from the base value to the row's own " + total
        if e._unattributed() is None
        else "With this method they need not add up, and what is left is called “not attributed”"
    )
    links = '<nav><a href="#overview">Overview</a> <a href="#finder">Look up a row</a></nav>'
    return f"""<p>Each row's {total} is compared with a starting point, the <b>base value</b>:
what to expect when nothing about the row is known. The difference is shared among the features:
a positive <b>contribution</b> raises the {total}, and a negative one lowers it.
{closing}. Contributions describe the model. They do not show what causes what in the world.</p>
<dl>{listed}</dl>
{links if len(e) else "<p>There are no rows to show.</p>"}"""


def _method(e: Explained) -> str:
    if e.quantity in ("Shapley", "loss"):
        return (
            f"a Shapley value: how much knowing the feature changes the {wording.total_name(e)}, "
            "averaged over every order in which the features could become known"
        )
    return f"the feature's {wording.value_name(e)}"


def _background(e: Explained) -> str:
    source = wording.sentence(e.background or "the rows that the analyst chose as the background")
    if not len(e) or e.output_names is not None:
        return f"{source}."
    largest = np.abs(e.values).max()
    low, high = (wording.number(end, largest) for end in (e.base_values.min(), e.base_values.max()))
    level = f"is {low}" if low == high else f"differs by row, from {low} to {high}"
    return f"{source}. The base value {level}."


def _exactness(e: Explained) -> str:
    if e.std_errors is None:
        return "The contributions are estimates, and the size of their error is unknown."
    if not e.std_errors.any():
        return "Exact: the contributions have no sampling error."
    margins = Z_95 * e.std_errors
    typical = np.median(margins[margins > 0])
    return (
        f"Estimated by sampling. The 95 % margin of a contribution (±{Z_95} standard errors) is "
        f"typically ±{wording.number(typical, typical / 0.1)}, and at most "
        f"±{wording.number(margins.max(), margins.max() / 0.1)}."
    )


def _output_choice(e: Explained) -> str:
    if e.output_names is None:
        return ""
    options = "".join(f"<option>{escape(str(name))}</option>" for name in e.output_names)
    return (
        '<p class="choice"><label for="output">Class or output</label> '
        f'<select id="output" autocomplete="off">{options}</select></p>'
    )


def _overview(parts: list[Explained]) -> str:
    most = max(300, _MOST_POINTS // -(-len(parts) // 3))
    sections = (
        f"<div data-output{' hidden' * (k > 0)}>{_summaries(View(part), most)}</div>"
        for k, part in enumerate(parts)
    )
    return f'<div id="overview">{"".join(sections)}</div>'


def _summaries(view: View, most_points: int) -> str:
    e, total = view.explanation, view.total_name
    scale, note = escape(wording.scale_of(e)), ""
    if len(e) > most_points:
        note = f" The dots are a sample of {most_points:,} of the {len(e):,} rows."
    meaning = "The average size of each feature's contribution, whether up or down"
    if e.quantity == "loss":
        meaning = "Each feature's average contribution, which is negative if it lowers the loss"
    return f"""<section>
<h2>Which features matter most</h2>
<p>{meaning}. Scale: {scale}.</p>
{charts.importance(view)}
</section>
<section>
<h2>Which way they push</h2>
<p>Each dot is a row. To the right of the line the feature raised the {total}, and to the left it
lowered it. The colour is the feature's own value.{note}</p>
{charts.beeswarm(view, most_points)}
</section>
<section>
<h2>How the main features act</h2>
<p>Each feature's contribution against its value. Where rows with the same value get different
contributions, other features change its effect.{note}</p>
<div class="effects">{charts.effects(view, most_points)}</div>
</section>"""


def _finder(e: Explained, n_embedded: int) -> str:
    limit, total = "", wording.total_name(e)
    if n_embedded < len(e):
        limit = (
            f'<p class="notice">Only the first {n_embedded:,} of the {len(e):,} rows can be looked '
            "up here. The charts above describe all of them.</p>"
        )
    return f"""<section id="finder">
<h2>One row in detail</h2>
{limit}<noscript><p class="notice">Looking up a row needs JavaScript.</p></noscript>
<form role="search">
<label for="search">Row label</label>
<input id="search" type="search" autocomplete="off" aria-describedby="status">
<button type="button" id="previous">Previous</button>
<button type="button" id="next">Next</button>
<p id="status" role="status"></p>
<div id="matches"></div>
</form>
<div id="detail">
<h3 id="row-title"></h3>
<p id="row-summary"></p>
<div class="reasons">
<div><h4>What raised the {total}</h4><ol id="raising"></ol></div>
<div><h4>What lowered it</h4><ol id="lowering"></ol></div>
</div>
<table id="waterfall"><caption>From the base value to the {total}</caption><tbody></tbody></table>
</div>
</section>"""
