"""What input a model takes."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.utils import InputTags, get_tags

from skshapley.models.libraries import trained_columns
from skshapley.models.wrappers import innermost, is_booster, is_flaml, library_of, unwrap
from skshapley.tables import Table, check_columns
from skshapley.tables.sparse import SparseTable


def input_tags(estimator: Any) -> InputTags:
    """The tags of an explainer of this model. Of a function nothing is known, so all is allowed."""
    steps, final = unwrap(estimator)
    if not all(hasattr(part, "__sklearn_tags__") for part in (*steps, final)):
        return InputTags(allow_nan=True, sparse=True, string=True, categorical=False)
    tags = [get_tags(part).input_tags for part in (*steps, final)]
    # A pipeline's own tags ignore that its first steps may fill gaps and encode text.
    by_column = any(isinstance(step, ColumnTransformer) for step in steps)
    imputes = any(isinstance(step, SimpleImputer | KNNImputer) for step in steps)
    return InputTags(
        allow_nan=by_column or imputes or all(tag.allow_nan for tag in tags),
        sparse=all(tag.sparse for tag in tags),
        string=by_column or tags[0].string or tags[0].categorical,
        positive_only=tags[0].positive_only,
    )


def check_model_columns(estimator: Any, table: Table) -> None:
    """Raise if a frame's columns are not the ones that the model was trained on."""
    steps, final = unwrap(estimator)
    first = steps[0] if steps else final
    # CatBoost finds its columns by name, and FLAML reports those after its own preprocessing.
    if table.labels is None or library_of(first) == "catboost" or is_flaml(first):
        return
    members = getattr(first, "estimators_", None)
    member = unwrap(members[0])[1] if isinstance(members, list) and members else innermost(first)
    if library_of(first) == "lightgbm":
        expected = getattr(first, "booster_", first).feature_name()
    elif (expected := trained_columns(first)) is None:
        expected = getattr(
            first, "feature_names" if is_booster(first) else "feature_names_in_", None
        )
    if expected is None or any(isinstance(label, tuple) for label in table.labels):
        return
    names, expected = table.names, list(map(str, expected))
    if library_of(first) == "xgboost" and "qid" not in expected:  # a ranker's column of queries
        names = [name for name in names if name != "qid"]
    if library_of(member) == "lightgbm":
        # It may have been given names for display, so only one in another's place is a mistake.
        names, expected = ([name.replace(" ", "_") for name in each] for each in (names, expected))
        place = {name: j for j, name in enumerate(expected)}
        if all(place.get(name, j) == j for j, name in enumerate(names)):
            return
    check_columns(names, expected, source="the model")


def check_same_sparsity(estimator: Any, background: Table, rows: Table) -> None:
    """Refuse to convert between sparse and dense where that would change the predictions."""
    differ = isinstance(background, SparseTable) != isinstance(rows, SparseTable)
    if differ and library_of(innermost(unwrap(estimator)[1])) == "xgboost":
        raise ValueError(
            "One of the background and X is sparse and the other is dense, and XGBoost reads an "
            "absent entry as missing, not as zero. Pass both as the model was trained."
        )
