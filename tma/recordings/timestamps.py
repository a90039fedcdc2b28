"""Formatting of times. A time is Unix time in seconds if the recording has dates; otherwise its origin is arbitrary."""

from datetime import UTC, datetime, timedelta

DAY_S = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time_s: float) -> datetime:
    return EPOCH + timedelta(milliseconds=round(time_s * 1000))


def format_time(time_s: float, dated: bool) -> str:
    if not dated:
        return f"{time_s:.3f}".rstrip("0").removesuffix(".") + " s"
    return to_datetime(time_s).isoformat(timespec="milliseconds").removesuffix("+00:00").removesuffix(".000") + "Z"
