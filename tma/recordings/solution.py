"""The solution of a recording, with speeds in knots and angles in degrees from true north."""

from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tma.arrays import Flags, Floats, Points
from tma.recordings.closest_approach import ClosestApproach, compute_closest_approach
from tma.recordings.measurements import RecordedMeasurements
from tma.recordings.position import Position
from tma.recordings.projection import MapProjection, compute_grid_convergence_deg
from tma.recordings.recording import Recording
from tma.tracking import Observations, Quantiles
from tma.units import KNOT

MAX_ARC_DEG = 300
Interval = tuple[float, float]


class SolutionTrack(NamedTuple):
    """The target's state at each time, NaN where there is no estimate.

    An interval has shape [rows, 2]. An angular interval runs clockwise from its first value to its second.

    Attributes:
        time_s: The times, which are Unix times if the recording has dates.
        x_m, y_m: The position east and north, in the recording's plane.
        range_m, bearing_deg, course_deg, speed_kt: The estimates, as in `Solution`.
        range_interval_m, bearing_interval_deg, course_interval_deg, speed_interval_kt: Their 90% intervals.
    """

    time_s: Floats
    x_m: Floats
    y_m: Floats
    range_m: Floats
    bearing_deg: Floats
    course_deg: Floats
    speed_kt: Floats
    range_interval_m: Floats
    bearing_interval_deg: Floats
    course_interval_deg: Floats
    speed_interval_kt: Floats

    def get_last_intervals(self) -> "StateIntervals":
        columns = self.range_interval_m, self.bearing_interval_deg, self.course_interval_deg, self.speed_interval_kt
        return StateIntervals._make(
            tuple(column[-1].tolist()) if np.isfinite(column[-1]).all() else None for column in columns
        )


class StateIntervals(NamedTuple):
    range_m: Interval | None
    bearing_deg: Interval | None
    course_deg: Interval | None
    speed_kt: Interval | None


@dataclass(frozen=True)
class TargetState:
    """The target's true state at the last measurement.

    Attributes:
        range_m, bearing_deg: Its position from the observer.
        course_deg, speed_kt: Its velocity.
    """

    range_m: float
    bearing_deg: float
    course_deg: float
    speed_kt: float


@dataclass(frozen=True)
class SolutionErrors:
    """The solution minus the truth.

    Attributes:
        range_pct: The range error, as a percentage of the true range.
        bearing_deg, course_deg, speed_kt: The other signed errors.
    """

    range_pct: float
    bearing_deg: float
    course_deg: float
    speed_kt: float


@dataclass(frozen=True)
class ConstantVelocityFit:
    """The least-squares fit of one course and speed to all measurements.

    Attributes:
        range_m: Its range at the last measurement.
        residual_deg: The root mean square of its bearing residuals.
        fits: Whether it explains the bearings.
    """

    range_m: float
    residual_deg: float
    fits: bool


@dataclass(frozen=True)
class SolutionWarning:
    """A reason for which the diagnostics flag a solution.

    Attributes:
        cause: The likely cause.
        options: The options of `tma solve` that fit far better, or "".
    """

    cause: str
    options: str


@dataclass(frozen=True)
class SolutionLeg:
    """One leg of the target's track, which starts at the first measurement or at the midpoint of a manoeuvre.

    Attributes:
        start, start_s: The time at which it starts, as text and in seconds.
        course_deg: Its course, which is None if the target is stationary.
        speed_kt: Its speed.
        course_interval_deg, speed_interval_kt: Their 90% intervals.
    """

    start: str
    start_s: float
    course_deg: float | None
    speed_kt: float
    course_interval_deg: Interval
    speed_interval_kt: Interval


