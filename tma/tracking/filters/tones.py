"""Initialising a tone's emitted frequency in a Gaussian state, from frequencies measured along a steady track.

With Doppler factors g and weights w = 1 / σ², the best emitted frequency is Σ w g f / Σ w g². Its derivatives by the
kinematics propagate their covariance to it.
"""

import numpy as np

from tma.arrays import Floats
from tma.jit.decorator import kernel
from tma.tracking.filters.kalman import Gaussian, StateLayout
from tma.tracking.models.compilation import evaluate_measurement_model, extrapolate_jacobian, to_kinematics
from tma.tracking.observations import Observations
from tma.tracking.reports import NO_TONE, MeasurementTable, Report, TableEntry, get_entry, get_report, get_sensor

INFORMATION, WEIGHTED_HZ, SUM_COUNT = 6, 7, 8  # The first six sums are of w g times g's derivatives.


@kernel
def initialise_tone(belief: Gaussian, layout: StateLayout, report: Report, entry: TableEntry, inflation: float) -> None:
    """Initialise a tone from its first frequency."""
    sums = np.zeros(SUM_COUNT)
    _add_frequency(belief.mean, layout, report, entry, 0.0, sums)
    _write_tone(belief, layout, entry.tone, sums, inflation)


@kernel
def initialise_all_tones(
    belief: Gaussian,
    layout: StateLayout,
    observations: Observations,
    table: MeasurementTable,
    scenario: int,
    row: int,
    inflation: float,
) -> bool:
    """Initialise every tone from its frequencies up to `row`, and return whether there are any."""
    sums, has_tone = np.zeros((layout.size - layout.tone_offset, SUM_COUNT)), False
    for index in range(table.offsets[observations.starts[scenario]], table.offsets[row + 1]):
        entry, report = get_entry(table.entries, index), get_report(observations, scenario, table.rows[index])
        if entry.tone != NO_TONE:
            ahead_s = observations.time_s[report.row] - observations.time_s[row]
            _add_frequency(belief.mean, layout, report, entry, ahead_s, sums[entry.tone])
    for tone in range(len(sums)):
        if sums[tone, INFORMATION] != 0:
            has_tone = True
            _write_tone(belief, layout, tone, sums[tone], inflation)
    return has_tone


@kernel(inline=True)
def _add_frequency(
    mean: Floats, layout: StateLayout, report: Report, entry: TableEntry, ahead_s: float, sums: Floats
) -> None:
    target = to_kinematics(mean, layout.kinematic_size, ahead_s)
    factor, _, jacobian = evaluate_measurement_model(entry.model, target, get_sensor(report), entry.value, True)
    weight, jacobian = factor / (entry.sigma * entry.sigma), extrapolate_jacobian(jacobian, ahead_s)
    for j in range(6):
        sums[j] += weight * jacobian[j]
    sums[INFORMATION] += weight * factor
    sums[WEIGHTED_HZ] += weight * entry.value


@kernel
def _write_tone(belief: Gaussian, layout: StateLayout, tone: int, sums: Floats, inflation: float) -> None:
    (mean, covariance), index = belief, layout.tone_offset + tone
    mean[index] = sums[WEIGHTED_HZ] / sums[INFORMATION]
    scale, variance = -mean[index] / sums[INFORMATION], inflation / sums[INFORMATION]
    for k in range(len(mean)):
        cross = 0.0
        for j in range(layout.kinematic_size):
            cross += scale * sums[j] * covariance[j, k]
        covariance[index, k] = covariance[k, index] = cross
        variance += scale * sums[k] * cross if k < layout.kinematic_size else 0.0
    covariance[index, index] = variance
