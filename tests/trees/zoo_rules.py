"""More cases for the zoo: one for each rule of the libraries that ``zoo.py`` leaves out.

Importing this module adds them to ``CASES``.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.trees.zoo import (
    CASES,
    MAY_REFUSE,
    N_ROWS,
    N_TRAIN,
    NEEDS,
    NUMBERS,
    WORDS,
    Case,
    _case,
    _cb,
    _cb_raw,
    _classes,
    _coded,
    _forest,
    _fresh,
    _gappy,
    _hgb,
    _labelled,
    _lgb,
    _lgb_raw,
    _numeric,
    _relabelled,
    _xgb,
    _xgb_raw,
)

ASCII_WORDS = ("pear", "fig", "apple", "lime", "date", "kiwi")
NEW_TREES = ("sklearn", "1.10")
RECODING = ("xgboost", "3.1")


def case(*, needs=None, refused=None):
    """Register a function that returns a model, a table and the output; its docstring says why."""

    def register(build):
        def built():
            made = build()
            return made if isinstance(made, Case) else _case(*made, build.__doc__)

        CASES[build.__name__] = built
        if needs:
            NEEDS[build.__name__] = needs
        if refused:
            MAY_REFUSE[build.__name__] = refused
        return build

    return register


def _labels(*cuts):
    X, y = _numeric()
    return X, _classes(y, *cuts)


def _infinite(table):
    table[1, 0], table[2, 0], table[7, 0], table[8, 1] = np.inf, -np.inf, -np.inf, np.inf
    return table


def _two_orders(model, labels, raw, extra=()):
    """Rows that list the categories in another order than the background."""
    background = _relabelled(labels, labels)[N_ROWS:]
    rows = _relabelled([*extra, None, *labels], [*extra, *labels[::-1]])[:N_ROWS]
    return Case(model, background, rows, raw, "Categories are matched by label.")


# scikit-learn


@case()
def sk_forest_binary():
    """Two probabilities, of which the second is explained."""
    model = _forest(ensemble.ExtraTreesClassifier).fit(*_labels(0.7))
    return model, _fresh(), lambda T: model.predict_proba(T)[:, 1]


@case()
def sk_forest_two_targets():
    """Regression leaves hold one value per target."""
    X, y = _numeric()
    model = _forest(ensemble.ExtraTreesRegressor).fit(X, np.column_stack([y, X[:, 1] ** 2]))
    return model, _fresh(), model.predict


@case()
def sk_forest_monotonic():
    """Constraints clip the probabilities in the leaves."""
    model = _forest(ensemble.RandomForestClassifier, monotonic_cst=[1, 1, 0, 0]).fit(*_labels(0.6))
    return model, _fresh(), lambda T: model.predict_proba(T)[:, 1]


@case()
def sk_forest_sparse():
    """An absent entry is zero."""
    X, y, table = _gappy(0.0)
    model = _forest().fit(sparse.csr_matrix(X), y)
    return model, sparse.csr_matrix(table), model.predict


@case()
def sk_tree_pruned_best_first():
    """Nodes are not numbered depth first, and a split that isolates NaN has no finite threshold."""
    X, y, table = _gappy()
    model = tree.DecisionTreeRegressor(max_leaf_nodes=20, ccp_alpha=0.02, random_state=0).fit(X, y)
    return model, table, model.predict


@case(needs=NEW_TREES)
def sk_forest_category_gaps():
    """NaN is no category, and takes each node's own direction."""
    frame, y = _labelled(WORDS)
    frame.loc[::7, "kind"], y[::7] = np.nan, y[::7] + 9
    model = _forest(categorical_features=["kind"]).fit(frame, y)
    return _two_orders(model, WORDS, model.predict, ["new"])


@case(needs=NEW_TREES)
def sk_extra_trees_many_categories():
    """Hashed splits take more categories than a bitset holds."""
    X, y, table = _coded(range(N_TRAIN), [299, 3, 256, np.nan, 280, 1000, 257])
    model = _forest(ensemble.ExtraTreesRegressor, categorical_features=[2]).fit(X, y)
    return model, table, model.predict


@case()
def sk_bagging_multiclass():
    """The mean of the members' probabilities, on few rows each."""
    X, labels = _labels(0.03, 0.5)
    model = ensemble.BaggingClassifier(n_estimators=5, max_samples=20, random_state=0)
    return model.fit(X, np.array([7, 3, 5])[labels]), _fresh(), model.predict_proba


