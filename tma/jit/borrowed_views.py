"""Borrowed views of arrays, which bypass Numba's reference counting.

Numba increments the reference count of every array in a tuple each time that the tuple is passed to a function, and it
cannot optimise that away in a loop with branches. In the IMM, reference counting took more time than the filtering.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic


def _build_borrowed_views(typing_context: Any, argument_type: Any) -> Any:
    def clear_meminfo(context: Any, builder: Any, numba_type: Any, llvm_value: Any) -> Any:
        if isinstance(numba_type, types.Array):
            array = context.make_array(numba_type)(context, builder, llvm_value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        for index, element_type in enumerate(numba_type if isinstance(numba_type, types.BaseTuple) else ()):
            view = clear_meminfo(context, builder, element_type, builder.extract_value(llvm_value, index))
            llvm_value = builder.insert_value(llvm_value, view, index)
        return llvm_value

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        views = clear_meminfo(context, builder, argument_type, arguments[0])
        # Numba releases the result, so any reference that remains, as in an optional array, must be counted.
        return impl_ret_borrowed(context, builder, argument_type, views)

    return argument_type(argument_type), generate_code


# Call this inside a kernel, on arrays or tuples of arrays that the caller keeps alive. Never return its result.
borrow_views = cast(Callable[[Any], Any], intrinsic(_build_borrowed_views))
