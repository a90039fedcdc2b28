"""Calls to a kernel by its address. It is not linked into its caller, so two processes can compile the two at once."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic

_addresses: dict[tuple[Any, bytes], int] = {}


def compile_kernel_address(function: Any, *arguments: Any) -> int:
    """Compile a kernel that returns a bool for the types of `arguments`, and return its address."""
    key = function, compute_fingerprint(arguments)  # Unlike this, `typeof` takes milliseconds for structured arrays.
    if key not in _addresses:
        function.compile(signature := tuple(map(numba.typeof, arguments)))
        result = function.overloads[signature]
        _addresses[key] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return _addresses[key]


def _build_call(typing_context: Any, address: Any, arguments: Any) -> Any:
    def generate_call(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        function_type = context.call_conv.get_function_type(types.boolean, tuple(arguments))
        function = builder.inttoptr(values[0], function_type.as_pointer())
        operands = cgutils.unpack_tuple(builder, values[1])
        status, result = context.call_conv.call_function(builder, function, types.boolean, tuple(arguments), operands)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return types.boolean(types.intp, arguments), generate_call


# For use inside kernels. The tuple of arguments must have the types that the address was compiled for.
call_kernel_address = cast(Callable[[int, tuple[Any, ...]], bool], intrinsic(_build_call))
