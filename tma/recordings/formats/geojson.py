"""GeoJSON features (RFC 7946) from positions in a recording's map projection."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from tma.arrays import Floats, Points
from tma.recordings.projection import MapProjection

Feature = dict[str, Any]
FILE_PREFIX = b'{"type": "FeatureCollection", "name": "tma solution"'


def encode_collection(features: list[Feature]) -> bytes:
    return FILE_PREFIX + b', "features": ' + json.dumps(features, allow_nan=False).encode() + b"}\n"


def build_feature(geometry: dict[str, Any] | None, **properties: object) -> Feature:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def build_point(plane: MapProjection, position_m: complex, **properties: object) -> Feature:
    return build_points(plane, np.array([position_m]), **properties)


def build_points(plane: MapProjection, position_m: Points, **properties: object) -> Feature:
    return build_feature(_build_geometry("Point", _unproject_positions(plane, position_m).tolist()), **properties)


def build_line(plane: MapProjection, position_m: Points, **properties: object) -> list[Feature]:
    """Return a list of one line feature, or an empty list if `position_m` has fewer than two finite values."""
    position_deg = _unproject_positions(plane, position_m[np.isfinite(position_m)])
    if len(position_deg) < 2:
        return []
    return [build_feature(_build_geometry("LineString", _split_at_antimeridian(position_deg)), **properties)]


def build_polygon(ring_deg: Floats, **properties: object) -> Feature:
    """Return the feature of a closed convex ring, which has one row of (longitude, latitude) per vertex."""
    parts = _split_at_antimeridian(ring_deg)
    if len(parts) > 1:  # The parts alternate between the two sides.
        sides = [[vertex for part in parts[side::2] for vertex in part] for side in (0, 1)]
        parts = [sides[0], sides[1] + sides[1][:1]]
    return build_feature(_build_geometry("Polygon", [[ring] for ring in parts]), **properties)


def _split_at_antimeridian(position_deg: Floats) -> list[list[list[float]]]:
    """Return the parts of a line between its crossings of the antimeridian, as RFC 7946 recommends."""
    parts = [
        part.tolist() for part in np.split(position_deg, np.flatnonzero(np.abs(np.diff(position_deg[:, 0])) > 180) + 1)
    ]
    for before, after in pairwise(parts):
        (longitude, latitude), (next_longitude, next_latitude) = before[-1], after[0]
        fraction = (180 - abs(longitude)) / (360 - abs(longitude) - abs(next_longitude) or 1)
        edge, crossing = 180 * np.sign(longitude), round(latitude + fraction * (next_latitude - latitude), 7)
        before.append([edge, crossing])
        after.insert(0, [-edge, crossing])
    return parts


def _unproject_positions(plane: MapProjection, position_m: Points) -> Floats:
    return np.stack(plane.unproject(position_m.imag, position_m.real)[:2], axis=1).round(7)


def _build_geometry(geometry_type: str, parts: list[Any]) -> dict[str, Any]:
    if len(parts) > 1:
        return {"type": f"Multi{geometry_type}", "coordinates": parts}
    return {"type": geometry_type, "coordinates": parts[0]}