@case()
def sk_bagging_of_boosting():
    """Members that are ensembles themselves, averaged on their decision function."""
    member = _hgb(ensemble.HistGradientBoostingClassifier, max_iter=3)
    model = ensemble.BaggingClassifier(member, n_estimators=3, max_features=3, random_state=0)
    return model.fit(*_labels(0.2, 0.5)), _fresh(), model.decision_function


@case(needs=NEW_TREES)
def sk_bagging_categories():
    """Each member has its own encoder, and its own order of columns."""
    X, y, table = _coded(NUMBERS, [7, *NUMBERS])
    X, table = X.round(), table.round()
    member = tree.DecisionTreeRegressor(max_depth=3, categorical_features=[0, 1, 2])
    model = ensemble.BaggingRegressor(member, n_estimators=4, max_features=3, random_state=0)
    return model.fit(X, y), table, model.predict


@case(refused="LinearRegression")
def sk_bagging_of_linear_models():
    """The class of a tree ensemble, without trees."""
    model = ensemble.BaggingRegressor(LinearRegression(), n_estimators=2, random_state=0)
    return model.fit(*_numeric()), _fresh(), model.predict


@case()
def sk_isolation_forest_all_columns():
    """Without subsets the trees see the columns in order; NaN and infinity pass."""
    X, _, table = _gappy()
    model = ensemble.IsolationForest(n_estimators=5, max_samples=64, random_state=0).fit(X)
    typical_depth = 2 * (np.log(63) + np.euler_gamma) - 2 * 63 / 64
    return model, _infinite(table), lambda T: -np.log2(-model.score_samples(T)) * typical_depth


def _adaboost(**params):
    member = tree.DecisionTreeClassifier(**{"max_depth": 2, **params})
    return ensemble.AdaBoostClassifier(member, n_estimators=6, random_state=0)


@case()
def sk_adaboost_multiclass():
    """Votes of 1 for and -1/(K-1) against."""
    X, labels = _labels(0.2, 0.5, 0.7)
    model = _adaboost().fit(X, np.array(["d", "b", "a", "c"])[labels])
    return model, _fresh(), model.decision_function


@case()
def sk_adaboost_binary():
    """One score: the difference of the two classes' votes."""
    model = _adaboost().fit(*_labels(0.7))
    return model, _fresh(), model.decision_function


@case()
def sk_adaboost_perfect_fit():
    """Boosting stops at once, and leaves more weights than trees."""
    model = _adaboost(max_depth=None).fit(*_labels(0.7))
    return model, _fresh(), model.decision_function


@case(needs=NEW_TREES)
def sk_adaboost_categories():
    """Each member has its own encoder."""
    X, y, table = _coded(NUMBERS, [7, *NUMBERS])
    model = _adaboost(categorical_features=[2]).fit(X, _classes(y, 0.3))
    return model, table, model.decision_function


@case(refused="votes of RandomForestClassifier")
def sk_adaboost_of_forests():
    """A forest's vote is not a sum of its trees."""
    member = _forest(ensemble.RandomForestClassifier, n_estimators=2)
    model = ensemble.AdaBoostClassifier(member, n_estimators=2, random_state=0).fit(*_labels(0.7))
    return model, _fresh(), model.decision_function


@case()
def sk_gb_exponential():
    """The start is half the log-odds."""
    model = _forest(ensemble.GradientBoostingClassifier, loss="exponential").fit(*_labels(0.7))
    return model, _fresh(), model.decision_function


@case()
def sk_gb_early_stopping():
    """Fewer rounds than n_estimators, from a start of zero."""
    stopping = {"n_estimators": 200, "n_iter_no_change": 2, "learning_rate": 0.9}
    model = _forest(ensemble.GradientBoostingRegressor, init="zero", **stopping).fit(*_numeric())
    assert model.n_estimators_ < 200
    return model, _fresh(), model.predict


@case()
def sk_gb_quantile():
    """Leaves are rewritten after the tree is grown, and the start is a quantile."""
    model = _forest(ensemble.GradientBoostingRegressor, loss="quantile", alpha=0.8)
    return model.fit(*_numeric()), _fresh(), model.predict


@case(refused="DummyClassifier")
def sk_gb_random_init():
    """This dummy draws a class for each row."""
    start = DummyClassifier(strategy="stratified", random_state=0)
    model = _forest(ensemble.GradientBoostingClassifier, init=start).fit(*_labels(0.7))
    return model, _fresh(), model.decision_function


