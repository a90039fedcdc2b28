"""Validate a bearings plan and build its stages. This package does not import NumPy, Numba or TensorFlow."""
