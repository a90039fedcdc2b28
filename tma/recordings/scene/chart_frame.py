"""The coordinates that all contacts share on a chart. Each contact's own map projection has a different origin."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tma.arrays import Points, wrap_angle
from tma.recordings.projection import WGS84, MapProjection


class ChartFrame(NamedTuple):
    """Chart points are latitude + i longitude in degrees or, without an `origin`, y + i x in metres.

    Longitudes are within 180° of the origin's, so a track is continuous across the antimeridian.
    """

    origin: MapProjection | None

    @property
    def metres_per_unit(self) -> tuple[float, float]:
        """The length of one unit eastward and of one unit northward, at the origin."""
        if self.origin is None:
            return 1.0, 1.0
        latitude_rad = math.radians(self.origin.latitude_deg)
        factor = 1 - WGS84.es * math.sin(latitude_rad) ** 2
        degree_m = math.radians(WGS84.a) / math.sqrt(factor)
        return degree_m * max(math.cos(latitude_rad), 0.01), degree_m * (1 - WGS84.es) / factor

    def convert_positions(self, plane: MapProjection | None, position_m: ArrayLike) -> Points:
        """Return the chart points of positions in `plane`, in the same shape."""
        points_m = np.asarray(position_m, complex)
        if plane is None:
            return points_m
        east, north, _ = plane.unproject(points_m.imag.ravel(), points_m.real.ravel())
        return self.convert_coordinates(np.column_stack([east, north])).reshape(points_m.shape)

    def convert_coordinates(self, coordinates: ArrayLike) -> Points:
        """Return the chart points of rows of (longitude, latitude) or (x, y)."""
        east, north = np.asarray(coordinates, float).T
        if self.origin:
            east = self.origin.longitude_deg + wrap_angle(east - self.origin.longitude_deg, 360)
        return north + 1j * east