@case()
def hgb_category_frame():
    """Text labels from the dtype; an unseen one counts as missing."""
    frame, y = _labelled(WORDS)
    frame.loc[::7, "kind"], y[::7] = np.nan, y[::7] + 9
    model = _hgb(categorical_features="from_dtype").fit(frame, y)
    return _two_orders(model, WORDS, model.predict, ["new"])


@case()
def hgb_none_as_label():
    """In a column of objects, None is a category and NaN is missing."""
    frame, y = _labelled(WORDS)
    frame["kind"] = frame["kind"].astype(object)
    frame.loc[::7, "kind"], y[::7] = None, y[::7] + 9
    frame.loc[1::7, "kind"], y[1::7] = np.nan, y[1::7] - 9
    model = _hgb(categorical_features=["kind"]).fit(frame, y)
    table = frame[:16].copy()
    return model, table, model.predict


@case()
def hgb_two_category_columns():
    """Both move to the front, and codes pass the first word of a bitset."""
    X, y, table = _coded(range(50), [49, 33, 5, 77, 32, 41])
    X[:, 3], table[:, 3] = X[:, 3] > 0, table[:, 3] > 0
    model = _hgb(categorical_features=[3, 2], min_samples_leaf=2, max_depth=5)
    return model.fit(np.tile(X, (3, 1)), np.tile(y, 3)), table, model.predict


@case()
def hgb_binary_early_stopping():
    """One score, and fewer rounds than max_iter."""
    stopping = {"max_iter": 100, "early_stopping": True, "n_iter_no_change": 2}
    model = _hgb(ensemble.HistGradientBoostingClassifier, **stopping).fit(*_labels(0.7))
    return model, _fresh(), model.decision_function


# Voting


@case()
def sk_voting_weights_and_drop():
    """Weights are given for dropped members too, and members round their input differently."""
    members = [("a", _forest()), ("b", "drop"), ("c", _hgb()), ("d", tree.ExtraTreeRegressor())]
    model = ensemble.VotingRegressor(members, weights=[1, 100, 3, 0.5])
    return model.set_params(d__random_state=0).fit(*_numeric()), _fresh(), model.predict


@case()
def sk_voting_soft():
    """The mean of forests' probabilities, one of them nested."""
    kinds = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
    inner = ensemble.VotingClassifier([(k.__name__, _forest(k)) for k in kinds], voting="soft")
    members = [("inner", inner), ("tree", tree.DecisionTreeClassifier(random_state=0))]
    X, labels = _labels(0.2, 0.5)
    model = ensemble.VotingClassifier(members, voting="soft", weights=[2, 1])
    return model.fit(X, np.array(["low", "mid", "high"])[labels]), _fresh(), model.predict_proba


@case()
def sk_voting_xgb_lgb_categories():
    """Each library reads the same labels and gaps in its own way."""
    members = [
        ("xgb", _xgb(enable_categorical=True)),
        ("lgb", _lgb(min_data_per_group=5)),
        ("hgb", _hgb(categorical_features="from_dtype")),
    ]
    model = ensemble.VotingRegressor(members).fit(*_labelled(NUMBERS))
    table = _relabelled([None, *NUMBERS], NUMBERS)
    table.loc[::3, "a"] = np.nan
    return model, table, model.predict


@case(refused="voting='hard'")
def sk_voting_hard():
    """A majority is no sum."""
    model = ensemble.VotingClassifier([("a", _forest(ensemble.RandomForestClassifier))])
    return model.fit(*_labels(0.7)), _fresh(), model.predict


@case(refused="not additive")
def sk_voting_boosted_probabilities():
    """The member's trees add up before its sigmoid, and the average comes after it."""
    kinds = (ensemble.RandomForestClassifier, ensemble.GradientBoostingClassifier)
    model = ensemble.VotingClassifier([(k.__name__, _forest(k)) for k in kinds], voting="soft")
    return model.fit(*_labels(0.7)), _fresh(), model.predict_proba


@case(refused="not additive")
def sk_voting_poisson():
    """One member's trees add up on the log scale."""
    X, y = _numeric()
    model = ensemble.VotingRegressor([("a", _forest()), ("b", _hgb(loss="poisson"))])
    return model.fit(X, np.exp(y / 3)), _fresh(), model.predict


