"""Forward and backward passes of a Dense layer with the SiLU activation: z = [x, 1] W and y = z σ(z).

TensorFlow traverses the whole batch once for each product and each elementwise operation. Here a tile of rows goes
through all of them while it is in the CPU's cache.
"""

from tma.arrays import Float32s
from tma.jit.aligned import allocate_empty, allocate_zeros
from tma.jit.decorator import kernel
from tma.learning.passes.elementwise import ONE, add_into, compute_sigmoid
from tma.learning.passes.matrix_product import multiply_matrices

TILE_SIZE = 64
SAVED_ARRAY_COUNT = 1


def run_forward_pass(inputs: Float32s, weights: Float32s) -> tuple[Float32s, Float32s]:
    """Map [rows, batch, channels] to y and dy/dz, each [rows, batch, units]. `weights` is [channels + 1, units]."""
    outputs, derivatives = (allocate_empty(*inputs.shape[:2], weights.shape[1]) for _ in range(2))
    _run_tiles_forward(_flatten_rows(inputs), weights, _flatten_rows(outputs), _flatten_rows(derivatives))
    return outputs, derivatives


def run_backward_pass(
    inputs: Float32s, weights: Float32s, d_outputs: Float32s, derivatives: Float32s, *, inputs_are_data: bool
) -> list[Float32s]:
    """Return the gradients of `inputs` (with zero channels if `inputs_are_data`) and of `weights`."""
    channels, units = 0 if inputs_are_data else inputs.shape[2], weights.shape[1]
    d_inputs, d_weights = allocate_empty(*inputs.shape[:2], channels), allocate_zeros(*weights.shape)
    transposed = allocate_empty(units, channels)
    transposed[:] = weights[:channels].T
    x, dy_dz, d_y, d_x = map(_flatten_rows, (inputs, derivatives, d_outputs, d_inputs))
    _run_tiles_backward(x, dy_dz, d_y, d_x, transposed, allocate_empty(TILE_SIZE, units), d_weights)
    return [d_inputs, d_weights]


def _flatten_rows(array: Float32s) -> Float32s:
    return array.reshape(array.shape[0] * array.shape[1], array.shape[2])


@kernel(arithmetic="fused")
def _run_tiles_forward(inputs: Float32s, weights: Float32s, outputs: Float32s, derivatives: Float32s) -> None:
    for start in range(0, len(inputs), TILE_SIZE):
        tile = outputs[start : start + TILE_SIZE]
        for k in range(len(tile)):
            for j in range(tile.shape[1]):
                tile[k, j] = weights[-1, j]
        multiply_matrices(inputs[start : start + TILE_SIZE], weights, tile, True)
        z, derivative = tile.ravel(), derivatives[start : start + TILE_SIZE].ravel()
        for j in range(len(z)):
            sigmoid = compute_sigmoid(z[j])
            z[j], derivative[j] = z[j] * sigmoid, sigmoid * (ONE + z[j] * (ONE - sigmoid))


@kernel(arithmetic="fused")
def _run_tiles_backward(
    inputs: Float32s,
    derivatives: Float32s,
    d_outputs: Float32s,
    d_inputs: Float32s,
    transposed: Float32s,
    scratch: Float32s,
    d_weights: Float32s,
) -> None:
    for start in range(0, len(inputs), TILE_SIZE):
        end = min(start + TILE_SIZE, len(inputs))
        d_z = scratch[: end - start]
        for k in range(end - start):
            d_y, derivative = d_outputs[start + k], derivatives[start + k]
            for j in range(len(d_y)):
                d_z[k, j] = d_y[j] * derivative[j]
            add_into(d_z[k], d_weights[-1])
        multiply_matrices(inputs[start:end].T, d_z, d_weights, True)
        multiply_matrices(d_z, transposed, d_inputs[start:end], False)
