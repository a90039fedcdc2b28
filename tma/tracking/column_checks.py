"""Checks of the columns of `Observations`. Kernels do no bounds checking, so a wrong shape must be caught here."""

from typing import TYPE_CHECKING

import numpy as np

from tma.tracking.contents import MAX_TONES

if TYPE_CHECKING:
    from tma.tracking.observations import MeasurementSeries, Observations, Sensors


def check_columns(observations: "Observations") -> None:
    """Raise a ValueError that names the first malformed column. The columns must already be arrays."""
    if not 0 <= observations.process_noise_m2_s3 < np.inf:
        raise ValueError(f"expected a finite process_noise_m2_s3 >= 0, found {observations.process_noise_m2_s3}")
    starts, zig_index, sigma_rad = observations[:3]
    if not (starts.ndim == 1 and starts[0] == 0 and zig_index.shape == sigma_rad.shape == (len(starts) - 1,)):
        raise ValueError(
            "expected a 1-D starts that begins at 0, and one zig_index and sigma_rad for each scenario; "
            f"found starts={starts}, zig_index.shape={zig_index.shape} and sigma_rad.shape={sigma_rad.shape}"
        )
    for name, column in list(observations.to_columns().items())[3:]:
        if column.shape != (starts[-1],) and not name.startswith("prior."):
            raise ValueError(f"{name} has shape {column.shape}; expected starts[-1]={starts[-1]} values")
    if ((zig_index < -1) | (zig_index >= observations.lengths) | (observations.lengths < 1)).any():
        raise ValueError(
            "expected length >= 1 and -1 <= zig_index < length for each scenario; "
            f"found lengths={observations.lengths} and zig_index={zig_index}"
        )
    if observations.sensors:
        _check_frequency(observations.sensors)
    for series in observations.measurements:
        _check_series(series)
    for name, column in observations.heights._asdict().items() if observations.heights else ():
        if not np.isfinite(column).all():
            raise ValueError(f"heights.{name} is not finite at row {np.isfinite(column).argmin()}")
    if observations.prior and any(len(column) != observations.scenarios for column in observations.prior):
        raise ValueError(
            f"prior.mean, prior.covariance and prior.includes_bearing have {list(map(len, observations.prior))} "
            f"rows; expected one for each of the {observations.scenarios} scenarios"
        )


def _check_series(series: "MeasurementSeries") -> None:
    is_invalid = ~np.isnan(series.value) & ~(np.isfinite(series.value + series.sigma) & (series.sigma >= 0))
    for row in np.flatnonzero(is_invalid)[:1]:
        raise ValueError(
            f"{type(series.model).__name__} has value={series.value[row]} and sigma={series.sigma[row]} at row {row}; "
            "expected a finite value with a finite sigma >= 0, or a NaN value"
        )


def _check_frequency(sensors: "Sensors") -> None:
    if ((sensors.tone < 0) | (sensors.tone >= MAX_TONES)).any():
        raise ValueError(
            f"expected each tone to be from 0 to {MAX_TONES - 1}, found {sensors.tone.min()} to {sensors.tone.max()}"
        )
    is_valid = (sensors.frequency_hz > 0) & (sensors.frequency_sigma_hz >= 0) & (sensors.sound_speed_mps > 0)
    if not (is_valid | np.isnan(sensors.frequency_hz)).all():
        raise ValueError(
            "expected frequency_hz > 0, frequency_sigma_hz >= 0 and sound_speed_mps > 0 wherever frequency_hz is not "
            f"NaN; the first invalid row is {np.argmin(is_valid | np.isnan(sensors.frequency_hz))}"
        )