@case()
def sk_voting_pipeline_member():
    """The member has transformers of its own."""
    model = ensemble.VotingRegressor([("a", make_pipeline(StandardScaler(), _forest()))])
    return model.fit(*_numeric()), _fresh(), model.predict


# XGBoost


def _xgb_objective(objective, target, **params):
    X, y = _numeric()
    model = _xgb(objective=objective, **params).fit(X, target(y))
    return model, _fresh(), _xgb_raw(model)


for _name, _objective, _target, _params in [
    ("logistic", "reg:logistic", lambda y: 1 / (1 + np.exp(2 - y)), {}),
    ("logitraw", "binary:logitraw", lambda y: y > 4, {}),
    ("hinge", "binary:hinge", lambda y: y > 4, {}),
    ("poisson", "count:poisson", lambda y: np.exp(y / 3), {}),
    ("gamma", "reg:gamma", lambda y: np.exp(y / 3), {}),
    ("cox", "survival:cox", lambda y: np.exp(y / 3), {}),
    ("squared_log", "reg:squaredlogerror", lambda y: np.exp(y / 3), {}),
    ("absolute", "reg:absoluteerror", np.asarray, {}),
    ("huber", "reg:pseudohubererror", np.asarray, {"huber_slope": 5}),
    ("quantiles", "reg:quantileerror", np.asarray, {"quantile_alpha": np.array([0.4, 0.5, 0.6])}),
    ("softmax", "multi:softmax", lambda y: _classes(y, 0.2, 0.5), {"num_class": 3}),
    ("custom", lambda y, f: (f - y, np.ones_like(f)), np.asarray, {"base_score": 0.2}),
]:
    _build = partial(_xgb_objective, _objective, _target, **_params)
    _build.__name__, _build.__doc__ = f"xgb_objective_{_name}", "Each has its link for base_score."
    case()(_build)


@case()
def xgb_survival_booster():
    """An objective that only a Booster can train."""
    import xgboost

    X, y = _numeric()
    data = xgboost.DMatrix(X, label_lower_bound=np.exp(y / 3), label_upper_bound=np.exp(y / 3))
    booster = xgboost.train({"objective": "survival:aft", "max_depth": 3, "nthread": 1}, data, 5)
    return booster, _fresh(), partial(booster.inplace_predict, predict_type="margin")


@case()
def xgb_random_forest():
    """One round of parallel trees, which are summed."""
    model = _xgb("XGBRFClassifier").fit(*_labels(0.2, 0.5))
    return model, _fresh(), _xgb_raw(model)


