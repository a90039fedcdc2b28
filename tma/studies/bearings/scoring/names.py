"""The names of measures, points and slices that plans and gates use."""

import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from tma.errors import suggest_choice
from tma.stats.statistic_names import EXAMPLE_STATISTICS, MEAN_STATISTICS, parse_quantile
from tma.studies.bearings.scoring.settings import Scoring

RATE = "rate"


class Metric(NamedTuple):
    statistic: str  # The default. A rate has no other, and any other metric has them all.
    better: str = "lower"  # Or "higher" or "neither".
    per: str = "row"  # Or "run", if it is independent of the scoring point.


# Every record has these.
STANDARD_METRICS = {
    **dict.fromkeys(("range_pct", "course_deg", "speed_kt"), Metric("median")),
    "gross_pct": Metric(RATE),
    **dict.fromkeys(("position_m", "velocity_mps"), Metric("rms")),
    "diverged_pct": Metric(RATE),
    **dict.fromkeys(("bearing_rate_deg_min", "bearing_ahead_deg"), Metric("median")),
    **dict.fromkeys(("range_bias_pct", "course_bias_deg", "speed_bias_kt", "nees"), Metric("mean", "neither")),
    **dict.fromkeys(("cover50_pct", "cover90_pct"), Metric(RATE, "neither")),
}
AXIS_METRICS = ("x_m", "y_m", "vx_mps", "vy_mps", "z_m", "vz_mps")  # In the order of the state.
METRICS = STANDARD_METRICS | {
    "rtams_m": Metric("rms", per="run"),
    "lost_pct": Metric(RATE, per="run"),
    "nis": Metric("mean", "neither"),
    **dict.fromkeys(AXIS_METRICS, Metric("rms")),
}
EFFICIENCY = "efficiency_pct"  # Views derive it from the bound.
RESERVED_METRIC_NAMES = (*METRICS, EFFICIENCY, "left_out", "lost_left_out")
POOLED_POINTS = ("tracking", "settled")
MANOEUVRE_SLICES = ("steady", "before-manoeuvre", "after-manoeuvre")
_SECONDS_PATTERN = r"([0-9]+(?:\.[0-9]+)?)"


class Measure(NamedTuple):
    metric: str
    statistic: str

    def __str__(self) -> str:
        return f"{self.metric}.{self.statistic}"


class PointOffset(NamedTuple):
    anchor: str
    seconds: float


class PointSpan(NamedTuple):
    anchor: str
    first_s: float
    last_s: float


def list_metrics(scoring: Scoring) -> dict[str, Metric]:
    """Return the built-in metrics and the user's."""
    return METRICS | {name: Metric(each.statistic, each.better, each.per) for name, each in scoring.measures.items()}


def parse_measure(name: str, metrics: Mapping[str, Metric] = METRICS) -> Measure:
    metric, _, statistic = name.partition(".")
    return Measure(metric, statistic or metrics[metric].statistic)


def is_statistic(name: str) -> bool:
    """Return whether `name` is a statistic of the metrics that are not rates."""
    return name in MEAN_STATISTICS or parse_quantile(name) is not None


def suggest_measure(name: str, metrics: Mapping[str, Metric]) -> str | None:
    """Return a hint for correcting `name`, or None if it is a measure of one of `metrics`."""
    metric, separator, statistic = name.partition(".")
    if metric not in metrics:
        return suggest_choice(metric, metrics)
    if metrics[metric].statistic == RATE:
        return f"{metric} is a rate, and has no other statistic." if separator and statistic != RATE else None
    return suggest_choice(statistic, EXAMPLE_STATISTICS) if separator and not is_statistic(statistic) else None


def parse_point_offset(point: str) -> PointOffset | None:
    match = re.fullmatch(rf"(zig|start|turn)\+{_SECONDS_PATTERN}", point)
    return PointOffset(match[1], float(match[2])) if match else None


def parse_point_span(point: str) -> PointSpan | None:
    match = re.fullmatch(rf"(zig|start|turn)\+{_SECONDS_PATTERN}\.\.(?:{_SECONDS_PATTERN}|end)", point)
    return PointSpan(match[1], float(match[2]), float(match[3] or math.inf)) if match else None


def is_pooled_point(point: str) -> bool:
    """Return whether `point` may have several rows of one scenario."""
    return point in POOLED_POINTS or parse_point_span(point) is not None


def is_point(name: str) -> bool:
    return name == "final" or is_pooled_point(name) or parse_point_offset(name) is not None


def format_sigma_slice(sigma_deg: float) -> str:
    return f"sigma={sigma_deg:g}"


def build_band_slices(scoring: Scoring) -> dict[str, tuple[str, float, float]]:
    """Return (quantity, lower edge, upper edge) for each slice name such as `range=2-5km`."""
    bands = {
        ("range", "km"): scoring.range_edges_km,
        ("turn", "deg"): scoring.turn_edges_deg,
        ("dropout", "%"): scoring.dropout_edges_pct,
    }
    return {
        f"{quantity}={low:g}-{high:g}{unit}": (quantity, low, high)
        for (quantity, unit), edges in bands.items()
        for low, high in pairwise(sorted(edges))
    }
