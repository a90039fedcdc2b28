"""The data that the report's scripts draw. Times are seconds from the scene's start, and ranges are in its unit."""

import base64
import gzip
import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tma.arrays import Floats, Points
from tma.recordings.length_units import choose_length_format
from tma.recordings.observer_path import decimate_rows
from tma.recordings.position import fit_region
from tma.recordings.scene.builder import CONTACT_COLOURS, DISTRUST_COLOUR, MAX_NAMED_CONTACTS, OBSERVER_COLOUR, Scene
from tma.recordings.scene.contact_view import ContactView, build_bearing_lines
from tma.recordings.scene.series import EstimateSeries, build_omitted_series
from tma.recordings.solution_tables import describe_motion, describe_position
from tma.units import KM

# The slider's regions and bearing lines: the total for all contacts, and the limits for each.
TOTAL_REGIONS, REGION_LIMITS = 1500, (4, 200)
TOTAL_LINES, LINE_LIMITS = 10_000, (40, 2000)
MAX_OUTLIER_LINES = 8
TIME_DECIMALS, ANGLE_DECIMALS = 3, 2


def encode_payload(scene: Scene) -> str:
    """Return the scene as gzipped JSON in Base64, which is small and cannot contain markup."""
    content = json.dumps(PayloadBuilder(scene).build_payload(), separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(content.encode(), compresslevel=3, mtime=0)).decode()


