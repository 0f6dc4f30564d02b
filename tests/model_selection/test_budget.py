import pickle

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skshapley import ExactShapley, PermutationShapley, cheapest_within, model_rows_scorer

X = np.random.default_rng(0).normal(size=(20, 10))


def model(rows):
    return np.tanh(rows.sum(axis=1))


def own_score(explainer, rows):
    return explainer.score(rows)


def results(budgets, errors, **scores):
    table = {
        "params": [{"step__budget": b} for b in budgets],
        "mean_test_score": -np.square(errors),
    }
    return table | {f"mean_test_{name}": column for name, column in scores.items()}


def test_the_smallest_budget_wins_then_the_smallest_error_and_failures_never():
    table = results([900, 300, 300, 100, 10], [0.01, 0.1, 0.08, 0.2, np.nan])
    assert [cheapest_within(tol)(table) for tol in (0.05, 0.1, 0.5)] == [0, 2, 3]
    with pytest.warns(ConvergenceWarning, match="900.*0.01"):
        assert cheapest_within(0.001)(table) == 0


def test_measured_rows_take_the_place_of_the_budget():
    assert cheapest_within(1)(results([9, "auto"], [0.1, 0.2], model_rows=[-9, -5])) == 1
    assert cheapest_within(1, cost="rows")(results([5, 9], [0.1, 0.2], rows=[-5, -4])) == 1


@pytest.mark.parametrize(
    "rule, table, message",
    [
        (cheapest_within(1), results([9, "auto"], [0.1, 0.2]), "must be measured"),
        (cheapest_within(1), results([9], [np.nan]), "Every candidate failed"),
        (cheapest_within(1, cost="rows"), results([9], [0.1]), "not a scorer"),
        (cheapest_within(1, error="r2"), results([9], [0.1], r2=[0.9]), "positive"),
        (cheapest_within(1), {"mean_test_a": [-1], "mean_test_b": [-1]}, "Name the one"),
    ],
)
def test_searches_that_cannot_be_judged_are_refused(rule, table, message):
    with pytest.raises(ValueError, match=message):
        rule(table)


@pytest.mark.parametrize("tol", [-1, np.nan, "0.1", None, True])
def test_bad_tolerances_are_refused(tol):
    with pytest.raises(ValueError, match="tol"):
        cheapest_within(tol)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_the_chosen_budget_meets_the_tolerance_and_the_search_pickles():
    grid = {"budget": [5000, 2, 100, 1500], "antithetic": [True, False]}
    search = GridSearchCV(PermutationShapley(model, random_state=0), grid, cv=2)
    with pytest.warns(FitFailedWarning):
        search.set_params(refit=cheapest_within(0.04)).fit(X)
    assert search.best_params_["budget"] == 1500
    found = pickle.loads(pickle.dumps(search)).transform(X)
    assert np.sqrt(np.mean((found - ExactShapley(model).fit_transform(X)) ** 2)) < 0.04


def test_a_search_with_both_scorers_over_a_pipeline():
    pipe = Pipeline([("scale", StandardScaler()), ("explain", PermutationShapley(model))])
    scoring = {"error": own_score, "model_rows": model_rows_scorer}
    grid = {"explain__budget": [100, "auto", 10**6]}
    search = GridSearchCV(pipe, grid, scoring=scoring, refit=cheapest_within(0.001), cv=2).fit(X)
    assert search.best_params_ == {"explain__budget": "auto"}
    spent = -search.cv_results_["mean_test_model_rows"]
    assert spent[0] <= 100 < spent[1] == spent[2] == 1 + 1022 * 10
