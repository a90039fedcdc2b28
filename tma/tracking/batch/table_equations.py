"""The normal equations of the measurements in a `MeasurementTable`, by the Cartesian state of a steady track."""

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.models.compilation import evaluate_measurement_model, extrapolate_jacobian, to_kinematics
from tma.tracking.reports import NO_TONE, get_entry

TIME, WEIGHT = 6, 7  # The columns of `samples` after the sensor's kinematics.
# The scratch array has a row for each derivative, then one for the residual, and its last two rows are these.
PREDICTED, TONE, COLUMN_COUNT = 7, 8, 9


@kernel
def sum_table_equations(
    entries: Floats, samples: Floats, state: Floats, state_time_s: float, scratch: Floats
) -> Floats:
    """Return [J r]ᵀ [J r] for the whitened residuals r of `entries`, and their Jacobian J.

    A tone's emitted frequency f₀ is eliminated by variable projection. With g its Doppler factors and f its measured
    frequencies, both whitened, the best f₀ is Σ g f / Σ g², and the information loses (Σ g J)ᵀ (Σ g J) / Σ g².
    """
    sums, count = np.empty((len(state) + 1, len(state) + 1)), np.uint64(len(entries))
    for tone in range(_write_columns(entries, samples, state, state_time_s, scratch)):
        _eliminate_tone(scratch, count, len(state), tone)
    _sum_products(scratch, count, sums)
    return sums


@kernel(arithmetic="fused", allocates=False)
def _write_columns(entries: Floats, samples: Floats, state: Floats, state_time_s: float, columns: Floats) -> int:
    """Write each entry's whitened derivatives and residual, and return the number of tones."""
    size, tone_count = len(state), 0
    for i in range(np.uint64(len(entries))):
        entry, ahead_s = get_entry(entries, i), samples[i, TIME] - state_time_s
        target, sensor, weight = (
            to_kinematics(state, size, ahead_s),
            to_kinematics(samples[i], 6, 0.0),
            samples[i, WEIGHT],
        )
        evaluation = evaluate_measurement_model(entry.model, target, sensor, entry.value, True)
        jacobian = extrapolate_jacobian(evaluation.jacobian, ahead_s)
        for j in range(6):
            columns[j, i] = weight * jacobian[j]
        columns[size, i] = weight * (evaluation.residual if entry.tone == NO_TONE else entry.value)
        columns[PREDICTED, i], columns[TONE, i] = weight * evaluation.predicted, entry.tone
        tone_count = max(tone_count, entry.tone + 1)
    return tone_count


@kernel(arithmetic="fast", allocates=False)
def _eliminate_tone(columns: Floats, count: np.uint64, size: int, tone: int) -> None:
    """Project the Doppler factors out of one tone's frequencies, which leaves the residuals, and out of f₀ J."""
    factors, tones, squares = columns[PREDICTED], columns[TONE], 0.0
    for i in range(count):
        squares += factors[i] * factors[i] if tones[i] == tone else 0.0
    scale = 1.0
    for j in range(size, -1, -1):
        values, product = columns[j], 0.0
        for i in range(count):
            product += factors[i] * values[i] if tones[i] == tone else 0.0
        coefficient = product / squares
        for i in range(count):
            values[i] = scale * (values[i] - coefficient * factors[i]) if tones[i] == tone else values[i]
        scale = coefficient if j == size else scale


@kernel(arithmetic="fast", allocates=False)
def _sum_products(columns: Floats, count: np.uint64, sums: Floats) -> None:
    for j in range(len(sums)):
        for k in range(j + 1):
            first, second, total = columns[j], columns[k], 0.0
            for i in range(count):
                total += first[i] * second[i]
            sums[j, k] = sums[k, j] = total
