"""The effect of errors in the sensors' positions.

An error that all the sensors share moves the solution with them, and leaves no residual. Any other error acts on the
bearings like a bias, of the angle that it subtends at the target.
"""

import math

import numpy as np

from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.prior import UNSCALED_DURATION_LIMITS_S
from tma.tracking.adaptive.track_fit import TrackFit, UnobservableErrors
from tma.units import KNOT

MAX_POSITION_ERROR_RAD = 0.5
# Over a few minutes, one observer's baseline is short, and any unmodelled error looks like the parallax of a nearer
# target. This factor restores the coverage on real cameras' bearings of moving robots.
SHORT_TRACK_FAR_TAIL_FACTOR = 1.8


def compute_unobservable_errors(fit: TrackFit, assumptions: Assumptions) -> UnobservableErrors:
    sensors = [assumptions.get_sensor(errors.sensor) for errors in fit.sensor_errors]
    # One current carries all the sensors. If the target is stationary, that shows in the bearings.
    drift_mps = (
        0.0 if assumptions.is_stationary else min(sensor.drift_kt or 0 for sensor in sensors) * KNOT / math.sqrt(2)
    )
    time_s = fit.measurements.time_s
    is_short = time_s[-1] - time_s[0] < UNSCALED_DURATION_LIMITS_S[0] and not fit.has_measured_scale
    errors = UnobservableErrors(0.0, 0.0, drift_mps, time_s[0], SHORT_TRACK_FAR_TAIL_FACTOR if is_short else 1.0)
    if len(sensors) > 1:
        return errors
    alignment_rad = assumptions.alignment_sd_rad if sensors[0].bias_sd_deg is None else 0.0
    return errors._replace(alignment_rad=alignment_rad, offset_m=sensors[0].position_sd_m)


def compute_position_errors_rad(fit: TrackFit, assumptions: Assumptions) -> tuple[float, ...]:
    """Return `Assumptions.position_errors_rad` at the ranges of `fit`, or () if the sensors have no such errors."""
    if not any(sensor.position_sd_m or sensor.drift_kt for sensor in assumptions.sensors):
        return ()
    measurements, common_mps = fit.measurements, compute_unobservable_errors(fit, assumptions).drift_mps
    sensors = [assumptions.get_sensor(number) for number in range(measurements.sensor.max() + 1)]
    drift_mps = np.array([sensor.drift_kt or 0 for sensor in sensors]) * KNOT / math.sqrt(2) - common_mps
    errors_m = np.hypot([sensor.position_sd_m for sensor in sensors], drift_mps * np.ptp(measurements.time_s))
    counts = np.bincount(measurements.sensor)
    if not (errors_m[counts > 0] > 1e-6).any():
        return ()
    range_m = np.abs(fit.estimate_states()[0] - measurements.sensor_m)
    mean_range_m = np.exp(np.bincount(measurements.sensor, np.log(range_m)) / counts.clip(min=1))
    return tuple(np.minimum(errors_m / mean_range_m, MAX_POSITION_ERROR_RAD).tolist())
