"""Images: reading a batch of them, and replacing segments by those of a fill image."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from skshapley.models.wrappers import library_of
from skshapley.removal.segments.base import Model
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option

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
