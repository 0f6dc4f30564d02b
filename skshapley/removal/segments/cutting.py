"""Cutting an image into segments, and choosing what fills an absent one."""

from typing import Any

import numpy as np
from scipy import ndimage

from skshapley.removal.segments.pixels import as_array, channels_last
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option, require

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
