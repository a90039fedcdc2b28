"""Properties of a problem that follow from its ranges alone, and its default scoring settings."""

import json
import math
from functools import cached_property, lru_cache

from tma.engine.canonical import Json
from tma.studies.bearings.scenarios.prior_settings import PriorSettings, PythonPrior
from tma.studies.bearings.scenarios.ranges import Ranges, build_ranges
from tma.studies.bearings.scenarios.recording_settings import RecordedRanges
from tma.studies.bearings.scenarios.sensor_settings import BUILT_IN_MODELS, SensorSettings
from tma.studies.bearings.scenarios.simulated_settings import DEFAULT_SENSOR_NAME, LegsRanges, PythonRanges
from tma.studies.bearings.scenarios.track_settings import TracksRanges
from tma.studies.bearings.scenarios.zig_settings import ZigRanges
from tma.studies.bearings.scoring import names
from tma.studies.bearings.scoring.settings import UNRECORDED_LOST_AT
from tma.tracking.contents import FREQUENCY, HEIGHT, SENSORS

DEFAULT_SAMPLE_COUNT = 500  # Used to estimate run time and disk space if the scenario length is unknown.
# The float64 columns that `storage` writes for each row: those that are always present, and each optional group's.
BASE_COLUMN_COUNT, SENSOR_COLUMN_COUNT, HEIGHT_COLUMN_COUNT, SERIES_COLUMN_COUNT = 10, 10, 6, 2
SCORED_ROW_SHARE = 0.6  # The assumed fraction of rows that have an estimate.
CONTINUOUS_MOTION_REASON = "its target's velocity changes at every sample"


@lru_cache(64)
def _parse_ranges(text: str) -> Ranges:
    """Cached by their JSON, because linting needs the same ranges for every estimator and split."""
    return build_ranges(json.loads(text))


