"""Forward and backward passes in Numba and BLAS, for the layers that TensorFlow is slow at on a CPU."""
