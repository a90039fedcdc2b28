"""Initialising a Gaussian filter from the batch fit of all measurements so far."""

import math
from typing import Any

from tma.jit.decorator import kernel
from tma.tracking.batch import general_fit
from tma.tracking.batch.batch_fit import compute_fitted_state, run_multistart
from tma.tracking.batch.fit_measurements import build_fit_measurements, count_fit_rows
from tma.tracking.batch.normal_equations import make_invalid_fit
from tma.tracking.filters.kalman import Gaussian
from tma.tracking.filters.tones import initialise_all_tones
from tma.tracking.models.motion import VX, VY, X, Y
from tma.tracking.observations import Observations
from tma.tracking.reports import MIN_SIGMA_RAD, MeasurementTable
from tma.tracking.rows import compute_relative_position_sd, get_relative_state

MAX_RELATIVE_POSITION_SD = 0.2
MAX_RELATIVE_SD_WITH_FREQUENCY = 0.03  # Frequency is far more precise than bearings, and needs a closer linearisation.


@kernel
def initialise_from_batch(
    belief: Gaussian,
    linearisation: Any,
    observations: Observations,
    table: MeasurementTable | None,
    scenario: int,
    row: int,
    inflation: float,
) -> bool:
    """Set the kinematics and the tones from the batch fit, with its covariance × `inflation`, and zero the rest.

    Returns whether this initialisation is final. One at the end of ownship's first turn always is. Over a whole track,
    the first fits are too uncertain to linearise about, so it is final only once the deviation of the position is a
    small fraction of the range. `linearisation` is read only if there is a `table`.
    """
    mean, covariance = belief.mean, belief.covariance
    mean.fill(0)
    covariance.fill(0)
    max_relative_sd = MAX_RELATIVE_POSITION_SD
    if table is None:
        measurements = build_fit_measurements(observations, scenario, row + 1)
        fit = run_multistart(make_invalid_fit(), measurements, count_fit_rows(observations, scenario, row + 1))
        unit_sigma = math.sqrt(inflation) * max(measurements.unit_sigma, MIN_SIGMA_RAD)
        state = compute_fitted_state(fit, measurements, observations, row, unit_sigma, covariance)
        mean[X], mean[Y] = observations.own_x_m[row] + state.east_m, observations.own_y_m[row] + state.north_m
        mean[VX], mean[VY] = state.vx_mps, state.vy_mps
    else:
        data = general_fit.build_fit_data(observations, table, scenario, row + 1, linearisation.layout.kinematic_size)
        dense_fit = general_fit.run_general_multistart(general_fit.make_invalid_dense_fit(data.size), data, row)
        general_fit.write_fitted_state(dense_fit, data, row, mean, covariance)
        for j in range(data.size):
            for k in range(data.size):
                covariance[j, k] *= inflation
        if initialise_all_tones(belief, linearisation.layout, observations, table, scenario, row, inflation):
            max_relative_sd = MAX_RELATIVE_SD_WITH_FREQUENCY
    relative_sd = compute_relative_position_sd(get_relative_state(mean, observations, row), covariance)
    return relative_sd < max_relative_sd * math.sqrt(inflation) or observations.zig_index[scenario] >= 0
