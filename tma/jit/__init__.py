"""Compilation with Numba: the `kernel` decorator, its disk cache, explicit SIMD, and calls through addresses."""
