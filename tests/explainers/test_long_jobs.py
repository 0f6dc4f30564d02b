"""A job of hours is announced before it starts."""

from contextlib import suppress
from functools import partial
from itertools import count
from types import SimpleNamespace
from warnings import catch_warnings

import numpy as np
import pytest

from skshapley import AutoShapley, ExactShapley, KernelShapley, PermutationShapley
from skshapley.engines import games

X = np.random.default_rng(0).normal(size=(3000, 24))


class StartedError(Exception):
    pass


def warnings_before_the_work(make, background, rows, method="explain"):
    """The messages that come before the model has seen 5,000 rows of the job."""
    spent = []

    def model(X):
        spent.append(len(X))
        if is_fitted and sum(spent) > 5000:
            raise StartedError
        return X[:, 0] * X[:, 1]

    is_fitted = False
    explainer = make(model).fit(background)
    is_fitted = True
    spent.clear()
    with catch_warnings(record=True, action="always") as caught, suppress(StartedError):
        getattr(explainer, method)(rows)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize(
    "make, method",
    [
        (ExactShapley, "explain"),
        (ExactShapley, "transform"),
        (ExactShapley, "explain_interactions"),
        (partial(KernelShapley, budget=10**11), "explain"),
        (partial(PermutationShapley, budget=10**11), "explain"),
        (partial(AutoShapley, budget=10**11), "explain"),
    ],
)
def test_an_enumeration_of_many_hours_names_its_cost_and_the_way_out(make, method):
    (message,) = warnings_before_the_work(make, X, X[:1], method)
    assert "5.0e+10 model rows" in message
    assert "KernelShapley" in message


def test_all_rows_count_together():
    (message,) = warnings_before_the_work(ExactShapley, X[:100, :14], X[:, :14])
    assert "3,000 row(s) takes up to 4.9e+09" in message
    assert not warnings_before_the_work(ExactShapley, X[:100, :14], X[:2, :14])


def test_features_that_equal_the_background_do_not_count():
    few = X * (np.arange(24) < 3)
    assert not warnings_before_the_work(ExactShapley, few, few[:1])


@pytest.mark.parametrize("seconds, expected", [(0.002, []), (2.0, ["28 hours"])])
def test_a_smaller_job_is_long_only_with_a_slow_model(monkeypatch, seconds, expected):
    ticks = count(0, seconds)  # for each 2,048 model rows
    monkeypatch.setattr(games, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    messages = warnings_before_the_work(ExactShapley, X[:100, :20], X[:1, :20])
    assert [message.split("about ")[1][:8] for message in messages] == expected
