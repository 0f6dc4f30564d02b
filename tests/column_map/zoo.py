"""Small fitted pipelines as practitioners write them, and a brute-force oracle.

``CASES[name]()`` fits one pipeline on a seeded table of loans. ``brute_force(case)`` gives its
exact interventional Shapley values on the *input* columns, from the predictions of the whole
pipeline alone. ``case.expect`` says what an exact explainer owes:

``"exact"``   Values equal to ``brute_force(case)``.
``"mixes"``   Some column of the model reads several inputs; ``case.mixed`` lists the largest such
              sets. A refusal (in ``fit`` or in ``explain``) or ``brute_force(case)``, never other
              numbers. With ``feature_groups=mixed_groups(case)``, ``brute_force`` of those groups.
``"refuse"``  A row's output depends on its batch or on chance, so there is no game. A refusal.

The prefix of a name tells which library it needs: ``sk``, ``own`` and ``trap`` (scikit-learn),
``ce`` (category_encoders), ``fe`` (feature-engine), ``skrub``, ``optb`` (optbinning), ``imb``
(imbalanced-learn), ``pl`` (polars), ``flaml`` (with LightGBM) and ``cb`` (CatBoost). A name that
ends in ``xgb`` or ``lgb`` also needs XGBoost or LightGBM. Each is imported only when one of its
cases is built.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import RFE
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import check_array

Array = NDArray[Any]
Frame = Any  # pandas or polars
Predict = Callable[[Frame], Array]


@dataclass(frozen=True)
class Case:
    """A fitted pipeline, the data to explain it on, and the output to explain."""

    model: Any
    background: Frame
    rows: Frame
    raw: Predict  # a binary classifier has no output axis, and gives its second class
    note: str
    expect: str = "exact"
    mixed: list[set[str]] = field(default_factory=list)
    linear: bool = False  # for LinearShapley; the others are for InterventionalTreeShapley


CASES: dict[str, Callable[[], Case]] = {}


# Oracle


def mixed_groups(case: Case) -> dict[str, list[str]]:
    """The smallest groups that keep every mixed set within one player."""
    merged: list[set[str]] = []
    for columns in case.mixed:
        touched = [group for group in merged if group & columns]
        merged = [group for group in merged if group not in touched] + [columns.union(*touched)]
    return {"+".join(sorted(group)): sorted(group) for group in merged}


def hybrid_rows(case: Case, player_of: Sequence[int]) -> Frame:
    """Mix each row with each background row under each coalition.

    The order is (row, coalition, background row). Bit ``p`` of the coalition number says that the
    columns of player ``p`` come from the explained row.
    """
    n, m = len(case.rows), len(case.background)
    row, coalition, other = np.indices((n, 2 ** (max(player_of) + 1), m)).reshape(3, -1, 1)
    # Per cell, a position in the rows stacked on top of the background.
    source = np.where((coalition >> np.asarray(player_of)) & 1, row, n + other)
    if isinstance(case.rows, pd.DataFrame):
        both = pd.concat([case.rows, case.background])
        cells = (both[name].iloc[source[:, j]] for j, name in enumerate(both.columns))
        return pd.concat([column.reset_index(drop=True) for column in cells], axis=1)
    both = case.rows.vstack(case.background)
    return type(both)([both[name].gather(source[:, j]) for j, name in enumerate(both.columns)])


def brute_force(
    case: Case, groups: Mapping[str, Sequence[str]] | None = None
) -> tuple[Array, Array]:
    """Return ``(values, base)``, shaped ``(n, d), ()`` or ``(n, d, k), (k,)``.

    A group is one player, and takes the place of its first column in the table.
    """
    group_of = {column: name for name, columns in (groups or {}).items() for column in columns}
    owners = [group_of.get(column, column) for column in case.rows.columns]
    players = list(dict.fromkeys(owners))
    n, d, m = len(case.rows), len(players), len(case.background)
    hybrids = hybrid_rows(case, [players.index(owner) for owner in owners])
    output = np.asarray(case.raw(hybrids), dtype=np.float64)
    worth = output.reshape(n, 2**d, m, *output.shape[1:]).mean(axis=2)

    values = np.zeros((n, d, *output.shape[1:]))
    for coalition in range(2**d - 1):
        weight = 1 / (d * comb(d - 1, coalition.bit_count()))
        for j in range(d):
            if not coalition >> j & 1:
                values[:, j] += weight * (worth[:, coalition | 1 << j] - worth[:, coalition])
    return values, np.asarray(worth[0, 0])


# Data

N_TRAIN, N_ROWS, N_BACKGROUND = 800, 3, 30
NUMBERS = ["income", "debt", "utilization", "age"]
WORDS = ["purpose", "region"]
PURPOSES = {
    "car": 0.34,
    "home": 0.26,
    "cards": 0.22,
    "medical": 0.15,
    "boat": 0.02,
    "wedding": 0.01,
}
REGIONS = {"north": 0.33, "south": 0.3, "east": 0.2, "west": 0.145, "isles": 0.015, "abroad": 0.01}


@dataclass(frozen=True)
class Loans:
    """A training table, three rows to explain, and one target of each kind."""

    X: pd.DataFrame
    rows: pd.DataFrame
    loss: Array  # a real number
    default: Array  # 0 or 1, with a quarter of ones
    grade: Array  # three labels

    def case(self, model: Any, raw: Predict, note: str, **fields: Any) -> Case:
        return Case(model, self.X.iloc[:N_BACKGROUND].copy(), self.rows, raw, note, **fields)


def loans(*, dates: bool = False, seed: int = 0) -> Loans:
    """Gaps in two numbers and in ``purpose``, rare levels, a boolean and perhaps a date."""
    rng, n = np.random.default_rng(seed), N_TRAIN
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10.7, 0.5, n).round(),
            "debt": rng.gamma(2, 7000, n).round(2),
            "utilization": rng.beta(2, 3, n).round(3),
            "age": rng.integers(19, 76, n),
            "purpose": rng.choice(list(PURPOSES), n, p=list(PURPOSES.values())),
            "region": rng.choice(list(REGIONS), n, p=list(REGIONS.values())),
            "owner": rng.random(n) < 0.45,
            "opened": pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 1800, n), "D"),
        }
    )
    by_purpose = X["purpose"].map(dict(zip(PURPOSES, (0, -1, 1, 0.6, 2, 1.5), strict=True)))
    by_region = X["region"].map(dict(zip(REGIONS, (0, 0.8, -0.7, 0.3, 2, -2), strict=True)))
    risk = 2.5 * (X["debt"] / X["income"]).clip(upper=1.5) + 3 * X["utilization"] * (
        1.4 - X["owner"]
    )
    risk += by_purpose * (1 + by_region) + by_region - 0.03 * X["age"]
    risk += 0.3 * (X["opened"].dt.year - 2021) + 0.6 * (X["opened"].dt.month > 9)
    for name, share, effect in (
        ("income", 0.1, 1),
        ("utilization", 0.07, -1),
        ("purpose", 0.05, 0.5),
    ):
        gap = rng.random(n) < share
        X[name], risk = X[name].mask(gap), risk + effect * gap
    loss = risk.to_numpy(float) + rng.normal(0, 0.7, n)

    rows = pd.DataFrame(
        {
            "income": [np.nan, 21500.0, 188000.0],
            "debt": [23400.5, 15100.25, 3200.0],
            "utilization": [0.81, np.nan, 0.12],
            "age": [41, 23, 67],
            "purpose": ["boat", "cards", np.nan],
            "region": ["south", "isles", "east"],
            "owner": [False, True, False],
            "opened": pd.to_datetime(["2023-11-05", "2019-03-30", "2021-12-31"]),
        },
        index=[9001, 9002, 9003],
    ).astype(X.dtypes)
    if not dates:
        X, rows = X.drop(columns="opened"), rows.drop(columns="opened")
    grade = np.array(["A", "B", "C"])[np.digitize(loss, np.quantile(loss, [0.45, 0.8]))]
    return Loans(X, rows, loss, (loss > np.quantile(loss, 0.75)).astype(int), grade)


# Builders


def _register(build: Callable[[], Case]) -> Callable[[], Case]:
    CASES[build.__name__] = build
    return build


def forest(kind: Any = ensemble.RandomForestClassifier, **params: Any) -> Any:
    return kind(**{"n_estimators": 10, "max_depth": 6, "random_state": 0, **params})


def boosted(kind: Any = ensemble.HistGradientBoostingClassifier) -> Any:
    rounds = "max_iter" if kind.__name__.startswith("Hist") else "n_estimators"
    return kind(**{rounds: 20}, max_depth=4, learning_rate=0.3, random_state=0)


def xgb(kind: str = "XGBClassifier", **params: Any) -> Any:
    import xgboost

    return getattr(xgboost, kind)(n_estimators=20, max_depth=4, n_jobs=1, random_state=0, **params)


def lgb(kind: str = "LGBMClassifier") -> Any:
    import lightgbm

    quiet = {"n_jobs": 1, "random_state": 0, "verbose": -1}
    return getattr(lightgbm, kind)(n_estimators=20, num_leaves=12, learning_rate=0.3, **quiet)


def encode(numbers: Any = None, words: Any = None, columns: Any = NUMBERS) -> Any:
    """The usual front end: fill the numbers, give the words dummies, pass the rest through."""
    numbers = SimpleImputer(strategy="median") if numbers is None else numbers
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False) if words is None else words
    return make_column_transformer((numbers, columns), (words, WORDS), remainder="passthrough")


def ordinal() -> Any:
    return OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )


def second_class(model: Any) -> Predict:
    return lambda X: model.predict_proba(X)[:, 1]


def margin(pipe: Any) -> Predict:
    """The raw score of a pipeline that ends in XGBoost or LightGBM."""
    flag = "output_margin" if type(pipe[-1]).__name__.startswith("XGB") else "raw_score"
    return lambda X: pipe[-1].predict(pipe[:-1].transform(X), **{flag: True})


# category_encoders


@_register
def ce_woe_scorecard() -> Case:
    from category_encoders import WOEEncoder

    data = loans()
    steps = WOEEncoder(cols=WORDS), SimpleImputer(strategy="median"), StandardScaler()
    pipe = make_pipeline(*steps, LogisticRegression()).fit(data.X, data.default)
    note = "The encoder takes the whole table and replaces two columns."
    return data.case(pipe, pipe.decision_function, note, linear=True)


@_register
def ce_target_xgb() -> Case:
    from category_encoders import TargetEncoder

    data = loans()
    pipe = make_pipeline(TargetEncoder(), xgb()).fit(data.X, data.default)
    return data.case(pipe, margin(pipe), "The encoder finds the text columns itself.")


@_register
def ce_catboost_encoder_lgb() -> Case:
    from category_encoders import CatBoostEncoder

    data = loans()
    front = encode("passthrough", CatBoostEncoder(sigma=0.05, random_state=0))
    pipe = make_pipeline(front, lgb()).fit(data.X, data.default)
    return data.case(pipe, margin(pipe), "Row order and noise count in training only.")


@_register
def ce_binary() -> Case:
    from category_encoders import BinaryEncoder

    data = loans()
    pipe = make_pipeline(BinaryEncoder(cols=WORDS), forest()).fit(data.X, data.default)
    return data.case(pipe, second_class(pipe), "Each word becomes several bits, in its place.")


@_register
def ce_count() -> Case:
    from category_encoders import CountEncoder

    data = loans()
    counts = CountEncoder(cols=WORDS, normalize=True, min_group_size=0.03)
    pipe = make_pipeline(counts, boosted()).fit(data.X, data.default)
    return data.case(pipe, pipe.decision_function, "The counts are learned, not the batch's.")


# feature-engine


@_register
def fe_cleaning_chain() -> Case:
    from feature_engine import encoding, imputation, outliers

    data = loans()
    pipe = make_pipeline(
        imputation.AddMissingIndicator(variables=["income", "utilization"]),
        imputation.MeanMedianImputer(variables=["income", "utilization"]),
        imputation.CategoricalImputer(variables=WORDS),
        outliers.Winsorizer("iqr", tail="both", fold=1.5, variables=["income", "debt"]),
        encoding.RareLabelEncoder(tol=0.03, n_categories=3, variables=WORDS),
        encoding.OneHotEncoder(variables=WORDS, drop_last=True),
        boosted(ensemble.GradientBoostingClassifier),
    ).fit(data.X, data.default)
    return data.case(pipe, pipe.decision_function, "Every step takes the whole table.")


@_register
def fe_binned_scorecard() -> Case:
    from feature_engine import discretisation, encoding, imputation

    data = loans()
    pipe = make_pipeline(
        imputation.EndTailImputer(variables=["income", "utilization"]),
        imputation.CategoricalImputer(variables=WORDS),
        discretisation.EqualFrequencyDiscretiser(NUMBERS, q=5, return_object=True),
        encoding.RareLabelEncoder(tol=0.04, n_categories=3, variables=WORDS),
        encoding.WoEEncoder(variables=NUMBERS + WORDS),
        LogisticRegression(),
    ).fit(data.X, data.default)
    note = "Steps raise on a gap in a column that had none in training, so some probes fail."
    return data.case(pipe, pipe.decision_function, note, linear=True)


@_register
def fe_dates_lgb() -> Case:
    from feature_engine import datetime, encoding, imputation

    data = loans(dates=True)
    pipe = make_pipeline(
        datetime.DatetimeFeatures(["opened"], ["year", "month", "weekend", "year_end"]),
        imputation.CategoricalImputer(variables=WORDS),
        encoding.OrdinalEncoder(variables=WORDS),
        lgb(),
    ).fit(data.X, data.default)
    note = "One output (the year's last day) is constant on the background, but not on the rows."
    return data.case(pipe, margin(pipe), note)


@_register
def fe_relative_xgb() -> Case:
    from feature_engine import creation, encoding, imputation

    data = loans()
    pipe = make_pipeline(
        imputation.MeanMedianImputer(variables=["income", "utilization"]),
        creation.RelativeFeatures(["debt"], ["income"], ["div", "sub"]),
        imputation.CategoricalImputer(variables=WORDS),
        encoding.MeanEncoder(variables=WORDS),
        xgb(),
    ).fit(data.X, data.default)
    note = "Two derived columns read the same pair, which the model also sees."
    return data.case(pipe, margin(pipe), note, expect="mixes", mixed=[{"debt", "income"}])


# skrub


@_register
def skrub_table_vectorizer() -> Case:
    from skrub import TableVectorizer

    data = loans(dates=True)
    pipe = make_pipeline(TableVectorizer(), forest()).fit(data.X, data.default)
    return data.case(pipe, second_class(pipe), "Dummies, date parts and float32 numbers.")


@_register
def skrub_tabular_pipeline() -> Case:
    from skrub import tabular_pipeline

    data = loans(dates=True)
    pipe = tabular_pipeline(boosted(ensemble.HistGradientBoostingRegressor)).fit(data.X, data.loss)
    return data.case(pipe, pipe.predict, "The model receives category columns.")


@_register
def skrub_tabular_ridge() -> Case:
    from skrub import tabular_pipeline

    data = loans(dates=True)
    pipe = tabular_pipeline(RidgeCV()).fit(data.X, data.loss)
    return data.case(pipe, pipe.predict, "Splines of date parts, then a soft scaler.", linear=True)


# optbinning


@_register
def optb_binning_process() -> Case:
    from optbinning import BinningProcess

    data = loans()
    binning = BinningProcess(
        list(data.X), categorical_variables=WORDS, selection_criteria={"iv": {"min": 0.1}}
    )
    pipe = make_pipeline(binning, LogisticRegression()).fit(data.X, data.default)
    note = "Weights of evidence per bin; weak columns are dropped and get 0."
    return data.case(pipe, pipe.decision_function, note, linear=True)


# imbalanced-learn


@_register
def imb_smote_undersample() -> Case:
    from imblearn import over_sampling, pipeline, under_sampling

    data = loans()
    pipe = pipeline.make_pipeline(
        encode(),
        over_sampling.SMOTE(sampling_strategy=0.6, random_state=0),
        under_sampling.RandomUnderSampler(random_state=0),
        boosted(),
    ).fit(data.X, data.default)
    return data.case(pipe, pipe.decision_function, "Samplers act in training only.")


@_register
def imb_balanced_forest() -> Case:
    from imblearn.ensemble import BalancedRandomForestClassifier

    data = loans()
    pipe = make_pipeline(encode(), forest(BalancedRandomForestClassifier)).fit(data.X, data.default)
    return data.case(pipe, second_class(pipe), "A subclass with its own predict_proba.")


# The user's own code


class Capper(TransformerMixin, BaseEstimator):
    """Written as scikit-learn's guide for developers teaches."""

    def fit(self, X: Any, y: Any = None) -> Capper:
        X = check_array(X, ensure_all_finite="allow-nan")
        self.low_, self.high_ = np.nanquantile(X, [0.02, 0.98], axis=0)
        return self

    def transform(self, X: Any) -> Array:
        return np.clip(check_array(X, ensure_all_finite="allow-nan"), self.low_, self.high_)


