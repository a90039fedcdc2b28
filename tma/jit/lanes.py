"""Explicit SIMD for kernels: LANE_COUNT floats as one value, with +, −, ×, `np.minimum`, `np.maximum` and `np.greater`.

LLVM's own vectoriser suits long loops. On loops of a few dozen elements, its alias checks and scalar remainders take
most of the time. Each function here has a NumPy body, which defines it and runs if compilation is disabled.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from tma.arrays import Floats
from tma.jit.aligned import allocate_zeros

LANE_COUNT = 8
Lanes = Floats


def allocate_lanes(row_count: int, column_count: int) -> Floats:
    """Return a matrix of zeros, whose rows are padded to a multiple of LANE_COUNT and aligned to cache lines."""
    return allocate_zeros(row_count, column_count + -column_count % LANE_COUNT, dtype=float)


def fill_lanes(value: float) -> Lanes:
    return np.full(LANE_COUNT, value)


def load_lanes(matrix: Floats, row: int, column: int) -> Lanes:
    return matrix[row, column : column + LANE_COUNT].copy()


def store_lanes(matrix: Floats, row: int, column: int, lanes: Lanes) -> None:
    matrix[row, column : column + LANE_COUNT] = lanes


def transpose_tile(source: Floats, row: int, column: int, destination: Floats) -> None:
    """Copy the square tile that begins at `source[row, column]` to its position in the transpose, `destination`."""
    rows, columns = slice(row, row + LANE_COUNT), slice(column, column + LANE_COUNT)
    destination[columns, rows] = source[rows, columns].T


class _LanesType(types.Type):
    """The Numba type of `Lanes`, which is an LLVM vector."""


_LANES, _VECTOR = _LanesType("lanes"), ir.VectorType(ir.DoubleType(), LANE_COUNT)
_MATRIX = types.Array(types.float64, 2, "C")
register_model(_LanesType)(partial(models.PrimitiveModel, be_type=_VECTOR))


def _register_function(function: Any, build: Callable[..., Any], *signatures: Any) -> None:
    """Compile calls of `function` that have one of `signatures` to `build(context, builder, *arguments)`."""

    class Template(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], _keywords: Any) -> Any:
            arguments = tuple(map(types.unliteral, arguments))
            return next((signature for signature in signatures if signature.args == arguments), None)

    infer_global(function)(Template)
    for signature in signatures:
        lower_builtin(function, *signature.args)(lambda context, builder, _, values: build(context, builder, *values))


def _shuffle_vectors(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANE_COUNT)(indices))


def _build_broadcast(_context: Any, builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    vector = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return _shuffle_vectors(builder, vector, vector, [0] * LANE_COUNT)


def _build_pointer(context: Any, builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    array = context.make_array(_MATRIX)(context, builder, matrix)
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, _MATRIX, array, [row, column]), _VECTOR.as_pointer()
    )


def _build_load(context: Any, builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    return builder.load(_build_pointer(context, builder, matrix, row, column), align=8)


def _build_store(context: Any, builder: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    builder.store(vector, _build_pointer(context, builder, matrix, row, column), align=8)
    return context.get_dummy_value()


def _build_transpose(context: Any, builder: Any, source: Any, row: Any, column: Any, destination: Any) -> Any:
    offsets, half = [row.type(offset) for offset in range(LANE_COUNT)], LANE_COUNT // 2
    vectors = [_build_load(context, builder, source, builder.add(row, offset), column) for offset in offsets]
    interleaved = [index // 2 + index % 2 * LANE_COUNT for index in range(2 * LANE_COUNT)]
    for _ in range(half.bit_length()):  # Interleaving the two halves log₂(LANE_COUNT) times transposes the tile.
        vectors = [
            _shuffle_vectors(builder, first, second, indices)
            for first, second in zip(vectors[:half], vectors[half:], strict=True)
            for indices in (interleaved[:LANE_COUNT], interleaved[LANE_COUNT:])
        ]
    for offset, vector in zip(offsets, vectors, strict=True):
        _build_store(context, builder, destination, builder.add(column, offset), row, vector)
    return context.get_dummy_value()


def _build_binary(operation: Callable[..., Any], context: Any, builder: Any, *operands: Any) -> Any:
    return operation(builder, *(_build_broadcast(context, builder, operand) for operand in operands))


_INDEX = types.intp
_register_function(fill_lanes, _build_broadcast, _LANES(types.float64))
_register_function(load_lanes, _build_load, _LANES(_MATRIX, _INDEX, _INDEX))
_register_function(store_lanes, _build_store, types.none(_MATRIX, _INDEX, _INDEX, _LANES))
_register_function(transpose_tile, _build_transpose, types.none(_MATRIX, _INDEX, _INDEX, _MATRIX))
for _function, _operation in {
    operator.add: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    np.minimum: lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a),
    np.maximum: lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a),
    np.greater: lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), _VECTOR),
}.items():
    _operands = (_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)
    _register_function(_function, partial(_build_binary, _operation), *(_LANES(*pair) for pair in _operands))
