"""The fit of a track of legs to one scenario, or to each of several overlapping windows of a long one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tma.arrays import Flags, Floats, Points
from tma.tracking.adaptive.assumptions import Assumptions
from tma.tracking.adaptive.forecast import propagate_samples
from tma.tracking.adaptive.hypothesis import MAX_LEGS
from tma.tracking.adaptive.legs import LegEstimates, estimate_legs
from tma.tracking.adaptive.measurements import ChannelSeries, SensorMeasurements
from tma.tracking.adaptive.posterior import Posterior, infer_posterior
from tma.tracking.adaptive.sampler import DRAW_COUNT
from tma.tracking.adaptive.sensor_errors import compute_residuals, estimate_sensor_errors
from tma.tracking.adaptive.summary import TrackDraws
from tma.tracking.adaptive.track_fit import TrackFit
from tma.tracking.preprocessing.outliers import detect_gross_errors

MAX_GROSS_ERROR_FRACTION = 0.15  # More gross errors than this suggest a wrong track, rather than outliers.
# Beyond this fraction of the duration after the last bearing, the draws are given further random manoeuvres.
MAX_STRAIGHT_EXTRAPOLATION = 0.03
ESTIMATE_DRAW_FRACTION = 0.3  # The fraction of the draws, with the smallest biases, that gives the position.


class LegsPosterior(NamedTuple):
    """One `Posterior` for each window. Window i applies from `boundaries_s[i − 1]` up to `boundaries_s[i]`."""

    windows: tuple[Posterior, ...]
    boundaries_s: tuple[float, ...] = ()

    @property
    def manoeuvre_count(self) -> float:
        """The median number of manoeuvres, in the parts of the windows that apply."""
        edges_s, counts = (-np.inf, *self.boundaries_s, np.inf), np.zeros(DRAW_COUNT)
        for window, start_s, end_s in zip(self.windows, edges_s, edges_s[1:], strict=False):
            period = [(time_s - window.frame.start_s) / window.frame.duration_s for time_s in (start_s, end_s)]
            counts += window.draws.count_manoeuvres(start=period[0], end=min(period[1], 1))
        return float(np.median(counts))

    def draw_states(self, time_s: Floats, own_m: Points) -> TrackDraws:
        offset_m, velocity_mps = np.empty((2, len(time_s), DRAW_COUNT), complex)
        indices = np.searchsorted(self.boundaries_s, time_s, "right")
        for index in np.unique(indices):
            rows, window = indices == index, self.windows[index]
            offset_m[rows], velocity_mps[rows] = window.sample_states(
                *window.evaluate_tracks(time_s[rows]), own_m[rows]
            )
        draws = TrackDraws(offset_m, velocity_mps)
        if not self.windows[-1].averages.channels["median_bias_sd"].any():
            return draws
        # Where the data leave the biases open, the priors on range and speed would choose them, and move the estimate.
        # It is therefore taken from the draws that assume the smallest biases. The intervals are from all the draws.
        bias_scale = np.prod([noise.bias_sd for noise in self.windows[-1].get_bearing_noise()[:8]], axis=0)
        columns = np.flatnonzero(bias_scale <= np.quantile(bias_scale, ESTIMATE_DRAW_FRACTION))
        return draws._replace(
            estimate_m=TrackDraws(offset_m[:, columns], velocity_mps[:, columns]).compute_estimate_m()
        )

    def estimate_legs(self) -> LegEstimates:
        parts = list(map(estimate_legs, self.windows))
        edges_s = (-np.inf, *self.boundaries_s, np.inf)
        is_retained = [
            (start_s <= part.start_s) & (part.start_s < end_s)
            for part, start_s, end_s in zip(parts, edges_s, edges_s[1:], strict=False)
        ]
        start_s, course_rad, speed_mps = (
            np.concatenate([getattr(part, name)[rows] for part, rows in zip(parts, is_retained, strict=True)])
            for name in ("start_s", "course_rad", "speed_mps")
        )
        motions = {part.motion for part in parts}
        motion = "wandering" if "wandering" in motions else "legs" if len(start_s) > 1 else parts[0].motion
        return LegEstimates(start_s, course_rad, speed_mps, motion)


def fit_legs(measurements: SensorMeasurements, assumptions: Assumptions) -> TrackFit:
    posterior = fit_posterior(measurements, assumptions)
    residual_rad, frame = compute_residuals(posterior, measurements), posterior.frame
    if measurements.time_s[-1] > frame.start_s + (1 + MAX_STRAIGHT_EXTRAPOLATION) * frame.duration_s:
        posterior = propagate_samples(posterior, measurements.time_s[-1])

    def flag_rows(channels: Sequence[ChannelSeries]) -> Flags:
        is_used = np.zeros(len(residual_rad), bool)
        for series in channels:
            is_used[series.rows] = True
        return is_used

    return TrackFit(
        LegsPosterior((posterior,)),
        measurements,
        estimate_sensor_errors(posterior, residual_rad),
        residual_rad,
        posterior.is_outlier,
        is_frequency_used=flag_rows(posterior.channels.range_rates),
        is_range_used=flag_rows(posterior.channels.ranges),
        is_elevation_used=flag_rows([]),
        log_evidence=posterior.log_evidence,
        range_conflict=posterior.range_conflict,
        is_at_manoeuvre_limit=bool(np.median(posterior.draws.count_manoeuvres()) >= MAX_LEGS - 3),
    )


def fit_posterior(
    measurements: SensorMeasurements, assumptions: Assumptions, previous: Posterior | None = None
) -> Posterior:
    """Run `infer_posterior` and, if `assumptions.refit_outliers`, run it again without any new gross errors."""
    posterior = infer_posterior(measurements, assumptions, previous)
    if not assumptions.refit_outliers:
        return posterior
    is_gross_error = detect_gross_errors(compute_residuals(posterior, measurements), measurements.sensor)
    max_count = MAX_GROSS_ERROR_FRACTION * np.isfinite(measurements.bearing_rad).sum()
    if not (is_gross_error & ~posterior.is_outlier).any() or is_gross_error.sum() >= max_count:
        return posterior
    inliers = measurements._replace(bearing_rad=np.where(is_gross_error, np.nan, measurements.bearing_rad))
    posterior = infer_posterior(inliers, assumptions, previous)
    return posterior._replace(is_outlier=posterior.is_outlier | is_gross_error)
