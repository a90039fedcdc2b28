"""LSTM forward and backward passes, compiled once for all shapes (Hochreiter and Schmidhuber, 1997; Gers et al., 2000).

    i, f, o = σ([h, x, 1] W_i, W_f, W_o)        g = tanh([h, x, 1] W_g)        c' = f c + i g        h' = o tanh c'

A batch is processed in tiles of sequences, and each gate has its own matrix product. Products of that size stay in
the CPU's cache, and the rest of a step is one long loop that vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Float32s, Ints
from tma.engine.cores import map_in_parallel
from tma.jit.aligned import allocate_empty, allocate_zeros
from tma.jit.decorator import kernel
from tma.learning.passes.elementwise import ONE, compute_sigmoid, compute_tanh
from tma.learning.passes.matrix_product import multiply_matrices

MAX_TILE_SIZE = 32
GATE_COUNT = 4
ZERO, FLUSH_THRESHOLD = np.array([0, 1e-30], np.float32)


class SavedActivations(NamedTuple):
    """One tile's activations, saved for the backward pass. A batch's arrays have leading axes [directions, tiles]."""

    concatenated: Float32s  # [steps + 1, sequences, units + channels + 1]: h, x and 1 before each step.
    gates: Float32s  # [steps, GATE_COUNT, sequences, units]: i, f, g and o.
    cells: Float32s  # [steps + 1, sequences, units]: c before each step.


SAVED_ARRAY_COUNT = len(SavedActivations._fields)


class Tile(NamedTuple):
    direction: int  # 0 is forward in time, and 1 is reverse.
    row_indices: Ints  # [steps, sequences]: an index into rows × batch, or −1 once the sequence has ended.
    saved: SavedActivations


class StepGradients(NamedTuple):
    """The gradients of one time step. The next step overwrites them."""

    output: Float32s
    cell: Float32s
    gates: Float32s  # With respect to the pre-activations.
    concatenated: Float32s  # With respect to h and x.


def run_forward_pass(lengths: Ints, inputs: Float32s, weights: Float32s) -> tuple[Float32s, ...]:
    """Map [rows, batch, channels] to [rows, batch, directions × units], zero on padding, plus the `SavedActivations`.

    `weights` is [directions, GATE_COUNT, units + channels + 1, units].
    """
    (row_count, batch_size, channels), (direction_count, _, width, units) = inputs.shape, weights.shape
    tile_count = math.ceil(batch_size / MAX_TILE_SIZE)
    tile_size = math.ceil(batch_size / max(tile_count, 1))
    outputs = allocate_empty(row_count * batch_size, direction_count, units)
    outputs[_find_padding(lengths, row_count)] = 0
    shapes = (
        (row_count + 1, tile_size, width),
        (row_count, GATE_COUNT, tile_size, units),
        (row_count + 1, tile_size, units),
    )
    saved = SavedActivations(*(allocate_empty(direction_count, tile_count, *shape) for shape in shapes))
    flat = inputs.reshape(-1, channels)
    saved.concatenated[:, :, 0] = saved.cells[:, :, 0] = 0

    def run_tile(tile: Tile) -> None:
        _run_tile_forward(flat, weights[tile.direction], tile, allocate_empty(tile_size, units), outputs)

    map_in_parallel(run_tile, _make_tiles(lengths, saved))
    return outputs.reshape(row_count, batch_size, direction_count * units), *saved


def run_backward_pass(
    lengths: Ints, inputs: Float32s, weights: Float32s, d_outputs: Float32s, *saved: Float32s, inputs_are_data: bool
) -> list[Float32s]:
    """Return the gradients of `inputs` (with zero channels if `inputs_are_data`) and of `weights`."""
    row_count, batch_size, channels = inputs.shape
    direction_count, _, width, units = weights.shape
    tile_size = saved[0].shape[3]
    channels *= not inputs_are_data
    d_inputs = allocate_empty(direction_count, row_count * batch_size, channels)
    d_inputs[:, _find_padding(lengths, row_count)] = 0
    d_weights = allocate_zeros(*weights.shape)
    transposed = allocate_empty(direction_count, GATE_COUNT, units, units + channels)
    flat = d_outputs.reshape(-1, direction_count, units)
    transposed[:] = weights[:, :, : units + channels].mT
    shapes = (
        (tile_size, units),
        (tile_size, units),
        (GATE_COUNT, tile_size, units),
        (tile_size, units + channels),
    )

    def run_tile(tile: Tile) -> Float32s:
        direction = tile.direction
        step_gradients = StepGradients(*(allocate_zeros(*shape) for shape in shapes))
        total = allocate_zeros(GATE_COUNT, width, units)
        _run_tile_backward(flat, transposed[direction], tile, step_gradients, d_inputs[direction], total)
        return total

    tiles = _make_tiles(lengths, SavedActivations(*saved))
    for tile, total in zip(tiles, map_in_parallel(run_tile, tiles), strict=True):
        d_weights[tile.direction] += total
    for other in d_inputs[1:]:
        d_inputs[0] += other
    return [d_inputs[0].reshape(row_count, batch_size, channels), d_weights]


def _find_padding(lengths: Ints, row_count: int) -> Ints:
    """Return the indices into rows × batch that lie beyond a sequence's end. The kernels write all others."""
    return np.flatnonzero(np.arange(row_count)[:, None] >= lengths)


