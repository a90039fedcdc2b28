"""Posterior estimates of each sensor's error parameters, and the bearing residuals of the fitted track."""

from typing import NamedTuple

import numpy as np

from tma.arrays import Floats
from tma.tracking.adaptive.measurements import SensorMeasurements
from tma.tracking.adaptive.posterior import Posterior
from tma.tracking.adaptive.sampler import extract_fits

RESIDUAL_FIT_COUNT = 16


class SensorErrors(NamedTuple):
    """The posterior medians of a sensor's white noise, and of its fast and slow correlated errors.

    Attributes:
        sensor: The sensor's number.
        white_rad, fast_rad, slow_rad: The standard deviation of each term.
        fast_time_s, slow_time_s: The time constant of each correlated term.
        bias_rad: The mean residual of the bearings that are not outliers.
        scatter_rad: The white noise before the fit: the stated one, or that estimated from neighbouring bearings.
        bearing_count: The number of bearings that are not outliers.
    """

    sensor: int
    white_rad: float
    fast_rad: float
    fast_time_s: float
    slow_rad: float
    slow_time_s: float
    bias_rad: float
    scatter_rad: float
    bearing_count: int

    @property
    def correlated_error_rad(self) -> float:
        return float(np.hypot(self.fast_rad, self.slow_rad))


def compute_residuals(posterior: Posterior, measurements: SensorMeasurements) -> Floats:
    """Return each measured bearing minus that of a fitted track, as the median over RESIDUAL_FIT_COUNT of the fits."""
    fits = extract_fits(posterior.draws, RESIDUAL_FIT_COUNT)
    offset_m = posterior._replace(draws=fits).evaluate_tracks(measurements.time_s)[0] - measurements.sensor_m[:, None]
    residuals_rad = np.sort(np.angle(np.exp(1j * measurements.bearing_rad)[:, None] * offset_m.conj()), axis=1)
    return residuals_rad[:, RESIDUAL_FIT_COUNT // 2 - 1 : RESIDUAL_FIT_COUNT // 2 + 1].mean(axis=1)


def estimate_sensor_errors(posterior: Posterior, residual_rad: Floats) -> list[SensorErrors]:
    errors, duration_s = [], posterior.frame.duration_s
    for series, noise in zip(posterior.channels.bearings, posterior.get_bearing_noise(), strict=True):
        white_sd, fast_sd, fast_tau, slow_sd, slow_tau, _ = np.median(noise, axis=1).tolist()
        correlated_terms = fast_sd, fast_tau * duration_s, slow_sd, slow_tau * duration_s
        statistics = float(residual_rad[series.rows].mean()), series.white_sd, len(series.rows)
        errors.append(SensorErrors(int(series.sensor), white_sd, *correlated_terms, *statistics))
    return errors
