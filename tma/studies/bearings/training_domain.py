"""The training domain that a problem's settings define."""

import math

from tma.engine.canonical import Json
from tma.studies.bearings.planning.problem_properties import ProblemProperties
from tma.studies.bearings.scenarios.track_settings import TracksRanges
from tma.studies.bearings.scenarios.zig_settings import ZigRanges
from tma.tracking.domain import TrainingDomain


def build_training_domain(settings: Json, *, needs_regular_rows: bool = False) -> TrainingDomain | None:
    """Return the domain of a model trained on these ranges, or None if their kind does not determine it.

    `zig` determines it for every model, and `tracks` only for one that takes irregular rows.
    """
    properties = ProblemProperties(settings)
    if not isinstance(ranges := properties.ranges, TracksRanges | ZigRanges):
        return None
    varied_sensor = ranges.varied_sensor if isinstance(ranges, TracksRanges) else None
    wander_factor = max(varied_sensor.wander_factor) if varied_sensor else 0
    interval_s = properties.sensors[0].interval_s or ranges.interval_s
    domain = TrainingDomain(
        interval_s=varied_sensor.interval_s if varied_sensor else (interval_s, interval_s),
        min_elapsed_s=properties.score_from_s,
        max_duration_s=properties.get_max_seconds_after("start"),
        max_noise_deg=round(max(properties.sigmas_deg) * math.hypot(1, wander_factor), 2),
        initial_range_km=ranges.initial_range_km,
        ownship_speed_kt=(0, ranges.max_speed_kt if isinstance(ranges, TracksRanges) else max(ranges.ownship_speed_kt)),
        has_correlated_error=varied_sensor is not None,
    )
    if not needs_regular_rows:
        return domain
    if isinstance(ranges, TracksRanges):
        return None
    return domain._replace(
        initial_range_km=(0, max(ranges.initial_range_km)),
        ownship_speed_kt=ranges.ownship_speed_kt,
        target_speed_kt=ranges.target_speed_kt,
        needs_regular_rows=True,
    )
