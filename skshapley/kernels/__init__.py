"""Compiled loops: arrays in, arrays out. Import these lazily, since they load numba."""
