"""The report as a reader meets it, in headless Chromium."""

import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from skshapley import ExactShapley
from tests.plot.made_up import made_up, numbers

playwright = pytest.importorskip("playwright.sync_api")
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), ""
)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on PATH")

MARKUP = '</script><!--<b class="theirs">"a" & $b$</b>'


@pytest.fixture(scope="module")
def browser():
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where the sandbox cannot start
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER, chromium_sandbox=not is_root)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report offline, and afterwards checks that it had no error and fetched nothing."""
    context, errors, requests = browser.new_context(offline=True), [], []
    page, path = context.new_page(), tmp_path / "report.html"
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(explanation, **options):
        explanation.to_html(path, **options)
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert not errors and {url.split("#")[0] for url in requests} == {path.as_uri()}


def applicants(**options):
    names = [f"a_rather_long_feature_name_{j}" for j in range(13)]
    return made_up(numbers(30, names).rename(index=lambda i: f"A-{29 - i}"), **options)


def waterfall(page):
    cells = page.locator("#waterfall .number").all_text_contents()
    return [float(re.sub("[,$%]", "", cell.split()[0]).replace("−", "-")) for cell in cells]


def test_a_row_is_found_from_the_keyboard(visit):
    explanation = applicants()
    page = visit(explanation)
    for _ in range(17):  # two links, three headings, ten rows and the button for more
        page.keyboard.press("Tab")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("a-2\n")  # which ten earlier labels contain
    assert page.inner_text("#row-title") == "Row A-2"
    row = explanation["A-2", :]
    base, *steps, others, end = waterfall(page)
    assert_allclose(steps, row.top(10)["value"], atol=0.5)
    assert_allclose([base, end], [5, row.predictions[0]], atol=0.5)
    assert others == pytest.approx(row.top(13)["value"][10:].sum(), abs=0.5)
    assert page.inner_text("#raising").startswith(row.top(1, "positive")["feature"][0])

    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#row-title") == "Row A-1"
    page.fill("#search", "nobody")
    assert "No row" in page.inner_text("#status") and page.is_hidden("#detail")


def test_choosing_an_output_changes_the_charts_and_the_row(visit):
    explanation = applicants(outputs=["good", "bad"], error=0.5)
    page = visit(explanation)
    page.select_option("#output", "bad")
    shown = page.inner_text("main")
    assert "log-odds of bad" in shown and "of good" not in shown
    assert waterfall(page)[-1] == pytest.approx(explanation.predictions[0, 1], abs=0.5)
    assert page.locator("#waterfall .margin").count() == 10


def test_names_and_data_stay_text(visit):
    data = numbers(8, [MARKUP, "b"]).assign(b=MARKUP).set_axis([MARKUP] * 8)
    explanation = made_up(data, outputs=[MARKUP, "other"]).rescale(1, unit=MARKUP)
    explanation.background = MARKUP
    page = visit(explanation, title=MARKUP, text={"b": "<i class='theirs'>{data}</i>"})
    page.fill("#search", "<b")
    assert page.locator(".theirs").count() == 0
    assert page.title() == MARKUP and page.inner_text("#row-title") == f"Row {MARKUP}"
    assert f"<i class='theirs'>{MARKUP}</i>" in page.inner_text("#waterfall")


def test_the_page_fits_a_phone_and_paper(visit):
    page = visit(applicants(error=0.5))
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.locator("svg").first.bounding_box()["width"] > 250
    page.emulate_media(media="print")
    assert page.is_hidden("#search") and page.is_visible("#waterfall")
    assert page.locator("#waterfall .up").first.bounding_box()["height"] > 0


@pytest.mark.parametrize("width", [320, 700, 1200])
def test_each_amount_stands_on_the_line_of_its_reason(visit, width):
    names = [f"Above ground living area {'x ' * j}" for j in range(20)]
    page = visit(1e4 * made_up(numbers(12, names)))
    page.set_viewport_size({"width": width, "height": 800})
    for _ in range(12):
        assert page.eval_on_selector_all(
            ".reasons li:has(b)",
            """items => items.length && items.every((item) => {
                const [name, amount] = [...item.children].map((e) => e.getBoundingClientRect());
                return Math.abs(amount.top - name.top) < 2 && amount.left >= name.right
                    && amount.bottom <= item.getBoundingClientRect().bottom;
            })""",
        )
        page.dispatch_event("#next", "click")


def test_only_the_label_itself_shows_a_row(visit):
    explanation = made_up(numbers(4).set_axis([1006, 2100, 7, 7]))
    page = visit(explanation)
    page.fill("#search", "100")
    assert page.is_hidden("#detail") and "No row" in page.inner_text("#status")
    assert page.locator("#matches button").all_inner_texts() == ["1006", "2100"]
    page.click("#matches button:has-text('2100')")
    assert page.inner_text("#row-title") == "Row 2100"
    page.fill("#search", "7")
    assert "of the 2 rows" in page.inner_text("#status")
    page.click("#matches button >> nth=1")
    page.reload()
    assert waterfall(page)[-1] == pytest.approx(explanation.predictions[3], abs=0.06)


@pytest.mark.parametrize("way", ["back", "reload", "link"])
def test_the_row_and_the_class_survive(visit, way):
    explanation = applicants(outputs=["good", "bad"])
    page = visit(explanation)
    page.select_option("#output", "bad")
    page.fill("#search", "A-20")
    page.click("nav a >> nth=0")
    address = page.url
    if way != "reload":
        page.goto("about:blank")
    {"back": page.go_back, "reload": page.reload, "link": lambda: page.goto(address)}[way]()
    assert page.input_value("#output") == "bad" and page.input_value("#search") == "A-20"
    assert "of good" not in page.inner_text("main")
    assert waterfall(page)[-1] == pytest.approx(explanation.predictions[9, 1], abs=0.5)


def listed(page, column):
    return page.locator(f"#list td:nth-child({column})").all_inner_texts()


def test_the_list_finds_the_highest_and_the_lowest_rows(visit):
    explanation = applicants()
    page = visit(explanation, max_rows=24)
    ranking = list(explanation.index[np.argsort(-explanation.predictions)])
    assert listed(page, 1) == ranking[:10]
    page.click("#list tbody button >> nth=1")
    page.click("#next")
    assert page.inner_text("#row-title") == f"Row {ranking[2]}"
    assert "number 3 of 30" in page.inner_text("#row-summary")
    page.click("#later")
    assert listed(page, 1) == ranking[10:12] + ranking[18:26]
    page.click("#list th[aria-sort] button")
    assert listed(page, 1) == ranking[::-1][:10]


@pytest.mark.parametrize("link", ["identity", "logit", "softmax"])
def test_probabilities_are_percentages(visit, link):
    e = made_up(numbers(9), outputs=["u", "v"]).rescale(1 / 200, 0.5)
    unit = {"identity": "probability", "logit": "log-odds", "softmax": "score"}[link]
    page = visit(replace(e, unit=unit, link=link))
    shares = {"logit": expit(e.predictions), "softmax": softmax(e.predictions, axis=1)}
    shares = np.sort(shares.get(link, e.predictions)[:, 0])[::-1]
    assert listed(page, 2) == [f"{share:.1%}" for share in shares]
    assert "Probability of u" in page.inner_text("#list thead")
    factor = 100 if link == "identity" else 1
    assert waterfall(page)[-1] == pytest.approx(factor * e.predictions[0, 0], rel=0.002)


def test_reasons_that_round_to_zero_are_left_out_and_rough_ones_say_so(visit):
    explanation = made_up(numbers(1), error=0.0)
    explanation.values[0], explanation.std_errors[0, 1] = [20, -0.5, 1e-4], 0.4
    explanation.predictions[0] = 24.5001
    page = visit(explanation)
    assert page.locator("#raising li").count() == 1 and waterfall(page) == [5, 20, -0.5, 24.5]
    assert "other way" in page.inner_text("#lowering")
    assert "other way" not in page.inner_text("#raising")


def test_a_report_of_losses_leads_to_the_largest_errors(visit):
    X = pd.DataFrame({"area": [90.0, 150, 210], "rooms": [2, 5, 3]}, ["flat", "house", "villa"])
    explainer = ExactShapley(lambda X: 2000 * X.area).fit(X)
    prices = pd.Series([181_000, 250_000, 400_000], X.index, name="price")
    page = visit(explainer.explain_loss(X, prices, loss="squared_error"), unit="$")
    page.set_viewport_size({"width": 320, "height": 640})
    assert "Lower is better" in page.inner_text("main") and page.evaluate(FAULTS) == []
    assert listed(page, 1) == ["house", "villa", "flat"]
    page.click("#list tbody button")
    assert "True: $250,000. Predicted: $300,000." in page.inner_text("#row-summary")
    page.click("#list th:has-text('True') button")
    assert listed(page, 3) == ["$400,000", "$250,000", "$181,000"]


def test_the_choice_of_output_covers_no_heading(visit):
    page = visit(applicants(outputs=["good", "a class with a very long name " * 3]))
    page.set_viewport_size({"width": 320, "height": 500})
    for button, heading in [("nav a", "#finder h2"), ("#list tbody button", "#row h2")]:
        page.locator(button).first.click()
        bar, box = (page.locator(part).bounding_box() for part in (".choice", heading))
        assert bar["y"] + bar["height"] <= box["y"] < 200


# The boxes of every number and word, since one that breaks or leaves its element has no other sign.
FAULTS = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const [boxes, faults] = [[], []];
    while (walker.nextNode()) {
        const node = walker.currentNode;
        for (const { 0: word, index } of node.data.matchAll(/[−+$]*\\d[\\d,.]*\\d|[^\\s\\d]+/g)) {
            const range = new Range();
            range.setStart(node, index);
            range.setEnd(node, index + word.length);
            const parts = [...range.getClientRects()];
            if (/\\d/.test(word) && parts.length > 1) faults.push(`${word} breaks`);
            boxes.push(...parts.map((box) => [word, box, node]));
        }
    }
    boxes.forEach(([word, a, node], i) => {
        if (a.left < 0 || a.right > innerWidth) faults.push(`${word} is off the page`);
        for (const [other, b, itsNode] of boxes.slice(0, i)) {
            const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
            const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
            if (node !== itsNode && across > 1 && down > 4) faults.push(`${word} covers ${other}`);
        }
    });
    return faults;
}"""


@pytest.mark.parametrize("size", [1e-7, 1, 1e4, 1e9])
def test_no_text_breaks_overlaps_or_leaves_the_page(visit, size):
    data = numbers(60, [f"Total_Basement_Area_In_Square_Feet_{k}" for k in "abcdefghijk"]).assign(
        lot=np.geomspace(1e3, 2e7, 60),
        latitude=np.linspace(42.0001, 42.0009, 60),
        sold=pd.date_range("2006-01-01", periods=60, freq="45D"),
        seen=pd.date_range("2006-01-01", periods=60, freq="h"),
        zoning=[f"Floating_Village_Residential_Zone_{k}" for k in "abcdefghijkl"] * 5,
    )
    page = visit(size * made_up(data.set_axis(data.seen), error=0.5))
    for width in (320, 660, 820, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FAULTS) == [], width
