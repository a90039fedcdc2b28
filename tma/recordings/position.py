"""The target's coordinates, and the region that holds it with 90% probability."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tma.arrays import Floats, Points
from tma.recordings.projection import MapProjection

REGION_PROBABILITY = 0.9
UNIT_CIRCLE = np.exp(1j * np.linspace(0, -math.tau, 36, endpoint=False))  # Anticlockwise on a chart.
# An ellipse would mislead if a polygon holds the same probability in less than this fraction of its area, or if
# the draws extend this many times as far on one side of the estimate as on the other.
MAX_POLYGON_AREA_FRACTION, MAX_ELLIPSE_SKEW = 0.7, 1.6


@dataclass(frozen=True)
class Region:
    """A 90% region: an ellipse that is centred on the estimate, or a convex polygon.

    Attributes:
        shape: Which of the two it is.
        area_m2: Its area.
        semi_major_m, semi_minor_m: An ellipse's semi-axes. They are None for a polygon.
        orientation_deg: The direction of an ellipse's major axis, from 0 to 180 degrees true.
        boundary: A closed anticlockwise ring of (longitude, latitude) if the position has those, and otherwise of (x,
            y).
    """

    shape: Literal["ellipse", "polygon"]
    area_m2: float
    semi_major_m: float | None
    semi_minor_m: float | None
    orientation_deg: float | None
    boundary: list[list[float]]


@dataclass(frozen=True)
class Position:
    """The target's coordinates, in the recording's own system.

    Attributes:
        x_m, y_m: East and north. They are None if the recording is in latitude and longitude.
        latitude_deg, longitude_deg: They are None if the recording is in x and y.
        region: The 90% region.
        height_m, height_interval_m: The height, which is negative for a depth, and its 90% interval. They are None
            unless it was measured or declared.
    """

    x_m: float | None
    y_m: float | None
    latitude_deg: float | None
    longitude_deg: float | None
    region: Region
    height_m: float | None = None
    height_interval_m: tuple[float, float] | None = None


def build_position(
    estimate_m: complex, draws_m: Points, plane: MapProjection | None, height_m: Floats | None = None
) -> Position:
    """Describe an estimate and its posterior draws. `height_m` is (lower bound, median, upper bound)."""
    boundary_m, axes_m = fit_region(estimate_m, draws_m)
    points_m = np.concatenate([boundary_m, boundary_m[:1], [estimate_m]])
    east, north, north_offset_deg = points_m.imag, points_m.real, np.zeros(1)
    if plane:
        east, north, north_offset_deg = plane.unproject(east, north)
    *boundary, (last_east, last_north) = np.array([east, north]).T.round(7 if plane else 3).tolist()
    area_m2 = _compute_area(boundary_m)
    if axes_m is None:
        region = Region("polygon", area_m2, None, None, None, boundary)
    else:
        orientation_deg = float(np.angle(axes_m[0], deg=True) - north_offset_deg[-1]) % 180
        region = Region("ellipse", area_m2, float(abs(axes_m[0])), float(abs(axes_m[1])), orientation_deg, boundary)
    position = (
        Position(None, None, last_north, last_east, region)
        if plane
        else Position(last_east, last_north, None, None, region)
    )
    if height_m is None:
        return position
    low_m, median_m, high_m = height_m.tolist()
    return replace(position, height_m=median_m, height_interval_m=(low_m, high_m))


def fit_region(estimate_m: complex, draws_m: Points) -> tuple[Points, tuple[complex, complex] | None]:
    """Return the boundary of a region that holds 90% of `draws_m` and, if it is an ellipse, its two semi-axes.

    The polygon is the convex hull of the draws that are nearest to the estimate, where each side of each principal
    axis has its own scale. It therefore follows a skewed or wedge-shaped distribution.
    """
    offsets_m, retained_count = draws_m - estimate_m, math.ceil(REGION_PROBABILITY * len(draws_m))
    central_m = offsets_m[np.argpartition(np.abs(offsets_m), retained_count - 1)[:retained_count]]
    major_axis = np.exp(0.5j * np.angle(central_m @ central_m))
    aligned_m = offsets_m / major_axis
    components_m = np.array([aligned_m.real, aligned_m.imag])
    tail_index = (len(draws_m) - retained_count) // 2
    low_m, high_m = np.abs(np.sort(components_m, axis=1)[:, [tail_index, -1 - tail_index]].T[:, :, None]) + 1e-9

    scales_m = (low_m + high_m) / 2
    scales_m *= math.sqrt(np.sort(((components_m / scales_m) ** 2).sum(axis=0))[retained_count - 1]) or 1.0
    axes_m = major_axis * scales_m[0, 0], 1j * major_axis * scales_m[1, 0]
    ellipse_m = axes_m[0] * UNIT_CIRCLE.real + axes_m[1] * UNIT_CIRCLE.imag

    distances = ((components_m / np.where(components_m < 0, low_m, high_m)) ** 2).sum(axis=0)
    retained = np.argpartition(distances, retained_count - 1)[:retained_count]
    directions = np.array([UNIT_CIRCLE.real, UNIT_CIRCLE.imag]).T
    vertices = retained[np.argmax(directions @ (components_m[:, retained] / scales_m), axis=1)]
    polygon_m = offsets_m[list(dict.fromkeys(vertices.tolist()))]
    is_skewed = np.maximum(low_m / high_m, high_m / low_m).max() > MAX_ELLIPSE_SKEW
    if 0 < _compute_area(polygon_m) < (np.inf if is_skewed else MAX_POLYGON_AREA_FRACTION * _compute_area(ellipse_m)):
        return estimate_m + polygon_m, None
    return estimate_m + ellipse_m, axes_m if scales_m[0, 0] >= scales_m[1, 0] else axes_m[::-1]


def _compute_area(ring_m: Points) -> float:
    ring_m = ring_m - ring_m[0]
    return abs(float(np.vdot(ring_m[:-1], ring_m[1:]).imag)) / 2
