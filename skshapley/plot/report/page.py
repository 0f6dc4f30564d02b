"""The words and layout of the page. Whatever comes from the user passes through ``escape``."""

from html import escape
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from skshapley.plot.report import charts
from skshapley.plot.report.rows import extreme_rows, rows_as_json
from skshapley.plot.report.terms import Terms
from skshapley.plot.view import Explained
from skshapley.utils import wording
from skshapley.utils.validation import check_count

_MOST_OUTPUTS = 30
_MOST_POINTS = 1500  # per chart; fewer with many outputs
_MOST_MEMBERS = 12  # of a group, and groups, that are spelled out


def write_report(
    explanation: Explained,
    path: str | PathLike[str] | None,
    title: str | None,
    name: str | None,
    unit: str | None,
    text: Any,
    max_rows: int | None,
) -> str | None:
    e = explanation.without_interactions()
    most = None if max_rows is None else check_count(max_rows, "max_rows")
    for parameter, given in [("title", title), ("name", name), ("unit", unit)]:
        if not isinstance(given, str | None):
            raise ValueError(f"{parameter} must be text; got {given!r}.")
    if (k := len(e.output_names or [None])) > _MOST_OUTPUTS:
        raise ValueError(
            f"A report holds up to {_MOST_OUTPUTS} outputs, and this explanation has {k}. Write "
            "one per output, with for_output(output).to_html()."
        )
    e[:0].top(1, None, text=text)  # checks the wording
    heading, body, script = "An explanation", "<p>There are no rows to show.</p>", ""
    if len(e):
        parts = [Terms(e, output, name, unit, text) for output in range(k)]
        rows, heading = extreme_rows(parts, most), _heading(parts)
        body = _introduction(e, parts[0]) + _choices(e) + _overview(parts)
        body += _finder(e, len(rows)) + _facts(e, parts)
        script = (
            f'<script type="application/json" id="rows">{rows_as_json(parts, rows)}</script>\n'
            f"<script>{_asset('report.js')}</script>"
        )
    heading = escape(heading if title is None else title)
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


def _heading(parts: list[Terms]) -> str:
    terms = parts[0]
    if terms.view.is_loss:
        return "What drives the model's errors" + (f" on {terms.name}" if terms.name else "")
    if len(parts) > 1:
        return f"What drives the {f'predicted {terms.name}' if terms.name else 'prediction'}"
    return f"What drives the {terms.subject}"


def _introduction(e: Explained, terms: Terms) -> str:
    total, opening = wording.total_name(e), ""
    if terms.view.is_loss:
        opening = (
            f"A row's <b>loss</b>, here its {escape(terms.subject)}, says how wrong the model was "
            "about it. <b>Lower is better</b>, so a feature that lowers the loss helped. "
        )
    closing = (
        f"Together they lead from the base value to the row's own {total}"
        if e._unattributed() is None
        else "With this method they need not add up, and what is left is called “not attributed”"
    )
    return f"""<p>{opening}Each row's {total} is compared with a starting point, the <b>base
value</b>: what to expect when nothing about the row is known. The difference is shared among the
features: a positive <b>contribution</b> raises the {total}, and a negative one lowers it.
{closing}. Contributions describe the model. They do not show what causes what in the world.</p>
<nav><a href="#finder">Find a row</a> <a href="#facts">About these numbers</a></nav>"""


def _choices(e: Explained) -> str:
    if e.output_names is None:
        return ""
    names = [escape(str(name)) for name in e.output_names]
    options = "".join(f'<option value="{name}">{name}</option>' for name in names)
    kind = "Time" if e.response == "survival" else "Class or output"
    return (
        f'<p class="choice"><label for="output">{kind}</label> '
        f'<select id="output" autocomplete="off">{options}</select></p>'
    )


