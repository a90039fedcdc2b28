"""A causal convolution by overlap-save, which takes a third of the multiplications when the kernel has 15 rows.

Each block of rows is Fourier transformed, multiplied by the kernel's spectrum, and inverse transformed. A complex
product takes three real ones: (a + ib)(c + id) = [(a + b) c − b (c + d)] + i [(a + b) c + a (d − c)]. So every step
is a real matrix product (Blahut, Fast Algorithms for Signal Processing, 2010). Arrays are [rows, batch, channels].

Through rounding, a later row of a block can change an earlier output's lowest bits, so only training uses this module.
"""

import operator
from collections.abc import Iterator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from tma.arrays import Float32s
from tma.engine.cores import map_in_parallel
from tma.jit.aligned import allocate_empty, allocate_zeros

TILE_SIZE = 16  # The spectra of this many sequences stay in the CPU's cache.
SAVED_ARRAY_COUNT = 0


class TransformMatrices(NamedTuple):
    """Fourier transform matrices, each of shape [products, rows]."""

    inputs: Float32s
    kernel: Float32s
    outputs: Float32s


class OverlapSaveBlock(NamedTuple):
    input_rows: slice
    output_rows: slice
    to_spectrum: Float32s
    from_spectrum: Float32s


@cache
def build_transforms(kernel_rows: int) -> TransformMatrices:
    """Build the matrices. Frequencies are offset by half a bin, so that no bin is real and needs a special case."""
    block_rows = 2 * kernel_rows + 2
    phase_rad = 2 * np.pi / block_rows * np.outer(np.arange(block_rows // 2) + 0.5, np.arange(block_rows))
    cos, sin = np.cos(phase_rad), np.sin(phase_rad)
    inputs, kernel = np.vstack([cos - sin, cos, -sin]), np.vstack([cos, sin - cos, cos + sin])[:, :kernel_rows]
    outputs = 2 / block_rows * np.vstack([cos - sin, -sin, -cos])[:, : block_rows - kernel_rows + 1]
    return TransformMatrices(*(matrix.astype(np.float32) for matrix in (inputs, kernel, outputs)))


def run_forward_pass(kernel_rows: int, first_row: int, inputs: Float32s, kernel: Float32s) -> Float32s:
    """Return the outputs from `first_row` on. `kernel` is already transformed: [products, channels, filters]."""
    outputs = allocate_empty(len(inputs) - first_row, inputs.shape[1], kernel.shape[2])
    blocks = list(_iter_blocks(kernel_rows, first_row, len(inputs)))

    def run_tile(tile: slice) -> None:
        for block in blocks:
            spectrum = _transform_rows(block.to_spectrum, inputs[block.input_rows, tile]) @ kernel
            outputs[block.output_rows, tile] = _transform_rows(block.from_spectrum, spectrum)

    map_in_parallel(run_tile, _make_tiles(inputs.shape[1]))
    return outputs


def run_backward_pass(
    kernel_rows: int, first_row: int, inputs: Float32s, kernel: Float32s, d_outputs: Float32s, *, inputs_are_data: bool
) -> list[Float32s]:
    """Return the gradients of `inputs` (empty if `inputs_are_data`) and of the transformed `kernel`."""
    d_inputs = allocate_zeros(0) if inputs_are_data else allocate_zeros(*inputs.shape)
    transposed = allocate_empty(*kernel.mT.shape)
    blocks, transposed[:] = list(_iter_blocks(kernel_rows, first_row, len(inputs))), kernel.mT

    def run_tile(tile: slice) -> Float32s:
        # The kernel's gradient sums over blocks, so it is one product of all their spectra.
        tile_size = d_outputs[:, tile].shape[1]
        spectra, d_spectra = (allocate_empty(len(kernel), len(blocks), tile_size, width) for width in kernel.shape[1:])
        for k, block in enumerate(blocks):
            _transform_rows(block.to_spectrum, inputs[block.input_rows, tile], spectra[:, k])
            _transform_rows(block.from_spectrum.T, d_outputs[block.output_rows, tile], d_spectra[:, k])
            if not inputs_are_data:
                d_inputs[block.input_rows, tile] += _transform_rows(block.to_spectrum.T, d_spectra[:, k] @ transposed)
        return spectra.reshape(len(kernel), -1, kernel.shape[1]).mT @ d_spectra.reshape(
            len(kernel), -1, kernel.shape[2]
        )

    return [d_inputs, reduce(operator.iadd, map_in_parallel(run_tile, _make_tiles(inputs.shape[1])))]


def _iter_blocks(kernel_rows: int, first_row: int, row_count: int) -> Iterator[OverlapSaveBlock]:
    """Yield the blocks. Rows outside the sequence are zero, so they are omitted from the transform."""
    to_spectrum, _, from_spectrum = build_transforms(int(kernel_rows))
    for start in range(first_row, row_count, from_spectrum.shape[1]):
        input_start, end = start + 1 - kernel_rows, min(start + from_spectrum.shape[1], row_count)
        matrices = to_spectrum[:, max(-input_start, 0) : end - input_start], from_spectrum[:, : end - start].T
        yield OverlapSaveBlock(slice(max(input_start, 0), end), slice(start - first_row, end - first_row), *matrices)


def _make_tiles(batch_size: int) -> list[slice]:
    return [slice(start, start + TILE_SIZE) for start in range(0, batch_size, TILE_SIZE)]


def _transform_rows(matrix: Float32s, rows: Float32s, out: Float32s | None = None) -> Float32s:
    out = allocate_empty(len(matrix), *rows.shape[1:]) if out is None else out
    np.matmul(matrix, rows.reshape(len(rows), -1), out.reshape(len(matrix), -1, copy=False))
    return out
