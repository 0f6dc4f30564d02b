"""Pairwise interaction values, for the explainers that have them."""

from typing import Any

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import fit_of
from skshapley.explanation import Explanation

MAX_INTERACTION_BYTES = 4 << 30


class ExplainsInteractions(BaseExplainer):
    """Adds ``explain_interactions``."""

    def explain_interactions(self, X: Any) -> Explanation:
        """Split each Shapley value into a main effect and pairwise interactions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns of the background.

        Returns
        -------
        Explanation
            With ``values`` of shape (n, d, d) or (n, d, d, k): half the Shapley interaction index
            off the diagonal, and rows that sum to the Shapley values.
        """
        fit = fit_of(self)
        rows, problem = fit.read_request(X), fit.problem
        n_players, n_outputs = len(problem.players), problem.response.n_outputs
        size = 8 * len(rows) * n_players**2 * n_outputs
        if size > MAX_INTERACTION_BYTES:
            raise ValueError(
                f"Interactions of {len(rows)} rows, {n_players} features and {n_outputs} output(s) "
                f"take {size / 2**30:.1f} GiB, and the limit is {MAX_INTERACTION_BYTES >> 30} GiB. "
                "Explain fewer rows per call, choose one target, merge columns with "
                "feature_groups, or use explain()."
            )
        return fit.explain_rows(rows, fit.chosen._interaction_engine(fit), pairs=True)