@dataclass(frozen=True)
class SensorFit:
    """One sensor's estimated errors.

    Attributes:
        name: The sensor's name.
        cuts_used, outliers: The numbers of its bearings that were used, and that were outliers.
        sigma_deg, wander_deg: The standard deviations of its white noise and of its correlated error.
        bias_deg: The mean of its bearings minus those of the fitted track.
        frequency_used: Whether its frequencies were used.
        ranges_used, elevations_used: The numbers of those measurements that were used.
    """

    name: str
    cuts_used: int
    outliers: int
    sigma_deg: float
    wander_deg: float
    bias_deg: float
    frequency_used: bool
    ranges_used: int = 0
    elevations_used: int = 0


@dataclass(frozen=True)
class Solution:
    """The target's state at the last measurement, with 90% intervals. A notebook displays its tables and its plot.

    Angles are clockwise from true north. Course, speed and `motion` are None for bearings taken at one instant.

    Attributes:
        estimator: The name of the estimator.
        observable: Whether the measurements give a range. If not, range, course, speed and `position` are None, and a
            note says why.
        fits: False if the model does not explain the bearings, or the diagnostics flag the solution. Do not use such a
            solution.
        time: The time of the last measurement. It is empty if the recording has no times.
        range_m, bearing_deg: The horizontal range and the bearing from `observer`.
        course_deg, speed_kt: The target's velocity.
        range_interval_m, bearing_interval_deg, course_interval_deg, speed_interval_kt: Their 90% intervals. An angular
            interval runs clockwise, so (355, 4) spans north.
        motion: "still", "steady", "legs", "wandering", or "continuous", which has no legs.
        legs: The legs of the target's track.
        cuts_used: The number of bearings that were used.
        cuts_left_out: The number of the others, by reason.
        outliers: The time of each outlier, or its bearing and station.
        sigma_deg, wander_deg: The standard deviations of the white and the correlated bearing error, for the sensor
            with the most bearings.
        sensors: The errors of each sensor.
        residual_deg: The root mean square of the bearing residuals.
        log_evidence: An estimate of ln p(bearings), for comparing interpretations of the same measurements.
        steady_fit: The least-squares fit of one course and speed.
        truth, errors: With a truth track, its state and the solution minus that state.
        notes: Each assumption, correction and limitation, as a sentence.
        track: The estimate at each time.
        is_smoothed: If false, each row of `track` uses only the measurements up to its time.
        measurements: The usable measurements, in time order.
        residuals_deg, is_outlier: For each row of `measurements`: its bearing residual, and whether it is an outlier.
        recording: The recording that was solved.
        position: The target's coordinates, with their 90% region.
        position_draws_m: Equally probable tracks as north + i east, with shape [rows of `track`, draws]. It is NaN
            where `track` has no range.
        mirror: The solution on the other side of a line array, if the bearings cannot tell the sides apart.
        observer: The track that range and bearing are from.
        fixes_left_out: The number of outlying fixes that were omitted.
        doubts: Why the diagnostics flag the solution, if they do.
        label, units: They affect only how the solution is shown and written.
    """

    estimator: str
    observable: bool
    fits: bool
    time: str
    range_m: float | None
    bearing_deg: float
    course_deg: float | None
    speed_kt: float | None
    range_interval_m: Interval | None
    bearing_interval_deg: Interval | None
    course_interval_deg: Interval | None
    speed_interval_kt: Interval | None
    motion: str | None
    legs: list[SolutionLeg]
    cuts_used: int
    cuts_left_out: dict[str, int]
    outliers: list[str]
    sigma_deg: float
    wander_deg: float
    sensors: list[SensorFit]
    residual_deg: float | None
    log_evidence: float | None
    steady_fit: ConstantVelocityFit | None
    truth: TargetState | None
    errors: SolutionErrors | None
    notes: list[str]
    track: SolutionTrack = field(repr=False, compare=False)
    is_smoothed: bool = field(repr=False, compare=False)
    measurements: RecordedMeasurements = field(repr=False, compare=False)
    residuals_deg: Floats = field(repr=False, compare=False)
    is_outlier: Flags = field(repr=False, compare=False)
    recording: Recording = field(repr=False, compare=False)
    position: Position | None
    position_draws_m: Points = field(repr=False, compare=False)
    mirror: "Solution | None" = None
    observer: str = field(default="", compare=False)
    fixes_left_out: int = 0
    doubts: list[SolutionWarning] = field(default_factory=list)
    label: str = field(default="", repr=False, compare=False)
    units: str | None = field(default=None, repr=False, compare=False)

    @property
    def is_stationary(self) -> bool:
        """Whether the solution is one position for the whole recording, rather than a track."""
        return self.motion == "still" or (self.observable and self.speed_kt is None)

    @cached_property
    def closest_approach(self) -> ClosestApproach | None:
        """None if there is no range, or if a stationary source was observed from stations rather than from a track."""
        return compute_closest_approach(self)

    def as_json(self) -> dict[str, Any]:
        """Return what `tma solve --json` prints. It has no `track`, and its `ignored` names what was not read."""
        values = {attribute.name: getattr(self, attribute.name) for attribute in fields(self) if attribute.repr}
        values |= {"closest_approach": self.closest_approach, "ignored": list(self.recording.metadata.ignored)}
        return {name: _to_json_value(value) for name, value in values.items()}

    def to_dataframe(self) -> pd.DataFrame:
        """Return the track with one row per time, and the columns of its CSV file. Dated times are UTC timestamps."""
        from tma.recordings.solution_frames import build_track_frame, parse_time_columns

        return parse_time_columns(build_track_frame(self), self.recording.dated)

    def _repr_html_(self) -> str:
        from tma.recordings.report.notebook import render_notebook_html

        return render_notebook_html({self.label: self})


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Solution):
        return value.as_json()
    if is_dataclass(value):
        return {name: _to_json_value(item) for name, item in vars(value).items()}
    return list(map(_to_json_value, value)) if isinstance(value, list) and value and is_dataclass(value[0]) else value


