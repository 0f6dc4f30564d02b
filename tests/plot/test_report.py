"""What the report's file says and holds."""

import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from skshapley import AutoShapley, ExactShapley, Explanation, cross_val_explain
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


def test_a_page_that_cannot_hold_all_rows_holds_the_extremes_of_each_output():
    data = numbers(200).assign(who=[f"person {i}." for i in range(200)])
    explanation = made_up(data.set_axis([f"id{i}." for i in range(200)]), outputs=["u", "v"])
    page = explanation.to_html(max_rows=12)
    labels = embedded(page)["labels"]
    extremes = explanation.index[
        explanation.predictions.argsort(axis=0)[[0, 1, 2, -3, -2, -1]].ravel()
    ]
    assert "holds 12 of the 200 rows" in page and len(labels) == 12 and set(extremes) <= set(labels)
    # Nothing names a row that cannot be looked up.
    assert {f"id{i}." for i in re.findall(r"(?:id|person )(\d+)\.", page)} == set(labels)
    assert "This page holds" not in explanation.to_html(max_rows=None)
    assert "no rows" in explanation[:0].to_html()


def test_steps_and_reasons_are_those_of_top():
    explanation = made_up(numbers(names="abcdefghijklmn"))
    text = {name: f"{name} is {{data:.1f}}" for name in explanation.feature_names}
    data = embedded(explanation.to_html(text=text))
    for most, sign, signs in [(10, None, (1, -1)), (4, "positive", (1,)), (4, "negative", (-1,))]:
        top = explanation.top(most, sign, text=text)
        rows = ([s for s in row if np.sign(s[1]) in signs] for row in data["outputs"][0]["steps"])
        steps = [step for row in rows for step in row[:most]]
        assert [data["texts"][step[0]] for step in steps] == list(top["reason"])
        assert_allclose([step[1] for step in steps], top["value"], rtol=1e-5)


def test_the_charts_use_the_users_wording():
    text = {"a": "Past arrears: {data}", "b": "Income of ${data:,.0f}", "c": "Low", "d": "Low"}
    charts = made_up(numbers(names="abcde")).to_html(text=text).split("<script")[0]
    for name in ["Past arrears", "Income of $…", "Low (c)", "Low (d)", "e"]:
        assert all(f">{name}</{tag}>" in charts for tag in ("th", "span", "h3"))


def test_the_strongest_categories_are_shown_in_order():
    towns = [f"t{j}" for j in range(30)] * 5 + ["zenith", "abyss"] * 2
    explanation = made_up(pd.DataFrame({"town": towns}))
    explanation.values[-4:, 0] = [900, -500] * 2
    names = re.findall(r"<span>([^<]+) <small>", explanation.to_html())
    assert [names[0], *names[-2:]] == ["zenith", "abyss", "23 others"]


def test_years_amounts_and_codes_are_written_as_people_do():
    data = pd.DataFrame({"built": range(1950, 2010, 5), "lot": 31770.0, "zipcode": 98103})
    page = (1e5 * made_up(data)).to_html()
    assert {"built = 1950", "lot = 31,770", "zipcode = 98103"} <= set(embedded(page)["texts"])
    assert ">2000<" in page and "2,000<" not in page and "M</span>" in page


def test_groups_are_spelled_out():
    X = pd.DataFrame({"year": 2013, "month": [11, 2], "day": 8} | {f"is_{k}": 0 for k in "abcde"})
    groups = {"date": ["year", "month", "day"], "kind": list(X.columns[3:])}
    X.loc[0, "is_d"] = 1
    page = ExactShapley(lambda X: X.month, feature_groups=groups).fit(X).explain(X).to_html()
    spelled = {"date: year = 2013, month = 11, day = 8", "kind: is_d = 1, others 0", "kind: all 0"}
    assert spelled <= set(embedded(page)["texts"]) and "stands for year, month, day" in page


def test_the_page_says_what_is_predicted():
    X = numbers(30)
    price, churn = X.a.rename("price"), (X.a > 0).map({True: "yes", False: "no"}).rename("churn")
    explainer = pickle.loads(pickle.dumps(AutoShapley(Ridge()).fit(X, price)))
    for e in (explainer.explain(X), cross_val_explain(AutoShapley(Ridge()), X, price.to_frame())):
        assert "<h1>What drives the predicted price</h1>" in e[:5].to_html()
    page = e.to_html(name="rent", unit="€")
    assert "predicted rent" in page and re.search(r">€0\.\d+</td>", page)
    e = AutoShapley(LogisticRegression()).fit(X, churn).explain(X)
    assert "<h1>What drives the probability of churn = yes</h1>" in e.to_html()
    assert explainer.fit(X, price.to_numpy()).explain(X).target_name is None
    with pytest.raises(ValueError, match="unit must be text"):
        e.to_html(unit=100)


@pytest.mark.parametrize(
    "unit, link, subject",
    [
        ("log hazard ratio", "log", "hazard ratio"),
        ("index", "log", "prediction"),
        ("index", "logit", "probability"),
    ],
)
def test_numbers_behind_a_link_do_not_go_by_the_name_of_the_scale(unit, link, subject):
    output = embedded(replace(made_up(numbers()), unit=unit, link=link).to_html())["outputs"][0]
    assert (output["subject"], output["scale"]) == (subject, unit)


def test_importance_has_the_interval_of_the_summary():
    explanation = made_up(numbers(40), error=0.5)
    page, ends = explanation.to_html(), explanation.summary()[["low", "high"]].to_numpy()
    marks = np.array(re.findall(r'"margin" style="left:(.*?)%;width:(.*?)%', page), dtype=float)
    assert_allclose(marks.cumsum(axis=1), 100 * ends / ends.max(), atol=0.02)
    assert "other rows like these, and with the error of sampling" in page


def test_a_model_may_name_its_target():
    X = numbers(9)
    model = pytest.importorskip("statsmodels.formula.api").ols("c ~ a + b", X).fit()
    assert ExactShapley(model.predict).fit(X[["a", "b"]]).explain(X).target_name == "c"


@pytest.mark.parametrize("n_classes, target", [(2, None), (2, "p"), (3, None)])
def test_a_loss_keeps_what_it_compares(n_classes, target):
    X, y = numbers(30), pd.Series(list("pqr"[:n_classes]) * (30 // n_classes), name="kind")
    model = LogisticRegression().fit(X, y)
    whole = AutoShapley(model, target=target).fit(X).explain_loss(X, y)
    loss = Explanation.concat([whole[:9], whole[9:]])
    assert list(loss.y_true) == list(y) and list(loss.y_pred) == list(model.predict(X))
    assert_allclose(-np.log(loss.y_proba), loss.predictions)
    assert loss.target_name == "kind" and (whole - whole).y_pred is None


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
