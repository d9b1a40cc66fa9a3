"""The compiled back end, in numba."""