def build_track(observations: Observations, quantiles: Quantiles, projection: MapProjection | None) -> SolutionTrack:
    """Convert `quantiles`, which has one row per row of `observations`, to knots and degrees true."""
    time_s, own_m = observations.time_s, observations.own_y_m + 1j * observations.own_x_m
    range_m, speed_kt = quantiles.range_m, quantiles.speed_mps / KNOT
    position_m = own_m + range_m[:, 1] * np.exp(1j * quantiles.bearing_rad[:, 1])
    bearing_deg, bearing_arcs = convert_to_true_deg(
        quantiles.bearing_rad, compute_grid_convergence_deg(projection, own_m.imag, own_m.real)
    )
    course_deg, course_arcs = convert_to_true_deg(
        quantiles.course_rad, compute_grid_convergence_deg(projection, position_m.imag, position_m.real)
    )
    values = range_m[:, 1], bearing_deg, course_deg, speed_kt[:, 1]
    return SolutionTrack(
        time_s, position_m.imag, position_m.real, *values, range_m[:, ::2], bearing_arcs, course_arcs, speed_kt[:, ::2]
    )


def convert_to_true_deg(quantiles_rad: Floats, north_offsets_deg: Floats | float) -> tuple[Floats, Floats]:
    """Return each median direction in degrees true, and its interval. One wider than MAX_ARC_DEG becomes [0, 360]."""
    angles_deg = (np.degrees(quantiles_rad).T - north_offsets_deg).T
    is_full_circle = angles_deg[:, 2:] - angles_deg[:, :1] > MAX_ARC_DEG
    return normalise_deg(angles_deg[:, 1]), np.where(is_full_circle, [0.0, 360.0], normalise_deg(angles_deg[:, ::2]))


def normalise_deg(angle_deg: Floats) -> Floats:
    """Wrap angles to [0, 360). A single modulo would round −1e-20 to 360."""
    return angle_deg % 360 % 360
