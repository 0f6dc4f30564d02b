"""What input a model takes."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.utils import InputTags, get_tags

from skshapley.models.wrappers import is_booster, library_of, unwrap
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
    library, names = library_of(first), table.names
    if table.labels is None or library == "catboost":  # CatBoost finds its columns by name
        return
    if library == "lightgbm":
        expected = getattr(first, "booster_", first).feature_name()
        if expected == [f"Column_{j}" for j in range(len(expected))]:
            return
        names = [name.replace(" ", "_") for name in names]
    elif is_booster(first):
        expected = first.feature_names
    else:
        expected = getattr(first, "feature_names_in_", None)
    if expected is not None and not any(isinstance(label, tuple) for label in table.labels):
        check_columns(names, list(expected), source="the model")


def check_same_sparsity(estimator: Any, background: Table, rows: Table) -> None:
    """Refuse to convert between sparse and dense where that would change the predictions."""
    differ = isinstance(background, SparseTable) != isinstance(rows, SparseTable)
    if differ and library_of(unwrap(estimator)[1]) == "xgboost":
        raise ValueError(
            "One of the background and X is sparse and the other is dense, and XGBoost reads an "
            "absent entry as missing, not as zero. Pass both as the model was trained."
        )