class RiskRates(TransformerMixin, BaseEstimator):
    """Replace each word by its mean target, in plain Python."""

    def fit(self, X: pd.DataFrame, y: Array) -> RiskRates:
        self.prior_ = float(np.mean(y))
        self.rates_ = {c: pd.Series(y, X.index).groupby(X[c]).mean().to_dict() for c in WORDS}
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        X = X.copy()
        for name, rates in self.rates_.items():
            X[name] = [rates.get(word, self.prior_) for word in X[name]]
        return X


class FillByRegion(TransformerMixin, BaseEstimator):
    """Fill a missing income with the training median of the applicant's region."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> FillByRegion:
        self.medians_ = X.groupby("region")["income"].median()
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.assign(income=X["income"].fillna(X["region"].map(self.medians_)))


def _logs_and_flags(X: Any) -> Array:
    X = np.asarray(X, dtype=float)
    gaps = np.isnan(X)
    return np.hstack([np.log1p(np.where(gaps, 0, X)), gaps])


def _polars_features(X: Any) -> Any:
    import polars as pl

    return X.select(
        pl.col("income").fill_null(40000).log().alias("log_income"),
        pl.col("debt", "utilization").fill_null(-1),
        (pl.col("age") // 10).alias("decade"),
        pl.col("purpose").is_in(["cards", "boat", "wedding"]).fill_null(False).cast(pl.Int8),
        pl.col("region").replace_strict({"south": 1, "isles": 2, "east": -1}, default=0),
        pl.col("owner").cast(pl.Int8),
        pl.col("opened").dt.year().alias("year"),
    )


def _ratios(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(
        debt_to_income=X["debt"] / X["income"],
        credit_limit=X["debt"] / X["utilization"].clip(lower=0.01),
    )


@_register
def own_check_array() -> Case:
    data = loans()
    pipe = make_pipeline(encode(Capper()), boosted()).fit(data.X, data.default)
    return data.case(pipe, pipe.decision_function, "check_array on four columns at once.")


@_register
def own_asarray() -> Case:
    data = loans()
    front = encode(FunctionTransformer(_logs_and_flags))
    pipe = make_pipeline(front, StandardScaler(), LogisticRegression()).fit(data.X, data.default)
    note = "The flags of columns without gaps are constant on all the data."
    return data.case(pipe, pipe.decision_function, note, linear=True)


@_register
def own_dict_lookup() -> Case:
    data = loans()
    pipe = make_pipeline(RiskRates(), boosted()).fit(data.X, data.default)
    return data.case(pipe, pipe.decision_function, "A Python loop over each column's cells.")


@_register
def pl_expressions() -> Case:
    import polars as pl

    data = loans(dates=True)
    X, rows = (
        pl.DataFrame({c: [None if pd.isna(v) else v for v in part[c].tolist()] for c in part})
        for part in (data.X, data.rows)
    )
    pipe = make_pipeline(FunctionTransformer(_polars_features), boosted()).fit(X, data.default)
    return Case(pipe, X[:N_BACKGROUND], rows, pipe.decision_function, "Polars in and out.")


@_register
def own_ratios() -> Case:
    data = loans()
    steps = FunctionTransformer(_ratios), encode("passthrough"), boosted()
    pipe = make_pipeline(*steps).fit(data.X, data.default)
    mixed = [{"debt", "income"}, {"debt", "utilization"}]
    note = "Two ratios share a column."
    return data.case(pipe, pipe.decision_function, note, expect="mixes", mixed=mixed)


@_register
def own_fill_by_region() -> Case:
    data = loans()
    pipe = make_pipeline(FillByRegion(), encode(), StandardScaler(), LogisticRegression())
    pipe.fit(data.X, data.default)
    fields = {"expect": "mixes", "mixed": [{"income", "region"}], "linear": True}
    return data.case(pipe, pipe.decision_function, "Mixes only where income is missing.", **fields)


# scikit-learn's own steps and wrappers


@_register
def sk_plain() -> Case:
    data = loans()
    pipe = make_pipeline(encode(), boosted()).fit(data.X, data.default)
    return data.case(pipe, pipe.decision_function, "Control: nothing unusual.")


@_register
def sk_knn_imputer() -> Case:
    data = loans()
    front = encode(make_pipeline(StandardScaler(), KNNImputer()))
    pipe = make_pipeline(front, forest()).fit(data.X, data.default)
    note = "A gap is filled from the other three numbers."
    return data.case(pipe, second_class(pipe), note, expect="mixes", mixed=[set(NUMBERS)])


@_register
def sk_multi_output_xgb() -> Case:
    data = loans()
    targets = np.column_stack([data.loss, data.loss * data.X["debt"] / 10000])
    pipe = make_pipeline(encode(), MultiOutputRegressor(xgb("XGBRegressor"))).fit(data.X, targets)
    return data.case(pipe, pipe.predict, "One booster per target.")


@_register
def sk_one_vs_rest() -> Case:
    data = loans()
    pipe = make_pipeline(encode(), OneVsRestClassifier(boosted())).fit(data.X, data.grade)
    note = "The members' margins add up; the normalised probabilities do not."
    return data.case(pipe, pipe.decision_function, note)


@_register
def sk_fixed_threshold() -> Case:
    data = loans()
    model = FixedThresholdClassifier(make_pipeline(encode(), forest()), threshold=0.3)
    model.fit(data.X, data.default)
    return data.case(model, second_class(model), "The wrapper is outside the pipeline.")


@_register
def sk_tuned_threshold() -> Case:
    data = loans()
    tuned = TunedThresholdClassifierCV(boosted(), cv=2, thresholds=20, random_state=0)
    pipe = make_pipeline(encode(), tuned).fit(data.X, data.default)
    return data.case(pipe, pipe.decision_function, "The threshold does not move the score.")


@_register
def sk_scaled_target() -> Case:
    data = loans()
    inner = make_pipeline(encode(), boosted(ensemble.GradientBoostingRegressor))
    model = TransformedTargetRegressor(inner, transformer=StandardScaler())
    model.fit(data.X, 5000 + 800 * data.loss)
    return data.case(model, model.predict, "An affine map of the target scales every leaf.")


@_register
def sk_rfe_last() -> Case:
    data = loans()
    pipe = make_pipeline(encode(), RFE(forest(), n_features_to_select=8, step=4))
    pipe.fit(data.X, data.default)
    return data.case(pipe, second_class(pipe), "The last step both selects and predicts.")


def _members() -> list[tuple[str, Any]]:
    return [
        ("forest", make_pipeline(encode(), forest(ensemble.RandomForestRegressor))),
        (
            "boosted",
            make_pipeline(
                encode("passthrough", ordinal()), boosted(ensemble.HistGradientBoostingRegressor)
            ),
        ),
    ]


@_register
def sk_voting_pipelines() -> Case:
    data = loans()
    model = ensemble.VotingRegressor(_members(), weights=[1, 3]).fit(data.X, data.loss)
    return data.case(model, model.predict, "Each member has preprocessing of its own.")


@_register
def sk_stacking_pipelines() -> Case:
    data = loans()
    model = ensemble.StackingRegressor(_members(), RidgeCV(), cv=2).fit(data.X, data.loss)
    return data.case(model, model.predict, "A linear last step is a weighted sum of the members.")


# Models that preprocess inside


@_register
def flaml_automl() -> Case:
    from flaml import AutoML

    data = loans(dates=True)
    start = {"lgbm": {"n_estimators": 20, "num_leaves": 12, "learning_rate": 0.3}}
    settings = {"estimator_list": ["lgbm"], "starting_points": start, "max_iter": 2, "seed": 0}
    model = AutoML(task="regression", eval_method="holdout", n_jobs=1, verbose=0, **settings)
    model.fit(data.X, data.loss)
    note = "Rows pass model.preprocess and model.model.preprocess, then model.model.estimator."
    return data.case(model, model.predict, note)


def _catboost(iterations: int, note: str) -> Case:
    from catboost import CatBoostClassifier

    data = loans()
    X, rows = data.X.fillna({"purpose": "unknown"}), data.rows.fillna({"purpose": "unknown"})
    rows.loc[9003, "region"] = "moon"  # never seen in training
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = CatBoostClassifier(iterations, cat_features=[*WORDS, "owner"], **quiet)
    model.fit(X, data.default)
    raw = partial(model.predict, prediction_type="RawFormulaVal", thread_count=1)
    return Case(model, X.iloc[:N_BACKGROUND], rows, raw, note)


@_register
def cb_counters() -> Case:
    return _catboost(100, "Below 200 iterations, each counter reads one column.")


@_register
def cb_combinations() -> Case:
    return _catboost(200, "From 200 on, counters also read other categories and float splits.")


# Traps. Each looks column-wise on the real rows of the background.


def trap(rule: Callable[[Any], Any], note: str, data: Loans | None = None, **fields: Any) -> Case:
    """Put ``rule``, a function of the whole table, in front of an ordinary pipeline."""
    data = data or loans()
    model = boosted(ensemble.HistGradientBoostingRegressor)
    pipe = make_pipeline(FunctionTransformer(rule), encode("passthrough", ordinal()), model)
    return data.case(pipe.fit(data.X, data.loss), pipe.predict, note, **fields)


def _distrust_rich_youth(X: pd.DataFrame) -> pd.DataFrame:
    suspect = (np.asarray(X["income"]) > 150000) & (np.asarray(X["age"]) < 25)
    return X.assign(income=np.where(suspect, np.nan, X["income"]))


def _decode_unknown_debt(X: pd.DataFrame) -> pd.DataFrame:
    debt = np.array(X["debt"])
    unknown = debt == 9999
    debt[unknown] = 60000 * np.asarray(X["utilization"])[unknown]
    return X.assign(debt=debt)


def _policy_override(X: pd.DataFrame) -> pd.DataFrame:
    words = np.asarray(X[WORDS], dtype=object)
    hit = (words[:, 0] == "boat") & (words[:, 1] == "west") & (np.asarray(X["age"]) > 60)
    return X.assign(debt=np.where(hit, 0.0, X["debt"]))


def _codes_of_batch(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(owner=np.unique(np.asarray(X["owner"]), return_inverse=True)[1])


def _median_of_batch(X: pd.DataFrame) -> pd.DataFrame:
    debt = np.array(X["debt"])
    gaps = np.isnan(debt)
    debt[gaps] = 0 if gaps.all() else np.median(debt[~gaps])
    return X.assign(debt=debt)


@_register
def trap_rare_corner() -> Case:
    note = "Takes one explained row's income and a young background row's age."
    return trap(_distrust_rich_youth, note, expect="mixes", mixed=[{"income", "age"}])


@_register
def trap_sentinel() -> Case:
    data = loans()
    data.rows.loc[9002, "debt"] = 9999.0
    note = "A code in the middle of the range, which only an explained row holds."
    return trap(_decode_unknown_debt, note, data, expect="mixes", mixed=[{"debt", "utilization"}])


@_register
def trap_rare_triple() -> Case:
    note = "Takes a rare word of an explained row and two cells of one background row."
    data = loans()
    data.X.loc[5, ["region", "age"]] = "west", 66
    mixed = [{"debt", "purpose", "region", "age"}]
    return trap(_policy_override, note, data, expect="mixes", mixed=mixed)


@_register
def trap_batch_codes() -> Case:
    note = "Codes are the same in any batch that holds both values, and 0 for any row alone."
    return trap(_codes_of_batch, note, expect="refuse")


@_register
def trap_batch_median() -> Case:
    data = loans()
    data.rows.loc[9002, "debt"] = np.nan
    note = "Uses the batch for a gap that only an explained row has."
    return trap(_median_of_batch, note, data, expect="refuse")
