"""Axis labels for measures and settings in publication figures and tables."""

import math

from tma.stats.statistic_names import DECIBELS
from tma.studies.bearings.scoring.names import Measure, parse_point_offset, parse_point_span

_METRIC_LABELS = {
    "range_pct": "range error (%)",
    "course_deg": "course error (°)",
    "speed_kt": "speed error (kt)",
    "position_m": "position error (m)",
    "velocity_mps": "velocity error (m/s)",
    "bearing_rate_deg_min": "error of the bearing rate (°/min)",
    "bearing_ahead_deg": "bearing error five minutes ahead (°)",
    "range_bias_pct": "signed range error (%)",
    "course_bias_deg": "signed course error (°)",
    "speed_bias_kt": "signed speed error (kt)",
    "nees": "normalised estimation error squared (NEES)",
    "nis": "normalised innovation squared (NIS)",
    **{f"{axis}_m": f"error in {axis} (m)" for axis in "xyz"},
    **{f"v{axis}_mps": f"velocity error in {axis} (m/s)" for axis in "xyz"},
    "rtams_m": "time-averaged position error (m)",
    "gross_pct": "Gross range errors (% of runs)",
    "diverged_pct": "Diverged (% of runs)",
    "lost_pct": "Lost tracks (% of runs)",
    "cover50_pct": "Truth inside the 50% range interval (% of runs)",
    "cover90_pct": "Truth inside the 90% range interval (% of runs)",
    "efficiency_pct": "Efficiency against the bound (%)",
}
_SHORT_LABELS = {"nees": "NEES", "nis": "NIS", "lost_pct": "Lost (%)", "diverged_pct": "Diverged (%)"}
_SHORT_LABELS |= {
    "cover50_pct": "50% coverage (%)",
    "cover90_pct": "90% coverage (%)",
    "efficiency_pct": "Efficiency (%)",
}
_STATISTIC_PREFIXES = {"median": "Median ", "rms": "RMS ", "mean": "Mean ", "max": "Maximum ", "rate": ""}
_UNITS = {
    **{"_deg_s": "°/s", "_kt_s": "kt/s", "_m2_s3": "m²/s³", "_per_s": "1/s", "_mps2": "m/s²", "_mps": "m/s"},
    **{"_deg": "°", "_km": "km", "_kt": "kt", "_hz": "Hz", "_pct": "%", "_m": "m", "_s": "s"},
}
_ANCHOR_PHRASES = {"start": "", "zig": " after ownship's turn", "turn": " after the target's turn"}
_ABBREVIATIONS = {"sigma": "standard deviation", "sd": "standard deviation"}


def format_measure_label(measure: Measure, *, is_short: bool = False) -> str:
    """Return a label such as "RMS position error (m)". A user's measure is labelled by its name and its unit suffix."""
    if is_short and measure == ("rtams_m", "rms"):
        return "RTAMS (m)"
    labels = _METRIC_LABELS | _SHORT_LABELS if is_short else _METRIC_LABELS
    label = labels.get(measure.metric) or _format_quantity(measure.metric)
    if measure.statistic == DECIBELS:
        quantity, _, unit = label.removesuffix(")").partition(" (")
        reference = f" re 1 {unit if unit.isalpha() else f'({unit})'}²" * bool(unit)
        return f"Mean square {quantity} " + f"(dB{reference})".replace(" ", "\N{NO-BREAK SPACE}")
    if is_short and measure.statistic not in _STATISTIC_PREFIXES:
        return f"{measure.statistic.upper()} {label}"
    label = (
        _STATISTIC_PREFIXES.get(measure.statistic, f"{_format_ordinal(measure.statistic[1:])} percentile of ") + label
    )
    return label[0].upper() + label[1:]


def _format_ordinal(number: str) -> str:
    suffixes = {} if number in ("11", "12", "13") else {"1": "st", "2": "nd", "3": "rd"}
    return number + suffixes.get(number[-1], "th")


def _format_quantity(name: str) -> str:
    suffix = next((suffix for suffix in _UNITS if name.endswith(suffix)), "")
    words = " ".join(_ABBREVIATIONS.get(word, word) for word in name.removesuffix(suffix).split("_"))
    return words + (f" ({_UNITS[suffix]})" if suffix else "")


def format_setting_label(path: str) -> str:
    """Return a label such as "Ownship turn (°)" for the `path` `dataset.ranges.ownship.legs.0.turn_deg`."""
    *parent_keys, name = (part for part in path.split(".") if not part.isdecimal())
    qualifiers = [part for part in parent_keys if part in ("ownship", "target", "prior")]
    label = _format_quantity("_".join([*qualifiers, name]))
    return label[:1].upper() + label[1:]


def format_point(point: str) -> str:
    """Return a phrase such as "at the last bearing" or "from 60 s to 600 s"."""
    if span := parse_point_span(point):
        if not span.first_s and math.isinf(span.last_s) and span.anchor == "start":
            return "over the run"
        if math.isinf(span.last_s):
            return f"from {span.first_s:,g} s{_ANCHOR_PHRASES[span.anchor]} on"
        return f"from {span.first_s:,g} s to {span.last_s:,g} s{_ANCHOR_PHRASES[span.anchor]}"
    if offset := parse_point_offset(point):
        return f"at {offset.seconds:,g} s{_ANCHOR_PHRASES[offset.anchor]}"
    return "at the last bearing" if point == "final" else f"at the {point} points"


def format_point_note(point: str) -> str:
    phrase = format_point(point)
    return f"{phrase[0].upper()}{phrase[1:]}."