def _make_tiles(lengths: Ints, saved: SavedActivations) -> list[Tile]:
    (direction_count, tile_count, row_count, _, tile_size, _), batch_size = saved.gates.shape, len(lengths)
    lengths = np.concatenate([lengths, np.zeros(tile_count * tile_size - batch_size, np.int64)]).reshape(
        tile_count, 1, tile_size
    )
    steps, sequences = np.arange(row_count)[:, None], np.arange(tile_count * tile_size).reshape(lengths.shape)
    row_orders = (steps, lengths - 1 - steps)[:direction_count]
    row_indices = [np.where(steps < lengths, row_order * batch_size + sequences, -1) for row_order in row_orders]
    return [
        Tile(
            direction,
            row_indices[direction][k, : lengths[k].max()],
            SavedActivations(*(array[direction, k] for array in saved)),
        )
        for direction, k in np.ndindex(direction_count, tile_count)
    ]


@kernel(arithmetic="fast")
def _run_tile_forward(inputs: Float32s, weights: Float32s, tile: Tile, h: Float32s, outputs: Float32s) -> None:
    direction, row_indices, (concatenated, gates, cells) = tile
    channels, units = inputs.shape[1], outputs.shape[2]
    for step in range(len(row_indices)):
        for k, row_index in enumerate(row_indices[step]):
            for j in range(channels):
                concatenated[step, k, units + j] = inputs[row_index, j] if row_index >= 0 else ZERO
            concatenated[step, k, units + channels] = ONE
        for gate in range(GATE_COUNT):
            multiply_matrices(concatenated[step], weights[gate], gates[step, gate], False)
        _update_cells(gates[step], cells[step].ravel(), cells[step + 1].ravel(), h.ravel())
        for k, row_index in enumerate(row_indices[step]):
            for j in range(units):
                concatenated[step + 1, k, j] = h[k, j]
            for j in range(units if row_index >= 0 else 0):
                outputs[row_index, direction, j] = h[k, j]


@kernel(arithmetic="fast")
def _update_cells(gates: Float32s, previous_cells: Float32s, next_cells: Float32s, h: Float32s) -> None:
    """Apply the activations to `gates` in place, and write `next_cells` and `h`."""
    i, f, g, o = gates[0].ravel(), gates[1].ravel(), gates[2].ravel(), gates[3].ravel()
    for j in range(len(h)):
        i[j], f[j], g[j], o[j] = compute_sigmoid(i[j]), compute_sigmoid(f[j]), compute_tanh(g[j]), compute_sigmoid(o[j])
    for j in range(len(h)):
        next_cells[j] = f[j] * previous_cells[j] + i[j] * g[j]
        h[j] = o[j] * compute_tanh(next_cells[j])


@kernel(arithmetic="fast")
def _run_tile_backward(
    d_outputs: Float32s, transposed: Float32s, tile: Tile, d: StepGradients, d_inputs: Float32s, d_weights: Float32s
) -> None:
    direction, row_indices, (concatenated, gates, cells) = tile
    channels, units = d_inputs.shape[1], d_outputs.shape[2]
    for step in range(len(row_indices) - 1, -1, -1):
        for k, row_index in enumerate(row_indices[step]):
            for j in range(units if row_index >= 0 else 0):
                d.output[k, j] += d_outputs[row_index, direction, j]
        _backpropagate_cells(gates[step], cells[step].ravel(), cells[step + 1].ravel(), d)
        for gate in range(GATE_COUNT):
            multiply_matrices(concatenated[step].T, d.gates[gate], d_weights[gate], True)
            multiply_matrices(d.gates[gate], transposed[gate], d.concatenated, gate > 0)
        for k, row_index in enumerate(row_indices[step]):
            for j in range(units):
                d.output[k, j] = d.concatenated[k, j]
            for j in range(channels if row_index >= 0 else 0):
                d_inputs[row_index, j] = d.concatenated[k, units + j]


@kernel(arithmetic="fast")
def _backpropagate_cells(gates: Float32s, previous_cells: Float32s, next_cells: Float32s, d: StepGradients) -> None:
    """Compute the gradients of the gates and of c from those of h' and c'."""
    i, f, g, o = gates[0].ravel(), gates[1].ravel(), gates[2].ravel(), gates[3].ravel()
    d_i, d_f, d_g, d_o = d.gates[0].ravel(), d.gates[1].ravel(), d.gates[2].ravel(), d.gates[3].ravel()
    d_h, d_c = d.output.ravel(), d.cell.ravel()
    for j in range(len(d_h)):
        tanh_cell = compute_tanh(next_cells[j])
        d_o[j] = d_h[j] * tanh_cell * o[j] * (ONE - o[j])
        total = d_c[j] + d_h[j] * o[j] * (ONE - tanh_cell * tanh_cell)
        d_c[j] = ZERO if abs(total) < FLUSH_THRESHOLD else total  # Some CPUs are very slow with subnormal numbers.
    for j in range(len(d_h)):
        d_i[j] = d_c[j] * g[j] * i[j] * (ONE - i[j])
        d_f[j] = d_c[j] * previous_cells[j] * f[j] * (ONE - f[j])
        d_g[j] = d_c[j] * i[j] * (ONE - g[j] * g[j])
        d_c[j] *= f[j]
