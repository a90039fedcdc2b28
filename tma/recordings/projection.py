"""The map projection between WGS84 coordinates and the plane that estimators use."""

from typing import NamedTuple

import numpy as np
from pyproj import Geod

from tma.arrays import Floats, Points

WGS84 = Geod(ellps="WGS84")


class MapProjection(NamedTuple):
    """An azimuthal equidistant projection. Within 100 km of its origin, lengths are accurate to 1 part in 20,000.

    Away from the origin, true north differs from grid north. Each method also returns the north offset: the direction
    of true north at each position, in degrees clockwise from grid north. It is the usual grid convergence, negated.
    """

    longitude_deg: float
    latitude_deg: float

    def project(self, longitude_deg: Floats, latitude_deg: Floats) -> tuple[Floats, Floats, Floats]:
        """Return x, y and the north offset of geographic positions."""
        azimuth_deg, back_azimuth_deg, distance_m = WGS84.inv(
            *self._broadcast_origin(len(longitude_deg)), longitude_deg, latitude_deg
        )
        azimuth_rad = np.radians(azimuth_deg)
        return (
            distance_m * np.sin(azimuth_rad),
            distance_m * np.cos(azimuth_rad),
            _compute_convergence_deg(azimuth_deg, back_azimuth_deg),
        )

    def unproject(self, x_m: Floats, y_m: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the longitude, latitude and north offset of projected positions."""
        azimuth_deg = np.degrees(np.arctan2(x_m, y_m))
        longitude_deg, latitude_deg, back_azimuth_deg = WGS84.fwd(
            *self._broadcast_origin(len(x_m)), azimuth_deg, np.hypot(x_m, y_m)
        )
        return longitude_deg, latitude_deg, _compute_convergence_deg(azimuth_deg, back_azimuth_deg)

    def compute_geodesics(self, start_m: Points, end_m: Points) -> tuple[Floats, Floats]:
        """Return the initial direction of each geodesic, in radians clockwise from grid north, and its length."""
        longitude_deg, latitude_deg, north_offset_deg = self.unproject(start_m.imag, start_m.real)
        end_longitude_deg, end_latitude_deg, _ = self.unproject(end_m.imag, end_m.real)
        azimuth_deg, _, distance_m = WGS84.inv(longitude_deg, latitude_deg, end_longitude_deg, end_latitude_deg)
        return np.radians(azimuth_deg + north_offset_deg), distance_m

    def _broadcast_origin(self, count: int) -> tuple[Floats, Floats]:
        return np.full(count, self.longitude_deg), np.full(count, self.latitude_deg)


def _compute_convergence_deg(azimuth_deg: Floats, back_azimuth_deg: Floats) -> Floats:
    return (azimuth_deg - back_azimuth_deg) % 360 - 180


def reproject_positions(position_m: Points, source: MapProjection | None, target: MapProjection | None) -> Points:
    """Convert positions from the projection `source` to the projection `target`."""
    if not (source and target and len(position_m)) or source is target:
        return position_m
    x_m, y_m, _ = target.project(*source.unproject(position_m.imag, position_m.real)[:2])
    return y_m + 1j * x_m


def compute_grid_convergence_deg(projection: MapProjection | None, x_m: Floats, y_m: Floats) -> Floats:
    """Return the angle to subtract from a grid direction to get a true direction, or 0 if `projection` is None."""
    return projection.unproject(x_m, y_m)[2] if projection else np.zeros(len(x_m))
