"""Removing the values that are switched off by `--ignore`, or that are not measurements."""

import numpy as np
import pandas as pd

from tma.arrays import Flags
from tma.recordings.formats.files import MergedLogs
from tma.recordings.formats.parsed_file import OPTIONAL_COLUMNS

_COLUMNS_BY_TYPE = {
    "range": ["range_m", "range_sigma_m"],
    "elevation": ["elevation_deg", "elevation_sigma_deg"],
    "frequency": ["frequency_hz", "frequency_sigma_hz"],
    "accuracy": [column for column in OPTIONAL_COLUMNS if "_sigma_" in column],
    "height": ["z_m", "target_z_m"],
}
_CONSTANT_DESCRIPTIONS = {
    "range": "a range that never changes, which is only the length of a drawn line",
    "frequency": "a frequency that only identifies the source",
}


def remove_ignored_types(logs: MergedLogs, ignored_types: list[str]) -> MergedLogs:
    """Set `ignored_types` to NaN, and also each range, frequency and standard deviation that is not positive."""
    rows, positive_columns = logs.measurements, [column for column in OPTIONAL_COLUMNS if column != "elevation_deg"]
    positive = {
        name: rows[name].where(rows[name] > 0) for name in positive_columns if (rows[name].to_numpy() <= 0).any()
    }
    tables, ignored = [logs.fixes, rows.assign(**positive)], list(logs.ignored)
    for name in dict.fromkeys(ignored_types):
        columns = [table.columns.intersection(_COLUMNS_BY_TYPE[name]) for table in tables]
        if any(table[names].notna().any(axis=None) for table, names in zip(tables, columns, strict=True)):
            ignored.append(f"every {name}, by --ignore")
        tables = [table.assign(**dict.fromkeys(names, np.nan)) for table, names in zip(tables, columns, strict=True)]
    return logs._replace(fixes=tables[0], measurements=tables[1], ignored=tuple(ignored))


def remove_constant_values(measurements: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Flags]]:
    """Set to NaN each range or frequency that is constant for a `contact`, or for one of its sensors.

    Also return the rows affected, by a phrase that describes them.
    """
    affected = {}
    for name, description in _CONSTANT_DESCRIPTIONS.items():
        column = _COLUMNS_BY_TYPE[name][0]
        if not (has_value := measurements[column].notna()).any():
            continue
        is_constant = pd.Series(False, measurements.index)
        for keys in (["contact"], ["contact", "track", "sensor"]):
            groups = measurements.groupby(keys, observed=True)[column]
            distinct_count, count = groups.transform("nunique"), groups.transform("count")
            is_constant |= (distinct_count == 1) & (count > 1)
            if name == "frequency":  # At stations, a few repeated frequencies are those of different transmitters.
                is_constant |= measurements.is_station & (distinct_count <= count / 2)
        affected[description] = (is_constant & has_value).to_numpy()
        measurements = measurements.assign(**{c: measurements[c].mask(is_constant) for c in _COLUMNS_BY_TYPE[name]})
    return measurements, affected
