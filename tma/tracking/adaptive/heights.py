"""The target's height, given its horizontal track and the measured elevations."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tma.arrays import Floats, Ints, Points
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.continuous.problem import ELEVATION_BIAS_SD_RAD
from tma.tracking.adaptive.legs import LegEstimates
from tma.tracking.adaptive.measurements import get_series
from tma.tracking.adaptive.summary import TrackDraws
from tma.tracking.adaptive.track_fit import TrackFit, TrackPosterior, draw_antithetic_scores
from tma.tracking.models.measurement import Elevation
from tma.tracking.observations import Observations

MAX_ELEVATION_RAD = 1.5
UNMEASURED_ELEVATION_SD_RAD = 0.2


class PosteriorWithHeights(NamedTuple):
    """Horizontal tracks, each at a height above the sensors that is proportional to its range.

    The arrays have one value per elevation: the sensors' height, the target's, and the estimated range from ownship.
    """

    horizontal: TrackPosterior
    time_s: Floats
    sensor_z_m: Floats
    height_m: Floats
    range_m: Floats
    height_sd_m: float

    def draw_states(self, time_s: Floats, own_m: Points) -> TrackDraws:
        draws, scores = self.horizontal.draw_states(time_s, own_m), draw_antithetic_scores(3)
        z_m, height_m, range_m = (np.interp(time_s, self.time_s, column)[:, None] for column in self[2:5])
        # The rate of climb is not estimated. Its deviation is that of a target that climbs a tenth as fast as it moves.
        climb_mps = np.abs(draws.velocity_mps) / 10 * scores[1] * (self.height_sd_m > 0)
        scale = np.abs(draws.offset_m) / range_m if self.height_sd_m else np.ones(draws.offset_m.shape)
        return draws._replace(
            height_m=z_m + scale * (height_m - z_m + self.height_sd_m * scores[0]), climb_mps=climb_mps
        )

    def estimate_legs(self) -> LegEstimates:
        return self.horizontal.estimate_legs()


def add_heights(fit: TrackFit, observations: Observations, assumptions: Assumptions) -> TrackFit:
    """Add heights to a horizontal fit, as the running median of those that the elevations give.

    The elevations do not change its ranges. Their errors are taken to be correlated, so averaging only halves them.
    """
    assert observations.heights is not None
    position_m = fit.estimate_states()[0]
    (rows, height_m), sensor_z_m = (
        estimate_heights_m(observations, position_m, assumptions),
        observations.heights.sensor_z_m,
    )
    half_window, range_m = math.isqrt(len(rows)) // 4, np.abs(position_m - fit.measurements.own_m)[rows]
    smoothed_m = np.median(sliding_window_view(np.pad(height_m, half_window, "reflect"), 2 * half_window + 1), axis=1)
    is_used = np.isfinite(get_series(observations, Elevation)[0]) & (assumptions.height_m is None)
    error_rad = ELEVATION_BIAS_SD_RAD if is_used.any() else UNMEASURED_ELEVATION_SD_RAD
    sd_m = math.hypot(np.std(height_m - smoothed_m) / 2, error_rad * np.median(range_m)) * (
        assumptions.height_m is None
    )
    posterior = PosteriorWithHeights(
        fit.posterior, observations.time_s[rows], sensor_z_m[rows], smoothed_m, range_m, sd_m
    )
    return replace(fit, posterior=posterior, is_elevation_used=is_used)


def estimate_heights_m(observations: Observations, position_m: Points, assumptions: Assumptions) -> tuple[Ints, Floats]:
    """Return the rows that have an elevation, and the height that each gives to a target at `position_m`.

    If the height is declared, or there is no elevation, every row has that height, or else its sensor's.
    """
    assert observations.heights is not None
    sensors, sensor_z_m = observations.sensor_columns, observations.heights.sensor_z_m
    elevation_rad = get_series(observations, Elevation)[0].clip(-MAX_ELEVATION_RAD, MAX_ELEVATION_RAD)
    height_m = sensor_z_m + np.abs(position_m - sensors.y_m - 1j * sensors.x_m) * np.tan(elevation_rad)
    if assumptions.height_m is not None or np.isnan(height_m).all():
        height_m = sensor_z_m if assumptions.height_m is None else np.full(len(height_m), assumptions.height_m)
    rows = np.flatnonzero(np.isfinite(height_m))
    return rows, height_m[rows]
