"""Writing REP lines. Every field has a fixed width, so formatting is vectorised over each column."""

import numpy as np

from tma.arrays import Floats, Ints
from tma.recordings.formats.rep_fields import Bytes
from tma.recordings.timestamps import DAY_S

LinePart = bytes | Bytes  # The same text on every line, or one row of characters for each line.
_THREE_DIGIT_TABLE = np.array([list(b"%03d" % number) for number in range(1000)], np.uint8)


def encode_fix_lines(
    name: str,
    symbol: str,
    time_s: Floats,
    position_deg: tuple[Floats, Floats],
    motion: tuple[Floats, Floats],
    depth_m: float = 0.0,
) -> bytes:
    """Return one line per fix. `position_deg` is (longitude, latitude), and `motion` is (course_deg, speed_kt)."""
    course, speed = (_format_decimal(values, decimals=2) for values in motion)
    prefix = [*_format_timestamp(time_s), f" {name} {symbol} ".encode()]
    depth = f" {round(depth_m, 2):zg}\n".encode()
    return _join_parts([*prefix, *_format_position(*position_deg), course, b" ", speed, depth], len(time_s))


def encode_polygon_line(symbol: str, vertices_deg: Floats, caption: str) -> bytes:
    """Return a polygon annotation. `vertices_deg` has one row of (longitude, latitude) per vertex."""
    vertices = _join_parts(_format_position(*vertices_deg.T), len(vertices_deg))
    return f";POLY: {symbol} ".encode() + vertices + f"{caption}\n".encode()


def encode_comment(text: str) -> bytes:
    """Return `text` as one comment line. A line break in it would start a record."""
    return f";; {' '.join(text.split())}\n".encode()


def encode_measurement_lines(
    host: str, sensor: str, label: str, time_s: Floats, bearing_deg: Floats, frequency_hz: Floats
) -> bytes:
    frequency_parts: list[LinePart] = (
        [b" NULL ", _format_decimal(frequency_hz, decimals=4)] if np.isfinite(frequency_hz).any() else []
    )
    prefix = [
        b";SENSOR2: " if frequency_parts else b";SENSOR: ",
        *_format_timestamp(time_s),
        f" {host} @A NULL ".encode(),
    ]
    return _join_parts(
        [*prefix, _format_decimal(bearing_deg, decimals=3), *frequency_parts, f" NULL {sensor} {label}\n".encode()],
        len(time_s),
    )


def _join_parts(parts: list[LinePart], line_count: int) -> bytes:
    widths = [len(part) if isinstance(part, bytes) else part.shape[1] for part in parts]
    template = b"".join(p if isinstance(p, bytes) else bytes(width) for p, width in zip(parts, widths, strict=True))
    text = np.tile(np.frombuffer(template, np.uint8), (line_count, 1))
    for part, end in zip(parts, np.cumsum(widths), strict=True):
        if not isinstance(part, bytes):
            text[:, end - part.shape[1] : end] = part
    return text.tobytes()


def _format_digits(values: Ints, width: int) -> Bytes:
    if width <= 3:
        return _THREE_DIGIT_TABLE.take(values, axis=0)[:, 3 - width :]
    return np.hstack([_format_digits(values // 1000, width - 3), _format_digits(values % 1000, 3)])


def _format_decimal(values: Floats, decimals: int) -> Bytes:
    """Format non-negative `values` with `decimals` digits after the point. NaN is written as NULL."""
    scaled = np.rint(np.nan_to_num(values) * 10**decimals).astype(np.int64)
    digits = _format_digits(scaled, max(len(str(scaled.max(initial=0))), decimals + 2))
    text = np.insert(digits, digits.shape[1] - decimals, ord("."), axis=1)
    text[np.isnan(values)] = list(b"NULL".rjust(text.shape[1]))
    return text


def _format_timestamp(time_s: Floats) -> list[LinePart]:
    days, milliseconds = np.divmod(np.rint(time_s * 1000).astype(np.int64), DAY_S * 1000)
    distinct, day_indices = np.unique(days, return_inverse=True)
    dates = np.array([int(str(day).replace("-", "")) for day in distinct.astype("datetime64[D]")], np.int64)
    has_two_digit_year = ((dates >= 1969_00_00) & (dates < 2069_00_00)).all()
    seconds, milliseconds = np.divmod(milliseconds, 1000)
    hhmmss = seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
    date = _format_digits(dates, 8)[:, 2 * int(has_two_digit_year) :].take(day_indices, axis=0)
    return [date, b" ", _format_digits(hhmmss, 6), b".", _format_digits(milliseconds, 3)]


def _format_position(longitude_deg: Floats, latitude_deg: Floats) -> list[LinePart]:
    return [*_format_sexagesimal(latitude_deg, 2, b"NS"), b" ", *_format_sexagesimal(longitude_deg, 3, b"EW"), b" "]


def _format_sexagesimal(angle_deg: Floats, width: int, hemispheres: bytes) -> list[LinePart]:
    minutes, thousandths = np.divmod(np.rint(np.abs(angle_deg) * 3_600_000).astype(np.int64), 60_000)
    hemisphere = np.where(angle_deg < 0, hemispheres[1], hemispheres[0]).astype(np.uint8)[:, None]
    seconds: list[LinePart] = [_format_digits(thousandths // 1000, 2), b".", _format_digits(thousandths % 1000, 3)]
    return [
        _format_digits(minutes // 60, width),
        b" ",
        _format_digits(minutes % 60, 2),
        b" ",
        *seconds,
        b" ",
        hemisphere,
    ]