class ProblemProperties:
    def __init__(self, settings: Json) -> None:
        self.ranges = _parse_ranges(json.dumps(settings, default=float))  # `tma.score` may pass NumPy scalars.

    @cached_property
    def sensors(self) -> list[SensorSettings]:
        """The simulated sensors, ordered by sensor number."""
        return [] if isinstance(self.ranges, RecordedRanges) else list(self.ranges.resolved_sensors.values())

    @property
    def sensor_names(self) -> list[str]:
        """The sensor names, ordered by sensor number."""
        return [DEFAULT_SENSOR_NAME] if isinstance(self.ranges, RecordedRanges) else list(self.ranges.resolved_sensors)

    @property
    def contents(self) -> frozenset[str]:
        """The types of data in the observations, other than the bearings of one sensor on ownship."""
        return frozenset() if isinstance(self.ranges, RecordedRanges) else self.ranges.contents

    @property
    def model_configs(self) -> list[Json]:
        """The `function` and `settings` of the model of each series in `Observations.measurements`."""
        return [] if isinstance(self.ranges, RecordedRanges) else self.ranges.model_configs

    @property
    def user_model_configs(self) -> list[Json]:
        return [config for config in self.model_configs if config["function"] not in BUILT_IN_MODELS]

    @property
    def user_code_configs(self) -> list[Json]:
        """The user code that simulating the problem runs, besides a scenario function: its models and its prior."""
        return self.user_model_configs + ([vars(self.prior)] if isinstance(self.prior, PythonPrior) else [])

    @property
    def state_size(self) -> int:
        return 6 if HEIGHT in self.contents else 4

    @property
    def interval_s(self) -> float | None:
        """The sampling interval, or None if it is not fixed."""
        return None if isinstance(self.ranges, RecordedRanges) else self.ranges.interval_s

    @property
    def row_interval_s(self) -> float | None:
        """The interval between rows, or None unless it is fixed and every sample has a row."""
        if isinstance(self.ranges, TracksRanges) and self.ranges.varied_sensor:
            return None
        return None if any(sensor.interval_s or sensor.offset_s for sensor in self.sensors) else self.interval_s

    @property
    def max_samples(self) -> int | None:
        if isinstance(ranges := self.ranges, LegsRanges | TracksRanges):
            max_duration_s = (
                max(ranges.duration_s) if isinstance(ranges, LegsRanges) else ranges.longest_s or ranges.duration_s
            )
            return math.floor(max_duration_s / ranges.interval_s + 1e-9) + 1
        return max(ranges.samples) if isinstance(ranges, ZigRanges) else None

    @property
    def mean_row_count(self) -> float:
        """The mean number of rows in a scenario. It is an upper bound if a sensor sets its own `interval_s`."""
        samples = sum(self.ranges.samples) / 2 if isinstance(self.ranges, ZigRanges) else self.max_samples
        return (samples or DEFAULT_SAMPLE_COUNT) * max(len(self.sensors), 1)

    @property
    def data_row_bytes(self) -> int:
        """The disk space of one row of observations and truth."""
        column_count = BASE_COLUMN_COUNT + SERIES_COLUMN_COUNT * len(self.model_configs)
        column_count += SENSOR_COLUMN_COUNT * bool(self.contents & {SENSORS, FREQUENCY})
        return 8 * (column_count + HEIGHT_COLUMN_COUNT * (HEIGHT in self.contents))

    @property
    def estimate_row_bytes(self) -> int:
        """The disk space of one estimator's output per row of observations.

        An estimate is float32: the state, three other columns and the upper triangle of the covariance.
        """
        size = self.state_size
        return int(SCORED_ROW_SHARE * 4 * (size + 3 + size * (size + 1) // 2))

    @property
    def sigmas_deg(self) -> list[float]:
        """The noise standard deviations of the first bearing sensor, as reported to estimators."""
        if isinstance(self.ranges, RecordedRanges):
            return [math.hypot(self.ranges.bearing_sigma_deg, self.ranges.added_sigma_deg)]
        first_sensor = next((sensor for sensor in self.sensors if sensor.bearings), self.sensors[0])
        return [(first_sensor.stated_sigma_factor or 1) * sigma for sigma in first_sensor.bearing_sigma_deg or (0,)]

    @property
    def has_random_motion(self) -> bool:
        """Whether the target's velocity changes at every sample, so that legs and manoeuvres cannot be identified."""
        ranges = self.ranges
        return isinstance(ranges, TracksRanges) or (
            not isinstance(ranges, RecordedRanges) and bool(ranges.process_noise_m2_s3)
        )

    @property
    def can_turn(self) -> bool:
        """Whether the target can change course between legs."""
        if self.has_random_motion:
            return False
        if isinstance(self.ranges, LegsRanges):
            return any(any(leg.turn_deg) for leg in self.ranges.target.legs)
        return any(self.ranges.manoeuvres.turn_count_odds[1:]) if isinstance(self.ranges, ZigRanges) else self.has_legs

    @property
    def can_manoeuvre(self) -> bool:
        return self.has_random_motion or self.has_legs

    @property
    def prior(self) -> PriorSettings | None:
        return None if isinstance(self.ranges, RecordedRanges) else self.ranges.prior

    @property
    def process_noise_m2_s3(self) -> float:
        return 0.0 if isinstance(self.ranges, RecordedRanges) else self.ranges.process_noise_m2_s3

    @property
    def has_legs(self) -> bool:
        """Whether the target's velocity can change other than through process noise."""
        if isinstance(self.ranges, LegsRanges):
            return any(leg.changes_velocity for leg in self.ranges.target.legs)
        if isinstance(self.ranges, ZigRanges):
            return any(self.ranges.manoeuvres.turn_count_odds[1:]) or bool(self.ranges.manoeuvres.speed_change_odds)
        return not (isinstance(self.ranges, PythonRanges) and self.ranges.steady_target)

    @property
    def no_bound_reason(self) -> str | None:
        """The reason that the problem has no Cramér-Rao bound, or None if it has one.

        The bound requires white Gaussian noise with the reported standard deviation, and a known motion model.
        """
        sigmas = [min(sensor.bearing_sigma_deg or (0,)) for sensor in self.sensors if sensor.bearings]
        sigmas += [sensor.frequency.sigma_hz for sensor in self.sensors if sensor.frequency]
        sigmas += [entry.sigma for sensor in self.sensors for entry in sensor.resolved_measurements.values()]
        is_undeclared = isinstance(self.ranges, PythonRanges) and self.has_random_motion and self.has_legs
        has_user_noise = isinstance(self.ranges, PythonRanges) and self.ranges.measured_by == "function"
        reasons = {
            "the noise of recorded bearings is not known": not self.sensors,
            "the noise that your function adds is not known": has_user_noise,
            "real tracks follow no known model of motion": isinstance(self.ranges, TracksRanges),
            "the target has process noise, and the ranges do not declare `steady_target: true`": is_undeclared,
            "the target may manoeuvre as well as wander with its process noise": self.has_random_motion
            and self.has_legs,
            "the noise is not white, Gaussian and of the stated size": not all(s.is_ideal for s in self.sensors),
            "a sensor has no noise": not all(sigmas),
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    @property
    def score_from_s(self) -> float:
        """No row is scored before this time."""
        return 0 if isinstance(self.ranges, ZigRanges | PythonRanges) else self.ranges.score_from_s or 0

    def get_max_seconds_after(self, anchor: str) -> float:
        """Return the maximum time from `anchor` to the end of a scenario."""
        if self.max_samples is None or (interval_s := self.interval_s) is None:
            return math.inf
        if anchor == "start":
            return (self.max_samples - 1) * interval_s
        if isinstance(self.ranges, ZigRanges):
            return (self.max_samples - 1 - math.floor(min(self.ranges.first_turn_at) * self.max_samples)) * interval_s
        return self.max_samples * interval_s - max(self.score_from_s, interval_s * (not self.score_from_s))

    def check_point(self, point: str, scoring: Json) -> str | None:
        """Return the reason that `point` cannot be scored in this problem, or None if it can."""
        if self.has_random_motion and point.startswith(("settled", "turn+")):
            return CONTINUOUS_MOTION_REASON
        if point in names.POOLED_POINTS:
            point = f"zig+{min(scoring['tracking_s'])}"
        if span := names.parse_point_span(point):
            return self._check_span(span, scoring)
        if (offset := names.parse_point_offset(point)) is None:
            return None
        return self._check_offset(offset, scoring)

    def _check_offset(self, offset: names.PointOffset, scoring: Json) -> str | None:
        point = f"{offset.anchor}+{offset.seconds:.10g}"
        if offset.anchor == "turn" and not self.can_turn:
            return "its target never turns"
        if offset.seconds > self.get_max_seconds_after(offset.anchor):
            return f"no scenario lasts until {point}"
        if scoring.get("whole_track"):
            return None
        unscored_s = self.score_from_s if offset.anchor == "start" else 0
        return f"scoring starts after {point}" if offset.seconds < unscored_s or not offset.seconds else None

    def _check_span(self, span: names.PointSpan, scoring: Json) -> str | None:
        """A span has a scored row if the last time that it can reach has one."""
        if span.first_s > span.last_s:
            return f"a span cannot end at {span.last_s:g} s if it begins at {span.first_s:g} s"
        last_s = max(span.first_s, min(span.last_s, self.get_max_seconds_after(span.anchor)))
        return self._check_offset(names.PointOffset(span.anchor, last_s), scoring)

    def check_slice(self, slice_: str) -> str | None:
        """Return the reason that `slice_` cannot be scored in this problem, or None if it can."""
        for part in slice_.split("&"):
            if part.startswith("sigma=") and part not in map(names.format_sigma_slice, self.sigmas_deg):
                return f"its bearing noise is {' or '.join(f'{sigma:g}°' for sigma in self.sigmas_deg)}"
            if part in names.MANOEUVRE_SLICES and self.has_random_motion:
                return CONTINUOUS_MOTION_REASON
            if part == "after-manoeuvre" and not self.can_manoeuvre:
                return "its target never manoeuvres"
        return None

    def resolve_scoring(self, requested: Json) -> Json:
        """Return the `requested` scoring settings, with this problem's defaults for those that are omitted."""
        points, headline = self._get_default_points()
        points = [point for point in requested.get("points", points) if not self.check_point(point, requested)] or [
            "final"
        ]
        user_measures = requested.get("measures", {})
        run_measures = {name: "final" for name, measure in user_measures.items() if measure["per"] == "run"}
        points = [*points, *run_measures.values()]
        headline |= dict.fromkeys(user_measures, next(iter(headline.values()))) | run_measures
        headline = requested.get("headline") or {
            name: measure_point if measure_point in points else points[-1] for name, measure_point in headline.items()
        }
        main_slice = names.format_sigma_slice(min(self.sigmas_deg)) if len(self.sigmas_deg) > 1 else "all"
        if "slice" in requested and not self.check_slice(requested["slice"]):
            main_slice = requested["slice"]
        defaults: Json = {"curve_from": "start", "lost_at": UNRECORDED_LOST_AT}
        defaults |= {"wanders": True} if self.has_random_motion else {}
        defaults |= {"process_noise_m2_s3": self.process_noise_m2_s3} if self.process_noise_m2_s3 else {}
        if isinstance(self.ranges, ZigRanges):
            defaults["curve_step_s"] = 6 * self.ranges.interval_s
            defaults["curve_from"] = "start" if requested.get("whole_track") else "zig"
        if isinstance(self.ranges, RecordedRanges):
            defaults["recordings"] = len(self.ranges.recordings)
        points = list(dict.fromkeys((*points, *headline.values())))
        return defaults | requested | {"points": points, "headline": headline, "slice": main_slice}

    def _get_default_points(self) -> tuple[list[str], dict[str, str]]:
        if isinstance(self.ranges, TracksRanges):
            midpoint = f"start+{self.ranges.duration_s / 2:.10g}"
            measures = ("range_pct", "course_deg", "speed_kt", "gross_pct", "cover90_pct")
            return [midpoint, "final"], dict.fromkeys(measures, "final")
        if not isinstance(self.ranges, ZigRanges):
            measures = ("range_pct", "course_deg", "speed_kt", "position_m", "diverged_pct")
            return ["final"], dict.fromkeys(measures, "final")
        points = ["zig+300", "zig+600", "final"]
        headline = {"range_pct": "zig+300", "course_deg": "zig+300", "speed_kt": "zig+600", "gross_pct": "zig+300"}
        if not self.can_manoeuvre:
            return points, headline
        has_single_turn = self.can_turn and len(self.ranges.manoeuvres.turn_count_odds) == 2
        return [*points, "turn+300", *names.POOLED_POINTS], dict.fromkeys(
            headline, "turn+300" if has_single_turn else "tracking"
        )
