"""What ``explanation.plot`` offers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from skshapley.plot import bars, grids, points
from skshapley.plot.view import View

if TYPE_CHECKING:
    from skshapley.explanation import Explanation


class Plots:
    """The plots of an explanation, reached as ``explanation.plot``.

    Each draws on ``ax``, or on a new figure, and returns the Axes. With several outputs, each shows
    them all unless ``output`` names one. Sampled values get bars of ±1.96 standard errors. They
    need matplotlib, which the ``plot`` extra brings.
    """

    def __init__(self, explanation: Explanation) -> None:
        self._explanation = explanation

    def bar(self, *, max_features: int | None = 15, output: Any = None, ax: Any = None) -> Any:
        """The mean absolute value of each feature, largest first.

        Parameters
        ----------
        max_features : int or None, default=15
            The most features to show. The values of the others are added up into one more bar.
        output : class label or int, optional
            The one output to show. By default up to 8 get a bar each, and more are averaged.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return bars.bar(View(self._explanation, output), max_features, ax)

    def beeswarm(self, *, max_features: int | None = 15, output: Any = None, ax: Any = None) -> Any:
        """Every row's value for each feature, coloured by the rank of its data.

        Parameters
        ----------
        max_features : int or None, default=15
            The most features to show. The values of the others are added up into one more line.
        output : class label or int, optional
            The one output to show. By default, the strongest pairs of feature and output.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return points.beeswarm(View(self._explanation, output), max_features, ax)

    def waterfall(
        self, row: int = 0, *, max_features: int | None = 10, output: Any = None, ax: Any = None
    ) -> Any:
        """The path of one row from the base value to its prediction.

        What a method leaves over, as local ones do, is a step called "not attributed".

        Parameters
        ----------
        row : int, default=0
            The position of the row.
        max_features : int or None, default=10
            The most features to show. The values of the others are added up into one more step.
        output : class label or int, optional
            The one output to show. By default each has its own path; more than 8 are refused.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return bars.waterfall(View(self._explanation, output), row, max_features, ax)

    def scatter(
        self,
        feature: str | int,
        *,
        color: str | int | None = None,
        column: Any = None,
        output: Any = None,
        ax: Any = None,
    ) -> Any:
        """One feature's values against its data. Missing values have a strip of their own.

        Parameters
        ----------
        feature : str or int
            Its name or position.
        color : str or int, optional
            Another feature to colour the points by, which shows how the two interact.
        column : str, optional
            For a group, the column to put on the axis. By default, the group's combinations of
            values if there are at most 20, and otherwise its first column.
        output : class label or int, optional
            The one output to show. By default each has its own colour.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return points.scatter(View(self._explanation, output), feature, color, column, ax)

    def heatmap(
        self,
        *,
        max_features: int | None = 15,
        order: str = "prediction",
        output: Any = None,
        ax: Any = None,
    ) -> Any:
        """All values as colours, with a line per feature and a column per explained row.

        Parameters
        ----------
        max_features : int or None, default=15
            The most features to show. The values of the others are added up into one more line.
        order : {"prediction", "data"}, default="prediction"
            Sort the rows by prediction, or leave them as they were given.
        output : class label or int, optional
            The one output to show. By default, the strongest pairs of feature and output.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return grids.heatmap(View(self._explanation, output), max_features, order, ax)

    def interactions(
        self, *, max_features: int | None = 10, output: Any = None, ax: Any = None
    ) -> Any:
        """The mean absolute interaction of each pair, for a result of ``explain_interactions``.

        Parameters
        ----------
        max_features : int or None, default=10
            How many of the features that interact most to show.
        output : class label or int, optional
            The one output to show. By default, the mean over outputs.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return grids.interactions(View(self._explanation, output), max_features, ax)
