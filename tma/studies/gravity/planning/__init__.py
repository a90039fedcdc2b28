"""Convert a plan to stages. Nothing here imports Numba or TensorFlow."""
