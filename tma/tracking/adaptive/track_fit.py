"""The result of fitting one whole scenario, whichever model of the target's motion gave it."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np

from tma.arrays import Flags, Floats, Ints, Points
from tma.tracking.adaptive.legs import LegEstimates
from tma.tracking.adaptive.measurements import SensorMeasurements
from tma.tracking.adaptive.sampler import DRAW_COUNT
from tma.tracking.adaptive.sensor_errors import SensorErrors
from tma.tracking.adaptive.summary import TrackDraws, compute_state_quantiles
from tma.tracking.quantiles import Quantiles

MAX_FAR_TAIL_STRETCH, MAX_EVALUATED_TIMES = 0.6, 500


class TrackPosterior(Protocol):
    """A posterior distribution of tracks, under one model of motion."""

    def draw_states(self, time_s: Floats, own_m: Points) -> TrackDraws:
        """Return DRAW_COUNT tracks at these times, relative to ownship's positions. Each call gives the same tracks."""

    def estimate_legs(self) -> LegEstimates: ...


def estimate_states(posterior: TrackPosterior, time_s: Floats, own_m: Points) -> tuple[Points, Points]:
    """Return the estimated position and velocity at sorted times. Over MAX_EVALUATED_TIMES, they are interpolated."""
    rows = np.flatnonzero(np.diff(time_s, append=np.inf))
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, MAX_EVALUATED_TIMES).astype(int))]
    draws = posterior.draw_states(time_s[rows], own_m[rows])
    position_m, velocity_mps = own_m[rows] + draws.compute_estimate_m(), draws.velocity_mps.mean(axis=1)
    return np.interp(time_s, time_s[rows], position_m), np.interp(time_s, time_s[rows], velocity_mps)


class UnobservableErrors(NamedTuple):
    """Sensor errors that move the whole solution and leave no residual. Each is a standard deviation.

    `alignment_rad` rotates the target about ownship. `offset_m` and `drift_mps` are errors in each coordinate of the
    sensors' common position and velocity. The drift begins at `start_s`. `far_tail_factor` stretches the log range of
    the moving draws that lie beyond the estimate.
    """

    alignment_rad: float = 0.0
    offset_m: float = 0.0
    drift_mps: float = 0.0
    start_s: float = 0.0
    far_tail_factor: float = 1.0

    def perturb_draws(self, draws: TrackDraws, time_s: Floats) -> TrackDraws:
        scores, offset_m, velocity_mps = draw_antithetic_scores(), draws.offset_m, draws.velocity_mps
        if self.offset_m or self.drift_mps:
            # Drifting sensors would see a stationary target move, so a stationary draw rules the drift out.
            drift_mps = self.drift_mps * (scores[1] + 1j * scores[2]) * velocity_mps.any(axis=0)
            shift_m = self.offset_m * (scores[3] + 1j * scores[4]) + (time_s[:, None] - self.start_s) * drift_mps
            estimate_m = draws.compute_estimate_m()
            draws = draws._replace(
                offset_m=offset_m + shift_m, velocity_mps=velocity_mps + drift_mps, estimate_m=estimate_m
            )
        if self.far_tail_factor > 1:
            estimate_m = draws.compute_estimate_m()
            range_ratio = np.abs(draws.offset_m) / np.abs(estimate_m[:, None]).clip(min=1e-9)
            log_ratio = np.log(range_ratio.clip(min=1)) * velocity_mps.any(axis=0)
            stretch = np.exp(np.minimum((self.far_tail_factor - 1) * log_ratio, MAX_FAR_TAIL_STRETCH))
            draws = draws._replace(offset_m=draws.offset_m * stretch, estimate_m=estimate_m)
        if self.alignment_rad:
            draws = draws._replace(offset_m=draws.offset_m * np.exp(1j * self.alignment_rad * scores[0]))
        return draws