class PayloadBuilder:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        ranges_m = [view.answer.solution.range_m or KM for view in scene.contacts]
        metre_decimals = choose_length_format(min(ranges_m, default=KM), "m").decimals + 1
        self.position_decimals = metre_decimals + (5 if scene.frame.origin else 0)  # A degree is about 1e5 m.

    def build_payload(self) -> dict[str, Any]:
        scene = self.scene
        return {
            "isGeographic": scene.frame.origin is not None,
            "metresPerUnit": scene.frame.metres_per_unit,
            "isDated": scene.dated,
            "start": scene.span_s[0],
            "duration": round(scene.span_s[1] - scene.span_s[0], TIME_DECIMALS),
            "length": {
                "unit": scene.length.unit,
                "metres": scene.length.metres_per_unit,
                "decimals": scene.length.decimals,
            },
            "outlierReason": scene.outlier_reason,
            "panels": scene.panels,
            "colours": {"observer": OBSERVER_COLOUR, "distrust": DISTRUST_COLOUR, "sensors": CONTACT_COLOURS},
            "maxNamedContacts": MAX_NAMED_CONTACTS,
            "observers": [
                {"name": observer.name, "time": self._list_times(observer.time_s), **self._list_points(observer.points)}
                for observer in scene.observers
            ],
            "outlierFixes": self._list_points(scene.outlier_fixes),
            "contacts": list(map(self._build_contact, scene.contacts)),
        }

    def _build_contact(self, view: ContactView) -> dict[str, Any]:
        solution, series, cuts = view.answer.solution, view.series, view.cuts
        lines = build_bearing_lines(solution, self.scene.frame, self._divide_budget(TOTAL_LINES, LINE_LIMITS))
        outlier_lines = np.zeros((0, 2), complex)
        if solution.is_stationary and solution.is_outlier.any():
            outlier_lines = build_bearing_lines(solution, self.scene.frame, MAX_OUTLIER_LINES, outliers=True).points
        approach, length = solution.closest_approach, self.scene.length
        return {
            "label": view.answer.label,
            "name": view.answer.marked_name,
            "colour": view.colour,
            "fits": solution.fits,
            "isStationary": solution.is_stationary,
            "isSmoothed": solution.is_smoothed,
            "sentences": describe_position(solution) + describe_motion(solution),
            "warnings": view.answer.list_warnings(),
            "span": self._list_times(solution.measurements.time_s[[0, -1]]),
            "gaps": self._list_times(view.gaps_s),
            "time": self._list_times(series.time_s),
            "track": self._list_points(view.track),
            "truth": self._list_points(view.truth),
            "bounds": self._list_points(_compute_corners(view.extent if solution.observable else lines.points)),
            "position": self._list_points(view.position),
            "region": self._list_points(view.region),
            "regions": self._build_regions(view),
            "legStarts": self._list_points(view.leg_starts),
            "closest": self._list_points(view.closest_approach),
            "closestTime": self._list_times(approach.time_s) if approach and not approach.limit else None,
            "bearing": _list_numbers(series.bearing_deg, ANGLE_DECIMALS),
            "range": _list_estimates(series.range_m, length.decimals + 2, length.metres_per_unit),
            "course": _list_estimates(series.course_deg, 1),
            "speed": _list_estimates(series.speed_kt, 3),
            "sensors": solution.recording.sensor_names,
            "cuts": {
                "time": self._list_times(cuts.time_s) if self.scene.has_times else cuts.time_s.tolist(),
                "sensor": cuts.sensor.tolist(),
                "bearing": _list_numbers(cuts.bearing_deg, ANGLE_DECIMALS),
                "residual": _list_numbers(cuts.residual_deg, ANGLE_DECIMALS + 1),
                "isOutlier": cuts.is_outlier.astype(int).tolist(),
            },
            "outlierLines": self._list_points(outlier_lines),
            "omitted": [
                {
                    "reason": reason,
                    "time": self._list_times(time_s),
                    "bearing": _list_numbers(bearing_deg, ANGLE_DECIMALS),
                }
                for reason, (time_s, bearing_deg) in build_omitted_series(solution, cuts).items()
                if self.scene.has_times
            ],
            "lines": {
                "time": self._list_times(lines.time_s),
                "sensor": lines.sensor.tolist(),
                **self._list_points(lines.points),
            },
        }

    def _build_regions(self, view: ContactView) -> list[dict[str, Any]]:
        """Return 90% regions at some times, as offsets from the track. The last is the solution's own."""
        solution, track, regions = view.answer.solution, view.answer.solution.track, []
        if not solution.is_stationary:
            rows = np.flatnonzero(np.isfinite(track.range_m + solution.position_draws_m[:, 0])[:-1])
            for row in decimate_rows(rows, self._divide_budget(TOTAL_REGIONS, REGION_LIMITS)):
                estimate_m = complex(track.y_m[row], track.x_m[row])
                boundary_m = fit_region(estimate_m, solution.position_draws_m[row])[0]
                points = self.scene.frame.convert_positions(solution.recording.plane, np.append(boundary_m, estimate_m))
                regions.append((track.time_s[row], points[:-1] - points[-1]))
        if solution.position:
            regions.append((track.time_s[-1], view.region - view.position))
        return [{"time": self._list_times(time_s), **self._list_points(offsets)} for time_s, offsets in regions]

    def _divide_budget(self, total: int, limits: tuple[int, int]) -> int:
        return min(max(total // len(self.scene.contacts), limits[0]), limits[1])

    def _list_times(self, time_s: ArrayLike) -> Any:
        return np.subtract(time_s, self.scene.span_s[0]).round(TIME_DECIMALS).tolist()

    def _list_points(self, points: Points) -> dict[str, Any]:
        decimals = self.position_decimals
        points = np.where(np.isfinite(points), points, complex(np.nan, np.nan))
        return {"x": _list_numbers(points.imag, decimals), "y": _list_numbers(points.real, decimals)}


def _compute_corners(points: Points) -> Points:
    if not points.size:
        return points.ravel()
    return np.array([complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())])


def _list_estimates(series: EstimateSeries, decimals: int, scale: float = 1.0) -> dict[str, Any]:
    return dict(zip(series._fields, _list_numbers(np.divide(series, scale), decimals), strict=True))


def _list_numbers(values: Floats, decimals: int) -> Any:
    """Return nested lists of rounded numbers, with None for those that are not finite."""
    return np.where(np.isfinite(values), values.round(decimals), None).tolist()  # type: ignore[call-overload]