@case()
def xgb_ranker():
    """No link at all."""
    model = _xgb("XGBRanker").fit(*_labels(0.2, 0.5), qid=np.arange(N_TRAIN) // 30)
    return model, _fresh(), model.predict


@case()
def xgb_two_label_columns():
    """Two margins, neither of which is the other's complement."""
    X, y = _numeric()
    model = _xgb("XGBClassifier").fit(X, np.column_stack([y > 4, X[:, 1] > 0.5]).astype(int))
    return model, _fresh(), _xgb_raw(model)


@case()
def xgb_pruned():
    """Deleted nodes stay in the arrays, and later roots are leaves."""
    model = _xgb(tree_method="exact", gamma=60, max_depth=6, n_estimators=12).fit(*_numeric())
    return model, _fresh(), _xgb_raw(model)


@case(needs=("xgboost", "3.3"))
def xgb_dropout_without_dart():
    """rate_drop alone turns on the weights."""
    model = _xgb(rate_drop=0.5, one_drop=True).fit(*_numeric())
    return model, _fresh(), _xgb_raw(model)


@case()
def xgb_multiclass_dart_early_stopping():
    """Rounds hold several trees, and the weights outlast the rounds that are used."""
    X, labels = _labels(0.2, 0.5)
    stopping = {"n_estimators": 40, "learning_rate": 1.0, "early_stopping_rounds": 2}
    model = _xgb("XGBClassifier", booster="dart", rate_drop=0.2, **stopping)
    model.fit(X[:200], labels[:200], eval_set=[(X[200:], labels[200:])], verbose=False)
    return model, _fresh(), _xgb_raw(model)


@case()
def xgb_infinity():
    """Infinity is a value, also at splits that only set NaN apart."""
    X, y, table = _gappy()
    model = _xgb().fit(X, y)
    table[4, 1], table[5, 1] = -np.inf, 1e300
    return model, _infinite(table), _xgb_raw(model)


@case()
def xgb_missing_marker_and_nan():
    """NaN stays missing, and the marker is compared in float32."""
    X, y, table = _gappy(0.1)
    table[1, 0], table[2, 0] = np.nan, 0.1 + 1e-12
    model = _xgb(missing=0.1).fit(X, y)
    return model, table, _xgb_raw(model)


@case()
def xgb_fractional_codes():
    """Fractions are truncated, but any negative number goes left."""
    X, y, table = _coded(range(6), [-0.5, 0.5, 1.9, -3, 2**25, 3.2, np.inf, 0])
    model = _xgb(enable_categorical=True, feature_types=["q", "q", "c", "q"]).fit(X, y)
    return model, table, _xgb_raw(model)


@case(needs=RECODING)
def xgb_category_words():
    """Text labels are stored as bytes with offsets, in training order."""
    model = _xgb(enable_categorical=True).fit(*_labelled(ASCII_WORDS))
    return _two_orders(model, ASCII_WORDS, _xgb_raw(model))


@case()
def xgb_category_accents():
    """Some releases store labels that are not ASCII in a broken form."""
    model = _xgb(enable_categorical=True).fit(*_labelled(WORDS))
    return model, _relabelled([None, *WORDS], WORDS), _xgb_raw(model)


@case(needs=RECODING)
def xgb_category_unsigned():
    """Integer labels keep their width and sign."""
    labels = pd.Index([200, 3, 255, 1, 130, 0], dtype="uint8")
    frame, y = _labelled(NUMBERS)
    frame["kind"] = frame["kind"].cat.rename_categories(labels)
    model = _xgb(enable_categorical=True).fit(frame, y)
    table = frame[:16].assign(kind=frame["kind"][:16].cat.reorder_categories(labels.sort_values()))
    return model, table, _xgb_raw(model)


@case()
def xgb_category_marker():
    """The missing marker is compared with the codes of the frame."""
    model = _xgb(enable_categorical=True, missing=0).fit(*_labelled(NUMBERS))
    return model, _relabelled([None, *NUMBERS], sorted(NUMBERS)), _xgb_raw(model)


@case()
def xgb_frame_model_on_codes():
    """An array holds the codes of a model that was trained on labels."""
    model = _xgb(enable_categorical=True, max_cat_to_onehot=10).fit(*_labelled(NUMBERS))
    return model, _coded(range(6), range(6))[2], _xgb_raw(model)


# LightGBM


@case()
def lgb_nan_and_inf():
    """NaN takes the default side; a split that sets it apart has an infinite threshold."""
    X, y, table = _gappy()
    model = _lgb().fit(X, y)
    table[4, 0] = 1e305
    return model, _infinite(table), _lgb_raw(model)


@case()
def lgb_near_zero():
    """Up to 1e-35 a number is read as zero, and thresholds lie exactly there."""
    X, _ = _numeric()
    X[:, 0] = X[:, 0].round()
    model = _lgb().fit(X, 5.0 * np.sign(X[:, 0]) + X[:, 1])
    table, tiny = _fresh(), float(np.float32(1e-35))
    table[:, 0] = np.resize([-tiny, tiny, 0, np.nextafter(-tiny, -1), np.nextafter(tiny, 1)], 16)
    return model, table, _lgb_raw(model)


@case()
def lgb_sparse():
    """An absent entry is zero, which here is missing."""
    X, y, table = _gappy(0.0)
    model = _lgb(zero_as_missing=True).fit(sparse.csr_matrix(X), y)
    return model, sparse.csr_matrix(table), _lgb_raw(model)


@case()
def lgb_two_kinds_of_missing():
    """Continued training leaves one column with splits of two kinds."""
    X, y, table = _gappy(0.0)
    table[1, 0], table[8, 0] = np.nan, np.nan
    first = _lgb(n_estimators=2).fit(X, y)
    model = _lgb(zero_as_missing=True).fit(X, y, init_model=first)
    return model, table, _lgb_raw(model)


@case()
def lgb_multiclass_dart():
    """Trees take turns by class, and their weights are already in the leaves."""
    model = _lgb("LGBMClassifier", boosting_type="dart", drop_rate=0.5).fit(*_labels(0.2, 0.5))
    return model, _fresh(), _lgb_raw(model)


@case()
def lgb_binary_sigmoid_and_init_score():
    """The raw score precedes the sigmoid's slope, and init_score is not part of the model."""
    model = _lgb("LGBMClassifier", sigmoid=2.0).fit(*_labels(0.7), init_score=np.ones(N_TRAIN))
    return model, _fresh(), _lgb_raw(model)


@case()
def lgb_square_root():
    """The trees add up to the square root of the prediction."""
    X, y = _numeric()
    model = _lgb(reg_sqrt=True).fit(X, y**2)
    return model, _fresh(), _lgb_raw(model)


@case()
def lgb_multiclass_random_forest():
    """The mean is over rounds, not trees."""
    model = _lgb("LGBMClassifier", boosting_type="rf", subsample=0.6, subsample_freq=1)
    model.fit(*_labels(0.2, 0.5))
    return model, _fresh(), lambda T: model.predict(T, raw_score=True) / 6


@case()
def lgb_early_stopping_booster():
    """The Booster keeps later trees, but predicts without them."""
    import lightgbm

    X, y = _numeric()
    booster = lightgbm.train(
        {"learning_rate": 0.9, "verbose": -1, "num_threads": 1, "min_data_in_leaf": 3},
        lightgbm.Dataset(X[:200], y[:200]),
        valid_sets=[lightgbm.Dataset(X[200:], y[200:])],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    return booster, _fresh(), booster.predict


@case()
def lgb_single_leaf():
    """A tree without splits."""
    model = _lgb().fit(_numeric()[0], np.full(N_TRAIN, 2.5))
    return model, _fresh(), model.predict


@case()
def lgb_ranker():
    """No link at all."""
    model = _lgb("LGBMRanker").fit(*_labels(0.2, 0.5), group=[30] * 10)
    return model, _fresh(), model.predict


@case()
def lgb_fractional_and_large_codes():
    """-0.5 is code 0, and a large code makes a long bitset."""
    X, y, table = _coded([0, 1, 2, 3, 70_000, 5], [-0.5, 0.5, 1.9, -1, 70_000, np.inf, 69_999])
    model = _lgb(min_data_per_group=5).fit(X, y, categorical_feature=[2])
    return model, table, _lgb_raw(model)


@case()
def lgb_ordered_categories():
    """An ordered column splits numerically on its codes; names may hold spaces."""
    frame, y = _labelled(WORDS)
    grade = pd.cut(frame["a"], [-9, -1, 0, 1, 9], labels=["poor", "fair", "good", "best"])
    frame = frame.assign(a=grade).rename(columns={"b": "b in cm"})
    model = _lgb(min_data_per_group=5).fit(frame, y)
    table = frame[:16].assign(a=grade[:16].cat.reorder_categories(sorted(grade.cat.categories)))
    table.loc[2, "a"] = np.nan
    return model, table, _lgb_raw(model)


@case()
def lgb_large_integers_in_a_frame():
    """Unlike an array's, a frame's integers are read exactly."""
    X, y = _numeric()
    model = _lgb().fit(pd.DataFrame(np.round(4 * X) + 2**26, columns=list("abcd")), y)
    table = pd.DataFrame(np.round(4 * _fresh()).astype(np.int64) + 2**26, columns=list("abcd"))
    return model, table, _lgb_raw(model)


@case(refused="pred_early_stop")
def lgb_prediction_stops_early():
    """Confident rows skip the later trees."""
    stopping = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 2}
    model = _lgb("LGBMClassifier", **stopping).fit(*_labels(0.7))
    return model, _fresh(), _lgb_raw(model)


# CatBoost


@case()
def cb_nan_max():
    """NaN goes right, but only in columns that had some in training."""
    X, y, table = _gappy()
    model = _cb(nan_mode="Max", iterations=16).fit(X, y)
    return model, _infinite(table), _cb_raw(model)


@case()
def cb_nan_min():
    """By default NaN goes left."""
    X, y, table = _gappy()
    model = _cb("CatBoostClassifier").fit(X, _classes(y, 0.7))
    return model, _infinite(table), _cb_raw(model)


@case()
def cb_scale_and_bias():
    """Both can be set after training."""
    model = _cb("CatBoostClassifier").fit(*_labels(0.2, 0.5))
    model.set_scale_and_bias(0.5, [1.0, -2.0, 3.0])
    return model, _fresh(), _cb_raw(model)


@case()
def cb_poisson():
    """predict exponentiates."""
    X, y = _numeric()
    model = _cb(loss_function="Poisson", learning_rate=0.05).fit(X, np.exp(y / 6))
    return model, _fresh(), lambda T: np.log(model.predict(T))


@case()
def cb_lossguide_multiclass():
    """Uneven trees with a list in each leaf."""
    model = _cb("CatBoostClassifier", grow_policy="Lossguide", depth=5, max_leaves=7)
    return model.fit(*_labels(0.2, 0.5)), _fresh(), _cb_raw(model)


@case()
def cb_best_model():
    """The model is cut at its best round."""
    X, y = _numeric()
    model = _cb(iterations=60, learning_rate=1.0, use_best_model=True)
    return model.fit(X[:200], y[:200], eval_set=(X[200:], y[200:])), _fresh(), _cb_raw(model)


@case()
def cb_ranker():
    """Its predict takes no prediction_type."""
    model = _cb("CatBoostRanker").fit(*_labels(0.2, 0.5), group_id=np.arange(N_TRAIN) // 30)
    return model, _fresh(), model.predict


@case()
def cb_sparse():
    """An absent entry is zero."""
    X, y, table = _gappy(0.0)
    model = _cb().fit(sparse.csr_matrix(X), y)
    return model, sparse.csr_matrix(table), _cb_raw(model)


@case()
def cb_one_hot_text_and_flags():
    """Text is hashed as UTF-8 and True as 1."""
    frame, y = _labelled(WORDS)
    frame = frame.assign(kind=frame["kind"].astype(object), a=frame["a"] > 0)
    model = _cb(cat_features=["a", "kind"], one_hot_max_size=10, grow_policy="Depthwise")
    table = frame[:16].copy()
    table.loc[[1, 9], "kind"] = "new"
    return model.fit(frame, y), table, _cb_raw(model)


@case()
def cb_ignored_columns():
    """Ignored columns, the last among them, keep their numbers."""
    model = _cb(ignored_features=[0, 3]).fit(*_numeric())
    return model, _fresh(), _cb_raw(model)


@case()
def cb_two_targets():
    """A mean and a log deviation, each with its bias."""
    model = _cb(loss_function="RMSEWithUncertainty").fit(*_numeric())
    return model, _fresh(), _cb_raw(model)


@case()
def cb_no_splits():
    """Trees of depth 0."""
    model = _cb(depth=0, boost_from_average=False).fit(*_numeric())
    return model, _fresh(), _cb_raw(model)


@case()
def cb_sum_of_models():
    """The base class, with trees of two depths."""
    import catboost

    members = [_cb(depth=depth).fit(*_numeric()) for depth in (2, 4)]
    model = catboost.sum_models(members, weights=[0.3, 0.7])
    return model, _fresh(), _cb_raw(model)


@case()
def cb_infinite_borders():
    """A column with the logarithm of zero gets the border -inf, which JSON cannot hold."""
    X, y, table = _gappy(-np.inf)
    table[0, 0], table[1, 0], table[7, 1] = np.nan, np.finfo(np.float32).min, -1e300
    model = _cb().fit(X, y)
    return model, table, _cb_raw(model)


@case()
def cb_class_that_training_lacked():
    """Its raw score is -inf, and the trees have no output for it."""
    X, labels = _labels(0.2, 0.5)
    model = _cb("CatBoostClassifier", classes_count=4).fit(X, labels + (labels == 2))
    return model, _fresh(), lambda T: _cb_raw(model)(T)[:, [0, 1, 3]]


def _with_counters(model, y=None):
    frame, own = _labelled(WORDS)
    labels = ["new", *WORDS]
    model.fit(frame, own if y is None else y(own), cat_features=["kind"])
    return model, _relabelled(labels, labels), _cb_raw(model)


@case()
def cb_counters_of_classes():
    """Each class has a counter, and an unseen label has the prior."""
    return _with_counters(_cb("CatBoostClassifier"), lambda y: _classes(y, 0.2, 0.5))


@case()
def cb_counters_in_uneven_trees():
    """A counter on one column is a number like any other."""
    return _with_counters(_cb(grow_policy="Lossguide", depth=5, max_leaves=7))


@case(refused="embeddings")
def cb_embedding():
    """Splits test projections of a column of vectors."""
    X, labels = _labels(0.7)
    frame = pd.DataFrame({"a": X[:, 0], "vector": list(X[:, 1:])})
    model = _cb("CatBoostClassifier", embedding_features=["vector"]).fit(frame, labels)
    return model, frame[:16], _cb_raw(model)
