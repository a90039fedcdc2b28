"""Calls from a kernel to a function that is chosen at run time, so that the kernel is compiled only once.

Every such function has the C signature `void f(void *parameters, double *inputs, double *outputs)`.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from tma.arrays import Floats
from tma.jit.cache import enable_caching, locate_cache

_SIGNATURE = types.void(types.voidptr, types.CPointer(types.float64), types.CPointer(types.float64))
_compiled_functions: list[CFunc] = []  # Their machine code must outlive every address that was handed out.


def compile_function_pointer(function: Callable[..., None], cache_source_file: str | None) -> int:
    """Compile `function` now, and return its address. With a `cache_source_file`, it is cached under that file."""
    compiled = CFunc(function, (_SIGNATURE.args, types.void), locals={}, options={"error_model": "numpy"})
    if cache_source_file:
        enable_caching(compiled, locate_cache(cache_source_file))
    compiled.compile()
    _compiled_functions.append(compiled)
    return cast(int, compiled.address)


def _build_call(typing_context: Any, address: Any, parameters: Any, inputs: Any, outputs: Any) -> Any:
    def generate_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else cgutils.alloca_once_value(builder, value)
            for kind, value in zip(signature.args[1:], arguments[1:], strict=True)
        ]
        function_type = context.get_function_pointer_type(types.ExternalFunctionPointer(_SIGNATURE, id))
        cast_pointers = map(builder.bitcast, pointers, function_type.pointee.args)
        builder.call(builder.inttoptr(arguments[0], function_type), list(cast_pointers))
        return context.get_dummy_value() if isinstance(outputs, types.Array) else builder.load(pointers[-1])

    result = types.none if isinstance(outputs, types.Array) else outputs
    return result(types.intp, parameters, inputs, outputs), generate_call


# For use inside kernels. Each argument is a contiguous array or a tuple of floats. If `outputs` is an array, it is
# changed in place. If it is a tuple, a changed copy is returned.
call_function_pointer = cast(Callable[[int, Floats, tuple[float, ...], Any], Any], intrinsic(_build_call))
