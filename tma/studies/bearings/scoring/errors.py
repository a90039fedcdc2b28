"""Per-row values of each metric. A failed estimate has an infinite error, and NaN marks an excluded value."""

from functools import cached_property, reduce
from statistics import NormalDist

import numpy as np

from tma.arrays import Flags, Floats, Ints, wrap_angle
from tma.studies.bearings.scoring.names import AXIS_METRICS
from tma.studies.bearings.scoring.settings import Scoring
from tma.tracking.estimates import Estimates, Estimates3D
from tma.tracking.truth import Scenarios, Truth3D
from tma.units import KNOT

PREDICTION_HORIZON_S = 300
COVERAGE_METRICS = ("cover50_pct", "cover90_pct")


class EstimateErrors:
    """Horizontal vectors are complex numbers, north + i east, so that their angle is a bearing or a course.

    In three dimensions, range, position, velocity and NEES include the vertical. Bearing, course and speed never do.
    """

    def __init__(self, scenarios: Scenarios, rows: Ints, estimates: Estimates, scoring: Scoring) -> None:
        (observations, truth), self.estimates, self.scoring = scenarios, estimates, scoring
        self.own_velocity = observations.own_vy_mps[rows] + 1j * observations.own_vx_mps[rows]
        self.true_offset = (
            truth.y_m[rows] - observations.own_y_m[rows] + 1j * (truth.x_m[rows] - observations.own_x_m[rows])
        )
        self.true_velocity = truth.vy_mps[rows] + 1j * truth.vx_mps[rows]
        with np.errstate(invalid="ignore"):
            self.offset = estimates.north_m + 1j * estimates.east_m
            self.velocity = estimates.vy_mps + 1j * estimates.vx_mps
            self.range_m, self.true_range_m = abs(self.offset), abs(self.true_offset)
            self.vertical_errors: tuple[Floats, ...] = ()  # Of z and vz.
            if isinstance(truth, Truth3D) and observations.heights and isinstance(estimates, Estimates3D):
                self.true_up_m = truth.z_m[rows] - observations.heights.own_z_m[rows]
                self.range_m, self.true_range_m = estimates.range_m, np.hypot(self.true_range_m, self.true_up_m)
                self.vertical_errors = estimates.up_m - self.true_up_m, estimates.vz_mps - truth.vz_mps[rows]

    def get_values(self, metric: str) -> Floats:
        with np.errstate(all="ignore"):
            if metric not in AXIS_METRICS:
                return getattr(self, metric)
            if (axis := AXIS_METRICS.index(metric)) >= self.state_errors.shape[1]:
                return np.full(len(self.offset), np.nan)
            return self._set_failures_to_inf(abs(self.state_errors[:, axis]))

    @cached_property
    def state_errors(self) -> Floats:
        """The estimated minus the true (x, y, vx, vy), followed in three dimensions by (z, vz): [rows, 4 or 6]."""
        position, velocity = self.offset - self.true_offset, self.velocity - self.true_velocity
        return np.stack([position.imag, position.real, velocity.imag, velocity.real, *self.vertical_errors], axis=1)

    def _set_failures_to_inf(self, values: Floats) -> Floats:
        return np.where(self.estimates.converged & ~np.isnan(values), values, np.inf)

    def _set_failures_to_nan(self, values: Floats) -> Floats:
        """Exclude failed estimates from a signed error, because their error has no sign."""
        return np.where(self.estimates.converged, values, np.nan)

    @cached_property
    def range_bias_pct(self) -> Floats:
        return self._set_failures_to_nan(100 * (self.range_m / self.true_range_m - 1))

    @cached_property
    def course_bias_deg(self) -> Floats:
        difference_deg = np.angle(self.velocity, deg=True) - np.angle(self.true_velocity, deg=True)
        return self._set_failures_to_nan(wrap_angle(difference_deg, 360))

    @cached_property
    def speed_bias_kt(self) -> Floats:
        return self._set_failures_to_nan((abs(self.velocity) - abs(self.true_velocity)) / KNOT)

    @cached_property
    def range_pct(self) -> Floats:
        return self._set_failures_to_inf(abs(self.range_bias_pct))

    @cached_property
    def course_deg(self) -> Floats:
        return self._set_failures_to_inf(abs(self.course_bias_deg))

    @cached_property
    def speed_kt(self) -> Floats:
        return self._set_failures_to_inf(abs(self.speed_bias_kt))

    @cached_property
    def gross_pct(self) -> Floats:
        return np.where(self.range_pct > self.scoring.gross_above_pct, 100.0, 0.0)

    @cached_property
    def position_m(self) -> Floats:
        return self._set_failures_to_inf(
            reduce(np.hypot, self.vertical_errors[:1], abs(self.offset - self.true_offset))
        )

    @cached_property
    def velocity_mps(self) -> Floats:
        return self._set_failures_to_inf(
            reduce(np.hypot, self.vertical_errors[1:], abs(self.velocity - self.true_velocity))
        )

    @cached_property
    def diverged(self) -> Flags:
        return 100 * self.position_m > self.scoring.diverged_above_pct * self.true_range_m

    @cached_property
    def diverged_pct(self) -> Floats:
        return np.where(self.diverged, 100.0, 0.0)

    @cached_property
    def bearing_rate_deg_min(self) -> Floats:
        """The error of the bearing rate that the estimated position and velocity imply."""
        implied = (self.velocity - self.own_velocity) / self.offset
        true = (self.true_velocity - self.own_velocity) / self.true_offset
        return self._set_failures_to_inf(60 * np.degrees(abs((implied - true).imag)))

    @cached_property
    def bearing_ahead_deg(self) -> Floats:
        """The bearing error after `PREDICTION_HORIZON_S`, with constant estimated, target and ownship velocities."""
        implied = self.offset + PREDICTION_HORIZON_S * (self.velocity - self.own_velocity)
        true = self.true_offset + PREDICTION_HORIZON_S * (self.true_velocity - self.own_velocity)
        return self._set_failures_to_inf(abs(np.angle(implied * true.conj(), deg=True)))

    @cached_property
    def nees(self) -> Floats:
        """eᵀ P⁻¹ e for the whole state. For a consistent estimator its mean is 4, or 6 in three dimensions."""
        error = self.state_errors
        matrices, nees = self.estimates.covariance_matrices, np.where(self.estimates.converged, np.nan, np.inf)
        has_covariance = self.estimates.converged & (np.linalg.det(matrices) > 0)
        nees[has_covariance] = (
            error[has_covariance] * np.linalg.solve(matrices[has_covariance], error[has_covariance, :, None])[..., 0]
        ).sum(axis=1)
        return nees

    @cached_property
    def cover50_pct(self) -> Floats:
        return self._compute_coverage(0.5)

    @cached_property
    def cover90_pct(self) -> Floats:
        return self._compute_coverage(0.9)

    def _compute_coverage(self, probability: float) -> Floats:
        """Return 100 where the range interval at `probability` contains the true range, and otherwise 0.

        The interval is log-normal about the estimate. A failed estimate gives 0.
        """
        range_m, sd_m = self.range_m, self.estimates.range_sd_m
        covered = (
            abs(np.log(range_m / self.true_range_m)) <= NormalDist().inv_cdf(0.5 + probability / 2) * sd_m / range_m
        )
        return np.where(self.estimates.converged, np.where(np.isnan(sd_m), np.nan, 100.0 * covered), 0.0)
