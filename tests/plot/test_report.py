"""What the report's file says and holds."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skshapley import ExactShapley
from tests.plot.made_up import ODD, made_up, numbers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def embedded(page):
    return json.loads(re.search(r'id="rows">(.*?)</script>', page)[1])


def test_the_page_says_what_it_shows(tmp_path):
    explanation = replace(made_up(numbers()), unit="€ a year", background="the mean over 9 rows")
    explanation.to_html(tmp_path / "report.html", title="Prices & rents")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for words in ["Prices &amp; rents", "12 rows", "€ a year", "The mean over 9 rows", "Exact:"]:
        assert words in page
    assert not re.search(r"https?:|src=|url\(|@import", page)
    assert f"{explanation.importance()['c']:.1f}</td>" in page
    assert "at most ±0.98" in made_up(numbers(), error=0.5).to_html()
    assert "error is unknown" in made_up(numbers(), error=None).to_html()


def test_the_limit_on_rows_is_stated_where_it_applies():
    explanation = made_up(numbers(5001, "a"))
    page = explanation.to_html()
    assert "first 5,000 of the 5,001 rows" in page and len(embedded(page)["labels"]) == 5000
    assert "Only the first" not in explanation[:20].to_html(max_rows=20)
    assert "no rows" in explanation[:0].to_html()


def test_reasons_are_those_of_top():
    explanation = made_up(numbers(names="abcdefghijklmn"))
    text = {name: f"{name} is {{data:.1f}}" for name in explanation.feature_names}
    data = embedded(explanation.to_html(text=text))
    for side, sign in [("raising", "positive"), ("lowering", "negative")]:
        top = explanation.top(4, sign, text=text)
        reasons = [reason for row in data["outputs"][0][side] for reason in row]
        assert [data["texts"][reason[0]] for reason in reasons] == list(top["reason"])
        assert_allclose([reason[1] for reason in reasons], top["value"], rtol=1e-5)


def grouped_interactions():
    X = numbers(14)
    explainer = ExactShapley(lambda X: X.a * X.c, feature_groups={"ab": ["a", "b"]})
    return explainer.fit(X).explain_interactions(X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: made_up(ODD),
        lambda: made_up(ODD[:1], outputs=["no", "yes", 3], error=None),
        lambda: made_up(ODD[["day", "wait", "ratio"]].iloc[[0, 1, 2, 3] * 3])["day"],
        lambda: made_up(pd.DataFrame({"day": pd.date_range("2020", periods=9, tz="UTC")})),
        lambda: 0 * made_up(sparse.csr_array(np.eye(3))),
        lambda: replace(made_up(numbers()), quantity="loss", base_values=np.arange(12.0)),
        grouped_interactions,
    ],
)
def test_every_kind_of_explanation_has_a_page(make):
    explanation = make()
    page = explanation.to_html()
    outputs = embedded(page)["outputs"]
    ends = np.transpose([output["end"] for output in outputs])
    assert_allclose(ends.ravel(), explanation.predictions.ravel())
    assert not re.search(r"\bnan\b|\binf\b%", page.split("<script")[0])


def test_too_many_outputs_are_refused_before_writing(tmp_path):
    with pytest.raises(ValueError, match="for_output"):
        made_up(numbers(), outputs=list(range(31))).to_html(tmp_path / "report.html")
    assert not list(tmp_path.iterdir())
