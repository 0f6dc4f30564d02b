"""A parser for FlatBuffers, in which CatBoost saves a model. Arrays are views of the bytes."""

from struct import unpack_from
from typing import Any, Self

import numpy as np

from skshapley.utils.typing import Array


class Record:
    """A FlatBuffers table. Fields go by their number in the schema, and any may be absent."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data, self._start = data, _follow(data, pointer)
        index = self._start - unpack_from("<i", data, self._start)[0]
        n_fields = unpack_from("<H", data, index)[0] // 2 - 2
        self._offsets = unpack_from(f"<{n_fields}H", data, index + 4)

    def number(self, field: int, code: str = "i", default: float = 0) -> Any:
        """A scalar of a ``struct`` type. Writers leave out one that equals its default."""
        at = self._place(field)
        return unpack_from("<" + code, self._data, at)[0] if at else default

    def array(self, field: int, dtype: Any) -> Array:
        start, length = self._vector(field)
        return np.frombuffer(self._data, dtype, length, start)

    def text(self, field: int) -> str:
        return self.array(field, "u1").tobytes().decode(errors="replace")

    def record(self, field: int) -> Self:
        return type(self)(self._data, self._place(field))

    def records(self, field: int) -> list[Self]:
        start, length = self._vector(field)
        return [type(self)(self._data, start + 4 * i) for i in range(length)]

    def _place(self, field: int) -> int:
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return offset and self._start + offset

    def _vector(self, field: int) -> tuple[int, int]:
        if not (pointer := self._place(field)):
            return 0, 0
        at = _follow(self._data, pointer)
        return at + 4, unpack_from("<I", self._data, at)[0]


def _follow(data: bytes, pointer: int) -> int:
    return pointer + unpack_from("<I", data, pointer)[0]
