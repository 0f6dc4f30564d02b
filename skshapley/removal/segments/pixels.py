"""Images: reading them, cutting them into segments, and filling the absent ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import ndimage, sparse

from skshapley.models.wrappers import library_of
from skshapley.removal.segments.base import Model
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option, require

_USUAL_CHANNELS = (1, 3, 4)
_CELLS_PER_CALL = 1 << 22  # 27 colour images of 224 x 224


def as_array(pixels: Any) -> Array:
    """An array, tensor or Pillow image as an array, which may share its memory."""
    return pixels.detach().cpu().numpy() if library_of(pixels) == "torch" else np.asarray(pixels)


def read_images(X: Any, channel_axis: Any) -> list[tuple[Array, int | None]]:
    """A copy of each image, with its own channel axis: 0, 2, or None if it has none."""
    if hasattr(X, "columns") or isinstance(X, str | Mapping) or not isinstance(X, Iterable):
        raise TypeError(
            f"X is a {type(X).__name__}. Pass an array of images or a list of them, such as "
            "[image]."
        )
    images = [np.array(as_array(image), order="C") for image in X]
    for image in images:
        shape = (len(images), *image.shape)
        if image.dtype.kind not in "fiub":
            raise TypeError(f"X has dtype {image.dtype}. Pass the pixels of images, as numbers.")
        if image.ndim not in (2, 3) or not image.size:
            raise ValueError(
                f"X has shape {shape}. Pass images of shape (n, height, width), (n, height, width, "
                "channels) or (n, channels, height, width); for a single one, image[None]."
            )
    return [(image, _channel_axis((len(images), *image.shape), channel_axis)) for image in images]


def check_channel_axis(channel_axis: Any) -> None:
    """Raise unless this is a place for the channels of a batch."""
    if isinstance(channel_axis, Integral) and channel_axis not in (1, -3, 3, -1):
        raise ValueError(
            f"channel_axis={channel_axis} is not supported. Axes are counted on the batch: use 1 "
            "for (n, channels, height, width), and -1 for (n, height, width, channels)."
        )
    check_option(channel_axis, "channel_axis", ("auto", None, 1, -1, 3, -3))


def _channel_axis(shape: tuple[int, ...], given: Any) -> int | None:
    if len(shape) == 3:
        n, height, width = shape
        is_strip = width in _USUAL_CHANNELS and min(n, height) >= 8 and height >= 2 * width + 2
        if given is None or (given == "auto" and not is_strip):
            return None
        raise ValueError(
            f"X has shape {shape}, which may be a single image with channels. For that, pass "
            f"X[None]. For {n} images without channels, set channel_axis=None."
        )
    if given not in ("auto", None):
        return int(given) % 4 - 1
    candidates = [axis for axis in (0, 2) if shape[axis + 1] in _USUAL_CHANNELS]
    if given is None or len(candidates) != 1:
        raise ValueError(
            f"X has shape {shape}, and channel_axis={given!r} does not tell where its channels "
            "are. Set channel_axis=1 if they come first, or channel_axis=-1 if last."
        )
    return candidates[0]


def channels_last(image: Array, channel_axis: int | None) -> Array:
    """A view of shape ``(height, width, channels)``."""
    return image[..., None] if channel_axis is None else np.moveaxis(image, channel_axis, -1)


@dataclass(frozen=True)
class Pixels:
    """An image whose players are its segments, each across all channels."""

    image: Array  # in the user's layout and dtype
    channel_axis: int | None
    segments: Array  # (height, width) numbered from 0
    fill: Array  # broadcasts to the image
    active: Array

    @classmethod
    def of(cls, image: Array, channel_axis: int | None, segments: Array, fill: Array) -> "Pixels":
        differs = channels_last(image != fill, channel_axis).any(axis=2)
        active = np.bincount(segments[differs], minlength=segments.max() + 1) > 0
        return cls(image, channel_axis, segments, fill, active)

    def graph(self) -> sparse.csr_array:
        """Segments are neighbours if they share an edge."""
        labels, d = self.segments, len(self.active)
        starts = np.r_[labels[:-1].ravel(), labels[:, :-1].ravel()]
        ends = np.r_[labels[1:].ravel(), labels[:, 1:].ravel()]
        one_way = sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(d, d))
        return one_way + one_way.T

    def whole(self) -> Array:
        return self.image[None].copy()

    def evaluate(self, model: Model, masks: Array, batch_size: int | None) -> Array:
        packed = np.ascontiguousarray(np.packbits(masks & self.active, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, distinct, place = np.unique(keys, return_index=True, return_inverse=True)
        step = batch_size or max(1, _CELLS_PER_CALL // self.image.size)
        batches = np.split(masks[distinct], range(step, len(distinct), step))
        return np.concatenate([model(self.edited(batch)) for batch in batches])[place]

    def edited(self, masks: Array) -> Array:
        """The image with only the segments of each mask."""
        present = masks.take(self.segments, axis=1)
        if self.channel_axis is not None:
            present = np.expand_dims(present, self.channel_axis + 1)
        return np.ascontiguousarray(np.where(present, self.image, self.fill))


# Cutting an image into segments, and choosing what fills an absent one.


_SLIC_SEGMENTS = 50


def check_segments(segments: Any) -> None:
    """Raise for what can describe the segments of no image."""
    if isinstance(segments, str):
        check_option(segments, "segments", ("slic",))
        require("skimage.segmentation", extra="image", needed_by="segments='slic'")
    elif callable(segments) or is_per_image(segments):
        return
    elif np.shape(segments) == (2,):
        for side in segments:
            check_count(side, "Each of the rows and columns of segments")
    elif np.ndim(segments) != 2:
        check_count(segments, "segments, unless it is (rows, columns), 'slic' or labels,")


def is_per_image(segments: Any) -> bool:
    """Whether ``segments`` holds one array of labels for each image."""
    if isinstance(segments, list | tuple):  # the images may differ in size
        return len(segments) > 0 and np.ndim(segments[0]) == 2
    return np.ndim(segments) == 3


def find_segments(image: Array, channel_axis: int | None, segments: Any) -> Array:
    """The segment of each pixel, ``(height, width)``, numbered from 0."""
    pixels = channels_last(image, channel_axis)
    shape = pixels.shape[:2]
    if isinstance(segments, str):
        labels = _superpixels(pixels)
    elif callable(segments):
        labels = as_array(segments(image.copy()))
    else:
        labels = as_array(segments) if np.ndim(segments) == 2 else _grid(shape, segments)
    is_whole = labels.dtype.kind in "iub" or (labels.dtype.kind == "f" and not (labels % 1).any())
    if labels.shape != shape or not is_whole:
        raise ValueError(
            f"segments gives labels of shape {labels.shape} and dtype {labels.dtype}, for an image "
            f"of height and width {shape}. Give each pixel one whole number."
        )
    return np.unique(labels, return_inverse=True)[1].reshape(shape)


def _grid(shape: tuple[int, ...], cells: Any) -> Array:
    height, width = shape
    if np.ndim(cells):
        rows, columns = cells
    else:
        rows = int(np.clip(round(np.sqrt(cells * height / width)), 1, min(height, cells)))
        columns = max(1, round(cells / rows))
    row, column = np.arange(height) * rows // height, np.arange(width) * columns // width
    return row[:, None] * columns + column


def _superpixels(pixels: Array) -> Array:
    slic = require("skimage.segmentation", extra="image", needed_by="segments='slic'").slic
    # Three channels are compared in Lab, whose range is 100 times that of the others.
    compactness = 10 if pixels.shape[2] == 3 else 0.1
    return slic(pixels.astype(np.float64), _SLIC_SEGMENTS, compactness)


def check_fill(fill: Any) -> None:
    """Raise for what can fill no image."""
    if isinstance(fill, str):
        check_option(fill, "fill", ("mean", "blur"))
    elif as_array(fill).dtype.kind not in "fiub" or not np.isfinite(as_array(fill)).all():
        raise ValueError(
            f"fill={fill!r:.60} is not supported. Use 'mean', 'blur', or a finite number, colour "
            "or image."
        )


def find_fill(image: Array, channel_axis: int | None, fill: Any, n_segments: int) -> Array:
    """What absent segments show. It has the image's dtype, and broadcasts to its shape."""
    pixels = channels_last(image, channel_axis)
    if isinstance(fill, str):
        found = _from_image(pixels, fill, n_segments)
    elif np.shape(fill) == image.shape:
        found = channels_last(as_array(fill), channel_axis)
    elif np.shape(fill) in ((), pixels.shape[2:]):
        found = as_array(fill).reshape(1, 1, -1)
    else:
        raise ValueError(
            f"fill has shape {tuple(np.shape(fill))}. Pass a number, a colour of shape "
            f"{pixels.shape[2:]}, or an image of shape {image.shape}."
        )
    found = _as_dtype(found, image.dtype)
    return found[..., 0] if channel_axis is None else np.moveaxis(found, -1, channel_axis)


def _from_image(pixels: Array, fill: str, n_segments: int) -> Array:
    if not np.isfinite(pixels).all():
        raise ValueError(
            f"An image holds NaN or infinity, so fill={fill!r} would too. Replace those pixels, or "
            "pass a number as fill."
        )
    # Relative to one pixel, so that a plain image equals its fill to the last bit.
    corner = pixels[:1, :1].astype(np.float64)
    offsets = np.ascontiguousarray(pixels) - corner
    if fill == "mean":
        return corner + offsets.mean(axis=(0, 1))
    sigma = np.sqrt(pixels[..., 0].size / n_segments) / 2  # half a typical segment's side
    return corner + ndimage.gaussian_filter(offsets, (sigma, sigma, 0))


def _as_dtype(fill: Array, dtype: np.dtype) -> Array:
    if dtype.kind == "f":
        return fill.astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    rounded = np.rint(fill.astype(np.float64))
    if rounded.min() < low or rounded.max() > high:
        raise ValueError(
            f"fill runs from {fill.min():g} to {fill.max():g}, and images of dtype {dtype} hold "
            f"{low} to {high}. Pass a fill in that range, or images of floats."
        )
    return rounded.astype(dtype)
