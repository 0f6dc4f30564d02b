"""What ``explanation.plot`` offers."""

from typing import Any

from skshapley.plot import bar, beeswarm, dependence, heatmap, waterfall
from skshapley.plot.colours import Colours
from skshapley.plot.view import Explained, View


class Plots:
    """The plots of an explanation, reached as ``explanation.plot``.

    Each draws on ``ax``, or on a new figure, and returns the Axes. With several outputs, each shows
    them all unless ``output`` names one. Sampled values get bars of ±1.96 standard errors. Of
    very many rows a sample is drawn, and the axis says so. They need matplotlib, which the ``plot``
    extra brings.
    """

    def __init__(self, explanation: Explained) -> None:
        self._explanation = explanation

    def bar(
        self,
        *,
        max_features: int | None = 15,
        output: Any = None,
        ax: Any = None,
        by: Any = None,
        color: Any = None,
    ) -> Any:
        """The mean absolute value of each feature, largest first.

        Whiskers are the 95 % intervals of :meth:`~skshapley.Explanation.summary`. The values of a
        single row, and the mean contributions to a loss, keep their signs.

        Parameters
        ----------
        max_features : int or None, default=15
            The most features to show. The values of the others are added up into one more bar.
        output : class label or int, optional
            The one output to show. By default up to 8 get a bar each, and more are averaged.
        ax : matplotlib.axes.Axes, optional
        by : column name or array-like of shape (n,), optional
            Gives each cohort of rows its own bar. Of more than 8, numbers are cut into quarters
            and the rarest categories are merged.
        color : colour or list of colours, optional
            Of the bars: one per output or cohort, or for signed bars the negative and the positive.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return bar.bar(View(self._explanation, output), max_features, by, Colours(color), ax)

    def beeswarm(
        self,
        *,
        max_features: int | None = 15,
        output: Any = None,
        ax: Any = None,
        color: Any = None,
        cmap: Any = None,
    ) -> Any:
        """Every row's value for each feature, coloured by the rank or category of its data.

        Parameters
        ----------
        max_features : int or None, default=15
            The most features to show. The values of the others are added up into one more line.
        output : class label or int, optional
            The one output to show. By default, the strongest pairs of feature and output.
        ax : matplotlib.axes.Axes, optional
        color : colour or list of colours, optional
            One for all points, or those of the data from low to high.
        cmap : str or Colormap, optional
            For the data, from low to high.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return beeswarm.beeswarm(
            View(self._explanation, output), max_features, Colours(color, cmap), ax
        )

    def waterfall(
        self,
        row: Any = 0,
        *,
        max_features: int | None = 10,
        output: Any = None,
        ax: Any = None,
        color: Any = None,
    ) -> Any:
        """The path of one row from the base value to its prediction.

        What a method leaves over, as local ones do, is a step called "not attributed".

        Parameters
        ----------
        row : int or label, default=0
            The position of the row, or an index label that is not an integer, such as a timestamp.
        max_features : int or None, default=10
            The most features to show. The values of the others are added up into one more step.
        output : class label or int, optional
            The one output to show. By default each has its own path; more than 8 are refused.
        ax : matplotlib.axes.Axes, optional
        color : colour or list of colours, optional
            The negative and the positive colour, or one per output.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return waterfall.waterfall(
            View(self._explanation, output), row, max_features, Colours(color), ax
        )

    def force(
        self,
        row: Any = 0,
        *,
        max_features: int | None = 7,
        output: Any = None,
        ax: Any = None,
        color: Any = None,
    ) -> Any:
        """One row on one line: what raises its prediction, against what lowers it.

        Parameters
        ----------
        row : int or label, default=0
            The position of the row, or an index label that is not an integer, such as a timestamp.
        max_features : int or None, default=7
            The most features to show. The values of the others are added up into one more arrow.
        output : class label or int, optional
            The one output to show. By default each has its own line; more than 8 are refused.
        ax : matplotlib.axes.Axes, optional
        color : colour or list of colours, optional
            The negative and the positive colour.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return waterfall.force(
            View(self._explanation, output), row, max_features, Colours(color), ax
        )

    def curve(
        self,
        row: Any = 0,
        *,
        max_features: int | None = 6,
        ax: Any = None,
        color: Any = None,
        cmap: Any = None,
    ) -> Any:
        """One row's values along outputs that are numbers, such as survival times or quantiles.

        At each output, the lines add up to the prediction less the base value.

        Parameters
        ----------
        row : int or label, default=0
            The position of the row, or an index label that is not an integer, such as a timestamp.
        max_features : int or None, default=6
            The most features to show. The values of the others are added up into one more line.
        ax : matplotlib.axes.Axes, optional
        color : colour or list of colours, optional
            One per line, from the strongest feature down.
        cmap : str or Colormap, optional
            To take those colours from.

        Returns
        -------
        matplotlib.axes.Axes
        """
        view = View(self._explanation)
        return waterfall.curve(view, row, max_features, Colours(color, cmap), ax)

    def decision(
        self,
        *,
        max_features: int | None = 15,
        output: Any = None,
        ax: Any = None,
        color: Any = None,
        cmap: Any = None,
    ) -> Any:
        """Each row's path from its base value, at the bottom, up to its prediction.

        Parameters
        ----------
        max_features : int or None, default=15
            The most features to show. The values of the others are added up into one more step.
        output : class label or int, optional
            The one output to show. By default each has its own colour; more than 8 are refused.
        ax : matplotlib.axes.Axes, optional
        color : colour or list of colours, optional
            Of the lines: one per output, or per row if there are few.
        cmap : str or Colormap, optional
            For the lines of many rows, by where they end.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return waterfall.decision(
            View(self._explanation, output), max_features, Colours(color, cmap), ax
        )

    def scatter(
        self,
        feature: str | int,
        *,
        color: Any = None,
        column: Any = None,
        output: Any = None,
        ax: Any = None,
        alpha: float | None = None,
        hist: bool = True,
        cmap: Any = None,
    ) -> Any:
        """One feature's values against its data. Missing values have a strip of their own.

        Parameters
        ----------
        feature : str or int
            Its name or position.
        color : str, int, "auto" or colour, optional
            Another feature to colour the points by, which shows how the two interact. ``"auto"``
            takes the one that best accounts for their vertical spread, if any does. What names no
            feature is a matplotlib colour, or a list with one per output.
        column : str, optional
            For a group, the column to put on the axis. By default, the group's combinations of
            values if there are at most 20, and otherwise its first column.
        output : class label or int, optional
            The one output to show. By default each has its own colour.
        ax : matplotlib.axes.Axes, optional
        alpha : float, optional
            The opacity of the points. By default it falls with their number.
        hist : bool, default=True
            Whether to draw a histogram of the data below the points.
        cmap : str or Colormap, optional
            For the feature in ``color``, or for the outputs.

        Returns
        -------
        matplotlib.axes.Axes
        """
        view = View(self._explanation, output)
        return dependence.scatter(view, feature, color, cmap, column, alpha, hist, ax)

    def pair(
        self, a: str | int, b: str | int, *, output: Any = None, ax: Any = None, cmap: Any = None
    ) -> Any:
        """How two features act together.

        For a result of ``explain_interactions``: their interaction against the data of ``a``,
        coloured by ``b``. Otherwise: the rows at their data, coloured by the sum of both values.

        Parameters
        ----------
        a : str or int
            The name or position of the feature on the horizontal axis.
        b : str or int
            The other feature.
        output : class label or int, optional
            The output to show, which is needed if there are several.
        ax : matplotlib.axes.Axes, optional
        cmap : str or Colormap, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return dependence.pair(View(self._explanation, output), a, b, Colours(cmap=cmap), ax)

    def heatmap(
        self,
        *,
        max_features: int | None = 15,
        order: str = "prediction",
        output: Any = None,
        ax: Any = None,
        cmap: Any = None,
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
        cmap : str or Colormap, optional
            Its middle stands for zero.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return heatmap.heatmap(
            View(self._explanation, output), max_features, order, Colours(cmap=cmap), ax
        )

    def interactions(
        self, *, max_features: int | None = 10, output: Any = None, ax: Any = None, cmap: Any = None
    ) -> Any:
        """The mean absolute interaction of each pair, for a result of ``explain_interactions``.

        Parameters
        ----------
        max_features : int or None, default=10
            How many of the features that interact most to show.
        output : class label or int, optional
            The one output to show. By default, the mean over outputs.
        ax : matplotlib.axes.Axes, optional
        cmap : str or Colormap, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return heatmap.interactions(
            View(self._explanation, output), max_features, Colours(cmap=cmap), ax
        )
