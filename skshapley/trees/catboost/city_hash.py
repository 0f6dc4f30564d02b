"""CityHash64 1.0 (Pike and Alakuijala, 2011), by which CatBoost knows a category.

CatBoost stores only the hashes, and has no public function that computes one.
"""

_MASK = (1 << 64) - 1
_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_PAIR_FACTOR = 0x9DDFEA08EB382D69


def city_hash(text: bytes) -> int:
    """The unsigned 64-bit hash. Sums and products grow freely until a step needs 64 bits."""
    if len(text) <= 16:
        return _up_to_16(text) & _MASK
    if len(text) <= 32:
        return _up_to_32(text)
    return _up_to_64(text) & _MASK if len(text) <= 64 else _longer(text)


def _word(text: bytes, at: int, size: int = 8) -> int:
    at %= len(text)
    return int.from_bytes(text[at : at + size], "little")


def _rotate(x: int, by: int) -> int:
    x &= _MASK
    return (x >> by | x << 64 - by) & _MASK


def _fold(x: int) -> int:
    x &= _MASK
    return x ^ x >> 47


def _pair(u: int, v: int) -> int:
    return _fold((v ^ _fold((u ^ v) * _PAIR_FACTOR)) * _PAIR_FACTOR) * _PAIR_FACTOR & _MASK


def _up_to_16(text: bytes) -> int:
    n = len(text)
    if n > 8:
        last = _word(text, -8)
        return _pair(_word(text, 0), _rotate(last + n, n)) ^ last
    if n >= 4:
        return _pair(n + (_word(text, 0, 4) << 3), _word(text, -4, 4))
    if n:
        return _fold((text[0] + (text[n // 2] << 8)) * _K2 ^ (n + (text[-1] << 2)) * _K3) * _K2
    return _K2


def _up_to_32(text: bytes) -> int:
    a, b, c, d = _word(text, 0) * _K1, _word(text, 8), _word(text, -8) * _K2, _word(text, -16) * _K0
    return _pair(_rotate(a - b, 43) + _rotate(c, 30) + d, a + _rotate(b ^ _K3, 20) - c + len(text))


def _up_to_64(text: bytes) -> int:
    def half(start: int, at: int) -> tuple[int, int]:
        second, third, last = (_word(text, at + step) for step in (8, 16, 24))
        total = start + second + third
        turns = _rotate(start + last, 52) + _rotate(start, 37) + _rotate(start + second, 7)
        return total + last, turns + _rotate(total, 31)

    v = half(_word(text, 0) + (len(text) + _word(text, -16)) * _K0, 0)
    w = half(_word(text, 16) + _word(text, -32), -32)
    return _fold(_fold((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


def _longer(text: bytes) -> int:
    def absorb(at: int, a: int, b: int) -> tuple[int, int]:
        first, second, third, last = (_word(text, at + step) for step in (0, 8, 16, 24))
        a += first
        total = a + second + third
        return (total + last) & _MASK, (_rotate(b + a + last, 21) + _rotate(total, 44) + a) & _MASK

    n = len(text)
    v, w = absorb(-64, n, _word(text, -16) ^ _K1), absorb(-32, n * _K1, _K0)
    z = (_word(text, -56) ^ _K0) + _fold(v[1]) * _K1
    x, y = _rotate(z + _word(text, 0), 39) * _K1, _rotate(_word(text, -16) ^ _K1, 33) * _K1
    for at in range(0, (n - 1) & ~63, 64):
        x = _rotate(x + y + v[0] + _word(text, at + 16), 37) * _K1 ^ w[1]
        y = _rotate(y + v[1] + _word(text, at + 48), 42) * _K1 ^ v[0]
        z = _rotate(z ^ w[0], 33)
        v, w = absorb(at, v[1] * _K1, x + w[0]), absorb(at + 32, z + w[1], y)
        x, z = z, x
    return _pair(_pair(v[0], w[0]) + _fold(y) * _K1 + z, _pair(v[1], w[1]) + x)
