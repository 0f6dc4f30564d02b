"""Drives the tree kernels. Every module but ``family`` loads numba."""
