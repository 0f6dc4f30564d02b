"""A parser for the binary JSON that XGBoost writes, whose number arrays need no conversion."""

from struct import Struct
from typing import Any

import numpy as np

_CODES = dict(zip(b"iUIlLdD", ("b", "B", "h", "i", "q", "f", "d"), strict=True))
_NUMBERS = {marker: Struct(">" + code) for marker, code in _CODES.items()}
_DTYPES = {marker: np.dtype(">" + code) for marker, code in _CODES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _STRING, _TYPED = b"{}[S$"
# XGBoost writes every length as the marker L and 64 bits, and counts every array.
_length = Struct(">xq").unpack_from
_LENGTH_SIZE = 9


def parse_ubjson(data: bytes) -> Any:
    """Return dicts, lists, text and numbers; typed arrays become big-endian views of ``data``."""
    return _parse(data, 0)[0]


def _parse(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at a position, and the position after it."""
    marker, at = data[at], at + 1
    if marker == _ARRAY:
        if data[at] == _TYPED:  # $, the type, #, the length
            dtype, start = _DTYPES[data[at + 1]], at + 3 + _LENGTH_SIZE
            array = np.frombuffer(data, dtype, _length(data, at + 3)[0], start)
            return array, start + array.nbytes
        (count,), at = _length(data, at + 1), at + 1 + _LENGTH_SIZE
        items = []
        for _ in range(count):
            item, at = _parse(data, at)
            items.append(item)
        return items, at
    if marker == _OBJECT:
        members = {}
        while data[at] != _OBJECT_END:
            end = at + _LENGTH_SIZE + _length(data, at)[0]
            key = data[at + _LENGTH_SIZE : end].decode()
            members[key], at = _parse(data, end)
        return members, at + 1
    if marker == _STRING:
        end = at + _LENGTH_SIZE + _length(data, at)[0]
        return data[at + _LENGTH_SIZE : end].decode(errors="replace"), end
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    number = _NUMBERS[marker]
    return number.unpack_from(data, at)[0], at + number.size