def _overview(parts: list[Terms]) -> str:
    most = max(300, _MOST_POINTS // -(-len(parts) // 3))
    sections = (
        f"<div data-output{' hidden' * (k > 0)}>{_summaries(terms, most)}</div>"
        for k, terms in enumerate(parts)
    )
    return f'<div id="overview">{"".join(sections)}</div>'


def _summaries(terms: Terms, most_points: int) -> str:
    view, note, interval = terms.view, "", ""
    n_rows, total = len(view.values), view.total_name
    if n_rows > most_points:
        note = f" The dots are a sample of about {most_points:,} of the {n_rows:,} rows."
    meaning = "The average size of each feature's contribution, whether up or down."
    if view.is_loss:
        meaning = (
            "Each feature's average contribution. Blue features lower the loss, and so help the "
            "model. Orange ones raise it: on these rows they mislead the model."
        )
    if n_rows > 1:
        interval = (
            " The thin line is a 95% interval: how far the average could move with other rows like "
            f"these{', and with the error of sampling' * bool(view.margins.any())}. It takes the "
            "model as it is."
        )
    return f"""<p class="scale"><b>Scale:</b> {escape(terms.scale)}. {terms.note}
{escape(_range(terms))}</p>
<section>
<h2>Which features {"help or harm" if view.is_loss else "matter most"}</h2>
<p>{meaning}{interval}</p>
{charts.importance(terms)}
</section>
<section>
<h2>Which way they push</h2>
<p>Each dot is a row. To the right of the line the feature raised the {total}, and to the left it
lowered it. The colour is the feature's own value, or its category.{note}</p>
{charts.beeswarm(terms, most_points)}
</section>
<section>
<h2>How the main features act</h2>
<p>Each feature's contribution against its value; of many categories, the strongest. Where rows with
the same value get different contributions, other features change its effect.{note}</p>
<div class="effects">{charts.effects(terms, most_points)}</div>
</section>"""


def _range(terms: Terms) -> str:
    """Where the rows and the base value lie."""

    def extent(levels: Any) -> str:
        low, high = terms.plain(np.array([levels.min(), levels.max()]))
        return f"is {low}" if low == high else f"runs from {low} to {high}"

    base, end = map(extent, terms.levels)
    rows = wording.count(terms.levels.shape[1], "row")
    return f"Over the {rows} here, the {terms.subject} {end}. The base value {base}."


def _finder(e: Explained, n_embedded: int) -> str:
    limit, total = "", wording.total_name(e)
    if n_embedded < len(e):
        limit = (
            f'<p class="notice">This page holds {n_embedded:,} of the {len(e):,} rows: those with '
            f"the highest and the lowest {total}. The charts above describe all of them.</p>"
        )
    return f"""<section id="finder">
<h2>Find a row</h2>
{limit}<noscript><p class="notice">Finding a row needs JavaScript.</p></noscript>
<p>Choose a row to see its reasons below, or a heading to sort by it.</p>
<table id="list"><thead></thead><tbody></tbody></table>
<p id="paging"><button type="button" id="earlier">Up the list</button>
<button type="button" id="later">Down the list</button> <span id="page"></span></p>
</section>
<section id="row">
<h2>One row in detail</h2>
<form role="search">
<label for="search">Row label</label>
<input id="search" type="search" autocomplete="off" aria-describedby="status">
<span class="steps"><button type="button" id="previous">Previous</button>
<button type="button" id="next">Next</button></span>
<p id="status" role="status"></p>
<div id="matches"></div>
</form>
<div id="detail" hidden>
<h3 id="row-title"></h3>
<p id="row-summary"></p>
<div class="reasons">
<div><h4>What raised the {total}</h4><ol id="raising"></ol></div>
<div><h4>What lowered it</h4><ol id="lowering"></ol></div>
</div>
<h4>From the base value to the {total}</h4>
<table id="waterfall" class="bars"><tbody></tbody></table>
</div>
</section>"""


def _facts(e: Explained, parts: list[Terms]) -> str:
    terms = parts[0]
    total = f"loss ({wording.scale_of(e)})" if terms.view.is_loss else "prediction"
    subject = f"The model's {total} for {wording.count(len(e), 'row')}, "
    subject += f"shared among {wording.count(len(e.feature_names), 'feature')}"
    if e.omitted_features:
        subject += f" and {len(e.omitted_features):,} more that are shown as one"
    if e.output_names is not None:
        subject += f", for each of {wording.count(len(e.output_names), 'output')}"
    unit = "".join(terms.unit).strip()
    facts = {
        "Predicted": ", in ".join(filter(None, [terms.name or (unit and "An amount"), unit])),
        "Explained": subject,
        "Groups": _groups(terms),
        "Compared with": wording.sentence(e.background or "the background that the analyst chose"),
        "How exact": _exactness(e, terms),
        "Method": f"Each contribution is {_method(e)}",
    }
    listed = "".join(f"<dt>{a}</dt><dd>{escape(b)}.</dd>" for a, b in facts.items() if b)
    return f'<section id="facts"><h2>About these numbers</h2><dl>{listed}</dl></section>'


def _groups(terms: Terms) -> str:
    """The columns behind the most important features that have several."""

    def some(texts: list[str], joint: str) -> str:
        more = len(texts) - _MOST_MEMBERS
        return joint.join(texts[:_MOST_MEMBERS]) + f" and {more:,} more" * (more > 0)

    view, groups = terms.view, terms.view.explanation.feature_columns
    order = np.argsort(-np.abs(view.values).mean(axis=(0, 2))) if groups else ()
    members = {j: list(view.members(j)) for j in order if groups and len(groups[j]) > 1}
    return some(
        [f"“{terms.names[j]}” stands for {some(m, ', ')}" for j, m in members.items()], "; "
    )


def _method(e: Explained) -> str:
    if e.quantity in ("Shapley", "loss"):
        return (
            f"a Shapley value: how much knowing the feature changes the {wording.total_name(e)}, "
            "averaged over every order in which the features could become known"
        )
    return f"the feature's {wording.value_name(e)}"


def _exactness(e: Explained, terms: Terms) -> str:
    if e.std_errors is None or not np.isfinite(e.std_errors).all():
        return "The contributions are estimates, and the size of their error is unknown"
    if not e.std_errors.any():
        return "Exact: the contributions have no sampling error"
    margins = wording.Z_95 * e.std_errors[e.std_errors > 0]
    typical, most = (terms.amount(x, 10 * x) for x in (np.median(margins), margins.max()))
    return (
        "Estimated by sampling. The 95% margin of a contribution, which follows the sign ±, is "
        f"typically ±{typical}, and at most ±{most}"
    )
