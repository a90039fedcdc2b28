"""Arithmetic for kernels that are compiled with fast-math flags. Such kernels must not use `**`.

Numba compiles `**` once in a process, with the flags of whichever kernel needs it first. The last bits of a result
would then depend on the order in which kernels were compiled.
"""

from tma.jit.decorator import kernel


@kernel(arithmetic="fused", inline=True)
def square(x: float) -> float:
    return x * x
