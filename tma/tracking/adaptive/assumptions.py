"""The settings of one fit in SI units, and the prior on each sensor's bearing errors that follows from them."""

import math
from typing import NamedTuple

import numpy as np

from tma.arrays import Angles, Floats
from tma.tracking.adaptive.sensor_model import UNDECLARED_SENSOR, SensorModel
from tma.units import DEGREE

# The prior median of the deviation of a sensor's bias is this multiple of its white noise, within these limits. Real
# ones run from under 0.1° for surveyed cameras to 10° for buoys' compasses, and a fit infers a further common factor.
BIAS_PER_NOISE, MEDIAN_BIAS_LIMITS_RAD = 2.5, (0.3 * DEGREE, 8 * DEGREE)


def pool_noise_levels(peer_sds: Floats, white_sd: Angles) -> Angles:
    """Return the scale of a sensor's correlated errors. It is nearer to its peers' white noise than to its own."""
    mean_sd = math.exp(np.log(peer_sds).mean())
    return mean_sd * (white_sd / mean_sd) ** 0.3


class BearingErrorPrior(NamedTuple):
    """The standard deviations of one sensor's correlated errors, in radians. NaN means that it is not declared."""

    min_correlated_sd: float
    min_bias_sd: float
    median_bias_sd: float  # Of a further bias, whose scale is inferred. It is 0 if there is none.
    wander_sd: float
    wander_time_s: float


class Assumptions(NamedTuple):
    """The user's declarations about the target and the sensors, and the search effort. None values are inferred."""

    initial_range_m: tuple[float, float] | None = None
    speed_mps: tuple[float, float] | None = None
    manoeuvres_per_hour: float | None = None
    height_m: float | None = None
    sensors: tuple[SensorModel, ...] = ()  # By sensor number. A single one applies to every sensor.
    # By sensor number, the angle that the error in its position subtends at the target.
    position_errors_rad: tuple[float, ...] = ()
    bias_sd_rad: float = 0.0
    alignment_sd_rad: float = 0.0
    min_correlated_error_rad: float = 0.0
    tone_drift_fraction: float | None = None
    is_line_array: bool | None = None
    refit_outliers: bool = False
    effort: float = 1.0
    seed: int = 0

    @property
    def is_stationary(self) -> bool:
        return self.speed_mps is not None and self.speed_mps[1] == 0

    def get_sensor(self, number: int) -> SensorModel:
        if len(self.sensors) == 1:
            return self.sensors[0]
        return self.sensors[number] if number < len(self.sensors) else UNDECLARED_SENSOR

    def build_bearing_prior(self, number: int, sensor_count: int, white_rad: float) -> BearingErrorPrior:
        """Return the prior for sensor `number`, one of `sensor_count`, whose white noise is `white_rad`.

        A single sensor's bias is nearly a rotation of the target's track, so it is not fitted unless it is declared.
        """
        sensor = self.get_sensor(number)
        position_rad = self.position_errors_rad[number] if self.position_errors_rad else 0.0
        median_bias_sd = min(max(BIAS_PER_NOISE * white_rad, MEDIAN_BIAS_LIMITS_RAD[0]), MEDIAN_BIAS_LIMITS_RAD[1])
        return BearingErrorPrior(
            math.hypot(self.min_correlated_error_rad, position_rad / 2),
            math.hypot(self.bias_sd_rad, (sensor.bias_sd_deg or 0.0) * DEGREE, position_rad),
            median_bias_sd if sensor_count > 1 and sensor.bias_sd_deg is None else 0.0,
            math.nan if sensor.wander_deg is None else sensor.wander_deg * DEGREE,
            sensor.wander_time_s or math.nan,
        )
