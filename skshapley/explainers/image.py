"""Shapley values of the segments of raw images."""

from collections.abc import Callable
from typing import Any

from sklearn.utils import InputTags, Tags

from skshapley.explainers.base.ragged import BaseRaggedExplainer
from skshapley.explanation.ragged import ImageExplanation, RaggedExplanation
from skshapley.games.regression import logistic
from skshapley.models.ragged import is_transformers_pipeline, takes_flat_rows
from skshapley.models.wrappers import library_of
from skshapley.removal.segments.pixels import (
    Pixels,
    check_channel_axis,
    check_fill,
    check_segments,
    find_fill,
    find_segments,
    is_per_image,
    read_images,
)
from skshapley.utils.typing import Seed


class ImageShapley(BaseRaggedExplainer[Pixels]):
    """Shapley values of the segments of each image, for any model that reads images.

    An absent segment is taken from a fill image, in all channels. The model gets the layout and
    dtype that ``explain`` was given. The values sum to the prediction minus the base value, which
    is the output for the fill. A segment that equals its fill gets exactly 0, and costs nothing.

    Parameters
    ----------
    estimator : estimator, PyTorch module or callable
        Maps a batch of images to a number or a row of numbers each. An estimator that was trained
        on one column per pixel gets ``images.reshape(n, -1)``. A trained one is used as it is; an
        untrained one is cloned and trained in ``fit``.
    segments : int, (rows, columns), "slic", array or callable, default=16
        The players. A number gives a grid of about that many nearly square cells. ``"slic"`` gives
        up to about 50 superpixels, and needs scikit-image. An array labels each pixel, with shape
        (height, width) or (n_images, height, width); a function returns one for an image. Labels
        are renumbered from 0, in order.
    fill : {"mean", "blur"}, number or array, default="mean"
        What an absent segment shows: the image's own mean per channel, the image blurred over half
        a segment's side, a number, a colour, or an image. It is rounded for integer images.
    channel_axis : {"auto", 1, -1, None}, default="auto"
        Where a batch has its channels; None if it has none. ``"auto"`` takes the one of the two
        places that has length 1, 3 or 4, and otherwise raises.
    budget : int or "auto", default="auto"
        The most images evaluated per explained image. ``"auto"`` is 2,048, or 32 per segment if
        that is more, and refuses more than 4,096 segments. A budget of ``2**n_segments`` gives
        exact values.
    solver : str, default="auto"
        Any of those of :class:`TextShapley`. ``"auto"`` is ``"logistic"`` up to 16 segments, and
        ``"kernel"`` beyond. ``"local"`` and ``"connected"`` are :class:`LocalShapley` and
        :class:`ConnectedShapley` on the graph of segments that share an edge; their values have no
        standard errors, and need not add up.
    order : int, default=1
        For ``"local"`` and ``"connected"``, how many segments a neighbourhood reaches out.
    outside : {"absent", "present"}, default="absent"
        For those two, whether segments outside the neighbourhood are filled or kept.
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
        The scale to explain. ``"auto"`` is the probability, else the decision function, else
        ``predict``.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models, up to 100.
    batch_size : int, optional
        The most images in one call of the model; only that many are held at once. By default as
        many as have 4 million numbers.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int, RandomState or Generator, optional
        Seeds the sampling. The seed is drawn in ``fit`` and is the same for each image, so an
        image's values do not depend on the others.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley import ImageShapley
    >>> def brightest(images):
    ...     return images.max(axis=(1, 2))
    >>> explainer = ImageShapley(brightest, segments=(1, 2), fill=0).fit()
    >>> explainer.explain(np.array([[[1, 2], [3, 4]]]))[0].values
    array([1.5, 2.5])
    """

    _input, _piece, _stand_in = "image", "segment", "fill"

    def __init__(
        self,
        estimator: Any,
        *,
        segments: Any = 16,
        fill: Any = "mean",
        channel_axis: int | str | None = "auto",
        budget: int | str = "auto",
        solver: str = "auto",
        order: int = 1,
        outside: str = "absent",
        response: str = "auto",
        target: Any = None,
        batch_size: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.segments = segments
        self.fill = fill
        self.channel_axis = channel_axis
        self.budget = budget
        self.solver = solver
        self.order = order
        self.outside = outside
        self.response = response
        self.target = target
        self.batch_size = batch_size
        self.verbose = verbose
        self.random_state = random_state

    def explain(self, X: Any) -> RaggedExplanation:
        """Explain each image.

        Parameters
        ----------
        X : array, tensor or list of images
            Of shape (n, height, width), (n, height, width, channels) or (n, channels, height,
            width). The images of a list may differ in size.

        Returns
        -------
        RaggedExplanation
            A sequence with an :class:`ImageExplanation` for each image.
        """
        return self._explain(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(two_d_array=False, three_d_array=True)
        return tags

    def _check_removal(self) -> None:
        if is_transformers_pipeline(self.estimator):
            raise TypeError(
                "estimator is a transformers pipeline, which takes no batch of arrays. Pass its "
                ".model, and explain the pixel_values that its image_processor returns."
            )
        check_segments(self.segments)
        check_fill(self.fill)
        check_channel_axis(self.channel_axis)

    def _cut(self, X: Any) -> list[Pixels]:
        images = read_images(X, self.channel_axis)
        each = self.segments if is_per_image(self.segments) else [self.segments] * len(images)
        if len(each) != len(images):
            raise ValueError(
                f"segments holds the labels of {len(each)} images, but X has {len(images)}. Pass "
                "one array of labels per image, or one of shape (height, width) for all."
            )
        found = []
        for (image, axis), segments in zip(images, each, strict=True):
            labels = find_segments(image, axis, segments)
            fill = find_fill(image, axis, self.fill, labels.max() + 1)
            found.append(Pixels.of(image, axis, labels, fill))
        return found

    def _automatic_solver(self, n_pieces: int) -> str:
        return "logistic" if n_pieces <= logistic.MAX_PLAYERS else "kernel"

    def _feeder(self, X: Any, first: Pixels) -> Callable[[Any], Any]:
        if takes_flat_rows(self.estimator_, first.image):
            return lambda batch: batch.reshape(len(batch), -1)
        example = X[0] if isinstance(X, list | tuple) else X
        return example.new_tensor if library_of(example) == "torch" else lambda batch: batch

    def _result(self, pieces: Pixels, **fields: Any) -> ImageExplanation:
        return ImageExplanation(
            image=pieces.image, segments=pieces.segments, channel_axis=pieces.channel_axis, **fields
        )
