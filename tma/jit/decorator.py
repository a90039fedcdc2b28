"""The decorator that marks a function for compilation."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar, cast, overload

import numba

from tma.arrays import wrap_angle
from tma.jit.cache import locate_cache
from tma.jit.linking import CalleeCompiler, Kernel, NotifyingCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Arithmetic = Literal["ieee", "fused", "fast", "caller"]

_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ARITHMETIC_OPTIONS: dict[Arithmetic, dict[str, Any]] = {
    "ieee": {"fastmath": False},
    "fused": {"fastmath": {"contract"}},
    "fast": {"fastmath": {"contract", "reassoc", "arcp", "nsz"}},
    "caller": {"inline": "always"},
}


@overload
def kernel(function: Function, *, owner: Callable[..., Any] = ...) -> Function: ...
@overload
def kernel(
    *, arithmetic: Arithmetic = ..., inline: bool = ..., allocates: bool = ...
) -> Callable[[Function], Function]: ...
def kernel(
    function: Any = None,
    *,
    arithmetic: Arithmetic = "ieee",
    inline: bool = False,
    allocates: bool = True,
    owner: Callable[..., Any] | None = None,
) -> Any:
    """Compile a function with Numba at its first call, and cache the machine code on disk.

    Args:
        arithmetic: "ieee" gives the same bits on every CPU, and the simulator must use nothing else. "fused" allows
            fused multiply-add. "fast" also reorders sums, so that they vectorise. "caller" substitutes the body into
            each caller, whose arithmetic then applies. NaN and infinity always keep their meaning.
        inline: Force inlining, for a small function in a hot loop.
        allocates: False omits reference counting, which compiles and runs faster, but forbids creating arrays.
        owner: For a closure, a function of the module that specialises it. The closure is cached under that
            module's sources, and must capture only the results of `register_callee`.
    """
    if function is None:
        return partial(kernel, arithmetic=arithmetic, inline=inline, allocates=allocates)
    if numba.config.DISABLE_JIT:
        return function
    if owner:
        function.__qualname__ = f"{owner.__module__}.{owner.__qualname__}.{function.__name__}"
    options = _COMMON_OPTIONS | _ARITHMETIC_OPTIONS[arithmetic] | {"nopython": True, "nogil": True}
    options |= ({"forceinline": True} if inline else {}) | ({} if allocates else {"_nrt": False})
    compiled = Kernel(function, targetoptions=options, pipeline_class=NotifyingCompiler)
    compiled.cache_directory = locate_cache((owner or function).__code__.co_filename)  # Before the file can change.
    return compiled


def register_callee(function: Function, arithmetic: Arithmetic = "fused", inline: bool = True) -> Function:
    """Let kernels call a plain Python function, and return that function.

    Numba pickles a closure's variables to form its cache key. A plain function pickles by name, and a kernel does not.
    """
    options = _COMMON_OPTIONS | _ARITHMETIC_OPTIONS[arithmetic] | {"forceinline": inline}
    return cast(Function, numba.extending.register_jitable(pipeline_class=CalleeCompiler, **options)(function))


register_callee(wrap_angle, "ieee")  # Registered here so that scoring can use it without importing Numba.
