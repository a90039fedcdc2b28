"""The tokens recognised in headings, and the roles and units that they denote."""

import math
from collections.abc import Mapping

from tma.units import KNOT


def _invert_synonyms(synonyms: Mapping[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, words in synonyms.items() for word in words.split()}


# Beside a position, these words mark the sensor's own, so its column is preferred to one without them.
MOUNT_WORDS = {
    "buoy",
    "sonobuoy",
    "station",
    "site",
    "node",
    "receiver",
    "hydrophone",
    "array",
    "tower",
    "antenna",
    "anchor",
    "camera",
}
# A column with one of these words, or a mount word on another quantity, is used only if its role has no other.
FALLBACK_WORDS = {"gps", "local", "doa", "lob", "aoa", "angle", "utm"}
QUANTITIES = _invert_synonyms(
    {
        "time": "time t timestamp datetime dtg",
        "date": "date day",
        "x": "x east easting eastings",
        "y": "y north northing northings",
        "latitude": "lat latitude",
        "longitude": "lon long lng longitude",
        "heading": "heading hdg head",
        "course": "course crs cse cog",
        "speed": "speed spd sog",
        "bearing": "bearing bearings brg azimuth azimuths azim azi az doa lob aoa",
        "frequency": "frequency freq",
        "range": "range rng distance dist",
        "elevation": "elevation elev el",
        "z": "height altitude alt ele",
        "depth": "depth",
    }
)
QUALIFIERS = _invert_synonyms(
    {
        "own": "own ownship os observer obs sensor platform ship host blue gps " + " ".join(MOUNT_WORDS),
        "target": "target tgt truth contact red",
        "true": "true",
        "relative": "relative rel",
        "grid": "grid",
        "mirror": "mirror ambiguous ambig",
        "magnetic": "magnetic mag compass",
        "sigma": "sigma σ sd std stdev stddev deviation accuracy acc error err uncertainty",
        "": "pos position measured meas observed utc gmt z zulu iso unix epoch elapsed in stamp name id dd decimal "
        "standard angle slant local utm coord coordinate",
    }
)
UNIT_NAMES = _invert_synonyms(
    {
        "s": "s sec secs second seconds",
        "ms": "ms millis milliseconds",
        "min": "min mins minutes",
        "h": "h hr hrs hours",
        "d": "d days",
        "hhmmss": "hhmmss",
        "hhmm": "hhmm",
        "m": "m metre metres meter meters",
        "km": "km",
        "yd": "yd yds yards",
        "kyd": "kyd kyds",
        "ft": "ft feet",
        "nm": "nm nmi",
        "deg": "deg degs degree degrees °",
        "rad": "rad rads radians",
        "mil": "mil mils",
        "ddmm": "ddmm dddmm",
        "kt": "kt kts kn knot knots",
        "mps": "mps",
        "kph": "kph kmh",
        "hz": "hz",
        "khz": "khz",
        "south": "south",
        "west": "west",
    }
)
YARD_M = 0.9144
_METRES = {"m": 1.0, "km": 1000.0, "yd": YARD_M, "kyd": 1000 * YARD_M, "ft": 0.3048, "nm": 1852.0}
_DEGREES = {"deg": 1.0, "rad": 180 / math.pi}
_ANGLES = _DEGREES | {"mil": 360 / 6400}
_HERTZ = {"hz": 1.0, "khz": 1000.0}
POSITION_UNITS = {
    **dict.fromkeys(("x", "y", "z", "depth"), _METRES),
    "latitude": _DEGREES | {"south": -1.0, "ddmm": 1.0},
    "longitude": _DEGREES | {"west": -1.0, "ddmm": 1.0},
}
# The values that loggers write for a missing one.
SENTINELS = [sign * value for value in (999, 999.9, 999.99, 9999, 9999.9, 99999, 999999) for sign in (1, -1)]
BEARING_ROLES = ("bearing", "grid_bearing", "relative_bearing", "magnetic_bearing")
# Each role's units, as multiples of its base unit, which is listed first.
ROLES: dict[str, dict[str, float]] = {
    "time": {"s": 1.0, "ms": 1e-3, "min": 60.0, "h": 3600.0, "d": 86400.0, "hhmmss": 1.0, "hhmm": 1.0},
    **POSITION_UNITS,
    **{f"target_{axis}": units for axis, units in POSITION_UNITS.items()},
    **dict.fromkeys((*BEARING_ROLES, "mirror_bearing", "heading", "course"), _ANGLES),
    "speed": {"mps": 1.0, "kt": KNOT, "kph": 1 / 3.6},
    **dict.fromkeys(("frequency", "frequency_sigma"), _HERTZ),
    **dict.fromkeys(("range", "range_sigma", "position_sigma"), _METRES),
    **dict.fromkeys(("elevation", "elevation_sigma", "bearing_sigma"), _ANGLES),
    **{role: {} for role in ("date", "track", "sensor", "station", "label")},
}
# A table is usable without these roles, so a cell that is not a number is missing, and of two columns neither is read.
OPTIONAL_ROLES = (
    *("speed", "frequency", "range", "elevation", "z", "depth", "target_z", "target_depth"),
    *(role for role in ROLES if role.endswith("_sigma")),
)