@cache
def draw_antithetic_scores(seed: int = 1) -> Floats:
    """Draw standard normal numbers in pairs of opposite sign, with an exact covariance.

    Args:
        seed: The same seed gives the same numbers.

    Returns:
        [6, draws], with as many draws as `TrackFit.draw_states` gives.

    Example:
        >>> np.allclose(np.cov(tracking.draw_antithetic_scores(), bias=True), np.eye(6))
        True
    """
    scores = np.linalg.qr(np.random.default_rng(seed).normal(size=(DRAW_COUNT // 2, 6)))[0].T * (DRAW_COUNT / 2) ** 0.5
    return np.stack([scores, -scores], axis=2).reshape(6, -1)


@dataclass(frozen=True)
class TrackFit:
    """The posterior of the target's track and of the sensors' errors, given every row of one scenario.

    Attributes:
        sensor_errors: The errors of each sensor that has a bearing, in order of its number.
        residual_rad: Each row's measured bearing minus that of the fitted track.
        is_outlier: Whether each row's bearing was excluded from the fit.
        is_frequency_used, is_range_used, is_elevation_used: Whether each row's measurement of that type was included.
        log_evidence: An estimate of ln p(bearings), for comparing interpretations of the same measurements.
        range_conflict: The ratio of the measured ranges to those that the bearings give, if they contradict each other.
        is_conical: Whether the bearings were taken as a line array's conical angles.
        is_fix: Whether it is a stationary source's position, from separate stations.
        is_at_manoeuvre_limit: Whether some window of the track needs nearly as many manoeuvres as it can have.
        is_ranged_by_height: Whether elevations give the range, because the target's height is declared.
        posterior, measurements, unobservable_errors: The internal state, which the methods read.
    """

    posterior: TrackPosterior = field(repr=False)
    measurements: SensorMeasurements = field(repr=False)
    sensor_errors: list[SensorErrors]
    residual_rad: Floats
    is_outlier: Flags
    is_frequency_used: Flags
    is_range_used: Flags
    is_elevation_used: Flags
    log_evidence: float
    range_conflict: float | None = None
    is_conical: bool = False
    is_fix: bool = False
    is_at_manoeuvre_limit: bool = False
    is_ranged_by_height: bool = False
    unobservable_errors: UnobservableErrors = UnobservableErrors()

    @property
    def primary_sensor_errors(self) -> SensorErrors:
        """The errors of the sensor with the most bearings."""
        return max(self.sensor_errors, key=lambda errors: errors.bearing_count)

    @cached_property
    def is_inlier(self) -> Flags:
        """Whether each row has a bearing that the fit used."""
        return np.isfinite(self.residual_rad) & ~self.is_outlier

    @cached_property
    def is_triangulated(self) -> bool:
        return self.measurements.is_triangulated

    @property
    def has_measured_scale(self) -> bool:
        """Whether the range comes from anything other than the manoeuvres of one observer."""
        return self.is_fix or self.is_triangulated or self.is_ranged_by_height or bool(self.is_range_used.any())

    def draw_states(self, rows: Ints | slice = slice(None)) -> TrackDraws:
        """Return equally probable tracks at these `rows`, relative to ownship."""
        time_s, own_m = self.measurements.time_s[rows], self.measurements.own_m[rows]
        return self.unobservable_errors.perturb_draws(self.posterior.draw_states(time_s, own_m), time_s)

    def compute_quantiles(self, rows: Ints | slice = slice(None)) -> Quantiles:
        """Return the estimate and the 90% interval of the target's horizontal state at these `rows`, from ownship."""
        return compute_state_quantiles(self.draw_states(rows))

    def estimate_states(self) -> tuple[Points, Points]:
        """Return the target's estimated position and velocity at each row, as north + i east."""
        return estimate_states(self.posterior, self.measurements.time_s, self.measurements.own_m)

    def estimate_legs(self) -> LegEstimates:
        """Return the legs on which most of the posterior agrees."""
        return self.posterior.estimate_legs()
