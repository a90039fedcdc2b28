"""Coordinate reference systems of x and y."""

import math

import numpy as np
import pandas as pd
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from tma.errors import SourceLocation, build_refusal
from tma.recordings.formats.parsed_file import ParsedFile, quote_text
from tma.recordings.projection import WGS84

EARTH_RADIUS_M = 6.38e6
UTM_FALSE_EASTING_M, UTM_FALSE_NORTHING_M = 5e5, 1e7
UTM_EASTINGS_M, UTM_NORTHINGS_M = (1e5, 9e5), (1e4, 1e7)
# A northing could be of either hemisphere. Latitudes beyond these limits are too rare to allow for.
MAX_NORTH_LATITUDE_DEG, MAX_SOUTH_LATITUDE_DEG = 72, 56


def apply_crs(files: list[ParsedFile], name: str | None) -> list[ParsedFile]:
    """Convert x and y from the system `name` to longitude and latitude. With no system, they must not be degrees."""
    if name is None:
        for file in files:
            _reject_degrees(file)
        return files
    try:
        crs = CRS.from_user_input(name)
        transformer = Transformer.from_crs(crs.to_2d(), "EPSG:4326", always_xy=True)
    except ProjError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        message = f"expected a projected or geographic coordinate system for --crs, found {quote_text(str(name))}"
        raise build_refusal("unknown-value", message, "Write an EPSG code, as in EPSG:32632, a PROJ string or WKT.")
    if not any(file.geographic is False for file in files):
        return [files[0]._replace(ignored=(*files[0].ignored, "--crs, since no table has x and y")), *files[1:]]
    if any(file.has_grid_bearings and file.geographic is None for file in files):
        message = "expected x and y in the table of grid bearings, to convert them with --crs, found none"
        raise build_refusal("mixed-frames", message, "Omit --crs, or put each bearing's position in its row.")
    return [_convert_to_geographic(file, crs, transformer) if file.geographic is False else file for file in files]


def _convert_to_geographic(file: ParsedFile, crs: CRS, transformer: Transformer) -> ParsedFile:
    """Convert a file's positions. Coordinates that state no unit are in that of `crs`."""
    unit_m = crs.axis_info[0].unit_conversion_factor if crs.is_projected else math.nan
    scale = 1.0 if file.unitless_axes else 1 / unit_m

    def convert_positions(rows: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
        x, y = (rows[prefix + axis].to_numpy(float) for axis in ("east", "north"))
        east, north = transformer.transform(x * scale, y * scale)
        if (is_outside := np.isfinite(x + y) & ~((np.abs(north) <= 90) & (np.abs(east) <= 360))).any():
            row = is_outside.argmax()
            message = f"expected a position in {crs.name}, found x = {x[row]:,.10g} and y = {y[row]:,.10g}"
            location = SourceLocation(file.path, int(rows.line.iloc[row]))
            raise build_refusal("bad-cell", message, "Check --crs, and the unit of x and y.", location)
        is_known = np.isfinite(x + y)
        return rows.assign(
            **{prefix + axis: np.where(is_known, values, np.nan) for axis, values in (("east", east), ("north", north))}
        )

    rows = convert_positions(convert_positions(file.measurements), "target_")
    if file.has_grid_bearings and crs.is_projected:
        ahead = convert_positions(file.measurements.assign(north=file.measurements.north + 1))
        grid_north_deg = WGS84.inv(rows.east, rows.north, ahead.east, ahead.north)[0]
        rows = rows.assign(bearing_deg=rows.bearing_deg + grid_north_deg, mirror_deg=rows.mirror_deg + grid_north_deg)
    in_metres = file.in_metres and (unit_m == 1 or not file.unitless_axes)
    return file._replace(fixes=convert_positions(file.fixes), measurements=rows, geographic=True, in_metres=in_metres)


def _reject_degrees(file: ParsedFile) -> None:
    """Reject x and y with no unit whose extent is too small for metres, and whose values could be degrees."""
    if not file.unitless_axes or file.fixes.empty:
        return
    position = file.fixes[["east", "north"]]
    extent, magnitude = math.hypot(*(position.max() - position.min())), position.abs().max()
    if extent and magnitude.max() <= 360 and magnitude.min() <= 90 and extent < np.clip(magnitude.max() / 10, 0.2, 3):
        x, y = file.unitless_axes
        message = f"{quote_text(x)} and {quote_text(y)} span only {extent:.2g}, so they may be degrees, not metres"
        fix = f"Give --column 'longitude={x}' --column 'latitude={y}' for degrees, or --column 'x={x}:m' for metres."
        raise build_refusal("unknown-unit", message, fix, SourceLocation(file.path))


def estimate_north_sd_deg(fixes: pd.DataFrame) -> float:
    """Return the likely magnitude of the grid convergence if `fixes` look like UTM coordinates, and otherwise 0."""
    easting_m, northing_m = fixes.east.median(), fixes.north.median()
    if not (UTM_EASTINGS_M[0] < easting_m < UTM_EASTINGS_M[1] and UTM_NORTHINGS_M[0] < northing_m < UTM_NORTHINGS_M[1]):
        return 0.0
    north_deg, south_deg = (math.degrees(m / EARTH_RADIUS_M) for m in (northing_m, UTM_FALSE_NORTHING_M - northing_m))
    latitude_deg = max(min(north_deg, MAX_NORTH_LATITUDE_DEG), south_deg if south_deg < MAX_SOUTH_LATITUDE_DEG else 0)
    meridian_distance_m = (fixes.east - UTM_FALSE_EASTING_M).abs().median()
    return math.degrees(meridian_distance_m / EARTH_RADIUS_M * math.tan(math.radians(latitude_deg)))
