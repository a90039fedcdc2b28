"""Products of float32 matrices that fit in the CPU's cache, computed in blocks that fit in its vector registers.

Unlike `np.dot` in a kernel, these can add to their output, which saves a pass over it, and they never pack their
operands. Each entry is summed in order, so the result does not depend on the block size.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from tma.arrays import Float32s
from tma.jit.decorator import kernel

# A block's accumulators take half of the vector registers: 16 of 32 with AVX-512, and 8 of 16 with AVX2.
BLOCK_ROWS, BLOCK_COLUMNS = (8, 32) if "+avx512f" in get_host_cpu_features() else (4, 16)


def _build_block_product(column_count: int) -> Callable[[Float32s, Float32s, Float32s, bool, int, int], None]:
    """Return an intrinsic that computes `BLOCK_ROWS` × `column_count` entries of `out`, from `row` and `column` on.

    LLVM's loop vectoriser keeps no such block in registers, so the vector instructions are generated here.
    """
    vector_type = ir.VectorType(ir.FloatType(), column_count)
    zeros, first_lane = vector_type(None), ir.VectorType(ir.IntType(32), column_count)(None)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, out = (
            (signature.args[k], context.make_array(signature.args[k])(context, builder, arguments[k])) for k in range(3)
        )
        accumulate, first_row, column = arguments[3:]
        row_count, depth = cgutils.unpack_tuple(builder, a[1].shape)

        def get_pointer(matrix: tuple[Any, Any], *indices: Any, item_type: Any = vector_type) -> Any:
            return builder.bitcast(cgutils.get_item_pointer(context, builder, *matrix, indices), item_type.as_pointer())

        # Rows beyond the end repeat the last one. All loads precede the stores, so they store equal values.
        rows = [builder.add(first_row, first_row.type(offset)) for offset in range(BLOCK_ROWS)]
        last_row = builder.sub(row_count, row_count.type(1))
        rows = [builder.select(builder.icmp_signed("<", row, last_row), row, last_row) for row in rows]
        accumulators = [cgutils.alloca_once_value(builder, zeros) for _ in rows]
        with builder.if_then(accumulate):
            for row, accumulator in zip(rows, accumulators, strict=True):
                builder.store(builder.load(get_pointer(out, row, column), align=4), accumulator)
        with cgutils.for_range(builder, depth) as loop:
            b_row = builder.load(get_pointer(b, loop.index, column), align=4)
            for row, accumulator in zip(rows, accumulators, strict=True):
                scalar = builder.load(get_pointer(a, row, loop.index, item_type=ir.FloatType()))
                broadcast = builder.shuffle_vector(
                    builder.insert_element(zeros, scalar, ir.IntType(32)(0)), zeros, first_lane
                )
                product = builder.fmul(broadcast, b_row, flags=["contract"])
                builder.store(builder.fadd(builder.load(accumulator), product, flags=["contract"]), accumulator)
        for row, accumulator in zip(rows, accumulators, strict=True):
            builder.store(builder.load(accumulator), get_pointer(out, row, column), align=4)
        return context.get_dummy_value()

    def resolve_types(typing_context: Any, a: Any, b: Any, out: Any, accumulate: Any, row: Any, column: Any) -> Any:
        if not (a.dtype == b.dtype == out.dtype == types.float32 and b.layout == out.layout == "C"):
            raise TypeError(f"expected float32 matrices, with b and out C-contiguous, found {a}, {b} and {out}")
        return types.none(a, b, out, types.boolean, types.intp, types.intp), generate_code

    return cast(Any, intrinsic(resolve_types))


_multiply_full_block, _multiply_half_block, _multiply_quarter_block, _multiply_column = map(
    _build_block_product, (BLOCK_COLUMNS, BLOCK_COLUMNS // 2, BLOCK_COLUMNS // 4, 1)
)


@kernel(arithmetic="fused", allocates=False)
def multiply_matrices(a: Float32s, b: Float32s, out: Float32s, accumulate: bool) -> None:
    """Write `a @ b` to `out`, or add it if `accumulate`. `a` may be transposed.

    Shapes are not checked. `a.shape` gives the numbers of rows to use, so `b` and `out` may have more.
    """
    column = 0
    while column < out.shape[1]:
        width = BLOCK_COLUMNS
        while column + width > out.shape[1]:
            width = width // 2 if width > BLOCK_COLUMNS // 4 else 1
        for row in range(0, len(a), BLOCK_ROWS):
            if width == BLOCK_COLUMNS:
                _multiply_full_block(a, b, out, accumulate, row, column)
            elif width == BLOCK_COLUMNS // 2:
                _multiply_half_block(a, b, out, accumulate, row, column)
            elif width == BLOCK_COLUMNS // 4:
                _multiply_quarter_block(a, b, out, accumulate, row, column)
            else:
                _multiply_column(a, b, out, accumulate, row, column)
        column += width
